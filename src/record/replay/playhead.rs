//! Where in the log a replay has got to at each moment, and when it reaches each position.
//!
//! Both are measured from one anchor, in whole numbers, so a long run does not drift. The anchor
//! moves only when the replay has fallen behind by more than may be made up.

use std::time::Duration;

use crate::limit::Schedule;
use crate::units::{NANOS_PER_SECOND, Time, saturate};

pub struct Playhead {
    /// A rate whose unit is a nanosecond of the log's time.
    speed: Schedule,
    /// A moment, and how much had been played by then. It is set by the first record.
    anchor: Option<(Time, u64)>,
    /// The log's time that `--max-gap` has cut out. A position is this plus what has been played.
    skipped: u64,
}

impl Playhead {
    pub fn new(speed: Schedule) -> Playhead {
        Playhead { speed, anchor: None, skipped: 0 }
    }

    pub fn speed(&self, now: Time) -> f64 {
        self.speed.per_second(now) / NANOS_PER_SECOND as f64
    }

    pub fn position(&self, now: Time) -> u64 {
        let Some((since, played)) = self.anchor else { return 0 };
        let more = self.speed.leaked(since, now) / u128::from(self.speed.scale());
        played.saturating_add(saturate(more)).saturating_add(self.skipped)
    }

    /// How much of the log has been played on reaching `position`.
    pub fn played(&self, position: u64) -> u64 {
        position.saturating_sub(self.skipped)
    }

    pub fn when_at(&self, position: u64) -> Time {
        let Some((since, played)) = self.anchor else { return Time::START };
        let ahead = self.played(position).saturating_sub(played);
        self.speed.when_leaked(since, u128::from(ahead) * u128::from(self.speed.scale()))
    }

    /// Shifts the schedule so that `position`, which is next to go, is overdue by `credit` at most.
    pub fn limit_lateness(&mut self, now: Time, position: u64, credit: Duration) {
        if self.anchor.is_none() {
            self.anchor = Some((now, self.played(position)));
        } else if self.position(now - credit) > position {
            self.anchor = Some((now - credit, self.played(position)));
        }
    }

    /// Skips enough that the wait between two positions is no longer than `longest`. Returns the
    /// position at which what is left of that wait begins.
    pub fn limit_gap(&mut self, from: u64, to: u64, longest: Duration) -> u64 {
        if self.anchor.is_none() {
            return from;
        }
        let excess = to.saturating_sub(self.position_after(from, longest));
        self.skipped += excess;
        from.saturating_add(excess)
    }

    /// The position that is reached `wait` after `from` is.
    pub fn position_after(&self, from: u64, wait: Duration) -> u64 {
        self.position(self.when_at(from) + wait)
    }
}
