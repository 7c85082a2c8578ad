//! A bucket per key.

use crate::inputs;
use crate::measure::*;
use crate::table::{Target::*, *};

/// CPU nanoseconds for each line, while `keys` keys wait for their turns under a total.
fn cost_per_line(name: &'static str, keys: u32) -> f64 {
    const LINES: usize = 2_000_000;
    let input = inputs::lines(name, LINES, |number, random| {
        format!("k{:06} {number:09}", random.u32(..keys))
    });
    let once = |_| {
        let mut running =
            Running::start(&format!("dripfeed 1000000/s --key field:1 --total 1000000/s {input}"));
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
    let (few, many) = (cost_per_line("few.log", 10), cost_per_line("many.log", 100_000));
    let against = format!("{many:.0} ns a line; with 10 keys {few:.0} ns");
    row(
        "100,000 waiting keys: CPU per line, over that with 10",
        many / few,
        "x",
        against,
        AtMost(3.0),
    );
}
