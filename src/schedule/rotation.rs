//! Which lane goes next. Every lane that has records waiting is in exactly one list here.
//!
//! Ready lanes take turns. A turn adds the size of an average record to a lane's balance, and lasts
//! until that is spent, so lanes get even shares whatever the size of their records (this is known
//! as surplus round robin).

use std::collections::{BTreeMap, VecDeque};

use crate::sink::LaneId;
use crate::units::Time;

struct Entry {
    lane: LaneId,
    /// In the rate's unit. A large record overdraws it, and is paid off over the next turns.
    balance: f64,
}

#[derive(Default)]
pub struct Rotation {
    ready: VecDeque<Entry>,
    /// Since when `ready` has not been empty.
    ready_since: Time,
    average_record: f64,
    /// Waiting for their own limits. Lanes that arrived together tend to stay due together.
    asleep: BTreeMap<Time, Vec<LaneId>>,
    /// Kept from the last job slot, until the next turn of the loop.
    parked: Vec<LaneId>,
}

impl Rotation {
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.asleep.is_empty() && self.parked.is_empty()
    }

    /// How many lanes could go, if the limit on the whole flow and the sink let them.
    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    pub fn ready_since(&self) -> Time {
        self.ready_since
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn next_due(&self) -> Time {
        self.asleep.first_key_value().map_or(Time::NEVER, |(&due, _)| due)
    }

    /// Puts a lane at the back. Its records have been ready to go since `since`.
    pub fn add(&mut self, lane: LaneId, since: Time) {
        if self.ready.is_empty() {
            self.ready_since = since;
        }
        self.ready.push_back(Entry { lane, balance: 0.0 });
    }

    pub fn sleep(&mut self, lane: LaneId, until: Time) {
        self.asleep.entry(until).or_default().push(lane);
    }

    pub fn park(&mut self, lane: LaneId) {
        self.parked.push(lane);
    }

    /// Readies the parked lanes, and those that are due by `due_by`.
    pub fn wake(&mut self, now: Time, due_by: Time) {
        if self.ready.is_empty() {
            self.ready_since = now;
        }
        while let Some(lane) = self.parked.pop() {
            self.ready.push_front(Entry { lane, balance: 0.0 });
        }
        while let Some(due) = self.asleep.first_entry().filter(|due| *due.key() <= due_by) {
            let (due, lanes) = due.remove_entry();
            lanes.into_iter().for_each(|lane| self.add(lane, due.min(now)));
        }
    }

    /// The ready lanes, in order of turn.
    pub fn upcoming(&self) -> impl Iterator<Item = LaneId> + Clone {
        self.ready.iter().map(|entry| entry.lane)
    }

    /// The lane whose turn it is.
    pub fn current(&mut self) -> Option<LaneId> {
        loop {
            let is_alone = self.ready.len() == 1;
            let entry = self.ready.front_mut()?;
            if entry.balance <= 0.0 {
                entry.balance =
                    if is_alone { 0.0 } else { entry.balance } + self.average_record.max(1.0);
            }
            if entry.balance > 0.0 {
                return Some(entry.lane);
            }
            self.ready.rotate_left(1);
        }
    }

    /// The current lane has sent one record, of `amount`, while others waited.
    pub fn spend(&mut self, amount: u64) {
        // It moves slowly, so that all lanes get much the same in a round.
        self.average_record += (amount as f64 - self.average_record) / 128.0;
        self.ready[0].balance -= amount as f64;
        if self.ready[0].balance <= 0.0 {
            self.ready.rotate_left(1);
        }
    }

    /// Ends the current lane's turn, whatever its balance.
    pub fn move_on(&mut self) {
        self.ready[0].balance = 0.0;
        self.ready.rotate_left(1);
    }

    /// Takes the current lane off the list of ready ones.
    pub fn remove_current(&mut self) {
        self.ready.pop_front();
    }

    pub fn sleep_current(&mut self, until: Time) {
        self.ready.pop_front().into_iter().for_each(|entry| self.sleep(entry.lane, until));
    }

    pub fn park_current(&mut self) {
        self.parked.extend(self.ready.pop_front().map(|entry| entry.lane));
    }
}
