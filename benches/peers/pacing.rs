//! Smoothness, exactness, CPU and floods.

use std::io::Write;
use std::process::Stdio;

use crate::measure::*;
use crate::table::{Target::*, *};
use crate::{floor, inputs};

struct Flow {
    clump_ms: f64,
    error_percent: f64,
    cpu_percent: f64,
    megabytes: f64,
    reads: Vec<(f64, f64)>,
}

/// How far output is ahead of an even flow after each read, in milliseconds' worth.
fn leads(reads: &[(f64, f64)], rate: f64) -> Vec<f64> {
    let lead = |(last, ahead): &mut (f64, f64), &(at, units): &(f64, f64)| {
        (*last, *ahead) = (at, (*ahead - (at - *last)).max(0.0) + units / rate);
        Some(*ahead * 1e3)
    };
    reads.iter().scan((0.0, 0.0), lead).collect()
}

fn flow(line: &str, rate: f64, counts_lines: bool) -> Flow {
    let mut running = Running::start(&format!("{line} < {}", inputs::large_log()));
    let reads = running.trace(5.0, counts_lines);
    Flow {
        cpu_percent: running.cpu_seconds() / 5.0 * 100.0,
        megabytes: running.peak_megabytes(),
        clump_ms: quantile(&mut leads(&reads, rate), 0.99),
        error_percent: percent_off(slope(&reads), rate),
        reads,
    }
}

/// For each command, its smoothest of three runs, since a late wake-up of this reader counts as a
/// clump too, and its median CPU. They take turns, so that noise falls on all alike.
fn flows(lines: &[&str], rate: f64, counts_lines: bool) -> Vec<Flow> {
    let mut runs: Vec<Vec<Flow>> = lines.iter().map(|_| Vec::new()).collect();
    for _ in 0..3 {
        for (line, runs) in lines.iter().zip(&mut runs) {
            runs.push(flow(line, rate, counts_lines));
        }
    }
    let best = |runs: Vec<Flow>| Flow {
        cpu_percent: median(runs.iter().map(|run| run.cpu_percent).collect()),
        ..runs.into_iter().min_by(|a, b| a.clump_ms.total_cmp(&b.clump_ms)).unwrap()
    };
    runs.into_iter().map(best).collect()
}

/// Measures `ours` and `peers`. The last peer sets the CPU target, at `cpu_share` of its own.
fn compare(
    work: &str,
    rate: f64,
    ours: &str,
    peers: &[&str],
    clump_ms: f64,
    cpu_share: Option<f64>,
) -> Vec<Flow> {
    let counts_lines = work.contains("lines");
    let name = |line: &str| {
        if line.starts_with('\'') { floor::NAME } else { line.split(' ').next().unwrap() }
            .to_owned()
    };
    let installed = peers.iter().filter(|peer| name(peer) == floor::NAME || has(&name(peer)));
    let lines: Vec<&str> = std::iter::once(ours).chain(installed.copied()).collect();
    let mut theirs: Vec<_> =
        lines.iter().map(|line| name(line)).zip(flows(&lines, rate, counts_lines)).collect();
    let ours = theirs.remove(0).1;
    let show = |what: &str, unit: &str, of: fn(&Flow) -> f64, target| {
        let against: Vec<_> = theirs
            .iter()
            .map(|(name, flow)| format!("{name} {}{unit}", figure(of(flow))))
            .collect();
        row(&format!("{work}: {what}"), of(&ours), unit, against.join(", "), target);
    };
    show("clump", " ms", |flow| flow.clump_ms, AtMost(clump_ms));
    show("rate error", "%", |flow| flow.error_percent, AtMost(0.02));
    let budget = cpu_share.zip(theirs.last().filter(|_| theirs.len() == peers.len()));
    show(
        "CPU",
        "%",
        |flow| flow.cpu_percent,
        budget.map_or(Unset, |(share, peer)| AtMost(share * peer.1.cpu_percent)),
    );
    show("memory", " MB", |flow| flow.megabytes, AtMost(6.0));
    std::iter::once(ours).chain(theirs.into_iter().map(|(_, flow)| flow)).collect()
}

