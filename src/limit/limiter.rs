//! The limits on one bucket, and the arithmetic of applying them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::admit::Wait;
use super::allowance::{Allowance, Items};
use super::bucket::Bucket;
use super::credit::CATCH_UP;
use super::quota::Window;
use super::schedule::Schedule;

use crate::units::{Cost, Hold, Rate, Time, Unit, saturate};

/// The limits on one bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limiter {
    pub unit: Unit,
    /// `None` is unlimited.
    pub schedule: Option<Schedule>,
    pub burst: u64,
    pub quotas: Vec<Rate>,
}

/// What one bucket remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    bucket: Bucket,
    windows: Vec<Window>,
}

impl State {
    pub fn is_sound(&self) -> bool {
        self.windows.iter().all(|window| window.quota.is_sound())
    }
}

/// The terms on which items ask to pass.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// How long they have been waiting. Only this earns catch-up.
    pub waited: Duration,
    /// The longest they will wait from now.
    pub patience: Duration,
    /// What whoever receives them can take.
    pub room: Allowance,
    /// Set aside for those ahead in line.
    pub ahead: Cost,
    /// Multiplies the charge to the bucket, and so the gap that follows.
    pub stretch: f64,
}

impl Request {
    pub const fn arrival(patience: Duration) -> Request {
        let waited = Duration::ZERO;
        Request { waited, patience, room: Allowance::ALL, ahead: Cost::ZERO, stretch: 1.0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub taken: Cost,
    pub left: Allowance,
    /// Set when a limit holds back the rest.
    pub wait: Option<Wait>,
}

impl Grant {
    /// Nothing may go, and nobody knows for how long.
    pub fn withheld(hold: Hold) -> Grant {
        let wait = Wait { first: Duration::MAX, all: Duration::MAX, hold };
        Grant { taken: Cost::ZERO, left: Allowance::NONE, wait: Some(wait) }
    }
}

impl Limiter {
    pub fn unlimited(unit: Unit) -> Limiter {
        Limiter { unit, schedule: None, burst: 1, quotas: Vec::new() }
    }

    pub fn is_unlimited(&self) -> bool {
        self.schedule.is_none() && self.quotas.is_empty()
    }

    pub fn is_sound(&self) -> bool {
        let rate = self.schedule.as_ref().map(Schedule::rate);
        self.burst > 0 && rate.iter().chain(&self.quotas).all(|rate| rate.is_sound())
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

    pub fn per_second(&self, at: Time) -> Option<f64> {
        self.schedule.as_ref().map(|schedule| schedule.per_second(at))
    }

    /// The quota that `item` would break all by itself.
    pub fn too_small_for(&self, item: Cost) -> Option<Rate> {
        self.quotas.iter().copied().find(|quota| item.of(quota.unit) > quota.amount)
    }

    /// Charges for as much of `items` as may go now, and says when the rest may.
    pub fn draw(
        &self,
        state: &mut State,
        now: Time,
        request: &Request,
        items: impl Items,
    ) -> Grant {
        let allowance = self.allowance(state, now, request, items);
        let taken = items.within(&allowance).fit(&request.room);
        self.charge(state, now, taken, request.stretch);
        let rest = items.split(taken).1;
        let wait = self.wait(state, now, request.ahead, rest);
        Grant { taken, left: allowance.after(taken), wait }
    }

    /// Brings `state` up to date, and says what may go now.
    #[inline(always)]
    pub fn allowance(
        &self,
        state: &mut State,
        now: Time,
        request: &Request,
        items: impl Items,
    ) -> Allowance {
        let mut allowance = Allowance::ALL;
        if let Some(schedule) = &self.schedule {
            let (scale, brim) = (u128::from(schedule.scale()), self.grains(schedule, self.burst));
            let mut since = now - request.waited.min(CATCH_UP);
            if matches!(schedule, Schedule::Batch(_)) && since < now {
                // A step that overflows the bucket is not lateness, so credit starts at the step.
                since = since.max(now.min(self.when_fits(state, Cost::ZERO, items.first())));
            }
            state.bucket.settle(schedule, since);
            let room = state.bucket.headroom(schedule, brim, now).filter(|&room| room >= scale);
            let fits = room.map_or(0, |room| room / scale);
            let fits = saturate(fits);
            let empty_until = fits.checked_sub(self.burst);
            allowance = Allowance { unit: self.unit, fits, empty_until, ceiling: Cost::MAX };
        }
        if !(self.quotas.is_empty() && state.windows.is_empty()) {
            self.open_windows(state, now);
            for window in self.windows(state) {
                allowance.ceiling = allowance.ceiling.capped(window.quota.unit, window.available());
            }
        }
        allowance.after(request.ahead)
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
            window.record(now, cost.of(window.quota.unit));
        }
    }

    /// How long `items` must wait behind `ahead`, if at all. Call `allowance` first.
    pub fn wait(&self, state: &State, now: Time, ahead: Cost, items: impl Items) -> Option<Wait> {
        if items.total().is_zero() {
            return None;
        }
        let first = items.first();
        let by_rate = self.when_fits(state, ahead, first);
        let by_quota = self
            .windows(state)
            .map(|window| window.when_fits(now, (ahead + first).of(window.quota.unit)))
            .fold(now, Time::max);
        let until = by_rate.max(by_quota);
        (until > now).then(|| Wait {
            first: until - now,
            all: self.when_fits(state, ahead + items.total() - first, first) - now,
            hold: if by_quota > by_rate.max(now) { Hold::Quota } else { Hold::Rate },
        })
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
            window.redate(sent, now, late.cost.of(window.quota.unit));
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
            && state.windows.iter().all(|window| window.empty_at() <= now)
    }

    /// From when `state` is the same as a new one.
    pub fn fresh_at(&self, state: &State) -> Time {
        state.windows.iter().map(Window::empty_at).fold(self.empty_at(state), Time::max)
    }

    /// What each quota still allows. Call `allowance` first.
    pub fn quotas_left(&self, state: &State) -> Vec<(Rate, u64)> {
        self.windows(state).map(|window| (window.quota, window.available())).collect()
    }

    fn grains(&self, schedule: &Schedule, units: u64) -> u128 {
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
    fn windows<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Window> {
        state.windows.iter().filter(|window| self.quotas.contains(&window.quota))
    }

    fn open_windows(&self, state: &mut State, now: Time) {
        for quota in &self.quotas {
            match state.windows.iter_mut().find(|window| window.serves(quota)) {
                Some(window) => window.quota = *quota,
                None => {
                    state.windows.reserve_exact(1);
                    state.windows.push(Window::new(*quota));
                }
            }
        }
        state.windows.retain_mut(|window| {
            window.expire(now);
            window.empty_at() > now || self.quotas.contains(&window.quota)
        });
    }
}

/// Output that reached its reader well after it was charged.
#[derive(Clone, Copy, Debug)]
pub struct Late {
    pub cost: Cost,
    pub age: Duration,
    /// Otherwise only the quotas are corrected.
    pub refills_bucket: bool,
}
