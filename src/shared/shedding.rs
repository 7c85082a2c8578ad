//! Whether a flow that drops should wait a moment for a shared bucket, or drop at once.
//!
//! A record cannot be judged until the store has answered, and one that is within its process's
//! share may still have to wait for that process's turn. Both are worth holding the input for.
//! But in a flood, holding up the producer is just what `--drop` is there to prevent.

use std::time::Duration;

use crate::limit::{CATCH_UP, Wait};
use crate::units::{Hold, Time};

/// The longest that input is held.
const PATIENCE: Duration = Duration::from_secs(2);
/// Drops that are closer together than this are a flood.
const FLOOD_GAP: Duration = CATCH_UP;

#[derive(Default)]
pub struct Shedding {
    holding: Option<Holding>,
    has_dropped: bool,
    flood_ends: Time,
}

#[derive(Clone, Copy)]
struct Holding {
    since: Time,
    /// When the wait that was last judged ends.
    until: Time,
    has_sent: bool,
}

impl Shedding {
    /// Whether to hold a record through `wait`. `is_over_own_limit` if some of what is at hand
    /// will be dropped whatever the store says.
    pub fn holds(
        &mut self,
        now: Time,
        wait: Wait,
        has_rivals: bool,
        is_over_own_limit: bool,
    ) -> bool {
        let holding = self.holding.unwrap_or(Holding { since: now, until: now, has_sent: false });
        let gives_up = holding.since + PATIENCE;
        let (until, is_soon) = match wait.hold {
            Hold::Lease => (gives_up, now < gives_up),
            Hold::Rate if has_rivals && !(is_over_own_limit && holding.has_sent) => {
                (now + wait.first, now + wait.first <= gives_up)
            }
            Hold::Rate => (now + wait.first, !holding.has_sent && wait.first <= CATCH_UP),
            _ => (now, false),
        };
        if is_soon && !self.is_flooded(now) {
            (self.holding, self.has_dropped) = (Some(Holding { until, ..holding }), false);
        } else {
            self.note_drop(now);
        }
        self.holding.is_some()
    }

    pub fn note_drop(&mut self, now: Time) {
        *self = Shedding { holding: None, has_dropped: true, flood_ends: now + FLOOD_GAP };
    }

    pub fn note_send(&mut self, is_all_sent: bool) {
        self.holding.take_if(|_| is_all_sent);
        if let Some(holding) = &mut self.holding {
            holding.has_sent = true;
        }
    }

    /// The held record has gone by another way, or waits for something else.
    pub fn let_go(&mut self) {
        (self.holding, self.has_dropped) = (None, false);
    }

    /// Whether what was last refused has been dropped, and no more has come.
    pub fn has_nothing_left(&self, now: Time) -> bool {
        self.has_dropped && !self.is_flooded(now)
    }

    pub fn is_flooded(&self, now: Time) -> bool {
        now < self.flood_ends
    }

    /// When a held record should be judged again.
    pub fn deadline(&self) -> Time {
        self.holding.map_or(Time::NEVER, |holding| holding.until)
    }
}
