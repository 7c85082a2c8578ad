//! Gives each record a position: how far into the log it comes, in nanoseconds of the log's time.
//!
//! Stamps are not positions. They repeat, go backwards, and start again where logs were joined,
//! while positions never decrease. Telling these cases apart takes a look at the records that
//! follow, so a record waits here, unplaced, until they have been added.

use std::collections::VecDeque;

use crate::record::stamp::{LogTime, SECOND, Stamp};
use crate::units::Cost;

/// A step longer than this is looked into: it may be a new log, or one wrong stamp.
const MINUTE: i64 = 60 * SECOND;
/// How many stamps after such a step are looked at.
const STAMPS_AFTER_JUMP: usize = 16;

/// Whether more records can be waited for, after those that have been added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputState {
    /// More can be read.
    Open,
    /// More is there, but no more may be held in memory.
    Full,
    /// The input has nothing more for now.
    Quiet,
    Ended,
}

/// A stamped record, with any records after it that go at the same moment.
#[derive(Clone, Copy, Debug)]
pub struct Timed {
    /// All the input up to the end of these records.
    pub through: Cost,
    pub position: u64,
    pub shown: Option<LogTime>,
}

#[derive(Clone, Copy)]
struct Unplaced {
    through: Cost,
    stamp: Stamp,
}

#[derive(Default)]
pub struct Timeline {
    unplaced: VecDeque<Unplaced>,
    pub timed: VecDeque<Timed>,
    /// The latest stamp so far, and its position. There is none at the start of a log.
    newest: Option<(Stamp, u64)>,
    /// The position of the last timed record, which spreading may have put beyond `newest`.
    position: u64,
    is_at_file_start: bool,
    /// Stamps in a row that were far behind `newest`.
    far_behind: usize,
    /// Where this pass of `--repeat` began, and how many stamps it has had.
    pass_start: u64,
    pass_stamps: u64,
}

/// What a stamp means, given the newest before it.
enum Step {
    Forward(u64),
    OutOfOrder,
    NewLog,
}

impl Timeline {
    /// Adds a record that ends when the input has come to `through`.
    #[inline]
    pub fn add(&mut self, through: Cost, stamp: Option<Stamp>) {
        match (stamp, self.unplaced.back_mut()) {
            (Some(stamp), _) => self.unplaced.push_back(Unplaced { through, stamp }),
            (None, Some(last)) => last.through = through,
            (None, None) => self.join_last_timed(through),
        }
    }

    /// Gives records their positions, as far as what follows them is known.
    pub fn place(&mut self, input: InputState) {
        while let Some(&Unplaced { through, stamp }) = self.unplaced.front() {
            let Some(step) = self.step_to(stamp, input) else { return };
            let position = match (step, self.newest) {
                (Step::OutOfOrder, _) => {
                    self.unplaced.pop_front();
                    self.join_last_timed(through);
                    continue;
                }
                (Step::Forward(step), Some((_, position))) => position.saturating_add(step),
                _ => self.position,
            };
            (self.newest, self.is_at_file_start) = (Some((stamp, position)), false);
            self.far_behind = 0;
            if !stamp.is_whole_second {
                self.time_next(position);
            } else if !self.spread(stamp, position, input) {
                return;
            }
        }
    }

    /// A file that starts before the last one ended is a new log, however short the step back.
    pub fn start_file(&mut self) {
        self.is_at_file_start = true;
    }

    /// The next stamp cannot be compared with those so far, so the clock restarts at it.
    pub fn start_log(&mut self) {
        self.place(InputState::Ended);
        // At the same position, its first record would pass for the rest of the last one.
        if self.newest.take().is_some() {
            self.position = self.position.saturating_add(1);
        }
    }

    /// Starts the log again, one usual gap after its end, so that repeating it keeps its rate.
    pub fn start_pass(&mut self) {
        let Some((last, last_position)) = self.newest.take() else { return };
        let usual_gap = (self.position - self.pass_start) / (self.pass_stamps - 1).max(1);
        self.position = if usual_gap == 0 || last.is_whole_second && usual_gap <= SECOND as u64 {
            last_position.saturating_add(SECOND as u64)
        } else {
            self.position.saturating_add(usual_gap)
        };
        (self.pass_start, self.pass_stamps) = (self.position, 0);
    }

