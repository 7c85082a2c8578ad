//! What the scheduler sees of the input: slices of records that are due, and all to be treated alike.
//!
//! `read` has the `Source` fill the `Buffer`, and shows the new lines to the `Grouper` and to any
//! `Replay`. Those two keep only sizes and times. `peek` then offers the records where they lie.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::buffer::Buffer;
use super::csv::Header;
use super::grouping::{Content, Following, Grouper, Grouping, Stretch};
use super::pass::Pass;
use super::pattern::Pattern;
use super::records::{Framing, Records, Tag};
use super::replay::{Replay, ReplayOptions};
use super::source::{Boundary, ReadOptions, Source, Supply, Unread};
use crate::counters::Counters;
use crate::limit::Items;
use crate::os::{Ready, Waits};
use crate::units::{Cost, Time};

/// An event ends where the next starts, and a second of a log where the next second does. After
/// this long with no input, the lines that wait to see that go without it.
const QUIET: Duration = Duration::from_millis(50);

pub struct InputOptions {
    pub source: ReadOptions,
    pub grouping: Grouping,
    pub replay: Option<ReplayOptions>,
    pub pass: Option<Pattern>,
    /// Records go to a pipe in whole slices, so at top speed it can be given the buffer's pages.
    pub feeds_pipe: bool,
}

