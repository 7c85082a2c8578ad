//! A process that dripfeed has started: its output, its time limit and its end.
//!
//! An ordinary child makes one attempt, which ends when it does. A worker makes one after another.

use std::io::ErrorKind;
use std::time::Duration;

use super::attempt::{Attempt, Capturing};
use super::job::End;
use super::processes::{ChildId, ExitStatus, Processes, Stream};
use super::worker::Worker;
use crate::os::{Ready, Waits};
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
    timer: Timer,
    termination: Option<Termination>,
}

#[derive(Clone, Copy)]
enum Timer {
    Off,
    /// It has this long, counted from the next turn of the loop. Starting many jobs takes time, and
    /// that time must not be theirs.
    Starting(Duration),
    Running {
        deadline: Time,
        is_extended: bool,
    },
}

/// The processes have been asked to end.
struct Termination {
    why: End,
    kill_at: Time,
    is_over: bool,
}

impl Child {
    pub fn new(id: ChildId, worker: Option<Worker>, captured: [bool; 2]) -> Child {
        let (attempt, exit, termination) = (None, None, None);
        Child { id, attempt, worker, exit, is_open: captured, timer: Timer::Off, termination }
    }

    pub fn is_terminating(&self) -> bool {
        self.termination.is_some()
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

    pub fn has_overflowed(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.overflow.is_some())
    }

    /// Reads `stream` as far as it can. A worker's stderr belongs to no attempt, and goes to `print`.
    pub fn read(
        &mut self,
        stream: Stream,
        (processes, ready): (&mut dyn Processes, &Ready),
        (buffer, capturing): (&mut [u8], &Capturing),
        print: &dyn Fn(&[u8]),
    ) {
        // The last sleep may have ended before the process did.
        if !self.is_open(stream)
            || self.exit.is_none() && !processes.is_readable(self.id, stream, ready)
        {
            return;
        }
        for _ in 0..READS_PER_TURN {
            let bytes = match processes.read(self.id, stream, buffer) {
                Ok(length @ 1..) => &buffer[..length],
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => return self.note_closed(stream),
            };
            match (&mut self.worker, &mut self.attempt, stream) {
                (Some(_), _, Stream::Stderr) => print(bytes),
                // An answer that comes too late is nobody's.
                (Some(_), _, _) if self.termination.is_some() => {}
                (Some(worker), attempt, _) => {
                    worker.hear(bytes, attempt, capturing, || processes.unread_input(self.id));
                    if worker.has_answer() && self.exit.is_none() {
                        return;
                    }
                }
                (None, attempt, _) => {
                    attempt.iter_mut().for_each(|attempt| attempt.keep(stream, bytes, capturing))
                }
            }
        }
    }

    fn note_closed(&mut self, stream: Stream) {
        self.is_open[stream as usize] = false;
        // Such a worker can never answer, and is most likely on its way out.
        if stream == Stream::Stdout && self.worker.as_ref().is_some_and(|it| !it.is_dismissed) {
            self.limit_time(Some(GRACE));
        }
    }

    pub fn limit_time(&mut self, limit: Option<Duration>) {
        self.timer = limit.map_or(Timer::Off, Timer::Starting);
    }

    /// Whether its time has run out.
    pub fn is_overdue(&mut self, now: Time) -> bool {
        self.timer = match self.timer {
            _ if self.is_terminating() || self.end().is_some() => return false,
            Timer::Starting(length) => {
                Timer::Running { deadline: now + length, is_extended: false }
            }
            // It may have been waiting for its output to be read, or have been held up too.
            Timer::Running { deadline, is_extended: false } if now - deadline > HELD_UP => {
                Timer::Running { deadline: now + (now - deadline).min(GRACE), is_extended: true }
            }
            Timer::Running { deadline, .. } => return now >= deadline,
            Timer::Off => Timer::Off,
        };
        false
    }

    pub fn extend_time(&mut self, extra: Duration) {
        if let Timer::Running { deadline, .. } = &mut self.timer {
            *deadline = *deadline + extra;
        }
    }

    /// Notes that the caller is signalling its processes, and why.
    pub fn begin_termination(&mut self, now: Time, why: End) {
        self.termination = Some(Termination { why, kill_at: now + GRACE, is_over: false });
    }

    pub fn is_due_to_be_killed(&self, now: Time) -> bool {
        self.termination.as_ref().is_some_and(|it| !it.is_over && now >= it.kill_at)
    }

    /// It is being ended and its first process has gone, but others may be left.
    pub fn awaits_descendants(&self) -> bool {
        self.exit.is_some() && self.termination.as_ref().is_some_and(|it| !it.is_over)
    }

    pub fn finish_termination(&mut self) {
        self.termination.iter_mut().for_each(|termination| termination.is_over = true);
    }

    /// How the attempt ended; for an idle worker, how the process did. As with `$(…)`, an ordinary
    /// attempt lasts until its stdout is closed, so that no output is lost.
    pub fn end(&self) -> Option<End> {
        match (&self.termination, &self.worker) {
            (Some(it), _) => self.exit.filter(|_| it.is_over).map(|_| it.why.clone()),
            (None, Some(worker)) if worker.has_answer() => Some(End::Answered),
            (None, Some(_)) => self.exit.map(End::Unanswered),
            (None, None) => self.exit.filter(|_| !self.is_open(Stream::Stdout)).map(End::Exited),
        }
    }

    pub fn waits(&self, now: Time, waits: &mut Waits) {
        waits.until(self.worker.as_ref().map_or(Time::NEVER, Worker::next_look));
        waits.until(match (&self.termination, self.timer) {
            _ if self.end().is_some() => now,
            (Some(Termination { is_over: false, kill_at, .. }), _) => {
                (*kill_at).min(now + LOOK_GAP)
            }
            (None, Timer::Starting(_)) => now,
            (None, Timer::Running { deadline, .. }) => deadline,
            _ => Time::NEVER,
        });
    }
}
