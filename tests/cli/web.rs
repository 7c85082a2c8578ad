//! Real curl against a local server.

use std::time::Duration;

use crate::support::http::Server;
use crate::support::*;

#[test]
#[ignore = "needs curl"]
fn a_download_is_paced() {
    let server = Server::start(|_| (200, vec![7; 2_000_000]));
    let run = Sandbox::new()
        .sh(&format!("curl -s {} | dripfeed 2MB/s -p", server.url()))
        .says("2.0 MB in");
    assert!(run.stdout == [7; 2_000_000] && run.elapsed >= Duration::from_millis(999));
}

#[test]
#[ignore = "needs curl"]
fn every_url_is_fetched_once_with_no_429_at_the_servers_limit() {
    // The burst is the server's tolerance for curls that start slowly on a busy machine.
    let server = Server::limited(100.0, 30.0, 0.1);
    let sandbox = Sandbox::new().with("urls", server.urls(500));
    let run = sandbox.run("100/s urls -j8 --retries 20 --backoff 10ms -- curl -fs {}").exits(0);
    let hits = server.hits();
    let fetched: String =
        hits.iter().filter(|hit| hit.status == 200).map(|hit| format!("{}\n", hit.path)).collect();
    let pages = sandbox.read("urls").replace(&server.url(), "");
    assert!(sorted(&fetched) == sorted(&pages) && sorted(run.text()) == sorted(&pages));
    assert!(hits.len() > 500 && hits.iter().all(|hit| hit.status != 429));
    assert!(hits[hits.len() - 1].at - hits[0].at >= Duration::from_secs(4));
}
