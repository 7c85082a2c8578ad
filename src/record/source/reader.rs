//! Fills a buffer from the supply, without ever blocking.

use std::time::Duration;

use anyhow::{Result, bail};

use super::buffer::{Boundary, Buffer};
use super::recording::Recording;
use super::supply::{Got, Supply, Transfer, Unread};
use crate::os::{BULK, Medium, Ready, Waits};
use crate::record::records::{Framing, Records};
use crate::units::{Cost, Time};

pub const LONGEST_RECORD: usize = 256 << 20;

/// Small enough to stay in the processor's cache between the read and the write.
const READ_SIZE: usize = 128 * 1024;
/// What is spliced is read only to be counted, so fewer system calls matter more than the cache.
const LENT_READ_SIZE: usize = 512 * 1024;
/// A producer that was held up by a full pipe needs a moment to go on. That is not idleness.
const REFILL_GRACE: Duration = Duration::from_millis(2);
/// A wait this short found the input already there.
const NO_WAIT: Duration = Duration::from_micros(50);
/// How far a stop reads on, to complete a record.
const LONGEST_COMPLETION: usize = 256 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct ReaderOptions {
    pub framing: Framing,
    pub repeat: bool,
    pub transfer: Transfer,
    /// Each FILE is text that stands alone, as for jobs: its end ends a record, and it is refused
    /// if its lines cannot be found. Otherwise files are joined as `cat` joins them.
    pub separates_files: bool,
    /// Records become jobs, so even the last line of the last file is given a newline.
    pub for_jobs: bool,
    /// `fill` stops at each `Boundary`, and does not go past it until it is called again.
    pub stops_at_boundaries: bool,
    /// Lines were assumed, not asked for.
    pub doubts_framing: bool,
}

pub struct Reader {
    supply: Box<dyn Supply>,
    options: ReaderOptions,
    buffer: Buffer,
    recording: Option<Recording>,
    boundary: Option<Boundary>,
    passes: u64,
    pass_has_data: bool,
    at_file_start: bool,
    last_was_bulk: bool,
    is_widened: bool,
    /// The pipe was seen to be closed before any stop, so its last record was not cut short by one.
    has_closed: bool,
    idle_since: Option<Time>,
    flowing_since: Time,
    /// The start of a record whose end never came.
    fragment: usize,
    unread: Unread,
    notice: Option<String>,
}

impl Reader {
    pub fn new(supply: Box<dyn Supply>, options: ReaderOptions) -> Reader {
        let needs_file_ends = options.stops_at_boundaries
            || options.separates_files && matches!(options.framing, Framing::Chunk(_));
        let rereads = supply.size().is_some_and(|size| size >= READ_SIZE as u64 || needs_file_ends);
        Reader {
            recording: (options.repeat && !rereads).then(Recording::new),
            buffer: Buffer::new(options.framing),
            supply,
            options,
            boundary: None,
            passes: 0,
            pass_has_data: false,
            at_file_start: true,
            last_was_bulk: false,
            is_widened: false,
            has_closed: false,
            idle_since: None,
            flowing_since: Time::START,
            fragment: 0,
            unread: Unread::Nothing,
            notice: None,
        }
    }

