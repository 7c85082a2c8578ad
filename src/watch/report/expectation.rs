//! What `--expect` decides. It goes by the figures of the verdict, and passes nothing unmeasured.

use super::capacity::{self, TOLERANCE};
use super::timeline::Slice;
use crate::watch::options::Expected;

/// A failure is higher up a ramp than the rates that are at least this many times lower.
const RAMP_STEP: f64 = 1.02;

/// Why an expectation was not met. The figures are rates or speeds, as the expectation is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    ReaderDied,
    NeverAsked(f64),
    /// By something other than the downstream.
    HeldTo(f64),
    Sustained(f64),
    Unmeasured,
    Failures,
    Drops,
}

/// What was measured, as rates or speeds.
pub struct Evidence {
    pub has_reader_died: bool,
    pub has_fallen_behind: bool,
    /// The most that was asked for through a good part of the run.
    pub asked: Option<f64>,
    /// What something other than the downstream held the flow to.
    pub held_to: Option<f64>,
    pub sustained: Option<f64>,
}

pub fn shortfall(expected: Expected, evidence: &Evidence, slices: &[Slice]) -> Option<Shortfall> {
    let (Expected::Rate(wanted) | Expected::Speed(wanted)) = expected;
    let is_short = |figure: f64| figure < wanted * (1.0 - TOLERANCE);
    let has_dropped = slices.iter().any(|slice| slice.dropped > 0.0);
    Some(match *evidence {
        Evidence { has_reader_died: true, .. } => Shortfall::ReaderDied,
        Evidence { has_fallen_behind: true, sustained: Some(figure), .. } if is_short(figure) => {
            Shortfall::Sustained(figure)
        }
        Evidence { asked: Some(figure), .. } if is_short(figure) => Shortfall::NeverAsked(figure),
        Evidence { held_to: Some(figure), .. } if is_short(figure) => Shortfall::HeldTo(figure),
        Evidence { sustained: None, .. } => Shortfall::Unmeasured,
        Evidence { sustained: Some(figure), .. } if is_short(figure) => {
            Shortfall::Sustained(figure)
        }
        // Drops keep a replay at its speed whatever the downstream does.
        _ if has_dropped && matches!(expected, Expected::Speed(_)) => Shortfall::Drops,
        _ if !are_failures_excused(expected, slices) => Shortfall::Failures,
        _ => return None,
    })
}

/// Jobs may fail only higher up a ramp: above what is expected, and after it was sustained at a
/// lower level than any failure's.
fn are_failures_excused(expected: Expected, slices: &[Slice]) -> bool {
    let failing = || slices.iter().filter(|slice| slice.failures > 0);
    let Some(lowest) = failing().map(Slice::level).reduce(f64::min) else { return true };
    let lower = slices.iter().take_while(|slice| slice.level() * RAMP_STEP < lowest).count();
    let (wanted, sustained, lowest) = match expected {
        Expected::Rate(rate) => {
            let lowest = failing().map(Slice::rate).fold(f64::INFINITY, f64::min);
            (rate, capacity::best_rate(slices, 0..lower), lowest)
        }
        Expected::Speed(speed) => {
            (speed, capacity::best_average(&slices[..lower], |slice| slice.played), lowest)
        }
    };
    sustained >= Some(wanted * (1.0 - TOLERANCE)) && lowest > wanted * (1.0 + TOLERANCE)
}
