//! Releases the records that wait in lanes, a lane at a time.

use anyhow::Result;

use super::fifo::Fifo;
use super::lanes::LaneId;

use super::prefetch::GROUP;
use super::send::Block;
use super::{Gate, Round};
use crate::counters::Counters;
use crate::limit::{Allowance, Items};
use crate::record::{Records, Tag};
use crate::units::{Cost, Hold, Time};

/// After this many bytes a step ends, so that the sink can write them.
const STEP_BYTES: u64 = 256 * 1024;

impl Gate {
    pub(super) fn wake_lanes(&mut self, now: Time) {
        let due = self.turns.next_due();
        if due <= now {
            self.busy_since.get_or_insert(due);
        }
        self.turns.wake(now);
    }

    pub(super) fn serve(&mut self, round: &mut Round) -> Result<()> {
        for turn in 0.. {
            let Some(lane) = self.turns.ready.pop_front_if(|_| round.hold.is_none()) else { break };
            if turn % GROUP == 1 {
                self.lanes.prefetch(self.turns.ready.iter().take(GROUP).copied(), true);
            }
            self.with_fifo(lane, |gate, fifo| gate.serve_lane(round, lane, fifo))?;
            if round.released.bytes >= STEP_BYTES && !self.turns.ready.is_empty() {
                round.hold.get_or_insert(Hold::Nothing);
            }
        }
        Ok(())
    }

    /// Gives a lane one turn, and puts it where it must wait for the next.
    fn serve_lane(&mut self, round: &mut Round, lane: LaneId, fifo: &mut Fifo) -> Result<()> {
        let Some((run, tag)) = fifo.next(self.framing) else { return Ok(()) };
        let is_contested = !self.store.is_open() || round.room != Allowance::ALL;
        let turn = if is_contested && !self.turns.ready.is_empty() {
            run.split(run.first()).0
        } else {
            run
        };
        let (gone, block) = self.send(round, lane, turn, tag, fifo.since)?;
        round.counters.queued -= gone;
        fifo.pop(gone);
        let Some((next, next_tag)) = fifo.next(self.framing) else { return Ok(()) };
        match block {
            Some(Block::LastSlot) => self.turns.park(lane),
            Some(block @ (Block::Store | Block::Sink)) => {
                self.stop(round, block);
                if gone.is_zero() {
                    self.turns.ready.push_front(lane)
                } else {
                    self.turns.ready.push_back(lane)
                }
            }
            Some(Block::Key) | None => self.schedule(round, lane, next, next_tag),
        }
        Ok(())
    }

    /// Puts a lane to sleep if its own limits hold back `next`, and otherwise at the back.
    fn schedule(&mut self, round: &mut Round, lane: LaneId, next: Records, tag: Tag) {
        let keys =
            self.keys.as_ref().filter(|_| !tag.is_free && self.quota_too_small(next).is_none());
        let (state, first) = (&self.lanes[lane].state, next.first());
        match keys.and_then(|keys| keys.limiter.wait(state, round.now, Cost::ZERO, first)) {
            Some(wait) => {
                if wait.hold == Hold::Quota {
                    round.counters.quota_opens = round.now + wait.first;
                }
                self.turns.sleep(lane, round.now + wait.first);
            }
            None => self.turns.ready.push_back(lane),
        }
    }

    /// Ends releases for this step.
    pub(super) fn stop(&self, round: &mut Round, block: Block) {
        match block {
            Block::Store => round.hold = Some(self.closed.hold),
            Block::Sink => round.hold = Some(Hold::Reader),
            Block::Key | Block::LastSlot => {}
        }
    }

    pub(super) fn enqueue(
        &mut self,
        now: Time,
        id: LaneId,
        run: Records,
        tag: Tag,
        counters: &mut Counters,
    ) {
        if run.is_empty() {
            return;
        }
        counters.queued += run.cost;
        if self.lanes[id].fifo.is_none() {
            self.change(id, |lane| lane.fifo = Some(Box::new(Fifo::new(now))));
            self.turns.ready.push_back(id);
        }
        if let Some(fifo) = &mut self.lanes[id].fifo {
            self.memory -= fifo.memory;
            fifo.push(run, tag);
            self.memory += fifo.memory;
        }
    }

    /// Lends out a lane's records beside the gate, and drops their queue if it is left empty.
    fn with_fifo(
        &mut self,
        id: LaneId,
        work: impl FnOnce(&mut Gate, &mut Fifo) -> Result<()>,
    ) -> Result<()> {
        let Some(mut fifo) = self.change(id, |lane| lane.fifo.take()) else { return Ok(()) };
        self.memory -= fifo.memory;
        let result = work(self, &mut fifo);
        self.memory += fifo.memory;
        self.change(id, |lane| lane.fifo = Some(fifo).filter(|fifo| !fifo.is_empty()));
        result
    }
}
