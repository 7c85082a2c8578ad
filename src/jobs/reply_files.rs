//! The private directory that holds each child's `$DRIPFEED_REPLY`.
//!
//! Only a name is handed out, so a job that leaves no reply costs one failed `open`. A name is
//! never used twice, so a finished job's daemon cannot write a later job's reply.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

/// Only the end of a longer reply is read, since the last response is the one that counts.
const LONGEST: u64 = 256 * 1024;

/// Removes the directory when it is dropped.
pub struct ReplyFiles {
    directory: TempDir,
    handle: File,
}

impl ReplyFiles {
    /// A container with a read-only root often has only /dev/shm to write to.
    pub fn create() -> io::Result<ReplyFiles> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("dripfeed-").permissions(Permissions::from_mode(0o700));
        let directory =
            builder.tempdir().or_else(|error| builder.tempdir_in("/dev/shm").or(Err(error)))?;
        let handle = File::open(directory.path())?;
        // A worker keeps its path for the whole run, and systemd's cleaner spares what is locked.
        let _ = handle.try_lock_shared();
        Ok(ReplyFiles { directory, handle })
    }

    /// A cleaner of /tmp may remove the directory during a long run.
    pub fn is_gone(&self) -> bool {
        self.handle.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    pub fn path(&self, child: u64) -> PathBuf {
        self.directory.path().join(child.to_string())
    }

    /// Reads a child's reply and removes it. Anything but a regular file is an empty reply.
    pub fn take(&self, child: u64) -> Option<Vec<u8>> {
        let name = child.to_string();
        // Without NONBLOCK, opening a FIFO would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = rustix::fs::openat(&self.handle, &name, flags, Mode::empty());
        if matches!(opened, Err(rustix::io::Errno::NOENT)) {
            return None;
        }
        // What cannot be removed now goes with the directory.
        let _ = fs::remove_file(self.path(child));
        opened.ok().and_then(|fd| last_lines(&fd.into()).ok())
    }
}

fn last_lines(file: &File) -> io::Result<Vec<u8>> {
    let metadata = file.metadata()?;
    let length = if metadata.is_file() { metadata.len() } else { 0 };
    let skipped = length.saturating_sub(LONGEST);
    let mut bytes = vec![0; (length - skipped) as usize];
    file.read_exact_at(&mut bytes, skipped)?;
    if skipped > 0 {
        bytes.drain(..memchr::memchr(b'\n', &bytes).unwrap_or(bytes.len()));
    }
    Ok(bytes)
}
