//! One attempt at a job, from its start until its processes and its output have ended.

use std::io::ErrorKind;
use std::time::Duration;

use super::job::{End, Job};
use super::processes::{AttemptId, ExitStatus, Processes, Stream};
use super::spool::{Spool, Spooled};
use crate::os::{Ready, Waits};
use crate::sink::Receipt;
use crate::units::Time;

/// How long processes have to end, before they are killed.
pub const GRACE: Duration = Duration::from_secs(2);

/// Nothing announces the end of a process that is not dripfeed's child, so it is looked for.
const LOOK_GAP: Duration = Duration::from_millis(20);
/// Waking this long after a deadline shows that dripfeed itself was held up.
const HELD_UP: Duration = Duration::from_millis(250);
/// An attempt that is printed as it runs is read no further ahead than this.
const LIVE_READ_AHEAD: u64 = 256 * 1024;
/// Enough reads to empty the widest pipe.
const READS_PER_TURN: usize = 16;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// What is done with a job's stdout and stderr.
#[derive(Clone, Copy, Debug)]
pub struct Capturing {
    pub captured: [bool; 2],
    /// Any more of stdout is read and thrown away.
    pub most_stdout: u64,
}

pub struct Output {
    pub stdout: Spooled,
    pub stderr: Spooled,
}

impl Output {
    pub fn empty(spool: &Spool) -> Output {
        Output { stdout: spool.empty_output(), stderr: spool.empty_output() }
    }
}

/// Whether output is printed while the attempt runs, because the spool had no room for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Live {
    No,
    Stderr,
    /// Printed stdout cannot be taken back, so the job cannot be retried.
    Both,
}

pub struct Attempt {
    id: AttemptId,
    job: Job,
    receipt: Receipt,
    started: Time,
    captures: [Capture; 2],
    live: Live,
    exit: Option<ExitStatus>,
    timer: Timer,
    termination: Option<Termination>,
}

/// An attempt that is over.
pub struct Ended {
    pub job: Job,
    pub receipt: Receipt,
    pub started: Time,
    pub output: Output,
    pub live: Live,
}

struct Capture {
    kept: Spooled,
    is_open: bool,
    /// How much more is to be kept.
    room: u64,
}

#[derive(Clone, Copy)]
enum Timer {
    Off,
    /// It has this long, counted from the next turn of the loop. Starting many jobs takes time, and
    /// that time must not be theirs.
    Paused(Duration),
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

impl Attempt {
    pub fn new(
        id: AttemptId,
        (job, receipt): (Job, Receipt),
        now: Time,
        timeout: Option<Duration>,
        capturing: Capturing,
        spool: &Spool,
    ) -> Attempt {
        let capture = |stream: Stream, room| Capture {
            kept: spool.empty_output(),
            is_open: capturing.captured[stream as usize],
            room,
        };
        let captures =
            [capture(Stream::Stdout, capturing.most_stdout), capture(Stream::Stderr, u64::MAX)];
        Attempt {
            id,
            job,
            receipt,
            started: now,
            captures,
            live: Live::No,
            exit: None,
            timer: timeout.map_or(Timer::Off, Timer::Paused),
            termination: None,
        }
    }

    pub fn id(&self) -> AttemptId {
        self.id
    }

    pub fn number(&self) -> u64 {
        self.job.number()
    }

    pub fn captured_bytes(&self) -> u64 {
        self.captures.iter().map(|capture| capture.kept.len()).sum()
    }

    pub fn is_live(&self) -> bool {
        self.live != Live::No
    }

    /// Whether it has written more to stdout than a job that is about to end is likely to.
    pub fn is_pouring(&self) -> bool {
        self.live == Live::Both
            || self.captures[Stream::Stdout as usize].kept.len() >= LIVE_READ_AHEAD
    }

    pub fn is_terminating(&self) -> bool {
        self.termination.is_some()
    }

    /// A daemon that the job has started may hold stderr open.
    pub fn is_stderr_open(&self) -> bool {
        self.captures[Stream::Stderr as usize].is_open
    }

    pub fn note_exit(&mut self, status: ExitStatus) {
        self.exit = Some(status);
    }

    pub fn read(
        &mut self,
        processes: &mut dyn Processes,
        ready: &Ready,
        spool: &Spool,
        buffer: &mut [u8],
    ) {
        for stream in STREAMS {
            // The last sleep may have ended before the process did.
            if self.exit.is_none() && !processes.is_readable(self.id, stream, ready) {
                continue;
            }
            for _ in 0..READS_PER_TURN {
                if !self.may_read(stream, spool) {
                    break;
                }
                let capture = &mut self.captures[stream as usize];
                match processes.read(self.id, stream, buffer) {
                    Ok(length @ 1..) => capture.keep(&buffer[..length]),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Ok(0) | Err(_) => capture.is_open = false,
                }
            }
        }
    }

