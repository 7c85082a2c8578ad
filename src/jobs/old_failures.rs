//! What earlier runs left in the `--failed` file, under `--resume`.
//!
//! A run only appends to the file, so that a crash loses nothing. At its end, the old records that
//! have since succeeded, or are listed again, are taken out. Other runs may be appending to the file
//! and pruning it too, so records are counted by content, and never known by their place.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::journal::fingerprint;
use crate::output::FileLock;
use crate::record::{Content, Csv, Following, Framing, Header, Records};
use crate::{os, text};

/// A number for each record, by fingerprint.
type Counts = HashMap<u128, u64>;

pub struct OldFailures {
    path: PathBuf,
    /// The file as it was at the start, when it was not yet known how it divides into records.
    original: SpooledTempFile,
    division: Division,
    /// How often each record has succeeded in this run. One that was only skipped has 0.
    successes: Counts,
}

/// How the file divides into records, as learnt from the input.
enum Division {
    Unknown,
    Plain(Framing),
    Csv(Header),
    /// `--multiline`, with the fingerprint of each event's first line.
    Events(HashSet<u128>),
}

impl OldFailures {
    /// `None` if there are none, or the file is not one that may be rewritten.
    pub fn note(path: &Path, has_events: bool) -> Result<Option<OldFailures>> {
        let Some(1..) = own_file_length(path) else { return Ok(None) };
        let mut original = tempfile::spooled_tempfile(8 << 20);
        let copied = File::options().read(true).write(true).open(path).and_then(|file| {
            let _lock = FileLock::wait_for(&file);
            io::copy(&mut &file, &mut original)
        });
        copied.with_context(|| format!("cannot copy {} to TMPDIR", text::path(path)))?;
        let division =
            if has_events { Division::Events(HashSet::new()) } else { Division::Unknown };
        Ok(Some(OldFailures {
            path: path.to_owned(),
            original,
            division,
            successes: Counts::new(),
        }))
    }

    pub fn note_header(&mut self, header: &Header) {
        self.division = Division::Csv(header.clone());
    }

    pub fn note_record(&mut self, record: Records) {
        match &mut self.division {
            Division::Unknown => self.division = Division::Plain(record.framing),
            Division::Events(starts) => {
                starts.extend(
                    lines(record.bytes()).next().map(|line| fingerprint(line.text(), None)),
                );
            }
            Division::Plain(_) | Division::Csv(_) => {}
        }
    }

    pub fn note_skipped(&mut self, entry: u128) {
        self.successes.entry(entry).or_default();
    }

    pub fn note_successes(&mut self, entries: &[u128]) {
        entries.iter().for_each(|&entry| *self.successes.entry(entry).or_default() += 1);
    }

    /// `is_complete` says that every record of the input has succeeded or been listed again.
    pub fn prune(mut self, is_complete: bool) -> Result<()> {
        let pruned = self.rewrite(is_complete);
        pruned.with_context(|| format!("cannot bring {} up to date", text::path(&self.path)))
    }

    /// The file is changed in place, since another run may have it open to append.
    fn rewrite(&mut self, is_complete: bool) -> io::Result<()> {
        let old = self.division.count(&mut self.original)?;
        let file = File::options().read(true).write(true).open(&self.path)?;
        let mut kept = BufWriter::new(File::options().write(true).open(&self.path)?);
        let _lock = FileLock::wait_for(&file);
        let mut surplus = self.division.count(&file)?;
        surplus.retain(|entry, count| {
            let old = old.get(entry).copied().unwrap_or(0);
            let (new, successes) = (count.saturating_sub(old), self.successes.get(entry));
            // After an early stop, a record that was skipped may have an unread twin that still fails.
            let wanted = match is_complete && (new > 0 || successes.is_some()) {
                true => new,
                false => new.max(old.saturating_sub(successes.copied().unwrap_or(0))),
            };
            *count = count.saturating_sub(wanted);
            *count > 0
        });
        if surplus.is_empty() {
            return Ok(());
        }
        self.division.each_part(&file, |bytes, entry| {
            match entry.and_then(|entry| surplus.get_mut(&entry)) {
                Some(count @ 1..) => *count -= 1,
                _ => kept.write_all(bytes)?,
            }
            Ok(())
        })?;
        file.set_len(kept.stream_position()?)
    }
}

