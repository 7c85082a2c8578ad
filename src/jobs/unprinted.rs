//! Jobs that have succeeded under `--keep-order --resume`, but are not printed yet. Each is a file
//! in the directory `JOURNAL.unprinted`, from which a later run prints it in its place.
//!
//! A file holds the job's stdout, its records, a `Summary` in JSON, and a last line of fixed length:
//! `dripfeed-unprinted VERSION SUMMARY-LENGTH`. One that lacks this line was never finished.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::attempt::Output;
use super::job::{End, Job, Outcome, Record};
use super::journal::Journal;
use super::order::Printout;
use super::processes::ExitStatus;
use super::spool::{PREFIX, Spool, Spools};
use crate::record::{Framing, Records, Tag};
use crate::text;

const MAGIC: &str = "\ndripfeed-unprinted ";
const VERSION: &str = "1";
const LENGTH_DIGITS: usize = 12;
const LAST_LINE: usize = MAGIC.len() + VERSION.len() + LENGTH_DIGITS + 2;

#[derive(Serialize, Deserialize)]
struct Summary {
    stdout_length: u64,
    /// The number, the length and the fingerprint of each.
    records: Vec<(u64, usize, u128)>,
    status: Option<u16>,
    retries: u32,
    length: Duration,
}

impl Summary {
    fn entries(&self) -> impl Iterator<Item = u128> {
        self.records.iter().map(|record| record.2)
    }
}

pub struct Unprinted {
    pub directory: PathBuf,
    /// The jobs of earlier runs, last in the input first. Each is `None` once it has been taken.
    jobs: Vec<Option<(PathBuf, Summary)>>,
    /// For each fingerprint, the jobs that have such a record.
    places: HashMap<u128, Vec<usize>>,
}

impl Unprinted {
    /// `None` if earlier runs have left nothing, and this one `will_save` nothing.
    pub fn open(journal: &Path, journal_length: u64, will_save: bool) -> Result<Option<Unprinted>> {
        let (directory, mut jobs) = (directory_of(journal), Vec::new());
        if will_save {
            fs::create_dir_all(&directory).with_context(|| {
                let name = text::path(&directory);
                format!("cannot make {name}, which --keep-order needs beside the journal")
            })?;
        }
        for (path, summary) in scan(&directory, journal_length)? {
            // The mark of an entry that was never written must not come to fit another.
            let unmarked = path.with_extension("");
            let tidied = if summary.is_some() {
                fs::rename(&path, &unmarked)
            } else {
                fs::remove_file(&path)
            };
            tidied.with_context(|| cannot_write(&path))?;
            jobs.extend(summary.map(|summary| (unmarked, summary)));
        }
        jobs.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.records.first().copied()));
        let mut places = HashMap::<u128, Vec<usize>>::new();
        for (place, (_, summary)) in jobs.iter().enumerate() {
            summary.entries().for_each(|entry| places.entry(entry).or_default().push(place));
        }
        let jobs = jobs.into_iter().map(Some).collect();
        Ok(directory.is_dir().then(|| Unprinted { directory, jobs, places }))
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// The job that has a record with this fingerprint, and the fingerprints of all its records. A
    /// job that cannot be read back is run again.
    pub fn take(
        &mut self,
        entry: u128,
        framing: Framing,
        spools: &Rc<Spools>,
    ) -> Option<(Printout, Vec<u128>)> {
        let places = self.places.get_mut(&entry)?;
        let (path, summary) =
            std::iter::from_fn(|| places.pop()).find_map(|at| self.jobs[at].take())?;
        let mut file = File::open(&path).ok()?;
        file.seek(SeekFrom::Start(summary.stdout_length)).ok()?;
        let mut records = Vec::new();
        for &(number, length, _) in &summary.records {
            let mut bytes = vec![0; length];
            file.read_exact(&mut bytes).ok()?;
            records.push(Record { number, data: Records::new(&bytes, 1, framing).to_owned() });
        }
        let tag =
            Tag { number: records.first()?.number, retries: summary.retries, ..Tag::default() };
        let mut outcome = Outcome::of(End::Exited(ExitStatus::Code(0)));
        (outcome.reply.status, outcome.length) = (summary.status, summary.length);
        let output =
            Output { stdout: spools.saved(path, summary.stdout_length), stderr: spools.empty() };
        let finished = Some((Job { records, tag }, outcome));
        Some((Printout { output, finished }, summary.entries().collect()))
    }
}

