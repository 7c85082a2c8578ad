//! The operating system: time, signals, and the calls that only Linux has.

mod clock;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod processes;
mod signals;
#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(feature = "portable"))), path = "portable.rs")]
mod system;

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FileType, Stat};
use rustix::process::Pid;

pub use clock::{Clock, Sleep};
pub use signals::{Event, Signals, die_by, suspend};
pub use system::*;

/// A transfer this large is worth a wider pipe, a splice, or a write of its own.
pub const BULK: usize = 32 * 1024;

pub struct Descendant {
    pub pid: Pid,
    pub group: Option<Pid>,
}

/// What a descriptor is, as far as reading and writing are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    File,
    Pipe,
    Socket,
    Device,
}

impl Medium {
    pub fn of(stat: &Stat) -> Medium {
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Medium::File,
            FileType::Fifo => Medium::Pipe,
            FileType::Socket => Medium::Socket,
            _ => Medium::Device,
        }
    }
}

/// Whether a read or write would return at once, if only with an error.
pub fn is_ready(fd: impl AsFd, flags: PollFlags) -> bool {
    let mut fds = [PollFd::new(&fd, flags)];
    rustix::event::poll(&mut fds, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Whether both are one regular file. Terminals and /dev/null may be named twice.
pub fn is_same_file(one: &Stat, other: &Stat) -> bool {
    Medium::of(one) == Medium::File && (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}
