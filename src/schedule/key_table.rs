//! Finds the entry of a key. An entry keeps its id for as long as it lives.

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::sink::LaneId;

/// With many keys, the time goes on cache misses. Asking early for the memory of this many keys at
/// once lets those overlap.
pub const GROUP: usize = 64;

/// Starts to bring all of `value` into the cache, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    const CACHE_LINE: usize = 64;
    let start = std::ptr::from_ref(value).cast::<u8>();
    for line in 0..=(size_of::<T>() - 1).div_ceil(CACHE_LINE) {
        let offset = (line * CACHE_LINE).min(size_of::<T>() - 1);
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    }
}

/// Stands for a key, so that an entry has the same size however long its key is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct KeyHash([u64; 2]);

impl KeyHash {
    pub fn short(self) -> u64 {
        self.0[0]
    }
}

pub struct KeyTable<T> {
    entries: Vec<(KeyHash, T)>,
    /// The first entries belong to no key, and are never removed.
    reserved: usize,
    by_hash: HashTable<LaneId>,
    vacant: Vec<LaneId>,
    /// Random, so that nobody can choose keys that collide.
    seed: u64,
}

impl<T: Default> KeyTable<T> {
    pub fn new(reserved: usize) -> KeyTable<T> {
        KeyTable {
            entries: (0..reserved).map(|id| (KeyHash([id as u64, 0]), T::default())).collect(),
            reserved,
            by_hash: HashTable::new(),
            vacant: Vec::new(),
            seed: fastrand::u64(..),
        }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.by_hash.len()
    }

    /// The most keys that it has held.
    pub fn peak_len(&self) -> usize {
        self.entries.len() - self.reserved
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let hash = xxh3_128_with_seed(key, self.seed);
        KeyHash([hash as u64, (hash >> 64) as u64])
    }

    pub fn hash_of(&self, id: LaneId) -> KeyHash {
        self.entries[id.0 as usize].0
    }

    #[inline(always)]
    pub fn find(&self, key: KeyHash) -> Option<LaneId> {
        self.by_hash.find(key.short(), |&id| self.hash_of(id) == key).copied()
    }

    /// The entry of `key`, or rarely another. Unlike `find`, it does not wait for any entry to load.
    #[inline(always)]
    pub fn guess(&self, key: KeyHash) -> Option<LaneId> {
        self.by_hash.find(key.short(), |_| true).copied()
    }

    #[inline]
    pub fn prefetch(&self, id: LaneId) {
        prefetch(&self.entries[id.0 as usize]);
    }

    /// `key` must not be in the table.
    pub fn insert(&mut self, key: KeyHash, value: T) -> LaneId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(Default::default());
            LaneId(self.entries.len() as u32 - 1)
        });
        self.entries[id.0 as usize] = (key, value);
        self.by_hash.insert_unique(key.short(), id, |id| self.entries[id.0 as usize].0.short());
        id
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(LaneId, KeyHash, &mut T) -> bool) {
        // In memory order, which is several times faster than the hash table's.
        for (id, (key, value)) in (0..).map(LaneId).zip(&mut self.entries).skip(self.reserved) {
            if *key != KeyHash::default() && !keeps(id, *key, value) {
                if let Ok(entry) = self.by_hash.find_entry(key.short(), |&other| other == id) {
                    entry.remove();
                }
                (*key, *value) = Default::default();
                self.vacant.push(id);
            }
        }
    }

    /// Every id that has been in use. A vacant one holds the default value.
    pub fn ids(&self) -> impl Iterator<Item = LaneId> + use<T> {
        (0..self.entries.len() as u32).map(LaneId)
    }
}

impl<T> Index<LaneId> for KeyTable<T> {
    type Output = T;
    fn index(&self, id: LaneId) -> &T {
        &self.entries[id.0 as usize].1
    }
}

impl<T> IndexMut<LaneId> for KeyTable<T> {
    fn index_mut(&mut self, id: LaneId) -> &mut T {
        &mut self.entries[id.0 as usize].1
    }
}
