//! What becomes of records that cannot go when they arrive. This only decides, and changes nothing.

use super::lanes::{Lanes, Totals};
use super::pacer::Pacer;
use crate::limit::{Allowance, Items};
use crate::record::{Records, Tag};
use crate::sink::LaneId;
use crate::units::{Cost, Unit};

/// Memory for records that wait, when no queue was asked for.
pub const READ_AHEAD: u64 = 64 << 20;
/// Memory for a queue, unless its size is given in bytes and is larger.
const QUEUE_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wait,
    /// Drops what the limits refuse.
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

pub enum Placement {
    /// They stay in the input, which holds up the producer.
    Stay,
    /// Those that fit are queued, and the rest stay.
    QueueOrStay(Allowance),
    /// Those that fit are queued, and the rest are dropped.
    QueueOrDrop(Allowance),
    /// All are queued, and then the oldest are dropped until the lane holds at most `amount`, and
    /// all lanes at most `memory`. The newest record is always kept.
    Displace { amount: u64, memory: u64 },
}

#[derive(Clone, Copy)]
pub struct OverflowPolicy {
    pub overflow: Overflow,
    pub unit: Unit,
    pub has_keys: bool,
    /// Whether to remember where records were dropped, for `--mark`.
    pub marks_gaps: bool,
    /// The most records to a job; `None` if records are not jobs.
    pub batch: Option<u64>,
}

impl OverflowPolicy {
    /// Whether a record that the limits refuse is dropped there and then.
    #[inline]
    pub fn drops_refused(&self, tag: Tag) -> bool {
        self.overflow == Overflow::Drop && tag.may_drop()
    }

    pub fn makes_jobs(&self) -> bool {
        self.batch.is_some()
    }

    /// The gap that `--mark` shows where `dropped` stood.
    #[inline]
    pub fn gap_of(&self, dropped: Cost) -> u64 {
        if self.marks_gaps { dropped.records } else { 0 }
    }

    /// A batch is made of records that wait together, so none goes straight from the input.
    pub fn gathers_batches(&self) -> bool {
        self.batch.is_some_and(|batch| batch > 1)
    }

    /// Where records of `lane` go that cannot be sent now.
    #[inline(always)]
    pub fn place(&self, tag: Tag, lane: LaneId, lanes: &Lanes, pacer: &Pacer) -> Placement {
        let (Totals { memory, queued, .. }, account) = (lanes.totals, lanes.account(lane));
        let (limits, level) = (pacer.plan.of(account.class), || pacer.level(account));
        let has_memory = memory < self.memory_budget();
        let room = |capacity: u64, used: u64| match has_memory {
            true => Allowance::room(self.unit, capacity, used),
            false => Allowance::NONE,
        };
        let any_amount = Placement::QueueOrStay(room(u64::MAX, 0));
        let batch = self.batch.unwrap_or(1);
        let in_lane = || lanes.queue(lane).map_or(0, |queue| queue.droppable.of(self.unit));
        match self.overflow {
            // In a pause only `--pass` records wait, and the dropping goes on behind them.
            Overflow::Drop if pacer.is_paused() && !tag.is_free => {
                Placement::QueueOrDrop(Allowance::NONE)
            }
            Overflow::Drop if self.batch.is_none() && !pacer.is_paused() => Placement::Stay,
            Overflow::Drop | Overflow::DropQueue(..) if tag.is_free => any_amount,
            // What the bucket has room for may wait for a job slot.
            Overflow::Drop if limits.schedule().is_some() => Placement::QueueOrDrop(room(
                limits.burst().saturating_mul(batch),
                level().saturating_mul(batch).saturating_add(in_lane()),
            )),
            Overflow::Wait | Overflow::Drop if self.has_keys => any_amount,
            Overflow::Wait | Overflow::Drop if batch == 1 => Placement::Stay,
            Overflow::Wait | Overflow::Drop => Placement::QueueOrStay(Allowance {
                unit: Unit::Records,
                ..room(batch, queued.records)
            }),
            Overflow::Queue(size) => {
                Placement::QueueOrStay(room(size.max(batch), queued.of(self.unit)))
            }
            Overflow::DropQueue(size, Victim::Newest) => {
                Placement::QueueOrDrop(room(size, level().saturating_add(in_lane())))
            }
            Overflow::DropQueue(size, Victim::Oldest) => Placement::Displace {
                amount: size.saturating_sub(level()),
                memory: if has_memory { u64::MAX } else { memory },
            },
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
pub fn refused(records: Records, left: &Allowance) -> Cost {
    if records.cost.records == 1 || !left.admits(Cost::record(1)) {
        return records.cost;
    }
    let unfit = records.records().skip(1).take_while(|record| !left.admits(record.cost));
    unfit.fold(records.first(), |sum, record| sum + record.cost)
}
