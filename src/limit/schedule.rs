//! How much has leaked between two moments, and its inverse.
//!
//! Amounts are in grains. A unit is `scale()` grains, chosen so that a whole number of them leaks
//! each nanosecond: nothing is rounded, so no error can add up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{Rate, Time, saturate};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    Even(Rate),
    /// The whole amount at the end of each period.
    Batch(Rate),
    #[serde(skip)]
    Ramp(Ramp),
}

impl Schedule {
    /// The rate as typed; for a ramp, the first.
    pub fn rate(&self) -> Rate {
        match self {
            Schedule::Even(rate) | Schedule::Batch(rate) => *rate,
            Schedule::Ramp(ramp) => ramp.first,
        }
    }

    pub fn scale(&self) -> u64 {
        match self {
            Schedule::Ramp(_) => Ramp::SCALE,
            _ => self.rate().denominator(),
        }
    }

    #[inline(always)]
    pub fn grains(&self, units: u64) -> u128 {
        u128::from(units) * u128::from(self.scale())
    }

    pub fn per_second(&self, at: Time) -> f64 {
        match self {
            Schedule::Ramp(ramp) => ramp.stage(at).rate_at(at),
            _ => self.rate().per_second(),
        }
    }

    #[inline(always)]
    pub fn leaked(&self, from: Time, to: Time) -> u128 {
        if to <= from {
            return 0;
        }
        match self {
            Schedule::Even(rate) => u128::from(to.0 - from.0) * u128::from(rate.amount),
            Schedule::Batch(rate) => {
                let steps = to.0 / rate.period_ns - from.0 / rate.period_ns;
                u128::from(steps * rate.period_ns) * u128::from(rate.amount)
            }
            Schedule::Ramp(ramp) => ramp.total(to).saturating_sub(ramp.total(from)),
        }
    }

    /// The first moment by which `grains` have leaked since `from`.
    pub fn when_leaked(&self, from: Time, grains: u128) -> Time {
        if grains == 0 {
            return from;
        }
        match self {
            Schedule::Even(rate) => {
                Time(from.0.saturating_add(saturate(grains.div_ceil(rate.amount.into()))))
            }
            Schedule::Batch(rate) => {
                let step = u128::from(rate.period_ns) * u128::from(rate.amount);
                let steps = saturate(grains.div_ceil(step)).saturating_add(from.0 / rate.period_ns);
                Time(steps.saturating_mul(rate.period_ns))
            }
            Schedule::Ramp(ramp) => ramp.reaches(from, ramp.total(from).saturating_add(grains)),
        }
    }
}

/// A rate that moves in straight lines, and then holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Ramp {
    first: Rate,
    stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq)]
struct Stage {
    start: Time,
    units_before: f64,
    rate: f64,
    slope: f64,
}

impl Stage {
    fn rate_at(&self, at: Time) -> f64 {
        self.rate + self.slope * (at - self.start).as_secs_f64()
    }

    fn units_by(&self, at: Time) -> f64 {
        self.units_before + (self.rate + self.rate_at(at)) / 2.0 * (at - self.start).as_secs_f64()
    }
}

impl Ramp {
    const SCALE: u64 = 1 << 40;

    pub fn new(first: Rate, moves: &[(Rate, Duration)]) -> Ramp {
        let mut stages = Vec::new();
        let mut stage =
            Stage { start: Time::START, units_before: 0.0, rate: first.per_second(), slope: 0.0 };
        for &(target, length) in moves {
            let rate = target.per_second();
            if !length.is_zero() {
                stage.slope = (rate - stage.rate) / length.as_secs_f64();
            }
            let start = stage.start + length;
            let next = Stage { start, units_before: stage.units_by(start), rate, slope: 0.0 };
            stages.push(std::mem::replace(&mut stage, next));
        }
        stages.push(stage);
        Ramp { first, stages }
    }

    fn stage(&self, at: Time) -> &Stage {
        &self.stages[self.stages.partition_point(|stage| stage.start <= at) - 1]
    }

    /// Always measured from the start, so that rounding cannot add up.
    #[inline(never)]
    fn total(&self, at: Time) -> u128 {
        (self.stage(at).units_by(at) * Ramp::SCALE as f64) as u128
    }

    fn reaches(&self, from: Time, total: u128) -> Time {
        let (mut early, mut late) = (from.0, from.0.saturating_add(1024));
        while late < u64::MAX && self.total(Time(late)) < total {
            (early, late) = (late, late.saturating_add((late - from.0).saturating_mul(8)));
        }
        while late - early > 1 {
            let middle = early.midpoint(late);
            *(if self.total(Time(middle)) < total { &mut early } else { &mut late }) = middle;
        }
        Time(late)
    }
}
