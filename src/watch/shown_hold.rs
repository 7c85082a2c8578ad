//! What to say that the flow waits for.
//!
//! What a reader takes late is charged again, so after holding the flow up, a slow reader leaves it
//! waiting for the rate. To the user both waits are the reader's doing.

use std::time::Duration;

use crate::units::{Hold, Time};

/// After a wait for the reader, waits for the rate are put down to it for this long. That is longer
/// than the rate takes to pay for the default backlog again.
const READER_IS_BLAMED_FOR: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct ShownHold {
    actual: Hold,
    reader_is_blamed_until: Time,
}

impl ShownHold {
    pub fn observe(&mut self, now: Time, hold: Hold) {
        if std::mem::replace(&mut self.actual, hold) == Hold::Reader {
            self.reader_is_blamed_until = now + READER_IS_BLAMED_FOR;
        }
    }

    pub fn at(&self, now: Time) -> Hold {
        match self.actual {
            Hold::Rate if now < self.reader_is_blamed_until => Hold::Reader,
            actual => actual,
        }
    }
}
