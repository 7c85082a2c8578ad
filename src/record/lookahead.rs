//! Reads the input, and works out where its records end and when each is due.
//!
//! Both can take a look ahead: an event ends where the next starts, and a second of a log where
//! the next second does. Lines stay in the reader's buffer meanwhile, and only their sizes are kept.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;

use super::csv::Header;
use super::grouping::{Content, Grouper, Grouping, Sequel, Stretch};
use super::records::{Framing, Records};
use super::replay::{Replay, ReplayOptions};
use super::source::{Boundary, Reader, ReaderOptions, Supply, Unread};
use crate::limit::Items;
use crate::os::{Ready, Waits};
use crate::units::{Cost, Time};

/// After this long with no input, what was held for the sake of a look ahead goes without one.
const QUIET: Duration = Duration::from_millis(50);

pub struct Lookahead {
    reader: Reader,
    grouper: Grouper,
    replay: Option<Box<Replay>>,
    /// The whole records at the front of the reader's buffer.
    stretches: VecDeque<Stretch>,
    /// How much of the input has been removed, and how much has been put in `stretches`.
    removed: Cost,
    divided: Cost,
    /// When the wait for the producer will have lasted for `QUIET`.
    quiet_at: Option<Time>,
    /// When the last sleep that watched the producer began.
    watched_from: Time,
    /// Since when there have been records to offer, due or not.
    arrived: Time,
    /// The run has ended early, so stamps no longer count.
    is_stopped: bool,
    /// The lines after `stretches` could not be made sense of. To the user they are unread input.
    has_refused: bool,
}

impl Lookahead {
    pub fn new(
        supply: Box<dyn Supply>,
        options: ReaderOptions,
        grouping: Grouping,
        replay: Option<ReplayOptions>,
    ) -> Lookahead {
        let stops_at_boundaries = replay.is_some() || !matches!(grouping, Grouping::None);
        let reader = Reader::new(supply, ReaderOptions { stops_at_boundaries, ..options });
        let mut grouper = Grouper::new(grouping);
        grouper.start_file(|| reader.file_name());
        Lookahead {
            reader,
            grouper,
            replay: replay.map(|options| Box::new(Replay::new(options))),
            stretches: VecDeque::new(),
            removed: Cost::ZERO,
            divided: Cost::ZERO,
            quiet_at: None,
            watched_from: Time::START,
            arrived: Time::START,
            is_stopped: false,
            has_refused: false,
        }
    }

    /// Reads once, if more is needed. After an error the input has ended.
    pub fn read(&mut self, now: Time, ready: &Ready) -> Result<()> {
        if !self.wants_more() {
            self.reader.note_close(ready);
            self.quiet_at = None;
            return Ok(());
        }
        let (before, was_starved) = (self.reader.records().cost, self.is_starved());
        let filled = self.reader.fill(now, ready);
        if self.reader.records().cost != before {
            self.quiet_at = None;
        }
        // The clock alone would not do: it also runs while dripfeed is held up, and not looking.
        let watched_from = std::mem::take(&mut self.watched_from);
        let is_quiet = self.quiet_at.is_some_and(|quiet_at| watched_from >= quiet_at);
        if was_starved {
            self.arrived = if is_quiet { now } else { self.reader.flowing_since() };
        }
        let sorted = self.sort_out(now, is_quiet);
        if sorted.is_err() {
            self.reader.stop();
            self.has_refused = true;
        }
        filled.and(sorted)
    }

    /// The lines at the front that are to be treated alike, whether or not they are due.
    #[inline]
    pub fn front(&self) -> Option<Stretch> {
        self.stretches.front().copied()
    }