impl Division {
    fn count(&self, file: impl Read + Seek) -> io::Result<Counts> {
        let mut counts = Counts::new();
        self.each_part(file, |_, entry| {
            entry.into_iter().for_each(|entry| *counts.entry(entry).or_default() += 1);
            Ok(())
        })?;
        Ok(counts)
    }

    /// Visits each record with its fingerprint. A header, and whatever cannot be read, has none.
    fn each_part(
        &self,
        mut file: impl Read + Seek,
        mut visit: impl FnMut(&[u8], Option<u128>) -> io::Result<()>,
    ) -> io::Result<()> {
        file.rewind()?;
        let (mut file, mut bytes) = (BufReader::new(file), Vec::new());
        let header = if let Division::Csv(header) = self { Some(header) } else { None };
        let mut visit = |part: Records| {
            visit(part.bytes(), (part.cost.records > 0).then(|| fingerprint(part.text(), header)))
        };
        match self {
            Division::Unknown => Ok(()),
            Division::Plain(framing) => loop {
                // One record at a time, since each may be as large as the budget of memory.
                bytes.clear();
                match *framing {
                    Framing::Chunk(size) => {
                        file.by_ref().take(size as u64).read_to_end(&mut bytes)?
                    }
                    _ => file.read_until(framing.terminator().unwrap_or(b'\n'), &mut bytes)?,
                };
                if bytes.is_empty() {
                    return Ok(());
                }
                visit(Records::new(&bytes, 1, *framing))?;
            },
            Division::Csv(header) => {
                file.read_to_end(&mut bytes)?;
                split_rows(&bytes, header.dialect().separator).into_iter().try_for_each(visit)
            }
            Division::Events(starts) => {
                file.read_to_end(&mut bytes)?;
                split_events(&bytes, starts).try_for_each(visit)
            }
        }
    }
}

/// The length of a regular file that is not also stderr, as `/dev/stderr` may be.
pub fn own_file_length(path: &Path) -> Option<u64> {
    let stat = rustix::fs::stat(path).ok()?;
    let stderr = rustix::fs::fstat(std::io::stderr());
    let is_stderr = stderr.is_ok_and(|stderr| os::is_same_file(&stat, &stderr));
    (os::Medium::of(&stat) == os::Medium::File && !is_stderr).then_some(stat.st_size as u64)
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = Records<'_>> {
    Records::counted(bytes, Framing::LINES).records()
}

fn split_events<'a>(
    mut rest: &'a [u8],
    starts: &HashSet<u128>,
) -> impl Iterator<Item = Records<'a>> {
    let mut lengths: Vec<usize> = Vec::new();
    for line in lines(rest) {
        match lengths.last_mut() {
            Some(length) if !starts.contains(&fingerprint(line.text(), None)) => {
                *length += line.bytes().len()
            }
            _ => lengths.push(line.bytes().len()),
        }
    }
    let events = lengths.into_iter().filter_map(move |length| rest.split_off(..length));
    events.map(|event| Records::new(event, 1, Framing::Grouped))
}

fn split_rows(mut rest: &[u8], separator: u8) -> Vec<Records<'_>> {
    let (mut csv, mut parts) = (Csv::new(Some(separator), None), Vec::new());
    while let Ok(Some(stretch)) = csv.next(rest, Following::FileEnd) {
        let (bytes, after) = rest.split_at(stretch.lines.bytes as usize);
        match stretch.content {
            Content::Records => parts.extend(lines(bytes)),
            Content::Group => parts.push(Records::new(bytes, 1, Framing::Grouped)),
            _ => parts.push(Records::new(bytes, 0, Framing::Stream)),
        }
        rest = after;
    }
    parts.push(Records::new(rest, 0, Framing::Stream));
    parts
}
