//! Reads the input into the buffer, file after file and pass after pass, without ever blocking.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::decoding::Decoder;
use super::recording::Recording;
use super::{Got, READ_SIZE, Supply, Unread};
use crate::notice;
use crate::os::{BULK, Medium, Ready, Waits};
use crate::record::buffer::Buffer;
use crate::record::json;
use crate::record::records::Framing;
use crate::units::Time;

pub const LONGEST_RECORD: usize = 256 << 20;

/// Each read ends a write, and each write to a pipe wakes its reader. For a heavy flow into a pipe
/// that costs more than a miss of the cache.
const LONG_READ_SIZE: usize = 512 * 1024;
/// A producer that was held up by a full pipe needs a moment to go on. That is not idleness.
const REFILL_GRACE: Duration = Duration::from_millis(2);
/// A wait this short found the input already there.
const NO_WAIT: Duration = Duration::from_micros(50);
/// How far a stop reads on, to complete a record.
const LONGEST_COMPLETION: usize = 256 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    pub framing: Framing,
    pub repeat: bool,
    /// Each FILE is text that stands alone, as for jobs: its end ends a record, and UTF-16 and
    /// CR line ends are converted. Otherwise files are joined as `cat` joins them.
    pub separates_files: bool,
    /// Records become jobs: they are numbered and offered one at a time, blank lines are left out,
    /// and even the last line of the last file is given a newline.
    pub for_jobs: bool,
    /// Lines were assumed, not asked for, so input that looks binary gets a notice.
    pub assumes_lines: bool,
    /// Stamps must be read in the lines, so a file that would need converting is refused.
    pub is_replay: bool,
    pub is_jsonl: bool,
}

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

pub struct Source {
    pub supply: Box<dyn Supply>,
    pub options: ReadOptions,
    /// Whether a read stops at the end of each FILE, for those who must know where it is.
    stops_at_file_ends: bool,
    recording: Option<Recording>,
    /// Set while a file is being converted. Its offsets then say nothing about the buffer.
    decoder: Option<Decoder>,
    /// Where the last `fill` stopped, if not within a file.
    pub boundary: Option<Boundary>,
    /// How often the whole input has been read, under `--repeat`.
    pub passes: u64,
    read_size: usize,
    at_file_start: bool,
    last_was_bulk: bool,
    /// The pipe was seen to be closed before any stop, so its last record was not cut short by one.
    has_closed: bool,
    idle_since: Option<Time>,
    /// Since when input has been there whenever it was wanted.
    pub flowing_since: Time,
    /// After an early end: the length of a record whose end never came, and what was left to read.
    pub fragment: u64,
    pub unread: Unread,
}

impl Source {
    pub fn new(supply: Box<dyn Supply>, options: ReadOptions, stops_at_file_ends: bool) -> Source {
        let needs_file_ends = stops_at_file_ends
            || options.separates_files && matches!(options.framing, Framing::Chunk(_));
        let rereads = supply.size().is_some_and(|size| size >= READ_SIZE as u64 || needs_file_ends);
        Source {
            recording: (options.repeat && !rereads).then(Recording::new),
            read_size: supply.read_size(),
            supply,
            options,
            stops_at_file_ends,
            decoder: None,
            boundary: None,
            passes: 0,
            at_file_start: true,
            last_was_bulk: false,
            has_closed: false,
            idle_since: None,
            flowing_since: Time::START,
            fragment: 0,
            unread: Unread::Nothing,
        }
    }

