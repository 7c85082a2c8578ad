//! Real processes, their pipes and their reply files.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, anyhow};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::curl;
use super::processes::{ChildId, ExitStatus, Launch, Processes, StartError, Stream};
use super::reply::Reply;
use super::reply_files::ReplyFiles;
use crate::exit::Exit;
use crate::os::processes::ProcessTable;
use crate::os::spawn::{self, Spawner};
use crate::os::{self, Ready, Waits};
use crate::units::Time;
use crate::{notice, text};

const REPLY_VARIABLE: &str = "DRIPFEED_REPLY";
/// Descriptors that jobs' pipes must leave for the rest of dripfeed.
const RESERVED_FILES: u64 = 24;

pub struct System {
    spawner: Spawner,
    children: HashMap<ChildId, Handles>,
    /// The children whose first process has not exited.
    leaders: HashMap<Pid, ChildId>,
    /// `None` until the first job starts, which in a dry run is never.
    replies: Option<io::Result<ReplyFiles>>,
    open_pipes: u64,
    most_open_files: u64,
}

/// What is held of one child.
struct Handles {
    /// The process that dripfeed started, which leads a process group.
    leader: Pid,
    /// The `NAME=value` in the environment that only its descendants have.
    variable: Option<Vec<u8>>,
    /// Descendants in other process groups. They are remembered, as their parents may die first.
    strays: HashSet<Pid>,
    pipes: [Option<PipeReader>; 2],
    /// A worker's stdin. The reading end is kept to ask how much is unread.
    input: Option<(PipeReader, PipeWriter)>,
}

impl Handles {
    fn open_files(&self) -> u64 {
        (self.pipes.iter().flatten().count() + 2 * self.input.iter().len()) as u64
    }
}

impl System {
    pub fn new() -> Result<System> {
        os::adopt_orphans();
        Ok(System {
            spawner: Spawner::new(REPLY_VARIABLE).context("cannot prepare to run commands")?,
            children: HashMap::new(),
            leaders: HashMap::new(),
            replies: None,
            open_pipes: 0,
            most_open_files: spawn::allow_open_files(0),
        })
    }

    fn reply_path(&mut self, id: ChildId) -> Option<CString> {
        self.replies.take_if(|files| files.as_ref().is_ok_and(ReplyFiles::is_gone));
        let files = self.replies.get_or_insert_with(ReplyFiles::create).as_ref().inspect_err(|error| {
            let why = error.kind();
            notice::once(|| format!("jobs have nowhere to leave a server's reply ({why}); set TMPDIR to a writable directory"));
        });
        CString::new(files.ok()?.path(id.0).into_os_string().into_vec()).ok()
    }

    /// Raises the limit on open files only as far as needed, since jobs inherit it.
    fn has_files_for_a_job(&mut self) -> bool {
        let needed = self.open_pipes + 4 + RESERVED_FILES;
        if 2 * needed > self.most_open_files {
            self.most_open_files = spawn::allow_open_files(2 * needed);
        }
        needed <= self.most_open_files || self.open_pipes == 0
    }

    fn pipe(&self, id: ChildId, stream: Stream) -> Option<&PipeReader> {
        self.children.get(&id)?.pipes[stream as usize].as_ref()
    }

    fn input(&self, id: ChildId) -> Option<&(PipeReader, PipeWriter)> {
        self.children.get(&id)?.input.as_ref()
    }

    /// Finds the descendants that have left these children's process groups, in one scan.
    fn find_strays(&mut self, ids: &[ChildId]) {
        if !ids.is_empty() {
            let table = ProcessTable::read(REPLY_VARIABLE);
            for id in ids {
                let Some(child) = self.children.get_mut(id) else { continue };
                child.strays.extend(table.strays(child.leader, child.variable.as_deref()));
            }
        }
    }

    /// Whether any of the processes found so far is left.
    fn is_alive(&self, id: ChildId) -> bool {
        self.children.get(&id).is_some_and(|child| {
            process::test_kill_process_group(child.leader).is_ok()
                || child.strays.iter().any(|&stray| process::test_kill_process(stray).is_ok())
        })
    }
}

impl Processes for System {
    fn start(&mut self, _now: Time, launch: Launch) -> Result<(), StartError> {
        let Launch { id, mut invocation, captured, is_worker, .. } = launch;
        if !self.has_files_for_a_job() {
            return Err(StartError::Shortage(FILES));
        }
        let own_path = self.reply_path(id);
        let path = own_path.as_deref().unwrap_or(c"/dev/null");
        curl::add_header_dump(&mut invocation.arguments, path);
        let variable = [REPLY_VARIABLE.as_bytes(), b"=", path.to_bytes()].concat();
        let variable = CString::new(variable).unwrap_or_default();

        let stdin = invocation.stdin.as_deref().map(spawn::prefilled_input).transpose();
        let stdin = stdin.map_err(cannot_give_input)?;
        let input = is_worker.then(spawn::fed_input).transpose().map_err(cannot_give_input)?;
        let stdin = stdin.as_ref().map(AsFd::as_fd).or(input.as_ref().map(|it| it.0.as_fd()));
        let spawned = self.spawner.spawn(&invocation.arguments, &variable, stdin, captured);
        let spawn::Child { pid, pipes } =
            spawned.map_err(|error| cannot_start(invocation.arguments[0].as_bytes(), error))?;

        let variable = own_path.is_some().then(|| variable.into_bytes());
        self.leaders.insert(pid, id);
        let child = Handles { leader: pid, variable, strays: HashSet::new(), pipes, input };
        self.open_pipes += child.open_files();
        self.children.insert(id, child);
        Ok(())
    }

