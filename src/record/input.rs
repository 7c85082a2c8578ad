//! What the scheduler sees of the input: slices of records that are all to be treated alike.

use super::pattern::Pattern;
use super::records::{Framing, OwnedRecords, Records, Tag};
use super::source::{Reader, ReaderOptions, Supply};
use crate::counters::Counters;
use crate::limit::Items;
use crate::os::{Ready, Waits};
use crate::units::{Cost, Time};

pub struct InputOptions {
    pub reader: ReaderOptions,
    pub pass: Option<Pattern>,
    /// Records are numbered and offered one at a time, and blank lines are left out.
    pub for_jobs: bool,
}

pub struct Input {
    reader: Reader,
    pass: Option<Pattern>,
    for_jobs: bool,
    /// The slice at the front, once it has been looked at.
    head: Option<(Cost, Tag)>,
    numbered: u64,
    blank: Cost,
    error: Option<anyhow::Error>,
}

impl Input {
    pub fn new(supply: Box<dyn Supply>, options: InputOptions) -> Input {
        let InputOptions { reader, pass, for_jobs } = options;
        let reader = Reader::new(supply, reader);
        Input { reader, pass, for_jobs, head: None, numbered: 0, blank: Cost::ZERO, error: None }
    }

    /// Reads once, if more is needed.
    pub fn read(&mut self, now: Time, ready: &Ready) {
        if self.wants_more() {
            self.error = self.reader.fill(now, ready).err();
        }
    }

    /// The header of `--csv`, once. It is ready after the `read` that brought it, before `peek`
    /// offers any record.
    pub fn take_header(&mut self) -> Option<OwnedRecords> {
        None
    }

    /// The records that have arrived by `now`, or the first of them that are alike.
    pub fn peek(&mut self, _now: Time) -> Option<(Records<'_>, Tag)> {
        if self.head.is_none() {
            self.head = self.next_head();
        }
        self.head.map(|(cost, tag)| (self.reader.records().split(cost).0, tag))
    }

    /// Removes the leading part of what `peek` gave, which may be none of it.
    pub fn consume(&mut self, _now: Time, front: Cost) {
        self.reader.consume(front);
        self.head =
            self.head.map(|(cost, tag)| (cost - front, tag)).filter(|(cost, _)| !cost.is_zero());
    }

    /// Since when the records of `peek` have been ready, with no break before them. Only that earns
    /// credit.
    pub fn ready_since(&self) -> Time {
        self.reader.flowing_since()
    }

    /// Whether `peek` has nothing, but another `read` may bring records at once.
    pub fn is_refilling(&self) -> bool {
        self.wants_more() && !self.reader.is_idle()
    }

    /// Whether `peek` has nothing because the producer has nothing.
    pub fn is_idle(&self) -> bool {
        self.wants_more() && self.reader.is_idle()
    }

    /// Nothing more will be read, though `peek` may have more to give.
    pub fn has_ended(&self) -> bool {
        self.reader.has_ended()
    }

    pub fn is_exhausted(&self) -> bool {
        self.reader.has_ended() && self.reader.records().is_empty()
    }

    /// Call this before `waits`, on each turn after which `read` will be called.
    pub fn end_turn(&mut self, now: Time) {
        if self.wants_more() {
            self.reader.expect_more(now);
        }
    }

    /// Wakes the loop when `read` or `peek` has something new. It adds nothing while `peek` has
    /// records to give. Without `may_read`, only what has been read already counts.
    pub fn waits<'a>(&'a self, now: Time, may_read: bool, waits: &mut Waits<'a>) {
        if may_read && self.wants_more() {
            self.reader.waits(now, waits);
        }
    }

    /// Ends the input early. `peek` then gives, whatever the time, each whole record that was read.
    pub fn stop(&mut self) {
        self.reader.stop();
    }

    /// After an early end: the bytes that were read, but make no whole record.
    pub fn fragment(&self) -> u64 {
        self.reader.fragment()
    }

    /// After an early end: whether more was left to read.
    pub fn has_unread(&self) -> bool {
        self.reader.has_unread()
    }

    /// What ended the input, if it was an error. The loop asks once all before it has been sent.
    pub fn take_error(&mut self) -> Option<anyhow::Error> {
        self.error.take()
    }

    pub fn widen(&mut self) {
        self.reader.widen();
    }

    pub fn publish(&mut self, _now: Time, counters: &mut Counters) {
        counters.blank = self.blank;
        counters.notices.extend(self.reader.take_notice());
    }

    fn wants_more(&self) -> bool {
        !self.reader.has_ended() && self.reader.records().is_empty()
    }

    fn next_head(&mut self) -> Option<(Cost, Tag)> {
        if self.for_jobs {
            self.skip_blank_lines();
        }
        let all = Some(self.reader.records()).filter(|all| !all.is_empty())?;
        if self.pass.is_none() && !self.for_jobs {
            return Some((all.cost, Tag::default()));
        }
        let is_free =
            |record: &Records| self.pass.as_ref().is_some_and(|pass| pass.is_match(record.text()));
        let mut records = all.records();
        let first = records.next()?;
        let tag = Tag { is_free: is_free(&first), ..Tag::default() };
        if self.for_jobs {
            self.numbered += 1;
            return Some((first.cost, Tag { number: self.numbered, ..tag }));
        }
        let alike = records.take_while(|record| is_free(record) == tag.is_free);
        Some((alike.fold(first.cost, |sum, record| sum + record.cost), tag))
    }

    fn skip_blank_lines(&mut self) {
        let is_blank = |record: &Records| {
            record.framing == Framing::LINES && record.text().trim_ascii().is_empty()
        };
        let blank = self.reader.records().records().take_while(is_blank);
        let blank = blank.fold(Cost::ZERO, |sum, record| sum + record.cost);
        self.reader.consume(blank);
        self.blank += blank;
        if self.numbered == 0 && self.reader.passes() > 1 {
            // Repeating blank lines would never start a job.
            self.reader.stop();
        }
    }
}