    /// Reads once, if there is anything to read. After an error the input has ended.
    pub fn fill(&mut self, buffer: &mut Buffer, now: Time, ready: &Ready) -> Result<()> {
        let is_known_ready = self.idle_since.is_some() && self.supply.is_ready(ready);
        if self.has_ended() || self.idle_since.is_some() && !is_known_ready {
            return Ok(());
        }
        let grace = if self.last_was_bulk { REFILL_GRACE } else { NO_WAIT };
        let read = self.read(buffer, is_known_ready).inspect_err(|_| {
            if self.at_file_start {
                // The last line of the file before is whole, with or without a newline.
                buffer.accept_partial();
            }
            self.end_early(buffer.partial());
        });
        let Some(length) = read? else {
            self.idle_since.get_or_insert(now);
            return Ok(());
        };
        self.last_was_bulk = length >= BULK;
        if self.idle_since.take().is_some_and(|since| now - since >= grace) {
            self.flowing_since = now;
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.boundary == Some(Boundary::End)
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

    /// Notes that more input is wanted from now on, so that any wait for it counts as idleness.
    pub fn expect_more(&mut self, now: Time) {
        if self.is_idle() {
            self.idle_since.get_or_insert(now);
        }
    }

    /// Wakes the loop when `fill` has something to read.
    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if self.is_idle() { self.supply.waits(now, waits) } else { waits.until(now) }
    }

    /// While no more input is wanted, this stands in for `waits`, and `note_close` for `fill`.
    pub fn waits_for_close<'a>(&'a self, buffer: &Buffer, waits: &mut Waits<'a>) {
        if self.awaits_close(buffer) {
            self.supply.waits_for_close(waits);
        }
    }

    pub fn note_close(&mut self, buffer: &Buffer, ready: &Ready) {
        self.has_closed |= self.awaits_close(buffer) && self.supply.has_closed(ready);
    }

    pub fn lengthen_reads(&mut self) {
        self.read_size = LONG_READ_SIZE;
    }

    /// Ends the input early. A partly read record is completed if its end has arrived, and is
    /// otherwise left unread in its file, or failing that left out as a `fragment`.
    pub fn stop(&mut self, buffer: &mut Buffer) {
        if self.has_ended() {
            return;
        }
        // A byte at a time, so as to take nothing from the record after it.
        while self.decoder.is_none() && (1..LONGEST_COMPLETION).contains(&buffer.partial()) {
            // A pipe that closes only now may have had its writer interrupted too.
            let is_true_end = self.has_closed || self.supply.medium() == Some(Medium::File);
            match self.supply.read(buffer.spare(1), false) {
                Ok(Got::Bytes(length)) => drop(buffer.commit(length)),
                Ok(Got::FileEnd) if is_true_end && self.options.separates_files => {
                    buffer.terminate();
                }
                Ok(Got::FileEnd) if is_true_end && self.supply.unread() == Unread::Nothing => {
                    buffer.accept_partial()
                }
                _ => break,
            }
        }
        let is_put_back = buffer.partial() > 0
            && self.decoder.is_none()
            && self.supply.put_back(buffer.partial());
        self.end_early(if is_put_back { 0 } else { buffer.partial() });
    }

    /// After an early end: how far into its file the reading had come, if that is a regular one.
    pub fn offset(&self) -> Option<u64> {
        self.supply.offset().filter(|_| self.decoder.is_none())
    }

    fn awaits_close(&self, buffer: &Buffer) -> bool {
        buffer.partial() > 0
            && !self.has_closed
            && !self.has_ended()
            && self.supply.medium() == Some(Medium::Pipe)
    }

    fn end_early(&mut self, fragment: usize) {
        (self.fragment, self.unread) = (fragment as u64, self.supply.unread());
        self.boundary = Some(Boundary::End);
    }

    /// How many bytes were read, or `None` if none have arrived.
    fn read(&mut self, buffer: &mut Buffer, mut is_known_ready: bool) -> Result<Option<usize>> {
        let whole_before = buffer.records().cost;
        self.boundary = None;
        while self.boundary.is_none() && buffer.records().cost == whole_before {
            let spare = buffer.spare(self.read_size.min(LONGEST_RECORD + 1 - buffer.partial()));
            let got = match &mut self.recording {
                Some(recording) if recording.is_playing => recording.play(spare)?,
                _ => self.supply.read(spare, std::mem::take(&mut is_known_ready))?,
            };
            match got {
                Got::Nothing => return Ok(None),
                Got::Bytes(length) => {
                    if std::mem::take(&mut self.at_file_start) {
                        self.check_start_of_file(&spare[..length.min(8192)])?;
                    }
                    match self.decoder {
                        Some(_) => {
                            let raw = spare[..length].to_vec();
                            self.commit_decoded(buffer, &raw)?
                        }
                        None => self.commit(buffer, length)?,
                    }
                    return Ok(Some(length));
                }
                Got::FileEnd => self.end_file(buffer)?,
                Got::End if self.options.repeat => self.start_again(buffer)?,
                Got::End => {
                    buffer.accept_partial();
                    self.boundary = Some(Boundary::End);
                }
            }
        }
        Ok(Some(0))
    }

