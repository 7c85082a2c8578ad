//! Each mode's top speed, as a share of that of a simpler one.

use crate::inputs;
use crate::race::Race;
use crate::running::*;
use crate::settings::scaled;
use crate::table::{Target::*, *};
use crate::throughput::LINES;

pub fn run() {
    heading("Modes: share of the plain path's top speed");
    let log = inputs::large_log();
    let plain = format!("{LINES} {log}");
    let share = |work: &str, line: &str, target| {
        Race::new(work, line).against("plain", &plain, target).rounds(3).run();
    };
    let modes = [
        ("--drop", AtLeast(0.5)),
        ("--queue 100000", AtLeast(0.5)),
        ("--quota 1000000000/s", AtLeast(0.5)),
        ("--shared bench", Unset),
        ("--ramp 20000000000/s:1s --report", Unset),
        ("--drop --pass ERROR", Unset),
        ("--key field:1", Unset),
    ];
    for (options, target) in modes {
        share(&format!("`{options}`"), &format!("{plain} {options}"), target);
    }
    let megabytes = inputs::megabytes_in(log) as usize;
    // Something has to end the endless run, so both go through head.
    let (ten, cut_off) = (inputs::ten_lines(), format!("head -c {megabytes}000000"));
    Race::new("`--repeat` of a 10-line file", format!("{LINES} --repeat {ten} | {cut_off}"))
        .against("plain", format!("{plain} | {cut_off}"), AtLeast(0.5))
        .rounds(3)
        .with_equal_output()
        .run();
    framings();
    attempt("`--queue --drop`, reader stopped", stopped_reader);
}

/// Records that are more than a line.
fn framings() {
    let table = inputs::lines("table.csv", scaled(1_900_000), |number, random| {
        let (user, note) = (random.u32(..80_000), "n".repeat(random.usize(..56)));
        match number {
            0 => "user,name,email,note".into(),
            _ if number % 4 == 0 => format!(r#"{user},"Doe, ""J""",u{user}@example.com,{note}"#),
            _ => format!("{user},name{user},u{user}@example.com,{note}"),
        }
    });
    let traces = inputs::lines("traces.log", scaled(1_400_000), |number, random| {
        let frames = if number % 20 == 0 { 8 } else { 0 };
        let trace = "\n\tat com.example.store.Orders.place(Orders.java:214)".repeat(frames);
        inputs::access(number, random) + &trace
    });
    let framings = [
        ("--csv", table, "--delimiter ,", AtLeast(0.5)),
        ("--multiline", traces, "", AtLeast(0.5)),
    ];
    for (options, input, delimiter, target) in framings {
        let work = format!("`--drop {options}`, against `--drop --key field:1`");
        Race::new(work, format!("{LINES} {input} --drop {options}"))
            .against("keyed", format!("{LINES} {input} --drop --key field:1 {delimiter}"), target)
            .rounds(3)
            .with_equal_output()
            .run();
    }
}

fn stopped_reader() {
    let runs = Both::in_turn(|program| {
        let line = format!("yes | {program} 10000000000/s --queue 100000 --drop --stats stats");
        let unread = Running::start(&line);
        let [early, late] = [1.0, 2.2].map(|seconds| {
            pause(seconds);
            unread.peak_megabytes()
        });
        let stats = last_stats("stats");
        (early, late, stats["dropped"].as_f64().unwrap() / stats["elapsed_s"].as_f64().unwrap())
    });
    let (_, late, speed) = runs.ours;
    row(
        "`--queue --drop`, reader stopped: memory after 3 s over that after 1 s",
        runs.map(|(early, late, _)| late / early),
        "x",
        &format!("{} MB; the producer ran at {} M lines/s", figure(late), figure(speed / 1e6)),
        AtMost(1.1),
    );
}
