//! Top speed with the limit out of the way, and start-up.

use crate::measure::*;
use crate::table::{Target::*, *};
use crate::{floor, inputs};

pub const LINES: &str = "dripfeed 10000000000/s";
pub const BYTES: &str = "dripfeed 100GB/s";

pub fn run() {
    heading("Throughput: 1 GB in 10 M lines");
    let (log, floor) = (inputs::large_log(), floor::command(128 * 1024, 0));
    let works = [
        ("Bytes, file to pipe", BYTES, "pv -q -L 100g", false, 1.5),
        ("Bytes, pipe to pipe", BYTES, "pv -q -L 100g", true, 2.3),
        ("Lines, file to pipe", LINES, "pv -q -l -L 10g", false, 2.0),
        ("Lines, pipe to pipe", LINES, "pv -q -l -L 10g", true, 1.6),
    ];
    for (work, ours, pv, is_piped, target) in works.into_iter().filter(|_| has("pv")) {
        let fed = |line: &str| {
            if is_piped { format!("cat {log} | {line}") } else { format!("{line} < {log}") }
        };
        let [ours, pv, floor] = race(9, [&fed(ours), &fed(pv), &fed(&floor)]);
        let against = format!(
            "{:.0} ms; pv {:.0} ms; a bare copy loop {:.0} ms",
            ours * 1e3,
            pv * 1e3,
            floor * 1e3
        );
        row(work, pv / ours, "x", against, AtLeast(target));
    }
    let [plain, watched] =
        race(31, [&format!("{LINES} {log}"), &format!("{LINES} {log} -p --stats stats")]);
    row(
        "Cost of `-p --stats`",
        (watched / plain - 1.0) * 100.0,
        "%",
        "the plain path",
        AtMost(3.0),
    );

    let ten = inputs::ten_lines();
    let [ours, cat] = race(1001, [&format!("dripfeed 1000000/s {ten}"), &format!("cat {ten}")]);
    row(
        "A 10-line run: time over cat's",
        ours / cat,
        "x",
        format!("{:.0} µs; cat {:.0} µs", ours * 1e6, cat * 1e6),
        AtMost(1.3),
    );
    let producer = "dd if=/dev/zero bs=100 count=500000 status=none";
    let [ours, cat] =
        race(5, [&format!("{producer} | {LINES} --chunk 100"), &format!("{producer} | cat")]);
    speedup("A producer that writes a record at a time", ours, ("cat", cat), Unset);
}
