//! How long what has been released waits for the downstream.
//!
//! A pipe with room, or a free job slot, lets the flow keep its schedule while the downstream does
//! not. Only a delay that grows gives that away.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::timeline::Slice;
use crate::units::Time;

/// Releases this close together are remembered as one.
const GRAIN: Duration = Duration::from_millis(5);
/// A delay within this of the run's least shows a downstream that has caught up.
const CAUGHT_UP_SECONDS: f64 = 0.05;
/// A delay has grown once it is this many times the usual one, plus a slack.
const GROWTH: f64 = 1.25;
const READER_SLACK_SECONDS: f64 = 0.1;
/// Jobs vary more than reads do.
const JOB_SLACK_SECONDS: f64 = 0.4;
/// A downstream with nothing to catch up on for this long is in a lull.
const LULL_SECONDS: f64 = 0.25;

#[derive(Default)]
pub struct Delay {
    /// For each release that is not all taken: when it was, and the total released with it.
    untaken: VecDeque<(Time, u64)>,
    released: u64,
    taken: u64,
    /// How long the piece that a reader is now working on had waited.
    of_last_piece: Duration,
}

impl Delay {
    /// Takes in the totals, and returns the delay in seconds. A job that is taken is done, but a
    /// reader has yet to work on what it took.
    pub fn note(&mut self, now: Time, released: u64, taken: u64, has_jobs: bool) -> f64 {
        if released > std::mem::replace(&mut self.released, released) {
            match self.untaken.back_mut() {
                Some((at, total)) if now - *at < GRAIN => *total = released,
                _ => self.untaken.push_back((now, released)),
            }
        }
        // The time that a reader takes to start says nothing about its rate.
        if taken > self.taken && self.taken > 0 && !has_jobs {
            self.of_last_piece = self.oldest_age(now);
        }
        self.taken = taken;
        while self.untaken.front().is_some_and(|&(_, total)| total <= taken) {
            self.untaken.pop_front();
        }
        (self.of_last_piece + self.oldest_age(now)).as_secs_f64()
    }

    fn oldest_age(&self, now: Time) -> Duration {
        self.untaken.front().map_or(Duration::ZERO, |&(at, _)| now - at)
    }
}

/// The stretch at the end of the run through which the delay grew past anything usual, if it did.
/// `from` is the slice of the first take.
pub fn final_pile_up(slices: &[Slice], from: usize, has_jobs: bool) -> Option<Range<usize>> {
    let running = slices.get(from + 1..)?;
    let caught_up = caught_up_delay(running);
    let longest = |slices: &[Slice]| slices.iter().map(|slice| slice.delay).fold(0.0, f64::max);
    let mut episodes = running.rsplit(|slice| slice.delay <= caught_up);
    let last = episodes.next()?;
    let mut earlier: Vec<f64> = episodes.map(longest).collect();
    earlier.sort_by(|a, b| b.total_cmp(a));
    // A delay that came once was a stall. One that came twice is a habit.
    let habit = earlier.get(1).copied().unwrap_or(0.0);
    let usual = habit.max(longest(&last[..last.len() / 2]));
    let slack = if has_jobs { JOB_SLACK_SECONDS } else { READER_SLACK_SECONDS };
    let has_grown = longest(&last[last.len() * 3 / 4..]) > GROWTH * usual + slack;
    // The take at which it last caught up is the first of the stretch.
    let before = &slices[..slices.len() - last.len()];
    let start = before.iter().rposition(|slice| slice.checkpoint.is_some())?;
    has_grown.then_some(start..slices.len())
}

/// The parts of `stretch` through which the downstream had work waiting, apart from each other by
/// lulls.
pub fn busy_parts(slices: &[Slice], stretch: Range<usize>) -> Vec<Range<usize>> {
    let caught_up = caught_up_delay(slices);
    let is_busy = |slice: &Slice| {
        slice.delay > caught_up
            || slice.held_by_downstream() > 0.0 && slice.lost > slice.seconds / 10.0
    };
    let lull = slices.first().map_or(0, |first| (LULL_SECONDS / first.seconds).ceil() as usize);
    let mut parts: Vec<Range<usize>> = Vec::new();
    for index in stretch.filter(|&index| is_busy(&slices[index])) {
        match parts.last_mut() {
            Some(last) if index - last.end < lull => last.end = index + 1,
            _ => parts.push(index..index + 1),
        }
    }
    parts
}

fn caught_up_delay(slices: &[Slice]) -> f64 {
    slices.iter().map(|slice| slice.delay).fold(f64::INFINITY, f64::min) + CAUGHT_UP_SECONDS
}
