//! Exponential gaps: each release is charged a random multiple of its cost, with a mean of one.

use std::time::Duration;

use super::cadence::{LONGEST_GATHER, PIECE};
use crate::limit::{Allowance, Items, Limiter};
use crate::record::{Framing, Records};
use crate::units::{Cost, Time};

pub struct Poisson {
    random: fastrand::Rng,
    /// Kept until it is used, so that a seed gives the same gaps however often a record asks.
    next: Option<f64>,
}

impl Poisson {
    pub fn new(seed: u64) -> Poisson {
        Poisson { random: fastrand::Rng::with_seed(seed), next: None }
    }

    /// The mean of the gaps of so many `records`.
    pub fn stretch(&mut self, records: u64) -> f64 {
        let mut gap = || -(1.0 - self.random.f64()).ln();
        if records <= 1 {
            return *self.next.get_or_insert_with(gap);
        }
        let draws = records.min(32);
        let mean = (0..draws).map(|_| gap()).sum::<f64>() / draws as f64;
        // The mean of more draws has much the same shape, only narrower.
        1.0 + (mean - 1.0) * (draws as f64 / records as f64).sqrt()
    }

    pub fn advance(&mut self) {
        self.next = None;
    }

    /// What goes as one release: a record, or a small piece of a stream. At rates whose gaps are far
    /// shorter than a `tick`, nobody could see them, so it is several.
    pub fn event<'a>(
        run: Records<'a>,
        limiter: &Limiter,
        now: Time,
        tick: Duration,
    ) -> Records<'a> {
        let worth = |span: Duration| limiter.per_second(now).unwrap_or(0.0) * span.as_secs_f64();
        if run.framing != Framing::Stream {
            let unseen = Allowance::up_to(Cost::MAX.capped(limiter.unit, worth(tick / 8) as u64));
            return run.split(run.fit(&unseen).most(run.first())).0;
        }
        let size = PIECE.min(worth(LONGEST_GATHER)).max(worth(tick / 8)) as u64;
        let size = limiter.quotas.iter().fold(size.max(1), |size, quota| size.min(quota.amount));
        let piece = &run.bytes()[..size.min(run.cost.bytes) as usize];
        Records::new(piece, 1, Framing::Chunk(piece.len()))
    }
}
