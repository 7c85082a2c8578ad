//! A borrowed slice of whole records, and how it is cut.

use super::price::BadCost;
use crate::limit::{Allowance, Items};
use crate::os::{Frozen, Region};
use crate::units::{Cost, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Bytes, cut anywhere.
    Stream,
    Terminated(u8),
    Chunk(usize),
    /// One record of one or more lines: a CSV row, or an event. Nothing in the bytes says where it
    /// ends, so a slice never holds two.
    Grouped,
}

impl Framing {
    pub const LINES: Framing = Framing::Terminated(b'\n');

    /// What a record says: no terminator, and for a line no CR or byte-order mark.
    #[inline]
    pub fn text(self, record: &[u8]) -> &[u8] {
        match (self, record) {
            (
                Framing::LINES | Framing::Grouped,
                // Python's csv module writes two CRs on Windows.
                [text @ .., b'\r', b'\r', b'\n']
                | [text @ .., b'\r', b'\n']
                | [text @ .., b'\n' | b'\r']
                | text,
            ) => {
                let ([0xef, 0xbb, 0xbf, text @ ..] | text) = text;
                text
            }
            (Framing::Terminated(end), [text @ .., last]) if *last == end => text,
            _ => record,
        }
    }

    /// The length of the first record in `bytes`.
    #[inline]
    pub fn first_length(self, bytes: &[u8]) -> usize {
        match self {
            Framing::Stream | Framing::Grouped => bytes.len(),
            Framing::Chunk(size) => size.min(bytes.len()),
            Framing::Terminated(end) => memchr::memchr(end, bytes).map_or(bytes.len(), |at| at + 1),
        }
    }

    /// Where the record that holds the byte `at` begins.
    pub fn start_of_record(self, bytes: &[u8], at: usize) -> usize {
        match self {
            Framing::Stream => at,
            Framing::Grouped => 0,
            Framing::Chunk(size) => at - at % size,
            Framing::Terminated(end) => memchr::memrchr(end, &bytes[..at]).map_or(0, |at| at + 1),
        }
    }

    /// Whether more records can be put after `length` bytes of whole ones, and still be told apart.
    pub fn can_follow(self, length: usize) -> bool {
        match self {
            Framing::Stream | Framing::Terminated(_) => true,
            Framing::Chunk(size) => length.is_multiple_of(size),
            Framing::Grouped => false,
        }
    }

    /// The byte that ends a record, if one does.
    pub fn terminator(self) -> Option<u8> {
        match self {
            Framing::Terminated(end) => Some(end),
            Framing::Grouped => Some(b'\n'),
            Framing::Stream | Framing::Chunk(_) => None,
        }
    }
}

/// Only the last record may be short or unterminated.
#[derive(Clone, Copy, Debug)]
pub struct Records<'a> {
    bytes: &'a [u8],
    /// Set if the bytes lie in memory that is never written again.
    region: Option<&'a Region>,
    pub cost: Cost,
    pub framing: Framing,
}

/// A copy, for what must outlast the input's buffer.
#[derive(Clone, Debug)]
pub struct OwnedRecords {
    bytes: Vec<u8>,
    count: u64,
    framing: Framing,
}

impl OwnedRecords {
    pub fn as_records(&self) -> Records<'_> {
        Records::new(&self.bytes, self.count, self.framing)
    }
}

/// What travels with records, all the way to the sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    /// Matched `--pass`: never dropped, and costs nothing.
    pub is_free: bool,
    /// For a job, the record's number in the input, from 1; otherwise 0. Blank lines and a header
    /// have none, so the numbers have no gaps.
    pub number: u64,
    /// How often its job has failed so far.
    pub retries: u32,
    /// Its job fails without being run, so it is free too.
    pub bad_cost: Option<BadCost>,
}

impl Tag {
    pub fn is_retry(self) -> bool {
        self.retries > 0
    }

    pub fn may_drop(self) -> bool {
        !self.is_free && !self.is_retry()
    }
}