impl Drop for Unprinted {
    /// The directory stays only if it holds something.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.directory);
    }
}

/// `entries` are the fingerprints of the job's records.
pub fn save(job: &Job, outcome: &Outcome, entries: &[u128], stdout: &mut Spool) -> Result<()> {
    let records = job.records.iter().map(|it| (it.number, it.data.as_records().bytes()));
    let described =
        records.clone().zip(entries).map(|((number, bytes), &entry)| (number, bytes.len(), entry));
    let summary = serde_json::to_string(&Summary {
        stdout_length: stdout.len(),
        records: described.collect(),
        status: outcome.reply.status,
        retries: job.tag.retries,
        length: outcome.length,
    })?;
    let saved = stdout.save(|file| {
        let mut file = BufWriter::new(file);
        records.clone().try_for_each(|(_, bytes)| file.write_all(bytes))?;
        writeln!(file, "{summary}{MAGIC}{VERSION} {:0LENGTH_DIGITS$}", summary.len())?;
        file.flush()
    });
    saved.context("cannot keep a job's output beside the journal")
}

/// Replaces the file of a job that has been printed with its entries in the journal. The file is
/// first marked with the journal's length, which after a crash tells whether they were written.
pub fn move_to_journal(path: &Path, entries: &[u128], journal: &mut Journal) -> Result<()> {
    let marked = path.with_extension(journal.length()?.to_string());
    fs::rename(path, &marked).with_context(|| cannot_write(path))?;
    journal.add(entries)?;
    fs::remove_file(&marked).with_context(|| cannot_write(path))
}

/// The fingerprints of the records that need not run again, with nothing changed.
pub fn peek(journal: &Path, journal_length: u64) -> Result<Vec<u128>> {
    let files = scan(&directory_of(journal), journal_length)?;
    Ok(files.iter().flat_map(|(_, summary)| summary).flat_map(Summary::entries).collect())
}

fn directory_of(journal_path: &Path) -> PathBuf {
    journal_path.with_added_extension("unprinted")
}

/// Each file that earlier runs have left, with its summary if it is still to be printed.
fn scan(directory: &Path, journal_length: u64) -> Result<Vec<(PathBuf, Option<Summary>)>> {
    let (mut files, failed) = (Vec::new(), || format!("cannot read {}", text::path(directory)));
    if !directory.is_dir() {
        return Ok(files);
    }
    for entry in fs::read_dir(directory).with_context(failed)? {
        let path = entry.with_context(failed)?.path();
        if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX)) {
            let mark = path.extension().and_then(|mark| mark.to_str()?.parse::<u64>().ok());
            // Whoever removes the journal means to start afresh.
            let is_owed = journal_length > 0 && mark.is_none_or(|before| journal_length <= before);
            let summary = read_summary(&path)
                .with_context(|| format!("cannot read {}", text::path(&path)))?;
            files.push((path, summary.filter(|_| is_owed)));
        }
    }
    Ok(files)
}

/// `None` if the file is not that of a finished job.
fn read_summary(path: &Path) -> Result<Option<Summary>> {
    let mut file = File::open(path)?;
    let mut read_end = |length: usize| -> io::Result<String> {
        let (start, mut bytes) = (file.metadata()?.len().saturating_sub(length as u64), Vec::new());
        file.seek(SeekFrom::Start(start))?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let last_line = read_end(LAST_LINE)?;
    let length = match last_line.strip_prefix(MAGIC).and_then(|it| it.trim_end().split_once(' ')) {
        Some((VERSION, digits)) => digits.parse::<usize>().unwrap_or(0),
        Some(_) => bail!("it needs a newer dripfeed"),
        None => return Ok(None),
    };
    let end = read_end(length + LAST_LINE)?;
    Ok(end.get(..length).and_then(|json| serde_json::from_str(json).ok()))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot change {}", text::path(path))
}
