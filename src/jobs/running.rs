//! One attempt, from its start until its process and its output have ended.

use rustix::process::{Pid, Signal, WaitStatus};

use super::capture::Capture;
use super::process_tree::{ProcessTree, Termination};
use super::retry::{Fault, Job};
use crate::gate::Receipt;
use crate::units::Time;

pub struct Running {
    pub job: Job,
    pub receipt: Receipt,
    /// Missing if the record could not be made a command.
    pub pid: Option<Pid>,
    pub stdout: Capture,
    pub stderr: Capture,
    /// Set once the process has exited.
    pub result: Option<Result<(), Fault>>,
    pub deadline: Time,
    pub timeout: Option<Termination>,
}

impl Running {
    pub fn exited(&mut self, status: WaitStatus) {
        self.result = Some(match (status.exit_status(), status.terminating_signal()) {
            (Some(0), _) => Ok(()),
            (Some(status), _) => Err(Fault::Status(status)),
            (None, signal) => Err(Fault::Signal(signal.unwrap_or(0))),
        });
    }

    pub fn enforce_timeout(&mut self, now: Time) {
        let is_overdue = now >= self.deadline && self.outcome(false).is_none();
        match (&mut self.timeout, self.pid) {
            (Some(termination), _) => termination.advance(now),
            (None, Some(pid)) if is_overdue => {
                self.timeout = Some(Termination::begin(ProcessTree::of(pid), Signal::TERM, now));
            }
            (None, _) => {}
        }
    }

    /// As with `$(…)`, an attempt lasts until its stdout is closed, so that no output is lost.
    /// If everything in it was `killed`, that is not waited for.
    pub fn outcome(&self, killed: bool) -> Option<Result<(), Fault>> {
        let result = self.result?;
        match &self.timeout {
            Some(termination) => termination.is_over().then_some(Err(Fault::Timeout)),
            None => (killed || !self.stdout.is_open()).then_some(result),
        }
    }

    pub fn wake(&self, now: Time) -> Time {
        match &self.timeout {
            _ if self.pid.is_none() => now,
            Some(termination) => termination.wake(now),
            None => self.deadline,
        }
    }
}
