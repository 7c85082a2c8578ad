//! Sends, queues or drops the records of a lane, and serves the lanes that have records waiting.

use anyhow::{Result, bail};

use super::decision::{Block, Decision, Terms};
use super::key_table::GROUP;
use super::lanes::Lanes;
use super::outlet::Outlet;
use super::overflow::{Occupancy, Overflow, OverflowPolicy};
use super::pacer::Pacer;
use super::rotation::Rotation;
use crate::limit::{Allowance, Items};
use crate::record::{Records, Tag};
use crate::sink::{LaneId, Note, Receipt, Sink};
use crate::text;
use crate::units::{Cost, Hold, Time};

/// Serving pauses after this many bytes, so that the step's `now` stays true.
const STEP_BYTES: u64 = 256 * 1024;

/// What one step of the scheduler works with.
pub struct Step<'a, S> {
    pub now: Time,
    pub sink: &'a mut S,
    /// Since when input has been at hand.
    pub input_since: Time,
    pub input_has_ended: bool,
    /// Set once nothing more can be sent in this step. It is never a `Block::Lane`.
    pub halt: Option<Block>,
}

/// The scheduler owns the parts, and lends them to this for a step.
pub struct Dispatcher<'a> {
    pub policy: &'a OverflowPolicy,
    pub lanes: &'a mut Lanes,
    pub rotation: &'a mut Rotation,
    pub pacer: &'a mut Pacer,
    pub outlet: &'a mut Outlet,
}

