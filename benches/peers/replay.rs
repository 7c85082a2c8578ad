//! Sending records when their own timestamps say: how punctually, and how fast at most.

use std::fs;

use crate::inputs;
use crate::race::Race;
use crate::running::*;
use crate::settings::{duration, scaled};
use crate::statistics::*;
use crate::table::{Target::*, *};

const GAWK_ISO: &str =
    r#"{ stamp = $1; gsub(/[-T:Z]/, " ", stamp); due = mktime(stamp, 1); print }"#;

const GAWK_ACCESS: &str = r#"{
    split(substr($4, 2), part, /[\/:]/)
    month = (index("JanFebMarAprMayJunJulAugSepOctNovDec", part[2]) + 2) / 3
    due = mktime(part[3] " " month " " part[1] " " part[4] " " part[5] " " part[6], 1)
    print
}"#;

fn iso_line(microseconds: usize) -> String {
    let (time, fraction) =
        (inputs::time_of_day(microseconds / 1_000_000), microseconds % 1_000_000);
    format!(
        "2027-01-01T{time}.{fraction:06}Z INFO orders: served the request from the cache in 12 ms"
    )
}

struct Punctuality {
    /// At the 99th percentile.
    off_ms: f64,
    drift_percent: f64,
}

/// `due` is when each line of the command's output should come, in seconds.
fn punctuality(line: &str, due: &[f64]) -> Punctuality {
    let arrivals = Running::start(line).trace(f64::INFINITY, Unit::Lines);
    let times = arrivals.iter().flat_map(|read| std::iter::repeat_n(read.at, read.units as usize));
    let points: Vec<(f64, f64)> = due.iter().copied().zip(times).collect();
    assert_eq!(points.len(), due.len(), "lines are missing");
    // The reader cannot know when the command's clock started, so the first lines set that.
    let start = median(points.iter().take(100).map(|(due, at)| at - due));
    Punctuality {
        off_ms: quantile(points.iter().map(|(due, at)| (at - due - start).abs() * 1e3), 0.99),
        drift_percent: percent_off(slope(&points), 1.0),
    }
}

fn timing() {
    let (mut random, mut microseconds) = (fastrand::Rng::with_seed(1), 0);
    let (mut log, mut delays, mut due) = (String::new(), String::new(), Vec::new());
    for _ in 0..(duration(6.0) * 1000.0) as usize {
        let gap = random.usize(1..2000);
        microseconds += gap;
        let line = iso_line(microseconds) + "\n";
        delays += &format!("{:.6} {}\n", gap as f64 / 1e6, line.len());
        log += &line;
        due.push(microseconds as f64 / 1e6);
    }
    fs::write("timed.log", &log).unwrap();
    fs::write("typescript", "scriptreplay skips this line\n".to_owned() + &log).unwrap();
    fs::write("delays", delays).unwrap();

    let ours = Both::in_turn(|program| punctuality(&format!("{program} 1x timed.log"), &due));
    let peer = has("scriptreplay").then(|| punctuality("scriptreplay delays typescript", &due));
    let show = |what: &str, unit: &str, of: fn(&Punctuality) -> f64, bound| {
        let against = peer.as_ref().map(|peer| format!("scriptreplay {}{unit}", figure(of(peer))));
        let work = format!("1,000 lines/s with uneven gaps: {what}");
        row(&work, ours.map(of), unit, &against.unwrap_or_default(), Within(bound));
    };
    show("99% are off their time by at most", " ms", |run| run.off_ms, 2.0);
    show("drift", "%", |run| run.drift_percent, 0.02);
}

pub fn run() {
    heading("Replay");
    attempt("Timing", timing);
    let lines = scaled(1_000_000);
    let iso = inputs::lines("iso.log", lines, |number, _| iso_line(number * 1000));
    let access = inputs::lines("access.log", lines, inputs::access);
    for (style, log, script) in [("ISO", iso, GAWK_ISO), ("access-log", access, GAWK_ACCESS)] {
        fs::write("parse.awk", script).unwrap();
        Race::new(format!("Top speed, 1 M {style} stamps"), format!("dripfeed 1000000x {log}"))
            .against("gawk", format!("gawk -f parse.awk {log}"), AtLeast(10.0))
            .with_equal_output()
            .run();
        let plain = format!("dripfeed 1000000x {log}");
        Race::new(format!("`--restamp`, 1 M {style} stamps"), format!("{plain} --restamp"))
            .against("plain replay", plain, AtLeast(1.0 / 3.0))
            .with_equal_output()
            .run();
    }
}
