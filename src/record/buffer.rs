//! The input's one buffer. Bytes are read into it, counted into records, and sent from where they lie.
//!
//! Ordinarily it is a small block that is used again and again, and stdout gets a copy. While stdout
//! takes the flow very fast, it is a series of `Region`s instead, whose pages stdout's pipe is given.

use std::time::Duration;

use super::records::{Framing, Records, count};
use crate::os::{BULK, Region};
use crate::units::{Cost, Time};

/// Output of this many bytes in this time is fast: about 400 MB/s. Below that, a copy out of a block
/// that stays in the processor's cache is cheaper than fresh memory.
const FAST: (u64, Duration) = (4 << 20, Duration::from_millis(10));
/// The block is made smaller again once a long record has left this much of it unused.
const MOST_UNUSED: usize = 64 << 20;

pub struct Buffer {
    framing: Framing,
    block: Vec<u8>,
    /// If there is one, the bytes are here and not in `block`.
    region: Option<Region>,
    /// `start..whole` holds `records` whole records, and `whole..end` a part of the next.
    start: usize,
    whole: usize,
    end: usize,
    records: u64,
    wants_region: bool,
    /// When the speed of the output was last judged, and how much had been written by then.
    judged: (Time, u64),
}

impl Buffer {
    pub fn new(framing: Framing) -> Buffer {
        Buffer {
            framing,
            block: Vec::new(),
            region: None,
            start: 0,
            whole: 0,
            end: 0,
            records: 0,
            wants_region: false,
            judged: (Time::START, 0),
        }
    }

    /// The whole records that have been read, and not yet consumed.
    #[inline]
    pub fn records(&self) -> Records<'_> {
        let bytes = &memory(&self.region, &self.block)[self.start..self.whole];
        Records::new(bytes, self.records, self.framing).in_region(self.region.as_ref())
    }

    #[inline]
    pub fn consume(&mut self, front: Cost) {
        self.start += front.bytes as usize;
        self.records -= front.records;
    }

    /// The length of the record that has not ended yet.
    pub fn partial(&self) -> usize {
        self.end - self.whole
    }

    /// Chooses the memory for later reads, from how many bytes stdout has taken by `now`.
    /// Records that pass through a queue are copied there, so they gain nothing from a region.
    pub fn follow_output(&mut self, now: Time, written: u64, is_queueing: bool) {
        let (bytes, time) = (written - self.judged.1, now - self.judged.0);
        if bytes >= FAST.0 || time > FAST.1 {
            (self.wants_region, self.judged) = (time <= FAST.1 && !is_queueing, (now, written));
        }
    }

    /// Room for up to `most` more bytes. `commit` adds those that were put there.
    pub fn spare(&mut self, most: usize) -> &mut [u8] {
        if self.region.is_none() || Region::SIZE - self.end < BULK {
            self.make_room(most);
        }
        let spare = match &mut self.region {
            Some(region) => region.spare(),
            None => &mut self.block[self.end..],
        };
        let length = most.min(spare.len());
        &mut spare[..length]
    }

    /// Adds the first `length` spare bytes, counts their records, and returns them.
    pub fn commit(&mut self, length: usize) -> &[u8] {
        self.region.iter_mut().for_each(|region| region.commit(length));
        let from = self.end;
        self.end += length;
        let added = &memory(&self.region, &self.block)[from..self.end];
        match (self.framing, self.framing.terminator()) {
            (Framing::Chunk(size), _) => {
                let chunks = self.partial() / size;
                self.whole += chunks * size;
                self.records += chunks as u64;
            }
            (_, Some(terminator)) => {
                if let Some(last) = memchr::memrchr(terminator, added) {
                    self.records += count(terminator, &added[..=last]);
                    self.whole = from + last + 1;
                }
            }
            (_, None) => self.whole = self.end,
        }
        added
    }

    /// Ends a partial record so that another can follow. Returns what was added to do so.
    pub fn terminate(&mut self) -> &[u8] {
        match self.framing.terminator() {
            Some(terminator) if self.partial() > 0 => {
                self.spare(1)[0] = terminator;
                self.commit(1)
            }
            _ => {
                self.accept_partial();
                &[]
            }
        }
    }

    /// Takes the partial record for a whole one, as it stands.
    pub fn accept_partial(&mut self) {
        self.records += u64::from(self.partial() > 0);
        self.whole = self.end;
    }

    /// Moves the bytes that are not consumed to a fresh region, or to where the block has room for
    /// `size` more.
    fn make_room(&mut self, size: usize) {
        let (kept, length) = (self.start..self.end, self.end - self.start);
        let fresh = (self.wants_region && length <= Region::SIZE / 2).then(Region::new).flatten();
        // After a refusal, the next try waits until the speed has been judged again.
        self.wants_region = fresh.is_some();
        match (fresh, self.region.take()) {
            (Some(mut fresh), old) => {
                fresh.spare()[..length].copy_from_slice(&memory(&old, &self.block)[kept]);
                fresh.commit(length);
                self.region = Some(fresh);
                return self.note_moved_to_front();
            }
            (None, Some(old)) => {
                self.block = old.bytes()[kept].to_vec();
                self.note_moved_to_front();
            }
            // Moving what is kept must cost no more than reading it did, however much that is.
            (None, None) if self.start > 0 && self.start >= length / 4 => {
                self.block.copy_within(kept, 0);
                self.note_moved_to_front();
            }
            (None, None) => {}
        }
        let needed = self.end + size;
        if self.block.is_empty() {
            // Fresh zeroed pages cost nothing until they are used.
            self.block = vec![0; 2 * size];
        } else if self.block.len() < needed {
            self.block.resize(needed, 0);
        } else if self.block.len() > 2 * needed + MOST_UNUSED {
            self.block.truncate(needed);
            self.block.shrink_to_fit();
        }
    }

    fn note_moved_to_front(&mut self) {
        (self.start, self.whole, self.end) = (0, self.whole - self.start, self.end - self.start);
    }
}

