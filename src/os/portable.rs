//! What any Unix can do. `linux.rs` has the same functions, and describes them.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::spawn::PosixSpawnFlags;
use rustix::event::{self, FdSetElement, FdSetIter, PollFd, PollFlags, Timespec};
use rustix::time::ClockId;

use super::region::Frozen;
use super::waits::{Interest, Ready, Waits};

/// How often a sleep looks whether the other end of a descriptor has gone.
const HANG_UP_CHECK: Duration = Duration::from_millis(100);

/// macOS has POSIX_SPAWN_SETSID, though the libc crate does not name it.
pub const DETACH: PosixSpawnFlags = if cfg!(target_vendor = "apple") {
    PosixSpawnFlags::from_bits_retain(0x400)
} else {
    PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
};

pub fn uptime() -> Duration {
    rustix::time::clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// A reboot then shows only as an uptime that went backwards, which errs on the slow side.
pub fn boot_id() -> String {
    String::new()
}

/// Sleeps in `select`, because macOS's `poll` refuses devices, misses the end of a named pipe, and
/// wakes for any unread data when it is asked only about a hang-up. `select` cannot wait for a
/// hang-up alone, so those are looked for after each short sleep.
#[allow(unsafe_code, reason = "select takes descriptors by number")]
pub fn wait(waits: &mut Waits, mut timeout: Duration) -> rustix::io::Result<Ready> {
    let end = waits.interests().map(|(fd, _)| fd.as_raw_fd() + 1).max().unwrap_or(0);
    let length = event::fd_set_num_elements(waits.fds().len(), end);
    let [mut readable, mut writable] = [(); 2].map(|()| vec![FdSetElement::default(); length]);
    for (fd, interest) in waits.interests() {
        match interest {
            Interest::Readable => event::fd_set_insert(&mut readable, fd.as_raw_fd()),
            Interest::Writable => event::fd_set_insert(&mut writable, fd.as_raw_fd()),
            Interest::WriterGone | Interest::ReaderGone => timeout = timeout.min(HANG_UP_CHECK),
        }
    }
    let timeout = Timespec::try_from(timeout).ok();
    // SAFETY: `waits` borrows each descriptor in the sets, so they are all open.
    unsafe {
        event::select(end, Some(&mut readable), Some(&mut writable), None, timeout.as_ref())
    }?;
    let readable = FdSetIter::new(&readable).map(|fd| (fd, PollFlags::IN));
    let writable = FdSetIter::new(&writable).map(|fd| (fd, PollFlags::OUT));
    let hung_up = waits.interests().map(|(fd, interest)| (fd.as_raw_fd(), hang_up(fd, interest)));
    Ok(Ready::new(readable.chain(writable).chain(hung_up)))
}

/// macOS reports the end of the direction that it is asked about. Asking an output about reading
/// would take a socket whose peer has merely finished sending for one with no reader.
fn hang_up(fd: BorrowedFd, interest: Interest) -> PollFlags {
    let mut fds = match interest {
        Interest::WriterGone => [PollFd::new(&fd, PollFlags::IN)],
        Interest::ReaderGone => [PollFd::new(&fd, PollFlags::OUT)],
        Interest::Readable | Interest::Writable => return PollFlags::empty(),
    };
    let _ = event::poll(&mut fds, Some(&Timespec::default()));
    fds[0].revents() & (PollFlags::HUP | PollFlags::ERR)
}

pub fn reopen_nonblocking(_fd: BorrowedFd) -> Option<OwnedFd> {
    None
}

/// There are none: without /proc, a pipe that has been closed cannot be looked at again.
pub enum ClosedPipe {}

impl ClosedPipe {
    pub fn from_stdout() -> Option<ClosedPipe> {
        None
    }

    pub fn has_reader(&self) -> bool {
        match *self {}
    }
}

pub fn widen_pipe(_pipe: BorrowedFd) {}

/// For the writing end, some systems answer FIONREAD and others report a size.
pub fn unread(pipe: BorrowedFd) -> u64 {
    let size = rustix::fs::fstat(pipe).map_or(0, |stat| stat.st_size as u64);
    rustix::io::ioctl_fionread(pipe).unwrap_or(0).max(size)
}

pub(super) fn make_huge_page(_memory: &mut [u8]) -> bool {
    false
}

pub fn give_to_pipe(_pipe: BorrowedFd, _bytes: &Frozen) -> rustix::io::Result<usize> {
    Err(rustix::io::Errno::NOSYS)
}

pub fn adopt_orphans() {}