pub struct Input {
    source: Source,
    buffer: Buffer,
    grouper: Grouper,
    replay: Option<Box<Replay>>,
    pass: Option<Pass>,
    feeds_pipe: bool,
    /// The slice at the front, once it has been found to be due.
    head: Option<Head>,
    /// When to look again, if `peek` found that the next record is not due.
    next_due: Option<Time>,
    /// Since when there have been records to offer, due or not.
    arrived: Time,
    /// When the wait for the producer will have lasted for `QUIET`.
    quiet_at: Option<Time>,
    /// When the last sleep that watched the producer began.
    watched_from: Time,
    /// How many passes of `--repeat` had been read when there last was a record.
    passes_at_last_record: u64,
    has_new_header: bool,
    /// The run has ended early, so stamps no longer count.
    is_stopped: bool,
    /// The lines that are in no record could not be made sense of. To the user they are unread input.
    has_refused: bool,
    numbered: u64,
    blank: Cost,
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
        let InputOptions { source: reading, grouping, replay, pass, feeds_pipe } = options;
        let stops_at_file_ends = replay.is_some() || !matches!(grouping, Grouping::None);
        let source = Source::new(supply, reading, stops_at_file_ends);
        let mut grouper = Grouper::new(grouping);
        grouper.start_file(|| source.supply.name());
        Input {
            source,
            buffer: Buffer::new(reading.framing),
            grouper,
            replay: replay.map(|options| Box::new(Replay::new(options))),
            pass: pass.map(Pass::new),
            feeds_pipe,
            head: None,
            next_due: None,
            arrived: Time::START,
            quiet_at: None,
            watched_from: Time::START,
            passes_at_last_record: 0,
            has_new_header: false,
            is_stopped: false,
            has_refused: false,
            numbered: 0,
            blank: Cost::ZERO,
            error: None,
        }
    }

    /// Tells `--restamp` the time that the records of this turn are to get.
    pub fn set_time(&self, now: Time, wall: SystemTime) {
        self.replay.iter().for_each(|replay| replay.set_time(now, wall));
    }

    /// Reads once, if more is needed.
    pub fn read(&mut self, now: Time, ready: &Ready) {
        if !self.wants_more() {
            self.source.note_close(&self.buffer, ready);
            self.quiet_at = None;
        } else if let Err(error) = self.read_more(now, ready) {
            self.error = Some(error);
        }
        if self.head.is_none() {
            self.skip_non_records(now);
        }
        if self.grouper.front().is_some() {
            self.passes_at_last_record = self.source.passes;
        } else if self.source.passes > self.passes_at_last_record + 1 {
            // A whole pass had no record, so repeating it would only spin.
            self.stop();
        }
    }

    /// The header of `--csv`, once. It is ready after the `read` that brought it, before `peek`
    /// offers any record.
    pub fn take_header(&mut self) -> Option<&Header> {
        self.grouper.header().filter(|_| std::mem::take(&mut self.has_new_header))
    }

    /// The records that are due by `now`, or the first of them that are alike.
    #[inline]
    pub fn peek(&mut self, now: Time) -> Option<(Records<'_>, Tag)> {
        if self.head.is_none() {
            self.head = self.next_head(now);
        }
        let Head { lines, is_group, tag } = self.head?;
        Some((leading(&self.buffer, lines, is_group), tag))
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
        self.replay.as_ref().map_or(self.arrived, |replay| replay.due_since().max(self.arrived))
    }

    /// Whether `peek` has nothing, but another `read` may bring records at once.
    pub fn is_refilling(&self) -> bool {
        self.is_starved() && !self.source.is_idle()
    }

    /// Whether `peek` has nothing because the producer has nothing.
    pub fn is_idle(&self) -> bool {
        self.is_starved() && self.source.is_idle()
    }

    /// Whether `peek` had nothing because the next record's stamp is still to come.
    pub fn is_early(&self) -> bool {
        self.next_due.is_some()
    }

    /// Nothing more will be read, though `peek` may have more to give.
    pub fn has_ended(&self) -> bool {
        self.source.has_ended()
    }

    pub fn is_exhausted(&self) -> bool {
        self.has_ended() && self.grouper.front().is_none()
    }

    /// Notes that the loop is about to sleep and will then `read`, so that the wait counts as the
    /// producer's.
    pub fn expect_more(&mut self, now: Time) {
        if self.wants_more() {
            self.source.expect_more(now);
            self.watched_from = now;
            if self.source.is_idle() {
                self.quiet_at.get_or_insert(now + QUIET);
            }
        }
    }

    /// Wakes the loop when `read` or `peek` has something new. It adds no deadline while `peek` has
    /// records to give. Without `may_read`, only what has been read already counts.
    pub fn waits<'a>(&'a self, now: Time, may_read: bool, waits: &mut Waits<'a>) {
        waits.until(self.next_due.unwrap_or(Time::NEVER));
        if may_read && self.wants_more() {
            self.source.waits(now, waits);
            let replay = self.replay.as_deref();
            if self.grouper.awaits_quiet() || replay.is_some_and(Replay::awaits_quiet) {
                waits.until(self.quiet_at.unwrap_or(Time::NEVER));
            }
            waits.until(replay.and_then(Replay::deadline).unwrap_or(Time::NEVER));
        } else if may_read {
            self.source.waits_for_close(&self.buffer, waits);
        }
    }

    /// The flow is heavy, so it is worth reading in larger pieces.
    pub fn widen(&mut self) {
        self.source.supply.widen_pipe();
        if self.feeds_pipe {
            self.source.lengthen_reads();
        }
    }

    /// Tells how many bytes stdout has taken so far, and whether records wait in a queue for it.
    pub fn follow_output(&mut self, now: Time, written: u64, is_queueing: bool) {
        if self.feeds_pipe {
            self.buffer.follow_output(now, written, is_queueing);
        }
    }

    /// Ends the input early. `peek` then gives, whatever the time, each whole record that was read.
    pub fn stop(&mut self) {
        if !self.has_ended() {
            self.source.stop(&mut self.buffer);
            let is_whole = self.source.unread == Unread::Nothing && self.source.fragment == 0;
            // Half an event must not be saved as a job to run, but in a log it is better kept than lost.
            let following = if is_whole || !self.source.options.for_jobs {
                Following::Quiet
            } else {
                Following::More
            };
            // Lines that make no sound record stay behind, and are counted as a fragment.
            _ = self.grouper.divide(self.buffer.records(), following);
        }
        (self.is_stopped, self.next_due) = (true, None);
    }

    /// After an early end: the bytes that were read, but make no whole record.
    pub fn fragment(&self) -> u64 {
        let ungrouped = self.buffer.records().cost - self.grouper.grouped;
        if self.has_refused { 0 } else { self.source.fragment + ungrouped.bytes }
    }

    /// After an early end: the file, and the offset in it of the first byte that is in no record.
    pub fn stopped_at(&self) -> Option<(String, u64)> {
        let offset = self.source.offset().filter(|_| !self.has_refused)?;
        Some((self.source.supply.name(), offset.checked_sub(self.fragment())?))
    }

    /// After an early end: whether more was left to read.
    pub fn unread(&self) -> Unread {
        if self.has_refused { Unread::Remains } else { self.source.unread }
    }

    /// What ended the input, if it was an error. The loop asks once all before it has been sent.
    pub fn take_error(&mut self) -> Option<anyhow::Error> {
        self.error.take()
    }

    pub fn publish(&mut self, now: Time, counters: &mut Counters) {
        counters.blank = self.blank;
        self.replay.iter_mut().for_each(|replay| replay.publish(now, counters));
    }

    fn wants_more(&self) -> bool {
        !self.has_ended()
            && (self.grouper.front().is_none()
                || self.replay.as_ref().is_some_and(|replay| replay.wants_more()))
    }

    /// Whether nothing can be offered, at any time, until more has been read.
    fn is_starved(&self) -> bool {
        !self.has_ended()
            && (self.grouper.front().is_none()
                || self.replay.as_ref().is_some_and(|replay| !replay.has_timed_records()))
    }

    /// After an error the input has ended.
    fn read_more(&mut self, now: Time, ready: &Ready) -> Result<()> {
        let (before, was_starved) = (self.buffer.records().cost, self.is_starved());
        let filled = self.source.fill(&mut self.buffer, now, ready);
        if self.buffer.records().cost != before {
            self.quiet_at = None;
        }
        // The clock alone would not do: it also runs while dripfeed is held up, and not looking.
        let watched_from = std::mem::take(&mut self.watched_from);
        let is_quiet = self.quiet_at.is_some_and(|quiet_at| watched_from >= quiet_at);
        if was_starved {
            self.arrived = if is_quiet { now } else { self.source.flowing_since };
        }
        let grouped = self.group_and_time(now, is_quiet);
        if grouped.is_err() {
            self.source.stop(&mut self.buffer);
            self.has_refused = true;
        }
        filled.and(grouped)
    }

    /// Makes records of the lines that are new, and gives them their times.
    fn group_and_time(&mut self, now: Time, is_quiet: bool) -> Result<()> {
        let (boundary, lines) = (self.source.boundary, self.buffer.records());
        let (known_stretches, known_lines) = (self.grouper.stretches.len(), self.grouper.grouped);
        let following = match boundary {
            Some(_) => Following::FileEnd,
            None if is_quiet => Following::Quiet,
            None => Following::More,
        };
        let divided = self.grouper.divide(lines, following);
        if matches!(boundary, Some(Boundary::File | Boundary::Pass)) {
            self.grouper.start_file(|| self.source.supply.name());
        }
        let Some(replay) = &mut self.replay else { return divided };
        let boundary = if divided.is_err() { Some(Boundary::End) } else { boundary };
        let new = self.grouper.stretches.range(known_stretches..);
        let timed = replay
            .add(lines.split(known_lines).1, new, self.grouper.header())
            .and_then(|()| replay.place(now, boundary, is_quiet));
        if timed.is_err() {
            // No record may go unpaced.
            self.grouper.forget_stretches();
        }
        divided.and(timed)
    }

    fn next_head(&mut self, now: Time) -> Option<Head> {
        self.next_due = None;
        self.skip_non_records(now);
        let Stretch { lines: mut due, content } = self.grouper.front()?;
        if let Some(replay) = self.replay.as_mut().filter(|_| !self.is_stopped) {
            due = due.least(replay.due(now, self.arrived));
            if due.is_zero() {
                self.next_due = replay.next_due();
                return None;
            }
        }
        let is_group = content == Content::Group;
        let mut records = leading(&self.buffer, due, is_group);
        let mut tag = Tag::default();
        if self.source.options.for_jobs {
            self.numbered += 1;
            (records, tag.number) = (records.split(records.first()).0, self.numbered);
        }
        let mut alike = records.cost;
        if let Some(pass) = &mut self.pass {
            (alike, tag.is_free) = pass.alike(records);
        }
        Some(Head { lines: if is_group { due } else { alike }, is_group, tag })
    }

    /// Removes from the front any headers, and for jobs any blank lines.
    #[inline]
    fn skip_non_records(&mut self, now: Time) {
        while let Some(stretch) = self.grouper.front() {
            self.has_new_header |= stretch.content == Content::Header;
            let lines = match stretch.content {
                Content::Header | Content::Surplus => stretch.lines,
                _ if !self.source.options.for_jobs => return,
                Content::EmptyRows => stretch.lines,
                Content::Records | Content::Group => leading_blanks(&self.buffer, stretch),
            };
            if lines.is_zero() {
                return;
            }
            self.blank += lines;
            self.remove(now, lines);
        }
    }

    #[inline]
    fn remove(&mut self, now: Time, lines: Cost) {
        self.buffer.consume(lines);
        self.grouper.consume(lines);
        if let Some(replay) = &mut self.replay {
            replay.consume(now, lines);
        }
        if let Some(pass) = &mut self.pass {
            pass.consume(lines);
        }
    }
}

/// The first `lines` in the buffer, as one record if they are a group.
#[inline]
fn leading(buffer: &Buffer, lines: Cost, is_group: bool) -> Records<'_> {
    let lines = buffer.records().split(lines).0;
    if is_group { Records::new(lines.bytes(), 1, Framing::Grouped) } else { lines }
}

/// The lines at the start of `stretch` that make blank records.
fn leading_blanks(buffer: &Buffer, stretch: Stretch) -> Cost {
    let lines = leading(buffer, stretch.lines, stretch.content == Content::Group);
    let is_blank = |record: &Records| record.text().trim_ascii().is_empty();
    match lines.framing {
        Framing::LINES => {
            lines.records().take_while(is_blank).fold(Cost::ZERO, |sum, line| sum + line.cost)
        }
        Framing::Grouped if is_blank(&lines) => stretch.lines,
        _ => Cost::ZERO,
    }
}
