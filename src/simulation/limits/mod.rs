//! The limits hold in every combination, however the rate is changed.
//!
//! `draw` makes a `Case` from a seed, `play` runs it on the real loop, and `oracle` judges what was
//! sent by the manual alone. To cover a new option, give `Case` a field and its words, draw it,
//! let `shrink` take it away, and add what it promises to the oracle's `PROMISES`. Those on
//! records, job slots and `--while` are in `fates`, `slots` and `checks`.
//!
//! `LIMIT_CASES=1500` tries more seeds, and `LIMIT_SEED=N` only one.

mod case;
mod checks;
mod draw;
mod examples;
mod fates;
mod oracle;
mod play;
mod shrink;
mod slots;
mod timeline;
mod words;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use case::Case;
use oracle::Breach;
use play::play;
pub use {
    case::Reader,
    play::{absence, set_name, share},
};

const USUAL_CASES: u64 = 1000;
/// Seeds beyond the usual ones that have each shown a fault.
const HARD_SEEDS: [u64; 11] = [1799, 2625, 2747, 3763, 5103, 5346, 6617, 8110, 10476, 23971, 39137];
/// How many failures of each promise are made small and shown.
const MOST_SHOWN: usize = 3;
const MOST_LISTED: usize = 40;

#[test]
fn every_mix_of_limits_keeps_its_promises() {
    try_seeds(USUAL_CASES, draw::any_case, |case| oracle::judge(case, &play(case)));
}

#[test]
fn a_rate_overridden_from_the_start_acts_as_if_it_had_been_given() {
    try_seeds(USUAL_CASES, draw::overridden_case, |case| match case.as_if_given() {
        Some(given) => oracle::compare(&play(case), &play(&given), &given),
        None => Ok(()),
    });
}

/// The oracle knows only ceilings. This shows that a named key also gets all that its line gives.
#[test]
fn a_line_that_names_every_key_acts_as_the_command_line_would() {
    try_seeds(USUAL_CASES / 4, draw::all_named_case, |case| match case.without_limits_file() {
        Some(given) => oracle::compare(&play(case), &play(&given), &given),
        None => Ok(()),
    });
}

/// The draw skips what the command line refuses, which must not cost it a whole option, or a pair
/// that is joined here by `&`.
#[test]
fn the_usual_cases_use_every_option() {
    let all: Vec<_> = (0..USUAL_CASES).map(|seed| draw::any_case(seed).to_string()).collect();
    let expected = "--during|=pause|set --pid|set NAME|--pause|--for|--clear|--key|--total|@UTC|\
                    B/minute|--burst|--drop |=oldest|--queue|--backlog|batch|poisson|0x|--retries|\
                    --batch|--shared|2 processes|stalls|rests|unlimited|\
                    dripfeed 30tokens|--quota 150tokens|--total 70tokens|--queue 600tokens|\
                    --burst 50tokens|=200tokens|PID 200tokens|NAME 200tokens|--cost&--batch|\
                    --cost&2 processes|--cost&--pass|--cost&--drop|--cost&0x|--cost&--limits|\
                    B/s&--batch|has: ax|has: *x|has: by --|--limits&--during|--limits&--drop|\
                    --limits&--jobs-per-key 5|--jobs-per-key&--retries|--jobs-per-key&--batch|\
                    --jobs-per-key&--drop|--fail-if&--retries|--while&--shared|--while&--drop|\
                    --while&-- job|--while&0x|hangs";
    for words in expected.split('|') {
        let cases = all.iter().filter(|case| words.split('&').all(|word| case.contains(word)));
        assert!(cases.count() >= 3, "too few cases have {words}");
    }
}

fn seeds(usual_cases: u64) -> Vec<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    match number("LIMIT_SEED") {
        Some(seed) => vec![seed],
        None => (0..number("LIMIT_CASES").unwrap_or(usual_cases)).chain(HARD_SEEDS).collect(),
    }
}

fn try_seeds(usual_cases: u64, draw: fn(u64) -> Case, check: fn(&Case) -> Result<(), Breach>) {
    let breach_in = |case: &Case| match catch_unwind(AssertUnwindSafe(|| check(case))) {
        Ok(verdict) => verdict.err(),
        Err(panic) => {
            let detail = panic.downcast_ref::<String>().cloned().unwrap_or_default();
            let spins = detail.starts_with("it spins");
            let promise = if spins { "the loop never spins" } else { "the loop never panics" };
            Some(Breach { promise, detail })
        }
    };
    let mut failures: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for seed in seeds(usual_cases) {
        if let Some(breach) = breach_in(&draw(seed)) {
            failures.entry(breach.promise).or_default().push(seed);
        }
    }
    let mut report = String::new();
    for (&promise, failed) in &failures {
        writeln!(report, "\n## {promise}: broken by {} of the seeds", failed.len()).unwrap();
        writeln!(report, "such as {:?}", &failed[..failed.len().min(MOST_LISTED)]).unwrap();
        for &seed in failed.iter().take(MOST_SHOWN) {
            let fails = |case: &Case| breach_in(case).is_some_and(|it| it.promise == promise);
            let case = shrink::smallest(draw(seed), fails);
            let detail = breach_in(&case).unwrap().detail;
            writeln!(report, "LIMIT_SEED={seed}: {detail}\n{case}").unwrap();
        }
    }
    assert!(failures.is_empty(), "{report}");
}
