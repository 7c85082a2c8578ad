//! Readings of a store's clocks, and how much time can be trusted to lie between two.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::WallTime;

/// The wall clocks of two systems that share a directory are taken to agree this well.
const LARGEST_SKEW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockReading {
    pub wall: WallTime,
    /// Nanoseconds since boot, which are never stepped. Redis has none.
    pub uptime: Option<u64>,
    /// The system's boot id, which says whose uptime this is.
    pub boot: String,
}

impl ClockReading {
    /// Moves on to `next`, and says how much time has passed.
    pub fn advance(&mut self, next: ClockReading) -> Duration {
        let by_wall = next.wall.since(self.wall);
        let elapsed = match self.uptime_until(&next) {
            Some(by_uptime) => by_uptime,
            // If the slower of two clocks were adopted, the gap between them would count as time
            // passed whenever the other system called next.
            None if next.uptime.is_some()
                && next.wall < self.wall
                && self.wall.since(next.wall) <= LARGEST_SKEW =>
            {
                return Duration::ZERO;
            }
            None => by_wall,
        };
        *self = next;
        elapsed
    }

    /// Uptimes compare only within one system. Another boot id may be a container that runs beside
    /// this one, and a container may have an uptime of its own under the same id.
    fn uptime_until(&self, next: &ClockReading) -> Option<Duration> {
        let elapsed = Duration::from_nanos(next.uptime?.checked_sub(self.uptime?)?);
        let outruns_wall = next.wall >= self.wall
            && elapsed > next.wall.since(self.wall) + Duration::from_millis(100);
        (self.boot == next.boot && !outruns_wall).then_some(elapsed)
    }
}
