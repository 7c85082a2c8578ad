//! What has happened so far. The pipeline writes here, and `watch` reads.

use std::cmp::Reverse;
use std::time::Duration;

use hashbrown::HashTable;

use crate::text;
use crate::units::{Cost, Hold, Time};

#[derive(Default)]
pub struct Counters {
    /// Each record counts once, however often its job is tried.
    pub passed: Cost,
    /// Everything released, retries included.
    pub released: Cost,
    /// What the reader has taken out of the pipe.
    pub taken: Cost,
    pub dropped: Cost,
    pub queued: Cost,
    /// Blank lines, which make no job.
    pub blank: Cost,
    /// What the sink had no need of: records that a journal says are done.
    pub skipped: Cost,
    /// Jobs that the journal says are done.
    pub resumed: u64,
    pub hold: Hold,
    /// When the latest wait for a quota ends.
    pub quota_opens: Time,
    /// Output has been waiting for the reader.
    pub reader_is_behind: bool,
    /// The limit now, per second; `None` is unlimited.
    pub target_rate: Option<f64>,
    pub keys: KeyCounters,
    pub jobs: JobCounters,
    /// Waiting to be shown.
    pub notices: Vec<String>,
}

impl Counters {
    /// All the input that has been dealt with.
    pub fn settled(&self) -> Cost {
        self.passed + self.dropped + self.skipped + self.blank
    }

    pub fn moved(&self) -> Cost {
        self.settled() + self.queued
    }
}

#[derive(Default)]
pub struct KeyCounters {
    pub live: u64,
    pub any_found: bool,
    pub any_missing: bool,
    pub drops: DropTally,
}

#[derive(Default)]
pub struct JobCounters {
    pub running: u64,
    pub retrying: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// Attempts that have ended since `watch` last looked.
    pub ended: Vec<Outcome>,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub started: Time,
    /// From when the rate let it go, so a wait for a slot is included.
    pub latency: Duration,
    pub failed: bool,
}

/// Drops by key. When there are too many keys, the half with the fewest drops is forgotten.
#[derive(Default)]
pub struct DropTally(HashTable<Entry>);

struct Entry {
    hash: u64,
    amount: u64,
    label: Box<[u8]>,
}

impl DropTally {
    const MOST_KEYS: usize = 110_000;
    const LONGEST_LABEL: usize = 64;

    #[inline]
    pub fn add(&mut self, hash: u64, amount: u64, label: impl FnOnce() -> Vec<u8>) {
        match self.0.find_mut(hash, |entry| entry.hash == hash) {
            Some(entry) => entry.amount += amount,
            None => self.insert(hash, amount, &label()),
        }
    }

    /// Brings a key's entry into the cache.
    #[inline]
    pub fn warm(&self, hash: u64) {
        std::hint::black_box(self.0.find(hash, |_| true).map(|entry| entry.hash));
    }

    #[cold]
    fn insert(&mut self, hash: u64, amount: u64, label: &[u8]) {
        if self.0.len() >= Self::MOST_KEYS {
            let mut ranks: Vec<_> = self.0.iter().map(|entry| (entry.amount, entry.hash)).collect();
            let median = *ranks.select_nth_unstable(Self::MOST_KEYS / 2).1;
            self.0.retain(|entry| (entry.amount, entry.hash) > median);
        }
        let label = label[..label.len().min(Self::LONGEST_LABEL)].into();
        self.0.insert_unique(hash, Entry { hash, amount, label }, |entry| entry.hash);
    }

    /// The keys with the most drops, safe to print.
    pub fn worst(&self, how_many: usize) -> Vec<(String, u64)> {
        let mut entries: Vec<&Entry> = self.0.iter().collect();
        if entries.len() > how_many {
            entries.select_nth_unstable_by_key(how_many, |entry| Reverse(entry.amount));
            entries.truncate(how_many);
        }
        entries.sort_by_key(|&entry| (Reverse(entry.amount), &entry.label));
        entries.iter().map(|entry| (text::printable(&entry.label), entry.amount)).collect()
    }
}