impl Dispatcher<'_> {
    /// Whether records that arrive for `lane` have nothing ahead of them.
    #[inline(always)]
    pub fn is_clear<S>(&self, step: &Step<S>, lane: LaneId, tag: Tag) -> bool {
        let flow_is_clear = step.halt.is_none() && self.rotation.ready() == 0;
        // What would be dropped need not wait its turn to hear so.
        (flow_is_clear || self.policy.drops_refused(tag))
            && self.lanes.queue(lane).is_none()
            && !self.policy.gathers_batches()
    }

    /// Sends as much of what has just arrived as may go now.
    #[inline(always)]
    pub fn send<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        lane: LaneId,
        records: Records,
        tag: Tag,
    ) -> Decision {
        if self.would_hog(step, lane) {
            return Decision::blocked(Block::LastSlot);
        }
        let (key, will_wait) = (self.lanes.hash_of(lane), !self.policy.drops_refused(tag));
        let (queued_since, ready_since) = (step.now, step.input_since);
        let terms = Terms { is_free: tag.is_free, key, queued_since, ready_since, will_wait };
        let room = step.sink.room(tag);
        let decision =
            self.pacer.admit(step.now, records, &terms, self.lanes.account_mut(lane), &room);
        if !decision.taken.is_zero() {
            let receipt = self.prepare_send(step, lane);
            self.outlet.send(step.sink, records.split(decision.taken).0, tag, receipt);
        }
        decision
    }

    /// Drops records that have just arrived.
    #[inline(always)]
    pub fn drop(&mut self, sink: &mut impl Sink, lane: LaneId, records: Records, tag: Tag) {
        self.lanes.count_drops(lane, records, records.cost.of(self.policy.unit));
        if self.policy.marks_gaps {
            self.lanes.add_gap(lane, records.cost.records);
        }
        self.outlet.drop(sink, records, tag);
    }

    /// Queues records. `block` is what held them back, if they have been offered.
    #[inline(always)]
    pub fn enqueue<S>(
        &mut self,
        step: &Step<S>,
        lane: LaneId,
        records: Records,
        tag: Tag,
        block: Option<Block>,
    ) {
        let is_new = self.lanes.queue(lane).is_none();
        self.lanes.push(step.now, lane, records, tag);
        match block {
            _ if !is_new => {}
            Some(Block::Lane(until, _)) => self.rotation.sleep(lane, until),
            Some(Block::LastSlot) => self.rotation.park(lane),
            _ => self.rotation.add(lane, step.input_since),
        }
    }

    /// Drops a lane's oldest records until it holds at most `amount`, and all lanes at most
    /// `memory`. The newest record is kept whatever its size.
    pub fn displace(&mut self, sink: &mut impl Sink, lane: LaneId, amount: u64, memory: u64) {
        let unit = self.policy.unit;
        loop {
            self.lanes.set_free_records_aside(lane);
            let Some(queue) = self.lanes.queue(lane) else { return };
            let (waiting, is_over_budget) =
                (queue.droppable(), self.lanes.totals().memory > memory);
            let excess =
                if is_over_budget { u64::MAX } else { waiting.of(unit).saturating_sub(amount) };
            let (Some((oldest, _)), 1.., 2..) = (queue.oldest(), excess, waiting.records) else {
                return;
            };
            let most = Cost { records: waiting.records - 1, ..Cost::MAX }.capped(unit, excess);
            let victims = oldest.fit(&Allowance::up_to(most)).most(oldest.first());
            self.drop_oldest(sink, lane, victims);
        }
    }

    #[inline(always)]
    pub fn occupancy(&self, now: Time, lane: LaneId) -> Occupancy {
        let (totals, limiter) = (self.lanes.totals(), self.pacer.limiter());
        // The level matters only to a policy that drops, and takes a division to find.
        let drops = self.policy.overflow.drops();
        Occupancy {
            memory: totals.memory,
            queued: totals.queued,
            droppable: self.lanes.queue(lane).map_or(Cost::ZERO, |queue| queue.droppable()),
            level: if drops { self.pacer.level(now, self.lanes.account(lane)) } else { 0 },
            burst: limiter.schedule.is_some().then_some(limiter.burst),
        }
    }

    /// Whether a record that meets `block` is given up, and does not wait.
    #[inline(always)]
    pub fn drops_for(&self, block: Block, tag: Tag) -> bool {
        match block {
            Block::Oversize(_) => true,
            Block::Flow(_, Hold::Turn) | Block::Sink | Block::LastSlot => false,
            Block::Lane(..) | Block::Flow(..) => self.policy.drops_refused(tag),
        }
    }

    /// A record that can never fit a quota ends the run, unless drops were asked for.
    pub fn check_oversize(&self, block: Option<Block>, record: Cost) -> Result<()> {
        match block {
            Some(Block::Oversize(quota)) if !self.policy.overflow.drops() => bail!(
                "a record of {} can never fit --quota {}; raise the quota, or add --drop to skip such records",
                text::size(record.bytes),
                text::rate(quota)
            ),
            _ => Ok(()),
        }
    }

    /// Gives the ready lanes turns, until none is left or the step halts. With `awaits_more`, a
    /// batch that is not full is left for the records that are about to be read.
    pub fn serve<S: Sink>(&mut self, step: &mut Step<S>, awaits_more: bool) -> Result<()> {
        let enough = self.outlet.released().bytes + STEP_BYTES;
        let mut turns = 0;
        while step.halt.is_none()
            && let Some(lane) = self.rotation.current()
        {
            turns += 1;
            if turns % GROUP == 2 {
                self.lanes.prefetch_queues(self.rotation.upcoming().take(GROUP));
            }
            let waiting = self.lanes.queue(lane).map_or(0, |queue| queue.waiting().records);
            let is_short_batch = awaits_more && Some(waiting) < self.policy.batch;
            if is_short_batch || self.outlet.released().bytes >= enough {
                step.halt = Some(Block::Flow(step.now, Hold::Nothing));
            } else {
                self.serve_lane(step, lane)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn serve_lane<S: Sink>(&mut self, step: &mut Step<S>, lane: LaneId) -> Result<()> {
        let (front, tag) = self.lanes.front(lane).expect("a listed lane has records");
        let (room, first) = (step.sink.room(tag), front.first());
        // When lanes compete for the total or the sink, they go a record at a time.
        let is_scarce = !self.pacer.is_open() || room != Allowance::ALL;
        let is_contested = is_scarce && self.rotation.ready() > 1;
        let part = if is_contested { first } else { front.cost };
        let Decision { taken, mut block, .. } = self.send_queued(step, lane, part, &room);

        if block.is_some_and(|block| self.drops_for(block, tag)) {
            if taken.is_zero() {
                self.check_oversize(block, first)?;
                self.drop_oldest(step.sink, lane, first);
            }
            block = None;
        }
        if matches!(block, Some(Block::Flow(..) | Block::Sink)) {
            step.halt = block;
        }
        match block {
            _ if self.lanes.queue(lane).is_none() => self.rotation.remove_current(),
            Some(Block::Lane(until, _)) => self.rotation.sleep_current(until),
            Some(Block::LastSlot) => self.rotation.park_current(),
            _ if taken.is_zero() => {}
            _ if is_contested => self.rotation.spend(taken.of(self.pacer.meter().limiter().unit)),
            _ => self.rotation.move_on(),
        }
        Ok(())
    }

    /// Sends as much of the leading `part` of a lane's queue as may go now.
    #[inline(always)]
    fn send_queued<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        lane: LaneId,
        part: Cost,
        room: &Allowance,
    ) -> Decision {
        let (now, key, ready_since) =
            (step.now, self.lanes.hash_of(lane), self.rotation.ready_since());
        if self.would_hog(step, lane) {
            return Decision::blocked(Block::LastSlot);
        }
        let (queue, account) =
            self.lanes.queue_and_account(lane).expect("a listed lane has a queue");
        let (front, tag) = queue.front().expect("a queue is never empty");
        let (records, will_wait) = (front.split(part).0, !self.policy.drops_refused(tag));
        let terms = Terms {
            is_free: tag.is_free,
            key,
            queued_since: queue.since(),
            ready_since,
            will_wait,
        };
        let decision = self.pacer.admit(now, records, &terms, account, room);
        if decision.taken.is_zero() {
            return decision;
        }
        let receipt = self.prepare_send(step, lane);
        if let Some((front, tag)) = self.lanes.front(lane) {
            self.outlet.send(step.sink, front.split(decision.taken).0, tag, receipt);
        }
        self.lanes.pop(lane, decision.taken);
        while self.policy.gathers_batches()
            && let Some((record, tag)) = self.lanes.front(lane)
            && self.outlet.add_to_batch(step.sink, record, tag)
        {
            self.lanes.pop(lane, record.cost);
        }
        decision
    }

    /// Marks any gap before the records that are about to be sent, and counts their job.
    #[inline(always)]
    fn prepare_send<S: Sink>(&mut self, step: &mut Step<S>, lane: LaneId) -> Receipt {
        let now = step.now;
        if self.policy.marks_gaps
            && let gap @ 1.. = self.lanes.take_gap(lane)
        {
            step.sink.note(Note::Gap { count: gap, key: self.lanes.name(lane) });
        }
        if self.policy.batch.is_some() {
            self.lanes.change_account(lane, |account| account.start_job(now));
        }
        let epoch = self.lanes.account(lane).slowdown().epoch();
        Receipt { lane, epoch, due: self.pacer.held_since().unwrap_or(now), sent: now }
    }

    /// While other keys wait, or may yet come, the last slot is for a key with nothing running.
    #[inline(always)]
    fn would_hog<S: Sink>(&self, step: &Step<S>, lane: LaneId) -> bool {
        self.policy.batch.is_some()
            && self.policy.has_keys
            && self.policy.overflow != Overflow::Drop
            && step.sink.room(Tag::default()).ceiling.records == 1
            && self.lanes.account(lane).running() > 0
            && (self.lanes.totals().unserved > 0 || !step.input_has_ended)
    }

    /// Drops the leading part of a lane's oldest records.
    fn drop_oldest(&mut self, sink: &mut impl Sink, lane: LaneId, victims: Cost) {
        let gap = if self.policy.marks_gaps { victims.records } else { 0 };
        let amount = victims.of(self.policy.unit);
        self.lanes
            .evict(lane, victims, amount, gap, |records, tag| self.outlet.drop(sink, records, tag));
    }
}
