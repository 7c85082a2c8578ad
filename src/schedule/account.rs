//! What the limits remember of one lane.

use std::time::Duration;

use super::slowdown::Slowdown;
use crate::limit::{Limits, State};
use crate::sink::Feedback;
use crate::units::{Now, Time};

/// A key that `--adaptive` has slowed is forgotten only after this long without a record.
const LONG_IDLE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Account {
    /// Under `--key`, the key's bucket and quotas.
    state: State,
    /// Out of line, since a million lanes may have no job.
    jobs: Option<Box<JobAccount>>,
}

#[derive(Default)]
struct JobAccount {
    running: u64,
    slowdown: Slowdown,
    /// A server asked for no calls before then.
    paused_until: Time,
    last_start: Time,
}

impl Account {
    #[inline]
    pub fn running(&self) -> u64 {
        self.jobs.as_ref().map_or(0, |jobs| jobs.running)
    }

    #[inline]
    pub fn slowdown(&self) -> Slowdown {
        self.jobs.as_ref().map_or_else(Slowdown::default, |jobs| jobs.slowdown)
    }

    pub fn start_job(&mut self, now: Time) {
        let jobs = self.jobs.get_or_insert_default();
        (jobs.running, jobs.last_start) = (jobs.running + 1, now);
    }

    /// True if the lane has just left its full rate.
    pub fn end_job(&mut self, feedback: Feedback, epoch: u16) -> bool {
        let jobs = self.jobs.get_or_insert_default();
        jobs.running -= 1;
        jobs.slowdown.record(feedback, epoch)
    }

    pub fn pause(&mut self, until: Time) {
        let jobs = self.jobs.get_or_insert_default();
        jobs.paused_until = jobs.paused_until.max(until);
    }

    /// Whether a new account would have done as well, ever since `since`.
    pub fn is_forgettable(&self, limits: &Limits, now: Now, since: Time) -> bool {
        let jobs_are_over = self.jobs.as_ref().is_none_or(|jobs| {
            let is_slowed = jobs.slowdown.is_slowed() && since < jobs.last_start + LONG_IDLE;
            jobs.running == 0 && jobs.paused_until <= since && !is_slowed
        });
        jobs_are_over && self.state.is_fresh_by(limits, now, since)
    }

    pub fn with_same_debt(&self) -> Account {
        Account { state: self.state.clone(), jobs: None }
    }

    #[inline]
    pub fn state(&self) -> &State {
        &self.state
    }

    #[inline]
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    #[inline]
    pub fn paused_until(&self) -> Time {
        self.jobs.as_ref().map_or(Time::START, |jobs| jobs.paused_until)
    }
}
