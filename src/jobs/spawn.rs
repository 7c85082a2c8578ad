//! Starts a job's process.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::{Pid, Resource, Rlimit};

use crate::exit::Exit;
use crate::os;

/// Which of a job's outputs go through dripfeed. The others are its own.
#[derive(Clone, Copy, Debug)]
pub struct Captures {
    pub stdout: bool,
    pub stderr: bool,
}

pub struct Child {
    pub pid: Pid,
    pub stdout: Option<PipeReader>,
    pub stderr: Option<PipeReader>,
}

/// posix_spawn, unlike `std::process`, can start a session without the cost of a fork.
pub struct Spawner {
    attributes: PosixSpawnAttr,
    environment: Vec<CString>,
    empty: File,
    captures: Captures,
}

impl Spawner {
    pub fn new(slots: u64, captures: Captures) -> Result<Spawner> {
        reserve_descriptors(slots)?;
        os::adopt_orphans();
        let mut attributes = PosixSpawnAttr::init()?;
        // Rust ignores SIGPIPE, and a job would inherit that.
        attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
        attributes.set_flags(os::DETACH | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
        let variables = std::env::vars_os();
        let environment = variables
            .map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')));
        let empty = File::open("/dev/null").context("cannot open /dev/null")?;
        Ok(Spawner { attributes, environment: environment.flatten().collect(), empty, captures })
    }

    /// The inner error is why the command could not be started.
    pub fn spawn(
        &self,
        arguments: &[CString],
        stdin: Option<&[u8]>,
    ) -> Result<Result<Child, Errno>> {
        let mut actions = PosixSpawnFileActions::init()?;
        let stdin = stdin.map(prefilled).transpose().context("cannot give a job its input")?;
        actions.add_dup2(stdin.as_ref().map_or(self.empty.as_raw_fd(), AsRawFd::as_raw_fd), 0)?;
        let mut capture =
            |is_wanted: bool, fd| -> Result<(Option<PipeReader>, Option<PipeWriter>)> {
                let pipe =
                    is_wanted.then(io::pipe).transpose().context("cannot make a pipe for a job")?;
                if let Some((_, writer)) = &pipe {
                    actions.add_dup2(writer.as_raw_fd(), fd)?;
                }
                Ok(pipe.unzip())
            };
        let (stdout, _stdout_writer) = capture(self.captures.stdout, 1)?;
        let (stderr, _stderr_writer) = capture(self.captures.stderr, 2)?;
        let pid =
            posix_spawnp(&arguments[0], &actions, &self.attributes, arguments, &self.environment);
        let pid = pid.and_then(|pid| Pid::from_raw(pid.as_raw()).ok_or(Errno::ESRCH));
        Ok(pid.map(|pid| Child { pid, stdout, stderr }))
    }
}

/// Input that is all there before the job starts, so nothing has to be fed to it later.
fn prefilled(bytes: &[u8]) -> io::Result<OwnedFd> {
    if bytes.len() <= libc::PIPE_BUF {
        let (reader, mut writer) = io::pipe()?;
        return writer.write_all(bytes).map(|()| reader.into());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind().map(|()| file.into())
}

/// A slot always has two pipes. With large outputs it has two files too, and two more may wait to
/// be printed.
fn reserve_descriptors(slots: u64) -> Result<()> {
    let (needed, wanted) = (2 * slots + 24, 6 * slots + 96);
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let current = limit.current.unwrap_or(u64::MAX);
    let raised = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    let raise = || {
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit })
            .is_ok()
    };
    let available = if raised > current && raise() { raised } else { current };
    if available < needed {
        return Err(Exit::Usage.because(format!(
            "-j {slots} needs {needed} open files; lower it, or raise `ulimit -Hn`"
        )));
    }
    Ok(())
}
