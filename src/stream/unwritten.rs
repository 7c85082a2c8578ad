//! Output that has been sent but not yet written, and where its records begin and end.
//!
//! A stop takes back the records that have not begun to go out, so their bounds must be known.

use std::collections::VecDeque;
use std::io;

use crate::os::{Origin, OwnedOrigin};
use crate::output::Writer;
use crate::record::{Framing, Records};
use crate::sink::Unfinished;

/// A stretch of the bytes.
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
    /// Where `bytes` still are, if they all came from one place that they can be spliced from.
    origin: Option<OwnedOrigin>,
    /// In place of `bytes`, part of a stream that has not been read: where it is, and its length.
    lent: Option<(OwnedOrigin, usize)>,
    /// What went wrong in reading that, until it has been reported.
    error: Option<io::Error>,
    /// Bytes that were sent without being read, but were gone by then, as from a file that was truncated.
    vanished: u64,
}

impl Unwritten {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.written + self.lent.as_ref().map_or(0, |&(_, length)| length)
    }

    /// Whether some of it is still in the input's pipe, from which reading on would remove it.
    pub fn is_in_input_pipe(&self) -> bool {
        let origin = self.origin.as_ref().or(self.lent.as_ref().map(|(origin, _)| origin));
        origin.is_some_and(|origin| origin.upstream.is_pipe())
    }

    pub fn vanished(&self) -> u64 {
        self.vanished
    }

    pub fn take_error(&mut self) -> Option<io::Error> {
        self.error.take()
    }

    /// Keeps a copy of `records`.
    #[inline(always)]
    pub fn push_records(&mut self, records: Records) {
        match records.origin {
            Some(origin) if records.bytes().is_empty() => {
                self.read_lent();
                self.lent = Some((origin.to_owned(), records.cost.bytes as usize));
                self.read_lent();
            }
            _ => self.push(records.bytes(), Some(records.framing)),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], framing: Option<Framing>) {
        if self.lent.is_some() || self.origin.is_some() {
            self.read_lent();
            self.origin = None;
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
        let bytes = records.bytes();
        if let Some(origin) = records.origin.filter(|_| bytes.is_empty()) {
            self.lent = Some((origin.to_owned(), records.cost.bytes as usize));
            return self.write(writer);
        }
        let done = transfer(writer, bytes, records.origin);
        if done < bytes.len() {
            let start = records.framing.start_of_record(bytes, done);
            self.push(&bytes[start..], Some(records.framing));
            self.written = done - start;
            self.origin = records.origin.map(|origin| origin.after(start).to_owned());
        }
    }

    pub fn write(&mut self, writer: &Writer) {
        if let Some((origin, length)) = self.lent.take() {
            let done = writer.splice(origin.borrow(), length);
            self.lent =
                (done < length).then(|| (origin.borrow().after(done).to_owned(), length - done));
            if writer.is_open() {
                self.read_lent();
            }
        }
        let origin = self.origin.as_ref().map(|origin| origin.borrow().after(self.written));
        self.written += transfer(writer, &self.bytes[self.written..], origin);
        if self.written >= self.len() {
            self.forget_written();
        }
    }

    /// Takes back the records that have not begun to go out. Text of dripfeed's own stays.
    pub fn recall(&mut self) -> Vec<Unfinished> {
        self.read_lent();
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
        self.origin = None;
        recalled
    }

    /// Gives up on the record that has begun to go out, if there is one. Call `recall` first.
    pub fn abandon(&mut self) -> Option<Unfinished> {
        self.forget_written();
        let (bytes, pieces) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.pieces));
        self.written = 0;
        let Piece { length, framing } = pieces.front()?;
        let records = Records::counted(&bytes[..*length], (*framing)?).to_owned();
        Some(Unfinished { records, is_torn: true })
    }

    #[cold]
    fn read_lent(&mut self) {
        if let Some((origin, length)) = self.lent.take() {
            let mut bytes = Vec::new();
            self.error = origin.borrow().read(length, &mut bytes).err();
            self.vanished += (length - bytes.len()) as u64;
            if !bytes.is_empty() {
                self.push(&bytes, Some(Framing::Stream));
            }
        }
    }

    /// Forgets the records that have been written whole.
    fn forget_written(&mut self) {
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
        self.origin.iter_mut().for_each(|origin| origin.offset += done as i64);
        if self.bytes.is_empty() {
            self.origin = None;
            self.bytes.shrink_to(1 << 20);
        }
    }
}

/// Splices as much of `bytes` as is still at their `origin`, and copies the rest. Returns how much
/// the writer took.
fn transfer(writer: &Writer, bytes: &[u8], origin: Option<Origin>) -> usize {
    let mut done = 0;
    if let Some(origin) = origin {
        done = writer.write(&bytes[..origin.gone().min(bytes.len())]);
        done += writer.splice(origin.after(done), bytes.len() - done);
    }
    done + writer.write(&bytes[done..])
}
