//! The tuned path. `portable.rs` has the same functions.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;
use std::time::Duration;

use nix::spawn::PosixSpawnFlags;
use rustix::event::Timespec;
use rustix::fs::{Mode, OFlags};
use rustix::mm::{self, Advice};
use rustix::pipe::{IoSliceRaw, SpliceFlags};
use rustix::time::ClockId;

use super::region::Frozen;
use super::waits::{Interest, Ready, Waits, is_ready};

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

/// Sleeps until a descriptor is ready, or for at most `timeout`.
pub fn wait(waits: &mut Waits, timeout: Duration) -> rustix::io::Result<Ready> {
    rustix::event::poll(waits.fds(), Timespec::try_from(timeout).ok().as_ref())?;
    Ok(Ready::new(waits.fds().iter().map(|fd| (fd.as_fd().as_raw_fd(), fd.revents()))))
}

/// A second, non-blocking way into a pipe or terminal. Other processes share the flags of the first.
pub fn reopen_nonblocking(fd: BorrowedFd) -> Option<OwnedFd> {
    // /dev/tty0, and /dev/tty, /dev/console and /dev/ptmx, choose a terminal each time that they are
    // opened. A pty's master was opened as /dev/ptmx, and opening that again makes a new pty.
    let device = rustix::fs::fstat(fd).ok()?.st_rdev;
    if matches!((rustix::fs::major(device), rustix::fs::minor(device)), (4, 0) | (5, 0..=2)) {
        return None;
    }
    reopen(fd, OFlags::WRONLY)
}

fn reopen(fd: impl AsFd, access: OFlags) -> Option<OwnedFd> {
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()), flags, Mode::empty()).ok()
}

/// A handle on a pipe that counts as neither a reader nor a writer.
pub struct ClosedPipe(OwnedFd);

impl ClosedPipe {
    /// Closes stdout, which is a pipe. `None` if its reader will see no end of input, because
    /// another writer remains, as under `timeout` or with `2>&1`.
    pub fn from_stdout() -> Option<ClosedPipe> {
        let stdout = rustix::stdio::stdout();
        let (path, read_end) = (reopen(stdout, OFlags::PATH)?, reopen(stdout, OFlags::RDONLY)?);
        rustix::stdio::dup2_stdout(fs::File::create("/dev/null").ok()?).ok()?;
        is_ready(read_end, Interest::WriterGone).then_some(ClosedPipe(path))
    }

    pub fn has_reader(&self) -> bool {
        reopen(&self.0, OFlags::WRONLY).is_some_and(|end| !is_ready(end, Interest::ReaderGone))
    }
}

/// Makes a pipe larger if it may be. Refusal only costs speed.
pub fn widen_pipe(pipe: BorrowedFd) {
    const WIDTH: usize = 1 << 20;
    if rustix::pipe::fcntl_getpipe_size(pipe).is_ok_and(|size| size < WIDTH)
        && has_widening_permit()
    {
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, WIDTH);
    }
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

/// Asks for one huge page behind `memory`, which is mapped but untouched. Returns whether it got one.
#[allow(unsafe_code, reason = "no crate wraps these calls for a slice")]
pub(super) fn make_huge_page(memory: &mut [u8]) -> bool {
    let (start, half, mut residence) = (memory.as_mut_ptr(), memory.len() / 2, 0);
    // SAFETY: the calls stay within `memory`, and mincore reports on one page, in one byte.
    unsafe {
        let _ = mm::madvise(start.cast(), 2 * half, Advice::LinuxHugepage);
        // Touching the first byte brings in the middle too only if they are in the same page.
        start.write_volatile(0);
        libc::mincore(start.add(half).cast(), 1, &mut residence) == 0 && residence & 1 == 1
    }
}

/// Like a write that does not block, but the pipe gets the pages of `bytes` and no copy is made.
/// It must be open only for writing.
#[allow(unsafe_code, reason = "vmsplice has no safe wrapper")]
pub fn give_to_pipe(pipe: BorrowedFd, bytes: &Frozen) -> rustix::io::Result<usize> {
    // SAFETY: on a pipe that is open for writing, vmsplice only reads, and frozen bytes never change.
    unsafe { rustix::pipe::vmsplice(pipe, &[IoSliceRaw::from_slice(bytes)], SpliceFlags::NONBLOCK) }
}

/// Keeps the orphans of jobs as our children, so that they can still be found.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}
