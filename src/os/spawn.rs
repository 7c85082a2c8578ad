//! Starts a job's process, in a session of its own.
//!
//! posix_spawn, unlike `std::process`, can start a session without the cost of a fork.

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::{Pid, Resource, Rlimit};

use super::system::DETACH;

pub struct Child {
    pub pid: Pid,
    /// Its stdout and its stderr, where captured. Reading them never blocks.
    pub pipes: [Option<PipeReader>; 2],
}

pub struct Spawner {
    attributes: PosixSpawnAttr,
    environment: Vec<CString>,
    empty_input: File,
}

impl Spawner {
    /// Children get dripfeed's environment, but for the variable that each has a value of its own.
    pub fn new(own_variable: &str) -> io::Result<Spawner> {
        let mut attributes = PosixSpawnAttr::init()?;
        // Rust ignores SIGPIPE, and a job would inherit that.
        attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
        attributes.set_flags(DETACH | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
        let environment = std::env::vars_os()
            .filter(|(name, _)| name != own_variable)
            .flat_map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')))
            .collect();
        Ok(Spawner { attributes, environment, empty_input: File::open("/dev/null")? })
    }

    /// `variable` is `NAME=value`. An output that is not `captured` is dripfeed's own.
    pub fn spawn(
        &self,
        arguments: &[CString],
        variable: &CStr,
        stdin: Option<BorrowedFd>,
        captured: [bool; 2],
    ) -> io::Result<Child> {
        let mut actions = PosixSpawnFileActions::init()?;
        actions.add_dup2(stdin.unwrap_or(self.empty_input.as_fd()).as_raw_fd(), 0)?;
        let mut pipes = [None, None];
        // The writing ends must stay open until the child has them.
        let mut writers = Vec::new();
        for (index, pipe) in pipes.iter_mut().enumerate().filter(|(index, _)| captured[*index]) {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            actions.add_dup2(writer.as_raw_fd(), index as i32 + 1)?;
            *pipe = Some(reader);
            writers.push(writer);
        }
        let environment: Vec<&CStr> =
            self.environment.iter().map(CString::as_c_str).chain([variable]).collect();
        let pid = posix_spawnp(&arguments[0], &actions, &self.attributes, arguments, &environment)?;
        Ok(Child { pid: Pid::from_raw(pid.as_raw()).ok_or(io::ErrorKind::InvalidData)?, pipes })
    }
}

/// A stdin that is all there before the job starts, so that nothing has to be fed to it later.
pub fn prefilled_input(pieces: &[Cow<[u8]>]) -> io::Result<OwnedFd> {
    if pieces.iter().map(|piece| piece.len()).sum::<usize>() <= libc::PIPE_BUF {
        let (reader, mut writer) = io::pipe()?;
        return writer.write_all(&pieces.concat()).map(|()| reader.into());
    }
    let mut buffered = io::BufWriter::new(tempfile::tempfile()?);
    pieces.iter().try_for_each(|piece| buffered.write_all(piece))?;
    let mut file = buffered.into_inner()?;
    file.rewind().map(|()| file.into())
}

/// A stdin that is written while the process runs. Writing never blocks.
pub fn fed_input() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    Ok((reader, writer))
}

/// Raises the limit on open files as near to `wanted` as is allowed, and returns the limit.
pub fn allow_open_files(wanted: u64) -> u64 {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let current = limit.current.unwrap_or(u64::MAX);
    let raised = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    let raise =
        || rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit });
    if raised > current && raise().is_ok() { raised } else { current }
}
