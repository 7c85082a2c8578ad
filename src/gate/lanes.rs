//! A lane for each key: its bucket and its waiting records. Without `--key` there is just one.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::fifo::Fifo;
use super::prefetch::prefetch;
use super::slowdown::Slowdown;
use crate::limit::{CATCH_UP, Limiter, State};
use crate::units::Time;

pub const MOST_KEYS: usize = 1_000_000;
const FIRST_SWEEP: usize = 128 * 1024;
const SWEEP_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(u32);

impl LaneId {
    /// For records with no key.
    pub const COMMON: LaneId = LaneId(0);
    /// For new keys, when there are too many.
    pub const OVERFLOW: LaneId = LaneId(1);
}

/// Stands for a key, so that a lane has the same size however long its key is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct KeyHash([u64; 2]);

impl KeyHash {
    pub fn short(self) -> u64 {
        self.0[0]
    }
}

#[derive(Default)]
pub struct Lane {
    pub key: KeyHash,
    pub state: State,
    pub fifo: Option<Box<Fifo>>,
    pub running: u32,
    pub slowdown: Slowdown,
}

impl Lane {
    pub fn is_unserved(&self) -> bool {
        self.fifo.is_some() && self.running == 0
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
    /// What was sent since then may yet be charged again, so its lanes must stay.
    pub unread_since: Time,
}

impl Lanes {
    pub fn new() -> Lanes {
        Lanes {
            lanes: vec![Lane::default(), Lane { key: KeyHash([1, 0]), ..Lane::default() }],
            by_hash: HashTable::new(),
            unused: Vec::new(),
            seed: fastrand::u64(..),
            sweep_at_size: FIRST_SWEEP,
            last_sweep: Time::START,
            has_overflowed: false,
            unread_since: Time::NEVER,
        }
    }

    pub fn live(&self) -> usize {
        self.by_hash.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter()
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let hash = xxh3_128_with_seed(key, self.seed);
        KeyHash([hash as u64, (hash >> 64) as u64])
    }

    /// The key's lane, or rarely another. It is found without waiting for any lane to load.
    #[inline]
    pub fn guess(&self, key: KeyHash) -> Option<LaneId> {
        self.by_hash.find(key.short(), |_| true).copied()
    }

    /// Fetches `lanes` and the records that wait in them, a step of the way at a time.
    #[inline(never)]
    pub fn prefetch(&self, lanes: impl Iterator<Item = LaneId> + Clone, with_records: bool) {
        lanes.clone().for_each(|id| prefetch(&self[id]));
        if with_records {
            let fifos = lanes.filter_map(|id| self[id].fifo.as_deref());
            fifos.clone().for_each(prefetch);
            fifos.for_each(Fifo::prefetch_ends);
        }
    }

    #[inline(always)]
    pub fn of(&mut self, key: KeyHash, limiter: &Limiter, now: Time) -> LaneId {
        self.by_hash
            .find(key.short(), |&id| self[id].key == key)
            .copied()
            .unwrap_or_else(|| self.open(key, limiter, now))
    }

    #[inline(never)]
    fn open(&mut self, key: KeyHash, limiter: &Limiter, now: Time) -> LaneId {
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
        self[id] = Lane { key, state, ..Lane::default() };
        self.by_hash.insert_unique(key.short(), id, |id| self.lanes[id.0 as usize].key.short());
        id
    }

    pub fn sweep_if_stale(&mut self, limiter: &Limiter, now: Time) {
        if now >= self.last_sweep + SWEEP_GAP {
            self.sweep(limiter, now);
        }
    }

    /// Forgets only lanes that equal new ones, so no debt is forgiven.
    fn sweep(&mut self, limiter: &Limiter, now: Time) {
        let settled = now.min(self.unread_since - CATCH_UP);
        // In memory order, which is several times faster than the table's.
        for (id, lane) in (0..).map(LaneId).zip(&mut self.lanes).skip(2) {
            let is_idle = lane.fifo.is_none() && lane.running == 0 && !lane.slowdown.is_slowed();
            if is_idle
                && lane.key != KeyHash::default()
                && limiter.is_fresh(&lane.state, settled)
                && let Ok(entry) = self.by_hash.find_entry(lane.key.short(), |&other| other == id)
            {
                entry.remove();
                *lane = Lane::default();
                self.unused.push(id);
            }
        }
        self.sweep_at_size = (2 * self.live()).max(self.lanes.len()).max(FIRST_SWEEP);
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