#[inline]
fn memory<'a>(region: &'a Option<Region>, block: &'a [u8]) -> &'a [u8] {
    region.as_ref().map_or(block, Region::bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::limit::Items;

    proptest! {
        #![proptest_config(crate::simulation::seeded(20))]

        #[test]
        fn lines_stay_whole_and_frozen_bytes_unchanged_as_the_memory_changes(seed in any::<u64>()) {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut input = Vec::new();
            while input.len() < 4 * Region::SIZE {
                let longest = random.choice([100, 100, 50_000, 50_000, 1_500_000]).unwrap();
                input.extend(vec![random.u8(b'a'..=b'z'); random.usize(..longest)]);
                input.push(b'\n');
            }
            let mut buffer = Buffer::new(Framing::LINES);
            let (mut unread, mut sent, mut frozen) = (&input[..], 0, Vec::new());
            while !unread.is_empty() {
                buffer.wants_region = random.u8(..4) > 0;
                let spare = buffer.spare(random.usize(1..400_000).min(unread.len()));
                let length = spare.len();
                spare.copy_from_slice(unread.split_off(..length).unwrap());
                buffer.commit(length);
                let records = buffer.records();
                prop_assert_eq!(records.cost, Records::counted(records.bytes(), Framing::LINES).cost);
                prop_assert!(input[sent..].starts_with(records.bytes()));
                let front = if random.bool() { records } else { records.split(records.first()).0 };
                frozen.extend(front.freeze().map(|bytes| (sent, bytes)));
                sent += front.bytes().len();
                buffer.consume(front.cost);
            }
            prop_assert_eq!(sent + buffer.records().bytes().len(), input.len());
            drop(buffer);
            prop_assert!(frozen.iter().all(|(start, bytes)| input[*start..].starts_with(bytes)));
        }
    }
}
