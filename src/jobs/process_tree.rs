//! Signals for jobs and all their descendants.

use std::time::Duration;

use rustix::process::{self, Pid, Signal};

use crate::os::{self, Descendant};
use crate::units::Time;

/// How long processes have to end, before they are killed.
pub const GRACE: Duration = Duration::from_secs(2);

pub struct ProcessTree {
    /// The one job that this is the family of, or `None` for all jobs, past ones included.
    job: Option<Pid>,
    groups: Vec<Pid>,
    /// Descendants in other process groups. They are remembered, as their parents may die first.
    strays: Vec<Pid>,
}

impl ProcessTree {
    pub fn of(job: Pid) -> ProcessTree {
        ProcessTree { job: Some(job), groups: vec![job], strays: Vec::new() }
    }

    pub fn of_all(running: impl Iterator<Item = Pid>) -> ProcessTree {
        ProcessTree { job: None, groups: running.collect(), strays: Vec::new() }
    }

    /// A process that has already gone is no error.
    pub fn signal(&mut self, signal: Signal) {
        for Descendant { pid, group } in os::descendants(self.job) {
            let is_grouped = group.is_some_and(|group| self.groups.contains(&group));
            if !is_grouped && !self.strays.contains(&pid) {
                self.strays.push(pid);
            }
        }
        self.groups.retain(|&group| process::kill_process_group(group, signal).is_ok());
        self.strays.retain(|&stray| process::kill_process(stray, signal).is_ok());
    }

    fn is_alive(&self) -> bool {
        self.groups.iter().any(|&group| process::test_kill_process_group(group).is_ok())
            || self.strays.iter().any(|&stray| process::test_kill_process(stray).is_ok())
            || !os::descendants(self.job).is_empty()
    }
}

/// A family that has been asked to end, and is killed if it does not.
pub struct Termination {
    family: ProcessTree,
    kill_at: Time,
    is_over: bool,
}

impl Termination {
    pub fn begin(mut family: ProcessTree, signal: Signal, now: Time) -> Termination {
        family.signal(signal);
        // A stopped process would not see the signal.
        family.signal(Signal::CONT);
        Termination { family, kill_at: now + GRACE, is_over: false }
    }

    pub fn advance(&mut self, now: Time) {
        if !self.is_over && now >= self.kill_at {
            self.family.signal(Signal::KILL);
        }
        self.is_over = self.is_over || now >= self.kill_at || !self.family.is_alive();
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Nothing announces the end of a process that is not our child.
    pub fn wake(&self, now: Time) -> Time {
        if self.is_over { Time::NEVER } else { self.kill_at.min(now + Duration::from_millis(20)) }
    }
}
