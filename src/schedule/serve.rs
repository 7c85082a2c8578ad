//! Offers the records that wait in queues, a lane at a time.

use std::time::Duration;

use anyhow::Result;

use super::key_table::GROUP;
use super::scheduler::{Scheduler, Step};
use super::send::{Departure, Front};
use super::wait_queue::WaitQueue;
use crate::limit::{Allowance, Items, Scope, Wait};
use crate::sink::{LaneId, Sink};
use crate::units::{Cost, Hold};

/// Serving pauses after this many bytes, so that the step's `now` stays true.
const STEP_BYTES: u64 = 256 * 1024;

impl Scheduler {
    /// Serves the ready lanes, until none is left or the step halts. With `awaits_more`, a batch
    /// that is not full is left for the records that are about to be read.
    pub(super) fn serve<S: Sink>(&mut self, step: &mut Step<S>, awaits_more: bool) -> Result<()> {
        let enough = self.outlet.released().bytes + STEP_BYTES;
        let mut served = 0;
        while step.halt.is_none()
            && let Some(lane) = self.rotation.current()
        {
            served += 1;
            if served % GROUP == 2 {
                self.lanes.prefetch_queues(self.rotation.upcoming().take(GROUP));
            }
            let mut queue = self.lanes.take_queue(lane).expect("a listed lane has a queue");
            let is_short_batch = awaits_more && Some(queue.waiting().records) < self.policy.batch;
            let result = if is_short_batch || self.outlet.released().bytes >= enough {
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
        // When lanes compete for the total or the sink, they go a record at a time.
        let is_scarce = !self.pacer.is_open() || step.sink.room(tag) != Allowance::ALL;
        let is_contested = is_scarce && self.rotation.ready() > 1;
        let records = if is_contested { all.split(all.first()).0 } else { all };
        let (queued_since, ready_since) = (queue.since(), self.rotation.ready_since());
        let front = Front { lane, records, tag, gap: queue.gap(), queued_since, ready_since };

        let Departure { sent, dropped, wait } = self.send(step, front)?;
        if !dropped.is_zero() {
            self.evict(lane, queue, dropped);
        } else if !sent.is_zero() {
            queue.pop(sent);
            self.fill_batch(step.sink, queue);
        }
        match wait {
            _ if queue.waiting().is_zero() => self.rotation.remove_current(),
            Some(wait @ Wait { scope: Scope::Lane, .. }) => {
                self.rotation.remove_current();
                self.rotation.set_aside(lane, step.now, wait);
            }
            _ if sent.is_zero() => {}
            _ if is_contested => self.rotation.spend(sent.of(self.pacer.plan().flow().unit())),
            _ => self.rotation.move_on(),
        }
        Ok(())
    }

    /// Adds the records that wait behind a job's first to that job, as far as it takes them.
    #[inline(always)]
    fn fill_batch(&mut self, sink: &mut impl Sink, queue: &mut WaitQueue) {
        while self.policy.gathers_batches()
            && let Some((record, tag)) = queue.front()
            && self.outlet.add_to_batch(sink, record, tag)
        {
            queue.pop(record.cost);
        }
    }

    /// Removes the oldest records of a lane's queue, which have been dropped, and leaves a gap.
    pub(super) fn evict(&mut self, lane: LaneId, queue: &mut WaitQueue, dropped: Cost) {
        let behind_all = queue.evict(dropped, self.policy.gap_of(dropped));
        self.lanes.set_gap(lane, self.lanes.gap(lane) + behind_all);
    }
}
