//! Smoothness, exactness, CPU and floods.

use std::io::Write;
use std::process::Stdio;

use crate::running::*;
use crate::settings::{duration, rounds};
use crate::statistics::*;
use crate::table::{Target::*, *};
use crate::{floor, inputs};

/// One paced stream, and what is asked of dripfeed there.
struct Work {
    name: &'static str,
    rate: f64,
    unit: Unit,
    is_piped: bool,
    /// Names and commands.
    peers: &'static [(&'static str, &'static str)],
    clump_ms: f64,
    /// dripfeed may use this many times the CPU of that peer, or of the floor.
    cpu_budget: Option<(f64, &'static str)>,
}

/// Without `-C`, pv splices, and its output can change after it was sent.
const PV_COPYING: (&str, &str) = ("pv -C", "pv -q -C -L 100000000");

const WORKS: [Work; 5] = [
    Work {
        name: "1,000 lines/s",
        rate: 1e3,
        unit: Unit::Lines,
        is_piped: false,
        peers: &[("pv", "pv -q -l -L 1000")],
        clump_ms: 3.0,
        cpu_budget: None,
    },
    Work {
        name: "1 M lines/s",
        rate: 1e6,
        unit: Unit::Lines,
        is_piped: false,
        peers: &[("pv", "pv -q -l -L 1000000")],
        clump_ms: 3.0,
        cpu_budget: Some((0.5, "pv")),
    },
    Work {
        name: "1 MB/s",
        rate: 1e6,
        unit: Unit::Bytes,
        is_piped: false,
        peers: &[("pv", "pv -q -L 1000000"), ("cstream", "cstream -t 1000000")],
        clump_ms: 5.0,
        cpu_budget: Some((1.2, floor::NAME)),
    },
    Work {
        name: "100 MB/s from a file",
        rate: 1e8,
        unit: Unit::Bytes,
        is_piped: false,
        peers: &[PV_COPYING, ("cpipe", "cpipe -s 97656.25")],
        clump_ms: 2.4,
        cpu_budget: Some((1.2, PV_COPYING.0)),
    },
    Work {
        name: "100 MB/s from a pipe",
        rate: 1e8,
        unit: Unit::Bytes,
        is_piped: true,
        peers: &[PV_COPYING],
        clump_ms: 2.4,
        cpu_budget: Some((1.2, PV_COPYING.0)),
    },
];

struct Flow {
    clump_ms: f64,
    error_percent: f64,
    cpu_percent: f64,
    private_megabytes: f64,
}

impl Work {
    fn ours(&self, program: &str) -> String {
        format!("{program} {}{}/s", self.rate, if let Unit::Bytes = self.unit { "B" } else { "" })
    }

    fn start(&self, line: &str) -> Running {
        let log = inputs::large_log();
        let mut running = Running::start(&match self.is_piped {
            true => format!("cat {log} | {line}"),
            false => format!("{line} < {log}"),
        });
        // Start-up is no part of the steady cost.
        running.read(0.1, |_| {});
        running
    }

    fn flow(&self, line: &str) -> Flow {
        let (mut running, seconds) = (self.start(line), duration(2.0));
        let cpu_before = running.cpu_seconds();
        let arrivals = running.trace(seconds, self.unit);
        Flow {
            cpu_percent: (running.cpu_seconds() - cpu_before) / seconds * 100.0,
            private_megabytes: running.private_megabytes(),
            clump_ms: clump_ms(&arrivals, self.rate),
            error_percent: percent_off(rate_of(&arrivals), self.rate),
        }
    }

    /// A bare loop that moves as many bytes, in pieces of the size that dripfeed is seen to use.
    fn floor(&self) -> (&'static str, String) {
        let arrivals = self.start(&self.ours("dripfeed")).trace(0.3, Unit::Bytes);
        let piece = median(arrivals.iter().map(|arrival| arrival.units));
        let rate = if let Unit::Bytes = self.unit { self.rate } else { rate_of(&arrivals) };
        (floor::NAME, floor::paced(rate, piece as usize))
    }

    /// The programs take turns, so that noise falls on all alike.
    fn compare(&self) {
        let installed = self.peers.iter().filter(|(_, line)| can_run(line));
        let peers: Vec<_> =
            installed.map(|&(name, line)| (name, line.to_owned())).chain([self.floor()]).collect();
        let (mut ours, mut baseline) = (Vec::new(), Vec::new());
        let mut theirs: Vec<Vec<Flow>> = peers.iter().map(|_| Vec::new()).collect();
        for _ in 0..rounds(3) {
            ours.push(self.flow(&self.ours("dripfeed")));
            baseline.extend(of_baseline(|| self.flow(&self.ours("baseline"))));
            for ((_, line), flows) in peers.iter().zip(&mut theirs) {
                flows.push(self.flow(line));
            }
        }
        let ours = Both { ours: smoothest(ours).unwrap(), baseline: smoothest(baseline) };
        let names = peers.iter().map(|&(name, _)| name);
        self.print(&ours, &names.zip(theirs.into_iter().filter_map(smoothest)).collect::<Vec<_>>());
    }

