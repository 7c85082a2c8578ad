//! How far a run has got and how fast it is going, as numbers.

use std::time::Duration;

use super::speedometer::Speedometer;
use crate::counters::Counters;
use crate::units::{Hold, Time, Unit};
use crate::watch::holds::Holds;
use crate::watch::options::Options;

pub struct Reading {
    /// The recent rate, per second.
    pub rate: Option<f64>,
    /// How much of the run is done, from 0 to 1, if its end is known.
    pub share: Option<f64>,
    pub time_left: Option<Duration>,
    /// What the flow has mostly been waiting for.
    pub hold: Hold,
    /// Whether `--total`, and not each key's rate, is what holds the flow.
    pub is_at_total: bool,
}

impl Reading {
    /// Something is left for as long as the run goes on, so this stops short of 100.
    pub fn percent(&self) -> Option<u8> {
        self.share.map(|share| ((share * 100.0) as u8).min(99))
    }
}

/// What a full bar stands for.
#[derive(Clone, Copy)]
enum Goal {
    Amount(Unit, u64),
    Length(Duration),
}

/// Follows the counters, so as to give a `Reading` at any time.
pub struct Gauges {
    options: Options,
    goal: Option<Goal>,
    released: Speedometer,
    toward_goal: Speedometer,
    toward_total: Speedometer,
    pub holds: Holds,
}

impl Gauges {
    pub fn new(options: Options, input_size: Option<u64>) -> Gauges {
        let goal = match (options.size, options.length, input_size) {
            (Some(size), ..) => Some(Goal::Amount(options.unit, size)),
            (_, Some(length), _) => Some(Goal::Length(length)),
            (.., Some(size @ 1..)) => Some(Goal::Amount(Unit::Bytes, size)),
            _ => None,
        };
        let (released, toward_goal, toward_total, holds) = Default::default();
        Gauges { options, goal, released, toward_goal, toward_total, holds }
    }

    pub fn note(&mut self, now: Time, counters: &Counters) {
        self.released.note(now, counters.released.of(self.options.unit));
        if let Some(Goal::Amount(unit, _)) = self.goal {
            self.toward_goal.note(now, (counters.passed + counters.dropped).of(unit));
        }
        if let Some(total) = self.options.total {
            self.toward_total.note(now, counters.released.of(total.unit));
        }
        self.holds.observe(now, counters.hold);
    }

    pub fn read(&self, now: Time, counters: &Counters) -> Reading {
        let (share, seconds_left) = match self.goal {
            None => (None, None),
            Some(Goal::Length(length)) => {
                let length = length.as_secs_f64();
                (Some(now.seconds() / length), Some(length - now.seconds()))
            }
            Some(Goal::Amount(unit, size)) => {
                let (done, size) = (done(counters, unit), size as f64);
                let speed = self.toward_goal.per_second(now).unwrap_or(0.0);
                let is_moving = speed > 0.0 && counters.hold != Hold::Pause;
                let quota_wait = match counters.hold {
                    Hold::Quota => (counters.quota_opens - now).as_secs_f64(),
                    _ => 0.0,
                };
                (Some(done / size), is_moving.then(|| ((size - done) / speed).max(quota_wait)))
            }
        };
        let summed = self.toward_total.per_second(now).zip(self.options.total);
        Reading {
            rate: self.released.per_second(now),
            share: share.map(|share| share.clamp(0.0, 1.0)),
            time_left: seconds_left.and_then(round_eta),
            hold: self.holds.mostly(now),
            is_at_total: summed.is_some_and(|(rate, total)| rate >= 0.9 * total.per_second()),
        }
    }
}

/// Rounds up: to the second, or the minute if it is hours, or the hour if it is days.
fn round_eta(seconds: f64) -> Option<Duration> {
    let step = match seconds {
        ..3600.0 => 1.0,
        3600.0..86400.0 => 60.0,
        _ => 3600.0,
    };
    Duration::try_from_secs_f64((seconds / step).ceil().max(1.0) * step).ok()
}

/// A job counts as passed when it starts, but is done only when it has ended for good.
fn done(counters: &Counters, unit: Unit) -> f64 {
    let unfinished = (counters.jobs.running + counters.jobs.retrying) as f64;
    let average_size = counters.passed.of(unit) as f64 / counters.passed.records.max(1) as f64;
    counters.settled().of(unit) as f64 - unfinished * average_size
}
