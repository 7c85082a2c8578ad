//! What the scheduler sees of the input: slices of records that are due, and all to be treated alike.
//!
//! `Lookahead` finds the records and their times. Here they are tagged, and what is no record, such as
//! a header, is taken out.

use super::csv::Header;
use super::grouping::{Content, Grouping, Stretch};
use super::lookahead::Lookahead;
use super::pass::Pass;
use super::pattern::Pattern;
use super::records::{Framing, OwnedRecords, Records, Tag};
use super::replay::ReplayOptions;
use super::source::{ReaderOptions, Supply, Unread};
use super::stamp::LogTime;
use crate::counters::Counters;
use crate::limit::Items;
use crate::os::{Ready, Waits};
use crate::units::{Cost, Time};

pub struct InputOptions {
    pub reader: ReaderOptions,
    pub grouping: Grouping,
    pub replay: Option<ReplayOptions>,
    pub pass: Option<Pattern>,
    /// Records are numbered and offered one at a time, and blank lines are left out.
    pub for_jobs: bool,
}

pub struct Input {
    lookahead: Lookahead,
    pass: Option<Pass>,
    for_jobs: bool,
    /// The slice at the front, once it has been found to be due.
    head: Option<Head>,
    /// When to look again, if `peek` found that the next record is not due.
    next_due: Option<Time>,
    header: Option<OwnedRecords>,
    numbered: u64,
    blank: Cost,
    published_time: Option<LogTime>,
    error: Option<anyhow::Error>,
}

#[derive(Clone, Copy)]
struct Head {
    lines: Cost,
    is_group: bool,
    tag: Tag,
}

impl Input {
    pub fn new(supply: Box<dyn Supply>, options: InputOptions) -> Input {
        let InputOptions { reader, grouping, replay, pass, for_jobs } = options;
        Input {
            lookahead: Lookahead::new(supply, reader, grouping, replay),
            pass: pass.map(Pass::new),
            for_jobs,
            head: None,
            next_due: None,
            header: None,
            numbered: 0,
            blank: Cost::ZERO,
            published_time: None,
            error: None,
        }
    }

    /// Reads once, if more is needed.
    pub fn read(&mut self, now: Time, ready: &Ready) {
        if let Err(error) = self.lookahead.read(now, ready) {
            self.error = Some(error);
        }
        if self.head.is_none() {
            self.skip_non_records(now);
        }
    }

    /// The header of `--csv`, once. It is ready after the `read` that brought it, before `peek`
    /// offers any record.
    pub fn take_header(&mut self) -> Option<OwnedRecords> {
        self.header.take()
    }

    /// The columns of `--csv`, from when `take_header` has something to give.
    pub fn header(&self) -> Option<&Header> {
        self.lookahead.header()
    }

    /// The records that are due by `now`, or the first of them that are alike.
    #[inline]
    pub fn peek(&mut self, now: Time) -> Option<(Records<'_>, Tag)> {
        if self.head.is_none() {
            self.head = self.next_head(now);
        }
        let Head { lines, is_group, tag } = self.head?;
        Some((as_records(self.lookahead.lines(lines), is_group), tag))
    }

    /// Removes the leading part of what `peek` gave, which may be none of it.
    #[inline]
    pub fn consume(&mut self, now: Time, front: Cost) {
        let (Some(head), false) = (&mut self.head, front.is_zero()) else { return };
        let lines = if head.is_group { head.lines } else { front };
        head.lines -= lines;
        if head.lines.is_zero() {
            self.head = None;
        }
        self.remove(now, lines);
    }

    /// Since when the records of `peek` have been ready, with no break before them. Only that earns
    /// credit.
    pub fn ready_since(&self) -> Time {
        self.lookahead.ready_since()
    }

    /// Whether `peek` has nothing, but another `read` may bring records at once.
    pub fn is_refilling(&self) -> bool {
        self.lookahead.is_starved() && !self.lookahead.reader().is_idle()
    }

    /// Whether `peek` has nothing because the producer has nothing.
    pub fn is_idle(&self) -> bool {
        self.lookahead.is_starved() && self.lookahead.reader().is_idle()
    }

    /// Whether `peek` had nothing because the next record's stamp is still to come.
    pub fn is_early(&self) -> bool {
        self.next_due.is_some()
    }

    /// Nothing more will be read, though `peek` may have more to give.
    pub fn has_ended(&self) -> bool {
        self.lookahead.reader().has_ended()
    }

    pub fn is_exhausted(&self) -> bool {
        self.has_ended() && self.lookahead.front().is_none()
    }

    /// Call this before `waits`, on each turn after which `read` will be called.
    pub fn end_turn(&mut self, now: Time) {
        self.lookahead.end_turn(now);
    }

