//! A bucket per key.

use crate::inputs;
use crate::measure::*;
use crate::table::{Target::*, *};

const TOTAL: &str = "unlimited --total 1000000/s";

/// CPU nanoseconds for each line, while `keys` keys wait, with about 1 M lines/s going out in all.
fn cost_per_line(name: &'static str, keys: u32, limits: &str) -> f64 {
    const LINES: usize = 2_000_000;
    let input = inputs::lines(name, LINES, |number, random| {
        format!("k{:06} {number:09}", random.u32(..keys))
    });
    let once = |_| {
        let mut running = Running::start(&format!("dripfeed {limits} --key field:1 {input}"));
        running.read(f64::INFINITY, |_| {});
        running.cpu_seconds() / LINES as f64 * 1e9
    };
    median((0..3).map(once).collect())
}

pub fn run() {
    heading("Keys");
    let log = inputs::keyed_log();
    for (most, target) in [(1, AtLeast(4.0)), (100, Unset)].into_iter().filter(|_| has("gawk")) {
        let ours = format!("dripfeed {most}/min --drop --key field:1 {log}");
        let [ours, gawk] = race(7, [&ours, &format!("gawk '++seen[$1] <= {most}' {log}")]);
        let work = format!(
            "`--drop --key field:1`, 1.9 M lines, 80,000 keys, {} pass",
            if most == 1 { "4%" } else { "all" }
        );
        speedup(&work, ours, ("gawk", gawk), target);
    }
    if has("jq") {
        let events = inputs::lines("events.json", 1_000_000, |number, random| {
            let (id, took) = (random.u32(..50_000), random.u32(..999));
            format!(
                r#"{{"ts":"2027-01-01T00:00:00Z","level":"info","user":{{"id":{id},"name":"u{number}"}},"msg":"served in {took} ms"}}"#
            )
        });
        let [ours, jq] = race(
            5,
            [
                &format!("dripfeed 1/min --drop --key json:user.id {events}"),
                &format!("jq .user.id {events}"),
            ],
        );
        speedup("`--drop --key json:user.id`, 1 M lines", ours, ("jq", jq), AtLeast(6.0));
    }
    let distinct = inputs::numbers("distinct.txt", 8_000_000);
    row(
        "8 M distinct keys: memory",
        megabytes(&format!("dripfeed 1/h --drop --key field:1 {distinct}")),
        " MB",
        "",
        AtMost(200.0),
    );
    let waits = [("their own rate", "100000/s", "10/s"), ("`--total`", TOTAL, TOTAL)];
    for (what, few, many) in waits {
        let (few, many) =
            (cost_per_line("few.log", 10, few), cost_per_line("many.log", 100_000, many));
        let work = format!("100,000 keys that wait for {what}: CPU per line, over that with 10");
        row(&work, many / few, "x", format!("{many:.0} ns; with 10 keys {few:.0} ns"), AtMost(3.0));
    }
}
