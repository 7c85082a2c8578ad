//! Many processes on one bucket, whose store is close by.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal, WaitOptions};

use crate::inputs;
use crate::race::Race;
use crate::redis::Redis;
use crate::running::*;
use crate::settings::{duration, rounds, scaled};
use crate::statistics::*;
use crate::table::{Target::*, *};

/// Starts `processes` copies of a command, lets them settle, and gives what arrived from each in
/// the same `seconds`.
pub fn share_out(
    processes: usize,
    line: &str,
    unit: Unit,
    settling: f64,
    seconds: f64,
) -> Vec<Vec<Arrival>> {
    let start = Instant::now();
    side_by_side(0..processes, |_| {
        let (mut running, mut arrivals) = (Running::start(line), Vec::new());
        running.read(settling + seconds + 0.1, |bytes| {
            let (at, units) = (start.elapsed().as_secs_f64(), unit.count(bytes) as f64);
            arrivals.push(Arrival { at, units });
        });
        running.assert_has_not_failed();
        within(&arrivals, settling, seconds).to_vec()
    })
}

/// Each process's units per second.
fn rates(processes: usize, line: &str, unit: Unit, seconds: f64) -> Vec<f64> {
    let shares = share_out(processes, line, unit, 1.0, duration(seconds));
    shares.iter().map(|arrivals| total(arrivals) / duration(seconds)).collect()
}

fn on_store(kind: &str, store: &str) {
    let log = inputs::large_log();
    let work = format!("{kind}: 32 processes share 10,000/s, error of the total");
    attempt(&work, || {
        let shares = Both::in_turn(|program| {
            let line = format!("{program} 10000/s --shared {program}-lines --store {store} {log}");
            rates(32, &line, Unit::Lines, 4.0)
        });
        row(&work, shares.map(|rates| percent_off(rates.iter().sum(), 1e4)), "%", "", Within(0.5));
        let work = format!("{kind}: the share furthest from even");
        row(&work, shares.map(|rates| unevenness(rates)), "%", "", Within(10.0));
    });
    let work = format!("{kind}: 4 share 400 MB/s, error of the total");
    measured_row(&work, "%", Within(1.0), |program| {
        let line = format!("{program} 400MB/s --repeat --shared {program}-bytes --store {store}");
        percent_off(rates(4, &format!("{line} {log}"), Unit::Bytes, 2.5).iter().sum(), 4e8)
    });
    let work = format!("{kind}: `set` wakes an hour's sleep, worst of 8");
    measured_row(&work, " ms", Within(200.0), |program| {
        let delays = side_by_side(0..rounds(8), |round| {
            let bucket = format!("{program}-sleeper-{round} --store {store}");
            let mut sleeper = Running::start(&format!("{program} 1/h {log} --shared {bucket}"));
            sleeper.read(0.3, |_| {});
            pause(0.013 * round as f64);
            let _set = Running::start(&format!("{program} set {bucket} 1000/s"));
            sleeper.trace(0.5, Unit::Lines)[0].at * 1e3
        });
        quantile(delays, 1.0)
    });
    attempt(&format!("{kind}: 1,000 waiting `take`s"), || waiting_takes(kind, store));
}

/// The CPU time of all the children that this process has waited for.
fn cpu_seconds_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(13).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Starts `count` copies of a command at once, and gives the times at which they ended.
fn ends_of(count: usize, line: &str) -> Vec<Arrival> {
    let (start, mut ends, mut failures) = (Instant::now(), Vec::new(), 0);
    let spawn = |_| command(line).stdout(Stdio::null()).spawn().unwrap().id() as i32;
    let mut waiting: BTreeSet<i32> = (0..count).map(spawn).collect();
    // Those that ended while others were being started cannot be timed.
    let timed_from = start.elapsed().as_secs_f64() + 0.1;
    while !waiting.is_empty() {
        if let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG).unwrap() {
            waiting.remove(&pid.as_raw_pid());
            failures += usize::from(status.exit_status() != Some(0));
            ends.push(Arrival { at: start.elapsed().as_secs_f64(), units: 1.0 });
        } else if start.elapsed().as_secs() < 20 {
            pause(0.001);
        } else {
            for &id in &waiting {
                let _ = rustix::process::kill_process(Pid::from_raw(id).unwrap(), Signal::KILL);
            }
        }
    }
    assert!(failures == 0, "{failures} failed, or had not ended after 20 s");
    within(&ends, timed_from, f64::INFINITY).to_vec()
}

fn waiting_takes(kind: &str, store: &str) {
    let (count, before) = (scaled(1000).clamp(100, 1000), cpu_seconds_of_children());
    for _ in 0..count {
        seconds(&format!("dripfeed take free 1000000/s --store {store}"));
    }
    let starting = cpu_seconds_of_children() - before;
    let ends = ends_of(count, &format!("dripfeed take queue 100/s --store {store}"));
    let waiting = cpu_seconds_of_children() - before - starting;

    let work = format!("{kind}: 1,000 `take`s wait at 100/s");
    let error = percent_off(rate_of(&ends), 100.0);
    row(&format!("{work}, rate error"), Both::only(error), "%", "", Within(1.0));
    let against = format!("{} s; with no wait {} s", figure(waiting), figure(starting));
    let work = format!("{work}, CPU over that of starting them");
    row(&work, Both::only(waiting / starting), "x", &against, AtMost(2.5));
}

pub fn run() {
    heading("Shared buckets");
    on_store("Files", "store");
    if has("redis-server") {
        on_store("Redis", &Redis::start(&[]).url());
    }
    Race::new("One uncontended `take`", "dripfeed take one 1000000/s")
        .against("`flock FILE true`", "flock lock true", AtLeast(1.0 / 1.1))
        .rounds(501)
        .run();
}
