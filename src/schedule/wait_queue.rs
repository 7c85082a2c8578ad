//! The records that wait in one lane, oldest first, and the gaps where others were dropped.

use std::collections::VecDeque;

use crate::record::{BadCost, Framing, Records, Tag};
use crate::units::{Cost, Time, Unit};

/// Records are packed into segments of about this size, so that memory is freed as they leave.
const SEGMENT: usize = 64 * 1024;
/// A segment that can grow starts at this size, since growing through smaller ones fragments the heap.
const SMALL: usize = 256;
/// What a segment is charged against the memory budget, beyond its bytes.
const OVERHEAD: u64 = (SMALL + size_of::<WaitQueue>()) as u64;

/// Records that are all treated alike.
struct Segment {
    bytes: Vec<u8>,
    /// The end of `bytes` that still waits.
    waiting: Cost,
    framing: Framing,
    tag: Tag,
    /// How many records were dropped just before these.
    gap: u64,
}

impl Segment {
    fn new(records: Records, tag: Tag, gap: u64) -> Segment {
        let least = if records.cost.tokens > 0 { 0 } else { SMALL };
        let mut bytes = Vec::with_capacity(records.bytes().len().max(least));
        bytes.extend_from_slice(records.bytes());
        Segment { bytes, waiting: records.cost, framing: records.framing, tag, gap }
    }

    /// How many of `bytes` have left.
    fn gone(&self) -> usize {
        self.bytes.len() - self.waiting.bytes as usize
    }

    fn records(&self) -> (Records<'_>, Tag) {
        (
            Records::new(&self.bytes[self.gone()..], self.waiting.records, self.framing)
                .costing(self.waiting.tokens),
            self.tag,
        )
    }

    fn memory(&self) -> u64 {
        self.bytes.len() as u64 + OVERHEAD
    }

    fn can_take(&self, records: Records, tag: Tag) -> bool {
        self.tag == tag
            && (self.waiting.tokens, records.cost.tokens) == (0, 0)
            && self.framing == records.framing
            && self.framing.can_follow(self.bytes.len())
            && self.bytes.len() + records.bytes().len() <= SEGMENT
    }

    /// Returns the bytes freed: what has left is cleared away once it is half of the segment.
    fn append(&mut self, records: Records) -> u64 {
        let gone = self.gone();
        let freed =
            if gone as u64 >= self.waiting.bytes { self.bytes.drain(..gone).len() } else { 0 };
        self.bytes.extend_from_slice(records.bytes());
        self.waiting += records.cost;
        freed as u64
    }
}

/// Most queues never have more than one segment, so the others are kept out of line.
pub struct WaitQueue {
    /// The oldest of the segments that came in order.
    first: Option<Segment>,
    others: Option<Box<Others>>,
    pub waiting: Cost,
    /// What takes up places in a dropping queue.
    pub droppable: Cost,
    pub memory: u64,
    /// When records began to wait here.
    pub since: Time,
}

#[derive(Default)]
struct Others {
    /// These go before `first`, and are never evicted: retries, and then `--pass` records that outlived
    /// those around them.
    ahead: VecDeque<Segment>,
    behind: VecDeque<Segment>,
}

impl WaitQueue {
    pub fn new(since: Time) -> WaitQueue {
        let (waiting, droppable) = (Cost::ZERO, Cost::ZERO);
        WaitQueue { first: None, others: None, waiting, droppable, memory: 0, since }
    }

