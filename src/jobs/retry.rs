//! Which failures are tried again, and when.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::record::{Attempt, Framing, Records, Tag};
use crate::units::Time;

/// A record on its way through its attempts.
pub struct Job {
    pub record: Vec<u8>,
    pub framing: Framing,
    pub is_free: bool,
    pub attempt: Attempt,
}

impl Job {
    pub fn run(&self) -> Records<'_> {
        Records::new(&self.record, 1, self.framing)
    }

    pub fn tag(&self) -> Tag {
        Tag { is_free: self.is_free, job: Some(self.attempt) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Status(i32),
    Signal(i32),
    Timeout,
    /// The record cannot be an argument, for this reason.
    Unusable(&'static str),
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fault::Status(status) => write!(formatter, "exit status {status}"),
            Fault::Signal(signal) => write!(formatter, "signal {signal}"),
            Fault::Timeout => formatter.write_str("timed out"),
            Fault::Unusable(reason) => write!(formatter, "{reason}; --stdin takes any record"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct RetryPolicy {
    pub retries: u32,
    /// Empty means any failure.
    pub statuses: Vec<RangeInclusive<u8>>,
    pub backoff: Duration,
    pub max_backoff: Duration,
}

impl RetryPolicy {
    pub fn covers(&self, fault: Fault) -> bool {
        let status = match fault {
            Fault::Timeout => return true,
            Fault::Unusable(_) => return false,
            Fault::Status(status) => status,
            Fault::Signal(signal) => 128 + signal,
        };
        self.statuses.is_empty()
            || self.statuses.iter().any(|range| range.contains(&(status as u8)))
    }

    /// The wait before another attempt, if there is to be one.
    pub fn wait(&self, retries_so_far: u32, fault: Fault) -> Option<Duration> {
        let doubled = self.backoff.saturating_mul(2u32.saturating_pow(retries_so_far));
        (retries_so_far < self.retries && self.covers(fault)).then(|| doubled.min(self.max_backoff))
    }
}

/// Jobs that are waiting out their backoff.
#[derive(Default)]
pub struct Backoffs {
    jobs: BTreeMap<(Time, u64), Job>,
    pub bytes: usize,
}

impl Backoffs {
    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    pub fn add(&mut self, mut job: Job, due: Time) {
        job.attempt.retries += 1;
        self.bytes += job.record.len();
        self.jobs.insert((due, job.attempt.place), job);
    }

    pub fn next_due(&self) -> Time {
        self.jobs.first_key_value().map_or(Time::NEVER, |(&(due, _), _)| due)
    }

    pub fn take_due(&mut self, now: Time) -> Option<Job> {
        let job = self.jobs.first_entry().filter(|entry| entry.key().0 <= now)?.remove();
        self.bytes -= job.record.len();
        Some(job)
    }
}
