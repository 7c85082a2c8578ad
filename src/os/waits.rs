//! What the loop sleeps on, and what it finds on waking.
//!
//! Before each sleep, every part of the pipeline adds its descriptors and deadlines to one `Waits`.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::system;
use crate::units::Time;

/// What a descriptor is watched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Readable,
    Writable,
    /// An input's writer has closed it, even if more is left to read.
    WriterGone,
    /// An output's reader has closed it.
    ReaderGone,
}

pub struct Waits<'a> {
    fds: Vec<PollFd<'a>>,
    /// One for each of `fds`.
    interests: Vec<Interest>,
    deadline: Time,
}

impl<'a> Waits<'a> {
    pub fn new() -> Waits<'a> {
        Waits { fds: Vec::with_capacity(8), interests: Vec::new(), deadline: Time::NEVER }
    }

    /// Wake no later than `deadline`.
    pub fn until(&mut self, deadline: Time) {
        self.deadline = self.deadline.min(deadline);
    }

    pub fn readable(&mut self, fd: BorrowedFd<'a>) {
        self.watch(fd, Interest::Readable);
    }

    pub fn writable(&mut self, fd: BorrowedFd<'a>) {
        self.watch(fd, Interest::Writable);
    }

    pub fn watch(&mut self, fd: BorrowedFd<'a>, interest: Interest) {
        let flags = match interest {
            Interest::Readable => PollFlags::IN,
            Interest::Writable => PollFlags::OUT,
            Interest::WriterGone | Interest::ReaderGone => PollFlags::HUP,
        };
        self.fds.push(PollFd::from_borrowed_fd(fd, flags));
        self.interests.push(interest);
    }

    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// The descriptors, as `poll` takes them.
    pub fn fds(&mut self) -> &mut [PollFd<'a>] {
        &mut self.fds
    }

    /// The descriptors, for a system whose `poll` will not do.
    #[allow(dead_code, reason = "only the portable wait needs it")]
    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, Interest)> {
        self.fds.iter().map(AsFd::as_fd).zip(self.interests.iter().copied())
    }
}

/// Looks at one descriptor without waiting. An error counts as ready, since a read or write would
/// return it at once.
pub fn is_ready(fd: impl AsFd, interest: Interest) -> bool {
    let mut waits = Waits::new();
    waits.watch(fd.as_fd(), interest);
    system::wait(&mut waits, Duration::ZERO).is_ok_and(|ready| !ready.is_empty())
}

/// The descriptors that the last sleep found ready. The number of a descriptor that has been closed
/// since may be in use again, so ask only about those that were waited for.
#[derive(Default)]
pub struct Ready(Vec<(RawFd, PollFlags)>);

impl Ready {
    pub(super) fn new(events: impl Iterator<Item = (RawFd, PollFlags)>) -> Ready {
        let mut events: Vec<_> = events.filter(|(_, flags)| !flags.is_empty()).collect();
        events.sort_unstable_by_key(|&(fd, _)| fd);
        Ready(events)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a read or write would return at once, if only with an error.
    pub fn has(&self, fd: BorrowedFd) -> bool {
        !self.events(fd).is_empty()
    }

    pub fn has_hung_up(&self, fd: BorrowedFd) -> bool {
        self.events(fd).intersects(PollFlags::ERR | PollFlags::HUP)
    }

    fn events(&self, fd: BorrowedFd) -> PollFlags {
        let found = self.0.binary_search_by_key(&fd.as_raw_fd(), |&(fd, _)| fd);
        found.map_or(PollFlags::empty(), |index| self.0[index].1)
    }
}
