//! What jobs need from the operating system. `System` is the real thing; the simulation has a fake,
//! so that it runs the same retrying, batching and printing on its own clock.

use std::io;

use rustix::process::Signal;

use super::reply::Reply;
use crate::os::{Ready, Waits};
use crate::record::Tag;
use crate::template::Invocation;
use crate::units::Time;

/// Counts the attempts of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub struct Launch<'a> {
    pub id: AttemptId,
    pub invocation: Invocation<'a>,
    /// Whether stdout, and stderr, go through dripfeed. Otherwise the job writes to dripfeed's own.
    pub captured: [bool; 2],
    /// That of the job's first record.
    #[cfg_attr(not(test), allow(dead_code, reason = "only a script for the fake goes by it"))]
    pub tag: Tag,
}

pub enum StartError {
    /// The system is short of this, for now.
    Shortage(&'static str),
    /// The arguments are too long.
    TooLong,
    /// No job can be started.
    Fatal(anyhow::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Code(i32),
    Signal(i32),
}

/// No method blocks.
pub trait Processes {
    fn start(&mut self, now: Time, launch: Launch) -> Result<(), StartError>;

    /// An attempt whose first process has exited. Its descendants may live on.
    fn next_exit(&mut self, now: Time) -> Option<(AttemptId, ExitStatus)>;

    /// Whether `read` may have something, going by the last sleep.
    fn is_readable(&self, id: AttemptId, stream: Stream, ready: &Ready) -> bool;

    /// Gives 0 once the stream is closed, and `WouldBlock` if it is only empty.
    fn read(&mut self, id: AttemptId, stream: Stream, buffer: &mut [u8]) -> io::Result<usize>;

    /// Wakes the loop when `stream` can be read.
    fn waits_for_output<'a>(&'a self, id: AttemptId, stream: Stream, waits: &mut Waits<'a>);

    /// Wakes the loop when a process exits. Real ones do that with SIGCHLD.
    fn waits_for_exits(&self, _waits: &mut Waits) {}

    /// Signals these attempts and all their descendants.
    fn signal(&mut self, ids: &[AttemptId], signal: Signal);

    /// Those of these attempts of which any process is left.
    fn survivors(&mut self, ids: &[AttemptId]) -> Vec<AttemptId>;

    /// What an attempt that has ended left in `$DRIPFEED_REPLY`.
    fn take_reply(&mut self, id: AttemptId) -> Reply;

    /// Closes the attempt's pipes. Its descendants are left alone.
    fn forget(&mut self, id: AttemptId);
}
