//! A lane for each key: its bucket and its waiting records. Without `--key` there is just one.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::fifo::Fifo;
use super::pace::Slowdown;
use crate::limiter::{Limiter, State};
use crate::units::Time;

pub const MOST_KEYS: usize = 1_000_000;
const FIRST_SWEEP: usize = 16 * 1024;
const SWEEP_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId(u32);

impl LaneId {
    /// For records with no key.
    pub const COMMON: LaneId = LaneId(0);
    /// For new keys, when there are too many.
    pub const OVERFLOW: LaneId = LaneId(1);
}

#[derive(Default)]
pub struct Lane {
    /// Stands for the key, so that a lane has the same size however long its key is.
    hash: u128,
    pub state: State,
    pub fifo: Option<Box<Fifo>>,
    /// Running jobs, or releases that the reader has yet to take.
    pub in_flight: u32,
    pub slowdown: Slowdown,
}

impl Lane {
    pub fn hash(&self) -> u64 {
        self.hash as u64
    }

    pub fn is_unserved(&self) -> bool {
        self.fifo.is_some() && self.in_flight == 0
    }
}

pub struct Lanes {
    lanes: Vec<Lane>,
    by_hash: HashTable<LaneId>,
    unused: Vec<LaneId>,
    /// Random, so that nobody can choose keys that collide.
    seed: u64,
    sweep_at_size: usize,
    last_sweep: Time,
    pub has_overflowed: bool,
}

impl Lanes {
    pub fn new() -> Lanes {
        Lanes {
            lanes: vec![Lane::default(), Lane { hash: 1, ..Lane::default() }],
            by_hash: HashTable::new(),
            unused: Vec::new(),
            seed: fastrand::u64(..),
            sweep_at_size: FIRST_SWEEP,
            last_sweep: Time::START,
            has_overflowed: false,
        }
    }

    pub fn live(&self) -> usize {
        self.by_hash.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter()
    }

    #[inline]
    pub fn of(&mut self, key: &[u8], limiter: &Limiter, now: Time) -> LaneId {
        let hash = xxh3_128_with_seed(key, self.seed);
        let found = self.by_hash.find(hash as u64, |&id| self[id].hash == hash).copied();
        found.unwrap_or_else(|| self.open(hash, limiter, now))
    }

    fn open(&mut self, hash: u128, limiter: &Limiter, now: Time) -> LaneId {
        let is_full = self.live() >= MOST_KEYS;
        if self.live() >= self.sweep_at_size && !is_full {
            self.sweep(limiter, now);
        } else {
            self.sweep_if_stale(limiter, now);
        }
        // A key leaves the overflow lane only behind its own records, and with the debt there.
        let overflow = &self[LaneId::OVERFLOW];
        if self.live() >= MOST_KEYS || overflow.fifo.is_some() {
            self.has_overflowed = true;
            return LaneId::OVERFLOW;
        }
        let owes = self.has_overflowed && !limiter.is_fresh(&overflow.state, now);
        let state = if owes { overflow.state.clone() } else { State::default() };
        let id = self.unused.pop().unwrap_or_else(|| {
            self.lanes.push(Lane::default());
            LaneId(self.lanes.len() as u32 - 1)
        });
        self[id] = Lane { hash, state, ..Lane::default() };
        self.by_hash.insert_unique(hash as u64, id, |id| self.lanes[id.0 as usize].hash());
        id
    }

    pub fn sweep_if_stale(&mut self, limiter: &Limiter, now: Time) {
        if now >= self.last_sweep + SWEEP_GAP {
            self.sweep(limiter, now);
        }
    }

    /// Forgets only lanes that equal new ones, so no debt is forgiven.
    fn sweep(&mut self, limiter: &Limiter, now: Time) {
        self.by_hash.retain(|&mut id| {
            let lane = &mut self.lanes[id.0 as usize];
            let is_live = lane.fifo.is_some()
                || lane.in_flight > 0
                || lane.slowdown.is_slowed()
                || !limiter.is_fresh(&lane.state, now);
            if !is_live {
                lane.state = State::default();
                self.unused.push(id);
            }
            is_live
        });
        self.sweep_at_size = (2 * self.live()).max(self.lanes.len() / 2).max(FIRST_SWEEP);
        self.last_sweep = now;
    }
}

impl Index<LaneId> for Lanes {
    type Output = Lane;
    fn index(&self, id: LaneId) -> &Lane {
        &self.lanes[id.0 as usize]
    }
}

impl IndexMut<LaneId> for Lanes {
    fn index_mut(&mut self, id: LaneId) -> &mut Lane {
        &mut self.lanes[id.0 as usize]
    }
}
