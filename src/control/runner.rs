//! How the command of `--while` is run.

use std::ffi::OsStr;
use std::io;

use rustix::process::WaitOptions;

use crate::os::{self, Ready, ShellCommand, Waits};
use crate::text;
use crate::units::Time;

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
    running: Option<ShellCommand>,
    /// Jobs reap every child, and must not lose one of their own to this.
    runs_jobs: bool,
}

impl SystemRunner {
    pub fn new(runs_jobs: bool) -> SystemRunner {
        SystemRunner { running: None, runs_jobs }
    }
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
