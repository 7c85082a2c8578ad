//! A bucket per key.

use crate::inputs;
use crate::race::Race;
use crate::running::*;
use crate::settings::{rounds, scaled};
use crate::statistics::quantile;
use crate::table::{Target::*, *};

const TOTAL: &str = "unlimited --total 1000000/s";

/// CPU nanoseconds for each line of an input with `keys` keys: the better of two runs.
fn cost_per_line(program: &str, keys: u32, limits: &str) -> f64 {
    let lines = scaled(1_500_000);
    let name = if keys > 10 { "many-keys.log" } else { "few-keys.log" };
    let input = inputs::lines(name, lines, |number, random| {
        format!("k{:06} {number:09}", random.u32(..keys))
    });
    let once = |_| {
        let mut running = Running::start(&format!("{program} {limits} --key field:1 {input}"));
        running.read(f64::INFINITY, |_| {});
        // Its CPU time can be read only until it is waited for.
        let cpu_seconds = running.cpu_seconds();
        running.finish();
        cpu_seconds / lines as f64 * 1e9
    };
    quantile((0..rounds(2)).map(once), 0.0)
}

/// The cost of 100,000 keys that wait, with about 1 M lines/s going out, beside an easier case.
fn waiting(what: &str, limits: &str, (name, keys, easier): (&str, u32, &str), most_times: f64) {
    let work = format!("100,000 keys that wait for {what}: CPU per line");
    attempt(&work, || {
        let reference = cost_per_line("dripfeed", keys, easier);
        let cost = Both::in_turn(|program| cost_per_line(program, 100_000, limits));
        let against = format!("{name} {reference:.0} ns; the target is {most_times} times that");
        row(&work, cost, " ns", &against, AtMost(most_times * reference));
    });
}

pub fn run() {
    heading("Keys");
    let log = inputs::keyed_log();
    for (most, passing, target) in [(1, "4%", AtLeast(5.0)), (100, "all", Unset)] {
        let work = format!("`--drop --key field:1`, 1.9 M lines, 80,000 keys, {passing} pass");
        Race::new(work, format!("dripfeed {most}/min --drop --key field:1 {log}"))
            .against("gawk", format!("gawk '++seen[$1] <= {most}' {log}"), target)
            .with_equal_output()
            .run();
    }
    let events = inputs::lines("events.json", scaled(1_000_000), |number, random| {
        let (id, took) = (random.u32(..50_000), random.u32(..999));
        format!(
            r#"{{"ts":"2027-01-01T00:00:00Z","level":"info","user":{{"id":{id},"name":"u{number}"}},"msg":"served in {took} ms"}}"#
        )
    });
    let ours = format!("dripfeed 1/min --drop --key json:user.id {events}");
    Race::new("`--drop --key json:user.id`, 1 M lines", ours)
        .against("jq", format!("jq .user.id {events}"), AtLeast(6.0))
        .run();
    let distinct = inputs::numbers("distinct.txt", scaled(8_000_000));
    measured_row("8 M distinct keys: memory", " MB", AtMost(200.0), |program| {
        megabytes(&format!("{program} 1/h --drop --key field:1 {distinct}"))
    });
    waiting("their own rate", "10/s", ("`--drop --key`", 100_000, "10/s --drop"), 4.0);
    waiting("`--total`", TOTAL, ("with 10 keys", 10, TOTAL), 3.0);
}
