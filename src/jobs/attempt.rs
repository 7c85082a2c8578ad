//! One attempt at a job, from its start until its processes and its output have ended.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use super::fail_if::{FailIf, Search};
use super::job::{End, Job, Outcome};
use super::processes::{AttemptId, ExitStatus, Processes, Stream};
use super::reply::Reply;
use super::spool::{Spool, Spools};
use crate::os::{Ready, Waits};
use crate::sink::Receipt;
use crate::units::Time;

/// How long processes have to end, before they are killed.
pub const GRACE: Duration = Duration::from_secs(2);

/// Nothing announces the end of a process that is not dripfeed's child, so it is looked for.
const LOOK_GAP: Duration = Duration::from_millis(20);
/// Waking this long after a deadline shows that dripfeed itself was held up.
const HELD_UP: Duration = Duration::from_millis(250);
/// Enough reads to empty the widest pipe.
const READS_PER_TURN: usize = 16;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// What is done with a job's stdout and stderr.
#[derive(Clone, Debug)]
pub struct Capturing {
    pub captured: [bool; 2],
    /// Any more of stdout is read and thrown away.
    pub most_stdout: u64,
    pub fail_if: Option<FailIf>,
}

pub struct Output {
    pub stdout: Spool,
    pub stderr: Spool,
}

impl Output {
    pub fn empty(spools: &Rc<Spools>) -> Output {
        Output { stdout: spools.empty(), stderr: spools.empty() }
    }
}

pub struct Attempt {
    id: AttemptId,
    job: Job,
    receipt: Receipt,
    started: Time,
    captures: [Capture; 2],
    search: Search,
    /// Why its output could not be kept, if so.
    overflow: Option<String>,
    exit: Option<ExitStatus>,
    timer: Timer,
    termination: Option<Termination>,
}

/// An attempt that is over. It is all that `Jobs` needs to know, however the attempt was run.
pub struct Attempted {
    pub job: Job,
    pub receipt: Receipt,
    pub outcome: Outcome,
    pub output: Output,
}

struct Capture {
    kept: Spool,
    is_open: bool,
    /// How much more is to be kept.
    room: u64,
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

impl Attempt {
    pub fn new(
        id: AttemptId,
        (job, receipt): (Job, Receipt),
        now: Time,
        timeout: Option<Duration>,
        capturing: &Capturing,
        spools: &Rc<Spools>,
    ) -> Attempt {
        let capture = |stream: Stream, room| Capture {
            kept: spools.empty(),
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
            search: Search::default(),
            overflow: None,
            exit: None,
            timer: timeout.map_or(Timer::Off, Timer::Starting),
            termination: None,
        }
    }

    pub fn id(&self) -> AttemptId {
        self.id
    }

    pub fn number(&self) -> u64 {
        self.job.number()
    }

    pub fn has_overflowed(&self) -> bool {
        self.overflow.is_some()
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
        buffer: &mut [u8],
        fail_if: Option<&FailIf>,
    ) {
        for stream in STREAMS {
            // The last sleep may have ended before the process did.
            if self.exit.is_none() && !processes.is_readable(self.id, stream, ready) {
                continue;
            }
            for _ in 0..READS_PER_TURN {
                let capture = &mut self.captures[stream as usize];
                if !capture.is_open {
                    break;
                }
                match processes.read(self.id, stream, buffer) {
                    Ok(length @ 1..) => {
                        if let (Stream::Stdout, Some(fail_if)) = (stream, fail_if) {
                            self.search.push(fail_if, &buffer[..length]);
                        }
                        if let Err(error) = capture.keep(&buffer[..length]) {
                            self.overflow = Some(error.to_string());
                        }
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Ok(0) | Err(_) => capture.is_open = false,
                }
            }
        }
    }

    /// Whether its `--timeout` has run out.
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

    /// As with `$(…)`, an attempt lasts until its stdout is closed, so that no output is lost.
    pub fn end(&self) -> Option<End> {
        let exit = self.exit?;
        match &self.termination {
            Some(termination) => termination.is_over.then(|| termination.why.clone()),
            None => (!self.captures[Stream::Stdout as usize].is_open).then_some(End::Exited(exit)),
        }
    }

    pub fn into_job(self) -> Job {
        self.job
    }

    pub fn conclude(
        self,
        now: Time,
        end: End,
        reply: Reply,
        fail_if: Option<&FailIf>,
    ) -> Attempted {
        let Attempt { job, receipt, started, overflow, search, captures: [stdout, stderr], .. } =
            self;
        let end = overflow.map_or(end, End::Overflowed);
        let matches_fail_if =
            matches!(end, End::Exited(_)) && fail_if.is_some_and(|it| search.finish(it));
        let outcome = Outcome { end, reply, matches_fail_if, length: now - started };
        Attempted {
            job,
            receipt,
            outcome,
            output: Output { stdout: stdout.kept, stderr: stderr.kept },
        }
    }

    pub fn waits<'a>(&self, now: Time, processes: &'a dyn Processes, waits: &mut Waits<'a>) {
        for stream in STREAMS.into_iter().filter(|&stream| self.captures[stream as usize].is_open) {
            processes.waits_for_output(self.id, stream, waits);
        }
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

impl Capture {
    /// After a failure nothing is kept, so that the disk has its room back at once.
    fn keep(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.room.min(bytes.len() as u64);
        self.room -= length;
        self.kept.push(&bytes[..length as usize]).inspect_err(|_| {
            self.room = 0;
            self.kept.clear();
        })
    }
}
