//! The run as a bounded number of equal slices of time, from which the report draws everything.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::counters::Outcome;
use crate::units::{Hold, Time};

const MOST_SLICES: usize = 512;

/// A moment at which a reader came back for more or a job ended, and all that was finished by then.
/// A rate between two of these is flattered by neither the pipe nor the reader's input buffer.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    pub at: Time,
    pub finished: u64,
}

impl Checkpoint {
    pub fn rate_since(self, earlier: Checkpoint) -> Option<f64> {
        let amount = self.finished.saturating_sub(earlier.finished) as f64;
        (self.at > earlier.at).then(|| amount / (self.at - earlier.at).as_secs_f64())
    }
}

/// A stretch of the run. Amounts are in the rate's unit.
#[derive(Clone, Default)]
pub struct Slice {
    pub seconds: f64,
    /// What the rate allowed; infinite where there was no rate.
    pub asked: f64,
    /// The highest rate, or speed of a replay, that was asked for at any moment.
    pub top: f64,
    pub released: f64,
    pub dropped: f64,
    /// What the downstream took, each read spread over the time since the one before.
    pub taken: f64,
    /// Under replay, the seconds of the log that the speed asked for, and those that went by.
    pub asked_play: f64,
    pub played: f64,
    /// Seconds spent on each kind of `Hold`.
    pub held: [f64; Hold::KINDS],
    /// The shortest and the longest wait for the downstream, of what was released here.
    pub waits: Option<(Duration, Duration)>,
    pub first_checkpoint: Option<Checkpoint>,
    /// Of the attempts that started here. Latency is in microseconds.
    pub attempts: u64,
    pub failures: u64,
    latency: Option<Histogram<u32>>,
}

impl Slice {
    /// The rate asked for. In a replay the log sets it, and with no limit it is what was sent.
    pub fn rate(&self) -> f64 {
        match self.played > 0.0 {
            true => (self.released + self.dropped) / self.played * self.speed(),
            false if self.asked.is_finite() => self.asked / self.seconds,
            false => self.released / self.seconds,
        }
    }

    /// The speed that a replay was asked for.
    pub fn speed(&self) -> f64 {
        self.asked_play / self.seconds
    }

    pub fn held_by(&self, holds: &[Hold]) -> f64 {
        holds.iter().map(|&hold| self.held[hold as usize]).sum()
    }

    pub fn failure_share(&self) -> f64 {
        self.failures as f64 / self.attempts.max(1) as f64
    }

    pub fn latency(&self, percentile: u8) -> Option<Duration> {
        Some(Duration::from_micros(self.latency.as_ref()?.value_at_percentile(percentile.into())))
    }

    pub fn note_wait(&mut self, wait: Duration) {
        let (shortest, longest) = self.waits.unwrap_or((wait, wait));
        self.waits = Some((shortest.min(wait), longest.max(wait)));
    }

    pub fn note_outcome(&mut self, outcome: &Outcome) {
        self.attempts += 1;
        self.failures += u64::from(outcome.failed);
        let micros = outcome.latency.min(Duration::from_secs(86400)).as_micros() as u64;
        self.histogram().record(micros).expect("the histogram grows as needed");
    }

    pub fn sum<'a>(slices: impl IntoIterator<Item = &'a Slice>) -> Slice {
        let mut sum = Slice::default();
        for slice in slices {
            sum.seconds += slice.seconds;
            sum.asked += slice.asked;
            sum.top = sum.top.max(slice.top);
            sum.released += slice.released;
            sum.dropped += slice.dropped;
            sum.taken += slice.taken;
            sum.asked_play += slice.asked_play;
            sum.played += slice.played;
            sum.held.iter_mut().zip(slice.held).for_each(|(total, held)| *total += held);
            sum.first_checkpoint = sum.first_checkpoint.or(slice.first_checkpoint);
            sum.attempts += slice.attempts;
            sum.failures += slice.failures;
            if let Some((shortest, longest)) = slice.waits {
                sum.note_wait(shortest);
                sum.note_wait(longest);
            }
            if let Some(latency) = &slice.latency {
                sum.histogram().add(latency).expect("the histogram grows as needed");
            }
        }
        sum
    }

    fn histogram(&mut self) -> &mut Histogram<u32> {
        self.latency.get_or_insert_with(|| Histogram::new(2).expect("two digits are valid"))
    }
}

pub struct Timeline {
    pub slices: Vec<Slice>,
    /// It doubles whenever the slices run out.
    width_ns: u64,
}

impl Timeline {
    pub fn new() -> Timeline {
        Timeline { slices: Vec::new(), width_ns: 2_000_000 }
    }

    pub fn slice_at(&mut self, time: Time) -> &mut Slice {
        while time.0 / self.width_ns >= MOST_SLICES as u64 {
            self.slices = self.slices.chunks(2).map(Slice::sum).collect();
            self.width_ns *= 2;
        }
        let index = (time.0 / self.width_ns) as usize;
        self.slices.resize_with(self.slices.len().max(index + 1), Slice::default);
        &mut self.slices[index]
    }

    /// Calls `add` for each slice that the span touches, with the seconds of it that lie there.
    pub fn spread(&mut self, mut from: Time, to: Time, mut add: impl FnMut(&mut Slice, f64)) {
        self.slice_at(to);
        while from < to {
            let end = to.min(Time((from.0 + 1).next_multiple_of(self.width_ns)));
            add(self.slice_at(from), (end - from).as_secs_f64());
            from = end;
        }
    }
}

/// Sums `slices` into at most `count` groups of nearly equal size.
pub fn divide(slices: &[Slice], count: usize) -> Vec<Slice> {
    let count = count.min(slices.len());
    let edge = |group: usize| group * slices.len() / count;
    (0..count).map(|it| Slice::sum(&slices[edge(it)..edge(it + 1)])).collect()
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
        let whole = Slice::sum(&timeline.slices);
        assert_eq!((whole.attempts, whole.seconds.round()), (86_400, 86_400.0));
    }
}
