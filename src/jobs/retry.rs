//! Which failures are tried again and when, and which of them are about the rate.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::job::{End, Job, Outcome, Record};
use crate::sink::{Event, Feedback, Receipt};
use crate::units::Time;

#[derive(Clone, Debug)]
pub struct RetryPolicy {
    pub retries: u32,
    /// `--retry-on`: exit statuses up to 255, and HTTP statuses from 400. Empty for the defaults.
    pub statuses: Vec<RangeInclusive<u16>>,
    pub backoff: Duration,
    pub max_backoff: Duration,
}

impl RetryPolicy {
    /// The backoff before another attempt, if there is to be one.
    pub fn wait(&self, job: &Job, outcome: &Outcome) -> Option<Duration> {
        if outcome.is_success() || job.tag.retries >= self.retries || !self.covers(outcome) {
            return None;
        }
        let doubled = self.backoff.saturating_mul(2u32.saturating_pow(job.tag.retries));
        Some(doubled.min(self.max_backoff))
    }

    pub fn feedback(&self, job: &Job, outcome: &Outcome) -> Feedback {
        if outcome.is_success() {
            return Feedback::Success;
        }
        let reply = outcome.reply;
        let is_unexplained =
            reply.status.is_none() || outcome.matches_fail_if && reply.error_status().is_none();
        match (reply.error_status(), outcome.wait()) {
            (Some(429 | 503), _) | (Some(403) | None, Some(_)) => Feedback::Throttled,
            (Some(403), None) if self.lists(403) => Feedback::Throttled,
            // A record that fails again is more likely bad than unlucky.
            _ if is_unexplained && job.tag.retries == 0 && self.covers(outcome) => {
                Feedback::Unexplained
            }
            _ => Feedback::None,
        }
    }

    fn lists(&self, status: u16) -> bool {
        self.statuses.iter().any(|range| range.contains(&status))
    }

    /// A status below 400 does not explain a failure: the connection may have broken after it.
    fn covers(&self, failure: &Outcome) -> bool {
        let Some(exit_code) = failure.exit_code() else {
            return matches!(failure.end, End::TimedOut | End::ClosedStdout);
        };
        let http_status = failure.reply.error_status();
        // Like a timeout, a failure by `--fail-if` alone has no status that could be listed.
        if exit_code == 0 && http_status.is_none() {
            return true;
        }
        if !self.statuses.is_empty() {
            return self.lists(exit_code as u16) || http_status.is_some_and(|it| self.lists(it));
        }
        match http_status {
            None | Some(408 | 425 | 429 | 500..600) => true,
            Some(403) => failure.wait().is_some(),
            Some(_) => false,
        }
    }
}

/// Jobs between one attempt and the next.
#[derive(Default)]
pub struct Retries {
    /// By when the backoff ends, and then by number.
    backing_off: BTreeMap<(Time, u64), (Job, Receipt)>,
    /// The first record of each of these is in the scheduler, to pass the limits for the whole job.
    scheduled: HashMap<u64, Job>,
    /// Roughly what the jobs take in memory.
    pub size: usize,
}

impl Retries {
    pub fn backing_off(&self) -> usize {
        self.backing_off.len()
    }

    pub fn is_backing_off(&self, number: u64) -> bool {
        self.backing_off.values().any(|(job, _)| job.tag.number == number)
    }

    pub fn add(&mut self, mut job: Job, receipt: Receipt, due: Time) {
        job.tag.retries += 1;
        self.size += job.size();
        self.backing_off.insert((due, job.tag.number), (job, receipt));
    }

    pub fn next_due(&self) -> Time {
        self.backing_off.first_key_value().map_or(Time::NEVER, |(&(due, _), _)| due)
    }

    pub fn schedule_due(&mut self, now: Time, events: &mut Vec<Event>) {
        while self.next_due() <= now
            && let Some((_, (job, receipt))) = self.backing_off.pop_first()
        {
            events.push(Event::Retry {
                receipt,
                record: job.records[0].data.clone(),
                tag: job.tag,
            });
            self.scheduled.insert(job.tag.number, job);
        }
    }

    /// The job whose first record has passed the limits again.
    pub fn take_scheduled(&mut self, number: u64) -> Option<Job> {
        self.scheduled.remove(&number).inspect(|job| self.size -= job.size())
    }

    /// Gives up on every job, and returns the records that the scheduler does not have.
    pub fn abandon(&mut self) -> impl Iterator<Item = Record> + use<> {
        let Retries { backing_off, scheduled, .. } = std::mem::take(self);
        let others = scheduled.into_values().flat_map(|job| job.records.into_iter().skip(1));
        backing_off.into_values().flat_map(|(job, _)| job.records).chain(others)
    }
}
