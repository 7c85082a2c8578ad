//! One attempt at a job, and the output that it has given so far.

use std::rc::Rc;

use super::fail_if::{FailIf, Search};
use super::job::{End, Job, Outcome};
use super::processes::Stream;
use super::reply::Reply;
use super::spool::{Spool, Spools};
use crate::sink::Receipt;
use crate::units::Time;

/// How captured output is kept and searched, which is the same for every attempt.
pub struct Capturing {
    pub spools: Rc<Spools>,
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
    pub job: Job,
    pub receipt: Receipt,
    started: Time,
    capturing: Rc<Capturing>,
    output: Output,
    search: Search,
    /// Why its output could not be kept, if so.
    pub overflow: Option<String>,
}

/// An attempt that is over. It is all that `Jobs` needs to know, however the attempt was run.
pub struct Attempted {
    pub job: Job,
    pub receipt: Receipt,
    pub outcome: Outcome,
    pub output: Output,
}

impl Attempt {
    pub fn new(job: Job, receipt: Receipt, started: Time, capturing: Rc<Capturing>) -> Attempt {
        let (output, search) = (Output::empty(&capturing.spools), Search::default());
        Attempt { job, receipt, started, capturing, output, search, overflow: None }
    }

    /// After an overflow nothing is kept, so that the disk has its room back at once.
    pub fn keep(&mut self, stream: Stream, mut bytes: &[u8]) {
        if self.overflow.is_some() {
            return;
        }
        let spool = match stream {
            Stream::Stderr => &mut self.output.stderr,
            Stream::Stdout => {
                self.capturing.fail_if.iter().for_each(|fail_if| self.search.push(fail_if, bytes));
                let room = self.capturing.most_stdout - self.output.stdout.len();
                bytes = &bytes[..room.min(bytes.len() as u64) as usize];
                &mut self.output.stdout
            }
        };
        if let Err(error) = spool.push(bytes) {
            spool.clear();
            self.overflow =
                Some(format!("{error}; make room, set TMPDIR, or have jobs write to files"));
        }
    }

    pub fn conclude(self, now: Time, end: End, reply: Reply) -> Attempted {
        let Attempt { job, receipt, started, capturing, output, search, overflow } = self;
        let end = overflow.map_or(end, End::Overflowed);
        let matches_fail_if = matches!(end, End::Exited(_) | End::Answered)
            && capturing.fail_if.as_ref().is_some_and(|it| search.finish(it));
        let outcome = Outcome { end, reply, matches_fail_if, length: now - started };
        Attempted { job, receipt, outcome, output }
    }
}
