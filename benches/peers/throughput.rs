//! Top speed with the limit out of the way, and start-up.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use crate::inputs;
use crate::measure::*;
use crate::table::{Target::*, *};

pub const FLOOR: &str = "floor";
pub const LINES: &str = "dripfeed 10000000000/s";
pub const BYTES: &str = "dripfeed 100GB/s";

/// The least that a program which copies can do.
pub fn copy() {
    let [mut stdin, mut stdout] = [io::stdin().as_fd(), io::stdout().as_fd()].map(|fd| {
        // A file has no size to set.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(fd, 1 << 20);
        File::from(fd.try_clone_to_owned().unwrap())
    });
    let mut buffer = vec![0; 128 * 1024];
    while let length @ 1.. = stdin.read(&mut buffer).unwrap() {
        stdout.write_all(&buffer[..length]).unwrap();
    }
}

pub fn run() {
    heading("Throughput: 1 GB in 10 M lines");
    let (log, floor) =
        (inputs::large_log(), format!("'{}' {FLOOR}", std::env::current_exe().unwrap().display()));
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
