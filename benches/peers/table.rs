//! Markdown tables, a row at a time, with misses, regressions and failures marked and counted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::running::side_by_side;
use crate::settings::BASELINE;

static MISSED: AtomicUsize = AtomicUsize::new(0);
static WORSE: AtomicUsize = AtomicUsize::new(0);
static FAILED: AtomicUsize = AtomicUsize::new(0);

/// A figure that is this many times the baseline's is marked.
const TOLERANCE: f64 = 1.1;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// For a figure that varies by chance: one within the bound is never called worse.
    Within(f64),
    Unset,
}

/// One measurement of dripfeed, and the same of the baseline if there is one that can do the work.
pub struct Both<T = f64> {
    pub ours: T,
    pub baseline: Option<T>,
}

impl<T> Both<T> {
    /// `measure` is given the word that stands for each program in a command.
    pub fn in_turn(measure: impl Fn(&str) -> T) -> Both<T> {
        Both { ours: measure("dripfeed"), baseline: of_baseline(|| measure("baseline")) }
    }

    /// For work that leaves the machine mostly idle.
    pub fn at_once(measure: impl Fn(&str) -> T + Sync) -> Both<T>
    where
        T: Send,
    {
        let mut both = side_by_side(["baseline", "dripfeed"], |program| match program {
            "baseline" => of_baseline(|| measure(program)),
            _ => Some(measure(program)),
        });
        Both { ours: both.pop().flatten().unwrap(), baseline: both.pop().flatten() }
    }

    pub fn only(ours: T) -> Both<T> {
        Both { ours, baseline: None }
    }

    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Both {
        Both { ours: figure(&self.ours), baseline: self.baseline.as_ref().map(figure) }
    }
}

/// None if there is no baseline, or if it fails, as an old one does when it lacks an option.
pub fn of_baseline<T>(measure: impl FnOnce() -> T) -> Option<T> {
    BASELINE.as_ref()?;
    catch_unwind(AssertUnwindSafe(measure)).ok()
}

pub fn heading(title: &str) {
    let (column, rule) = if BASELINE.is_some() { (" Baseline |", "---|") } else { ("", "") };
    println!("\n## {title}\n\n| Work | Measured | Against | Target |{column}");
    println!("|---|---|---|---|{rule}");
}

pub fn print_row(work: &str, measured: &str, against: &str, target: &str, baseline: &str) {
    let baseline = if BASELINE.is_some() { format!(" {baseline} |") } else { String::new() };
    println!("| {work} | {measured} | {against} | {target} |{baseline}");
}

/// A figure of which less is better. `against` is what others measured.
pub fn row(work: &str, value: Both, unit: &str, against: &str, target: Target) {
    let is_noise = matches!(target, Target::Within(bound) if value.ours <= bound);
    let baseline = value.baseline.map_or(String::new(), |baseline| {
        let mark = if is_noise { "" } else { worse(value.ours / baseline) };
        format!("{}{unit}{mark}", figure(baseline))
    });
    let measured = format!("{}{unit}", figure(value.ours));
    print_row(work, &measured, against, &verdict(value.ours, unit, target), &baseline);
}

pub fn verdict(value: f64, unit: &str, target: Target) -> String {
    let (sign, bound, is_met) = match target {
        Target::AtMost(bound) | Target::Within(bound) => ('≤', bound, value <= bound),
        Target::AtLeast(bound) => ('≥', bound, value >= bound),
        Target::Unset => return String::new(),
    };
    let bound: f64 = figure(bound).parse().unwrap();
    format!("{sign} {bound}{unit}{}", missed_unless(is_met))
}

pub fn missed_unless(is_met: bool) -> &'static str {
    mark(!is_met, &MISSED, " **missed**")
}

/// The mark, if any, for a cost that is `ratio` times the baseline's.
pub fn worse(ratio: f64) -> &'static str {
    mark(ratio > TOLERANCE, &WORSE, " **worse**")
}

fn mark(applies: bool, count: &AtomicUsize, text: &'static str) -> &'static str {
    count.fetch_add(applies.into(), Relaxed);
    if applies { text } else { "" }
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().max(1e-3).log10().floor()).clamp(0.0, 4.0) as usize;
    if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.decimals$}") }
}

/// Runs `rows`. If they fail, a row says so and the benchmark goes on.
pub fn attempt(work: &str, rows: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(rows)) {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        let cause = cause.replace(['\n', '|'], " ");
        print_row(work, "", &cause, mark(true, &FAILED, "**failed**"), "");
    }
}

/// A row that is measured by itself, for each program in turn.
pub fn measured_row(work: &str, unit: &str, target: Target, measure: impl Fn(&str) -> f64) {
    attempt(work, || row(work, Both::in_turn(measure), unit, "", target));
}

/// Whether `program` is installed. If not, a row says so.
pub fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = program == "dripfeed"
        || std::env::split_paths(&path).any(|directory| directory.join(program).is_file());
    let cure = match program {
        "xargs" => "apt-get install findutils",
        "flock" | "taskset" => "apt-get install util-linux",
        "scriptreplay" => "apt-get install bsdutils",
        // Debian's package of this name is another program.
        "rush" => "go install github.com/shenwei356/rush@latest",
        other => &format!("apt-get install {other}"),
    };
    if !is_installed {
        print_missing(program, &format!("`{cure}`"));
    }
    is_installed
}

pub fn print_missing(peer: &str, cure: &str) {
    print_row(&format!("`{peer}` is missing"), "", cure, "**not compared**", "");
}

/// Whether the program that a command starts with is installed.
pub fn can_run(line: &str) -> bool {
    has(&shlex::split(line.rsplit(" | ").next().unwrap()).unwrap()[0])
}

/// Only a row that could not be measured fails the run.
pub fn summary() -> ExitCode {
    let [missed, worse, failed] = [&MISSED, &WORSE, &FAILED].map(|count| count.load(Relaxed));
    print!("\nTargets missed: {missed}. Rows that failed: {failed}.");
    if BASELINE.is_some() {
        print!(" Rows over 10% worse than the baseline: {worse}.");
    }
    println!();
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
