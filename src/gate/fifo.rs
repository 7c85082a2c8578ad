//! The records that wait in one lane.

use std::collections::VecDeque;

use crate::input::{Framing, Run, Tag};
use crate::units::{Cost, Time};

/// Records are packed into parcels of about this size, so memory is freed as they leave.
const PARCEL: usize = 64 * 1024;
/// What a parcel is charged against the memory budget, beyond its bytes.
const OVERHEAD: u64 = 128;

struct Parcel {
    bytes: Vec<u8>,
    /// The end of `bytes` that has not left yet.
    left: Cost,
    tag: Tag,
}

impl Parcel {
    fn new(run: Run, tag: Tag) -> Parcel {
        Parcel { bytes: run.bytes().to_vec(), left: run.cost, tag }
    }

    fn run(&self, framing: Framing) -> Run<'_> {
        let start = self.bytes.len() - self.left.bytes as usize;
        Run::new(&self.bytes[start..], self.left.records, framing)
    }

    fn can_take(&self, run: Run, tag: Tag) -> bool {
        let ends_short =
            matches!(run.framing, Framing::Chunk(size) if !self.bytes.len().is_multiple_of(size));
        let is_untouched = self.left.bytes == self.bytes.len() as u64;
        let has_room = self.bytes.len() + run.bytes().len() <= PARCEL;
        self.tag == tag && tag.job.is_none() && is_untouched && has_room && !ends_short
    }
}

#[derive(Default)]
pub struct Fifo {
    /// Goes first, and is never evicted: retries, and free records that outlived those around them.
    front: VecDeque<Parcel>,
    parcels: VecDeque<Parcel>,
    /// What takes up places in a dropping queue.
    pub droppable: Cost,
    pub memory: u64,
    /// When records began to wait here.
    pub since: Time,
}

impl Fifo {
    pub fn new(since: Time) -> Fifo {
        Fifo { since, parcels: VecDeque::with_capacity(1), ..Fifo::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.memory == 0
    }

    pub fn push(&mut self, run: Run, tag: Tag) {
        self.memory += run.cost.bytes;
        if tag.may_drop() {
            self.droppable += run.cost;
        }
        let queue = if tag.is_retry() { &mut self.front } else { &mut self.parcels };
        match queue.back_mut() {
            Some(last) if last.can_take(run, tag) => {
                last.bytes.extend_from_slice(run.bytes());
                last.left += run.cost;
            }
            _ => {
                queue.push_back(Parcel::new(run, tag));
                self.memory += OVERHEAD;
            }
        }
    }

    pub fn next(&self, framing: Framing) -> Option<(Run<'_>, Tag)> {
        self.front.front().or(self.parcels.front()).map(|parcel| (parcel.run(framing), parcel.tag))
    }

    /// Removes the leading part of what `next` gave.
    pub fn pop(&mut self, front: Cost) {
        self.remove(!self.front.is_empty(), front);
    }

    /// The oldest records that may be dropped, as far as they lie together.
    pub fn oldest(&mut self, framing: Framing) -> Option<(Run<'_>, Tag)> {
        while self.parcels.front()?.tag.is_free {
            self.front.extend(self.parcels.pop_front());
        }
        self.parcels.front().map(|parcel| (parcel.run(framing), parcel.tag))
    }

    /// Removes the leading part of what `oldest` gave.
    pub fn evict(&mut self, front: Cost) {
        self.remove(false, front);
    }

    pub fn runs(&self, framing: Framing) -> impl Iterator<Item = (Run<'_>, Tag)> {
        self.front.iter().chain(&self.parcels).map(move |parcel| (parcel.run(framing), parcel.tag))
    }

    fn remove(&mut self, from_front: bool, cost: Cost) {
        let queue = if from_front { &mut self.front } else { &mut self.parcels };
        let Some(parcel) = queue.front_mut() else { return };
        parcel.left -= cost;
        if parcel.tag.may_drop() {
            self.droppable -= cost;
        }
        if parcel.left.is_zero() {
            self.memory -= parcel.bytes.len() as u64 + OVERHEAD;
            queue.pop_front();
        }
    }
}
