//! The limits on one bucket, and the arithmetic of applying them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::admit::Wait;
use super::allowance::Allowance;
use super::bucket::Bucket;
use super::calendar::{CalendarQuota, CalendarWindow, WallClock, WallTime};
use super::credit::CATCH_UP;
use super::schedule::Schedule;
use super::sliding::SlidingWindow;
use super::window::{QuotaUse, Window};
use crate::units::{Cost, Hold, Override, Rate, Time, Unit, saturate};

/// The limits on one bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limiter {
    pub unit: Unit,
    /// `None` is unlimited.
    pub schedule: Option<Schedule>,
    pub burst: u64,
    /// The quotas whose windows slide.
    pub quotas: Vec<Rate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calendar_quotas: Vec<CalendarQuota>,
    #[serde(skip)]
    pub clock: WallClock,
}

/// What one bucket remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(super) bucket: Bucket,
    pub(super) windows: Vec<Window>,
}

impl State {
    pub fn is_sound(&self) -> bool {
        self.windows.iter().all(|window| window.quota().is_sound())
    }

    pub fn has_quota_history(&self, now: Time) -> bool {
        self.windows.iter().any(|window| window.used_at(now) > 0)
    }

    /// The quotas that this bucket keeps count for, whoever named them.
    pub fn quotas(&self) -> impl Iterator<Item = Rate> {
        self.windows.iter().map(Window::quota)
    }
}

impl Limiter {
    pub fn unlimited(unit: Unit) -> Limiter {
        Limiter {
            unit,
            schedule: None,
            burst: 1,
            quotas: Vec::new(),
            calendar_quotas: Vec::new(),
            clock: WallClock::default(),
        }
    }

    pub fn is_unlimited(&self) -> bool {
        self.schedule.is_none() && !self.has_quotas()
    }

    #[inline(always)]
    pub fn has_quotas(&self) -> bool {
        !self.quotas.is_empty() || self.follows_calendar()
    }

    /// Every quota, with those of the calendar at their periods' usual length.
    pub fn all_quotas(&self) -> impl Iterator<Item = Rate> {
        self.quotas.iter().copied().chain(self.calendar_quotas.iter().map(CalendarQuota::as_rate))
    }

    /// If so, `set_wall_clock` must be called before anything else, and then every second or so.
    #[inline(always)]
    pub fn follows_calendar(&self) -> bool {
        !self.calendar_quotas.is_empty()
    }

    pub fn set_wall_clock(&mut self, now: Time, wall: impl Into<WallTime>) {
        let (before, wall) = (self.clock.wall, wall.into());
        self.calendar_quotas.iter_mut().for_each(|quota| quota.follow(before, wall));
        self.clock = WallClock { at: now, wall };
    }

    /// Whether the same options would give both, whatever time each was last told.
    pub fn has_same_limits(&self, other: &Limiter) -> bool {
        let mut calendar_pairs = self.calendar_quotas.iter().zip(&other.calendar_quotas);
        (self.unit, &self.schedule, self.burst) == (other.unit, &other.schedule, other.burst)
            && self.all_quotas().eq(other.all_quotas())
            && self.quotas.len() == other.quotas.len()
            && calendar_pairs.all(|(one, another)| one.counts_like(another))
    }

    pub fn is_sound(&self) -> bool {
        let rate = self.schedule.as_ref().map(Schedule::rate);
        self.burst > 0 && rate.into_iter().chain(self.all_quotas()).all(Rate::is_sound)
    }

    /// These limits with another rate.
    pub fn at_rate(&self, rate: Option<Rate>) -> Limiter {
        let (schedule, burst) = match (&self.schedule, rate) {
            (Some(Schedule::Batch(old)), Some(rate)) if rate.parts == 1 => {
                let spare = if self.burst > old.amount { self.burst } else { 0 };
                (Some(Schedule::Batch(rate)), rate.amount.max(spare))
            }
            _ => (rate.map(Schedule::Even), self.burst),
        };
        Limiter { schedule, burst, ..self.clone() }
    }

    /// These limits under an override. A pause is not theirs to enforce.
    pub fn overridden(&self, by: Option<Override>) -> Limiter {
        match by {
            Some(Override::Rate(rate)) => self.at_rate(rate),
            _ => self.clone(),
        }
    }

