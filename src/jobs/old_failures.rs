//! What earlier runs left in the `--failed` file, under `--resume`.
//!
//! A run only appends to the file, so that a crash loses nothing. At its end, the old records that
//! have since succeeded, or are listed again, are taken out.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::journal::{Successes, fingerprint};
use crate::record::{Csv, Framing, Header, Kind, Records};
use crate::{os, text};

pub struct OldFailures {
    path: PathBuf,
    /// What follows this many bytes is from this run.
    length: usize,
    division: Division,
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
    pub fn note(path: &Path, has_events: bool) -> Option<OldFailures> {
        let length = own_file_length(path)? as usize;
        let division =
            if has_events { Division::Events(HashSet::new()) } else { Division::Unknown };
        (length > 0).then(|| OldFailures { path: path.to_owned(), length, division })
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

    /// The file is changed in place, since another run may have it open to append.
    pub fn prune(&self, successes: &Successes) -> Result<()> {
        let failed = || format!("cannot bring {} up to date", text::path(&self.path));
        let contents = fs::read(&self.path).with_context(failed)?;
        let kept = self.pruned(&contents, successes);
        if kept.len() < contents.len() {
            let mut file = File::options().write(true).open(&self.path).with_context(failed)?;
            let rewritten = file.write_all(&kept).and_then(|()| file.set_len(kept.len() as u64));
            rewritten.with_context(failed)?;
        }
        Ok(())
    }

    fn pruned(&self, contents: &[u8], successes: &Successes) -> Vec<u8> {
        let mut offset = 0;
        let (old, new): (Vec<_>, Vec<_>) = self.split(contents).into_iter().partition(|part| {
            offset += part.bytes().len();
            offset - part.bytes().len() < self.length
        });
        let header = if let Division::Csv(header) = &self.division { Some(header) } else { None };
        let entry = |part: &Records| fingerprint(part.text(), header);
        let mut listed: HashSet<u128> = new.iter().map(entry).collect();
        let old = old.iter().filter(|part| {
            part.cost.records == 0 || !successes.has(entry(part)) && listed.insert(entry(part))
        });
        old.chain(&new).flat_map(Records::bytes).copied().collect()
    }

    /// A header, and whatever cannot be read, is a part with no records.
    fn split<'a>(&self, contents: &'a [u8]) -> Vec<Records<'a>> {
        match &self.division {
            Division::Unknown => vec![Records::new(contents, 0, Framing::Stream)],
            Division::Plain(framing) => Records::counted(contents, *framing).records().collect(),
            Division::Csv(header) => split_rows(contents, header.dialect().separator()),
            Division::Events(starts) => {
                let mut lengths: Vec<usize> = Vec::new();
                for line in lines(contents) {
                    match lengths.last_mut() {
                        Some(length) if !starts.contains(&fingerprint(line.text(), None)) => {
                            *length += line.bytes().len();
                        }
                        _ => lengths.push(line.bytes().len()),
                    }
                }
                let mut rest = contents;
                let events = lengths.into_iter().filter_map(|length| rest.split_off(..length));
                events.map(|event| Records::new(event, 1, Framing::Grouped)).collect()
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

fn split_rows(mut rest: &[u8], separator: u8) -> Vec<Records<'_>> {
    let (mut csv, mut parts) = (Csv::new(Some(separator)), Vec::new());
    while let Ok(Some(piece)) = csv.next(rest, true) {
        let (bytes, after) = rest.split_at(piece.bytes);
        match piece.kind {
            Kind::Rows => parts.extend(lines(bytes)),
            Kind::LongRow => parts.push(Records::new(bytes, 1, Framing::Grouped)),
            _ => parts.push(Records::new(bytes, 0, Framing::Stream)),
        }
        rest = after;
    }
    parts.push(Records::new(rest, 0, Framing::Stream));
    parts
}
