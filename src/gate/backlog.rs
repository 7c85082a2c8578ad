//! What has been released, but not yet taken by the reader.

use std::collections::VecDeque;
use std::time::Duration;

use super::lanes::LaneId;
use crate::limit::{Allowance, CATCH_UP, Late, Limiter};
use crate::units::{Cost, Time, Unit};

const WORTH: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    /// The burst, one unit or 250 ms' worth, whichever is most.
    Automatic,
    Amount(u64),
    Off,
}

struct Release {
    lane: LaneId,
    cost: Cost,
    sent: Time,
    is_free: bool,
}

/// A release, or a part of one, that the reader has now taken.
pub struct Taken {
    pub lane: LaneId,
    pub cost: Cost,
    /// Set if output had to wait behind it.
    pub late: Option<Late>,
}

pub struct Backlog {
    cap: Cap,
    unit: Unit,
    releases: VecDeque<Release>,
    bytes: u64,
    /// What counts against the cap. Free records do not.
    paid: Cost,
    has_begun: bool,
    last_held: Option<Time>,
}

impl Backlog {
    pub fn new(cap: Cap, unit: Unit) -> Backlog {
        let releases = VecDeque::new();
        Backlog {
            cap,
            unit,
            releases,
            bytes: 0,
            paid: Cost::ZERO,
            has_begun: false,
            last_held: None,
        }
    }

    pub fn add(&mut self, lane: LaneId, cost: Cost, is_free: bool, now: Time) {
        self.bytes += cost.bytes;
        self.paid += if is_free { Cost::ZERO } else { cost };
        match self.releases.back_mut() {
            Some(last) if (last.lane, last.sent, last.is_free) == (lane, now, is_free) => {
                last.cost += cost
            }
            _ => self.releases.push_back(Release { lane, cost, sent: now, is_free }),
        }
    }

    /// The next piece that the reader must have taken, if only `unread_bytes` are left.
    pub fn take(&mut self, unread_bytes: u64, now: Time) -> Option<Taken> {
        let gone = self.bytes.checked_sub(unread_bytes).filter(|&gone| gone > 0)?;
        self.has_begun = true;
        let oldest = self.releases.front_mut()?;
        let (lane, age, is_whole) = (oldest.lane, now - oldest.sent, gone >= oldest.cost.bytes);
        let is_free = oldest.is_free;
        let was_in_the_way = !is_free && self.last_held.is_some_and(|held| oldest.sent <= held);
        let mut cost = oldest.cost;
        if is_whole {
            self.releases.pop_front();
        } else {
            let records = u128::from(cost.records) * u128::from(gone) / u128::from(cost.bytes);
            cost = Cost { records: records as u64, bytes: gone };
            oldest.cost -= cost;
        }
        self.bytes -= cost.bytes;
        self.paid -= if is_free { Cost::ZERO } else { cost };
        let late = Late { cost, age, refills_bucket: self.cap != Cap::Off };
        Some(Taken { lane, cost, late: (was_in_the_way && age >= CATCH_UP).then_some(late) })
    }

    /// Notes that output is due but must wait for the reader.
    pub fn hold(&mut self, now: Time) {
        if self.has_begun || self.cap == Cap::Off {
            self.last_held = Some(now);
        }
    }

    /// When the oldest unread release was sent.
    pub fn unread_since(&self) -> Time {
        self.releases.front().map_or(Time::NEVER, |oldest| oldest.sent)
    }

    /// What may be added. `limiter` governs the whole flow; `has_keys` if others govern its parts.
    pub fn room(&self, limiter: &Limiter, has_keys: bool, now: Time) -> Allowance {
        let room = |unit, cap| Allowance::room(unit, cap, self.paid.of(unit));
        match (self.cap, limiter.per_second(now)) {
            _ if !self.has_begun => Allowance::ALL,
            (Cap::Amount(cap), _) => room(self.unit, cap),
            // The sum of all keys has no known rate, so its worth is measured by age.
            (Cap::Automatic, _) if has_keys && now - self.unread_since() >= WORTH => {
                Allowance::NONE
            }
            (Cap::Automatic, Some(rate)) => {
                room(limiter.unit, limiter.burst.max((rate * WORTH.as_secs_f64()) as u64))
            }
            _ => Allowance::ALL,
        }
    }
}
