//! Times dripfeed against other commands, on one core and then on two, and prints a row for each.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::running::Running;
use crate::settings;
use crate::statistics::{median, quantile};
use crate::table::*;

/// A command that has run this long in all sits out the remaining rounds.
const SECONDS_EACH: f64 = 2.0;

pub struct Race {
    work: String,
    line: String,
    rivals: Vec<Rival>,
    rounds: usize,
    outputs_match: bool,
}

struct Rival {
    name: &'static str,
    line: String,
    /// For how many times faster dripfeed is.
    goal: Goal,
}

enum Goal {
    /// It holds on one core and on two.
    Overall(Target),
    /// The least on one core, and the least on two.
    ByCores([f64; 2]),
}

/// The median seconds of each command, on one number of cores.
struct Heat {
    cores: &'static str,
    ours: f64,
    baseline: Option<f64>,
    rivals: Vec<f64>,
}

impl Race {
    pub fn new(work: impl Into<String>, line: impl Into<String>) -> Race {
        let (work, line) = (work.into(), line.into());
        Race { work, line, rivals: Vec::new(), rounds: 5, outputs_match: false }
    }

    pub fn against(self, name: &'static str, line: impl Into<String>, target: Target) -> Race {
        self.with_rival(Rival { name, line: line.into(), goal: Goal::Overall(target) })
    }

    /// dripfeed is to be at least so many `times` faster on one core, and on two.
    pub fn against_by_cores(self, name: &'static str, line: String, times: [f64; 2]) -> Race {
        self.with_rival(Rival { name, line, goal: Goal::ByCores(times) })
    }

    fn with_rival(mut self, rival: Rival) -> Race {
        if can_run(&rival.line) {
            self.rivals.push(rival);
        }
        self
    }

    pub fn rounds(self, rounds: usize) -> Race {
        Race { rounds, ..self }
    }

    /// Fails the row unless all write as much as dripfeed, so that none wins by doing less.
    pub fn with_equal_output(self) -> Race {
        Race { outputs_match: true, ..self }
    }

    pub fn run(self) {
        if !self.rivals.is_empty() && has("taskset") {
            attempt(&self.work, || self.print(&[self.heat("one core", 1), self.heat("two", 2)]));
        }
    }

    /// The commands take turns, so that noise falls on all alike.
    fn heat(&self, cores: &'static str, count: usize) -> Heat {
        let _confined = Confinement::to(count);
        let baseline_line = self.line.replacen("dripfeed ", "baseline ", 1);
        let (mut ours, mut baseline) = (Laps::default(), Some(Laps::default()));
        let mut rivals: Vec<Laps> = self.rivals.iter().map(|_| Laps::default()).collect();
        for _ in 0..settings::rounds(self.rounds) {
            ours.add(&self.line);
            baseline = baseline.and_then(|mut laps| {
                of_baseline(|| laps.add(&baseline_line))?;
                Some(laps)
            });
            for (rival, laps) in self.rivals.iter().zip(&mut rivals) {
                laps.add(&rival.line);
                let (name, sizes) = (rival.name, (ours.output_size, laps.output_size));
                assert!(!self.outputs_match || sizes.0 == sizes.1, "{name} differs: {sizes:?} B");
            }
        }
        Heat {
            cores,
            ours: ours.median(),
            baseline: baseline.map(Laps::median),
            rivals: rivals.into_iter().map(Laps::median).collect(),
        }
    }

    fn print(&self, heats: &[Heat]) {
        for (index, Rival { name, goal, .. }) in self.rivals.iter().enumerate() {
            let speedup = |heat: &Heat| heat.rivals[index] / heat.ours;
            let worst = quantile(heats.iter().map(speedup), 0.0);
            let times = heats.iter().map(|heat| {
                let (ours, theirs) = (milliseconds(heat.ours), milliseconds(heat.rivals[index]));
                format!("{}: {ours}, {name} {theirs}", heat.cores)
            });
            let against = times.collect::<Vec<_>>().join("; ");
            let baseline = if index == 0 { baseline_cell(heats) } else { None };
            let work = match self.rivals.len() {
                1 => self.work.clone(),
                _ => format!("{}, against {name}", self.work),
            };
            let (measured, target) = match *goal {
                Goal::Overall(target) => (figure(worst) + "x", verdict(worst, "x", target)),
                Goal::ByCores(least) => {
                    let cells = heats.iter().map(speedup).zip(least).map(|(times, least)| {
                        (figure(times) + "x", verdict(times, "x", Target::AtLeast(least)))
                    });
                    let (measured, targets): (Vec<_>, Vec<_>) = cells.unzip();
                    (measured.join("; "), targets.join("; "))
                }
            };
            print_row(&work, &measured, &against, &target, &baseline.unwrap_or_default());
        }
    }
}

fn baseline_cell(heats: &[Heat]) -> Option<String> {
    let times: Vec<f64> = heats.iter().map(|heat| heat.baseline).collect::<Option<_>>()?;
    let slowdown = quantile(heats.iter().zip(&times).map(|(heat, time)| heat.ours / time), 1.0);
    let times: Vec<String> = times.into_iter().map(milliseconds).collect();
    Some(times.join("; ") + worse(slowdown))
}

fn milliseconds(seconds: f64) -> String {
    figure(seconds * 1e3) + " ms"
}

/// The runs of one command.
#[derive(Default)]
struct Laps {
    seconds: Vec<f64>,
    output_size: u64,
}

impl Laps {
    fn add(&mut self, line: &str) {
        if self.seconds.iter().sum::<f64>() < SECONDS_EACH {
            let start = Instant::now();
            let mut running = Running::start(line);
            self.output_size = running.finish();
            self.seconds.push(start.elapsed().as_secs_f64());
        }
    }

    fn median(self) -> f64 {
        median(self.seconds)
    }
}

/// While this lives, the main thread and whatever it starts run on only some of the cores.
struct Confinement {
    allowed: String,
}

impl Confinement {
    fn to(count: usize) -> Confinement {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
        let allowed = list.unwrap().trim().to_owned();
        let cores = allowed.split(',').flat_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse::<u32>().unwrap()..=last.parse().unwrap()
        });
        let cores: Vec<String> = cores.take(count).map(|core| core.to_string()).collect();
        set_affinity(&cores.join(","));
        Confinement { allowed }
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        set_affinity(&self.allowed);
    }
}

fn set_affinity(cores: &str) {
    let mut taskset = Command::new("taskset");
    taskset.args(["-pc", cores, &std::process::id().to_string()]).stdout(Stdio::null());
    assert!(taskset.status().unwrap().success(), "taskset failed");
}
