//! The records that wait in one lane.

use std::collections::VecDeque;

use super::prefetch::prefetch;
use crate::record::{Framing, Records, Tag};
use crate::units::{Cost, Time};

/// Records are packed into parcels of about this size, so memory is freed as they leave.
const PARCEL: usize = 64 * 1024;
/// A parcel starts at this size, since growing through smaller ones fragments the heap.
const SMALL: usize = 256;
/// What a parcel is charged against the memory budget, beyond its bytes.
const OVERHEAD: u64 = (SMALL + size_of::<Fifo>()) as u64;

struct Parcel {
    bytes: Vec<u8>,
    /// The end of `bytes` that has not left yet.
    left: Cost,
    tag: Tag,
}

impl Parcel {
    fn new(run: Records, tag: Tag) -> Parcel {
        let mut bytes = Vec::with_capacity(run.bytes().len().max(SMALL));
        bytes.extend_from_slice(run.bytes());
        Parcel { bytes, left: run.cost, tag }
    }

    /// How many of `bytes` have left.
    fn gone(&self) -> usize {
        self.bytes.len() - self.left.bytes as usize
    }

    fn run(&self, framing: Framing) -> Records<'_> {
        Records::new(&self.bytes[self.gone()..], self.left.records, framing)
    }

    fn memory(self) -> u64 {
        self.bytes.len() as u64 + OVERHEAD
    }

    /// Returns the bytes freed: what has left is cleared away once it is half of the parcel.
    fn append(&mut self, run: Records) -> u64 {
        let gone = self.gone();
        let freed =
            if gone >= self.left.bytes as usize { self.bytes.drain(..gone).len() } else { 0 };
        self.bytes.extend_from_slice(run.bytes());
        self.left += run.cost;
        freed as u64
    }

    fn can_take(&self, run: Records, tag: Tag) -> bool {
        let ends_short =
            matches!(run.framing, Framing::Chunk(size) if !self.bytes.len().is_multiple_of(size));
        let has_room = self.bytes.len() + run.bytes().len() <= PARCEL;
        self.tag == tag && tag.job.is_none() && has_room && !ends_short
    }
}

/// Kept small, since a turn costs a cache miss for each 64 bytes of it. Most lanes never have
/// more than one parcel.
#[derive(Default)]
pub struct Fifo {
    /// The oldest of the parcels that came in order.
    first: Option<Parcel>,
    more: Option<Box<More>>,
    /// What takes up places in a dropping queue.
    pub droppable: Cost,
    pub memory: u64,
    /// When records began to wait here.
    pub since: Time,
}

#[derive(Default)]
struct More {
    /// Go before `first`, and are never evicted: retries, and free records that outlived those
    /// around them.
    front: VecDeque<Parcel>,
    later: VecDeque<Parcel>,
}

impl Fifo {
    pub fn new(since: Time) -> Fifo {
        Fifo { since, ..Fifo::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.memory == 0
    }

    pub fn push(&mut self, run: Records, tag: Tag) {
        self.memory += run.cost.bytes;
        if tag.may_drop() {
            self.droppable += run.cost;
        }
        let last =
            self.more.as_mut().and_then(|more| more.later.back_mut()).or(self.first.as_mut());
        if let Some(last) = last.filter(|last| last.can_take(run, tag)) {
            self.memory -= last.append(run);
            return;
        }
        self.memory += OVERHEAD;
        let parcel = Parcel::new(run, tag);
        match self.first {
            _ if tag.is_retry() => self.more.get_or_insert_default().front.push_back(parcel),
            None => self.first = Some(parcel),
            Some(_) => self.more.get_or_insert_default().later.push_back(parcel),
        }
    }

    pub fn next(&self, framing: Framing) -> Option<(Records<'_>, Tag)> {
        let parcel =
            self.more.as_ref().and_then(|more| more.front.front()).or(self.first.as_ref())?;
        Some((parcel.run(framing), parcel.tag))
    }

    /// Removes the leading part of what `next` gave.
    pub fn pop(&mut self, front: Cost) {
        let Some(more) = self.more.as_mut().filter(|more| !more.front.is_empty()) else {
            return self.evict(front);
        };
        more.front[0].left -= front;
        self.memory -=
            more.front.pop_front_if(|parcel| parcel.left.is_zero()).map_or(0, Parcel::memory);
    }

    /// The oldest records that may be dropped, as far as they lie together.
    pub fn oldest(&mut self, framing: Framing) -> Option<(Records<'_>, Tag)> {
        while self.first.as_ref()?.tag.is_free {
            let free = self.advance();
            self.more.get_or_insert_default().front.extend(free);
        }
        self.first.as_ref().map(|parcel| (parcel.run(framing), parcel.tag))
    }

    /// Removes the leading part of what `oldest` gave.
    pub fn evict(&mut self, front: Cost) {
        let Some(parcel) = &mut self.first else { return };
        parcel.left -= front;
        if parcel.tag.may_drop() {
            self.droppable -= front;
        }
        if parcel.left.is_zero() {
            self.memory -= self.advance().map_or(0, Parcel::memory);
        }
    }

    pub fn runs(&self, framing: Framing) -> impl Iterator<Item = (Records<'_>, Tag)> {
        let front = self.more.iter().flat_map(|more| &more.front);
        let later = self.more.iter().flat_map(|more| &more.later);
        front.chain(&self.first).chain(later).map(move |parcel| (parcel.run(framing), parcel.tag))
    }

    /// Fetches the next record, and the place where another would be added.
    #[inline(always)]
    pub fn prefetch_ends(&self) {
        if let Some(parcel) = &self.first {
            let (start, last) = (parcel.gone(), parcel.bytes.len() - 1);
            [start, last.min(start + 64), last].iter().for_each(|&at| prefetch(&parcel.bytes[at]));
        }
    }

    fn advance(&mut self) -> Option<Parcel> {
        let next = self.more.as_mut().and_then(|more| more.later.pop_front());
        std::mem::replace(&mut self.first, next)
    }
}
