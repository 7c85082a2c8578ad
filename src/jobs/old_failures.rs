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
use crate::text;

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
struct Division {
    /// `None` until there has been a record.
    framing: Option<Framing>,
    /// Under `--multiline`, the fingerprint of each event's first line.
    event_starts: Option<HashSet<u128>>,
}

impl OldFailures {
    /// `file` is the one at `path`. `None` if it is empty.
    pub fn note(path: &Path, mut file: &File, has_events: bool) -> Result<Option<OldFailures>> {
        let (_lock, mut original) = (FileLock::wait_for(file), tempfile::spooled_tempfile(8 << 20));
        let length = io::copy(&mut file, &mut original)
            .with_context(|| format!("cannot copy {} to TMPDIR", text::path(path)))?;
        let division = Division { framing: None, event_starts: has_events.then(HashSet::new) };
        let (path, successes) = (path.to_owned(), Counts::new());
        Ok((length > 0).then_some(OldFailures { path, original, division, successes }))
    }

    pub fn note_record(&mut self, record: Records) {
        self.division.framing.get_or_insert(record.framing);
        if let Some(starts) = &mut self.division.event_starts {
            starts.extend(lines(record.bytes()).next().map(|line| fingerprint(line.text(), None)));
        }
    }

    pub fn note_skipped(&mut self, entry: u128) {
        self.successes.entry(entry).or_default();
    }

    pub fn note_successes(&mut self, entries: &[u128]) {
        entries.iter().for_each(|&entry| *self.successes.entry(entry).or_default() += 1);
    }

    /// `is_complete` says that every record of the input has succeeded or been listed again.
    pub fn prune(mut self, header: Option<&Header>, is_complete: bool) -> Result<()> {
        let pruned = self.rewrite(header, is_complete);
        pruned.with_context(|| format!("cannot bring {} up to date", text::path(&self.path)))
    }

    /// The file is changed in place, since another run may have it open to append.
    fn rewrite(&mut self, header: Option<&Header>, is_complete: bool) -> io::Result<()> {
        let old = self.division.count(&mut self.original, header)?;
        let file = File::options().read(true).write(true).open(&self.path)?;
        let mut kept = BufWriter::new(File::options().write(true).open(&self.path)?);
        let _lock = FileLock::wait_for(&file);
        let mut surplus = self.division.count(&file, header)?;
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
        self.division.each_part(&file, header, |bytes, entry| {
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
    fn count(&self, file: impl Read + Seek, header: Option<&Header>) -> io::Result<Counts> {
        let mut counts = Counts::new();
        self.each_part(file, header, |_, entry| {
            entry.into_iter().for_each(|entry| *counts.entry(entry).or_default() += 1);
            Ok(())
        })?;
        Ok(counts)
    }

    /// Visits each record with its fingerprint. A header, and whatever cannot be read, has none.
    fn each_part(
        &self,
        mut file: impl Read + Seek,
        header: Option<&Header>,
        mut visit: impl FnMut(&[u8], Option<u128>) -> io::Result<()>,
    ) -> io::Result<()> {
        file.rewind()?;
        let (mut file, mut bytes) = (BufReader::new(file), Vec::new());
        let mut visit = |part: Records| {
            visit(part.bytes(), (part.cost.records > 0).then(|| fingerprint(part.text(), header)))
        };
        if let Some(header) = header {
            file.read_to_end(&mut bytes)?;
            return split_rows(&bytes, header.dialect().separator).into_iter().try_for_each(visit);
        }
        let Some(framing) = self.framing else { return Ok(()) };
        if let Some(starts) = &self.event_starts {
            file.read_to_end(&mut bytes)?;
            return split_events(&bytes, starts).into_iter().try_for_each(visit);
        }
        // One record at a time, since each may be as large as the budget of memory.
        while !file.fill_buf()?.is_empty() {
            match framing {
                Framing::Chunk(size) => file.by_ref().take(size as u64).read_to_end(&mut bytes)?,
                _ => file.read_until(framing.terminator().unwrap_or(b'\n'), &mut bytes)?,
            };
            visit(Records::new(&bytes, 1, framing))?;
            bytes.clear();
        }
        Ok(())
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = Records<'_>> {
    Records::counted(bytes, Framing::LINES).records()
}

fn split_events<'a>(mut rest: &'a [u8], starts: &HashSet<u128>) -> Vec<Records<'a>> {
    let all = Vec::from_iter(lines(rest));
    let events = all.chunk_by(|_, next| !starts.contains(&fingerprint(next.text(), None)));
    let lengths = events.map(|event| event.iter().map(|line| line.bytes().len()).sum::<usize>());
    let events = lengths.filter_map(|length| rest.split_off(..length));
    events.map(|event| Records::new(event, 1, Framing::Grouped)).collect()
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
