//! Spaces wake-ups, so that high rates are sent in batches.

use std::time::Duration;

use crate::limit::Wait;
use crate::units::Time;

/// A slow stream of bytes is sent in pieces of this size, or of this long, whichever is less.
pub const PIECE: f64 = 4096.0;
pub const LONGEST_GATHER: Duration = Duration::from_millis(10);
/// From this rate on, a stream wakes less often: a wake-up costs about as much as copying 100 kB.
const FAST_STREAM: f64 = 32e6;
const FAST_STREAM_TICK: Duration = Duration::from_micros(1750);

pub struct Cadence {
    /// The shortest time between wake-ups.
    pub tick: Duration,
    /// The wake-up that the loop is sleeping towards.
    pub planned: Time,
    /// The last planned wake-up that has come.
    last: Option<Time>,
}

impl Cadence {
    pub fn new(tick: Duration) -> Cadence {
        Cadence { tick, planned: Time::NEVER, last: None }
    }

    pub fn note_wake(&mut self, now: Time) {
        if now >= self.planned {
            self.last = Some(std::mem::replace(&mut self.planned, Time::NEVER));
        }
    }

    /// When to come back for what must `wait`. `stream_rate` is given for bytes cut anywhere.
    pub fn resume(&self, now: Time, wait: Wait, stream_rate: Option<f64>) -> Time {
        let stream_rate = stream_rate.filter(|_| !self.tick.is_zero());
        let piece_takes = |rate| Duration::from_secs_f64(PIECE / rate).min(LONGEST_GATHER);
        let gather = stream_rate.map_or(Duration::ZERO, piece_takes).max(self.tick);
        // Counting from the planned time keeps the wake-ups from drifting.
        let base = self.last.filter(|&last| now < last + self.tick).unwrap_or(now);
        let wake = self.spaced((now + wait.first).max((now + wait.all).min(base + gather)));
        match (self.last, stream_rate) {
            (Some(last), Some(FAST_STREAM..)) => wake.max(last + FAST_STREAM_TICK),
            _ => wake,
        }
    }

    /// `wake`, or a tick after the last wake-up if that is later.
    pub fn spaced(&self, wake: Time) -> Time {
        self.last.map_or(wake, |last| wake.max(last + self.tick))
    }
}
