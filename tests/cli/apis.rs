//! Limits as APIs state them: tokens, named keys, and slots for each key.

mod crawl;
mod prompts;

use crate::support::redis::Redis;
use crate::support::*;

/// Real curl, which reaches only this loopback port whatever host a URL names.
fn curl_to(port: u16) -> String {
    format!("curl -q --noproxy '*' --connect-to ::127.0.0.1:{port} -fsS")
}

fn runs_and_takes_spend_the_same_tokens(store: &str) {
    let sandbox = Sandbox::new().with("in", "100\n200.5\n");
    let run = |arguments: &str| sandbox.run(&format!("{arguments} --store {store}"));
    let quotas = "--quota 5000tokens/day --quota 20/day";
    let take = |tokens| run(&format!("take api 1000/s {quotas} --cost {tokens} --max-wait 5"));
    let flow = format!("1000/s {quotas} --cost field:1 --shared api in");

    run(&flow).exits(0).prints("100\n200.5\n");
    sandbox.run(&format!("{flow} --store {store} -- echo")).exits(0).prints("100\n200.5\n");
    take(1500).exits(0);
    let status = run("status api").exits(0);
    let left = status.text().replace(',', "");
    assert!(left.contains("15 left of 20/day") && left.contains("2898"), "{left}");
    take(2899).exits(75);
    take(2898).exits(0);
    run(&format!("{flow} --for 0.3")).exits(0).prints("");

    // As the rate's own unit: 301 tokens of a burst of 1,000 are spent, and then the rest.
    let rate = "1000tokens/day --burst 1000";
    run(&format!("{rate} --cost field:1 --shared slow in")).exits(0).prints("100\n200.5\n");
    run(&format!("take slow {rate} --cost 710 --max-wait 5")).exits(75);
    run(&format!("take slow {rate} --cost 699 --max-wait 5")).exits(0);
}

#[test]
fn tokens_are_shared_in_a_directory() {
    runs_and_takes_spend_the_same_tokens("elsewhere");
}

#[test]
#[ignore = "needs redis-server"]
fn tokens_are_shared_in_redis() {
    let server = Redis::start(&[]);
    runs_and_takes_spend_the_same_tokens(&server.url());
}

#[test]
fn no_output_overwrites_the_limits_file() {
    let sandbox = Sandbox::new().with("limits", "a 1/s\n").with("in", "a\n");
    sandbox.run("5/s in --key field:1 --limits limits --stats limits").exits(1).prints("");
    assert_eq!(sandbox.read("limits"), "a 1/s\n");
}
