//! How near `--report` comes to a known truth.

use std::fs::File;
use std::io::Read;
use std::time::Instant;

use crate::http::Server;
use crate::inputs;
use crate::running::*;
use crate::settings::duration;
use crate::statistics::percent_off;
use crate::table::{Target::*, *};

/// How far a figure of the report is from `truth`, in percent.
fn error_of(stats: &str, field: &str, truth: f64) -> f64 {
    last_stats(stats)[field].as_f64().map_or(f64::INFINITY, |found| percent_off(found, truth))
}

/// Reads `piece` bytes at a time, and takes `1 / capacity` seconds over each unit.
fn read_slowly(mut running: Running, capacity: f64, unit: Unit, piece: usize) {
    let (mut buffer, mut overslept) = (vec![0; piece], 0.0);
    while let Ok(length @ 1..) = running.output.as_mut().unwrap().read(&mut buffer) {
        let start = Instant::now();
        // Oversleeping is taken off the next piece, so that the capacity is the stated one.
        let owed = unit.count(&buffer[..length]) as f64 / capacity - overslept;
        pause(owed.max(0.0));
        overslept = start.elapsed().as_secs_f64() - owed;
    }
    // The report waits for its reader to leave.
    running.output = Some(File::open("/dev/null").unwrap());
    running.finish();
}

pub fn run() {
    heading("Testing a downstream");
    let readers = [
        ("200 lines/s", "20/s --ramp 1000/s", 200.0, Unit::Lines, 4096),
        ("20,000 lines/s", "100/s --ramp 50000/s", 2e4, Unit::Lines, 65_536),
        ("50 MB/s", "1MB/s --ramp 200MB/s", 5e7, Unit::Bytes, 65_536),
    ];
    let input = inputs::ten_lines();
    for (name, ramp, capacity, unit, piece) in readers {
        let work = format!("A reader of {name}: error of `sustained_rate`");
        let error = |program: &str| {
            let (seconds, stats) = (duration(8.0), format!("{program}.stats"));
            let line =
                format!("{program} {ramp}:{seconds} --repeat {input} --report --stats {stats}");
            read_slowly(Running::start(&line), capacity, unit, piece);
            error_of(&stats, "sustained_rate", capacity)
        };
        attempt(&work, || row(&work, Both::at_once(error), "%", "", Within(5.0)));
    }
    if has("curl") {
        let work = "A server of 60 requests/s: error of `failures_began_rate`";
        measured_row(work, "%", Within(10.0), |program| {
            let server = Server::limited(60.0, 3.0, 0.0);
            std::fs::write("urls", server.urls(10)).unwrap();
            let (ramp, curl) = (format!("--ramp 90/s:{}", duration(12.0)), curl_to(&server.url()));
            let options = "--repeat urls -j8 --report --stats stats";
            seconds(&format!("{program} 30/s {ramp} {options} -- {curl} {{}}"));
            error_of("stats", "failures_began_rate", 60.0)
        });
    }
}
