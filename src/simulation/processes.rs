//! Fake processes, so that the real `Jobs` runs on the simulation's clock.
//!
//! A script decides each attempt as it starts: how long it takes, how it exits, and what it prints
//! and replies. Its output is there to be read from the start, and closed when it exits. A worker
//! prints only when its time is up, and is then asked again unless its `Fate` is to exit.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use rustix::process::Signal;

use crate::jobs::{ChildId, ExitStatus, Launch, Processes, Reply, StartError, Stream};
use crate::os::{Ready, Waits};
use crate::units::Time;

/// What a pipe holds. A process with more than this unread cannot exit.
const PIPE: usize = 64 * 1024;

/// An attempt, as the script sees it.
#[derive(Clone, Debug)]
pub struct Start {
    pub at: Time,
    /// The number of its first record, or for a worker of the record that started it.
    pub number: u64,
    pub retries: u32,
    /// Those after the program's name, or the line that a worker is given.
    pub arguments: Vec<String>,
}

impl Start {
    /// The record, if it is the last argument.
    pub fn record(&self) -> &str {
        self.arguments.last().map_or("", String::as_str)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub length: Duration,
    pub exit_code: i32,
    /// Lost if it is not captured.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// As it would be written to `$DRIPFEED_REPLY`.
    pub reply: String,
    /// Only KILL ends it early.
    pub ignores_signals: bool,
    pub fate: Fate,
}

/// What a worker does once its time is up, and it has printed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    Stays,
    Exits,
    /// It has not even read the line.
    ExitsUnread,
}

impl Behaviour {
    pub fn new(length: Duration, succeeds: bool) -> Behaviour {
        Behaviour { length, exit_code: i32::from(!succeeds), ..Behaviour::default() }
    }

    pub fn printing(self, stdout: impl Into<Vec<u8>>) -> Behaviour {
        Behaviour { stdout: stdout.into(), ..self }
    }

    pub fn replying(self, reply: &str) -> Behaviour {
        Behaviour { reply: reply.into(), ..self }
    }
}

/// Every attempt that was started, in order.
pub type Starts = Rc<RefCell<Vec<Start>>>;

pub struct Scripted {
    script: Box<dyn FnMut(&Start) -> Behaviour>,
    starts: Starts,
    processes: BTreeMap<ChildId, Process>,
    most_running: usize,
    start_up: Duration,
    now: Time,
}

struct Process {
    exits_at: Time,
    status: ExitStatus,
    has_exited: bool,
    unread: [io::Cursor<Vec<u8>>; 2],
    behaviour: Behaviour,
    /// For a worker: how it was started, when it prints, and the length of its last line.
    start: Start,
    prints_at: Time,
    line_length: usize,
}

impl Process {
    fn unread(&self, stream: Stream) -> usize {
        let cursor = &self.unread[stream as usize];
        cursor.get_ref().len() - cursor.position() as usize
    }

    fn next_exit(&self) -> Time {
        let is_blocked = self.unread(Stream::Stdout).max(self.unread(Stream::Stderr)) > PIPE;
        if self.has_exited || is_blocked { Time::NEVER } else { self.exits_at }
    }
}

impl Scripted {
    pub fn new(script: impl FnMut(&Start) -> Behaviour + 'static) -> Scripted {
        Scripted {
            script: Box::new(script),
            starts: Starts::default(),
            processes: BTreeMap::new(),
            most_running: usize::MAX,
            start_up: Duration::ZERO,
            now: Time::START,
        }
    }

    /// One more is refused, as under `ulimit -u`.
    pub fn at_most(self, most_running: usize) -> Scripted {
        Scripted { most_running, ..self }
    }

    /// A worker takes this long before it reads.
    pub fn starting_in(self, start_up: Duration) -> Scripted {
        Scripted { start_up, ..self }
    }

    pub fn starts(&self) -> Starts {
        self.starts.clone()
    }

    fn decide(&mut self, start: &Start) -> Behaviour {
        self.starts.borrow_mut().push(start.clone());
        (self.script)(start)
    }
}

impl Processes for Scripted {
    fn start(&mut self, now: Time, launch: Launch) -> Result<(), StartError> {
        if self.processes.values().filter(|it| !it.has_exited).count() >= self.most_running {
            return Err(StartError::Shortage("processes"));
        }
        let arguments = launch.invocation.arguments[1..].iter();
        let start = Start {
            at: now,
            number: launch.tag.number,
            retries: launch.tag.retries,
            arguments: arguments.map(|word| word.to_string_lossy().into_owned()).collect(),
        };
        self.now = now;
        let mut behaviour =
            if launch.is_worker { Behaviour::default() } else { self.decide(&start) };
        let [stdout, stderr] = [&mut behaviour.stdout, &mut behaviour.stderr].map(std::mem::take);
        let captured = |index: usize, bytes| {
            io::Cursor::new(if launch.captured[index] { bytes } else { Vec::new() })
        };
        let process = Process {
            exits_at: if launch.is_worker { Time::NEVER } else { now + behaviour.length },
            status: ExitStatus::Code(behaviour.exit_code),
            has_exited: false,
            unread: [captured(0, stdout), captured(1, stderr)],
            behaviour,
            start,
            prints_at: Time::NEVER,
            line_length: 0,
        };
        self.processes.insert(launch.id, process);
        Ok(())
    }

