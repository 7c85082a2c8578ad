//! The run as a bounded number of equal slices of time, from which the report draws everything.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::counters::Outcome;
use crate::units::{Hold, Time};

const MOST_SLICES: usize = 512;

/// A moment at which the downstream came back for more, or finished a job.
///
/// A reader takes a piece, works on it and comes back, so only then does that piece count as done.
/// Rates between two such moments are flattered by neither the pipe nor the reader's input buffer.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    pub at: Time,
    /// All that it had taken before.
    pub done: u64,
    /// How long it had been away.
    pub absence: Duration,
}

impl Checkpoint {
    pub fn rate_since(self, earlier: Checkpoint) -> f64 {
        self.done.saturating_sub(earlier.done) as f64 / (self.at - earlier.at).as_secs_f64()
    }
}

#[derive(Clone, Default)]
pub struct Slice {
    pub seconds: f64,
    /// The units that the rate allowed; infinite where there was no rate.
    pub asked: f64,
    pub released: f64,
    pub dropped: f64,
    /// The units that the downstream took, each gulp spread over the time since the one before.
    pub achieved: f64,
    /// Under replay, the seconds of the log's own time that went by.
    pub played: f64,
    /// Under replay, the seconds of the log that the speed asked for.
    pub asked_play: f64,
    /// The seconds by which the flow fell behind its schedule, other than for lack of input, a
    /// quota or a pause. It is negative where the flow caught up.
    pub lost: f64,
    /// The longest `Delay`, in seconds.
    pub delay: f64,
    /// Seconds spent on each kind of `Hold`.
    pub held: [f64; Hold::KINDS],
    /// The checkpoint that ended the longest absence.
    pub checkpoint: Option<Checkpoint>,
    pub attempts: u64,
    pub failures: u64,
    /// In microseconds.
    pub latency: Option<Histogram<u32>>,
}

impl Slice {
    pub fn asked_rate(&self) -> f64 {
        self.asked / self.seconds
    }

    pub fn achieved_rate(&self) -> f64 {
        self.achieved / self.seconds
    }

    /// The rate asked for, or where there was none, the rate sent.
    pub fn rate(&self) -> f64 {
        if self.asked.is_finite() { self.asked_rate() } else { self.released / self.seconds }
    }

    /// Where on its ramp the run was: the speed of a replay, or else the rate.
    pub fn level(&self) -> f64 {
        if self.is_replay() { self.asked_play / self.seconds } else { self.asked_rate() }
    }

    pub fn is_replay(&self) -> bool {
        self.asked_play > 0.0
    }

    pub fn held_by(&self, hold: Hold) -> f64 {
        self.held[hold as usize]
    }

    pub fn held_by_downstream(&self) -> f64 {
        self.held_by(Hold::Reader) + self.held_by(Hold::Slot)
    }

    fn note_checkpoint(&mut self, checkpoint: Checkpoint) {
        if self.checkpoint.is_none_or(|kept| checkpoint.absence > kept.absence) {
            self.checkpoint = Some(checkpoint);
        }
    }

    pub fn note_outcome(&mut self, outcome: &Outcome) {
        self.attempts += 1;
        self.failures += u64::from(outcome.failed);
        let micros = outcome.latency.min(Duration::from_secs(86400)).as_micros() as u64;
        self.latency().record(micros).expect("the histogram grows as needed");
    }

    pub fn sum<'a>(slices: impl IntoIterator<Item = &'a Slice>) -> Slice {
        let mut sum = Slice::default();
        for slice in slices {
            sum.seconds += slice.seconds;
            sum.asked += slice.asked;
            sum.released += slice.released;
            sum.achieved += slice.achieved;
            sum.played += slice.played;
            sum.asked_play += slice.asked_play;
            sum.dropped += slice.dropped;
            sum.delay = sum.delay.max(slice.delay);
            sum.lost += slice.lost;
            sum.held.iter_mut().zip(slice.held).for_each(|(total, held)| *total += held);
            sum.attempts += slice.attempts;
            sum.failures += slice.failures;
            if let Some(checkpoint) = slice.checkpoint {
                sum.note_checkpoint(checkpoint);
            }
            if let Some(latency) = &slice.latency {
                sum.latency().add(latency).expect("the histogram grows as needed");
            }
        }
        sum
    }

    fn latency(&mut self) -> &mut Histogram<u32> {
        self.latency
            .get_or_insert_with(|| Histogram::new(2).expect("two digits is a valid precision"))
    }
}

