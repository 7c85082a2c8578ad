//! The run as a bounded number of equal slices of time.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::counters::Outcome;
use crate::units::{Hold, Time};

const MOST_SLICES: usize = 512;

#[derive(Clone, Default)]
pub struct Slice {
    pub seconds: f64,
    pub asked: f64,
    pub achieved: f64,
    /// Seconds spent on each kind of `Hold`.
    pub held: [f64; Hold::KINDS],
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

    /// The rate asked for, or where that was unlimited, the rate achieved.
    pub fn rate(&self) -> f64 {
        if self.asked.is_finite() { self.asked_rate() } else { self.achieved_rate() }
    }

    pub fn sum<'a>(slices: impl IntoIterator<Item = &'a Slice>) -> Slice {
        let mut sum = Slice::default();
        for slice in slices {
            sum.seconds += slice.seconds;
            sum.asked += slice.asked;
            sum.achieved += slice.achieved;
            sum.held.iter_mut().zip(slice.held).for_each(|(total, held)| *total += held);
            sum.attempts += slice.attempts;
            sum.failures += slice.failures;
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
    pub slices: Vec<Slice>,
    /// It doubles whenever the slices run out.
    width_ns: u64,
}

impl Timeline {
    pub fn new() -> Timeline {
        Timeline { slices: Vec::new(), width_ns: 2_000_000 }
    }

    /// Calls `add` for each slice that the span touches, with the seconds of it that lie there.
    pub fn spread(&mut self, mut from: Time, to: Time, mut add: impl FnMut(&mut Slice, f64)) {
        self.reach(to);
        while from < to {
            let end = to.min(Time((from.0 + 1).next_multiple_of(self.width_ns)));
            add(&mut self.slices[(from.0 / self.width_ns) as usize], (end - from).as_secs_f64());
            from = end;
        }
    }

    pub fn record(&mut self, outcome: &Outcome) {
        self.reach(outcome.started);
        let slice = &mut self.slices[(outcome.started.0 / self.width_ns) as usize];
        slice.attempts += 1;
        slice.failures += u64::from(outcome.failed);
        let micros = outcome.latency.min(Duration::from_secs(86400)).as_micros() as u64;
        slice.latency().record(micros).expect("the histogram grows as needed");
    }

    /// The run in at most `count` consecutive parts.
    pub fn parts(&self, count: usize) -> Vec<Slice> {
        let slices: Vec<&Slice> = self.slices.iter().filter(|slice| slice.seconds > 0.0).collect();
        divide(&slices, count)
    }

    fn reach(&mut self, time: Time) {
        while time.0 / self.width_ns >= MOST_SLICES as u64 {
            self.slices = self.slices.chunks(2).map(Slice::sum).collect();
            self.width_ns *= 2;
        }
        let needed = (time.0 / self.width_ns) as usize + 1;
        if self.slices.len() < needed {
            self.slices.resize_with(needed, Slice::default);
        }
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
