//! Exponential gaps: each release is charged a random multiple of its cost, with a mean of one.

use std::time::Duration;

use super::cadence::{LONGEST_GATHER, PIECE};
use crate::limit::{Allowance, Items, Limits};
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

    /// The mean of the gaps of `count` records.
    pub fn stretch(&mut self, count: u64) -> f64 {
        let mut gap = || -(1.0 - self.random.f64()).ln();
        if count <= 1 {
            return *self.next.get_or_insert_with(gap);
        }
        let draws = count.min(32);
        let mean = (0..draws).map(|_| gap()).sum::<f64>() / draws as f64;
        // The mean of more draws has much the same shape, only narrower.
        1.0 + (mean - 1.0) * (draws as f64 / count as f64).sqrt()
    }

    pub fn advance(&mut self) {
        self.next = None;
    }

    /// The leading part of `records` that one gap follows: a record, or a small piece of a stream.
    /// Gaps far shorter than a `tick` could not be seen, so at high rates it is several records.
    pub fn event<'a>(
        records: Records<'a>,
        limits: &Limits,
        now: Time,
        tick: Duration,
    ) -> Records<'a> {
        let worth = |span: Duration| limits.per_second(now).unwrap_or(0.0) * span.as_secs_f64();
        if records.framing != Framing::Stream {
            let unseen = Allowance::up_to(Cost::MAX.capped(limits.unit(), worth(tick / 8) as u64));
            return records.split(records.fit(&unseen).most(records.first())).0;
        }
        let size = PIECE.min(worth(LONGEST_GATHER)).max(worth(tick / 8)) as u64;
        let size = size.clamp(1, limits.most_at_once().bytes);
        // As a chunk, the piece goes whole or not at all.
        let piece = &records.bytes()[..size.min(records.cost.bytes) as usize];
        Records::new(piece, 1, Framing::Chunk(piece.len()))
    }
}
