//! Fills the buffer from the files, without ever blocking.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Result, bail};

use super::buffer::Buffer;
use super::files::{Files, Got};
use super::recording::Recording;
use crate::os::{self, BULK, Medium};
use crate::record::records::Framing;
use crate::units::Time;

pub const LONGEST_RECORD: usize = 256 << 20;

/// A producer that was held up by a full pipe needs a moment to go on. That is not idleness.
const REFILL_GRACE: Duration = Duration::from_millis(2);
/// A wait this short found the input already there.
const NO_WAIT: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub read_size: usize,
    pub repeat: bool,
    /// Records become jobs, so a file's end ends one.
    pub for_jobs: bool,
    pub may_splice: bool,
    /// Lines were assumed, not asked for.
    pub doubts_framing: bool,
}

pub struct Reader {
    files: Files,
    options: Options,
    tape: Option<Recording>,
    pass_has_data: bool,
    at_file_start: bool,
    last_was_bulk: bool,
    has_widened: bool,
    idle_since: Option<Time>,
    pub notice: Option<String>,
}

impl Reader {
    pub fn new(files: Files, framing: Framing, options: Options) -> Reader {
        let rereads = files.size().is_some_and(|size| {
            size >= options.read_size as u64
                || options.for_jobs && matches!(framing, Framing::Chunk(_))
        });
        Reader {
            tape: (options.repeat && !rereads).then(Recording::new),
            files,
            options,
            pass_has_data: false,
            at_file_start: true,
            last_was_bulk: false,
            has_widened: false,
            idle_since: None,
            notice: None,
        }
    }

    /// Whether to wait before the next `fill`. After a small read, trying first would be in vain.
    pub fn should_wait(&mut self, now: Time) -> bool {
        if !self.last_was_bulk
            && self.files.current().is_some_and(|(_, medium)| medium != Medium::File)
        {
            self.idle_since.get_or_insert(now);
        }
        self.idle_since.is_some()
    }

    pub fn awaited(&self) -> Option<BorrowedFd<'_>> {
        self.idle_since.and(self.files.current()).map(|(file, _)| file.as_fd())
    }

    /// Reads once into a buffer that has no whole record. True if this ends a spell of idle input.
    pub fn fill(&mut self, buffer: &mut Buffer, now: Time, known_ready: bool) -> Result<bool> {
        if self.idle_since.is_some() && !known_ready {
            return Ok(false);
        }
        let grace = if self.last_was_bulk { REFILL_GRACE } else { NO_WAIT };
        let length = match self.offer_pipe(buffer) {
            None => self.read(buffer, known_ready)?,
            offered => offered,
        };
        let Some(length) = length else {
            self.idle_since.get_or_insert(now);
            return Ok(false);
        };
        self.last_was_bulk = length >= BULK;
        Ok(self.idle_since.take().is_some_and(|since| now - since >= grace))
    }

    /// Gives a fast producer more room to run ahead.
    pub fn widen(&mut self) {
        if let Some((pipe, Medium::Pipe)) = self.files.current().filter(|_| !self.has_widened) {
            os::widen_pipe(pipe.as_fd());
            self.has_widened = true;
        }
    }

    /// Completes a partly read record if its end has arrived, and ends the input.
    pub fn stop(&mut self, buffer: &mut Buffer) {
        buffer.leave_pipe();
        // A byte at a time, so as to take nothing from the record after it.
        while (1..1 << 18).contains(&buffer.partial())
            && let Ok(Got::Bytes(length)) = self.files.read(buffer.spare(1), false)
        {
            buffer.commit(length);
        }
        if self.options.for_jobs {
            buffer.terminate();
        }
        buffer.finish();
    }

    /// Small amounts are copied: each splice takes up a whole slot of the output pipe.
    fn offer_pipe(&self, buffer: &mut Buffer) -> Option<usize> {
        let may_splice = self.options.may_splice && self.has_widened;
        let (pipe, _) =
            self.files.current().filter(|&(_, medium)| may_splice && medium == Medium::Pipe)?;
        let waiting = Some(os::unread(pipe.as_fd())).filter(|&waiting| waiting >= BULK as u64)?;
        buffer.point_at(pipe.clone(), waiting);
        Some(waiting as usize)
    }

    /// How many bytes were added, or `None` if none have arrived.
    fn read(&mut self, buffer: &mut Buffer, mut known_ready: bool) -> Result<Option<usize>> {
        while !buffer.ended && buffer.run().is_empty() {
            let partial = buffer.partial();
            let spare = buffer.spare(self.options.read_size.min(LONGEST_RECORD + 1 - partial));
            let got = match &mut self.tape {
                Some(tape) if tape.is_playing => tape.play(spare)?,
                _ => self.files.read(spare, std::mem::take(&mut known_ready))?,
            };
            match got {
                Got::Nothing => return Ok(None),
                Got::Bytes(length) => return self.accept(buffer, length).map(|()| Some(length)),
                Got::FileEnd => {
                    (self.at_file_start, self.has_widened) = (true, false);
                    if self.options.for_jobs {
                        self.keep(buffer.terminate())?;
                    }
                }
                Got::End if self.options.repeat && self.pass_has_data => {
                    self.start_again(buffer)?
                }
                Got::End => buffer.finish(),
            }
        }
        Ok(Some(0))
    }

    fn accept(&mut self, buffer: &mut Buffer, length: usize) -> Result<()> {
        let is_lines = buffer.framing() == Framing::LINES;
        let added = buffer.commit(length);
        self.pass_has_data = true;
        if std::mem::take(&mut self.at_file_start) && is_lines {
            self.inspect_start(added)?;
        }
        self.keep(added)?;
        if buffer.partial() > LONGEST_RECORD {
            bail!(
                "{} has a record of over 256 MiB; pace it as bytes, with a rate like 10MB/s, or cut it with --chunk",
                self.files.name()
            );
        }
        Ok(())
    }

    fn inspect_start(&mut self, start: &[u8]) -> Result<()> {
        let name = self.files.name();
        if self.options.for_jobs && matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            bail!("{name} is UTF-16; convert it first with `iconv -f UTF-16 -t UTF-8`");
        }
        let start = &start[..start.len().min(8192)];
        if self.options.for_jobs
            && !start.contains(&b'\n')
            && start[..start.len() - 1].contains(&b'\r')
        {
            bail!("the lines of {name} end in CR alone; convert it first with `tr '\\r' '\\n'`");
        }
        if std::mem::take(&mut self.options.doubts_framing) && start.contains(&0) {
            self.notice = Some(format!(
                "{name} has NUL bytes, but the rate counts lines; use -0 for NUL-ended records, or a byte rate like 1MB/s"
            ));
        }
        Ok(())
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<()> {
        self.tape.as_mut().filter(|tape| !tape.is_playing).map_or(Ok(()), |tape| tape.record(bytes))
    }

    fn start_again(&mut self, buffer: &mut Buffer) -> Result<()> {
        self.keep(buffer.terminate())?;
        self.pass_has_data = false;
        buffer.passes += 1;
        match &mut self.tape {
            Some(tape) => tape.rewind(buffer.framing(), self.options.read_size)?,
            None => self.files.rewind(),
        }
        Ok(())
    }
}
