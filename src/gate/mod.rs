//! Decides what goes now, what waits and what is dropped.
//!
//! A step is given the time, the input at hand and the sink's room. It hands records to an
//! `Outlet` and says when to come back. It never sleeps, reads or writes, so tests drive it on a
//! fake clock.

mod backlog;
mod cadence;
mod fifo;
mod intake;
mod lanes;
mod poisson;
mod prefetch;
mod rations;
mod room;
mod route;
mod send;
mod serve;
mod slowdown;
mod turns;

use std::time::Duration;

use anyhow::Result;

use backlog::Backlog;
pub use backlog::Cap;
use cadence::Cadence;
pub use intake::{Overflow, Victim};
use lanes::{Lane, LaneId, Lanes};
use poisson::Poisson;
use rations::Rations;
use turns::Turns;

use crate::counters::Counters;
use crate::limit::{Allowance, CATCH_UP, Limiter};
use crate::record::{Feed, Framing, Key, Records, Tag};
use crate::shared::Store;
use crate::units::{Cost, Hold, Time, Unit};

/// Where records go.
pub trait Outlet {
    fn release(&mut self, run: Records, tag: Tag, receipt: Receipt) -> Result<()>;
    fn discard(&mut self, run: Records, tag: Tag) -> Result<()>;
}

/// What the sink can take.
#[derive(Clone, Copy, Debug)]
pub enum Room {
    /// `unread_bytes` is missing if the sink has not looked this time.
    Stream {
        is_blocked: bool,
        unread_bytes: Option<u64>,
    },
    Jobs {
        is_blocked: bool,
        free_slots: u64,
    },
}

/// Comes with a released job, and goes back to `Gate::complete`.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    lane: LaneId,
    halvings: u16,
    /// When the limits allowed it, which is earlier than now if it waited for a slot.
    pub due: Time,
    pub released: Time,
}

/// What an attempt says about the rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feedback {
    Faster,
    Slower,
    None,
}

pub struct Keys {
    pub key: Key,
    pub limiter: Limiter,
}

pub struct Config {
    pub framing: Framing,
    /// The unit of RATE, and so of the queue and the backlog.
    pub unit: Unit,
    pub keys: Option<Keys>,
    pub overflow: Overflow,
    /// `None` if what the reader has taken is of no interest.
    pub backlog: Option<Cap>,
    /// The shortest time between wake-ups.
    pub tick: Duration,
    pub poisson_seed: Option<u64>,
}

pub struct Gate {
    framing: Framing,
    unit: Unit,
    overflow: Overflow,
    /// Limits the whole flow: RATE, or under `--key` the total.
    store: Store,
    keys: Option<Keys>,
    lanes: Lanes,
    turns: Turns,
    rations: Option<Rations>,
    backlog: Option<Backlog>,
    cadence: Cadence,
    poisson: Option<Poisson>,
    /// The memory of all waiting records.
    memory: u64,
    /// Lanes that have records waiting and nothing running.
    unserved: usize,
    /// Since when there has been work for the store without a break. Only this earns catch-up.
    busy_since: Option<Time>,
    /// Time before this was spent waiting for the sink, and earns nothing.
    credit_from: Time,
    closed: Closed,
    /// Since when records have been due with no room for them.
    held_since: Option<Time>,
}

/// The store's last refusal.
#[derive(Default)]
struct Closed {
    /// It need not be asked again before then.
    until: Time,
    wake: Time,
    hold: Hold,
}

/// What one step has to work with, and what it has met so far.
struct Round<'a> {
    now: Time,
    outlet: &'a mut dyn Outlet,
    counters: &'a mut Counters,
    room: Allowance,
    has_jobs: bool,
    is_blocked: bool,
    input_has_ended: bool,
    /// What the store had left when it was last asked in this step.
    left: Allowance,
    released: Cost,
    /// The reason why the whole flow has stopped.
    hold: Option<Hold>,
}

