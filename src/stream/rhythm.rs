//! Recognises a reader that collects in steady batches, such as a poller or a bulk loader.
//!
//! Such a reader is away for the same time however much it takes, and catches up when it returns.
//! After two absences that match, the backlog is allowed to double, as a trial. A reader that is
//! simply slow for each record then stays away longer, or does not catch up, and the trial ends.
//! Irregular stalls never match in the first place.

use std::time::Duration;

use crate::units::Time;

/// How far the lengths of two absences may differ, and still match.
const LENGTH_TOLERANCE: f64 = 0.2;
/// The same for the time, or the amount read, from one absence to the next.
const CYCLE_TOLERANCE: f64 = 0.1;
/// The backlog may last this much longer than the usual absence. It exceeds `LENGTH_TOLERANCE`, so
/// that a slow reader's absence always grows out of that.
const HEADROOM: f64 = 1.3;
/// After this many matches the rhythm is established, and need not be exact.
const ESTABLISHED: u32 = 3;
/// A rhythm lapses after this many cycles with no absence.
const LAPSE_CYCLES: u32 = 4;

/// A time in which data waited, and the reader took none.
#[derive(Clone, Copy)]
pub struct Absence {
    pub length: Duration,
    pub ended: Time,
    /// All that the reader had taken when it left.
    pub read_before: u64,
    /// Whether it had taken all that its previous absence left waiting, before it left again.
    pub had_caught_up: bool,
}

/// From the end of one absence to the end of the next.
#[derive(Clone, Copy)]
struct Cycle {
    absence: Duration,
    length: Duration,
    amount: u64,
}

#[derive(Default)]
pub struct Rhythm {
    /// When the last absence ended, and how much had been read before it.
    last: (Time, u64),
    /// The cycle that later ones are compared with.
    pattern: Option<Cycle>,
    matches: u32,
    /// Each failed trial makes the next wait for more matches.
    failed_trials: u32,
    /// How long the backlog may last; zero while there is no rhythm.
    grace: Duration,
}

impl Rhythm {
    pub fn grace(&self) -> Duration {
        self.grace
    }

    /// Notes an absence, during which the backlog was allowed to last for `allowed`. True if it was
    /// part of a rhythm, so that what the reader then takes is no flood.
    pub fn note(&mut self, absence: Absence, allowed: Duration) -> bool {
        let (last_end, last_read) =
            std::mem::replace(&mut self.last, (absence.ended, absence.read_before));
        let cycle = Cycle {
            absence: absence.length,
            length: absence.ended - last_end,
            amount: absence.read_before - last_read,
        };
        let is_on_trial = !self.grace.is_zero();
        let matched = self.pattern.filter(|pattern| self.matches(pattern, &cycle));
        let Some(pattern) = matched.filter(|_| absence.had_caught_up) else {
            self.failed_trials += u32::from(is_on_trial && self.matches < ESTABLISHED);
            (self.pattern, self.matches, self.grace) = (Some(cycle), 0, Duration::ZERO);
            return false;
        };
        self.matches += 1;
        // The first length stays the measure, so that absences cannot creep up.
        self.pattern = Some(Cycle { absence: pattern.absence, ..cycle });
        if self.matches > self.failed_trials.min(4) * 2 {
            let growth = if is_on_trial { 4 } else { 2 };
            self.grace = pattern.absence.mul_f64(HEADROOM).min(allowed.saturating_mul(growth));
        }
        is_on_trial
    }

    /// Ends a rhythm that the reader has not kept up. `is_away` if data is waiting for it now.
    pub fn expire(&mut self, now: Time, is_away: bool) {
        if let Some(pattern) = self.pattern
            && !is_away
            && now - self.last.0 > pattern.length.saturating_mul(LAPSE_CYCLES)
        {
            (self.matches, self.grace) = (0, Duration::ZERO);
        }
    }

    fn matches(&self, pattern: &Cycle, cycle: &Cycle) -> bool {
        let is_near = |one: f64, other: f64, tolerance| (one - other).abs() <= tolerance * other;
        let (away, usual) = (cycle.absence.as_secs_f64(), pattern.absence.as_secs_f64());
        if self.matches >= ESTABLISHED && !self.grace.is_zero() {
            return away <= usual * (1.0 + LENGTH_TOLERANCE);
        }
        let keeps_time =
            is_near(cycle.length.as_secs_f64(), pattern.length.as_secs_f64(), CYCLE_TOLERANCE);
        let keeps_count = is_near(cycle.amount as f64, pattern.amount as f64, CYCLE_TOLERANCE);
        is_near(away, usual, LENGTH_TOLERANCE) && (keeps_time || keeps_count)
    }
}
