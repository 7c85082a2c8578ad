//! One limiter step on a bucket that other processes use too. The same for every store.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::format::{Override, Stored};
use super::mixed::{PrivateBucket, settle_limits};
use super::place::{Place, Slot, Unreachable};
use super::summary::Summary;
use super::turn::take_turn;
use crate::exit::Exit;
use crate::limit::{CATCH_UP, Grant, Items, Late, Limiter, Request, Schedule};
use crate::text;
use crate::units::{Hold, Time, Unit};

const OUTAGE_LIMIT: Duration = Duration::from_secs(30);
const RECONNECT_GAP: Duration = Duration::from_millis(250);

pub struct Shared {
    slot: Box<dyn Slot>,
    name: String,
    id: u64,
    own: Limiter,
    /// `own`, with any override applied.
    in_force: Limiter,
    last: Option<Sighting>,
    outage: Option<Outage>,
    /// Set once other limits have been seen on the bucket.
    private: Option<PrivateBucket>,
    notices: Vec<String>,
}

/// The bucket as this process last saved it.
struct Sighting {
    stored: Stored,
    at: Time,
    /// The slot's steady time when that step began.
    began: Time,
}

struct Outage {
    since: Time,
    failed: Time,
}

impl Shared {
    pub fn new(slot: Box<dyn Slot>, name: &str, limiter: Limiter) -> Shared {
        Shared {
            slot,
            name: name.to_owned(),
            id: fastrand::u64(..) ^ u64::from(std::process::id()),
            in_force: limiter.clone(),
            own: limiter,
            last: None,
            outage: None,
            private: None,
            notices: Vec::new(),
        }
    }

    pub fn limiter(&self) -> &Limiter {
        &self.in_force
    }