    pub fn per_second(&self, at: Time) -> Option<f64> {
        self.schedule.as_ref().map(|schedule| schedule.per_second(at))
    }

    /// The quota that `item` would break all by itself.
    pub fn too_small_for(&self, item: Cost) -> Option<Rate> {
        self.all_quotas().find(|quota| item.of(quota.unit) > quota.amount)
    }

    /// Brings `state` up to date, and says what may go now. `credit` is the lateness to make up.
    #[inline(always)]
    pub fn allowance(
        &self,
        state: &mut State,
        now: Time,
        credit: Duration,
        first: Cost,
    ) -> Allowance {
        let mut allowance = Allowance::ALL;
        if let Some(schedule) = &self.schedule {
            let (scale, brim) = (u128::from(schedule.scale()), self.grains(schedule, self.burst));
            let mut since = now - credit.min(CATCH_UP);
            if matches!(schedule, Schedule::Batch(_)) && since < now {
                // A step that overflows the bucket is not lateness, so credit starts at the step.
                since = since.max(now.min(self.when_fits(state, Cost::ZERO, first)));
            }
            state.bucket.settle(schedule, since);
            let room = state.bucket.headroom(schedule, brim, now).filter(|&room| room >= scale);
            let fits = room.map_or(0, |room| room / scale);
            let fits = saturate(fits);
            let empty_until = fits.checked_sub(self.burst);
            allowance = Allowance { unit: self.unit, fits, empty_until, ceiling: Cost::MAX };
        }
        if self.has_quotas() || !state.windows.is_empty() {
            self.open_windows(state, now);
            allowance.ceiling = self.quota_left(state, now);
        }
        allowance
    }

    /// Call `allowance` first.
    #[inline]
    pub fn charge(&self, state: &mut State, now: Time, cost: Cost, stretch: f64) {
        if cost.is_zero() {
            return;
        }
        if let Some(schedule) = &self.schedule {
            let grains = self.grains(schedule, cost.of(self.unit));
            let stretched = || (grains as f64 * stretch).round() as u128;
            state.bucket.fill(if stretch == 1.0 { grains } else { stretched() });
        }
        for window in &mut state.windows {
            window.record(now, cost);
        }
    }

    /// How long `first`, which leads `total`, must wait, if at all. Call `allowance` first.
    pub fn wait(&self, state: &State, now: Time, first: Cost, total: Cost) -> Option<Wait> {
        let (turn, hold) = self.turn(state, now, Cost::ZERO, first);
        (turn > now).then(|| Wait {
            first: turn - now,
            all: self.when_fits(state, total - first, first) - now,
            hold,
        })
    }

    /// When `item` may go, behind `ahead`, and what it waits for. Call `allowance` first.
    pub fn turn(&self, state: &State, now: Time, ahead: Cost, item: Cost) -> (Time, Hold) {
        let by_rate = self.when_fits(state, ahead, item).max(now);
        let by_quota = self
            .windows(state)
            .map(|window| window.when_fits(self.clock, now, ahead + item))
            .fold(now, Time::max);
        if by_quota > by_rate { (by_quota, Hold::Quota) } else { (by_rate, Hold::Rate) }
    }

    /// Charges `late.cost` as if it were sent now.
    pub fn recharge(&self, state: &mut State, now: Time, late: &Late) {
        let sent = now - late.age;
        if let Some(schedule) = self.schedule.as_ref().filter(|_| late.refills_bucket) {
            state.bucket.settle(schedule, now);
            // Only what has leaked since can be put back, or a long record would be paid for twice.
            let grains = self.grains(schedule, late.cost.of(self.unit));
            state.bucket.fill(grains.min(schedule.leaked(sent, now)));
        }
        self.open_windows(state, now);
        for window in &mut state.windows {
            window.refund(sent, sent, now, late.cost);
            window.record(now, late.cost);
        }
    }

    /// Leaks until `now` at this rate, before another takes over.
    pub fn settle(&self, state: &mut State, now: Time) {
        match &self.schedule {
            Some(schedule) => state.bucket.settle(schedule, now),
            None => state.bucket = Bucket::default(),
        }
    }

