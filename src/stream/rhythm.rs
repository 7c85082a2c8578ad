//! Recognises a reader that collects in steady batches, such as a poller or a bulk loader.
//!
//! Such a reader is away for the same time however much it takes, and catches up when it returns.
//! After two absences that match, the backlog is allowed to double, as a trial. A reader that is
//! simply slow for each record then stays away longer, or does not catch up, and the trial ends.
//! One that passes gets all that piles up while it is away; or first a larger trial, if it takes so
//! few records that it could have passed by chance.

use std::time::Duration;

use crate::units::{Cost, Time};

/// How far the lengths of two absences may differ, and still match.
const LENGTH_TOLERANCE: f64 = 0.2;
/// The same for the time, or the amount read, between absences.
const PRESENCE_TOLERANCE: f64 = 0.05;
/// A reader that leaves again this soon is away after every read. Looks are no more exact than this.
const BRIEF: Duration = Duration::from_millis(40);
/// The backlog may last this much longer than the usual absence. It exceeds `LENGTH_TOLERANCE`, so
/// that a slow reader's absence always grows out of that.
const HEADROOM: f64 = 1.3;
/// With fewer records than this behind them, matches could be chance.
const FEWEST_RECORDS: u64 = 10;
/// With this many in a single cycle, one trial is proof enough.
const MANY_RECORDS: u64 = 20;
/// A rhythm lapses after this many cycles with no absence.
const LAPSE_CYCLES: u32 = 4;

/// A time in which data waited, and the reader took none.
#[derive(Clone, Copy)]
pub struct Absence {
    /// When the reader last took something, and when data then began to wait.
    pub last_read: Time,
    pub began: Time,
    pub ended: Time,
    /// All that the reader had taken when it left.
    pub read_before: Cost,
    /// Whether it had taken all that its previous absence left waiting, before it left again.
    pub had_caught_up: bool,
}

/// A time of reading, and the absence that follows it.
#[derive(Clone, Copy)]
struct Cycle {
    presence: Duration,
    amount: Cost,
    absence: Duration,
}

impl Cycle {
    fn is_like(&self, cycle: &Cycle) -> bool {
        let (away, usual) = (cycle.absence, self.absence);
        let keeps_time = cycle.presence.abs_diff(self.presence)
            <= BRIEF.max(self.presence.mul_f64(PRESENCE_TOLERANCE));
        let keeps_count = cycle.amount.bytes.abs_diff(self.amount.bytes) as f64
            <= self.amount.bytes as f64 * PRESENCE_TOLERANCE
            || (cycle.amount.records.abs_diff(self.amount.records) as f64)
                < self.amount.records as f64 * PRESENCE_TOLERANCE;
        away.abs_diff(usual) <= usual.mul_f64(LENGTH_TOLERANCE) && (keeps_time || keeps_count)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Watching,
    /// The backlog may last this long, and so many absences have matched since it could.
    Trial(Duration, u32),
    Established,
}

#[derive(Default)]
pub struct Rhythm {
    /// When the last absence ended, and how much had been read before it.
    last: (Time, Cost),
    /// The cycle that the next is compared with.
    pattern: Option<Cycle>,
    stage: Stage,
    /// The cycles that have matched in a row, and what was read in them.
    matches: u32,
    matched: Cost,
    /// Each failed trial makes the next wait for more matches.
    failed_trials: u32,
}

impl Rhythm {
    /// How long the backlog may last; zero while there is no sign of a rhythm.
    pub fn grace(&self) -> Duration {
        match (self.stage, self.pattern) {
            (Stage::Trial(grace, _), _) => grace,
            (Stage::Established, Some(pattern)) => pattern.absence.mul_f64(HEADROOM),
            _ => Duration::ZERO,
        }
    }

    /// What such a reader takes after an absence is no flood.
    pub fn is_established(&self) -> bool {
        self.stage == Stage::Established
    }

    /// Whether the last absence was like the one before.
    pub fn has_matched(&self) -> bool {
        self.matches > 0
    }

    /// The time between the reads of a reader that is away after every one; otherwise zero.
    pub fn poll_gap(&self) -> Duration {
        self.pattern.filter(|it| it.presence <= BRIEF).map_or(Duration::ZERO, |it| it.absence)
    }

    /// Notes an absence, during which the backlog was allowed to last for `allowed`.
    pub fn note(&mut self, absence: Absence, allowed: Duration) {
        let (last_end, last_read) =
            std::mem::replace(&mut self.last, (absence.ended, absence.read_before));
        let presence = absence.last_read - last_end;
        // A poller's absence begins at its last read, even if nothing was sent for a while.
        let is_poller = presence <= BRIEF;
        let began = if is_poller { absence.last_read } else { absence.began };
        let cycle = Cycle {
            presence,
            amount: absence.read_before - last_read,
            absence: absence.ended - began,
        };
        let Some(pattern) = self.pattern.filter(|it| absence.had_caught_up && it.is_like(&cycle))
        else {
            self.failed_trials += u32::from(matches!(self.stage, Stage::Trial(..)));
            self.pattern = Some(cycle);
            return self.start_again();
        };
        // The first length stays the measure, so that absences cannot creep up.
        self.pattern = Some(Cycle { absence: pattern.absence, ..cycle });
        (self.matches, self.matched) = (self.matches + 1, self.matched + cycle.amount);
        let has_enough = self.matched.records >= FEWEST_RECORDS || self.matched.records == 0;
        let trial = |growth| allowed.saturating_mul(growth).min(pattern.absence.mul_f64(HEADROOM));
        let (half, is_few) =
            (pattern.absence / 2, (1..MANY_RECORDS).contains(&cycle.amount.records));
        self.stage = match self.stage {
            Stage::Watching if self.matches > self.failed_trials.min(4) * 2 => {
                Stage::Trial(trial(2), 0)
            }
            // What a reader takes shows only in the absence after the one in which it piled up.
            Stage::Trial(grace, passed) if passed == 0 || !has_enough => {
                Stage::Trial(grace, passed + 1)
            }
            // While the backlog is charged again, it cannot last longer than half the absence.
            Stage::Trial(..) if is_few && allowed < half.mul_f64(0.9) => {
                Stage::Trial(trial(4).min(half), 0)
            }
            Stage::Trial(..) => Stage::Established,
            unchanged => unchanged,
        };
    }

    /// Ends a rhythm that the reader has not kept up. `is_away` if data is waiting for it now.
    pub fn expire(&mut self, now: Time, is_away: bool) {
        if let Some(Cycle { presence, absence, .. }) = self.pattern
            && !is_away
            && now - self.last.0 > (presence + absence).saturating_mul(LAPSE_CYCLES)
        {
            self.start_again();
        }
    }

    fn start_again(&mut self) {
        (self.stage, self.matches, self.matched) = (Stage::Watching, 0, Cost::ZERO);
    }
}
