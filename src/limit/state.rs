//! What one bucket remembers, and what can be read from that without changing it.

use serde::{Deserialize, Serialize};

use super::bucket::Bucket;
use super::limits::Limits;
use super::window::{QuotaUse, Window};
use crate::units::{Now, Rate, Time, saturate};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(super) bucket: Bucket,
    /// The history behind each quota. A shared bucket also keeps those that only others name.
    pub(super) windows: Vec<Window>,
}

impl State {
    /// The units that have not leaked away yet, rounded up.
    pub fn level(&self, limits: &Limits, now: Time) -> u64 {
        limits.schedule().map_or(0, |schedule| {
            saturate(self.bucket.level_at(schedule, now).div_ceil(schedule.scale().into()))
        })
    }

    /// Whether there is no room for even one unit that arrives now.
    #[inline(always)]
    pub fn is_full(&self, limits: &Limits, now: Time) -> bool {
        let Some(schedule) = &limits.schedule else { return false };
        self.bucket.level_at(schedule, now) > schedule.grains(limits.burst - 1)
    }

    pub fn empty_at(&self, limits: &Limits) -> Time {
        limits.schedule().map_or(Time::START, |schedule| self.bucket.when_fits(schedule, 0, 0))
    }

    /// From when this is the same as a new state.
    pub fn fresh_at(&self, limits: &Limits, now: Now) -> Time {
        self.windows
            .iter()
            .map(|window| window.empty_at(now))
            .fold(self.empty_at(limits), Time::max)
    }

    /// `fresh_at(..) <= time`, without its division.
    pub fn is_fresh_by(&self, limits: &Limits, now: Now, time: Time) -> bool {
        limits.schedule().is_none_or(|schedule| self.bucket.level_at(schedule, time) == 0)
            && self.windows.iter().all(|window| window.empty_at(now) <= time)
    }

    /// Goes over from the limits `old` to `new` at `time`.
    ///
    /// A burst that follows the rate changes with it. The bucket then stays as full, in proportion,
    /// so that a higher rate does not flood and a lower one does not stall.
    pub fn change_limits(&mut self, old: &Limits, new: &Limits, time: Time) {
        let Some(schedule) = old.schedule() else { return self.bucket = Bucket::default() };
        self.bucket.leak_until(schedule, time);
        if old.shape == new.shape && new.schedule.is_some() {
            self.bucket.resize(schedule, old.burst, new.burst);
        }
    }

    pub fn has_quota_history(&self, now: Time) -> bool {
        self.windows.iter().any(|window| window.used_at(now) > 0)
    }

    /// The quotas that this bucket keeps count for, whoever named them.
    pub fn quota_sizes(&self) -> impl Iterator<Item = Rate> {
        self.windows.iter().map(Window::size)
    }

    pub fn quota_uses(&self, now: Now) -> Vec<QuotaUse> {
        self.windows.iter().map(|window| window.usage(now)).collect()
    }

    pub fn is_sound(&self) -> bool {
        self.quota_sizes().all(Rate::is_sound)
    }
}