    pub fn turn(&self) -> Duration {
        self.slot.turn()
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Checks that the store works and that the bucket counts in this unit.
    pub fn join(&mut self, now: Time) -> Result<()> {
        self.step(now, |_| ()).map(drop)
    }

    pub fn draw(&mut self, now: Time, request: &Request, items: impl Items) -> Result<Grant> {
        let (id, turn) = (self.id, self.turn());
        let offered = match &mut self.private {
            Some(private) => private.offer(&self.in_force, now, request, items),
            None => items,
        };
        let grant = self.step(now, |stored| take_turn(stored, id, turn, request, offered))?;
        let grant = grant.unwrap_or(Grant::withheld(Hold::Store));
        Ok(match &mut self.private {
            Some(private) => private.charge(&self.in_force, now, request, items, grant),
            None => grant,
        })
    }

    /// Gives up any place in line. If that fails, the ticket lapses soon anyway.
    pub fn leave(&mut self, now: Time) {
        let id = self.id;
        if self.last.as_ref().is_some_and(|last| last.stored.line.has(id)) {
            let _ = self.step(now, |stored| stored.line.leave(id));
        }
    }

    pub fn recharge(&mut self, now: Time, late: &Late) -> Result<()> {
        self.step(now, |stored| stored.in_force().recharge(&mut stored.state, stored.now, late))?;
        Ok(())
    }

    pub fn level(&self, now: Time) -> u64 {
        self.last.as_ref().map_or(0, |last| {
            self.in_force.level(&last.stored.state, last.stored.now + (now - last.at))
        })
    }

    /// Sets or clears the override. False if the bucket was not in use.
    pub fn order(&mut self, order: Option<Override>, length: Option<Duration>) -> Result<bool> {
        let unit = match order {
            Some(Override::Rate(Some(rate))) => Some(rate.unit),
            _ => None,
        };
        self.transact(Time::START, unit, |stored| {
            let in_use = !stored.lifetime().is_zero();
            let end = length.map_or(Time::NEVER, |length| stored.now + length);
            stored.reorder(stored.now, order.map(|order| (order, end)));
            in_use
        })
    }

    /// Deletes some expired buckets, now and then, in step with the creation of new ones.
    pub fn tidy(&self, place: &Place) {
        const ONE_IN: usize = 32;
        if self.slot.has_grown_store() && fastrand::usize(..ONE_IN) == 0 {
            let slots = place.slots().unwrap_or_default();
            for mut slot in fastrand::choose_multiple(slots, 4 * ONE_IN) {
                // Another bucket's damage is for its own users to hear of.
                let _ = Summary::of(&mut *slot);
            }
        }
    }

    /// Runs `change` under this process's limits. `None` while the store is away.
    fn step<R>(&mut self, now: Time, change: impl Fn(&mut Stored) -> R) -> Result<Option<R>> {
        if self
            .outage
            .as_ref()
            .is_some_and(|outage| self.slot.steady_time() < outage.failed + RECONNECT_GAP)
        {
            return Ok(None);
        }
        let (own, may_borrow) = (self.own.clone(), self.private.is_some());
        let order_before = self.last.as_ref().and_then(|last| last.stored.order);
        let outcome = self.transact(now, Some(own.unit), |stored| {
            let other = stored.limits.clone().filter(|limits| *limits != own);
            settle_limits(stored, &own, may_borrow);
            (change(stored), other, stored.order, stored.overridden(own.clone()))
        });
        let (result, other, order, in_force) = match outcome {
            Err(error) if error.is::<Unreachable>() && self.last.is_some() => {
                return self.note_outage(now, error).map(|()| None);
            }
            outcome => outcome?,
        };
        self.in_force = in_force;
        if self.outage.take().is_some() {
            self.notices.push("the store is back".into());
        }
        let name = text::excerpt(self.name.as_bytes());
        if let Some(other) = other.filter(|_| self.private.is_none()) {
            self.private = Some(PrivateBucket::default());
            self.notices.push(format!(
                "the limits on '{name}' differ: {} here, {} elsewhere; the total stays within the higher rate",
                describe(&own),
                describe(&other)
            ));
        }
        if let Some((order, _)) = order.filter(|_| order != order_before) {
            self.notices.push(format!("'{name}' is {} by `dripfeed set`", text::overridden(order)));
        }
        Ok(Some(result))
    }

    fn note_outage(&mut self, now: Time, error: anyhow::Error) -> Result<()> {
        let limit = text::span(OUTAGE_LIMIT);
        let since = self.outage.as_ref().map_or(now, |outage| outage.since);
        if now - since >= OUTAGE_LIMIT {
            return Err(anyhow!("{error}; gave up after {limit}"));
        }
        if self.outage.replace(Outage { since, failed: self.slot.steady_time() }).is_none() {
            self.notices
                .push(format!("{error}; nothing passes while reconnecting, for up to {limit}"));
        }
        Ok(())
    }

    /// Loads, changes and saves, until no other process gets in between.
    fn transact<R>(
        &mut self,
        now: Time,
        unit: Option<Unit>,
        change: impl Fn(&mut Stored) -> R,
    ) -> Result<R> {
        let mut clashes = 0;
        loop {
            let began = self.slot.steady_time();
            let mut stored = self.load(unit).inspect_err(|_| self.slot.leave(false))?;
            let result = change(&mut stored);
            if self.slot.save(&stored.encode()?, stored.lifetime())? {
                self.last = Some(Sighting { stored, at: now, began });
                return Ok(result);
            }
            clashes += 1;
            let backoff =
                (self.slot.steady_time() - began).min(Duration::from_millis(5)) * clashes.min(8);
            std::thread::sleep(backoff.mul_f64(fastrand::f64()));
        }
    }

    fn load(&mut self, unit: Option<Unit>) -> Result<Stored> {
        let (bytes, stamp) = self.slot.load()?;
        let mut stored = match (bytes, &self.last) {
            (Some(bytes), _) => Stored::read(&bytes, || self.slot.location())?,
            // A restart or a clock step can make Redis lose a bucket, but the debt is remembered.
            (None, Some(last)) => {
                let order = last.stored.order.filter(|_| self.outage.is_some());
                Stored { order, ..last.stored.clone() }
            }
            (None, None) => Stored::default(),
        };
        let mut elapsed = stamp.since(&stored.stamp);
        if let (Some(last), None) = (&self.last, stamp.uptime) {
            // The bucket is no older than our last step, so anything more is a clock step.
            elapsed = elapsed.min(self.slot.steady_time() - last.began);
        }
        stored.advance(elapsed, stamp);
        // A bucket that has only just drained still holds the credit of work that is catching up.
        let catching_up = self.last.is_some() && elapsed <= CATCH_UP;
        if stored.name.is_empty() || (stored.lifetime().is_zero() && !catching_up) {
            stored = Stored { name: self.name.clone(), stamp: stored.stamp, ..Stored::default() };
        }
        match stored.unit() {
            Some(theirs) if unit.is_some_and(|unit| unit != theirs) => {
                let (kind, example) = match theirs {
                    Unit::Bytes => ("bytes", "1MB/s"),
                    Unit::Records => ("records", "10/s"),
                };
                Err(Exit::Usage.because(format!(
                    "the bucket '{}' counts {kind}, and bytes and counts cannot be mixed; \
                     give a rate like {example}, or another name",
                    text::excerpt(self.name.as_bytes())
                )))
            }
            _ => Ok(stored),
        }
    }
}

fn describe(limiter: &Limiter) -> String {
    let mut words = match &limiter.schedule {
        Some(schedule) => format!(
            "{}{} with burst {}",
            text::rate(schedule.rate()),
            if matches!(schedule, Schedule::Batch(_)) { " in batches" } else { "" },
            text::amount(limiter.burst, limiter.unit)
        ),
        None => "unlimited".into(),
    };
    words.extend(limiter.quotas.iter().map(|&quota| format!(" and quota {}", text::rate(quota))));
    words
}
