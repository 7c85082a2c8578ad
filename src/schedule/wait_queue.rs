//! The records that wait in one lane, oldest first, and the gaps where others were dropped.

use std::collections::VecDeque;

use crate::record::{Framing, Records, Tag};
use crate::units::{Cost, Time};

/// Records are packed into parcels of about this size, so that memory is freed as they leave.
const PARCEL: usize = 64 * 1024;
/// A parcel that can grow starts at this size, since growing through smaller ones fragments the heap.
const SMALL: usize = 256;
/// What a parcel is charged against the memory budget, beyond its bytes.
const OVERHEAD: u64 = (SMALL + size_of::<WaitQueue>()) as u64;

/// Records that are all treated alike.
struct Parcel {
    bytes: Vec<u8>,
    /// The end of `bytes` that still waits.
    waiting: Cost,
    framing: Framing,
    tag: Tag,
    /// How many records were dropped just before these.
    gap: u64,
}

impl Parcel {
    fn new(records: Records, tag: Tag, gap: u64) -> Parcel {
        let mut bytes = Vec::with_capacity(records.bytes().len().max(SMALL));
        bytes.extend_from_slice(records.bytes());
        Parcel { bytes, waiting: records.cost, framing: records.framing, tag, gap }
    }

    /// How many of `bytes` have left.
    fn gone(&self) -> usize {
        self.bytes.len() - self.waiting.bytes as usize
    }

    fn records(&self) -> (Records<'_>, Tag) {
        (Records::new(&self.bytes[self.gone()..], self.waiting.records, self.framing), self.tag)
    }

    fn memory(&self) -> u64 {
        self.bytes.len() as u64 + OVERHEAD
    }

    fn can_take(&self, records: Records, tag: Tag) -> bool {
        self.tag == tag
            && self.framing == records.framing
            && self.framing.can_follow(self.bytes.len())
            && self.bytes.len() + records.bytes().len() <= PARCEL
    }

    /// Returns the bytes freed: what has left is cleared away once it is half of the parcel.
    fn append(&mut self, records: Records) -> u64 {
        let gone = self.gone();
        let freed =
            if gone as u64 >= self.waiting.bytes { self.bytes.drain(..gone).len() } else { 0 };
        self.bytes.extend_from_slice(records.bytes());
        self.waiting += records.cost;
        freed as u64
    }
}

/// Most queues never have more than one parcel, so the others are kept out of line.
pub struct WaitQueue {
    /// The oldest of the parcels that came in order.
    first: Option<Parcel>,
    others: Option<Box<Others>>,
    waiting: Cost,
    /// What takes up places in a dropping queue.
    droppable: Cost,
    memory: u64,
    since: Time,
}

#[derive(Default)]
struct Others {
    /// These go before `first`, and are never evicted: retries, and `--pass` records that outlived
    /// those around them.
    ahead: VecDeque<Parcel>,
    behind: VecDeque<Parcel>,
}

impl WaitQueue {
    pub fn new(since: Time) -> WaitQueue {
        let (waiting, droppable) = (Cost::ZERO, Cost::ZERO);
        WaitQueue { first: None, others: None, waiting, droppable, memory: 0, since }
    }

    pub fn waiting(&self) -> Cost {
        self.waiting
    }

    pub fn droppable(&self) -> Cost {
        self.droppable
    }

    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// When records began to wait here.
    pub fn since(&self) -> Time {
        self.since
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
        let parcel = Parcel::new(records, tag, gap);
        match self.first {
            _ if tag.is_retry() => self.others.get_or_insert_default().ahead.push_back(parcel),
            None => self.first = Some(parcel),
            Some(_) => self.others.get_or_insert_default().behind.push_back(parcel),
        }
    }

    /// The records that go next, as far as they lie together.
    pub fn front(&self) -> Option<(Records<'_>, Tag)> {
        let ahead = self.others.as_ref().and_then(|others| others.ahead.front());
        ahead.or(self.first.as_ref()).map(Parcel::records)
    }

    /// How many records were dropped before the `front`, once.
    pub fn take_gap(&mut self) -> u64 {
        let ahead = self.others.as_mut().and_then(|others| others.ahead.front_mut());
        ahead.or(self.first.as_mut()).map_or(0, |parcel| std::mem::take(&mut parcel.gap))
    }

    /// Removes the leading part of the `front`.
    pub fn pop(&mut self, front: Cost) {
        match &mut self.others {
            Some(others) if !others.ahead.is_empty() => {
                others.ahead[0].waiting -= front;
                self.waiting -= front;
                let emptied = others.ahead.pop_front_if(|parcel| parcel.waiting.is_zero());
                self.memory -= emptied.map_or(0, |parcel| parcel.memory());
            }
            _ => drop(self.evict(front, 0)),
        }
    }

    /// Lets `--pass` records at the front go ahead, so that `oldest` is what may be dropped.
    pub fn set_free_records_aside(&mut self) {
        while self.first.as_ref().is_some_and(|parcel| parcel.tag.is_free) {
            let free = self.take_first();
            self.others.get_or_insert_default().ahead.extend(free);
        }
    }

    pub fn oldest(&self) -> Option<(Records<'_>, Tag)> {
        self.first.as_ref().map(Parcel::records)
    }

    /// Removes the leading part of the `oldest`, and leaves a gap of `gap` records. If no record
    /// follows that gap, it is returned.
    pub fn evict(&mut self, front: Cost, gap: u64) -> u64 {
        let Some(parcel) = &mut self.first else { return gap };
        parcel.waiting -= front;
        parcel.gap += gap;
        self.waiting -= front;
        if parcel.tag.may_drop() {
            self.droppable -= front;
        }
        if !parcel.waiting.is_zero() {
            return 0;
        }
        let gap = parcel.gap;
        self.memory -= self.take_first().map_or(0, |parcel| parcel.memory());
        let Some(next) = &mut self.first else { return gap };
        next.gap += gap;
        0
    }

    /// Everything that waits, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Records<'_>, Tag)> {
        self.parcels().map(Parcel::records)
    }

    /// The records of all its gaps.
    pub fn gaps(&self) -> u64 {
        self.parcels().map(|parcel| parcel.gap).sum()
    }

    fn parcels(&self) -> impl Iterator<Item = &Parcel> {
        let ahead = self.others.iter().flat_map(|others| &others.ahead);
        let behind = self.others.iter().flat_map(|others| &others.behind);
        ahead.chain(&self.first).chain(behind)
    }

    fn take_first(&mut self) -> Option<Parcel> {
        let next = self.others.as_mut().and_then(|others| others.behind.pop_front());
        std::mem::replace(&mut self.first, next)
    }
}
