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
    pub state: State,
    /// Which limits they are under.
    pub class: KeyClass,
    /// Out of line, since a million lanes may have no job.
    jobs: Option<Box<JobAccount>>,
}

pub struct JobAccount {
    pub running: u64,
    /// Also those that wait to be tried again.
    pub unfinished: u64,
    pub slowdown: Slowdown,
    /// A server asked for no calls before then.
    pub paused_until: Time,
    last_start: Time,
}

const NO_JOBS: JobAccount = JobAccount {
    running: 0,
    unfinished: 0,
    slowdown: Slowdown::NONE,
    paused_until: Time::START,
    last_start: Time::START,
};

impl Account {
    #[inline]
    pub fn jobs(&self) -> &JobAccount {
        self.jobs.as_deref().unwrap_or(&NO_JOBS)
    }

    pub fn start_job(&mut self, now: Time, is_retry: bool) {
        let jobs = self.jobs.get_or_insert_with(|| NO_JOBS.into());
        jobs.unfinished += u64::from(!is_retry);
        (jobs.running, jobs.last_start) = (jobs.running + 1, now);
    }

    /// True if the lane has just left its full rate.
    pub fn end_job(&mut self, feedback: Feedback, epoch: u16, will_retry: bool) -> bool {
        let jobs = self.jobs.get_or_insert_with(|| NO_JOBS.into());
        jobs.running -= 1;
        jobs.unfinished -= u64::from(!will_retry);
        jobs.slowdown.record(feedback, epoch)
    }

    pub fn pause(&mut self, until: Time) {
        let jobs = self.jobs.get_or_insert_with(|| NO_JOBS.into());
        jobs.paused_until = jobs.paused_until.max(until);
    }

    /// Whether a new account would have done as well, ever since `since`.
    pub fn is_forgettable(&self, plan: &Plan, now: Now, since: Time) -> bool {
        let jobs = self.jobs();
        let is_slowed = jobs.slowdown.is_slowed() && since < jobs.last_start + LONG_IDLE;
        let jobs_are_over = jobs.unfinished == 0 && jobs.paused_until <= since && !is_slowed;
        jobs_are_over && self.state.is_fresh_by(plan.of(self.class), now, since)
    }

    pub fn with_same_debt(&self, class: KeyClass) -> Account {
        Account { state: self.state.clone(), class, jobs: None }
    }
}
