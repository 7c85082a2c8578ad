//! Buckets that live in this process.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::admit::{Demand, Limit, Wait};
use super::allowance::Allowance;
use super::limiter::{Late, Limiter, State};
use super::meter::Meter;
use crate::os::{Ready, Waits};
use crate::units::{Cost, Hold, Override, Time};

/// One bucket under its limits. Keys share a `Limiter`, and have a `State` each.
pub struct LocalLimit<'a> {
    pub limiter: &'a Limiter,
    pub state: &'a mut State,
}

impl Limit for LocalLimit<'_> {
    #[inline(always)]
    fn allowance(&mut self, now: Time, demand: &Demand) -> Allowance {
        self.limiter.allowance(self.state, now, demand.credit, demand.first)
    }

    #[inline(always)]
    fn charge(&mut self, now: Time, cost: Cost, stretch: f64) {
        self.limiter.charge(self.state, now, cost, stretch);
    }

    #[inline]
    fn wait(&mut self, now: Time, demand: &Demand) -> Option<Wait> {
        if !demand.will_wait {
            return Some(Wait::indefinite(Hold::Rate));
        }
        self.limiter.wait(self.state, now, demand.first, demand.total)
    }
}

/// How soon a calendar quota learns of a suspend or a step of the clock.
const WALL_CLOCK_CHECK: Duration = Duration::from_secs(1);

/// The limit on a flow that is not shared.
pub struct LocalMeter {
    as_given: Limiter,
    in_force: Limiter,
    overridden: Option<Override>,
    state: State,
}

impl LocalMeter {
    pub fn new(limiter: Limiter) -> LocalMeter {
        let in_force = limiter.clone();
        LocalMeter { as_given: limiter, in_force, overridden: None, state: State::default() }
    }

    pub fn current_override(&self) -> Option<Override> {
        self.overridden
    }

    /// Forgets the level and the quotas' history.
    pub fn forget(&mut self) {
        self.state = State::default();
    }

    fn is_paused(&self) -> bool {
        self.overridden == Some(Override::Pause)
    }

    fn limit(&mut self) -> LocalLimit<'_> {
        LocalLimit { limiter: &self.in_force, state: &mut self.state }
    }
}

impl Limit for LocalMeter {
    fn allowance(&mut self, now: Time, demand: &Demand) -> Allowance {
        if self.is_paused() { Allowance::NONE } else { self.limit().allowance(now, demand) }
    }

    fn charge(&mut self, now: Time, cost: Cost, stretch: f64) {
        self.limit().charge(now, cost, stretch);
    }

    fn wait(&mut self, now: Time, demand: &Demand) -> Option<Wait> {
        if self.is_paused() {
            Some(Wait::indefinite(Hold::Pause))
        } else {
            self.limit().wait(now, demand)
        }
    }
}

impl Meter for LocalMeter {
    fn limiter(&self) -> &Limiter {
        &self.in_force
    }

    fn is_open(&self) -> bool {
        !self.is_paused() && self.in_force.is_unlimited()
    }

    fn is_rested(&self, now: Time) -> bool {
        !self.is_paused() && self.in_force.is_fresh(&self.state, now)
    }

    fn level(&self, now: Time) -> u64 {
        self.in_force.level(&self.state, now)
    }

    fn recharge(&mut self, now: Time, late: &Late) {
        self.in_force.recharge(&mut self.state, now, late);
    }

    fn set_override(&mut self, now: Time, by: Option<Override>) {
        self.in_force.settle(&mut self.state, now);
        (self.in_force, self.overridden) = (self.as_given.overridden(by), by);
    }

    fn advance(&mut self, now: Time, wall: SystemTime, _ready: &Ready) -> Result<()> {
        if self.as_given.follows_calendar() {
            self.as_given.set_wall_clock(now, wall);
            self.in_force.set_wall_clock(now, wall);
        }
        Ok(())
    }

    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if self.as_given.follows_calendar() {
            waits.until(now + WALL_CLOCK_CHECK);
        }
    }
}
