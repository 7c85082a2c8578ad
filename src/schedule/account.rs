//! What the limits remember of one lane.

use std::time::Duration;

use super::slowdown::Slowdown;
use crate::limit::{KeyClass, Plan, State};
use crate::sink::Feedback;
use crate::units::{Now, Time};

/// A key that `--adaptive` has slowed is forgotten only after this long without a record.
const LONG_IDLE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Account {
    /// Under `--key`, the key's bucket and quotas.
    state: State,
    /// Which limits they are under.
    pub class: KeyClass,
    /// Out of line, since a million lanes may have no job.
    jobs: Option<Box<JobAccount>>,
}

#[derive(Default)]
struct JobAccount {
    running: u64,
    /// Also those that wait to be tried again.
    unfinished: u64,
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

    #[inline]
    pub fn unfinished(&self) -> u64 {
        self.jobs.as_ref().map_or(0, |jobs| jobs.unfinished)
    }

    pub fn start_job(&mut self, now: Time, is_retry: bool) {
        let jobs = self.jobs.get_or_insert_default();
        jobs.unfinished += u64::from(!is_retry);
        (jobs.running, jobs.last_start) = (jobs.running + 1, now);
    }

    /// True if the lane has just left its full rate.
    pub fn end_job(&mut self, feedback: Feedback, epoch: u16, will_retry: bool) -> bool {
        let jobs = self.jobs.get_or_insert_default();
        jobs.running -= 1;
        jobs.unfinished -= u64::from(!will_retry);
        jobs.slowdown.record(feedback, epoch)
    }

    pub fn pause(&mut self, until: Time) {
        let jobs = self.jobs.get_or_insert_default();
        jobs.paused_until = jobs.paused_until.max(until);
    }

    /// Whether a new account would have done as well, ever since `since`.
    pub fn is_forgettable(&self, plan: &Plan, now: Now, since: Time) -> bool {
        let jobs_are_over = self.jobs.as_ref().is_none_or(|jobs| {
            let is_slowed = jobs.slowdown.is_slowed() && since < jobs.last_start + LONG_IDLE;
            jobs.unfinished == 0 && jobs.paused_until <= since && !is_slowed
        });
        jobs_are_over && self.state.is_fresh_by(plan.of(self.class), now, since)
    }

    pub fn with_same_debt(&self, class: KeyClass) -> Account {
        Account { state: self.state.clone(), class, jobs: None }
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
