//! The `--resume` journal: a header line, then the fingerprint of each record that succeeded.
//!
//! The header is `dripfeed-journal VERSION COMMAND-FINGERPRINT`. Fingerprints are XXH3-128 in hex.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use hashbrown::HashTable;
use rustix::fs::OFlags;
use xxhash_rust::xxh3::xxh3_128;

use crate::exit::Exit;
use crate::record::Header;
use crate::text;

const MAGIC: &str = "dripfeed-journal";
const VERSION: &str = "1";
const FINGERPRINT_DIGITS: usize = 32;

/// A CSV row, which has a `header`, counts as its names and values, so that it is the same row after
/// a spreadsheet has saved it again. Any other record counts as its bytes.
pub fn fingerprint(record: &[u8], header: Option<&Header>) -> u128 {
    let Some(header) = header else { return xxh3_128(record) };
    let names = header.names().iter().map(|name| name.to_lowercase());
    let values = header.dialect().fields(record);
    let values = values.map(|value| String::from_utf8_lossy(&value).replace("\r\n", "\n"));
    let mut fields = Vec::from_iter(names.zip(values));
    fields.retain(|(name, value)| !name.is_empty() || !value.is_empty());
    fields.sort_by(|(name, _), (other, _)| name.cmp(other));
    let mut spelled = Vec::new();
    for text in fields.iter().flat_map(|(name, value)| [name, value]) {
        // No UTF-8 has the byte 0xff, so it shows where each text ends.
        spelled.extend(text.bytes().chain([0xff]));
    }
    xxh3_128(&spelled)
}

/// The COMMAND that a journal must have been made for.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub command: u128,
    /// `--force`: the journal of another command is taken over.
    pub is_forced: bool,
}

/// How often each record succeeded in earlier runs, by fingerprint. That is a hash already, so the
/// table goes by its low half.
#[derive(Default)]
pub struct Successes(HashTable<(u128, u64)>);

impl Successes {
    /// Uses up one success of this record, if any is left.
    pub fn cross_off(&mut self, wanted: u128) -> bool {
        let found = self.0.find_mut(wanted as u64, |entry| entry.0 == wanted);
        let Some((_, left @ 1..)) = found else { return false };
        *left -= 1;
        true
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, fingerprint: u128) {
        let entry = self.0.entry(fingerprint as u64, |it| it.0 == fingerprint, |it| it.0 as u64);
        entry.or_insert((fingerprint, 0)).get_mut().1 += 1;
    }
}

pub struct Journal {
    file: File,
    name: String,
}

impl Journal {
    /// `file` must be open for reading and appending.
    pub fn open(mut file: File, name: String, owner: Owner) -> Result<(Journal, Contents)> {
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("the journal {name} is in use by another dripfeed; wait for it, or name another");
        }
        let contents = Contents::read(&file, &name, owner)?;
        let mut prepare = || {
            // A torn last entry is cut off, so that the next starts on a line of its own.
            file.set_len(contents.whole_length)?;
            match contents.other_command_at {
                Some(offset) => overwrite(&file, offset, &format!("{:032x}", owner.command)),
                None if contents.whole_length == 0 => file.write_all(header(owner).as_bytes()),
                None => Ok(()),
            }
        };
        prepare().with_context(|| format!("cannot write to {name}"))?;
        Ok((Journal { file, name }, contents))
    }

    pub fn add(&mut self, fingerprints: &[u128]) -> Result<()> {
        let entries: String = fingerprints.iter().map(|entry| format!("{entry:032x}\n")).collect();
        let written = self.file.write_all(entries.as_bytes());
        written.with_context(|| format!("cannot write to {}", self.name))
    }

    pub fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().with_context(|| format!("cannot read {}", self.name))?.len())
    }
}

/// What earlier runs have left in a journal.
#[derive(Default)]
pub struct Contents {
    pub successes: Successes,
    /// The length of the file up to the end of its last whole entry; 0 if it is new.
    pub whole_length: u64,
    /// Where the header holds the fingerprint of another command, under `--force`.
    other_command_at: Option<u64>,
}

impl Contents {
    /// Reads a journal without changing, or creating, it.
    pub fn peek(path: &Path, owner: Owner) -> Result<Contents> {
        let name = text::path(path);
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Contents::default()),
            file => {
                Contents::read(&file.with_context(|| format!("cannot read {name}"))?, &name, owner)
            }
        }
    }

    fn read(file: &File, name: &str, owner: Owner) -> Result<Contents> {
        let failed = || format!("cannot read {name}");
        let entries = file.metadata().with_context(failed)?.len() as usize / FINGERPRINT_DIGITS;
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut line = Vec::new();
        let mut next_line = |line: &mut Vec<u8>| {
            line.clear();
            reader.by_ref().take(1 << 20).read_until(b'\n', line).with_context(failed)
        };
        let mut length = next_line(&mut line)?;
        if !line.ends_with(b"\n") && header(owner).as_bytes().starts_with(&line) {
            return Ok(Contents::default());
        }
        let other_command_at = check_header(&line, name, owner)?;
        let mut successes = Successes(HashTable::with_capacity(entries.min(1 << 24)));
        for number in 2.. {
            next_line(&mut line)?;
            if !line.ends_with(b"\n") {
                break;
            }
            length += line.len();
            match parse_fingerprint(line.trim_ascii()) {
                Some(fingerprint) => successes.add(fingerprint),
                None if line.trim_ascii().is_empty() => {}
                None => bail!(
                    "the journal {name} is damaged at line {number}; delete that line to run its job again"
                ),
            }
        }
        Ok(Contents { successes, whole_length: length as u64, other_command_at })
    }
}

fn parse_fingerprint(digits: &[u8]) -> Option<u128> {
    let fingerprint = u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    (digits.len() == FINGERPRINT_DIGITS).then_some(fingerprint)
}

fn header(owner: Owner) -> String {
    format!("{MAGIC} {VERSION} {:032x}\n", owner.command)
}

/// Returns where the command's fingerprint stands, if `--force` is to replace it.
fn check_header(line: &[u8], name: &str, owner: Owner) -> Result<Option<u64>> {
    let text = String::from_utf8_lossy(line);
    let complaint = match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [MAGIC, VERSION, theirs] if line.ends_with(b"\n") => {
            match parse_fingerprint(theirs.as_bytes()) {
                Some(command) if command == owner.command => return Ok(None),
                Some(_) if owner.is_forced => return Ok(text.find(theirs).map(|at| at as u64)),
                Some(_) => {
                    "is the journal of another COMMAND; if it is the same work, as with a new token, add --force; otherwise name another file"
                }
                None => "has a damaged first line; name another file",
            }
        }
        [MAGIC, VERSION, ..] => "has a damaged first line; name another file",
        [MAGIC, ..] => "is a journal that needs a newer dripfeed",
        _ => "is not a dripfeed journal; give --resume the name of a new file",
    };
    Err(Exit::Usage.because(format!("{name} {complaint}")))
}

/// On Linux, a write to a file that is open for appending goes to its end whatever the offset.
fn overwrite(file: &File, offset: u64, text: &str) -> io::Result<()> {
    rustix::fs::fcntl_setfl(file, OFlags::empty())?;
    file.write_all_at(text.as_bytes(), offset)?;
    Ok(rustix::fs::fcntl_setfl(file, OFlags::APPEND)?)
}
