//! The loop's clock, sleep and signals.

use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::os::{self, Clock, Event, Ready, Signals, Sleep, Waits};
use crate::units::Time;

/// The tests put a fake clock behind this.
pub trait Host {
    fn now(&self) -> Time;

    fn wall(&self) -> SystemTime;

    /// The one place where a run sleeps. A signal ends the sleep too.
    fn sleep<'a>(&'a self, waits: Waits<'a>) -> Result<Ready>;

    /// The signals that have come. With `ready`, only if that sleep was ended by one.
    fn signals(&mut self, ready: Option<&Ready>) -> Vec<Event>;

    /// Stops the process until it is continued.
    fn suspend(&self);
}

pub struct SystemHost {
    clock: Clock,
    signals: Signals,
}

impl SystemHost {
    /// The run's time begins here.
    pub fn start(sleep: Sleep, with_jobs: bool) -> Result<SystemHost> {
        let signals = Signals::catch(with_jobs).context("cannot catch signals")?;
        Ok(SystemHost { signals, clock: Clock::start(sleep) })
    }
}

impl Host for SystemHost {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }

    fn sleep<'a>(&'a self, mut waits: Waits<'a>) -> Result<Ready> {
        waits.readable(self.signals.fd());
        self.clock.wait(waits).context("cannot wait")
    }

    fn signals(&mut self, ready: Option<&Ready>) -> Vec<Event> {
        let may_have_come = ready.is_none_or(|ready| ready.has(self.signals.fd()));
        if may_have_come { self.signals.take() } else { Vec::new() }
    }

    fn suspend(&self) {
        os::suspend();
    }
}
