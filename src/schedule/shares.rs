//! Shares out `--total` under `--drop`, where no record waits and so keys cannot take turns.
//!
//! While the total is refusing records, each key must leave a part of the bucket free, in
//! proportion to its share of what has passed of late. So the lightest keys always find room.

use std::time::Duration;

use super::key_table::KeyHash;
use crate::limit::Limits;
use crate::units::{Cost, Time, Unit, nanos};

/// Keys that hash to the same cell are judged together, which bounds the memory.
const CELLS: usize = 16 * 1024;
const SHORTEST_MEMORY: Duration = Duration::from_millis(250);

pub struct Shares {
    unit: Unit,
    burst: u64,
    /// What has passed counts half after this long.
    half_life: Duration,
    /// The number of half-lives that `passed` has been aged by.
    age: u64,
    passed: Vec<u64>,
    passed_in_all: u64,
    scarce_until: Time,
}

impl Shares {
    pub fn new(total: &Limits) -> Option<Shares> {
        let drains_in = total.burst() as f64 / total.per_second(Time::START)?;
        Some(Shares {
            unit: total.unit(),
            burst: total.burst(),
            half_life: Duration::from_secs_f64(drains_in).max(SHORTEST_MEMORY),
            age: 0,
            passed: vec![0; CELLS],
            passed_in_all: 0,
            scarce_until: Time::START,
        })
    }

    /// Whether `record` would take room that is kept for lighter keys, at this `level` of the total.
    pub fn withholds(&self, now: Time, key: KeyHash, record: Cost, level: u64) -> bool {
        let share = self.passed[cell(key)] as f64 / self.passed_in_all.max(1) as f64;
        let kept = (self.burst as f64 * share.min(0.5) / 2.0).round() as u64;
        now < self.scarce_until && level > 0 && level + record.of(self.unit) + kept > self.burst
    }

    /// Notes what the total gave a key. If it gave nothing, room is scarce for a while.
    pub fn note(&mut self, now: Time, key: KeyHash, taken: Cost) {
        let age = now.0 / nanos(self.half_life);
        if age > self.age {
            let halvings = (age - std::mem::replace(&mut self.age, age)).min(63);
            self.passed.iter_mut().for_each(|amount| *amount >>= halvings);
            self.passed_in_all = self.passed.iter().sum();
        }
        if taken.is_zero() {
            self.scarce_until = now + self.half_life;
        }
        self.passed[cell(key)] += taken.of(self.unit);
        self.passed_in_all += taken.of(self.unit);
    }
}

fn cell(key: KeyHash) -> usize {
    key.short() as usize % CELLS
}
