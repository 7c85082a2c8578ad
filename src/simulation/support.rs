//! Small helpers for tests on the fake clock.

use std::time::Duration;

use anyhow::Result;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::settings::{Flow, Task};
use crate::units::Time;

pub fn ms(millis: u64) -> Time {
    Time(millis * 1_000_000)
}

pub fn task(command_line: &str) -> Result<Task> {
    let words = shlex::split(command_line).expect("the quotes are balanced");
    crate::cli::parse(
        std::iter::once("dripfeed".into()).chain(words.into_iter().map(Into::into)).collect(),
    )
}

pub fn pace(command_line: &str) -> Flow {
    match task(command_line).unwrap() {
        Task::Run(run) => run.flow,
        _ => panic!("{command_line} does not pace"),
    }
}

/// The most units in any window of `length` that starts with an event.
pub fn busiest(events: &[(Time, u64)], length: Duration) -> u64 {
    let (mut first, mut sum, mut most) = (0, 0, 0);
    for &(at, units) in events {
        sum += units;
        while at - events[first].0 >= length {
            (sum, first) = (sum - events[first].1, first + 1);
        }
        most = most.max(sum);
    }
    most
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// For a parser's test, which PARSER_CASES turns into a long fuzzing run.
pub fn fuzzed(usual_cases: u32) -> ProptestConfig {
    seeded(std::env::var("PARSER_CASES").map_or(usual_cases, |cases| cases.parse().unwrap()))
}

pub fn lines(count: usize) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

pub const SECOND: Duration = Duration::from_secs(1);

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A pause of `length` that strikes once, the first time it is asked at or after `at`.
pub fn once(at: Time, length: Duration) -> impl FnMut(Time) -> Duration {
    let mut pause = Some(length);
    move |now| pause.take_if(|_| now >= at).unwrap_or_default()
}

/// Up to `most` of lateness, at random but repeatably.
pub fn jitter(seed: u64, most: Duration) -> impl FnMut(Time) -> Duration {
    let mut random = fastrand::Rng::with_seed(seed);
    move |_| most.mul_f64(random.f64())
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!(
        (actual - expected).abs() <= expected * share,
        "{actual} is not within {share} of {expected}"
    );
}
