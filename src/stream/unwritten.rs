//! Output that has been sent but not yet written, and where its records begin and end.
//!
//! A stop takes back the records that have not begun to go out, so their bounds must be known.

use std::collections::VecDeque;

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
}

impl Unwritten {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.written
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8], framing: Option<Framing>) {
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
        let (bytes, done) = (records.bytes(), writer.write(records.bytes()));
        if done < bytes.len() {
            let start = records.framing.start_of_record(bytes, done);
            self.push(&bytes[start..], Some(records.framing));
            self.written = done - start;
        }
    }

    pub fn write(&mut self, writer: &Writer) {
        self.written += writer.write(&self.bytes[self.written..]);
        if self.written >= self.len() {
            self.forget_written();
        }
    }

    /// Takes back the records that have not begun to go out. Text of dripfeed's own stays.
    pub fn recall(&mut self) -> Vec<Unfinished> {
        self.forget_written();
        let Unwritten { bytes, written, pieces } = std::mem::take(self);
        let (mut recalled, mut rest) = (Vec::new(), &bytes[..]);
        for (index, Piece { length, framing }) in pieces.into_iter().enumerate() {
            let (piece, after) = rest.split_at(length);
            rest = after;
            let has_begun = index == 0 && written > 0;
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
        self.written = written;
        recalled
    }

    /// Gives up on the record that has begun to go out, if there is one. Call `recall` first.
    pub fn abandon(&mut self) -> Option<Unfinished> {
        self.forget_written();
        let Unwritten { bytes, pieces, .. } = std::mem::take(self);
        let Piece { length, framing } = pieces.front()?;
        let records = Records::counted(&bytes[..*length], (*framing)?).to_owned();
        Some(Unfinished { records, is_torn: true })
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
        if self.bytes.is_empty() {
            self.bytes.shrink_to(1 << 20);
        }
    }
}
