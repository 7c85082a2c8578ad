//! Many processes on one bucket.

use std::time::Instant;

use crate::inputs;
use crate::measure::*;
use crate::redis::Redis;
use crate::table::{Target::*, *};

/// Each process's units per second, over 8 s once all are running.
fn rates(processes: usize, line: &str, counts_lines: bool) -> Vec<f64> {
    let start = Instant::now();
    let count = |mut running: Running| {
        let mut total = 0;
        running.read(9.5, |bytes| {
            if (1.0..9.0).contains(&start.elapsed().as_secs_f64()) {
                total += if counts_lines {
                    memchr::memchr_iter(b'\n', bytes).count()
                } else {
                    bytes.len()
                };
            }
        });
        total as f64 / 8.0
    };
    std::thread::scope(|scope| {
        let all: Vec<_> =
            (0..processes).map(|_| scope.spawn(|| count(Running::start(line)))).collect();
        all.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn on_store(kind: &str, store: &str) {
    let log = inputs::large_log();
    let lines = rates(32, &format!("dripfeed 10000/s --shared lines --store {store} {log}"), true);
    let total: f64 = lines.iter().sum();
    row(
        &format!("{kind}: 32 processes share 10,000/s, error of the total"),
        percent_off(total, 1e4),
        "%",
        "",
        AtMost(0.5),
    );
    let worst = lines.iter().map(|&rate| percent_off(rate, total / 32.0)).fold(0.0, f64::max);
    row(&format!("{kind}: the share furthest from even"), worst, "%", "", AtMost(10.0));
    let bytes =
        rates(4, &format!("dripfeed 400MB/s --repeat --shared bytes --store {store} {log}"), false);
    row(
        &format!("{kind}: 4 share 400 MB/s, error of the total"),
        percent_off(bytes.iter().sum(), 4e8),
        "%",
        "",
        AtMost(1.0),
    );

    let delay = |round: u32| {
        let bucket = format!("sleeper-{round} --store {store}");
        let mut sleeper = Running::start(&format!("dripfeed 1/h {log} --shared {bucket}"));
        sleeper.read(0.3, |_| {});
        pause(0.013 * f64::from(round));
        let _set = Running::start(&format!("dripfeed set {bucket} 1000/s"));
        sleeper.trace(0.5, true)[0].0 * 1e3
    };
    row(
        &format!("{kind}: `set` wakes an hour's sleep, worst of 8"),
        (0..8).map(delay).fold(0.0, f64::max),
        " ms",
        "",
        AtMost(200.0),
    );
}

pub fn run() {
    heading("Shared buckets");
    on_store("Files", "store");
    if has("redis-server") {
        on_store("Redis", &Redis::start(&[]).url());
    }
    if has("flock") {
        let [ours, flock] = race(1001, ["dripfeed take one 1000000/s", "flock lock true"]);
        speedup("One uncontended `take`", ours, ("`flock FILE true`", flock), AtLeast(1.0));
    }
}
