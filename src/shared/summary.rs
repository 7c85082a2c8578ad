//! What `dripfeed status` knows of a bucket.

use std::time::Duration;

use anyhow::Result;

use super::format::{Override, Stored};
use super::place::Slot;
use crate::limit::{Request, Schedule};
use crate::units::{Cost, Rate, Time, Unit};

#[derive(Debug)]
pub struct Summary {
    pub name: String,
    pub unit: Unit,
    /// The rate in force; `None` is unlimited.
    pub rate: Option<Rate>,
    pub capacity: u64,
    pub available: u64,
    pub empty_in: Duration,
    pub waiting: u64,
    /// Each quota, and what is left of it.
    pub quotas: Vec<(Rate, u64)>,
    pub order: Option<Override>,
    pub order_ends_in: Option<Duration>,
}

impl Summary {
    /// `None` if the bucket has expired, in which case the store may delete it.
    pub fn of(slot: &mut dyn Slot) -> Result<Option<Summary>> {
        let (bytes, stamp) = slot.load()?;
        let stored = bytes.map(|bytes| Stored::read(&bytes, || slot.location())).transpose();
        let mut stored = stored.inspect_err(|_| slot.leave(false))?.unwrap_or_default();
        stored.advance(stamp.since(&stored.stamp), stamp);
        let expired = stored.lifetime().is_zero();
        slot.leave(expired);
        Ok((!expired).then(|| Summary::new(stored)))
    }

    fn new(mut stored: Stored) -> Summary {
        let (limiter, now) = (stored.in_force(), stored.now);
        let request = Request::arrival(Duration::ZERO);
        let allowed = limiter.allowance(&mut stored.state, now, &request, Cost::ZERO).limit();
        Summary {
            unit: limiter.unit,
            rate: limiter.schedule.as_ref().map(Schedule::rate),
            capacity: limiter.burst,
            available: if stored.is_paused() { 0 } else { allowed.of(limiter.unit) },
            empty_in: limiter.empty_at(&stored.state) - now,
            waiting: stored.line.others(0),
            quotas: limiter.quotas_left(&stored.state),
            order: stored.order.map(|(order, _)| order),
            order_ends_in: stored.order.and_then(|(_, end)| (end < Time::NEVER).then(|| end - now)),
            name: stored.name,
        }
    }
}