impl<'a> Records<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], records: u64, framing: Framing) -> Records<'a> {
        Records { bytes, region: None, cost: cost_of(records, bytes.len()), framing }
    }

    pub fn counted(bytes: &'a [u8], framing: Framing) -> Records<'a> {
        let records = match framing {
            Framing::Stream => 0,
            Framing::Grouped => u64::from(!bytes.is_empty()),
            Framing::Chunk(size) => bytes.len().div_ceil(size) as u64,
            Framing::Terminated(end) => {
                count(end, bytes) + u64::from(bytes.last().is_some_and(|&last| last != end))
            }
        };
        Records::new(bytes, records, framing)
    }

    #[inline]
    pub fn in_region(self, region: Option<&'a Region>) -> Records<'a> {
        Records { region, ..self }
    }

    /// Keeps the bytes beyond the life of the slice, if that takes no copy.
    pub fn freeze(&self) -> Option<Frozen> {
        self.region?.freeze(self.bytes)
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn to_owned(self) -> OwnedRecords {
        OwnedRecords {
            bytes: self.bytes().to_vec(),
            count: self.cost.records,
            framing: self.framing,
        }
    }

    /// One record, with what `--cost` found in it. It is never joined to another.
    #[inline]
    pub fn costing(self, tokens: u64) -> Records<'a> {
        Records { cost: Cost { tokens, ..self.cost }, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.cost.bytes == 0
    }

    /// Whether the last record is short or unterminated, so that another would run into it.
    #[inline]
    pub fn is_open_ended(&self) -> bool {
        match self.framing.terminator() {
            Some(end) => self.bytes().last() != Some(&end),
            None => !self.framing.can_follow(self.bytes().len()),
        }
    }

    /// The text of a slice of one record.
    pub fn text(&self) -> &'a [u8] {
        self.framing.text(self.bytes())
    }

    #[inline]
    pub fn records(self) -> impl Iterator<Item = Records<'a>> {
        let mut rest = self.bytes();
        std::iter::from_fn(move || {
            let (record, after) = rest.split_at(self.framing.first_length(rest));
            rest = after;
            (!record.is_empty()).then(|| Records::new(record, 1, self.framing))
        })
    }

    fn fit_several(&self, allowance: &Allowance) -> Cost {
        if self.cost.is_within(allowance.limit()) {
            return self.cost;
        }
        let whole = self.whole_records_within(allowance.limit());
        whole + self.split(whole).1.first().fit(&allowance.after(whole))
    }

    /// The longest leading part of whole records within `limit`, which is less than all.
    fn whole_records_within(&self, limit: Cost) -> Cost {
        let limit = limit.least(self.cost);
        let is_cut = limit.bytes < self.cost.bytes;
        match self.framing {
            Framing::Stream => limit,
            Framing::Grouped => Cost::ZERO,
            Framing::Chunk(size) => {
                let size = size as u64;
                let records =
                    if is_cut { limit.records.min(limit.bytes / size) } else { limit.records };
                cost_of(records, (records * size) as usize)
            }
            Framing::Terminated(end) => {
                first_terminated(end, &self.bytes()[..limit.bytes as usize], limit.records)
            }
        }
    }
}

impl Items for Records<'_> {
    fn total(&self) -> Cost {
        self.cost
    }

    #[inline]
    fn first(&self) -> Cost {
        match self.framing {
            Framing::Stream => cost_of(0, self.bytes.len().min(1)),
            _ if self.cost.records <= 1 => self.cost,
            _ => Cost::record(self.framing.first_length(self.bytes()) as u64),
        }
    }

    #[inline(always)]
    fn fit(&self, allowance: &Allowance) -> Cost {
        if self.cost.records == 1 { self.cost.fit(allowance) } else { self.fit_several(allowance) }
    }

    #[inline]
    fn split(&self, front: Cost) -> (Self, Self) {
        let (head, tail) = self.bytes.split_at(self.bytes.len().min(front.bytes as usize));
        (
            Records { bytes: head, cost: front, ..*self },
            Records { bytes: tail, cost: self.cost - front, ..*self },
        )
    }
}

/// The cost of `records` records that are `length` bytes long in all.
#[inline]
pub fn cost_of(records: u64, length: usize) -> Cost {
    Cost { records, ..Cost::only(Unit::Bytes, length as u64) }
}

/// How often `terminator` is in `bytes`.
pub fn count(terminator: u8, bytes: &[u8]) -> u64 {
    const COLUMNS: usize = 128;
    const BLOCK: usize = 128 * COLUMNS;
    // At top speed this is most of dripfeed's own work. A one-byte tally for each column compiles to
    // vector instructions that are twice as fast as memchr's count, once a block is long enough.
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let in_block = |block: &[u8; BLOCK]| {
        let mut tallies = [0u8; COLUMNS];
        for row in block.as_chunks::<COLUMNS>().0 {
            for column in 0..COLUMNS {
                tallies[column] += u8::from(row[column] == terminator);
            }
        }
        tallies.into_iter().map(u64::from).sum::<u64>()
    };
    blocks.iter().map(in_block).sum::<u64>() + memchr::memchr_iter(terminator, rest).count() as u64
}

/// The first `most` terminated records, or as many as there are.
fn first_terminated(terminator: u8, bytes: &[u8], most: u64) -> Cost {
    const FEW: u64 = 8;
    const BLOCK: usize = 1024;
    if most <= FEW {
        let ends = memchr::memchr_iter(terminator, bytes).take(most as usize);
        return ends.fold(Cost::ZERO, |found, at| cost_of(found.records + 1, at + 1));
    }
    let mut records = 0;
    for (index, block) in bytes.chunks(BLOCK).enumerate() {
        let in_block = count(terminator, block);
        if records + in_block >= most
            && let Some(at) =
                memchr::memchr_iter(terminator, block).nth((most - records - 1) as usize)
        {
            return cost_of(most, index * BLOCK + at + 1);
        }
        records += in_block;
    }
    cost_of(records, memchr::memrchr(terminator, bytes).map_or(0, |at| at + 1))
}
