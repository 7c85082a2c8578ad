//! What kind of thing a descriptor is.

use rustix::fs::{FileType, Stat};

/// A transfer this large is worth a wider pipe, or a write of its own.
pub const BULK: usize = 32 * 1024;

/// A write to a pipe of up to this many bytes goes in whole or not at all.
pub const ATOMIC_WRITE: usize = libc::PIPE_BUF;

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

pub fn is_same_inode(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// Whether both are one regular file. Terminals and /dev/null may be named twice.
pub fn is_same_file(one: &Stat, other: &Stat) -> bool {
    Medium::of(one) == Medium::File && is_same_inode(one, other)
}