    fn print(&self, ours: &Both<Flow>, peers: &[(&str, Flow)]) {
        let show = |what: &str, unit: &str, of: fn(&Flow) -> f64, target| {
            // The floor counts no lines, so only its cost can be compared.
            let shown = peers.iter().filter(|(name, _)| *name != floor::NAME || what == "CPU");
            let against = shown.map(|(name, flow)| format!("{name} {}{unit}", figure(of(flow))));
            let against = against.collect::<Vec<_>>().join(", ");
            row(&format!("{}: {what}", self.name), ours.map(of), unit, &against, target);
        };
        let cpu_target = self.cpu_budget.and_then(|(times, peer)| {
            let (_, flow) = peers.iter().find(|(name, _)| *name == peer)?;
            Some(AtMost(times * flow.cpu_percent))
        });
        show("clump", " ms", |flow| flow.clump_ms, AtMost(self.clump_ms));
        show("rate error", "%", |flow| flow.error_percent, Within(0.02));
        show("CPU", "%", |flow| flow.cpu_percent, cpu_target.unwrap_or(Unset));
        show("private memory", " MB", |flow| flow.private_megabytes, Within(1.5));
    }
}

/// The smoothest run, since a late wake-up of the reader counts as a clump too, with the median CPU.
fn smoothest(flows: Vec<Flow>) -> Option<Flow> {
    let cpu: Vec<f64> = flows.iter().map(|flow| flow.cpu_percent).collect();
    let best = flows.into_iter().min_by(|a, b| a.clump_ms.total_cmp(&b.clump_ms))?;
    Some(Flow { cpu_percent: median(cpu), ..best })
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
    quantile(leads(within(&running.trace(5.0, Unit::Bytes), 3.0, 2.0), 1e6), 1.0)
}

/// The most starts in a second, when the third call through xargs takes 4 s.
fn starts(throttle: &str) -> f64 {
    let line = format!("{throttle} forty.txt | xargs -n1 sh -c 'echo; [ $0 != 2 ]||sleep 4'");
    let starts = Running::start(&line).trace(7.0, Unit::Lines);
    quantile(starts.iter().map(|start| total(within(&starts, start.at, 1.0))), 1.0)
}

/// Runs the peers at the same time as each other, and then dripfeed and the baseline.
fn idle_row(work: &str, unit: &str, bound: f64, rate: &str, peers: &[&str], of: fn(&str) -> f64) {
    attempt(work, || {
        let against = side_by_side(peers.iter().filter(|line| can_run(line)), |line| {
            format!("{} {}{unit}", line.split(' ').next().unwrap(), figure(of(line)))
        });
        let ours = Both::at_once(|program| of(&format!("{program} {rate}")));
        row(work, ours, unit, &against.join(", "), Within(bound));
    });
}

fn idle_cpu_ms(line: &str) -> f64 {
    let idle = Running::with_stdin(line, Stdio::piped());
    pause(0.5);
    let before = idle.cpu_seconds();
    pause(3.0);
    (idle.cpu_seconds() - before) * 1e3
}

pub fn run() {
    heading("Pacing");
    for work in WORKS {
        attempt(work.name, || work.compare());
    }
    let peers = ["pv -q -L 1000000", "sluice -r 1000000", "cstream -t -1000000"];
    idle_row("Flood after 4 s idle, at 1 MB/s", " ms", 25.0, "1MB/s", &peers, flood);
    if has("xargs") {
        inputs::numbers("forty.txt", 40);
        let work = "5/s into xargs, one call takes 4 s: most starts in a second";
        idle_row(work, "", 7.0, "5/s", &["pv -q -l -L 5"], starts);
    }
    idle_row("CPU time in 3 s of idle input", " ms", 0.0, "1000/s", &[], idle_cpu_ms);
    let work = "`--sleep spin` at 20,000/s: median gap, off 50 µs by";
    measured_row(work, " µs", Within(5.0), |program| {
        let line = format!("{program} 20000/s --sleep spin {}", inputs::large_log());
        let arrivals = Running::start(&line).trace(1.0, Unit::Lines);
        (median(arrivals.windows(2).map(|pair| pair[1].at - pair[0].at)) * 1e6 - 50.0).abs()
    });
}
