//! Top speed with the limit out of the way, and start-up.

use crate::race::Race;
use crate::running::{Running, Unit};
use crate::table::{Target::*, *};
use crate::{floor, inputs};

pub const LINES: &str = "dripfeed 10000000000/s";

/// The name of the unit, and the commands of dripfeed and of pv.
fn throttlers(unit: Unit) -> (&'static str, &'static str, &'static str) {
    match unit {
        Unit::Bytes => ("Bytes", "dripfeed 100GB/s", "pv -q -L 100g"),
        Unit::Lines => ("Lines", LINES, "pv -q -l -L 10g"),
    }
}

/// The most that is seen in a second of an endless run.
fn private_megabytes(line: &str) -> f64 {
    let mut running = Running::start(line);
    let samples = (0..100).map(|_| {
        running.read(0.01, |_| {});
        running.private_megabytes()
    });
    samples.fold(0.0, f64::max)
}

pub fn run() {
    let log = inputs::large_log();
    heading(&format!("Throughput: {:.0} MB in 100-byte lines", inputs::megabytes_in(log)));
    let to_a_pipe = [
        (Unit::Bytes, "file", [1.25, 3.0]),
        (Unit::Lines, "file", [4.0, 5.0]),
        (Unit::Bytes, "pipe", [1.1, 2.5]),
        (Unit::Lines, "pipe", [2.0, 3.0]),
    ];
    for (unit, source, times_pv) in to_a_pipe {
        let (name, ours, pv) = throttlers(unit);
        let fed = |line: &str| match source {
            "pipe" => format!("cat {log} | {line}"),
            _ => format!("{line} < {log}"),
        };
        Race::new(format!("{name}, {source} to pipe"), fed(ours))
            .against_by_cores("pv", fed(pv), times_pv)
            .against("the floor", fed(&floor::flat_out(unit)), AtLeast(1.0 / 1.2))
            .rounds(7)
            .with_equal_output()
            .run();
    }
    measured_row("Lines, file to pipe: private memory", " MB", Within(6.0), |program| {
        private_megabytes(&format!("{program} 10000000000/s --repeat {log}"))
    });
    for destination in ["file", "socket"] {
        for (name, ours, pv) in [Unit::Bytes, Unit::Lines].map(throttlers) {
            let routed = |line: &str| format!("{line} < {log} > {destination}");
            Race::new(format!("{name}, file to {destination}"), routed(ours))
                .against("pv", routed(pv), Unset)
                .rounds(3)
                .with_equal_output()
                .run();
        }
    }
    Race::new("With `-p --stats`", format!("{LINES} {log} -p --stats stats"))
        .against("without", format!("{LINES} {log}"), AtLeast(1.0 / 1.03))
        .rounds(15)
        .run();

    let ten = inputs::ten_lines();
    Race::new("A 10-line run", format!("dripfeed 1000000/s {ten}"))
        .against("cat", format!("cat {ten}"), AtLeast(0.5))
        .rounds(501)
        .with_equal_output()
        .run();
}
