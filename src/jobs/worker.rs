//! What is particular to `--workers`: a line goes in, and the next line out is its answer.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::attempt::Attempt;
use super::child::LOOK_GAP;
use super::job::{End, Job};
use super::processes::{ChildId, Processes, Stream};
use crate::limit::Late;
use crate::record::LONGEST_RECORD;
use crate::sink::{Event, Receipt};
use crate::units::Time;
use crate::{notice, text};

/// How long a worker has to exit once its stdin is closed, unless `--timeout` gives it longer.
pub const TIME_TO_EXIT: Duration = Duration::from_secs(10);
/// With no answer at all by then, the likely cause is a buffer.
const FIRST_ANSWER: Duration = Duration::from_secs(3);
/// This many workers in a row that end with no answer show a broken command.
const MOST_DEATHS: u32 = 10;

/// The conversation with one worker.
#[derive(Default)]
pub struct Worker {
    /// The record's line, and how much of it is in the worker's pipe or beyond.
    line: Vec<u8>,
    written: usize,
    answer: Answer,
    pub has_ever_answered: bool,
    /// Its stdin has been closed.
    pub is_dismissed: bool,
    /// Until it has read its first record: when that record was last charged.
    starting: Option<Time>,
}

#[derive(Default)]
enum Answer {
    #[default]
    NotDue,
    Awaited {
        length: usize,
    },
    Whole,
    /// It printed this, which answers no record.
    Unexpected(String),
}

impl Worker {
    /// Its first record is about to be written, and was charged as `receipt` says.
    pub fn new(receipt: Receipt) -> Worker {
        Worker { starting: Some(receipt.sent), ..Worker::default() }
    }

    pub fn next_look(&self) -> Time {
        self.starting.map_or(Time::NEVER, |charged| charged + LOOK_GAP)
    }

    /// A record that waits for a worker to start keeps its place in the quotas, and is charged to
    /// the rate again when it is read. Otherwise it would arrive on top of those sent since.
    pub fn charge_while_starting(
        &mut self,
        now: Time,
        Receipt { lane, cost, sent, .. }: Receipt,
        unread: impl FnOnce() -> usize,
    ) -> Option<Event> {
        let charged = self.starting?;
        let late = if !self.has_read_nothing(unread()) {
            self.starting = None;
            (charged > sent).then_some(Late { cost, age: now - sent, refills_bucket: true })?
        } else if now >= self.next_look() {
            self.starting = Some(now);
            Late { cost, age: now - charged, refills_bucket: false }
        } else {
            return None;
        };
        Some(Event::ReadLate { lane, late })
    }

    pub fn ask(&mut self, line: Vec<u8>) {
        (self.line, self.written, self.answer) = (line, 0, Answer::Awaited { length: 0 });
    }

    pub fn has_more_to_write(&self) -> bool {
        self.written < self.line.len()
    }

    pub fn write(&mut self, processes: &mut dyn Processes, id: ChildId) {
        if self.has_more_to_write() {
            self.written += processes.write(id, &self.line[self.written..]);
        }
    }

    /// Takes some of its stdout. A line is an answer only if it comes alone, and after the worker
    /// has read the record: `unread` gives how much of that is still in its pipe.
    pub fn hear(
        &mut self,
        bytes: &[u8],
        attempt: &mut Option<Attempt>,
        unread: impl FnOnce() -> usize,
    ) {
        let (Answer::Awaited { length }, Some(attempt)) = (&self.answer, attempt) else {
            return self.note_unexpected(bytes);
        };
        self.answer = match memchr::memchr(b'\n', bytes) {
            None if length + bytes.len() > LONGEST_RECORD => {
                let most = text::size(LONGEST_RECORD as u64);
                attempt.overflow = Some(format!("its answer passed {most} with no line break"));
                return;
            }
            None => Answer::Awaited { length: length + bytes.len() },
            Some(at) if at + 1 == bytes.len() && !self.has_more_to_write() && unread() == 0 => {
                Answer::Whole
            }
            Some(_) => return self.note_unexpected(bytes),
        };
        attempt.keep(Stream::Stdout, bytes);
    }

    fn note_unexpected(&mut self, bytes: &[u8]) {
        if !self.is_out_of_step() {
            self.answer = Answer::Unexpected(text::excerpt(bytes.trim_ascii_end()));
        }
    }

    pub fn has_answer(&self) -> bool {
        matches!(self.answer, Answer::Whole)
    }

    pub fn is_out_of_step(&self) -> bool {
        matches!(self.answer, Answer::Unexpected(_))
    }

    pub fn check_output(&self) -> Result<()> {
        let Answer::Unexpected(printed) = &self.answer else { return Ok(()) };
        bail!(
            "a worker printed more than one line for each record (at '{printed}'), so its earlier \
             answers, and any journal of them, may be wrong; have it print all else to stderr"
        )
    }

    /// One that is ready for its next record.
    pub fn after_answer() -> Worker {
        Worker { has_ever_answered: true, ..Worker::default() }
    }

    /// Whether it has read none of its record, of which `unread` bytes are in its pipe.
    pub fn has_read_nothing(&self, unread: usize) -> bool {
        unread == self.written
    }
}

/// Watches the workers as a whole, for signs that the command will never answer.
#[derive(Default)]
pub struct Health {
    pub first_start: Option<Time>,
    pub has_any_answer: bool,
    deaths: u32,
    /// The number of the last record that `--resume` has skipped.
    pub last_skipped: u64,
}

impl Health {
    /// Fails once the workers keep ending with no answer. Retries may outlast an outage, and what
    /// an earlier run left among its successes may well be bad records, so those do not count.
    pub fn judge(&mut self, job: &Job, end: &End, will_retry: bool) -> Result<()> {
        let is_new = job.tag.number > self.last_skipped;
        self.deaths += u32::from(match end {
            _ if self.first_start.is_none() => false,
            End::Answered => {
                (self.has_any_answer, self.deaths) = (true, 0);
                false
            }
            End::Unread(_) => !self.has_any_answer,
            End::Unanswered(_) => is_new && !(will_retry && self.has_any_answer),
            End::ClosedStdout | End::TimedOut | End::Overflowed(_) => is_new && !will_retry,
            _ => false,
        });
        ensure!(
            self.deaths < MOST_DEATHS,
            "{MOST_DEATHS} workers in a row ended with no answer (the last: {end}); a worker must \
             print and flush a line for each record, even a bad one, which --fail-if can then fail"
        );
        Ok(())
    }

    pub fn notice_time(&self, now: Time) -> Time {
        let due = self.first_start.filter(|_| !self.has_any_answer).map(|it| it + FIRST_ANSWER);
        due.filter(|&due| due > now).unwrap_or(Time::NEVER)
    }

    pub fn advance(&self, now: Time) {
        if !self.has_any_answer && self.first_start.is_some_and(|it| now - it >= FIRST_ANSWER) {
            notice::once(|| {
                "no worker has answered yet; if they are not just slow, they must flush each line, \
                 as with print(…, flush=True), jq --unbuffered or stdbuf -oL"
            });
        }
    }
}
