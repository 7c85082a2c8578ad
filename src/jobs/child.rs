//! A process that dripfeed has started: its output, its time limit and its end.
//!
//! An ordinary child makes one attempt, which ends when it does. A worker makes one after another.

use std::io::ErrorKind;
use std::time::Duration;

use super::attempt::Attempt;
use super::job::End;
use super::processes::{ChildId, ExitStatus, Processes, Stream};
use super::worker::Worker;
use crate::os::{Ready, Waits};
use crate::output::Screen;
use crate::units::Time;

/// How long processes have to end, before they are killed.
pub const GRACE: Duration = Duration::from_secs(2);

/// How often to look for what nothing announces: the end of a descendant, or a worker's first read.
pub const LOOK_GAP: Duration = Duration::from_millis(20);
/// Waking this long after a deadline shows that dripfeed itself was held up.
const HELD_UP: Duration = Duration::from_millis(250);
/// Enough reads to empty the widest pipe.
const READS_PER_TURN: usize = 16;

pub struct Child {
    pub id: ChildId,
    /// `None` only for a worker that is idle.
    pub attempt: Option<Attempt>,
    pub worker: Option<Worker>,
    pub exit: Option<ExitStatus>,
    /// Whether stdout, and stderr, are captured and not yet closed.
    is_open: [bool; 2],
    pub phase: Phase,
}

pub enum Phase {
    Untimed,
    /// It has this long, counted from the next turn of the loop. Starting many jobs takes time, and
    /// that time must not be theirs.
    Starting(Duration),
    Timed {
        deadline: Time,
        is_extended: bool,
    },
    /// Its processes have been signalled, and `is_over` once all are gone or have had KILL.
    Terminating {
        why: End,
        kill_at: Time,
        is_over: bool,
    },
}

/// Where a child's output comes from, and where stderr goes if it belongs to no attempt.
pub struct Pipes<'a> {
    pub processes: &'a mut dyn Processes,
    pub ready: &'a Ready,
    pub buffer: &'a mut [u8],
    pub screen: &'a Screen,
}

impl Child {
    pub fn new(id: ChildId, worker: Option<Worker>, captured: [bool; 2]) -> Child {
        Child { id, attempt: None, worker, exit: None, is_open: captured, phase: Phase::Untimed }
    }

    pub fn is_terminating(&self) -> bool {
        matches!(self.phase, Phase::Terminating { .. })
    }

    pub fn is_open(&self, stream: Stream) -> bool {
        self.is_open[stream as usize]
    }

    /// Whether it is a worker that could take a record.
    pub fn is_idle(&self) -> bool {
        self.attempt.is_none()
            && self.exit.is_none()
            && self.is_open(Stream::Stdout)
            && !self.is_terminating()
    }

    /// Such a worker can never answer, and is most likely on its way out.
    fn has_closed_stdout_early(&self) -> bool {
        !self.is_open(Stream::Stdout) && self.worker.as_ref().is_some_and(|it| !it.is_dismissed)
    }

    /// The streams that are worth reading. A worker's stderr is printed as it is read, so it waits
    /// until that is possible.
    pub fn streams(&self, may_print: bool) -> impl Iterator<Item = Stream> + use<> {
        let [stdout, stderr] = self.is_open;
        let stderr = stderr && (may_print || self.worker.is_none() || self.exit.is_some());
        stdout.then_some(Stream::Stdout).into_iter().chain(stderr.then_some(Stream::Stderr))
    }

    /// Reads `stream` as far as it can.
    pub fn read(&mut self, stream: Stream, Pipes { processes, ready, buffer, screen }: &mut Pipes) {
        // The last sleep may have ended before the process did.
        if self.exit.is_none() && !processes.is_readable(self.id, stream, ready) {
            return;
        }
        let is_terminating = self.is_terminating();
        for _ in 0..READS_PER_TURN {
            let bytes = match processes.read(self.id, stream, buffer) {
                Ok(length @ 1..) => &buffer[..length],
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => return self.note_closed(stream),
            };
            match (&mut self.worker, &mut self.attempt, stream) {
                (None, Some(attempt), _) => attempt.keep(stream, bytes),
                (Some(worker), attempt, Stream::Stdout) if !is_terminating => {
                    worker.hear(bytes, attempt, || processes.unread_input(self.id));
                    if worker.has_answer() && self.exit.is_none() {
                        return;
                    }
                }
                // An answer that comes too late is nobody's.
                (.., Stream::Stdout) => {}
                (.., Stream::Stderr) => screen.write(bytes),
            }
        }
    }

    fn note_closed(&mut self, stream: Stream) {
        self.is_open[stream as usize] = false;
        if stream == Stream::Stdout && self.has_closed_stdout_early() {
            self.limit_time(Some(GRACE));
        }
    }

    pub fn limit_time(&mut self, limit: Option<Duration>) {
        if !self.is_terminating() {
            self.phase = limit.map_or(Phase::Untimed, Phase::Starting);
        }
    }

    /// Why it must be terminated now, if it must.
    pub fn reason_to_end(&mut self, now: Time) -> Option<End> {
        if self.attempt.as_ref().is_some_and(|attempt| attempt.overflow.is_some())
            || self.worker.as_ref().is_some_and(Worker::is_out_of_step)
        {
            return Some(End::Interrupted);
        }
        self.phase = match self.phase {
            _ if self.end().is_some() => return None,
            Phase::Starting(length) => Phase::Timed { deadline: now + length, is_extended: false },
            // It may have been waiting for its output to be read, or have been held up too.
            Phase::Timed { deadline, is_extended: false } if now - deadline > HELD_UP => {
                Phase::Timed { deadline: now + (now - deadline).min(GRACE), is_extended: true }
            }
            Phase::Timed { deadline, .. } if now >= deadline => {
                let is_mute = self.has_closed_stdout_early();
                return Some(if is_mute { End::ClosedStdout } else { End::TimedOut });
            }
            _ => return None,
        };
        None
    }

    /// How the attempt ended; for an idle worker, how the process did. As with `$(…)`, an ordinary
    /// attempt lasts until its stdout is closed, so that no output is lost.
    pub fn end(&self) -> Option<End> {
        match (&self.phase, &self.worker) {
            (Phase::Terminating { why, is_over, .. }, _) => {
                (*is_over && self.exit.is_some()).then(|| why.clone())
            }
            (_, Some(worker)) if worker.has_answer() => Some(End::Answered),
            (_, Some(_)) => self.exit.map(End::Unanswered),
            (_, None) => self.exit.filter(|_| !self.is_open(Stream::Stdout)).map(End::Exited),
        }
    }

    pub fn waits(&self, now: Time, waits: &mut Waits) {
        waits.until(self.worker.as_ref().map_or(Time::NEVER, Worker::next_look));
        waits.until(match self.phase {
            _ if self.end().is_some() => now,
            Phase::Terminating { is_over: false, kill_at, .. } => kill_at.min(now + LOOK_GAP),
            Phase::Starting(_) => now,
            Phase::Timed { deadline, .. } => deadline,
            _ => Time::NEVER,
        });
    }
}