    /// The leading `lines` of the input.
    #[inline]
    pub fn lines(&self, lines: Cost) -> Records<'_> {
        self.reader.records().split(lines).0
    }

    /// How many lines from the front are due.
    #[inline]
    pub fn due(&mut self, now: Time) -> Cost {
        match &mut self.replay {
            Some(replay) if !self.is_stopped => replay.due(now, self.arrived),
            _ => Cost::MAX,
        }
    }

    /// Removes leading `lines` of the front stretch.
    #[inline]
    pub fn remove(&mut self, now: Time, lines: Cost) {
        self.reader.consume(lines);
        self.removed += lines;
        match self.stretches.front_mut() {
            Some(front) if front.lines != lines => front.lines -= lines,
            _ => drop(self.stretches.pop_front()),
        }
        if let Some(replay) = &mut self.replay {
            replay.send(now, self.removed);
        }
    }

    pub fn ready_since(&self) -> Time {
        self.replay().map_or(self.arrived, |replay| replay.due_since().max(self.arrived))
    }

    /// Whether nothing can be offered, at any time, until more has been read.
    pub fn is_starved(&self) -> bool {
        !self.reader.has_ended()
            && (self.stretches.is_empty() || self.replay().is_some_and(|replay| !replay.has_cues()))
    }

    pub fn end_turn(&mut self, now: Time) {
        if self.wants_more() {
            self.reader.expect_more(now);
            self.watched_from = now;
            if self.reader.is_idle() {
                self.quiet_at.get_or_insert(now + QUIET);
            }
        }
    }

    /// Wakes the loop when `read` has something to do.
    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if !self.wants_more() {
            return self.reader.waits_for_close(waits);
        }
        self.reader.waits(now, waits);
        let is_held = self.grouper.awaits_quiet()
            || self.replay().is_some_and(|replay| replay.awaits_quiet());
        if let (true, Some(quiet_at)) = (is_held, self.quiet_at) {
            waits.until(quiet_at);
        }
        if let Some(deadline) = self.replay().and_then(Replay::deadline) {
            waits.until(deadline);
        }
    }

    /// Ends the input early. An event whose end was not seen is kept only if `keeps_open_event`.
    pub fn stop(&mut self, keeps_open_event: bool) {
        if !self.reader.has_ended() {
            self.reader.stop();
            let is_whole = self.reader.unread() == Unread::Nothing && self.reader.fragment() == 0;
            let sequel = if is_whole || keeps_open_event { Sequel::Quiet } else { Sequel::More };
            // Lines that make no sound record stay behind, and are counted as a fragment.
            _ = self.divide(sequel);
        }
        self.is_stopped = true;
    }

    /// After an early end: the bytes that were read, but make no whole record.
    pub fn fragment(&self) -> u64 {
        if self.has_refused { 0 } else { self.reader.fragment() + self.undivided().bytes }
    }

    /// After an early end: the file, and the offset in it of the first byte that is in no record.
    pub fn stopped_at(&self) -> Option<(String, u64)> {
        if self.has_refused {
            return None;
        }
        let (name, offset) = self.reader.stopped_at()?;
        Some((name, offset.checked_sub(self.undivided().bytes)?))
    }

    pub fn unread(&self) -> Unread {
        if self.has_refused { Unread::Remains } else { self.reader.unread() }
    }

    pub fn take_notice(&mut self) -> Option<String> {
        let of_replay = self.replay.as_mut().and_then(|replay| replay.take_notice());
        of_replay.or_else(|| self.reader.take_notice()).or_else(|| self.grouper.take_notice())
    }

    pub fn header(&self) -> Option<&Header> {
        self.grouper.header()
    }

    pub fn replay(&self) -> Option<&Replay> {
        self.replay.as_deref()
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    pub fn widen(&mut self) {
        self.reader.widen();
    }

    /// The lines that have been read, but are in no record yet.
    fn undivided(&self) -> Cost {
        self.reader.records().cost - (self.divided - self.removed)
    }

    fn wants_more(&self) -> bool {
        !self.reader.has_ended()
            && (self.stretches.is_empty() || self.replay().is_some_and(Replay::wants_more))
    }

    /// Makes records of the lines that are new, and gives them their times.
    fn sort_out(&mut self, now: Time, is_quiet: bool) -> Result<()> {
        let boundary = self.reader.boundary();
        let (first_new, start) = (self.stretches.len(), self.divided);
        let divided = self.divide(match boundary {
            Some(_) => Sequel::FileEnd,
            None if is_quiet => Sequel::Quiet,
            None => Sequel::More,
        });
        if matches!(boundary, Some(Boundary::File | Boundary::Pass)) {
            self.grouper.start_file(|| self.reader.file_name());
        }
        let boundary = if divided.is_err() { Some(Boundary::End) } else { boundary };
        let timed = self.time(now, first_new, start, boundary, is_quiet);
        if timed.is_err() {
            // No record may go unpaced.
            self.stretches.clear();
            self.divided = self.removed;
        }
        divided.and(timed)
    }

    fn divide(&mut self, sequel: Sequel) -> Result<()> {
        let first_new = self.stretches.len();
        let undivided = self.reader.records().split(self.divided - self.removed).1;
        let result = self.grouper.divide(undivided, sequel, &mut self.stretches);
        self.stretches.range(first_new..).for_each(|stretch| self.divided += stretch.lines);
        result
    }

    /// Shows a replay the stretches from `first_new` on, which start `through` into the input.
    fn time(
        &mut self,
        now: Time,
        first_new: usize,
        mut through: Cost,
        boundary: Option<Boundary>,
        is_quiet: bool,
    ) -> Result<()> {
        let Some(replay) = &mut self.replay else { return Ok(()) };
        let mut rest = self.reader.records().split(through - self.removed).1;
        for stretch in self.stretches.range(first_new..) {
            let (lines, after) = rest.split(stretch.lines);
            let end = through + stretch.lines;
            match (stretch.content, self.grouper.header()) {
                (Content::Records | Content::EmptyRows, _) => lines.records().for_each(|line| {
                    through += line.cost;
                    replay.add(through, line.text());
                }),
                (Content::Group, Some(_)) => replay.add(end, Framing::Grouped.text(lines.bytes())),
                (Content::Group, None) => replay.add(end, lines.split(lines.first()).0.text()),
                (Content::Header, Some(header)) => replay.bind(header)?,
                (Content::Header | Content::Surplus, _) => {}
            }
            (through, rest) = (end, after);
        }
        replay.place(now, boundary, is_quiet)
    }
}
