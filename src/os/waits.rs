//! What the loop sleeps on, and what it finds on waking.
//!
//! Before each sleep, every part of the pipeline adds its descriptors and deadlines to one `Waits`.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use rustix::event::{PollFd, PollFlags};

use crate::units::Time;

pub struct Waits<'a> {
    fds: Vec<PollFd<'a>>,
    deadline: Time,
}

impl<'a> Waits<'a> {
    pub fn new() -> Waits<'a> {
        Waits { fds: Vec::with_capacity(8), deadline: Time::NEVER }
    }

    /// Wake no later than `deadline`.
    pub fn until(&mut self, deadline: Time) {
        self.deadline = self.deadline.min(deadline);
    }

    pub fn readable(&mut self, fd: BorrowedFd<'a>) {
        self.fds.push(PollFd::from_borrowed_fd(fd, PollFlags::IN));
    }

    pub fn writable(&mut self, fd: BorrowedFd<'a>) {
        self.fds.push(PollFd::from_borrowed_fd(fd, PollFlags::OUT));
    }

    /// Wake only if the other end of `fd` goes away.
    pub fn hung_up(&mut self, fd: BorrowedFd<'a>) {
        self.fds.push(PollFd::from_borrowed_fd(fd, PollFlags::HUP));
    }

    pub fn deadline(&self) -> Time {
        self.deadline
    }

    pub fn fds(&mut self) -> &mut [PollFd<'a>] {
        &mut self.fds
    }

    /// Call this after polling `fds`.
    pub fn into_ready(self) -> Ready {
        let with_events = self.fds.iter().filter(|fd| !fd.revents().is_empty());
        let number = |fd: &PollFd| std::os::fd::AsFd::as_fd(fd).as_raw_fd();
        let mut events: Vec<_> = with_events.map(|fd| (number(fd), fd.revents())).collect();
        events.sort_unstable_by_key(|&(fd, _)| fd);
        Ready(events)
    }
}

/// The descriptors that the last sleep found ready. The number of a descriptor that has been closed
/// since may be in use again, so ask only about those that were waited for.
#[derive(Default)]
pub struct Ready(Vec<(RawFd, PollFlags)>);

impl Ready {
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
