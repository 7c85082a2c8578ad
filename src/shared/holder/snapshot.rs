//! The bucket as a holder last saw it, which it puts back if the store loses it.

use std::time::Duration;

use crate::shared::bucket::{BucketState, RECHECK};
use crate::units::{Time, WallTime};

pub struct Snapshot {
    pub account: BucketState,
    /// When the response came, by this process's two clocks.
    pub at: Time,
    pub wall: WallTime,
}

impl Snapshot {
    /// What the store's wall clock reads at least.
    pub fn store_wall(&self, now: Time) -> WallTime {
        self.account.reading.wall.after(now - self.at)
    }

    /// What the bucket would be now, had nobody used it since.
    pub fn aged(&self, now: Time, wall: WallTime) -> BucketState {
        // Only the wall clock runs through a suspend.
        let elapsed: Duration = (now - self.at).max(wall.since(self.wall));
        let mut account = self.account.clone();
        account.reading.wall = account.reading.wall.after(elapsed);
        account.advance(elapsed);
        account
    }

    /// Whether the store has lost this snapshot's level or quota use, going by its `newer` state.
    pub fn is_lost_in(&self, newer: &BucketState, now: Time, wall: WallTime) -> bool {
        if newer.descends_from(&self.account) {
            return false;
        }
        // A store deletes buckets that have drained, and nothing is lost by that.
        let aged = self.aged(now, wall);
        aged.drained_at() > aged.now + RECHECK
    }
}
