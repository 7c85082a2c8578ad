//! The tuned path. `portable.rs` has the same functions.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::spawn::PosixSpawnFlags;
use rustix::fs::{Mode, OFlags};
use rustix::pipe::SpliceFlags;
use rustix::time::ClockId;

pub const CAN_SPLICE: bool = true;

/// Whether /proc lists processes with their parents.
pub const HAS_PROCESS_TABLE: bool = true;

/// In a session of its own, a job that reads the terminal fails instead of stopping.
pub const DETACH: PosixSpawnFlags =
    PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID as _);

/// Includes time spent suspended.
pub fn uptime() -> Duration {
    rustix::time::clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// A second, non-blocking way into a pipe or terminal. Other processes share the flags of the first.
pub fn reopen_nonblocking(fd: BorrowedFd) -> Option<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(format!("/proc/self/fd/{}", fd.as_raw_fd()), flags, Mode::empty()).ok()
}

/// The kernel may refuse, which only costs speed.
pub fn widen_pipe(pipe: BorrowedFd) {
    const WIDTH: usize = 1 << 20;
    if rustix::pipe::fcntl_getpipe_size(pipe).is_ok_and(|size| size < WIDTH) {
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, WIDTH);
    }
}

pub fn unread(pipe: BorrowedFd) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

pub fn splice(from: BorrowedFd, to: BorrowedFd, bytes: usize) -> rustix::io::Result<usize> {
    rustix::pipe::splice(from, None, to, None, bytes, SpliceFlags::NONBLOCK)
}

/// Keeps the orphans of jobs as our children, so that they can still be found.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}
