//! Reads a fast input in such a way that stdout can splice it, and need not copy it.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::rc::Rc;

use super::supply::{Got, Transfer};
use crate::os::{self, BULK, Medium, OwnedOrigin, Upstream};

/// Spliced pages still belong to the file, so overwriting it would change what lies in a pipe.
/// Copying this much at the end pushes them out of any pipes before dripfeed exits.
const COPIED_TAIL: u64 = 8 << 20;
/// The most of a file that is offered at once, without being read.
const LONGEST_OFFER: u64 = 1 << 20;

pub struct Lender {
    file: Rc<File>,
    upstream: Rc<Upstream>,
    reads: bool,
    /// Of a pipe, the end of what has been offered. It must be taken out before more is.
    offered: i64,
    /// A pipe is duplicated into this one to be read, so that its own bytes stay where they are.
    mirror: Option<(PipeReader, PipeWriter)>,
    last_was_bulk: bool,
}

impl Lender {
    /// `None` if this input is better copied.
    pub fn new(file: &Rc<File>, medium: Medium, transfer: Transfer) -> Option<Lender> {
        let (upstream, mirror) = match (medium, transfer) {
            (_, Transfer::Copy) | (Medium::Socket | Medium::Device, _) => return None,
            (Medium::File, _) => {
                (Upstream::file(file.clone(), (&**file).stream_position().ok()? as i64), None)
            }
            (Medium::Pipe, Transfer::Lent) => (Upstream::pipe(file.clone()).ok()?, None),
            (Medium::Pipe, Transfer::ReadAndLent) => {
                let mirror = io::pipe().ok().filter(|(_, end)| os::widen_pipe(end.as_fd()))?;
                (Upstream::pipe(file.clone()).ok()?, Some(mirror))
            }
        };
        let (file, reads) = (file.clone(), transfer == Transfer::ReadAndLent);
        Some(Lender {
            file,
            upstream: upstream.into(),
            reads,
            offered: 0,
            mirror,
            last_was_bulk: true,
        })
    }

    /// `None` if the next bytes are to be read in the ordinary way.
    pub fn lend(&mut self, into: &mut [u8]) -> io::Result<Option<Got>> {
        let lent =
            if self.upstream.is_pipe() { self.lend_pipe(into) } else { self.lend_file(into) };
        Ok(lent?.map(|(offset, length)| {
            let origin = OwnedOrigin { upstream: self.upstream.clone(), offset };
            if self.reads { Got::ReadAndLent(length, origin) } else { Got::Lent(length, origin) }
        }))
    }

    fn lend_file(&mut self, into: &mut [u8]) -> io::Result<Option<(i64, usize)>> {
        let mut file = &*self.file;
        let offset = file.stream_position()?;
        let before_tail = file.metadata()?.len().saturating_sub(offset + COPIED_TAIL);
        let length = match before_tail.min(LONGEST_OFFER) as usize {
            0 => 0,
            _ if self.reads => file.read(into)?,
            length => file.seek(SeekFrom::Current(length as i64)).map(|_| length)?,
        };
        Ok((length > 0).then_some((offset as i64, length)))
    }

    fn lend_pipe(&mut self, into: &mut [u8]) -> io::Result<Option<(i64, usize)>> {
        self.upstream.skip_to(self.offered);
        // A trickle is copied, since each splice takes up a whole page of the output pipe.
        let is_sure_to_be_bulk = self.last_was_bulk && self.mirror.is_some();
        let waiting =
            if is_sure_to_be_bulk { BULK } else { os::unread(self.file.as_fd()) as usize };
        let length = match &mut self.mirror {
            _ if waiting < BULK => 0,
            None => waiting,
            Some((reader, writer)) => {
                // If this fails, so will the ordinary read, which knows what to make of that.
                let length = os::tee(self.file.as_fd(), writer.as_fd(), into.len()).unwrap_or(0);
                reader.read_exact(&mut into[..length]).map(|()| length)?
            }
        };
        self.last_was_bulk = length >= BULK;
        self.offered += length as i64;
        Ok((length > 0).then_some((self.offered - length as i64, length)))
    }
}

impl Drop for Lender {
    /// What was read from the mirror must not be read again by whoever has the pipe next.
    fn drop(&mut self) {
        self.upstream.skip_to(self.offered);
    }
}
