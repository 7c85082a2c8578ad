//! A bucket per key, a cost for each record, and limits for named keys.

use crate::inputs;
use crate::race::Race;
use crate::running::*;
use crate::settings::{rounds, scaled};
use crate::statistics::{median, quantile};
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

/// Lines of a key and a cost. Half of the 200,000 keys are in `limits_file`, and a quarter match
/// one of its patterns.
fn costed_lines() -> &'static str {
    inputs::lines("costed.log", scaled(1_900_000), |number, random| {
        let (host, tokens) = (random.u32(..200_000), random.u32(1..4000));
        format!("h{host}.zone{}.example {tokens} request {number:09}", host % 40)
    })
}

/// 100,000 keys, and then 20 patterns.
fn limits_file() -> &'static str {
    inputs::lines("limits.txt", 100_020, |number, random| {
        let rate = random.u32(100..1000);
        match number.checked_sub(100_000) {
            None => format!("h{number}.zone{}.example {rate}/min", number % 40),
            Some(zone) => format!("*.zone{zone}.example {rate}/min"),
        }
    })
}

/// Every limit here lets every line pass, so that the runs differ only in the option.
fn costs_and_limits() {
    let (lines, limits) = (costed_lines(), limits_file());
    let prompts = inputs::lines("prompts.jsonl", scaled(1_000_000), |number, random| {
        let (user, tokens) = (random.u32(..50_000), random.u32(1..4000));
        format!(r#"{{"user":"u{user}","prompt":"Summarise report {number}","tokens":{tokens}}}"#)
    });
    let costs = [
        ("field:1", "field:2", lines, "1.9 M", AtLeast(0.7)),
        ("json:user", "json:tokens", prompts, "1 M", Unset),
    ];
    for (key, cost, input, count, target) in costs {
        let keyed = format!("--drop --key {key} {input}");
        let ours = format!("dripfeed 400000tokens/min --cost {cost} {keyed}");
        Race::new(format!("`--key {key} --cost {cost}`, {count} lines"), ours)
            .against("without `--cost`", format!("dripfeed 100/min {keyed}"), target)
            .with_equal_output()
            .run();
    }
    let plain = format!("dripfeed 100/min --drop --key field:1 {lines}");
    let work = "`--limits` of 100,000 keys and 20 patterns, 1.9 M lines";
    Race::new(work, format!("{plain} --limits {limits}"))
        .against("without `--limits`", plain, AtLeast(0.7))
        .with_equal_output()
        .run();
    measured_row("Reading that file", " ms", AtMost(300.0), |program| {
        let line = format!("{program} 100/min --key field:1 --limits {limits} /dev/null");
        median((0..rounds(5)).map(|_| seconds(&line) * 1e3))
    });
}

/// Reading a value from JSON, beside reading the first field of lines as long. Every line passes.
fn json_lines() {
    let write = |name, line: fn(&str, &str, u32) -> String| {
        inputs::lines(name, scaled(1_000_000), |number, random| {
            let stamp =
                format!("2027-01-01T{}.{:03}Z", inputs::time_of_day(number / 1000), number % 1000);
            line(&stamp, &format!("u{}", random.u32(..50_000)), random.u32(1..4000))
        })
    };
    let json = write("calls.jsonl", |stamp, user, tokens| {
        format!(
            r#"{{"level":"info","ts":"{stamp}","user":"{user}","msg":"served from the cache","tokens":{tokens}}}"#
        )
    });
    let plain = write("calls.log", |stamp, user, tokens| {
        format!(
            r#"{user} "level":"info","ts":"{stamp}","user":"-","msg":"served from the cache","tokens":{tokens}"#
        )
    });
    let readings = [
        ("key", "100/min --drop --key json:user"),
        ("cost", "100000000000tokens/s --drop --cost json:tokens"),
        ("stamp", "1000000x"),
    ];
    for (what, options) in readings {
        let keyed = format!("dripfeed 100/min --drop --key field:1 {plain}");
        Race::new(format!("A {what} in JSON, 1 M lines"), format!("dripfeed {options} {json}"))
            .against("`--key field:1`", keyed, AtLeast(0.5))
            .with_equal_output()
            .run();
    }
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
    costs_and_limits();
    json_lines();
}