    /// Adopted orphans are reaped here too.
    fn next_exit(&mut self, _now: Time) -> Option<(ChildId, ExitStatus)> {
        loop {
            let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
            if let Some(id) = self.leaders.remove(&pid) {
                let by_signal = ExitStatus::Signal(status.terminating_signal().unwrap_or(0));
                return Some((id, status.exit_status().map_or(by_signal, ExitStatus::Code)));
            }
        }
    }

    fn is_readable(&self, id: ChildId, stream: Stream, ready: &Ready) -> bool {
        self.pipe(id, stream).is_some_and(|pipe| ready.has(pipe.as_fd()))
    }

    fn read(&mut self, id: ChildId, stream: Stream, buffer: &mut [u8]) -> io::Result<usize> {
        self.pipe(id, stream).map_or(Ok(0), |mut pipe| pipe.read(buffer))
    }

    fn waits_for_output<'a>(&'a self, id: ChildId, stream: Stream, waits: &mut Waits<'a>) {
        if let Some(pipe) = self.pipe(id, stream) {
            waits.readable(pipe.as_fd());
        }
    }

    fn write(&mut self, id: ChildId, bytes: &[u8]) -> usize {
        self.input(id).and_then(|(_, writer)| (&*writer).write(bytes).ok()).unwrap_or(0)
    }

    fn waits_for_room<'a>(&'a self, id: ChildId, waits: &mut Waits<'a>) {
        if let Some((_, writer)) = self.input(id) {
            waits.writable(writer.as_fd());
        }
    }

    fn unread_input(&self, id: ChildId) -> usize {
        let unread = self.input(id).and_then(|(reader, _)| rustix::io::ioctl_fionread(reader).ok());
        unread.unwrap_or(0) as usize
    }

    fn close_input(&mut self, id: ChildId) {
        if self.children.get_mut(&id).and_then(|child| child.input.take()).is_some() {
            self.open_pipes -= 2;
        }
    }

    fn signal(&mut self, ids: &[ChildId], signal: Signal) {
        self.find_strays(ids);
        for id in ids {
            let Some(child) = self.children.get_mut(id) else { continue };
            // A process that has already gone is no error.
            let _ = process::kill_process_group(child.leader, signal);
            child.strays.retain(|&stray| process::kill_process(stray, signal).is_ok());
        }
    }

    fn survivors(&mut self, ids: &[ChildId]) -> Vec<ChildId> {
        let seem_gone = Vec::from_iter(ids.iter().copied().filter(|&id| !self.is_alive(id)));
        self.find_strays(&seem_gone);
        ids.iter().copied().filter(|&id| self.is_alive(id)).collect()
    }

    fn take_reply(&mut self, id: ChildId) -> Reply {
        let Some(Ok(files)) = &self.replies else { return Reply::default() };
        files.take(id.0).map(|dump| Reply::parse(&dump, jiff::Timestamp::now())).unwrap_or_default()
    }

    fn forget(&mut self, id: ChildId) {
        if let Some(child) = self.children.remove(&id) {
            self.open_pipes -= child.open_files();
        }
    }
}

const FILES: &str = "open files (see `ulimit -Hn`)";

fn shortage(error: &io::Error) -> Option<StartError> {
    Some(StartError::Shortage(match Errno::from_io_error(error)? {
        Errno::MFILE | Errno::NFILE => FILES,
        Errno::AGAIN => "processes (see `ulimit -u`)",
        Errno::NOMEM => "memory",
        _ => return None,
    }))
}

fn cannot_give_input(error: io::Error) -> StartError {
    shortage(&error).unwrap_or_else(|| {
        let cure = "set TMPDIR to a directory with room";
        StartError::Fatal(anyhow!("cannot give a job its input: {error}; {cure}"))
    })
}

fn cannot_start(program: &[u8], error: io::Error) -> StartError {
    if let Some(shortage) = shortage(&error) {
        return shortage;
    }
    let (exit, cure) = match Errno::from_io_error(&error) {
        Some(Errno::TOOBIG) => return StartError::TooLong,
        Some(Errno::NOENT | Errno::NOTDIR) => {
            (Exit::NotFound, "not found; check its name and PATH")
        }
        Some(Errno::ACCESS) => {
            (Exit::CannotRun, "permission denied; it must be an executable file")
        }
        Some(Errno::NOEXEC) => (Exit::CannotRun, "it is not a program; a script needs a #! line"),
        _ => (Exit::CannotRun, &*error.to_string()),
    };
    StartError::Fatal(exit.because(format!("cannot run {}: {cure}", text::printable(program))))
}
