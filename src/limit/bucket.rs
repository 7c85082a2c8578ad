//! The leaky bucket: a level, and the moment at which it was true.

use serde::{Deserialize, Serialize};

use super::schedule::Schedule;
use crate::units::Time;

/// While work is waiting, `at` trails the clock, and what has leaked since is that work's credit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
// A million keys have one each, and `u128` would pad whatever holds it to a multiple of 16 bytes.
#[repr(Rust, packed(8))]
pub struct Bucket {
    level: u128,
    /// Grains to a unit. It is kept so that the level survives a change of rate.
    scale: u64,
    at: Time,
}

impl Bucket {
    /// Leaks until `to`. Whatever would have leaked from an empty bucket is lost.
    #[inline(always)]
    pub fn leak_until(&mut self, schedule: &Schedule, to: Time) {
        self.level = self.level_at(schedule, to);
        self.scale = schedule.scale();
        self.at = self.at.max(to);
    }

    #[inline(always)]
    pub fn level_at(&self, schedule: &Schedule, at: Time) -> u128 {
        self.grains(schedule).saturating_sub(schedule.leaked(self.at, at))
    }

    /// How far the level is below `mark` by `now`, credit included; `None` if it is above.
    #[inline(always)]
    pub fn headroom(&self, schedule: &Schedule, mark: u128, now: Time) -> Option<u128> {
        mark.saturating_add(schedule.leaked(self.at, now)).checked_sub(self.grains(schedule))
    }

    /// When there is room below `mark` for `grains` more.
    pub fn when_fits(&self, schedule: &Schedule, mark: u128, grains: u128) -> Time {
        let excess = self.grains(schedule).saturating_add(grains).saturating_sub(mark);
        schedule.when_leaked(self.at, excess)
    }

    /// `grains` are those of the schedule that it last leaked by.
    pub fn fill(&mut self, grains: u128) {
        self.level = self.level.saturating_add(grains);
    }

    pub fn drain(&mut self, grains: u128) {
        self.level = self.level.saturating_sub(grains);
    }

    /// Keeps the bucket as full, in proportion, when what it holds goes from `old` units to `new`.
    /// What a large item has put in beyond that is still owed in full.
    pub fn resize(&mut self, schedule: &Schedule, old: u64, new: u64) {
        let within = self.level.min(schedule.grains(old));
        let (old, new) = (u128::from(old), u128::from(new));
        let resized = (within / old * new).saturating_add((within % old * new).div_ceil(old));
        self.level = resized.saturating_add(self.level - within);
    }

    #[inline(always)]
    fn grains(&self, schedule: &Schedule) -> u128 {
        let scale = schedule.scale();
        if self.scale == scale || self.scale == 0 { self.level } else { self.rescaled(scale) }
    }

    #[cold]
    fn rescaled(&self, scale: u64) -> u128 {
        let (old, new) = (u128::from(self.scale), u128::from(scale));
        let fraction = (self.level % old * new).div_ceil(old);
        (self.level / old).saturating_mul(new).saturating_add(fraction)
    }
}
