//! Runs a shell command for its verdict alone, without blocking.

use std::ffi::{CString, OsStr};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use rustix::process::{self, Pid, Signal};

use super::processes::ProcessTable;
use super::spawn::{Child, Spawner};
use super::{Ready, Waits};

/// Marks the command's descendants, wherever they go.
const VARIABLE: &str = "DRIPFEED_CHECK";
/// Only this much of the end of stderr is kept.
const STDERR_KEPT: usize = 4096;

/// Runs `$1` and prints its status, since whoever reaps dripfeed's jobs reaps this process too.
/// It also kills its process group once its stdin closes, which even `kill -9` of dripfeed does.
const SUPERVISOR: &std::ffi::CStr = cr#"exec 3<&0 </dev/null
{ read -r line <&3; kill -s KILL 0; } >/dev/null 2>&1 &
/bin/sh -c -- "$1" sh >/dev/null 3<&-
echo $?"#;

/// Dropping this ends the command.
pub struct ShellCommand {
    leader: Pid,
    variable: CString,
    status: PipeReader,
    stderr: Option<PipeReader>,
    end_of_stderr: Vec<u8>,
    has_ended: bool,
    _supervisors_stdin: PipeWriter,
}

impl ShellCommand {
    /// Its stdin and stdout are /dev/null.
    pub fn start(command: &OsStr) -> io::Result<ShellCommand> {
        let command = CString::new(command.as_bytes())?;
        let arguments = [c"/bin/sh", c"-c", SUPERVISOR, c"sh", &command].map(CString::from);
        let variable = CString::new(format!("{VARIABLE}={}", fastrand::u64(..)))?;
        let (stdin, _supervisors_stdin) = io::pipe()?;
        let Child { pid, pipes: [status, stderr] } =
            Spawner::new(VARIABLE)?.spawn(&arguments, &variable, Some(stdin.as_fd()), [true; 2])?;
        Ok(ShellCommand {
            leader: pid,
            variable,
            status: status.ok_or(ErrorKind::BrokenPipe)?,
            stderr,
            end_of_stderr: Vec::new(),
            has_ended: false,
            _supervisors_stdin,
        })
    }

    pub fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        waits.readable(self.status.as_fd());
        self.stderr.iter().for_each(|stderr| waits.readable(stderr.as_fd()));
    }

    /// The status as a shell gives it, once the command has ended.
    pub fn advance(&mut self, ready: &Ready) -> Option<u8> {
        let is_ending = ready.has(self.status.as_fd());
        if is_ending || self.stderr.as_ref().is_some_and(|stderr| ready.has(stderr.as_fd())) {
            self.read_stderr();
        }
        let mut line = [0; 8];
        let length = is_ending.then(|| self.status.read(&mut line).ok())??;
        self.has_ended = length > 0;
        let status = String::from_utf8_lossy(&line[..length]).trim().parse();
        // A supervisor that says nothing was killed.
        Some(status.unwrap_or(128 + Signal::KILL.as_raw() as u8))
    }

    /// The last line of its stderr that is not blank.
    pub fn last_line(&self) -> &[u8] {
        let mut lines = self.end_of_stderr.trim_ascii().rsplit(|&byte| byte == b'\n');
        lines.next().unwrap_or_default().trim_ascii()
    }

    /// Reads no more than a pipe holds, so that endless output cannot hold up the loop.
    fn read_stderr(&mut self) {
        let Some(stderr) = &self.stderr else { return };
        if let Ok(0) = stderr.take(64 * 1024).read_to_end(&mut self.end_of_stderr) {
            self.stderr = None;
        }
        self.end_of_stderr.drain(..self.end_of_stderr.len().saturating_sub(STDERR_KEPT));
    }
}

impl Drop for ShellCommand {
    /// A command that ended by itself may leave a daemon, such as a shared ssh connection.
    fn drop(&mut self) {
        let table =
            if self.has_ended { ProcessTable::default() } else { ProcessTable::read(VARIABLE) };
        let _ = process::kill_process_group(self.leader, Signal::KILL);
        for stray in table.strays(self.leader, Some(self.variable.as_bytes())) {
            let _ = process::kill_process(stray, Signal::KILL);
        }
    }
}
