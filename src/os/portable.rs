//! What any Unix can do. `linux.rs` has the same functions, and describes them.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::spawn::PosixSpawnFlags;
use rustix::time::ClockId;

pub const CAN_SPLICE: bool = false;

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

pub fn reopen_nonblocking(_fd: BorrowedFd) -> Option<OwnedFd> {
    None
}

pub fn widen_pipe(_pipe: BorrowedFd) -> bool {
    false
}

/// For the writing end, some systems answer FIONREAD and others report a size.
pub fn unread(pipe: BorrowedFd) -> u64 {
    let size = rustix::fs::fstat(pipe).map_or(0, |stat| stat.st_size as u64);
    rustix::io::ioctl_fionread(pipe).unwrap_or(0).max(size)
}

pub fn tee(_from: BorrowedFd, _to: BorrowedFd, _length: usize) -> rustix::io::Result<usize> {
    Err(rustix::io::Errno::NOSYS)
}

pub fn splice(
    _from: BorrowedFd,
    _offset: Option<u64>,
    _to: BorrowedFd,
    _length: usize,
) -> rustix::io::Result<usize> {
    Err(rustix::io::Errno::NOSYS)
}

pub fn adopt_orphans() {}
