//! Bytes that have been read, divided into whole records and the start of the next.

use crate::os::{Origin, OwnedOrigin};
use crate::record::records::{Framing, Records, count};
use crate::units::Cost;

/// What follows the bytes in the buffer, if it is not more of the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// The end of a FILE.
    File,
    /// The end of the input, which `--repeat` will start again.
    Pass,
    /// Nothing more will be added.
    End,
}

pub struct Buffer {
    framing: Framing,
    bytes: Vec<u8>,
    /// `start..whole` holds `records` whole records, and `whole..end` a part of the next.
    start: usize,
    whole: usize,
    end: usize,
    records: u64,
    /// Where the byte at `end` would be, if those before it can be spliced from there.
    origin: Option<OwnedOrigin>,
    /// How many bytes before `origin` are offered without having been read. `bytes` is then empty.
    lent: u64,
}

impl Buffer {
    pub fn new(framing: Framing) -> Buffer {
        let (bytes, origin) = (Vec::new(), None);
        Buffer { framing, bytes, start: 0, whole: 0, end: 0, records: 0, origin, lent: 0 }
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    #[inline]
    pub fn records(&self) -> Records<'_> {
        let length = (self.end - self.start) as i64 + self.lent as i64;
        let origin =
            self.origin.as_ref().map(|end| Origin { offset: end.offset - length, ..end.borrow() });
        match origin {
            Some(origin) if self.lent > 0 => Records::lent(origin, self.lent),
            _ => {
                let mut records =
                    Records::new(&self.bytes[self.start..self.whole], self.records, self.framing);
                records.origin = origin;
                records
            }
        }
    }

    #[inline]
    pub fn consume(&mut self, front: Cost) {
        if self.lent > 0 {
            self.lent -= front.bytes;
        } else {
            self.start += front.bytes as usize;
            self.records -= front.records;
        }
    }

    /// The last `length` bytes that were committed can be spliced from `origin`.
    pub fn note_origin(&mut self, origin: &OwnedOrigin, length: usize) {
        self.origin = Some(origin.borrow().after(length).to_owned());
    }

    /// Offers bytes of a stream without reading them. The buffer must be empty.
    pub fn offer_lent(&mut self, origin: &OwnedOrigin, length: usize) {
        self.note_origin(origin, length);
        self.lent = length as u64;
    }

    /// Reads what was lent, as far as it can be.
    pub fn read_lent(&mut self) {
        let mut bytes = Vec::new();
        if let Some(origin) = self.records().origin.filter(|_| self.lent > 0) {
            // After an error, the rest counts as input that was never read.
            let _ = origin.read(self.lent as usize, &mut bytes);
            self.lent = 0;
            self.spare(bytes.len()).copy_from_slice(&bytes);
            self.commit(bytes.len());
        }
    }

    /// The length of the record that has not ended yet.
    pub fn partial(&self) -> usize {
        self.end - self.whole
    }

    /// Room for `size` more bytes, to be followed by `commit`.
    pub fn spare(&mut self, size: usize) -> &mut [u8] {
        // Moving what is kept must cost no more than reading it did, however much that is.
        if self.start > 0 && self.start >= (self.end - self.start) / 4 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.whole, self.end) = (self.whole - self.start, self.end - self.start);
            self.start = 0;
        }
        if self.bytes.is_empty() {
            // Fresh zeroed pages cost nothing until they are used.
            self.bytes = vec![0; 2 * size];
        } else if self.bytes.len() < self.end + size {
            self.bytes.resize(self.end + size, 0);
        }
        &mut self.bytes[self.end..self.end + size]
    }

    /// Adds the first `length` spare bytes, and returns them.
    pub fn commit(&mut self, length: usize) -> &[u8] {
        let added = self.end..self.end + length;
        (self.end, self.origin) = (added.end, None);
        match (self.framing, self.framing.terminator()) {
            (Framing::Chunk(size), _) => {
                let chunks = self.partial() / size;
                self.whole += chunks * size;
                self.records += chunks as u64;
            }
            (_, Some(terminator)) => {
                let new = &self.bytes[added.clone()];
                if let Some(last) = memchr::memrchr(terminator, new) {
                    self.records += count(terminator, &new[..=last]);
                    self.whole = added.start + last + 1;
                }
            }
            (_, None) => self.whole = self.end,
        }
        &self.bytes[added]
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

    /// Forgets the partial record, and returns its length.
    pub fn discard_partial(&mut self) -> usize {
        self.origin = None;
        std::mem::replace(&mut self.end, self.whole) - self.whole
    }
}
