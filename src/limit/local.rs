//! Buckets that live in this process.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::admit::{Demand, Limit, Wait};
use super::allowance::Allowance;
use super::limiter::{Late, Limiter, Request, State};
use super::meter::Meter;
use crate::os::Ready;
use crate::units::{Cost, Hold, Override, Time};

/// One bucket under its limits. Keys share a `Limiter`, and have a `State` each.
pub struct LocalLimit<'a> {
    pub limiter: &'a Limiter,
    pub state: &'a mut State,
}

impl Limit for LocalLimit<'_> {
    #[inline(always)]
    fn allowance(&mut self, now: Time, demand: &Demand) -> Allowance {
        let request = Request { waited: demand.credit, ..Request::arrival(Duration::MAX) };
        self.limiter.allowance(self.state, now, &request, demand.first)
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
        let wait = self.limiter.wait(self.state, now, Cost::ZERO, demand.first)?;
        if demand.total == demand.first {
            return Some(wait);
        }
        let last = self.limiter.wait(self.state, now, demand.total - demand.first, demand.first);
        Some(Wait { all: last.map_or(wait.all, |last| last.all), ..wait })
    }
}

/// The limit on a flow that is not shared.
pub struct LocalMeter {
    as_given: Limiter,
    in_force: Limiter,
    is_paused: bool,
    state: State,
}

impl LocalMeter {
    pub fn new(limiter: Limiter) -> LocalMeter {
        let in_force = limiter.clone();
        LocalMeter { as_given: limiter, in_force, is_paused: false, state: State::default() }
    }

    fn limit(&mut self) -> LocalLimit<'_> {
        LocalLimit { limiter: &self.in_force, state: &mut self.state }
    }
}

impl Limit for LocalMeter {
    fn allowance(&mut self, now: Time, demand: &Demand) -> Allowance {
        if self.is_paused { Allowance::NONE } else { self.limit().allowance(now, demand) }
    }

    fn charge(&mut self, now: Time, cost: Cost, stretch: f64) {
        self.limit().charge(now, cost, stretch);
    }

    fn wait(&mut self, now: Time, demand: &Demand) -> Option<Wait> {
        if self.is_paused {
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
        !self.is_paused && self.in_force.is_unlimited()
    }

    fn level(&self, now: Time) -> u64 {
        self.in_force.level(&self.state, now)
    }

    fn recharge(&mut self, now: Time, late: &Late) {
        self.in_force.recharge(&mut self.state, now, late);
    }

    fn set_override(&mut self, now: Time, by: Option<Override>) {
        self.in_force.settle(&mut self.state, now);
        self.is_paused = by == Some(Override::Pause);
        self.in_force = match by {
            Some(Override::Rate(rate)) => self.as_given.at_rate(rate),
            _ => self.as_given.clone(),
        };
    }

    fn advance(&mut self, _now: Time, _wall: SystemTime, _ready: &Ready) -> Result<()> {
        Ok(())
    }
}
