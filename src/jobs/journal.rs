//! The `--resume` journal: a header line, then the fingerprint of each record that succeeded.
//!
//! The header is `dripfeed-journal VERSION COMMAND-FINGERPRINT`. Fingerprints are XXH3-128 in hex.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, bail};

use crate::exit::Exit;
use crate::record::Finished;

const MAGIC: &str = "dripfeed-journal";
const VERSION: &str = "1";
const ENTRY: usize = 33;

pub struct Journal {
    file: File,
    name: String,
}

impl Journal {
    /// `file` must be open for reading and appending.
    pub fn open(mut file: File, name: String, command: u128) -> Result<(Journal, Finished)> {
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("the journal {name} is in use by another dripfeed; wait for it, or name another");
        }
        let (finished, sound_length) = Journal::read(&file, &name, command)?;
        let header = if sound_length == 0 { header(command) } else { String::new() };
        // A torn last entry is cut off, so that the next starts on a line of its own.
        let prepared = file.set_len(sound_length).and_then(|()| file.write_all(header.as_bytes()));
        prepared.with_context(|| format!("cannot write to {name}"))?;
        Ok((Journal { file, name }, finished))
    }

    /// What has finished, and the length of the file up to its last whole entry.
    pub fn read(file: &File, name: &str, command: u128) -> Result<(Finished, u64)> {
        let failed = || format!("cannot read {name}");
        let size = file.metadata().with_context(failed)?.len() as usize;
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut line = Vec::new();
        let mut next_line = |line: &mut Vec<u8>| {
            line.clear();
            reader.by_ref().take(1 << 20).read_until(b'\n', line).with_context(failed)
        };
        let mut length = next_line(&mut line)?;
        if !line.ends_with(b"\n") && header(command).as_bytes().starts_with(&line) {
            return Ok((Finished::default(), 0));
        }
        check_header(&line, name, command)?;
        let mut finished = Finished::with_capacity((size / ENTRY).min(1 << 24));
        for number in 2.. {
            next_line(&mut line)?;
            if !line.ends_with(b"\n") {
                break;
            }
            length += line.len();
            let entry = str::from_utf8(line.trim_ascii()).ok();
            match entry.map(|entry| (entry.len(), u128::from_str_radix(entry, 16))) {
                Some((0, _)) => {}
                Some((32, Ok(fingerprint))) => finished.add(fingerprint),
                _ => bail!(
                    "the journal {name} is damaged at line {number}; delete that line to run its job again"
                ),
            }
        }
        Ok((finished, length as u64))
    }

    pub fn add(&mut self, fingerprint: u128) -> Result<()> {
        let entry = format!("{fingerprint:032x}\n");
        self.file
            .write_all(entry.as_bytes())
            .with_context(|| format!("cannot write to {}", self.name))
    }
}

fn header(command: u128) -> String {
    format!("{MAGIC} {VERSION} {command:032x}\n")
}

fn check_header(line: &[u8], name: &str, command: u128) -> Result<()> {
    let line = String::from_utf8_lossy(line);
    let complaint = match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [MAGIC, VERSION, theirs] if u128::from_str_radix(theirs, 16) == Ok(command) => {
            return Ok(());
        }
        [MAGIC, VERSION, ..] => {
            "is the journal of another COMMAND; delete it, or name another file"
        }
        [MAGIC, ..] => "is a journal that needs a newer dripfeed",
        _ => "is not a dripfeed journal; give --resume the name of a new file",
    };
    Err(Exit::Usage.because(format!("{name} {complaint}")))
}