    pub fn has_unplaced(&self) -> bool {
        !self.unplaced.is_empty()
    }

    /// Forgets the timed records that lie within `sent`, and gives the last of them.
    pub fn pass(&mut self, sent: Cost) -> Option<Timed> {
        let passed = self.timed.partition_point(|timed| timed.through.bytes <= sent.bytes);
        self.timed.drain(..passed).next_back()
    }

    /// `None` if more records are needed to tell.
    #[inline]
    fn step_to(&mut self, stamp: Stamp, input: InputState) -> Option<Step> {
        let Some((newest, _)) = self.newest else { return Some(Step::NewLog) };
        match stamp.nanos.saturating_sub(newest.nanos) {
            step @ 0..=MINUTE => Some(Step::Forward(step as u64)),
            step if self.is_at_file_start && step < -SECOND => Some(Step::NewLog),
            step if (-MINUTE..0).contains(&step) => Some(Step::OutOfOrder),
            _ if input == InputState::Open && self.unplaced.len() <= STAMPS_AFTER_JUMP => None,
            _ => Some(self.long_step(newest.nanos, stamp.nanos)),
        }
    }

    fn long_step(&mut self, from: i64, to: i64) -> Step {
        let stamps =
            || self.unplaced.iter().take(1 + STAMPS_AFTER_JUMP).map(|record| record.stamp.nanos);
        let (length, resumed) = (from.abs_diff(to), from.saturating_sub(MINUTE));
        if to > from {
            // One stamp from the future, after which the log goes on from where it was.
            let is_back = |next: i64| next >= resumed && next.abs_diff(from) < length / 2;
            let is_stray = stamps().len() > 1 && stamps().skip(1).all(is_back);
            return if is_stray { Step::OutOfOrder } else { Step::Forward(length) };
        }
        // After stragglers the log leaps back to where it was. A new log gets there step by step.
        let leaps_back = |(earlier, later): (i64, i64)| {
            later >= resumed && later > earlier && later.abs_diff(earlier) > length / 2
        };
        let is_straggler = stamps().zip(stamps().skip(1)).any(leaps_back);
        let is_lasting = !is_straggler && (stamps().len() > 1 || self.far_behind >= 2);
        self.far_behind += 1;
        if is_lasting { Step::NewLog } else { Step::OutOfOrder }
    }

    /// Spreads the records that share the whole-second `stamp` over what is left of the second
    /// that begins at `start`. False if there may be more of them to come.
    fn spread(&mut self, stamp: Stamp, start: u64, input: InputState) -> bool {
        let is_same = |record: &Unplaced| record.stamp.nanos == stamp.nanos;
        if input == InputState::Open && self.unplaced.back().is_some_and(is_same) {
            return false;
        }
        let is_within = |record: &&Unplaced| {
            (0..=MINUTE).contains(&stamp.nanos.saturating_sub(record.stamp.nanos))
        };
        let second = self.unplaced.iter().take_while(is_within);
        let (records, sharers) =
            second.fold((0, 0), |(all, same), record| (all + 1, same + u64::from(is_same(record))));
        let is_unfinished = records == self.unplaced.len();
        if input == InputState::Open && is_unfinished {
            return false;
        }
        let first = start.max(self.position);
        let left = start.saturating_add(SECOND as u64).saturating_sub(first);
        // Nobody knows how many more there are, so half of the time is kept for them.
        let span = if input == InputState::Full && is_unfinished { left / 2 } else { left };
        let mut index = 0;
        for _ in 0..records {
            if is_same(&self.unplaced[0]) {
                self.time_next(first + span * index / sharers);
                index += 1;
            } else if let Some(straggler) = self.unplaced.pop_front() {
                self.join_last_timed(straggler.through);
            }
        }
        true
    }

    #[inline]
    fn time_next(&mut self, position: u64) {
        let Some(Unplaced { through, stamp }) = self.unplaced.pop_front() else { return };
        self.position = self.position.max(position);
        self.pass_stamps += 1;
        self.timed.push_back(Timed { through, position: self.position, shown: Some(stamp.shown) });
    }

    fn join_last_timed(&mut self, through: Cost) {
        match self.timed.back_mut() {
            Some(last) if last.position == self.position => last.through = through,
            _ => self.timed.push_back(Timed { through, position: self.position, shown: None }),
        }
    }
}
