//! Offers the records that wait in queues, a lane at a time.

use std::time::Duration;

use anyhow::Result;

use super::batch::{self, Batch};
use super::key_table::GROUP;
use super::scheduler::{Scheduler, Step};
use super::send::{Departure, Front};
use super::wait_queue::WaitQueue;
use crate::limit::{Allowance, Items, Scope, Wait};
use crate::record::Tag;
use crate::sink::{Absorb, LaneId, Sink};
use crate::units::{Cost, Hold, Unit};

/// Serving pauses after this many bytes, so that the step's `now` stays true.
const STEP_BYTES: u64 = 256 * 1024;

impl Scheduler {
    /// Serves the ready lanes, until none is left or the step halts. With `awaits_more`, a batch
    /// that is not full is left for the records that are about to be read.
    pub(super) fn serve<S: Sink>(&mut self, step: &mut Step<S>, awaits_more: bool) -> Result<()> {
        let enough = self.outlet.released.bytes + STEP_BYTES;
        let mut served = 0;
        while step.halt.is_none()
            && let Some(lane) = self.rotation.current()
        {
            served += 1;
            if served % GROUP == 2 {
                self.lanes.prefetch_queues(self.rotation.upcoming().take(GROUP));
            }
            let mut queue = self.lanes.take_queue(lane).expect("a listed lane has a queue");
            let is_short_batch = awaits_more && Some(queue.waiting.records) < self.policy.batch;
            let result = if is_short_batch || self.outlet.released.bytes >= enough {
                step.halt = Some(Wait::new(Duration::ZERO, Hold::Nothing).for_flow());
                Ok(())
            } else {
                self.serve_lane(step, lane, &mut queue)
            };
            self.lanes.return_queue(lane, queue);
            result?;
        }
        Ok(())
    }

    #[inline(always)]
    fn serve_lane<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        lane: LaneId,
        queue: &mut WaitQueue,
    ) -> Result<()> {
        let (all, tag) = queue.front().expect("a queue is never empty");
        let tokens = if tag.is_retry() { 0 } else { all.cost.tokens };
        if tokens > 0 && !self.pacer.can_afford(self.lanes.account(lane), tokens) {
            self.refuse_queued(step.sink, lane, queue);
            return Ok(());
        }
        // When lanes compete for the total or the sink, they go a record at a time.
        let is_scarce = !self.pacer.is_open || step.sink.room(tag) != Allowance::ALL;
        let is_contested = is_scarce && self.rotation.ready() > 1;
        let records = if is_contested { all.split(all.first()).0 } else { all };
        let (queued_since, ready_since) = (queue.since, self.rotation.ready_since);
        let costs = self.job_costs(lane, queue, tag);
        let batch = costs.as_deref().map(Batch);
        let front =
            Front { lane, records, tag, gap: queue.gap(), queued_since, ready_since, batch };

        let Departure { sent, charged, dropped, wait } = self.send(step, front)?;
        if !dropped.is_zero() {
            self.evict(lane, queue, dropped);
        } else if !sent.is_zero() {
            queue.pop(sent);
            if tag.is_retry() {
                self.retry_costs.remove(&tag.number);
            } else if self.policy.gathers_batches() {
                let paid_for = batch.map_or(usize::MAX, |batch| batch.records_for(charged));
                self.fill_batch(step.sink, queue, paid_for - 1);
            }
        }
        match wait {
            _ if queue.waiting.is_zero() => self.rotation.remove_current(),
            Some(wait @ Wait { scope: Scope::Lane, .. }) => {
                self.rotation.remove_current();
                self.rotation.set_aside(lane, step.now, wait);
            }
            _ if sent.is_zero() => {}
            _ if is_contested => self.rotation.spend(charged.of(self.pacer.plan.flow().unit())),
            _ => self.rotation.move_on(),
        }
        Ok(())
    }

    /// The record at the front costs too much for a rate that has come into force since it was read.
    #[cold]
    fn refuse_queued(&mut self, sink: &mut impl Sink, lane: LaneId, queue: &mut WaitQueue) {
        queue.mark_too_costly();
        // A job with a bad cost goes on to the sink, and fails there.
        let Some((record, tag)) = queue.front().filter(|_| !self.policy.makes_jobs()) else {
            return;
        };
        if let Err(error) = self.refuse_cost(record, tag) {
            self.pending_error.get_or_insert(error);
            return self.rotation.remove_current();
        }
        let cost = record.cost;
        self.drop(sink, lane, record, tag);
        self.evict(lane, queue, cost);
        if queue.waiting.is_zero() {
            self.rotation.remove_current();
        }
    }

    /// What the job at the front of `queue` may cost, if not just what its first record does.
    #[inline(always)]
    fn job_costs(&self, lane: LaneId, queue: &WaitQueue, tag: Tag) -> Option<Vec<Cost>> {
        // RATE may be lifted just now, and be back for a retry.
        let counts_sizes = || self.policy.unit != Unit::Records || self.pacer.plan.counts_sizes();
        match self.policy.batch {
            _ if tag.is_free => None,
            _ if tag.is_retry() => Some(vec![self.retry_costs[&tag.number]]),
            Some(most @ 2..) if counts_sizes() => Some(batch::costs(queue, most, |tokens| {
                self.pacer.can_afford(self.lanes.account(lane), tokens)
            })),
            _ => None,
        }
    }

    /// Adds up to `most` of the records that wait behind a job's first, as far as the sink takes them.
    fn fill_batch(&mut self, sink: &mut impl Sink, queue: &mut WaitQueue, most: usize) {
        for _ in 0..most {
            let Some((record, tag)) = queue.front() else { return };
            if !sink.absorb(record, tag, Absorb::IntoBatch) {
                return;
            }
            self.outlet.count_sent(record.cost, tag);
            queue.pop(record.cost);
        }
    }

    /// Removes the oldest records of a lane's queue, which have been dropped, and leaves a gap.
    pub(super) fn evict(&mut self, lane: LaneId, queue: &mut WaitQueue, dropped: Cost) {
        let behind_all = queue.evict(dropped, self.policy.gap_of(dropped));
        self.lanes.set_gap(lane, self.lanes.gap(lane) + behind_all);
    }
}