    /// The whole records that have been read, and not yet consumed.
    #[inline]
    pub fn records(&self) -> Records<'_> {
        self.buffer.records()
    }

    #[inline]
    pub fn consume(&mut self, front: Cost) {
        self.buffer.consume(front);
    }

    /// What follows `records`, if it is not more of the same file.
    pub fn boundary(&self) -> Option<Boundary> {
        self.boundary
    }

    pub fn has_ended(&self) -> bool {
        self.boundary == Some(Boundary::End)
    }

    /// How often the whole input has been read, under `--repeat`.
    pub fn passes(&self) -> u64 {
        self.passes
    }

    /// The file that is being read, or is about to be.
    pub fn file_name(&self) -> String {
        self.supply.name()
    }

    /// Since when input has been there whenever it was wanted.
    pub fn flowing_since(&self) -> Time {
        self.flowing_since
    }

    /// Whether the next `fill` has to wait for the producer.
    pub fn is_idle(&self) -> bool {
        // After a small read from a pipe, trying again before a poll is mostly in vain. But jobs
        // are worth the try, since a batch takes all that has arrived.
        let is_drained = !self.last_was_bulk
            && !self.options.for_jobs
            && self.supply.medium().is_some_and(|medium| medium != Medium::File);
        self.idle_since.is_some() || is_drained
    }

    /// Call this only if `fill` is to be called next.
    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if self.is_idle() { self.supply.waits(waits) } else { waits.until(now) }
    }

    /// While no more input is wanted, this stands in for `waits`, and `note_close` for `fill`.
    pub fn waits_for_close<'a>(&'a self, waits: &mut Waits<'a>) {
        if self.awaits_close() {
            self.supply.waits_for_close(waits);
        }
    }

    pub fn note_close(&mut self, ready: &Ready) {
        self.has_closed |= self.awaits_close() && self.supply.has_closed(ready);
    }

    /// Notes that more input is wanted from now on, so that any wait for it counts as idleness.
    pub fn expect_more(&mut self, now: Time) {
        if self.is_idle() {
            self.idle_since.get_or_insert(now);
        }
    }

    /// Reads once, and adds to `records`. After an error the input has ended.
    pub fn fill(&mut self, now: Time, ready: &Ready) -> Result<()> {
        let is_known_ready = self.idle_since.is_some() && self.supply.is_ready(ready);
        if self.has_ended() || self.idle_since.is_some() && !is_known_ready {
            return Ok(());
        }
        let grace = if self.last_was_bulk { REFILL_GRACE } else { NO_WAIT };
        let Some(length) = self.read(is_known_ready).inspect_err(|_| self.end_after_error())?
        else {
            self.idle_since.get_or_insert(now);
            return Ok(());
        };
        self.last_was_bulk = length >= BULK;
        if self.idle_since.take().is_some_and(|since| now - since >= grace) {
            self.flowing_since = now;
        }
        Ok(())
    }

    /// The flow is fast, so a producer is given more room to run ahead, and copies are avoided.
    pub fn widen(&mut self) {
        if !self.has_ended() && self.supply.medium().is_some() && !self.is_widened {
            self.is_widened = true;
            self.supply.speed_up(self.options.transfer);
        }
    }

    /// Ends the input early. A partly read record is completed if its end has arrived, and is
    /// otherwise left unread in its file, or failing that left out as a `fragment`.
    pub fn stop(&mut self) {
        if self.has_ended() {
            return;
        }
        self.buffer.read_lent();
        self.supply.slow_down();
        // A byte at a time, so as to take nothing from the record after it.
        while (1..LONGEST_COMPLETION).contains(&self.buffer.partial()) {
            // A pipe that closes only now may have had its writer interrupted too.
            let is_true_end = self.has_closed || self.supply.medium() == Some(Medium::File);
            match self.supply.read(self.buffer.spare(1), false) {
                Ok(Got::Bytes(length)) => drop(self.buffer.commit(length)),
                Ok(Got::FileEnd) if is_true_end && self.options.separates_files => {
                    self.buffer.terminate();
                }
                Ok(Got::FileEnd) if is_true_end && self.supply.unread() == Unread::Nothing => {
                    self.buffer.accept_partial()
                }
                _ => break,
            }
        }
        if self.buffer.partial() > 0 && self.supply.put_back(self.buffer.partial()) {
            self.buffer.discard_partial();
        }
        self.cut_off();
    }

    /// The bytes of a record that an early end cut short.
    pub fn fragment(&self) -> u64 {
        self.fragment as u64
    }

    /// After an early end: the file, and the offset in it of the first byte that is in no record.
    pub fn stopped_at(&self) -> Option<(String, u64)> {
        Some((self.supply.name(), self.supply.offset()?.checked_sub(self.fragment())?))
    }

    /// What an early end left to read.
    pub fn unread(&self) -> Unread {
        self.unread
    }

    pub fn take_notice(&mut self) -> Option<String> {
        self.notice.take()
    }

    fn awaits_close(&self) -> bool {
        self.buffer.partial() > 0 && !self.has_closed && self.supply.medium() == Some(Medium::Pipe)
    }

    fn end_after_error(&mut self) {
        self.supply.slow_down();
        if self.at_file_start {
            // The last line of the file before is whole, with or without a newline.
            self.buffer.accept_partial();
        }
        self.cut_off();
    }

    fn cut_off(&mut self) {
        self.fragment = self.buffer.discard_partial();
        self.unread = self.supply.unread();
        self.boundary = Some(Boundary::End);
    }

    /// How many bytes were added, or `None` if none have arrived.
    fn read(&mut self, mut is_known_ready: bool) -> Result<Option<usize>> {
        let whole_before = self.records().cost;
        let is_lent = self.is_widened && self.options.transfer == Transfer::ReadAndLent;
        let most = if is_lent { LENT_READ_SIZE } else { READ_SIZE };
        self.boundary = None;
        while self.boundary.is_none() && self.records().cost == whole_before {
            let size = most.min(LONGEST_RECORD + 1 - self.buffer.partial());
            let spare = self.buffer.spare(size);
            let got = match &mut self.recording {
                Some(recording) if recording.is_playing => recording.play(spare)?,
                _ => self.supply.read(spare, std::mem::take(&mut is_known_ready))?,
            };
            match got {
                Got::Nothing => return Ok(None),
                Got::Bytes(length) => return self.accept(length).map(|()| Some(length)),
                Got::ReadAndLent(length, origin) => {
                    self.accept(length)?;
                    self.buffer.note_origin(&origin, length);
                    return Ok(Some(length));
                }
                Got::Lent(length, origin) => {
                    self.buffer.offer_lent(&origin, length);
                    return Ok(Some(length));
                }
                Got::FileEnd => self.end_file()?,
                Got::End if self.options.repeat && self.pass_has_data => self.start_again()?,
                Got::End => {
                    self.buffer.accept_partial();
                    self.boundary = Some(Boundary::End);
                }
            }
        }
        Ok(Some(0))
    }

    fn accept(&mut self, length: usize) -> Result<()> {
        let is_lines = self.buffer.framing() == Framing::LINES;
        if std::mem::take(&mut self.at_file_start) && is_lines {
            let start = &self.buffer.spare(length)[..length.min(8192)];
            let notice = inspect_start(start, &self.supply.name(), &mut self.options)?;
            self.notice = self.notice.take().or(notice);
        }
        self.pass_has_data = true;
        keep(&mut self.recording, self.buffer.commit(length))?;
        if self.buffer.partial() > LONGEST_RECORD {
            bail!(
                "{} has a record of over 256 MiB; pace it as bytes, with a rate like 10MB/s, or cut it with --chunk",
                self.supply.name()
            );
        }
        Ok(())
    }

    fn end_file(&mut self) -> Result<()> {
        (self.at_file_start, self.is_widened, self.has_closed) = (true, false, false);
        let ReaderOptions { separates_files, for_jobs, repeat, .. } = self.options;
        let is_last = !repeat && self.supply.unread() == Unread::Nothing;
        if separates_files && (for_jobs || !is_last) {
            keep(&mut self.recording, self.buffer.terminate())?;
        }
        if self.options.stops_at_boundaries && self.buffer.partial() == 0 {
            self.boundary = Some(Boundary::File);
        }
        Ok(())
    }

    fn start_again(&mut self) -> Result<()> {
        keep(&mut self.recording, self.buffer.terminate())?;
        (self.pass_has_data, self.passes) = (false, self.passes + 1);
        self.boundary = self.options.stops_at_boundaries.then_some(Boundary::Pass);
        // Passes that are played together have no boundary between them.
        let read_size = if self.options.stops_at_boundaries { 0 } else { READ_SIZE };
        match &mut self.recording {
            Some(recording) => recording.rewind(self.buffer.framing(), read_size)?,
            None => self.supply.rewind(),
        }
        Ok(())
    }
}

fn keep(recording: &mut Option<Recording>, bytes: &[u8]) -> Result<()> {
    match recording {
        Some(recording) if !recording.is_playing => recording.record(bytes),
        _ => Ok(()),
    }
}

/// Refuses a file whose lines cannot be found, and gives a notice if it seems not to be lines.
fn inspect_start(start: &[u8], name: &str, options: &mut ReaderOptions) -> Result<Option<String>> {
    if options.separates_files {
        if matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            bail!("{name} is UTF-16; convert it first with `iconv -f UTF-16 -t UTF-8`");
        }
        if !start.contains(&b'\n') && start[..start.len() - 1].contains(&b'\r') {
            bail!("the lines of {name} end in CR alone; convert it first with `tr '\\r' '\\n'`");
        }
    }
    let is_doubtful = std::mem::take(&mut options.doubts_framing) && start.contains(&0);
    Ok(is_doubtful.then(|| {
        format!(
            "{name} has NUL bytes, but the rate counts lines; use -0 for NUL-ended records, or a byte rate like 1MB/s"
        )
    }))
}
