//! Output that has been sent but not yet written, and where its records begin and end.
//!
//! A stop takes back the records that have not begun to go out, so their bounds must be known.

use std::collections::VecDeque;

use crate::os::Frozen;
use crate::output::Writer;
use crate::record::{Framing, Records};
use crate::sink::Unfinished;

/// Bytes that are not divided into records go in datagrams of at most this size, which every system
/// allows.
const LONGEST_DATAGRAM: usize = 8192;

/// A stretch of the bytes whose records are all framed alike.
struct Piece {
    length: usize,
    /// `None` for text of dripfeed's own, and for a header.
    framing: Option<Framing>,
}

#[derive(Default)]
pub struct Unwritten {
    /// It starts where a record does, so the first `written` bytes may have gone already.
    bytes: Vec<u8>,
    written: usize,
    pieces: VecDeque<Piece>,
    /// Stands in for `bytes` while they are one slice of the input that need not be copied.
    frozen: Option<Frozen>,
}

impl Unwritten {
    #[inline]
    pub fn len(&self) -> usize {
        self.frozen.as_ref().map_or(self.bytes.len(), |frozen| frozen.len()) - self.written
    }

    /// Keeps a copy of `records`.
    #[inline(always)]
    pub fn push_records(&mut self, records: Records) {
        self.push(records.bytes(), Some(records.framing));
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], framing: Option<Framing>) {
        if self.frozen.is_some() {
            self.copy_frozen();
        }
        self.bytes.extend_from_slice(bytes);
        match self.pieces.back_mut() {
            Some(last)
                if last.framing == framing
                    && framing.is_some_and(|it| it.can_follow(last.length)) =>
            {
                last.length += bytes.len();
            }
            _ => self.pieces.push_back(Piece { length: bytes.len(), framing }),
        }
    }

    /// Writes `records` without a copy, and keeps what does not fit. Nothing else may be waiting.
    pub fn write_through(&mut self, writer: &Writer, records: Records) {
        let (bytes, framing) = (records.bytes(), records.framing);
        self.frozen = records.freeze();
        if self.frozen.is_some() {
            self.pieces.push_back(Piece { length: bytes.len(), framing: Some(framing) });
            return self.write(writer);
        }
        let done = writer.write(bytes);
        if done < bytes.len() {
            let start = framing.start_of_record(bytes, done);
            self.push(&bytes[start..], Some(framing));
            self.written = done - start;
        }
    }

    pub fn write(&mut self, writer: &Writer) {
        if let Some(frozen) = &self.frozen {
            self.written += writer.give(&frozen.after(self.written));
            if self.len() == 0 {
                (self.frozen, self.written) = (None, 0);
                self.pieces.clear();
            }
        } else {
            self.written += writer.write(&self.bytes[self.written..]);
            // Moving the rest to the front must cost no more than writing did.
            if self.written >= self.len() {
                self.forget_written();
            }
        }
    }

    /// Like `write`, with a write of its own for each record, header and mark.
    pub fn write_datagrams(&mut self, writer: &Writer) {
        let mut end = 0;
        for piece in &self.pieces {
            end += piece.length;
            while self.written < end && writer.is_open() {
                let rest = &self.bytes[self.written..end];
                let length = match piece.framing {
                    Some(Framing::Stream) => rest.len().min(LONGEST_DATAGRAM),
                    Some(framing) => framing.first_length(rest),
                    None => rest.len(),
                };
                self.written += writer.write(&rest[..length]);
            }
        }
        if self.written >= self.len() {
            self.forget_written();
        }
    }

    /// Takes back the records that have not begun to go out. Text of dripfeed's own stays.
    pub fn recall(&mut self) -> Vec<Unfinished> {
        self.forget_written();
        let (bytes, pieces) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.pieces));
        let (mut recalled, mut rest) = (Vec::new(), &bytes[..]);
        for (index, Piece { length, framing }) in pieces.into_iter().enumerate() {
            let (piece, after) = rest.split_at(length);
            rest = after;
            let has_begun = index == 0 && self.written > 0;
            let kept = match framing {
                Some(framing) if has_begun => framing.first_length(piece),
                Some(_) => 0,
                None => length,
            };
            if kept > 0 {
                self.push(&piece[..kept], framing);
            }
            if let Some(framing) = framing.filter(|_| kept < length) {
                let records = Records::counted(&piece[kept..], framing).to_owned();
                recalled.push(Unfinished { records, is_torn: false });
            }
        }
        recalled
    }

    /// Gives up on what `recall` has left: the record that has begun to go out, if there is one.
    pub fn abandon(&mut self) -> Option<Unfinished> {
        self.forget_written();
        let (bytes, pieces) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.pieces));
        self.written = 0;
        let Piece { length, framing } = pieces.front()?;
        let records = Records::counted(&bytes[..*length], (*framing)?).to_owned();
        Some(Unfinished { records, is_torn: true })
    }

    #[cold]
    fn copy_frozen(&mut self) {
        if let Some(frozen) = self.frozen.take() {
            self.bytes.extend_from_slice(&frozen);
        }
    }

    /// Forgets the records that have been written whole.
    fn forget_written(&mut self) {
        self.copy_frozen();
        let mut done = 0;
        while let Some(piece) =
            self.pieces.pop_front_if(|piece| done + piece.length <= self.written)
        {
            done += piece.length;
        }
        if let Some(Piece { length, framing: Some(framing) }) = self.pieces.front_mut() {
            let whole = framing.start_of_record(&self.bytes[done..], self.written - done);
            (*length, done) = (*length - whole, done + whole);
        }
        self.bytes.drain(..done);
        self.written -= done;
        if self.bytes.is_empty() {
            self.bytes.shrink_to(1 << 20);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::os::{Ready, Region};
    use crate::output::Descriptor;

    #[test]
    fn frozen_records_that_do_not_fit_outlast_their_region_and_can_be_recalled() {
        let input: String = (0..200_000).map(|number| format!("{number:09}\n")).collect();
        let mut region = Region::new().unwrap();
        region.spare()[..input.len()].copy_from_slice(input.as_bytes());
        region.commit(input.len());
        let (mut pipe, end) = std::io::pipe().unwrap();
        let writer = Writer::new(Box::new(Descriptor::new(end)));
        let mut unwritten = Unwritten::default();
        unwritten.push(b"header\n", None);
        unwritten.write(&writer);

        let records = Records::counted(region.bytes(), Framing::LINES).in_region(Some(&region));
        unwritten.write_through(&writer, records);
        assert!(writer.is_blocked() && unwritten.bytes.is_empty());
        drop(region);
        let mut output = vec![0; 10_000];
        pipe.read_exact(&mut output).unwrap();
        writer.wake(&Ready::default());
        unwritten.write(&writer);

        let recalled = unwritten.recall();
        let reading = std::thread::spawn(move || pipe.read_to_end(&mut output).map(|_| output));
        while unwritten.len() > 0 {
            writer.wake(&Ready::default());
            unwritten.write(&writer);
        }
        drop(writer);
        let output = reading.join().unwrap().unwrap();
        let rest = recalled[0].records.as_records().bytes();
        assert!(output.ends_with(b"\n"));
        assert!([&output, rest].concat() == [b"header\n", input.as_bytes()].concat());
    }
}
