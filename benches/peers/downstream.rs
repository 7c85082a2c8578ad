//! How near `--report` comes to a known truth.

use std::io::Read;
use std::time::Instant;

use crate::http::Server;
use crate::inputs;
use crate::measure::*;
use crate::table::{Target::*, *};

/// Reads `piece` bytes at a time, and takes `1 / capacity` seconds over each unit.
fn sustained(ramp: &str, capacity: f64, piece: usize) -> f64 {
    let mut running = Running::start(&format!(
        "dripfeed {ramp} --repeat {} --report --stats stats",
        inputs::ten_lines()
    ));
    let (mut stdout, mut buffer) = (running.child.stdout.take().unwrap(), vec![0; piece]);
    let mut overslept = 0.0;
    while let Ok(length @ 1..) = stdout.read(&mut buffer) {
        let start = Instant::now();
        let units = if ramp.contains('B') {
            length
        } else {
            memchr::memchr_iter(b'\n', &buffer[..length]).count()
        };
        // Oversleeping is taken off the next piece, so that the capacity is the stated one.
        let owed = units as f64 / capacity - overslept;
        pause(owed.max(0.0));
        overslept = start.elapsed().as_secs_f64() - owed;
    }
    running.child.wait().unwrap();
    last_stats("stats")["sustained_rate"].as_f64().unwrap_or(f64::INFINITY)
}

pub fn run() {
    heading("Testing a downstream");
    let readers = [
        ("200 lines/s", "20/s --ramp 1000/s:10s", 200.0, 4096),
        ("20,000 lines/s", "100/s --ramp 50000/s:10s", 2e4, 65_536),
        ("50 MB/s", "1MB/s --ramp 200MB/s:10s", 5e7, 65_536),
    ];
    for (name, ramp, capacity, piece) in readers {
        let found = sustained(ramp, capacity, piece);
        row(
            &format!("A reader of {name}: error of `sustained_rate`"),
            percent_off(found, capacity),
            "%",
            "",
            AtMost(5.0),
        );
    }
    if has("curl") {
        let server = Server::limited(60.0, 3.0, 0.0);
        std::fs::write("urls", server.urls(10)).unwrap();
        seconds(
            "dripfeed 10/s --ramp 120/s:20s --repeat urls -j8 --report --stats stats -- curl -fs {}",
        );
        let found = last_stats("stats")["failures_began_rate"].as_f64().unwrap_or(f64::INFINITY);
        row(
            "A server of 60 requests/s: error of `failures_began_rate`",
            percent_off(found, 60.0),
            "%",
            "",
            AtMost(10.0),
        );
    }
}
