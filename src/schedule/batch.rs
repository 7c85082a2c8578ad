//! What a job of several records costs: one call, and the sum of their bytes and tokens.

use super::wait_queue::WaitQueue;
use crate::limit::{Allowance, Items};
use crate::units::Cost;

/// The cost of a job with one record, with two, and so on. The limits choose the longest they allow.
#[derive(Clone, Copy)]
pub struct Batch<'a>(pub &'a [Cost]);

/// The costs of the batches that the front of `queue` could make, with at most `most` records.
/// None but the first has more tokens than one record `may_cost`.
pub fn costs(queue: &WaitQueue, most: u64, may_cost: impl Fn(u64) -> bool) -> Vec<Cost> {
    let untried = queue.iter().take_while(|(_, tag)| !tag.is_retry()).take(most as usize);
    let sums = untried.scan(Cost::record(0), |sum, (record, tag)| {
        if !tag.is_free {
            *sum += Cost { records: 0, ..record.cost };
        }
        Some(*sum)
    });
    sums.enumerate()
        .take_while(|(index, sum)| *index == 0 || may_cost(sum.tokens))
        .map(|it| it.1)
        .collect()
}

impl Batch<'_> {
    /// How many records go for `cost`, which came from `fit`.
    pub fn records_for(self, cost: Cost) -> usize {
        self.0.partition_point(|sum| sum.is_within(cost))
    }
}

impl Items for Batch<'_> {
    fn total(&self) -> Cost {
        self.0.last().copied().unwrap_or_default()
    }

    fn first(&self) -> Cost {
        self.0.first().copied().unwrap_or_default()
    }

    fn fit(&self, allowance: &Allowance) -> Cost {
        Batch(&self.0[..self.0.partition_point(|&sum| allowance.admits(sum))]).total()
    }

    /// Once a job has gone, the cost of the next is not known, and is taken to be like this one's.
    fn split(&self, front: Cost) -> (Self, Self) {
        (Batch(&self.0[..self.records_for(front)]), *self)
    }
}
