//! Running commands.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};

use crate::http::Server;
use crate::inputs;
use crate::measure::*;
use crate::table::{Target::*, *};

pub fn run() {
    heading("Commands");
    let input = inputs::numbers("jobs.txt", 2000);
    let ours = format!("dripfeed unlimited -j2 {input} -- /bin/true");
    for (peer, options, rounds, target) in
        [("xargs", "-n1 -P2", 7, 1.0), ("parallel", "--will-cite -j2", 3, 5.0)]
    {
        if has(peer) {
            let [ours, theirs] =
                race(rounds, [&ours, &format!("{peer} {options} /bin/true < {input}")]);
            speedup(
                "2,000 runs of `/bin/true`, 2 at a time",
                ours,
                (peer, theirs),
                AtLeast(target),
            );
        }
    }
    let reads = Running::start(&format!("dripfeed 100/s -j4 {input} -- echo")).trace(10.0, true);
    row("Starts at 100/s: rate error", percent_off(slope(&reads), 100.0), "%", "", AtMost(0.1));
    let one = inputs::numbers("one.txt", 1);
    let loud = format!("dripfeed unlimited -j4 {one} -- sh -c 'head -c 1000000000 /dev/zero'");
    row("A job that prints 1 GB under `-j4`: memory", megabytes(&loud), " MB", "", AtMost(32.0));
    row("Resuming past 1 M finished records", resume(one), " s", "", AtMost(2.0));
    if has("curl") {
        against_a_server();
    }
}

/// Running a million jobs would take minutes, so their entries are added to a real journal.
fn resume(one: &str) -> f64 {
    seconds(&format!("dripfeed unlimited {one} --resume journal -- true"));
    let mut journal = BufWriter::new(File::options().append(true).open("journal").unwrap());
    for number in 1..1_000_000 {
        writeln!(journal, "{:032x}", xxhash_rust::xxh3::xxh3_128(number.to_string().as_bytes()))
            .unwrap();
    }
    journal.flush().unwrap();
    let input = inputs::numbers("million.txt", 1_000_001);
    let elapsed =
        seconds(&format!("dripfeed unlimited {input} --resume journal --stats stats -- true"));
    assert_eq!(last_stats("stats")["jobs"]["skipped"], 1_000_000);
    elapsed
}

/// The server allows 50/s with a burst of 3, and fails 5% of the rest at random.
fn against_a_server() {
    let fetch = |options: &str| {
        let server = Server::limited(50.0, 3.0, 0.05);
        std::fs::write("urls", server.urls(500)).unwrap();
        seconds(&format!(
            "dripfeed {options} urls -j8 --retries 20 --max-backoff 400ms -- curl -fs {{}}"
        ));
        let hits = server.hits();
        let fetched: Vec<_> =
            hits.iter().filter(|hit| hit.status == 200).map(|hit| &hit.path).collect();
        assert_eq!((fetched.len(), HashSet::<_>::from_iter(&fetched).len()), (500, 500));
        hits
    };
    let refused = fetch("50/s").iter().filter(|hit| hit.status == 429).count();
    row("500 URLs with curl at a server's limit: 429s", refused as f64, "", "", AtMost(0.0));
    let hits = fetch("200/s --adaptive");
    let settled = &hits[hits.len() / 4..hits.len() * 9 / 10];
    let rate = settled.len() as f64 / (settled[settled.len() - 1].at - settled[0].at).as_secs_f64();
    let refused = settled.iter().filter(|hit| hit.status == 429).count() * 100 / settled.len();
    row(
        "`--adaptive` from 4x that limit: where it settles",
        rate / 50.0,
        "x",
        format!("the limit; {refused}% draw a 429"),
        Unset,
    );
}
