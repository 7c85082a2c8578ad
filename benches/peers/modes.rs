//! Each mode's top speed, as a share of the plain path's.

use crate::inputs;
use crate::measure::*;
use crate::table::{Target::*, *};
use crate::throughput::LINES;

pub fn run() {
    heading("Modes: share of the plain path's top speed");
    let log = inputs::large_log();
    let plain = format!("{LINES} {log}");
    let share = |work: &str, line: &str, target| {
        let [plain, ours] = race(5, [&plain, line]);
        speedup(work, ours, ("plain", plain), target);
    };
    let modes = [
        ("--drop", AtLeast(0.5)),
        ("--queue 100000", AtLeast(0.5)),
        ("--quota 1000000000/s", AtLeast(0.5)),
        ("--queue 20000000 --drop", Unset),
        ("--shared bench", Unset),
        ("--ramp 20000000000/s:1s --report", Unset),
        ("--drop --pass ERROR", Unset),
        ("--spacing poisson", Unset),
        ("--drop --key field:1", Unset),
        ("--key field:1", Unset),
    ];
    for (options, target) in modes {
        share(&format!("`{options}`"), &format!("{plain} {options}"), target);
    }
    let size = std::fs::metadata(log).unwrap().len() as f64;
    let mut repeated = 0.0;
    Running::start(&format!("{LINES} --repeat {}", inputs::ten_lines()))
        .read(1.0, |bytes| repeated += bytes.len() as f64);
    speedup(
        "`--repeat` of a 10-line file",
        size / repeated,
        ("plain", race(5, [&plain])[0]),
        AtLeast(0.5),
    );

    let empty = inputs::lines("empty-lines.log", 1000, |_, _| "\n".repeat(999_999));
    share("1 GB of 1-byte lines", &format!("{LINES} {empty}"), Unset);
    let long = inputs::lines("long-lines.log", 1000, |_, _| "x".repeat(999_999));
    share("1 GB of 1 MB lines", &format!("{LINES} {long}"), Unset);

    // Nothing reads this one's output.
    let stalled = Running::start(&format!("yes | {LINES} --queue 100000 --drop --stats stats"));
    let [early, late] = [1.0, 2.2].map(|seconds| {
        pause(seconds);
        stalled.peak_megabytes()
    });
    let stats = last_stats("stats");
    let speed = stats["dropped"].as_f64().unwrap() / stats["elapsed_s"].as_f64().unwrap();
    let against =
        format!("{} MB; the producer ran at {} M lines/s", figure(late), figure(speed / 1e6));
    row(
        "`--queue --drop`, reader stopped: memory after 3 s over that after 1 s",
        late / early,
        "x",
        against,
        AtMost(1.1),
    );
}
