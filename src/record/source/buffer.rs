//! Bytes that have been read, divided into whole records and the start of the next.

use std::fs::File;
use std::rc::Rc;

use crate::record::records::{Body, Framing, Records, count};
use crate::units::Cost;

pub struct Buffer {
    framing: Framing,
    bytes: Vec<u8>,
    /// `start..whole` holds `records` whole records, and `whole..end` a part of the next.
    start: usize,
    whole: usize,
    end: usize,
    records: u64,
    in_pipe: Option<(Rc<File>, u64)>,
    /// Nothing more will be added.
    pub ended: bool,
    /// How often the whole input has been read, under `--repeat`.
    pub passes: u64,
}

impl Buffer {
    pub fn new(framing: Framing) -> Buffer {
        Buffer {
            framing,
            bytes: Vec::new(),
            start: 0,
            whole: 0,
            end: 0,
            records: 0,
            in_pipe: None,
            ended: false,
            passes: 0,
        }
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    pub fn run(&self) -> Records<'_> {
        match &self.in_pipe {
            Some((pipe, bytes)) => {
                let cost = Cost { records: 0, bytes: *bytes };
                Records { body: Body::InPipe(pipe), cost, framing: self.framing }
            }
            None => Records::new(&self.bytes[self.start..self.whole], self.records, self.framing),
        }
    }

    pub fn consume(&mut self, front: Cost) {
        match &mut self.in_pipe {
            Some((_, bytes)) if *bytes > front.bytes => *bytes -= front.bytes,
            Some(_) => self.in_pipe = None,
            None => {
                self.start += front.bytes as usize;
                self.records -= front.records;
            }
        }
    }

    /// The length of the record that has not ended yet.
    pub fn partial(&self) -> usize {
        self.end - self.whole
    }

    /// Room for `size` more bytes, to be followed by `commit`.
    pub fn spare(&mut self, size: usize) -> &mut [u8] {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.whole, self.end, self.start) =
                (self.whole - self.start, self.end - self.start, 0);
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
        self.end = added.end;
        match self.framing {
            Framing::Stream => self.whole = self.end,
            Framing::Chunk(size) => {
                let chunks = self.partial() / size;
                self.whole += chunks * size;
                self.records += chunks as u64;
            }
            Framing::Terminated(terminator) => {
                let new = &self.bytes[added.clone()];
                if let Some(last) = memchr::memrchr(terminator, new) {
                    self.records += count(terminator, &new[..=last]);
                    self.whole = added.start + last + 1;
                }
            }
        }
        &self.bytes[added]
    }

    /// Ends a partial record so that another can follow. Returns what was added to do so.
    pub fn terminate(&mut self) -> &[u8] {
        match self.framing {
            Framing::Terminated(terminator) if self.partial() > 0 => {
                self.spare(1)[0] = terminator;
                self.commit(1)
            }
            _ => {
                self.count_partial_as_whole();
                &[]
            }
        }
    }

    /// Marks the end of input. The last record stays as it came.
    pub fn finish(&mut self) {
        self.count_partial_as_whole();
        self.ended = true;
    }

    /// Ends the input, and forgets what has not been consumed.
    pub fn abandon(&mut self) {
        *self = Buffer { ended: true, ..Buffer::new(self.framing) };
    }

    fn count_partial_as_whole(&mut self) {
        self.records += u64::from(self.partial() > 0);
        self.whole = self.end;
    }

    /// Offers bytes without reading them. The buffer must be empty.
    pub fn point_at(&mut self, pipe: Rc<File>, bytes: u64) {
        self.in_pipe = Some((pipe, bytes));
    }

    /// Forgets bytes that were offered but never read.
    pub fn leave_pipe(&mut self) {
        self.in_pipe = None;
    }
}
