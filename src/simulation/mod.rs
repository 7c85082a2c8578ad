//! The real loop on a fake clock.

pub mod processes;
pub mod traces;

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