    fn commit(&mut self, buffer: &mut Buffer, length: usize) -> Result<()> {
        self.record_for_repeat(buffer.commit(length))?;
        ensure!(
            buffer.partial() <= LONGEST_RECORD,
            "{} has a record of over 256 MiB; pace it as bytes, with a rate like 10MB/s, or cut it with --chunk",
            self.supply.name()
        );
        Ok(())
    }

    /// Adds what the decoder makes of `raw`, which is empty at the end of the file.
    fn commit_decoded(&mut self, buffer: &mut Buffer, raw: &[u8]) -> Result<()> {
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        let decoded = decoder.decode(raw);
        let decoded = decoded.with_context(|| format!("cannot read {}", self.supply.name()))?;
        let mut rest = &decoded[..];
        while !rest.is_empty() {
            let spare = buffer.spare(rest.len());
            let (front, after) = rest.split_at(spare.len());
            spare.copy_from_slice(front);
            self.commit(buffer, front.len())?;
            rest = after;
        }
        Ok(())
    }

    fn end_file(&mut self, buffer: &mut Buffer) -> Result<()> {
        self.commit_decoded(buffer, &[])?;
        self.decoder = None;
        (self.at_file_start, self.has_closed) = (true, false);
        let ReadOptions { separates_files, for_jobs, repeat, .. } = self.options;
        let is_last = !repeat && self.supply.unread() == Unread::Nothing;
        if separates_files && (for_jobs || !is_last) {
            self.record_for_repeat(buffer.terminate())?;
        }
        if self.stops_at_file_ends && buffer.partial() == 0 {
            self.boundary = Some(Boundary::File);
        }
        Ok(())
    }

    fn start_again(&mut self, buffer: &mut Buffer) -> Result<()> {
        self.record_for_repeat(buffer.terminate())?;
        (self.boundary, self.passes) = (Some(Boundary::Pass), self.passes + 1);
        // Passes that are played together have no boundary between them.
        let read_size = if self.stops_at_file_ends { 0 } else { READ_SIZE };
        match &mut self.recording {
            Some(recording) => recording.rewind(self.options.framing, read_size)?,
            None => self.supply.rewind(),
        }
        Ok(())
    }

    fn record_for_repeat(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.recording {
            Some(recording) if !recording.is_playing => recording.record(bytes),
            _ => Ok(()),
        }
    }

    /// Chooses how a file of lines is read, refuses one that cannot be, and gives a notice if it
    /// seems not to be lines.
    fn check_start_of_file(&mut self, start: &[u8]) -> Result<()> {
        if self.options.framing != Framing::LINES {
            return Ok(());
        }
        let name = self.supply.name();
        let ReadOptions { separates_files, is_replay, for_jobs, is_jsonl, .. } = self.options;
        if (separates_files || is_replay)
            && let Some(decoder) = Decoder::for_file(start)
        {
            ensure!(separates_files, "{name} {}", decoder.cause_and_cure());
            self.decoder = Some(decoder);
            return Ok(());
        }
        ensure!(
            !(for_jobs && is_jsonl && json::opens_an_array(start)),
            "{name} is one JSON array, not a value on each line; convert it first with `jq -c '.[]'`"
        );
        if self.options.assumes_lines && start.contains(&0) {
            notice::once(|| {
                format!(
                    "{name} has NUL bytes, but the rate counts lines; use -0 for NUL-ended records, or a byte rate like 1MB/s"
                )
            });
        }
        Ok(())
    }
}
