//! Tells a wait for the rate from one that a slow reader has caused.
//!
//! What a reader takes late is charged again, so after holding the flow up, a slow reader leaves it
//! waiting for the rate. To the user both waits are the reader's doing.

use std::time::Duration;

use crate::units::{Hold, Time};

/// Longer than the rate can take to pay for the usual backlog again.
const AFTERMATH: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Cause {
    reader_is_blamed_until: Time,
    reader_was_holding: bool,
}

impl Cause {
    pub fn of(&mut self, now: Time, hold: Hold) -> Hold {
        if std::mem::replace(&mut self.reader_was_holding, hold == Hold::Reader) {
            self.reader_is_blamed_until = now + AFTERMATH;
        }
        if hold == Hold::Rate && now < self.reader_is_blamed_until { Hold::Reader } else { hold }
    }
}
