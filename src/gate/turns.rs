//! Which lane goes next. Every lane with waiting records is in exactly one of these lists.

use std::collections::{BTreeMap, VecDeque};

use super::lanes::LaneId;
use crate::units::Time;

#[derive(Default)]
pub struct Turns {
    /// Served in rotation, so that no key starves.
    pub ready: VecDeque<LaneId>,
    /// Waiting for their own bucket. Lanes that arrived together tend to stay due together.
    asleep: BTreeMap<Time, Vec<LaneId>>,
    /// Kept from the last job slot for now.
    parked: Vec<LaneId>,
}

impl Turns {
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.asleep.is_empty() && self.parked.is_empty()
    }

    pub fn sleep(&mut self, lane: LaneId, until: Time) {
        self.asleep.entry(until).or_default().push(lane);
    }

    pub fn park(&mut self, lane: LaneId) {
        self.parked.push(lane);
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn next_due(&self) -> Time {
        self.asleep.first_key_value().map_or(Time::NEVER, |(&due, _)| due)
    }

    /// Readies the parked lanes, and those that are due.
    pub fn wake(&mut self, now: Time) {
        while let Some(lane) = self.parked.pop() {
            self.ready.push_front(lane);
        }
        while let Some(due) = self.asleep.first_entry().filter(|due| *due.key() <= now) {
            self.ready.extend(due.remove());
        }
    }
}
