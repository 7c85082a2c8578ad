//! Processes that name different limits for one bucket.
//!
//! If each judged the level by its own limits, the strictest would never find room. So the bucket
//! runs on the most lenient limits in use, and each process keeps to its own in private.

use super::format::Stored;
use super::turn::LAPSE;
use crate::limit::{Grant, Items, Limiter, Request, Schedule, State};
use crate::units::{Cost, Time};

/// Sets the bucket's limits for a step by a process that named `own`. Only one that has a
/// `PrivateBucket` may borrow more lenient ones.
pub fn settle_limits(stored: &mut Stored, own: &Limiter, may_borrow: bool) {
    let (now, mut limits) = (stored.now, own.clone());
    let mut is_borrowed = false;
    if let Some(old) = &stored.limits {
        let is_in_use = now < stored.limits_lapse;
        let lenience = |of: &Limiter| (of.per_second(now).unwrap_or(f64::INFINITY), of.burst);
        is_borrowed = may_borrow && is_in_use && lenience(old) > lenience(own);
        if is_borrowed {
            (limits.schedule, limits.burst) = (old.schedule.clone(), old.burst);
        }
        // Steps on top of another schedule's leak would free the same time twice.
        if old.schedule != own.schedule && (is_in_use || old.empty_at(&stored.state) > now) {
            limits.schedule = limits.schedule.map(|schedule| Schedule::Even(schedule.rate()));
        }
    }
    if !is_borrowed {
        stored.limits_lapse = now + LAPSE;
    }
    stored.limits = Some(limits);
}

/// Holds a process to its own limits, for when the shared bucket may allow more.
#[derive(Default)]
pub struct PrivateBucket(State);

impl PrivateBucket {
    /// The leading part of `items` that may ask the shared bucket.
    pub fn offer<G: Items>(&mut self, own: &Limiter, now: Time, request: &Request, items: G) -> G {
        items.within(&own.allowance(&mut self.0, now, request, items))
    }

    /// Charges what the shared bucket granted, and adds any wait for what was not offered.
    pub fn charge(
        &mut self,
        own: &Limiter,
        now: Time,
        request: &Request,
        items: impl Items,
        grant: Grant,
    ) -> Grant {
        let left = own.allowance(&mut self.0, now, request, items).after(grant.taken);
        own.charge(&mut self.0, now, grant.taken, request.stretch);
        let wait = || own.wait(&self.0, now, Cost::ZERO, items.split(grant.taken).1);
        if grant.wait.is_some() { grant } else { Grant { left, wait: wait(), ..grant } }
    }
}