    /// The units that have not leaked away yet, rounded up.
    pub fn level(&self, state: &State, now: Time) -> u64 {
        self.schedule.as_ref().map_or(0, |schedule| {
            saturate(state.bucket.level_at(schedule, now).div_ceil(schedule.scale().into()))
        })
    }

    pub fn empty_at(&self, state: &State) -> Time {
        let when_empty = |schedule| state.bucket.when_fits(schedule, 0, 0);
        self.schedule.as_ref().map_or(Time::START, when_empty)
    }

    /// Whether there is no room for even one unit that arrives now.
    #[inline(always)]
    pub fn is_full(&self, state: &State, now: Time) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| {
            state.bucket.level_at(schedule, now) > self.grains(schedule, self.burst - 1)
        })
    }

    pub fn is_fresh(&self, state: &State, now: Time) -> bool {
        self.schedule.as_ref().is_none_or(|schedule| state.bucket.level_at(schedule, now) == 0)
            && state.windows.iter().all(|window| window.empty_at(self.clock) <= now)
    }

    /// From when `state` is the same as a new one.
    pub fn fresh_at(&self, state: &State) -> Time {
        let windows = state.windows.iter().map(|window| window.empty_at(self.clock));
        windows.fold(self.empty_at(state), Time::max)
    }

    /// How much of each quota is used, including those that only other processes name.
    pub fn quota_uses(&self, state: &State, now: Time) -> Vec<QuotaUse> {
        state.windows.iter().map(|window| window.usage(self.clock, now)).collect()
    }

    /// What the quotas allow at `time`. Call `allowance` first.
    pub fn quota_left(&self, state: &State, time: Time) -> Cost {
        self.windows(state).fold(Cost::MAX, |left, window| {
            let quota = window.quota();
            left.capped(quota.unit, quota.amount.saturating_sub(window.used_at(time)))
        })
    }

    pub(super) fn grains(&self, schedule: &Schedule, units: u64) -> u128 {
        u128::from(units) * u128::from(schedule.scale())
    }

    /// An item larger than the burst needs only an empty bucket.
    fn when_fits(&self, state: &State, ahead: Cost, item: Cost) -> Time {
        self.schedule.as_ref().map_or(Time::START, |schedule| {
            let units = ahead.of(self.unit).saturating_add(item.of(self.unit).min(self.burst));
            let brim = self.grains(schedule, self.burst);
            state.bucket.when_fits(schedule, brim, self.grains(schedule, units))
        })
    }

    /// A shared state may also hold the windows of other processes: they are fed, but not obeyed.
    pub(super) fn windows<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Window> {
        state.windows.iter().filter(|window| self.names(window))
    }

    fn names(&self, window: &Window) -> bool {
        match window {
            Window::Sliding(window) => self.quotas.contains(&window.quota),
            Window::Calendar(window) => {
                self.calendar_quotas.iter().any(|quota| quota.counts_like(&window.calendar))
            }
        }
    }

    fn open_windows(&self, state: &mut State, now: Time) {
        let windows = &mut state.windows;
        for quota in &self.quotas {
            match windows.iter_mut().find_map(|window| window.sliding_for(quota)) {
                Some(window) => window.quota = *quota,
                None => add(windows, Window::Sliding(SlidingWindow::new(*quota, now))),
            }
        }
        for quota in &self.calendar_quotas {
            match windows.iter_mut().find_map(|window| window.calendar_for(quota)) {
                Some(window) => window.renew(quota, self.clock, now),
                None => add(windows, Window::Calendar(CalendarWindow::new(quota.clone(), now))),
            }
        }
        windows.retain_mut(|window| {
            window.expire(now);
            window.empty_at(self.clock) > now || self.names(window)
        });
    }
}

/// There may be a million keys, each with its own windows, so no room is kept to spare.
fn add(windows: &mut Vec<Window>, window: Window) {
    windows.reserve_exact(1);
    windows.push(window);
}

/// Output that reached its reader well after it was charged.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Late {
    pub cost: Cost,
    pub age: Duration,
    /// Otherwise only the quotas are corrected.
    pub refills_bucket: bool,
}
