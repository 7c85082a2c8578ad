//! A job, which is the records that one command is run for, and how an attempt at it can end.

use std::fmt;
use std::time::Duration;

use super::processes::ExitStatus;
use super::reply::{Reply, Wait};
use crate::record::{OwnedRecords, Records, Restamper, Tag};
use crate::template::Numbered;
use crate::text;

pub const MATCHES_FAIL_IF: &str = "stdout matches --fail-if";

pub struct Record {
    /// Its place in the input, from 1.
    pub number: u64,
    pub data: OwnedRecords,
}

impl Record {
    pub fn text(&self) -> &[u8] {
        self.data.as_records().text()
    }
}

/// One record, or under `--batch` several. It is never empty.
pub struct Job {
    pub records: Vec<Record>,
    /// That of the first record, whose number also names the job.
    pub tag: Tag,
}

impl Job {
    pub fn new(record: Records, tag: Tag) -> Job {
        Job { records: vec![Record { number: tag.number, data: record.to_owned() }], tag }
    }

    pub fn add(&mut self, record: Records, number: u64) {
        self.records.push(Record { number, data: record.to_owned() });
    }

    pub fn numbered(&self) -> Vec<Numbered<'_>> {
        let records = self.records.iter();
        records.map(|record| Numbered { number: record.number, text: record.text() }).collect()
    }

    /// A copy for one attempt. The job keeps its records as they were read.
    pub fn restamped(&self, restamper: &Restamper) -> Job {
        let restamp = |Record { number, data }: &Record| {
            let (old, mut new) = (data.as_records(), Vec::new());
            restamper.append(old, &mut new);
            Record { number: *number, data: Records::new(&new, 1, old.framing).to_owned() }
        };
        Job { records: self.records.iter().map(restamp).collect(), tag: self.tag }
    }

    /// Roughly what it takes in memory.
    pub fn size(&self) -> usize {
        let size = |record: &Record| size_of::<Record>() + record.data.as_records().bytes().len();
        self.records.iter().map(size).sum()
    }

    /// The message for a job that has failed for good.
    pub fn complaint(&self, outcome: &Outcome) -> String {
        let attempts = match self.tag.retries {
            0 => String::new(),
            retries => format!(" after {} attempts", u64::from(retries) + 1),
        };
        let others = match self.records.len() - 1 {
            0 => String::new(),
            others => format!(" and {}", text::count(others as u64, "more record")),
        };
        let first = text::excerpt(self.records[0].text());
        format!("job failed{attempts} ({outcome}): {first}{others}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Exited(ExitStatus),
    /// A worker printed its line.
    Answered,
    /// A worker exited first.
    Unanswered(ExitStatus),
    /// A worker exited without reading the record, which has therefore not been tried.
    Unread(ExitStatus),
    /// A worker could never answer, so it was stopped.
    ClosedStdout,
    TimedOut,
    /// dripfeed was stopped. Even with status 0, a job that was told to stop may not have done its
    /// work.
    Interrupted,
    /// Its output could not be kept, for this reason, so it was stopped.
    Overflowed(String),
    /// No command could be made of the record, for this reason.
    Unusable(String),
}

/// What came of one attempt.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub end: End,
    pub reply: Reply,
    pub matches_fail_if: bool,
    pub length: Duration,
}

impl Outcome {
    pub fn of(end: End) -> Outcome {
        Outcome { end, reply: Reply::default(), matches_fail_if: false, length: Duration::ZERO }
    }

    /// The one test of success, which retries, results and the journal all go by.
    ///
    /// Without `-f`, curl exits with 0 even when the server has refused to do anything. A
    /// worker has no status, so its reply decides.
    pub fn is_success(&self) -> bool {
        !self.matches_fail_if
            && match self.end {
                End::Exited(ExitStatus::Code(0)) => self.reply.status != Some(429),
                End::Answered => self.reply.error_status().is_none() && !self.only_asks_to_wait(),
                _ => false,
            }
    }

    fn only_asks_to_wait(&self) -> bool {
        self.end == End::Answered && self.reply.status.is_none() && self.wait().is_some()
    }

    /// The wait that the server asked for.
    pub fn wait(&self) -> Option<Wait> {
        self.reply.wait(self.reply.error_status().is_some() || self.matches_fail_if)
    }

    /// Whether the server turned the call away, as opposed to failing at it.
    pub fn is_refusal(&self) -> bool {
        matches!(self.reply.status, Some(403 | 429 | 503))
            || self.matches_fail_if
            || !self.is_success() && self.wait().is_some()
    }

    /// As a shell would give it, if the job ended by itself.
    pub fn exit_code(&self) -> Option<i32> {
        match self.end {
            End::Answered => Some(0),
            End::Exited(status) | End::Unanswered(status) => Some(match status {
                ExitStatus::Code(code) => code,
                ExitStatus::Signal(signal) => 128 + signal,
            }),
            _ => None,
        }
    }

    /// Whether its output may stop in the middle of something.
    pub fn is_cut_short(&self) -> bool {
        !matches!(self.end, End::Exited(ExitStatus::Code(_)) | End::Answered)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let reasons = [
            self.reply.error_status().map(|status| format!("HTTP {status}")),
            self.only_asks_to_wait().then(|| "told to wait".to_owned()),
            (!matches!(self.end, End::Exited(ExitStatus::Code(0)) | End::Answered))
                .then(|| self.end.to_string()),
            self.matches_fail_if.then(|| MATCHES_FAIL_IF.to_owned()),
        ];
        formatter.write_str(&Vec::from_iter(reasons.into_iter().flatten()).join(", "))
    }
}

impl fmt::Display for End {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            End::Exited(status) => status.fmt(formatter),
            End::Answered => formatter.write_str("answered"),
            End::Unanswered(status) => write!(formatter, "{status} with no answer"),
            End::Unread(status) => write!(formatter, "{status} before reading"),
            End::ClosedStdout => formatter.write_str("the worker closed its stdout"),
            End::TimedOut => formatter.write_str("timed out"),
            End::Interrupted => formatter.write_str("interrupted"),
            End::Overflowed(reason) | End::Unusable(reason) => formatter.write_str(reason),
        }
    }
}
