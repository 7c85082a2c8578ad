//! Why a run ends, how urgently, and with what status. This only decides, and does no I/O.

use std::time::Duration;

use rustix::process::Signal;

use crate::exit::Exit;
use crate::jobs::GRACE;
use crate::sink::Stop;
use crate::units::Time;

/// How long running jobs may take to finish, after a first INT or an error.
pub const TIME_TO_FINISH: Duration = Duration::from_secs(10);
/// Programs such as `timeout` send a signal to their child and again to its group.
const ECHO: Duration = Duration::from_millis(50);
/// How long a reader may take nothing before it is given up on: after a signal or an error, and
/// after `--for`.
const URGENT_PATIENCE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All of the input has been dealt with.
    Drained,
    TimeUp,
    TooManyFailures,
    ReaderGone,
    Error,
    Signal(i32),
}

pub struct Shutdown {
    runs_jobs: bool,
    /// `None` while records flow.
    ending: Option<Ending>,
    flow_ended: Time,
    /// The first one.
    pub error: Option<anyhow::Error>,
    /// A file that only informs has failed, which did not stop the data.
    pub has_lost_information: bool,
    /// When running jobs get a signal, and which.
    interruption: (Time, Signal),
    first_int: Option<Time>,
    /// When the readers last took something, and a count that changes whenever they do.
    progress: (Time, u64),
}

impl Shutdown {
    pub fn new(runs_jobs: bool) -> Shutdown {
        Shutdown {
            runs_jobs,
            ending: None,
            flow_ended: Time::START,
            error: None,
            has_lost_information: false,
            interruption: (Time::NEVER, Signal::TERM),
            first_int: None,
            progress: (Time::START, 0),
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// The first reason to end is the one that counts, unless an error or a signal follows.
    pub fn begin(&mut self, now: Time, ending: Ending) {
        if self.ending.is_none() {
            (self.ending, self.flow_ended, self.progress.0) = (Some(ending), now, now);
        }
    }

    pub fn fail(&mut self, now: Time, error: anyhow::Error) {
        self.error.get_or_insert(error);
        if !matches!(self.ending, Some(Ending::Signal(_) | Ending::Error)) {
            (self.ending, self.progress.0) = (Some(Ending::Error), now);
            self.interruption.0 = now + TIME_TO_FINISH;
        }
    }

    /// Returns whether running jobs may finish, as they may after a first INT.
    pub fn signal(&mut self, now: Time, number: i32) -> bool {
        let signal = Signal::from_named_raw(number).unwrap_or(Signal::TERM);
        let is_first = !matches!(self.ending, Some(Ending::Signal(_)));
        if signal == Signal::INT && self.first_int.is_some_and(|first| now - first < ECHO) {
            return false;
        }
        if is_first {
            self.progress.0 = now;
        }
        self.ending = Some(Ending::Signal(number));
        let (at, signal) = match signal {
            Signal::INT if is_first => {
                self.first_int = Some(now);
                (now + TIME_TO_FINISH, Signal::TERM)
            }
            Signal::INT => (now, Signal::TERM),
            other => (now, other),
        };
        if at < self.interruption.0 {
            self.interruption = (at, signal);
        }
        at > now
    }

    /// What to ask of the sink at `now`.
    pub fn stop(&self, now: Time) -> Stop {
        let (at, signal) = self.interruption;
        if now >= at { Stop::Interrupt(signal) } else { Stop::Finish }
    }

    /// `count` is any figure that changes when a reader takes something.
    pub fn note_progress(&mut self, now: Time, count: u64) {
        if count != self.progress.1 {
            self.progress = (now, count);
        }
    }

    /// Starts the wait for a reader afresh.
    pub fn renew_patience(&mut self, now: Time) {
        self.progress.0 = now;
    }

    /// When to stop waiting for the sink to finish what it has begun.
    pub fn gives_up_on_sink(&self, has_running_jobs: bool) -> Time {
        let last_moment = self.interruption.0 + GRACE + URGENT_PATIENCE;
        match self.ending {
            _ if has_running_jobs => last_moment,
            Some(Ending::Signal(_) | Ending::Error) => {
                last_moment.min(self.progress.0 + URGENT_PATIENCE)
            }
            // A stream owes only the rest of one record, but finished jobs owe all their output.
            Some(Ending::TimeUp) if !self.runs_jobs => self.progress.0 + PATIENCE,
            _ => Time::NEVER,
        }
    }

    /// Whether the run ended as planned, and nothing has cut it short since.
    pub fn has_run_its_course(&self) -> bool {
        matches!(self.ending, Some(Ending::Drained | Ending::TimeUp))
    }

    /// When `--report` stops waiting for the reader to be done: after as long again as the run.
    pub fn gives_up_on_reader(&self) -> Time {
        match self.has_run_its_course() {
            true => self.flow_ended + (self.flow_ended - Time::START),
            false => Time::START,
        }
    }

    /// When to stop waiting for stderr and the side files.
    pub fn gives_up_on_files(&self) -> Time {
        match self.ending {
            Some(Ending::Signal(_)) => self.progress.0 + URGENT_PATIENCE,
            _ => Time::NEVER,
        }
    }

    /// When `stop` next changes.
    pub fn next_change(&self, now: Time) -> Time {
        if now < self.interruption.0 { self.interruption.0 } else { Time::NEVER }
    }

    /// `by_outcome` is the status that the work has earned.
    pub fn exit(&self, by_outcome: Exit) -> Exit {
        match (self.ending, &self.error) {
            (Some(Ending::Signal(number)), _) => Exit::Signal(number),
            (_, Some(error)) => Exit::of(error),
            _ if self.has_lost_information => Exit::Error,
            _ => by_outcome,
        }
    }
}