    pub fn go_live(&mut self) {
        self.live = Live::Stderr;
    }

    /// Whether `take_part` would give anything.
    pub fn has_part(&self) -> bool {
        let [stdout, stderr] = self.captures.each_ref().map(|capture| capture.kept.len());
        match self.live {
            Live::No => false,
            Live::Stderr => stderr > 0 || stdout >= LIVE_READ_AHEAD,
            Live::Both => stderr > 0 || stdout > 0,
        }
    }

    /// What a live attempt can print now. A small stdout is held back, so that a retry stays possible.
    pub fn take_part(&mut self, spool: &Spool) -> Output {
        let [stdout, stderr] = &mut self.captures;
        if stdout.kept.len() >= LIVE_READ_AHEAD {
            self.live = Live::Both;
        }
        let stdout =
            if self.live == Live::Both { stdout.kept.take() } else { spool.empty_output() };
        Output { stdout, stderr: stderr.kept.take() }
    }

    /// Whether its time has just run out. Time in which dripfeed kept it waiting does not count.
    pub fn is_overdue(&mut self, now: Time, spool: &Spool) -> bool {
        let is_held = self.is_held(spool);
        self.timer = match self.timer {
            _ if self.is_terminating() || self.end(spool).is_some() => return false,
            Timer::Paused(left) if !is_held => {
                Timer::Running { deadline: now + left, is_extended: false }
            }
            Timer::Running { deadline, .. } if is_held => Timer::Paused(deadline - now),
            // It may have been waiting for its output to be read, or have been held up too.
            Timer::Running { deadline, is_extended: false } if now - deadline > HELD_UP => {
                Timer::Running { deadline: now + (now - deadline).min(GRACE), is_extended: true }
            }
            Timer::Running { deadline, .. } => return now >= deadline,
            timer => timer,
        };
        false
    }

    pub fn extend_time(&mut self, extra: Duration) {
        if let Timer::Running { deadline, .. } = &mut self.timer {
            *deadline = *deadline + extra;
        }
    }

    /// The caller sends the signal.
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

    /// As with `$(…)`, an attempt lasts until its stdout is closed, so that no output is lost.
    pub fn end(&self, spool: &Spool) -> Option<End> {
        let exit = self.exit?;
        if let Some(termination) = &self.termination {
            return termination.is_over.then(|| termination.why.clone());
        }
        let has_unread_stderr = self.is_stderr_open() && !self.may_read(Stream::Stderr, spool);
        let is_open = self.captures[Stream::Stdout as usize].is_open;
        (!is_open && !has_unread_stderr).then_some(End::Exited(exit))
    }

    pub fn into_ended(self) -> Ended {
        let Attempt { job, receipt, started, live, captures: [stdout, stderr], .. } = self;
        let output = Output { stdout: stdout.kept, stderr: stderr.kept };
        Ended { job, receipt, started, output, live }
    }

    pub fn waits<'a>(
        &self,
        now: Time,
        processes: &'a dyn Processes,
        spool: &Spool,
        waits: &mut Waits<'a>,
    ) {
        for stream in STREAMS.into_iter().filter(|&stream| self.may_read(stream, spool)) {
            processes.waits_for_output(self.id, stream, waits);
        }
        waits.until(match (&self.termination, self.timer) {
            _ if self.end(spool).is_some() => now,
            (Some(Termination { is_over: false, kill_at, .. }), _) => {
                (*kill_at).min(now + LOOK_GAP)
            }
            (None, Timer::Paused(_)) if !self.is_held(spool) => now,
            (None, Timer::Running { deadline, .. }) => deadline,
            _ => Time::NEVER,
        });
    }

    /// It may be unable to write, because the outputs of jobs have filled the spool.
    fn is_held(&self, spool: &Spool) -> bool {
        !self.is_live() && spool.is_full()
    }

    fn may_read(&self, stream: Stream, spool: &Spool) -> bool {
        let capture = &self.captures[stream as usize];
        let is_far_ahead = self.is_live() && capture.kept.len() >= LIVE_READ_AHEAD;
        capture.is_open && !self.is_held(spool) && !is_far_ahead
    }
}

impl Capture {
    fn keep(&mut self, bytes: &[u8]) {
        let length = self.room.min(bytes.len() as u64);
        self.room -= length;
        self.kept.push(&bytes[..length as usize]);
    }
}