    /// A retry goes ahead of the records that have not been tried.
    pub fn push(&mut self, records: Records, tag: Tag, gap: u64) {
        self.memory += records.cost.bytes;
        self.waiting += records.cost;
        if tag.may_drop() {
            self.droppable += records.cost;
        }
        let last = self.others.as_mut().and_then(|it| it.behind.back_mut()).or(self.first.as_mut());
        if let Some(last) = last
            && gap == 0
            && last.can_take(records, tag)
        {
            self.memory -= last.append(records);
            return;
        }
        self.memory += OVERHEAD;
        let segment = Segment::new(records, tag, gap);
        match self.first {
            _ if tag.is_retry() => {
                let ahead = &mut self.others.get_or_insert_default().ahead;
                ahead.insert(ahead.partition_point(|earlier| earlier.tag.is_retry()), segment);
            }
            None => self.first = Some(segment),
            Some(_) => self.others.get_or_insert_default().behind.push_back(segment),
        }
    }

    /// The records that go next, as far as they lie together.
    pub fn front(&self) -> Option<(Records<'_>, Tag)> {
        self.front_segment().map(Segment::records)
    }

    /// How many records were dropped before the `front`.
    pub fn gap(&self) -> u64 {
        self.front_segment().map_or(0, |segment| segment.gap)
    }

    /// Removes the leading part of the `front`, which has been sent, and the gap before it.
    pub fn pop(&mut self, front: Cost) {
        match &mut self.others {
            Some(others) if !others.ahead.is_empty() => {
                others.ahead[0].waiting -= front;
                others.ahead[0].gap = 0;
                self.waiting -= front;
                let emptied = others.ahead.pop_front_if(|segment| segment.waiting.is_zero());
                self.memory -= emptied.map_or(0, |segment| segment.memory());
            }
            _ => {
                self.first.iter_mut().for_each(|segment| segment.gap = 0);
                self.evict(front, 0);
            }
        }
    }

    /// Makes the `oldest`, which is one record, as if it had arrived with too high a cost.
    pub fn mark_too_costly(&mut self) {
        let Some(segment) = &mut self.first else { return };
        self.droppable -= segment.waiting;
        self.waiting -= Cost::only(Unit::Tokens, std::mem::take(&mut segment.waiting.tokens));
        segment.tag = Tag { bad_cost: Some(BadCost::TooHigh), is_free: true, ..segment.tag };
    }

    /// Lets `--pass` records at the front go ahead, so that `oldest` is what may be dropped.
    pub fn set_free_records_aside(&mut self) {
        while self.first.as_ref().is_some_and(|segment| segment.tag.is_free) {
            let free = self.take_first();
            self.others.get_or_insert_default().ahead.extend(free);
        }
    }

    pub fn oldest(&self) -> Option<(Records<'_>, Tag)> {
        self.first.as_ref().map(Segment::records)
    }

    /// Removes the leading part of the `oldest`, and leaves a gap of `gap` records. If no record
    /// follows that gap, it is returned.
    pub fn evict(&mut self, front: Cost, gap: u64) -> u64 {
        let Some(segment) = &mut self.first else { return gap };
        segment.waiting -= front;
        segment.gap += gap;
        self.waiting -= front;
        if segment.tag.may_drop() {
            self.droppable -= front;
        }
        if !segment.waiting.is_zero() {
            return 0;
        }
        let gap = segment.gap;
        self.memory -= self.take_first().map_or(0, |segment| segment.memory());
        let Some(next) = &mut self.first else { return gap };
        next.gap += gap;
        0
    }

    /// Everything that waits, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Records<'_>, Tag)> {
        self.segments().map(Segment::records)
    }

    /// The records of all its gaps.
    pub fn gaps(&self) -> u64 {
        self.segments().map(|segment| segment.gap).sum()
    }

    fn front_segment(&self) -> Option<&Segment> {
        self.others.as_ref().and_then(|others| others.ahead.front()).or(self.first.as_ref())
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        let ahead = self.others.iter().flat_map(|others| &others.ahead);
        let behind = self.others.iter().flat_map(|others| &others.behind);
        ahead.chain(&self.first).chain(behind)
    }

    fn take_first(&mut self) -> Option<Segment> {
        let next = self.others.as_mut().and_then(|others| others.behind.pop_front());
        std::mem::replace(&mut self.first, next)
    }
}