    /// Wakes the loop when `read` or `peek` has something new. It adds no deadline while `peek` has
    /// records to give. Without `may_read`, only what has been read already counts.
    pub fn waits<'a>(&'a self, now: Time, may_read: bool, waits: &mut Waits<'a>) {
        if may_read {
            self.lookahead.waits(now, waits);
        }
        if let Some(due) = self.next_due {
            waits.until(due);
        }
    }

    /// Ends the input early. `peek` then gives, whatever the time, each whole record that was read.
    pub fn stop(&mut self) {
        // Half an event must not be saved as a job to run, but in a log it is better kept than lost.
        self.lookahead.stop(!self.for_jobs);
        self.next_due = None;
    }

    /// After an early end: the bytes that were read, but make no whole record.
    pub fn fragment(&self) -> u64 {
        self.lookahead.fragment()
    }

    /// After an early end: the file, and the offset in it of the first byte that is in no record.
    pub fn stopped_at(&self) -> Option<(String, u64)> {
        self.lookahead.stopped_at()
    }

    /// After an early end: whether more was left to read.
    pub fn unread(&self) -> Unread {
        self.lookahead.unread()
    }

    /// What ended the input, if it was an error. The loop asks once all before it has been sent.
    pub fn take_error(&mut self) -> Option<anyhow::Error> {
        self.error.take()
    }

    pub fn widen(&mut self) {
        self.lookahead.widen();
    }

    pub fn publish(&mut self, now: Time, counters: &mut Counters) {
        counters.blank = self.blank;
        self.lookahead.take_notice().into_iter().for_each(crate::notice::post);
        let Some(replay) = self.lookahead.replay() else { return };
        let shown = counters.replay.get_or_insert_default();
        (shown.speed, shown.played) = (replay.speed(now), replay.played(now));
        if let Some(time) = replay.log_time()
            && self.published_time.replace(time) != Some(time)
        {
            shown.log_time = time.to_string();
        }
    }

    fn next_head(&mut self, now: Time) -> Option<Head> {
        self.next_due = None;
        self.skip_non_records(now);
        let Stretch { lines, content } = self.lookahead.front()?;
        let due = lines.least(self.lookahead.due(now));
        if due.is_zero() {
            self.next_due = self.lookahead.replay().and_then(|replay| replay.next_due());
            return None;
        }
        let is_group = content == Content::Group;
        let mut records = as_records(self.lookahead.lines(due), is_group);
        let mut tag = Tag::default();
        if self.for_jobs {
            self.numbered += 1;
            (records, tag.number) = (records.split(records.first()).0, self.numbered);
        }
        let mut alike = records.cost;
        if let Some(pass) = &mut self.pass {
            (alike, tag.is_free) = pass.alike(records);
        }
        Some(Head { lines: if is_group { due } else { alike }, is_group, tag })
    }

    #[inline]
    fn skip_non_records(&mut self, now: Time) {
        while let Some(stretch) = self.lookahead.front() {
            let lines = match stretch.content {
                Content::Header => {
                    self.header =
                        Some(as_records(self.lookahead.lines(stretch.lines), true).to_owned());
                    stretch.lines
                }
                Content::Surplus => stretch.lines,
                _ if !self.for_jobs => return,
                Content::EmptyRows => stretch.lines,
                Content::Records | Content::Group => leading_blanks(
                    as_records(
                        self.lookahead.lines(stretch.lines),
                        stretch.content == Content::Group,
                    ),
                    stretch,
                ),
            };
            if lines.is_zero() {
                return;
            }
            self.blank += lines;
            self.remove(now, lines);
            if self.numbered == 0 && self.for_jobs && self.lookahead.reader().passes() > 1 {
                // Repeating blank lines would never start a job.
                self.stop();
            }
        }
    }

    #[inline]
    fn remove(&mut self, now: Time, lines: Cost) {
        self.lookahead.remove(now, lines);
        if let Some(pass) = &mut self.pass {
            pass.consume(lines);
        }
    }
}

#[inline]
fn as_records(lines: Records<'_>, is_group: bool) -> Records<'_> {
    if is_group { Records::new(lines.bytes(), 1, Framing::Grouped) } else { lines }
}

/// The lines at the start of `stretch` that make blank records.
fn leading_blanks(lines: Records, stretch: Stretch) -> Cost {
    let is_blank = |record: &Records| record.text().trim_ascii().is_empty();
    match lines.framing {
        Framing::LINES => {
            lines.records().take_while(is_blank).fold(Cost::ZERO, |sum, line| sum + line.cost)
        }
        Framing::Grouped if is_blank(&lines) => stretch.lines,
        _ => Cost::ZERO,
    }
}
