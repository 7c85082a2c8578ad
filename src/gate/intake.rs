//! What becomes of a record when it arrives: it goes, joins its lane, is dropped, or stays unread.

use anyhow::Result;

use super::fifo::Fifo;
use super::lanes::LaneId;
use super::send::Block;
use super::{Gate, Round};
use crate::limit::{Allowance, Items};
use crate::record::{Feed, Records, Tag};
use crate::units::{Cost, Time, Unit};

/// Memory for records that wait behind their key, when no queue was asked for.
const READ_AHEAD: u64 = 64 << 20;
/// Memory for a queue, unless its size is given in bytes and is larger.
const QUEUE_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wait,
    Drop,
    /// Reads ahead by this amount in all, and then waits.
    Queue(u64),
    /// Holds this amount for each key, the bucket's level included, and then drops.
    DropQueue(u64, Victim),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Victim {
    /// Drop the record that does not fit
    Newest,
    /// With --queue: drop the record that has waited longest
    Oldest,
}

impl Overflow {
    pub fn drops(self) -> bool {
        matches!(self, Overflow::Drop | Overflow::DropQueue(..))
    }
}

impl Gate {
    pub(super) fn take_in(&mut self, round: &mut Round, feed: &mut Feed) -> Result<()> {
        // What is left at the end is an unterminated record, and nothing may be written after it.
        if self.keys.is_some() && feed.buffer.ended && !self.is_empty() {
            return Ok(());
        }
        while let Some((run, tag)) = feed.peek() {
            let (mut placed, whole) = (Cost::ZERO, run.cost);
            let result = if self.keys.is_some() {
                self.place_by_key(round, run, tag, &mut placed)
            } else {
                self.place(round, LaneId::COMMON, run, tag, &mut placed)
            };
            feed.consume(placed);
            if result.is_err() || placed != whole {
                return result;
            }
        }
        Ok(())
    }

    /// Disposes of a leading part of `run`, and adds its cost to `placed`.
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        round: &mut Round,
        lane: LaneId,
        mut run: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let drops_at_once = self.overflow == Overflow::Drop;
        let has_turn = self.turns.ready.is_empty() && self.lanes[lane].fifo.is_none();
        let mut stopped_by = None;
        while (drops_at_once || has_turn) && stopped_by.is_none() {
            let (mut gone, block) = self.send(round, lane, run, tag, round.now)?;
            let is_refused = drops_at_once && matches!(block, Some(Block::Key | Block::Store));
            if is_refused && gone.is_zero() {
                gone = unfit(run, &round.left);
                self.discard(round, lane, run.split(gone).0, tag)?;
            }
            *placed += gone;
            run = run.split(gone).1;
            if run.is_empty() {
                return Ok(());
            }
            stopped_by = block.filter(|_| !is_refused);
        }
        self.hold_back(round, lane, run, tag, placed)?;
        let Some(block) = stopped_by else { return Ok(()) };
        self.stop(round, block);
        // A lane that only its own key holds back steps aside, so that others keep their order.
        self.serve(round)
    }

    /// Queues or drops what cannot go now, as far as the overflow policy allows.
    fn hold_back(
        &mut self,
        round: &mut Round,
        lane: LaneId,
        run: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let has_memory = self.memory < self.memory_budget();
        let (room, drops_rest) = match self.overflow {
            Overflow::Wait if self.keys.is_some() => (Allowance::ALL, false),
            Overflow::Wait | Overflow::Drop => return Ok(()),
            Overflow::Queue(size) => {
                (Allowance::room(self.unit, size, round.counters.queued.of(self.unit)), false)
            }
            Overflow::DropQueue(..) if tag.is_free => (Allowance::ALL, false),
            Overflow::DropQueue(size, Victim::Newest) => {
                let waiting =
                    self.lanes[lane].fifo.as_ref().map_or(0, |fifo| fifo.droppable.of(self.unit));
                (Allowance::room(self.unit, size, waiting + self.level(lane, round.now)), true)
            }
            Overflow::DropQueue(size, Victim::Oldest) => {
                *placed += run.cost;
                return self.displace(round, lane, run, tag, size);
            }
        };
        let (mut room, mut rest) = (if has_memory { room } else { Allowance::NONE }, run);
        while !rest.is_empty() {
            let mut front = rest.within(&room);
            if !front.is_empty() {
                self.enqueue(round.now, lane, front, tag, round.counters);
                room = room.after(front.cost);
            } else if drops_rest {
                front = rest.split(unfit(rest, &room)).0;
                self.discard(round, lane, front, tag)?;
            } else {
                break;
            }
            *placed += front.cost;
            rest = rest.split(front.cost).1;
        }
        Ok(())
    }

    /// Adds `run` to its lane, and drops from the front until the lane holds no more than `size`.
    fn displace(
        &mut self,
        round: &mut Round,
        id: LaneId,
        run: Records,
        tag: Tag,
        size: u64,
    ) -> Result<()> {
        let level = self.level(id, round.now);
        let room = Allowance::room(self.unit, size, level);
        let over_budget = self.memory >= self.memory_budget();
        let is_listed = self.lanes[id].fifo.is_some();
        let mut fifo = self
            .change(id, |lane| lane.fifo.take())
            .unwrap_or_else(|| Box::new(Fifo::new(round.now)));
        let memory_before = fifo.memory;
        fifo.push(run, tag);
        round.counters.queued += run.cost;
        let mut result = Ok(());
        loop {
            let is_alone = level == 0 && fifo.droppable.records == 1;
            let mut excess =
                if is_alone { 0 } else { fifo.droppable.of(self.unit).saturating_sub(room.fits) };
            if over_budget && fifo.memory > memory_before {
                excess = u64::MAX;
            }
            let Some((oldest, tag)) =
                fifo.oldest(self.framing).filter(|_| excess > 0 && result.is_ok())
            else {
                break;
            };
            // The newest record is judged by itself, in case it is the only one left.
            let most =
                Cost { records: oldest.cost.records - 1, ..Cost::MAX }.capped(self.unit, excess);
            let victims = oldest.fit(&Allowance::up_to(most)).most(oldest.first());
            result = self.discard(round, id, oldest.split(victims).0, tag);
            round.counters.queued -= victims;
            fifo.evict(victims);
        }
        self.memory = self.memory + fifo.memory - memory_before;
        if !is_listed && !fifo.is_empty() {
            self.turns.ready.push_back(id);
        }
        // A listed lane keeps its queue, even if empty, until its turn comes.
        self.change(id, |lane| lane.fifo = Some(fifo).filter(|fifo| is_listed || !fifo.is_empty()));
        result
    }

    fn level(&self, lane: LaneId, now: Time) -> u64 {
        match &self.keys {
            Some(keys) => keys.limiter.level(&self.lanes[lane].state, now),
            None => self.store.level(now),
        }
    }

    fn memory_budget(&self) -> u64 {
        match (self.overflow, self.unit) {
            (Overflow::Wait | Overflow::Drop, _) => READ_AHEAD,
            (Overflow::Queue(size) | Overflow::DropQueue(size, _), Unit::Bytes) => {
                QUEUE_MEMORY.max(size.saturating_add(size / 8))
            }
            _ => QUEUE_MEMORY,
        }
    }
}

/// The first record, which was refused, and those after it that `left` does not admit either.
#[inline]
fn unfit(run: Records, left: &Allowance) -> Cost {
    if run.cost.records == 1 || !left.admits(Cost::record(1)) {
        return run.cost;
    }
    let refused = run.records().skip(1).take_while(|record| !left.admits(record.cost));
    refused.fold(run.first(), |sum, record| sum + record.cost)
}
