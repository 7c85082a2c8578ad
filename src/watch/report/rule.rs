//! The one rule behind every verdict. docs/watching.md states it in a paragraph: change both or neither.

use std::ops::Range;
use std::time::Duration;

use super::timeline::{Checkpoint, Slice, divide};
use crate::counters::ReaderEnd;
use crate::units::{Hold, Time};

const MOST_WINDOWS: usize = 10;
/// With fewer records than this, where a window's edge falls would decide its figure.
const FEWEST_RECORDS: f64 = 5.0;
/// A figure within this share of another counts as equal to it.
pub const TOLERANCE: f64 = 0.01;
/// Any machine may be this late.
const SLACK: Duration = Duration::from_millis(200);
/// What a reader may take to exit after its last byte, free of charge.
const FREE_EXIT: Duration = Duration::from_secs(1);
pub const DOWNSTREAM: &[Hold] = &[Hold::Reader, Hold::Slot];

pub struct Windows {
    /// Each lasts a second or more, so a shorter run has none.
    pub all: Vec<Slice>,
    pub whole: Slice,
    pub reader_end: ReaderEnd,
    /// How long the reader was waited for after the run.
    pub overtime: Duration,
    /// A wait longer than this shows that work is piling up.
    allowed_wait: Duration,
    last_checkpoint: Option<Checkpoint>,
    /// When the reader was done, if that is too long after the run.
    late_finish: Option<Checkpoint>,
}

/// The windows through which the downstream was behind. There are none if it only finished late.
pub struct Lag {
    pub windows: Range<usize>,
    pub rate: Option<f64>,
}

impl Windows {
    pub fn new(
        slices: &[Slice],
        last_checkpoint: Option<Checkpoint>,
        taken: u64,
        reader_end: ReaderEnd,
        now: Time,
    ) -> Windows {
        let whole = Slice::sum(slices);
        let by_records = (whole.asked / FEWEST_RECORDS).max(1.0);
        let all =
            divide(slices, MOST_WINDOWS.min(by_records.min(whole.seconds + TOLERANCE) as usize));
        let first_quarter = Slice::sum(&slices[..slices.len().div_ceil(4)]);
        let allowed_wait = first_quarter.waits.unwrap_or_default().1 + SLACK;
        let length = Duration::from_secs_f64(whole.seconds);
        let deadline = Time::START + length.mul_f64(1.0 + TOLERANCE) + allowed_wait;
        let late_finish = last_checkpoint
            .filter(|last| {
                reader_end != ReaderEnd::NotAwaited && last.at.max(now - FREE_EXIT) > deadline
            })
            .map(|_| Checkpoint { at: now, finished: taken });
        let overtime = now - (Time::START + length);
        Windows { all, whole, reader_end, overtime, allowed_wait, last_checkpoint, late_finish }
    }

    pub fn is_finished_late(&self) -> bool {
        self.late_finish.is_some()
    }

    /// `None` if the downstream kept up.
    pub fn lag(&self) -> Option<Lag> {
        let mut stretches = self.missed_stretches();
        if stretches.first().is_some_and(|first| self.is_recovered_from(first)) {
            stretches.remove(0);
        }
        let count = self.all.len();
        let is_unfinished = self.reader_end == ReaderEnd::Working;
        let windows = match (stretches.first(), stretches.last()) {
            (Some(first), Some(last)) => first.start..last.end,
            _ if count > 0 && (self.is_finished_late() || is_unfinished) => count..count,
            _ => return None,
        };
        // A buffer behind the reader flatters what it takes, but not what it has done by the end.
        let until_done = self.late_finish.and_then(|finish| {
            let starts = self.all.iter().filter_map(|window| window.first_checkpoint);
            starts.filter_map(|start| finish.rate_since(start)).reduce(f64::max)
        });
        // It was behind for only part of the windows at either edge. An edge that falls within a
        // rush after a stall flatters it too, so each is also tried one window further in.
        let (start, end) = (windows.start + 1, windows.end - usize::from(windows.end < count));
        let taken = if start < end {
            let spans = [start..end, start + 1..end, start..end - 1];
            spans.into_iter().filter_map(|span| self.rate(span)).reduce(f64::min)
        } else {
            self.rate(windows.clone())
        };
        let rate = match is_unfinished {
            true => taken.filter(|&taken| until_done.is_none_or(|done| done >= taken)),
            false if windows.is_empty() => until_done,
            false => taken.map(|taken| taken.min(until_done.unwrap_or(taken))),
        };
        Some(Lag { windows, rate })
    }

