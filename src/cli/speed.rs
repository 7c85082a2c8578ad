//! The grammar of a replay's speed, such as `10x`, which may stand wherever RATE sets the pace.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::number::{self, Fraction};
use super::rate::{self, Limit};
use crate::units::{Rate, Unit};

/// Speeds are kept to this many parts of one, which leaves the arithmetic room for the fastest.
const FINEST_PART: u128 = 1_000_000_000;
const RANGE: std::ops::RangeInclusive<f64> = 1e-6..=1e9;

/// What sets the pace: a rate, or the records' own stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tempo {
    Limit(Limit),
    /// In nanoseconds of the log's time.
    Speed(Rate),
}

impl Tempo {
    /// `None` if it is unlimited, or a speed.
    pub fn rate(self) -> Option<Rate> {
        match self {
            Tempo::Limit(limit) => limit.0,
            Tempo::Speed(_) => None,
        }
    }

    pub fn speed(self) -> Option<Rate> {
        match self {
            Tempo::Speed(speed) => Some(speed),
            Tempo::Limit(_) => None,
        }
    }
}

pub fn tempo(text: &str) -> Result<Tempo> {
    match number::split_number(text.trim()) {
        (number, "x" | "X" | "×") if !number.is_empty() => speed(number).map(Tempo::Speed),
        _ => rate::limit(text).map(Tempo::Limit),
    }
}

/// One stage of `--ramp`.
pub fn stage(text: &str) -> Result<(Tempo, Duration)> {
    let (target, length) =
        text.rsplit_once(':').context("a stage is RATE:DURATION, as in 500/s:30s")?;
    let target = tempo(target)?;
    ensure!(target != Tempo::Limit(Limit(None)), "a ramp cannot go to 'unlimited'; give a rate");
    Ok((target, number::duration(length)?))
}

fn speed(number: &str) -> Result<Rate> {
    number::refuse_comma(&format!("{number}x"))?;
    let Fraction { top, bottom } = Fraction::parse(number)?;
    ensure!(
        RANGE.contains(&(top as f64 / bottom as f64)),
        "a speed is from 0.000001x to 1_000_000_000x"
    );
    let parts = bottom.min(FINEST_PART);
    let amount = top * parts / bottom;
    Ok(Rate { unit: Unit::Records, amount: amount as u64, parts: parts as u64, period_ns: 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_speed_is_exact_and_in_range() {
        let speed = |text| tempo(text).ok()?.speed().map(|speed| (speed.amount, speed.parts));
        assert_eq!(speed("10x"), Some((10, 1)));
        assert_eq!(speed(" 0.5 X"), Some((1, 2)));
        assert_eq!(speed("1_000_000_000x"), Some((1_000_000_000, 1)));
        assert_eq!(speed("0.333333333333333333333x"), Some((333_333_333, 1_000_000_000)));
        for refused in ["0x", "x", "1,5x", "-1x", "2000000000x", "1.2.3x", "10x/s"] {
            assert!(tempo(refused).is_err(), "{refused}");
        }
    }
}
