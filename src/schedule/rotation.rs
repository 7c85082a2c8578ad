//! Which lane goes next. Every lane that has records waiting is in exactly one list here.
//!
//! Ready lanes are served in rounds. Each round adds the size of an average record to a lane's
//! balance, and it sends until that is spent, so lanes get even shares whatever the size of their
//! records. This is known as surplus round robin.

use std::collections::{BTreeMap, VecDeque};

use crate::limit::Wait;
use crate::sink::LaneId;
use crate::units::{Hold, Time};

struct Entry {
    lane: LaneId,
    /// In the rate's unit. A large record overdraws it, and is paid off over the next rounds.
    balance: f64,
}

#[derive(Default)]
pub struct Rotation {
    ready: VecDeque<Entry>,
    /// Since when `ready` has not been empty.
    pub ready_since: Time,
    average_record: f64,
    /// Waiting for their own limits. Lanes that arrived together tend to stay due together.
    asleep: BTreeMap<Time, Vec<LaneId>>,
    /// Kept from the last job slot, until the next turn of the loop.
    parked: Vec<LaneId>,
    /// What the latest lane to sleep waits for.
    sleeps_for: Hold,
}

impl Rotation {
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.asleep.is_empty() && self.parked.is_empty()
    }

    /// How many lanes could go, if the limit on the whole flow and the sink let them.
    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    /// What the lanes that are not ready wait for.
    pub fn hold(&self) -> Hold {
        if self.parked.is_empty() { self.sleeps_for } else { Hold::Slot }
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

    /// Sets a lane aside until its `wait` is over.
    #[inline]
    pub fn set_aside(&mut self, lane: LaneId, now: Time, wait: Wait) {
        if wait.hold == Hold::Slot {
            self.parked.push(lane);
        } else {
            self.asleep.entry(now + wait.first).or_default().push(lane);
            self.sleeps_for = wait.hold;
        }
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

    /// The ready lanes, in the order in which they will be served.
    pub fn upcoming(&self) -> impl Iterator<Item = LaneId> + Clone {
        self.ready.iter().map(|entry| entry.lane)
    }

    /// The lane that is served next.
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

    /// Goes on to the next lane, whatever this one's balance.
    pub fn move_on(&mut self) {
        self.ready[0].balance = 0.0;
        self.ready.rotate_left(1);
    }

    /// Takes the current lane off the list of ready ones.
    pub fn remove_current(&mut self) {
        self.ready.pop_front();
    }
}
