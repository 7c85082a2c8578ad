//! How many jobs may run at once: `-j`, or fewer while the system is short of something.

use std::time::Duration;

use anyhow::Result;

use crate::exit::Exit;
use crate::notice;
use crate::units::Time;

/// After a shortage, starting is tried again this often.
const RETRY_GAP: Duration = Duration::from_millis(100);
/// A slot that was given up comes back after this long with no shortage.
const RECOVERY_GAP: Duration = Duration::from_secs(5);
/// The run ends if not even one job can be started for this long.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct JobSlots {
    most: usize,
    pub usable: usize,
    changed: Time,
    /// No job is to be started before then.
    pub next_try: Time,
    /// Since when nothing has been running, for want of something.
    starved_since: Option<Time>,
}

impl JobSlots {
    pub fn new(most: usize) -> JobSlots {
        JobSlots { most, usable: most, ..JobSlots::default() }
    }

    pub fn note_start(&mut self, now: Time) {
        self.starved_since = None;
        if self.usable < self.most && now - self.changed >= RECOVERY_GAP {
            (self.usable, self.changed) = (self.usable + 1, now);
        }
    }

    /// A job could not be started beside `running` others, for want of `what`.
    pub fn note_shortage(&mut self, now: Time, running: usize, what: &str) -> Result<()> {
        // The jobs need some of it themselves, as when a shell starts a program.
        self.usable = self.usable.min(running / 2).max(1);
        (self.changed, self.next_try) = (now, now + RETRY_GAP);
        if self.usable < self.most {
            let most = self.most;
            notice::once(|| {
                format!("the system is short of {what}, so fewer than {most} jobs run at a time")
            });
        }
        if running == 0 && now - *self.starved_since.get_or_insert(now) >= PATIENCE {
            let message = format!("cannot start even one job: the system is short of {what}");
            return Err(Exit::CannotRun.because(message));
        }
        Ok(())
    }
}
