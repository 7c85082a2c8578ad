//! What to say that the flow waits for.
//!
//! What a reader takes late is charged again, so after holding the flow up, a slow reader leaves it
//! waiting for the rate. To the user both waits are the reader's doing.

use std::time::Duration;

use crate::units::{Hold, Time};

/// After a wait for the reader, waits for the rate are put down to it for this long. That is longer
/// than the rate takes to pay for the default backlog again.
const READER_IS_BLAMED_FOR: Duration = Duration::from_millis(500);
/// A wait of this length always takes over as the main one.
const LONGEST_LEAD: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Holds {
    actual: Hold,
    since: Time,
    reader_is_blamed_until: Time,
    /// A majority vote by time: the main hold, and how much longer than all others it has lasted.
    main: (Hold, Duration),
}

impl Holds {
    pub fn observe(&mut self, now: Time, hold: Hold) {
        (self.main, self.since) = (self.vote(now), now);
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

    /// What the flow has mostly waited for of late, since `at` can change many times a second.
    pub fn mostly(&self, now: Time) -> Hold {
        self.vote(now).0
    }

    fn vote(&self, now: Time) -> (Hold, Duration) {
        let ((main, lead), hold, elapsed) = (self.main, self.at(self.since), now - self.since);
        if hold == main {
            (main, (lead + elapsed).min(LONGEST_LEAD))
        } else {
            (if elapsed > lead { hold } else { main }, lead.abs_diff(elapsed).min(LONGEST_LEAD))
        }
    }
}