    /// The best rate of any of the first `count` windows in which the downstream was not behind.
    pub fn peak_rate(&self, count: usize) -> Option<f64> {
        let missed = self.missed_stretches();
        let kept = (0..count).filter(|index| !missed.iter().any(|it| it.contains(index)));
        kept.filter_map(|index| self.rate(index..index + 1)).reduce(f64::max)
    }

    /// What the downstream took, from its first checkpoint in `windows` to its first after them.
    /// Working off a pile is not going faster than was asked.
    fn rate(&self, windows: Range<usize>) -> Option<f64> {
        let after = self.all[windows.end..].iter().find_map(|window| window.first_checkpoint);
        let most_asked = self.all[..windows.end].iter().map(Slice::rate).fold(0.0, f64::max);
        let sum = Slice::sum(&self.all[windows]);
        let (from, to) = (sum.first_checkpoint?, after.or(self.last_checkpoint)?);
        // A shorter span would be only the rush after a stall.
        let rate =
            to.rate_since(from).filter(|_| (to.at - from.at).as_secs_f64() > sum.seconds * 0.6)?;
        Some(if sum.asked.is_finite() || sum.played > 0.0 { rate.min(most_asked) } else { rate })
    }

    fn is_missed(&self, window: &Slice) -> bool {
        self.has_piled_up(window) || seconds_lost(window) > TOLERANCE * window.seconds
    }

    fn has_piled_up(&self, window: &Slice) -> bool {
        window.waits.map_or(window.released > 0.0, |(shortest, _)| shortest > self.allowed_wait)
    }

    /// Each run of missed windows, unless it is only a moment's delay.
    fn missed_stretches(&self) -> Vec<Range<usize>> {
        let (mut stretches, mut start) = (Vec::new(), 0);
        for alike in self.all.chunk_by(|one, next| self.is_missed(one) == self.is_missed(next)) {
            let lost: f64 = alike.iter().map(seconds_lost).sum();
            let matters =
                lost > SLACK.as_secs_f64() || alike.iter().any(|it| self.has_piled_up(it));
            if self.is_missed(&alike[0]) && matters {
                stretches.push(start..start + alike.len());
            }
            start += alike.len();
        }
        stretches
    }

    /// Whether the downstream then kept up for as long again, with about as much asked of it.
    fn is_recovered_from(&self, stretch: &Range<usize>) -> bool {
        let asked = Slice::sum(&self.all[stretch.clone()]).rate();
        let is_kept = |window: &&Slice| !self.is_missed(window) && window.rate() >= 0.9 * asked;
        self.all[stretch.end..].iter().filter(is_kept).count() >= stretch.len()
    }
}

/// How much of its schedule the flow lost by waiting, or dropping, for the downstream.
pub fn seconds_lost(window: &Slice) -> f64 {
    let held = window.held_by(DOWNSTREAM);
    let share_sent = if window.asked_play > 0.0 {
        let share_kept = 1.0 - window.dropped / (window.released + window.dropped).max(1.0);
        share_kept * window.played / window.asked_play
    } else if window.asked.is_finite() {
        window.released / window.asked
    } else {
        // With no schedule, the downstream is the limit if it holds the flow most of the time.
        2.0 * (1.0 - held / window.seconds)
    };
    (window.seconds * (1.0 - share_sent)).max(0.0).min(held)
}
