//! `--while`: when the check runs, whether the flow may go, and what the user is told.

use std::ffi::{OsStr, OsString};
use std::io;
use std::time::Duration;

use anyhow::Result;
use rustix::process::WaitOptions;

use crate::exit::Exit;
use crate::os::{self, Ready, ShellCommand, Waits};
use crate::units::Time;
use crate::{notice, text};

/// From the end of one check to the start of the next.
const GAP: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// The loop turns at least once in each `GAP`. After this long without a turn the run must have
/// been stopped, as by Ctrl-Z, and what it knew is out of date.
const ABSENCE: Duration = Duration::from_secs(3);
/// After this many pauses, a check that flaps gets a notice only once in each `NOTICE_GAP`.
const PROMPT_NOTICES: u32 = 3;
const NOTICE_GAP: Duration = Duration::from_secs(60);
const LONGEST_QUOTE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// No check has ended since the run began, or was continued.
    Unknown,
    Passing,
    Failing,
}

struct Failure {
    why: String,
    /// Set if the command could not be run at all.
    exit: Option<Exit>,
}

pub struct Check {
    command: OsString,
    runner: Box<dyn Runner>,
    is_running: bool,
    /// When the running check times out, or else when the next starts.
    due: Time,
    pub health: Health,
    is_first: bool,
    last_turn: Time,
    notices: PauseNotices,
}

impl Check {
    pub fn new(command: OsString, runner: Box<dyn Runner>) -> Check {
        Check {
            command,
            runner,
            is_running: false,
            due: Time::START,
            health: Health::Unknown,
            is_first: true,
            last_turn: Time::START,
            notices: PauseNotices::default(),
        }
    }

    pub fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        waits.until(self.due.min(self.last_turn + GAP));
        self.runner.waits(waits);
    }

    /// Only the first check can be an error. To end the run later would lose what it has read.
    pub fn advance(&mut self, now: Time, ready: &Ready) -> Result<()> {
        if now - std::mem::replace(&mut self.last_turn, now) > ABSENCE {
            self.runner.finish();
            (self.is_running, self.due, self.health) = (false, now, Health::Unknown);
        }
        let Some(verdict) = self.next_verdict(now, ready) else { return Ok(()) };
        (self.is_running, self.due) = (false, now + GAP);
        let is_first = std::mem::take(&mut self.is_first);
        match verdict {
            Ok(()) => {
                self.health = Health::Passing;
                self.notices.note_pass(now);
            }
            Err(Failure { why, exit: Some(exit) }) if is_first => {
                let cure = "check its name, its permissions and PATH";
                return Err(exit.because(format!("--while: the check {why}; {cure}")));
            }
            Err(Failure { why, .. }) => {
                self.health = Health::Failing;
                self.notices.note_failure(now, &why);
            }
        }
        Ok(())
    }

    /// Starts or ends a check, if it is time to.
    fn next_verdict(&mut self, now: Time, ready: &Ready) -> Option<Result<(), Failure>> {
        if !self.is_running {
            if now < self.due {
                return None;
            }
            (self.is_running, self.due) = (true, now + TIMEOUT);
            let why = format!("cannot be run ({})", self.runner.start(now, &self.command).err()?);
            return Some(Err(Failure { why, exit: Some(Exit::CannotRun) }));
        }
        let (what, exit) = match self.runner.advance(now, ready) {
            None if now < self.due => return None,
            None => (format!("took over {}, and was ended", text::span(TIMEOUT)), None),
            Some(0) => {
                self.runner.finish();
                return Some(Ok(()));
            }
            Some(126) => ("cannot be run".into(), Some(Exit::CannotRun)),
            Some(127) => ("was not found".into(), Some(Exit::NotFound)),
            Some(status) => (format!("exited with {status}"), None),
        };
        let why = match &*console::truncate_str(&self.runner.finish(), LONGEST_QUOTE, "...") {
            "" => what,
            last_line => format!("{what} ({last_line})"),
        };
        Some(Err(Failure { why, exit }))
    }
}

/// Tells when a pause begins and ends.
#[derive(Default)]
struct PauseNotices {
    paused_since: Option<Time>,
    is_announced: bool,
    /// When the latest pause to be announced was, and how many have been.
    latest: Time,
    count: u32,
}

impl PauseNotices {
    fn note_failure(&mut self, now: Time, why: &str) {
        self.paused_since.get_or_insert(now);
        let is_too_soon = self.count >= PROMPT_NOTICES && now - self.latest < NOTICE_GAP;
        if !self.is_announced && !is_too_soon {
            (self.is_announced, self.latest, self.count) = (true, now, self.count + 1);
            notice::post(format!("paused by --while: the check {why}"));
        }
    }

    fn note_pass(&mut self, now: Time) {
        let is_announced = std::mem::take(&mut self.is_announced);
        if let Some(since) = self.paused_since.take().filter(|_| is_announced) {
            let rest = match self.count {
                PROMPT_NOTICES => "; from now on, at most one pause a minute gets a notice",
                _ => "",
            };
            notice::post(format!(
                "the check of --while passes after {}{rest}",
                text::span(now - since)
            ));
        }
    }
}

/// Runs one check at a time. The tests put a script behind this.
pub trait Runner {
    fn start(&mut self, now: Time, command: &OsStr) -> io::Result<()>;

    fn waits<'a>(&'a self, waits: &mut Waits<'a>);

    /// The check's exit status, once it has ended.
    fn advance(&mut self, now: Time, ready: &Ready) -> Option<u8>;

    /// Ends whatever is left of the check, and returns the last line of its stderr, made printable.
    fn finish(&mut self) -> String;
}

pub struct SystemRunner {
    pub running: Option<ShellCommand>,
    /// Jobs reap every child, and must not lose one of their own to this.
    pub runs_jobs: bool,
}

impl Runner for SystemRunner {
    fn start(&mut self, _now: Time, command: &OsStr) -> io::Result<()> {
        os::adopt_orphans();
        while !self.runs_jobs && matches!(rustix::process::wait(WaitOptions::NOHANG), Ok(Some(_))) {
        }
        self.running = Some(ShellCommand::start(command)?);
        Ok(())
    }

    fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        self.running.iter().for_each(|command| command.waits(waits));
    }

    fn advance(&mut self, _now: Time, ready: &Ready) -> Option<u8> {
        self.running.as_mut()?.advance(ready)
    }

    fn finish(&mut self) -> String {
        self.running.take().map_or(String::new(), |command| text::printable(command.last_line()))
    }
}
