//! The time of a run, and the one place where it sleeps.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::io::Errno;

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

pub struct Clock {
    start: Instant,
    sleep: Sleep,
}

impl Clock {
    pub fn start(sleep: Sleep) -> Clock {
        Clock { start: Instant::now(), sleep }
    }

    pub fn now(&self) -> Time {
        Time::START + self.start.elapsed()
    }

    /// Returns at the deadline, or when a descriptor is ready, or a signal comes.
    pub fn wait(&self, mut waits: Waits) -> io::Result<Ready> {
        let deadline = waits.deadline();
        loop {
            let left = deadline - self.now();
            let nap = match self.sleep {
                // The kernel may stretch a timeout by 0.5%, which must not exceed the catch-up.
                _ if left > Duration::from_millis(200) => left - left / 64,
                Sleep::Thread => left,
                Sleep::Spin => left.saturating_sub(SPIN),
            };
            let timeout = Timespec::try_from(nap.min(Duration::from_secs(86400))).ok();
            match rustix::event::poll(waits.fds(), timeout.as_ref()) {
                Ok(0) => {}
                Ok(_) | Err(Errno::INTR) => return Ok(waits.into_ready()),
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
