//! The tuned path. `portable.rs` has the same functions.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;
use std::time::Duration;

use nix::spawn::PosixSpawnFlags;
use rustix::fs::{Mode, OFlags};
use rustix::pipe::SpliceFlags;
use rustix::time::ClockId;

pub const CAN_SPLICE: bool = true;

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

/// Makes a pipe larger if it may be, and returns whether it is large. Refusal only costs speed.
pub fn widen_pipe(pipe: BorrowedFd) -> bool {
    const WIDTH: usize = 1 << 20;
    rustix::pipe::fcntl_getpipe_size(pipe).is_ok_and(|size| size >= WIDTH)
        || has_widening_permit() && rustix::pipe::fcntl_setpipe_size(pipe, WIDTH).is_ok()
}

/// Wide pipes count against the user's allowance, and once that is used up all new pipes are tiny.
/// So only a few of a user's dripfeeds widen theirs. A permit is a socket's name, which the kernel
/// frees when its process ends.
fn has_widening_permit() -> bool {
    const PERMITS: u32 = 6;
    static PERMIT: OnceLock<Option<UnixDatagram>> = OnceLock::new();
    let claim = |number| {
        let name = format!("dripfeed-wide-pipes-{}-{number}", rustix::process::getuid().as_raw());
        UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()
    };
    PERMIT.get_or_init(|| (0..PERMITS).find_map(claim)).is_some()
}

pub fn unread(pipe: BorrowedFd) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

/// `offset` is given for a file.
pub fn splice(
    from: BorrowedFd,
    mut offset: Option<u64>,
    to: BorrowedFd,
    length: usize,
) -> rustix::io::Result<usize> {
    rustix::pipe::splice(from, offset.as_mut(), to, None, length, SpliceFlags::NONBLOCK)
}

/// Duplicates the front of one pipe into another, and takes nothing out.
pub fn tee(from: BorrowedFd, to: BorrowedFd, length: usize) -> rustix::io::Result<usize> {
    rustix::pipe::tee(from, to, length, SpliceFlags::NONBLOCK)
}

/// Keeps the orphans of jobs as our children, so that they can still be found.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}
