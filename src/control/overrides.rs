//! What `set` has asked for. A timed override covers the one before it, and uncovers it again.

use serde::{Deserialize, Serialize};

use crate::units::Time;

/// The newest override is last. Each ends sooner than those that it covers. Shared buckets store
/// this, so its serialised form must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overrides<T>(Vec<(T, Time)>);

impl<T> Default for Overrides<T> {
    fn default() -> Self {
        Overrides(Vec::new())
    }
}

impl<T: Copy> Overrides<T> {
    /// `ends` is `Time::NEVER` for an override that lasts until it is cleared.
    pub fn set(&mut self, value: T, ends: Time) {
        // An override that ends while it is covered would never be seen again.
        self.0.retain(|&(_, covered_ends)| covered_ends > ends);
        self.0.push((value, ends));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|&(_, ends)| ends > now);
    }

    pub fn all(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|&(value, _)| value)
    }

    /// The override in force, and when it ends.
    pub fn current(&self) -> Option<(T, Time)> {
        self.0.last().copied()
    }
}