pub struct Timeline {
    slices: Vec<Slice>,
    /// It doubles whenever the slices run out.
    width_ns: u64,
    /// When the downstream last took something, and how much.
    last_piece: (Time, u64),
}

impl Timeline {
    pub fn new() -> Timeline {
        Timeline { slices: Vec::new(), width_ns: 2_000_000, last_piece: (Time::START, 0) }
    }

    pub fn slices(&self) -> &[Slice] {
        let length = self.slices.iter().rposition(|slice| slice.seconds > 0.0);
        &self.slices[..length.map_or(0, |last| last + 1)]
    }

    pub fn first_take(&self) -> Option<Time> {
        self.slices.iter().find_map(|slice| Some(slice.checkpoint?.at))
    }

    pub fn last_piece(&self) -> (Time, u64) {
        self.last_piece
    }

    pub fn note_take(&mut self, checkpoint: Checkpoint, piece: u64) {
        self.last_piece = (checkpoint.at, piece);
        self.slice_at(checkpoint.at).note_checkpoint(checkpoint);
    }

    /// The index in `slices` of the slice that holds `time`.
    pub fn index_of(&self, time: Time) -> usize {
        (time.0 / self.width_ns) as usize
    }

    pub fn start_of(&self, index: usize) -> Time {
        Time(index as u64 * self.width_ns)
    }

    pub fn slice_at(&mut self, time: Time) -> &mut Slice {
        while self.index_of(time) >= MOST_SLICES {
            self.slices = self.slices.chunks(2).map(Slice::sum).collect();
            self.width_ns *= 2;
        }
        let index = self.index_of(time);
        if self.slices.len() <= index {
            self.slices.resize_with(index + 1, Slice::default);
        }
        &mut self.slices[index]
    }

    /// Calls `add` for each slice that the span touches, with the seconds of it that lie there.
    pub fn spread(&mut self, mut from: Time, to: Time, mut add: impl FnMut(&mut Slice, f64)) {
        self.slice_at(to);
        while from < to {
            let end = to.min(self.start_of(self.index_of(from) + 1));
            add(self.slice_at(from), (end - from).as_secs_f64());
            from = end;
        }
    }

    /// The run in at most `count` consecutive parts.
    pub fn parts(&self, count: usize) -> Vec<Slice> {
        divide(&self.slices().iter().collect::<Vec<_>>(), count)
    }
}

/// Sums `slices` into at most `count` groups of nearly equal size.
pub fn divide(slices: &[&Slice], count: usize) -> Vec<Slice> {
    let count = count.min(slices.len());
    let edge = |group: usize| group * slices.len() / count;
    (0..count)
        .map(|group| Slice::sum(slices[edge(group)..edge(group + 1)].iter().copied()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_jobs_takes_no_more_room_than_an_hour_and_loses_none() {
        let mut timeline = Timeline::new();
        for second in 0..86_400 {
            let started = Time::START + Duration::from_secs(second);
            let latency = Duration::from_millis(second % 900);
            timeline.spread(started, started + Duration::from_secs(1), |slice, seconds| {
                slice.seconds += seconds;
            });
            timeline.slice_at(started).note_outcome(&Outcome { started, latency, failed: false });
            assert!(timeline.slices.len() <= MOST_SLICES);
        }
        let histograms = timeline.slices.iter().filter_map(|slice| slice.latency.as_ref());
        assert!(histograms.map(Histogram::distinct_values).sum::<usize>() < 2048 * MOST_SLICES);
        let whole = Slice::sum(timeline.slices());
        assert_eq!((whole.attempts, whole.seconds.round()), (86_400, 86_400.0));
    }
}
