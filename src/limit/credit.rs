//! What lateness is made up.
//!
//! A wake-up is always a little late, and the rate would sag unless the next send made up for it.
//! But time lost to idle input, a stalled reader or a pause must not be made up, or a flood follows.

use std::time::Duration;

use crate::units::Time;

/// The most lateness that waiting work may make up.
pub const CATCH_UP: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Default)]
pub struct Credit {
    /// Time before this earns nothing.
    from: Time,
}

impl Credit {
    pub fn starting(from: Time) -> Credit {
        Credit { from }
    }

    /// How much time may be made up for work that has been ready to go since `ready_since`.
    #[inline]
    pub fn earned(&self, now: Time, ready_since: Time) -> Duration {
        if ready_since >= now {
            return Duration::ZERO;
        }
        (now - self.from.max(ready_since)).min(CATCH_UP)
    }

    /// The time until `now` was lost to something other than a late wake-up.
    pub fn forfeit(&mut self, now: Time) {
        self.from = now;
    }
}
