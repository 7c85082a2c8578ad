//! Markdown tables, a row at a time.

use std::fmt::Display;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Unset,
}

pub fn heading(title: &str) {
    println!("\n### {title}\n\n| Work | Measured | Against | Target |\n|---|---|---|---|");
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().max(1e-3).log10().floor()).clamp(0.0, 4.0) as usize;
    if value == 0.0 { "0".into() } else { format!("{value:.decimals$}") }
}

pub fn row(work: &str, value: f64, unit: &str, against: impl Display, target: Target) {
    let verdict = |sign, bound: f64, is_met| {
        let bound = figure(bound);
        let bound = if bound.contains('.') {
            bound.trim_end_matches('0').trim_end_matches('.')
        } else {
            &bound
        };
        format!("{sign} {bound}{unit}{}", if is_met { "" } else { " **missed**" })
    };
    let target = match target {
        Target::AtMost(bound) => verdict('≤', bound, value <= bound),
        Target::AtLeast(bound) => verdict('≥', bound, value >= bound),
        Target::Unset => String::new(),
    };
    println!("| {work} | {}{unit} | {against} | {target} |", figure(value));
}

/// How many times faster dripfeed is than `peer`.
pub fn speedup(work: &str, ours: f64, (peer, theirs): (&str, f64), target: Target) {
    row(
        work,
        theirs / ours,
        "x",
        format!("{} ms; {peer} {} ms", figure(ours * 1e3), figure(theirs * 1e3)),
        target,
    );
}

/// Whether `program` is installed. If not, a row says so.
pub fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed =
        std::env::split_paths(&path).any(|directory| directory.join(program).is_file());
    let package = match program {
        "xargs" => "findutils",
        "flock" => "util-linux",
        other => other,
    };
    if !is_installed {
        println!("| `{program}` is missing | | `apt-get install {package}` | **not compared** |");
    }
    is_installed
}
