//! Accounts for the records that a run had read, but not finished, when it ended.

use super::shutdown::Ending;
use crate::output::SideFile;
use crate::record::{Input, Records, Unread};
use crate::schedule::Scheduler;
use crate::sink::{Absorb, Sink};
use crate::units::{Cost, Time};
use crate::watch::Leftover;

/// Counts such records, and appends them to `--dropped` or `--failed`.
pub struct SetAside {
    dropped: Option<Destination>,
    failed: Option<Destination>,
    unsent: Cost,
    /// The part of `unsent` that had already been counted as passed.
    pub recalled: Cost,
    /// What was still in the input, but had been done by an earlier run.
    pub skipped: Cost,
    has_begun: bool,
    had_queue: bool,
    is_torn: bool,
    fragment_bytes: u64,
    unread: Unread,
}

struct Destination {
    file: SideFile,
    appended: Cost,
}

impl SetAside {
    /// Under `--repeat` there is always more input, so only what has begun is owed to anyone.
    pub fn gather(
        input: &mut Input,
        scheduler: &mut Scheduler,
        sink: &mut impl Sink,
        dropped: Option<SideFile>,
        repeats: bool,
        runs_jobs: bool,
    ) -> SetAside {
        let abandoned = sink.abandon();
        let destination = |file| Destination { file, appended: Cost::ZERO };
        let mut aside = SetAside {
            dropped: dropped.map(destination),
            failed: abandoned.file.map(destination),
            unsent: Cost::ZERO,
            recalled: Cost::ZERO,
            skipped: Cost::ZERO,
            has_begun: false,
            had_queue: !scheduler.is_empty(),
            is_torn: false,
            fragment_bytes: 0,
            unread: Unread::Nothing,
        };
        for unfinished in abandoned.unfinished {
            let records = scheduler.priced(unfinished.records.as_records());
            aside.recalled += records.cost;
            aside.is_torn |= unfinished.is_torn;
            if runs_jobs || !repeats {
                aside.add(records, runs_jobs);
            }
        }
        if repeats {
            return aside;
        }
        scheduler.waiting().for_each(|(records, tag)| aside.add(records, tag.is_retry()));
        input.stop();
        while let Some((records, tag)) = input.peek(Time::NEVER) {
            let cost = records.cost;
            if sink.absorb(records, tag, Absorb::AsDone) {
                aside.skipped += cost;
            } else {
                aside.add(scheduler.priced(records), false);
            }
            input.consume(Time::NEVER, cost);
        }
        (aside.fragment_bytes, aside.unread) = (input.fragment(), input.unread());
        aside
    }

    /// Whether any record is left undone, read or not.
    pub fn is_incomplete(&self) -> bool {
        !self.unsent.is_zero() || self.unread != Unread::Nothing
    }

    /// What to tell the user. Call this once the files have been written as far as they can be.
    pub fn describe(&self, ending: Ending, runs_jobs: bool, has_sent: bool) -> Option<Leftover> {
        let (mut saved, mut files) = (Cost::ZERO, Vec::new());
        for Destination { file, appended } in self.dropped.iter().chain(&self.failed) {
            // These records were the last to be appended, so they are the first to be missing.
            let written = *appended - file.unwritten();
            if written.bytes > 0 {
                saved += written;
                files.push(file.name().to_owned());
            }
        }
        let why = match ending {
            Ending::Drained => return None,
            Ending::Signal(_) => Some("interrupted"),
            Ending::TimeUp => Some("time is up"),
            Ending::TooManyFailures => Some("too many failures"),
            Ending::Error => {
                (has_sent || !files.is_empty() || self.fragment_bytes > 0).then_some("stopped")
            }
            // `| head` is an ordinary way to end a plain stream.
            Ending::ReaderGone => {
                (runs_jobs || self.had_queue || !files.is_empty()).then_some("the reader has gone")
            }
        };
        let SetAside { unsent, has_begun, fragment_bytes, is_torn, unread, .. } = *self;
        Some(Leftover { why, unsent, has_begun, saved, files, fragment_bytes, is_torn, unread })
    }

    /// A job that `has_begun` belongs with the failed ones, and the rest with the dropped. Either
    /// file will do for both.
    fn add(&mut self, records: Records, has_begun: bool) {
        self.unsent += records.cost;
        self.has_begun |= has_begun;
        let (dropped, failed) = (self.dropped.as_mut(), self.failed.as_mut());
        if let Some(to) = if has_begun { failed.or(dropped) } else { dropped.or(failed) } {
            to.file.append(records);
            to.appended += records.cost;
        }
    }
}
