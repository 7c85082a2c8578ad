//! What shapes the gaps between releases, beside the limiter: wake-ups and chance.

use std::time::Duration;

use crate::input::{Framing, Run};
use crate::limiter::{Goods, Wait};
use crate::units::{Cost, Time};

/// A slow stream of bytes is sent in pieces of this size, or of this long, whichever is less.
const PIECE: f64 = 4096.0;
const LONGEST_GATHER: Duration = Duration::from_millis(10);
/// From this rate on, a stream wakes less often: a wake-up costs about as much as copying 100 kB.
const FAST_STREAM: f64 = 32e6;
const FAST_STREAM_TICK: Duration = Duration::from_micros(1750);

/// Spaces wake-ups at least a tick apart, so that high rates are sent in batches.
pub struct Cadence {
    tick: Duration,
    planned: Time,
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

    /// How long a stream of bytes at this rate gathers between writes.
    fn gather(&self, bytes_per_second: f64) -> Duration {
        Duration::from_secs_f64(PIECE / bytes_per_second).min(LONGEST_GATHER).max(self.tick)
    }

    /// When to come back for what must `wait`. `stream_rate` is given for bytes cut anywhere.
    pub fn resume(&self, now: Time, wait: Wait, stream_rate: Option<f64>) -> Time {
        let stream_rate = stream_rate.filter(|_| !self.tick.is_zero());
        let gather = stream_rate.map_or(self.tick, |rate| self.gather(rate));
        // Counting from the planned time keeps the wake-ups from drifting.
        let base = self.last.filter(|&last| now < last + self.tick).unwrap_or(now);
        let wake = self.spaced((now + wait.first).max((now + wait.all).min(base + gather)));
        match (self.last, stream_rate) {
            (Some(last), Some(FAST_STREAM..)) => wake.max(last + FAST_STREAM_TICK),
            _ => wake,
        }
    }

    pub fn spaced(&self, wake: Time) -> Time {
        self.last.map_or(wake, |last| wake.max(last + self.tick))
    }

    pub fn plan(&mut self, wake: Time) {
        self.planned = wake;
    }
}

/// Exponential gaps: each release is charged a random multiple of its cost, with a mean of one.
pub struct Poisson {
    random: fastrand::Rng,
    pub stretch: f64,
}

impl Poisson {
    pub fn new(seed: u64) -> Poisson {
        let mut poisson = Poisson { random: fastrand::Rng::with_seed(seed), stretch: 1.0 };
        poisson.advance();
        poisson
    }

    pub fn advance(&mut self) {
        self.stretch = -(1.0 - self.random.f64()).ln();
    }

    /// What goes as one event: a record, or a piece of a stream no larger than `largest`.
    pub fn event(run: Run<'_>, bytes_per_second: impl Fn() -> f64, largest: u64) -> Run<'_> {
        if run.framing != Framing::Stream {
            return run.split(run.first()).0;
        }
        let worth = |span: Duration| bytes_per_second() * span.as_secs_f64();
        let size = PIECE.min(worth(LONGEST_GATHER)).max(worth(Duration::from_micros(100))) as u64;
        let bytes = size.clamp(1, largest).min(run.cost.bytes);
        let piece = run.split(Cost { records: 0, bytes }).0;
        Run::new(piece.bytes(), 1, Framing::Chunk(bytes as usize))
    }
}
