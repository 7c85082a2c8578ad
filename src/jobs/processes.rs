//! What jobs need from the operating system. `System` is the real thing; the simulation has a fake,
//! so that it runs the same retrying, batching and printing on its own clock.

use std::{fmt, io};

use rustix::process::Signal;

use super::reply::Reply;
use crate::os::{Ready, Waits};
use crate::record::Tag;
use crate::template::Invocation;
use crate::units::Time;

/// Counts the processes that a run starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChildId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub struct Launch<'a> {
    pub id: ChildId,
    pub invocation: Invocation<'a>,
    /// Whether stdout, and stderr, go through dripfeed. Otherwise the job writes to dripfeed's own.
    pub captured: [bool; 2],
    /// Its stdin is a pipe, for `write`.
    pub is_worker: bool,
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

impl fmt::Display for ExitStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ExitStatus::Code(code) => write!(formatter, "exit status {code}"),
            ExitStatus::Signal(signal) => write!(formatter, "signal {signal}"),
        }
    }
}

/// No method blocks.
pub trait Processes {
    fn start(&mut self, now: Time, launch: Launch) -> Result<(), StartError>;

    /// A child whose first process has exited. Its descendants may live on.
    fn next_exit(&mut self, now: Time) -> Option<(ChildId, ExitStatus)>;

    /// Whether `read` may have something, going by the last sleep.
    fn is_readable(&self, id: ChildId, stream: Stream, ready: &Ready) -> bool;

    /// Gives 0 once the stream is closed, and `WouldBlock` if it is only empty.
    fn read(&mut self, id: ChildId, stream: Stream, buffer: &mut [u8]) -> io::Result<usize>;

    /// Wakes the loop when `stream` can be read.
    fn waits_for_output<'a>(&'a self, id: ChildId, stream: Stream, waits: &mut Waits<'a>);

    /// Writes as much to a worker's stdin as there is room for, and says how much that was.
    fn write(&mut self, id: ChildId, bytes: &[u8]) -> usize;

    /// Wakes the loop when `write` has room.
    fn waits_for_room<'a>(&'a self, id: ChildId, waits: &mut Waits<'a>);

    /// How much of what was written the worker has not read, even if it has exited.
    fn unread_input(&self, id: ChildId) -> usize;

    fn close_input(&mut self, id: ChildId);

    /// Wakes the loop when a process exits. Real ones do that with SIGCHLD.
    fn waits_for_exits(&self, _waits: &mut Waits) {}

    /// Signals these children and all their descendants.
    fn signal(&mut self, ids: &[ChildId], signal: Signal);

    /// Those of these children of which any process is left.
    fn survivors(&mut self, ids: &[ChildId]) -> Vec<ChildId>;

    /// What an attempt that has ended left in `$DRIPFEED_REPLY`.
    fn take_reply(&mut self, id: ChildId) -> Reply;

    /// Closes the child's pipes. Its descendants are left alone.
    fn forget(&mut self, id: ChildId);
}