/// The flood, in milliseconds' worth, when input comes after 4 s of none.
fn flood(line: &str) -> f64 {
    let mut running = Running::with_stdin(line, Stdio::piped());
    let mut stdin = running.child.stdin.take().unwrap();
    std::thread::spawn(move || {
        stdin.write_all(&[b'x'; 8192])?;
        pause(4.0);
        stdin.write_all(&vec![b'x'; 8_000_000])
    });
    let reads = running.trace(5.0, false);
    let after: Vec<_> = reads.into_iter().filter(|&(at, _)| at > 3.0).collect();
    quantile(&mut leads(&after, 1e6), 1.0)
}

/// The most starts in a second, when the third call through xargs takes 4 s.
fn starts(throttle: &str) -> f64 {
    let input = inputs::numbers("forty.txt", 40);
    let line = format!("{throttle} {input} | xargs -n1 sh -c 'echo; [ $0 != 2 ]||sleep 4'");
    let reads = Running::start(&line).trace(20.0, true);
    let within = |from: f64| {
        reads.iter().filter(|read| (from..from + 1.0).contains(&read.0)).map(|read| read.1).sum()
    };
    reads.iter().map(|read| within(read.0)).fold(0.0, f64::max)
}

/// Lines received in each 10 ms of a half second, as a bar for each.
fn sparkline(flow: &Flow) -> String {
    let bar = |slot: usize| {
        let within =
            flow.reads.iter().filter(|read| ((read.0 - 2.0005) * 100.0).floor() == slot as f64);
        let lines: f64 = within.map(|read| read.1).sum();
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((lines / 12.5).ceil() as usize).min(8)]
    };
    (0..60).map(bar).collect()
}

pub fn run() {
    heading("Pacing");
    let lines = compare("1,000 lines/s", 1e3, "dripfeed 1000/s", &["pv -q -l -L 1000"], 3.0, None);
    compare("1 M lines/s", 1e6, "dripfeed 1000000/s", &["pv -q -l -L 1000000"], 3.0, Some(0.5));
    compare(
        "1 MB/s",
        1e6,
        "dripfeed 1MB/s",
        &["pv -q -L 1000000", &floor::command(4096, 4096), "cstream -t 1000000"],
        5.0,
        Some(1.0),
    );
    compare(
        "100 MB/s",
        1e8,
        "dripfeed 100MB/s",
        &["pv -q -L 100000000", &floor::command(175_000, 1750), "cpipe -s 97656.25"],
        2.4,
        Some(0.5),
    );

    let peers = [
        ("pv", "pv -q -L 1000000"),
        ("sluice", "sluice -r 1000000"),
        ("cstream", "cstream -t -1000000"),
    ];
    let peers = peers.iter().filter(|(name, _)| has(name));
    let against: Vec<_> =
        peers.map(|(name, line)| format!("{name} {} ms", figure(flood(line)))).collect();
    row(
        "Flood after 4 s idle, at 1 MB/s",
        flood("dripfeed 1MB/s"),
        " ms",
        against.join(", "),
        AtMost(25.0),
    );
    if has("xargs") {
        let against =
            if has("pv") { format!("pv {}", starts("pv -q -l -L 5")) } else { String::new() };
        row(
            "5/s into xargs, one call takes 4 s: most starts in a second",
            starts("dripfeed 5/s"),
            "",
            against,
            AtMost(7.0),
        );
    }

    let reads = Running::start(&format!("dripfeed 20000/s --sleep spin {}", inputs::large_log()))
        .trace(2.0, true);
    let gap = median(reads.windows(2).map(|pair| pair[1].0 - pair[0].0).collect()) * 1e6;
    row(
        "`--sleep spin` at 20,000/s: median gap, off 50 µs by",
        (gap - 50.0).abs(),
        " µs",
        "",
        AtMost(5.0),
    );
    let idle = Running::with_stdin("dripfeed 1000/s", Stdio::piped());
    pause(0.5);
    let before = idle.cpu_seconds();
    pause(3.0);
    row(
        "CPU time in 3 s of idle input",
        (idle.cpu_seconds() - before) * 1e3,
        " ms",
        "",
        AtMost(0.0),
    );

    println!("\nLines received in each 10 ms at 1,000/s (a full bar is 100):\n\n```text");
    for (name, flow) in ["dripfeed", "pv"].iter().zip(&lines) {
        println!("{name:>8}  {}", sparkline(flow).trim_end());
    }
    println!("{:10}0{:>59}\n```", "", "600 ms");
}