    fn next_exit(&mut self, now: Time) -> Option<(ChildId, ExitStatus)> {
        self.now = now;
        for worker in self.processes.values_mut().filter(|it| it.prints_at <= now.min(it.exits_at))
        {
            worker.unread[0].get_mut().append(&mut worker.behaviour.stdout);
            worker.prints_at = Time::NEVER;
        }
        let (&id, process) = self.processes.iter_mut().find(|(_, it)| it.next_exit() <= now)?;
        process.has_exited = true;
        Some((id, process.status))
    }

    fn is_readable(&self, id: ChildId, stream: Stream, _: &Ready) -> bool {
        self.processes.get(&id).is_some_and(|it| it.has_exited || it.unread(stream) > 0)
    }

    fn read(&mut self, id: ChildId, stream: Stream, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(process) = self.processes.get_mut(&id) else { return Ok(0) };
        match io::Read::read(&mut process.unread[stream as usize], buffer)? {
            0 if !process.has_exited => Err(ErrorKind::WouldBlock.into()),
            length => Ok(length),
        }
    }

    fn waits_for_output<'a>(&'a self, id: ChildId, stream: Stream, waits: &mut Waits<'a>) {
        if self.is_readable(id, stream, &Ready::default()) {
            waits.until(self.now);
        }
    }

    fn waits_for_exits(&self, waits: &mut Waits) {
        for process in self.processes.values().filter(|it| !it.has_exited) {
            waits.until(process.next_exit().min(process.prints_at));
        }
    }

    fn write(&mut self, id: ChildId, line: &[u8]) -> usize {
        let arguments = vec![String::from_utf8_lossy(line).trim_end().to_owned()];
        let at = self.now.max(self.processes[&id].start.at + self.start_up);
        let start = Start { at, arguments, ..self.processes[&id].start };
        let behaviour = self.decide(&start);
        let worker = self.processes.get_mut(&id).unwrap();
        (worker.prints_at, worker.line_length) = (at + behaviour.length, line.len());
        if behaviour.fate != Fate::Stays {
            (worker.exits_at, worker.status) =
                (worker.prints_at, ExitStatus::Code(behaviour.exit_code));
        }
        worker.behaviour = behaviour;
        line.len()
    }

    fn waits_for_room<'a>(&'a self, _: ChildId, _: &mut Waits<'a>) {}

    fn unread_input(&self, id: ChildId) -> usize {
        let worker = &self.processes[&id];
        let is_starting = self.now < worker.start.at + self.start_up;
        if is_starting || worker.behaviour.fate == Fate::ExitsUnread {
            worker.line_length
        } else {
            0
        }
    }

    fn close_input(&mut self, id: ChildId) {
        self.processes.entry(id).and_modify(|worker| worker.exits_at = self.now);
    }

    fn signal(&mut self, ids: &[ChildId], signal: Signal) {
        let chosen = self.processes.iter_mut().filter(|(id, _)| ids.contains(id));
        for (_, process) in chosen {
            let is_fatal = !process.behaviour.ignores_signals
                && !matches!(signal, Signal::STOP | Signal::CONT);
            if !process.has_exited && (is_fatal || signal == Signal::KILL) {
                (process.exits_at, process.status) =
                    (self.now, ExitStatus::Signal(signal.as_raw()));
                for cursor in &mut process.unread {
                    let written = cursor.position() as usize + PIPE;
                    cursor.get_mut().truncate(written);
                }
            }
        }
    }

    fn survivors(&mut self, ids: &[ChildId]) -> Vec<ChildId> {
        let is_alive = |id: &&ChildId| self.processes.get(id).is_some_and(|it| !it.has_exited);
        ids.iter().filter(is_alive).copied().collect()
    }

    fn take_reply(&mut self, id: ChildId) -> Reply {
        let dump = self.processes.get(&id).map_or("", |process| &process.behaviour.reply);
        Reply::parse(dump.as_bytes(), jiff::Timestamp::UNIX_EPOCH)
    }

    fn forget(&mut self, id: ChildId) {
        self.processes.remove(&id);
    }
}
