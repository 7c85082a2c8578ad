//! How much was dropped of keys that have since been forgotten.

use hashbrown::HashTable;

/// With this many keys, the half with the fewest drops is left out.
const MOST_KEYS: usize = 110_000;

#[derive(Default)]
pub struct DropTally(HashTable<Entry>);

struct Entry {
    hash: u64,
    amount: u64,
    key: Box<[u8]>,
}

impl DropTally {
    /// The key must not be in the tally.
    pub fn insert(&mut self, hash: u64, key: Box<[u8]>, amount: u64) {
        if self.0.len() >= MOST_KEYS {
            let mut ranks: Vec<_> = self.0.iter().map(|entry| (entry.amount, entry.hash)).collect();
            let median = *ranks.select_nth_unstable(MOST_KEYS / 2).1;
            self.0.retain(|entry| (entry.amount, entry.hash) > median);
        }
        self.0.insert_unique(hash, Entry { hash, amount, key }, |entry| entry.hash);
    }

    /// Takes a key out, and returns its amount.
    pub fn remove(&mut self, hash: u64) -> u64 {
        let entry = self.0.find_entry(hash, |entry| entry.hash == hash);
        entry.map_or(0, |entry| entry.remove().0.amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.0.iter().map(|entry| (&*entry.key, entry.amount))
    }
}