impl Gate {
    pub fn new(config: Config, store: Store) -> Gate {
        let sheds_by_key = config.keys.is_some() && config.overflow == Overflow::Drop;
        let rations = sheds_by_key.then(|| Rations::new(store.limiter())).flatten();
        Gate {
            framing: config.framing,
            unit: config.unit,
            overflow: config.overflow,
            store,
            keys: config.keys,
            lanes: Lanes::new(),
            turns: Turns::default(),
            rations,
            backlog: config.backlog.map(|cap| Backlog::new(cap, config.unit)),
            cadence: Cadence::new(config.tick),
            poisson: config.poisson_seed.map(Poisson::new),
            memory: 0,
            unserved: 0,
            busy_since: None,
            credit_from: Time::START,
            closed: Closed::default(),
            held_since: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Input has been idle until now, which earns no credit.
    pub fn input_resumes(&mut self) {
        if self.turns.ready.is_empty() {
            self.busy_since = None;
        }
    }

    /// Input has ended, so no more will be asked of the store.
    pub fn finish(&mut self, now: Time) {
        self.store.leave(now);
    }

    /// Moves what can move, and returns when to step again if nothing else happens.
    pub fn step(
        &mut self,
        now: Time,
        feed: &mut Feed,
        room: Room,
        outlet: &mut dyn Outlet,
        counters: &mut Counters,
    ) -> Result<Time> {
        self.cadence.note_wake(now);
        let has_jobs = matches!(room, Room::Jobs { .. });
        let (Room::Jobs { is_blocked, .. } | Room::Stream { is_blocked, .. }) = room;
        // A briefly blocked write is lateness, but a wait for a slot or a stalled reader is not.
        if self.held_since.is_some_and(|since| has_jobs || now - since >= CATCH_UP) {
            self.credit_from = now;
        }
        let allowance = self.measure_room(now, room, counters)?;
        let mut round = Round {
            now,
            room: if is_blocked { Allowance::NONE } else { allowance },
            outlet,
            counters,
            has_jobs,
            is_blocked,
            input_has_ended: feed.buffer.ended,
            left: Allowance::ALL,
            released: Cost::ZERO,
            hold: None,
        };
        self.wake_lanes(now);
        self.serve(&mut round)?;
        self.take_in(&mut round, feed)?;
        let memory_when_full = self.memory;
        self.serve(&mut round)?;
        let mut wake = self.conclude(&mut round, room);
        if !feed.buffer.run().is_empty() && self.memory < memory_when_full {
            // Room has just come free for input that was kept out.
            wake = now;
        }
        self.publish(now, counters);
        Ok(wake)
    }

    /// Puts a failed job's record at the front of its lane.
    pub fn retry(&mut self, now: Time, run: Records, tag: Tag, counters: &mut Counters) {
        self.input_resumes();
        let key = self.key_of(run);
        let lane = self.lane_of(now, key, counters);
        self.enqueue(now, lane, run, tag, counters);
    }

    pub fn complete(&mut self, receipt: Receipt, feedback: Feedback) {
        self.change(receipt.lane, |lane| {
            lane.running -= 1;
            match feedback {
                Feedback::Faster => lane.slowdown.succeed(),
                Feedback::Slower => lane.slowdown.fail(receipt.halvings),
                Feedback::None => {}
            }
        });
    }

    /// Everything that still waits, in order within each key.
    pub fn waiting(&self) -> impl Iterator<Item = (Records<'_>, Tag)> {
        self.lanes.iter().flat_map(|lane| &lane.fifo).flat_map(|fifo| fifo.runs(self.framing))
    }

    /// Changes a lane in a way that may make it served or unserved.
    fn change<R>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane) -> R) -> R {
        let lane = &mut self.lanes[id];
        self.unserved -= usize::from(lane.is_unserved());
        let result = change(lane);
        self.unserved += usize::from(lane.is_unserved());
        result
    }

    /// Records why the step stopped, and works out when to step again.
    fn conclude(&mut self, round: &mut Round, room: Room) -> Time {
        let now = round.now;
        let lacks_room = round.hold == Some(Hold::Reader);
        let still_held = self.held_since.filter(|_| round.released.is_zero());
        self.held_since = lacks_room.then(|| still_held.unwrap_or(now));
        if let Some(backlog) = self.backlog.as_mut().filter(|_| lacks_room) {
            backlog.hold(now);
        }
        if self.keys.is_some() && self.turns.ready.is_empty() && round.hold.is_none() {
            self.busy_since = None;
        }
        let lanes_due = self.cadence.spaced(self.turns.next_due());
        let (wake, hold) = match (round.hold, room) {
            (Some(Hold::Reader), Room::Jobs { is_blocked: false, .. }) => (Time::NEVER, Hold::Slot),
            (Some(Hold::Reader), Room::Stream { is_blocked: false, .. }) => {
                // Nothing signals that a pipe has drained, so look, and less often as time goes by.
                let held = now - self.held_since.unwrap_or(now);
                let gap = (held / 32).clamp(Duration::from_micros(500), Duration::from_millis(50));
                (now + gap, Hold::Reader)
            }
            (Some(Hold::Reader), _) => (Time::NEVER, Hold::Reader),
            (Some(Hold::Nothing), _) => (now, Hold::Nothing),
            (Some(hold), _) => (self.closed.wake, hold),
            (None, _) if self.turns.has_parked() => (lanes_due, Hold::Slot),
            (None, _) if !self.is_empty() && round.counters.quota_opens > now => {
                (lanes_due, Hold::Quota)
            }
            (None, _) if !self.is_empty() => (lanes_due, Hold::Rate),
            (None, _) => (Time::NEVER, Hold::Input),
        };
        if matches!(hold, Hold::Rate | Hold::Quota) {
            self.cadence.plan(wake);
        }
        round.counters.hold = hold;
        wake
    }

    fn publish(&mut self, now: Time, counters: &mut Counters) {
        counters.notices.append(&mut self.store.take_notices());
        counters.target_rate = match &self.keys {
            Some(keys) => {
                self.lanes.sweep_if_stale(&keys.limiter, now);
                counters.keys.live = self.lanes.live() as u64;
                keys.limiter.per_second(now)
            }
            None => {
                let slowdown = self.lanes[LaneId::COMMON].slowdown.factor();
                self.store.limiter().per_second(now).map(|rate| rate / slowdown)
            }
        };
    }
}
