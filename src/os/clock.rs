//! The time of a run, and the one place where it sleeps.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::system;
use super::waits::{Ready, Waits};
use crate::units::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sleep {
    /// Sleep until the deadline
    #[default]
    Thread,
    /// Spend a core to send each unit within microseconds of its time
    Spin,
}

/// Spinning starts this long before a deadline, and never lasts longer without a look around.
const SPIN: Duration = Duration::from_millis(2);

/// A loop with more work at hand looks at its descriptors only this often.
const BUSY_POLL_GAP: Duration = Duration::from_micros(250);

pub struct Clock {
    last_poll: Cell<Time>,
    start: Instant,
    sleep: Sleep,
}

impl Clock {
    pub fn start(sleep: Sleep) -> Clock {
        Clock { last_poll: Cell::default(), start: Instant::now(), sleep }
    }

    pub fn now(&self) -> Time {
        Time::START + self.start.elapsed()
    }

    /// Returns at the deadline, or when a descriptor is ready, or a signal comes.
    pub fn wait(&self, mut waits: Waits) -> io::Result<Ready> {
        let deadline = waits.deadline();
        loop {
            let now = self.now();
            let left = deadline - now;
            if left.is_zero() && now < self.last_poll.get() + BUSY_POLL_GAP {
                return Ok(Ready::default());
            }
            self.last_poll.set(now);
            let nap = match self.sleep {
                // The kernel may stretch a timeout by 0.5%, which must not exceed the catch-up.
                _ if left > Duration::from_millis(200) => left - left / 64,
                Sleep::Thread => left,
                Sleep::Spin => left.saturating_sub(SPIN),
            };
            match system::wait(&mut waits, nap.min(Duration::from_secs(86400))) {
                Ok(ready) if ready.is_empty() => {}
                Ok(ready) => return Ok(ready),
                Err(Errno::INTR) => return Ok(Ready::default()),
                Err(error) => return Err(error.into()),
            }
            if nap.is_zero() {
                while self.now() < deadline {
                    std::hint::spin_loop();
                }
            }
            if self.now() >= deadline {
                return Ok(Ready::default());
            }
        }
    }
}
