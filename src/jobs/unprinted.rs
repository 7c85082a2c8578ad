//! Jobs that have succeeded under `--keep-order --resume`, but are not printed yet. Each is a file
//! in the directory `JOURNAL.unprinted`, from which a later run prints it in its place.
//!
//! A file holds the job's stdout, its records, a `Summary` in JSON, and a last line of fixed length:
//! `dripfeed-unprinted VERSION SUMMARY-LENGTH`. One that lacks this line was never finished.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::attempt::Output;
use super::job::{End, Job, Outcome};
use super::journal::Journal;
use super::order::Printout;
use super::processes::ExitStatus;
use super::reply::Reply;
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

pub struct Unprinted {
    directory: PathBuf,
    /// The jobs of earlier runs, last in the input first. Each is `None` once it has been taken.
    jobs: Vec<Option<(PathBuf, Summary)>>,
    /// For each fingerprint, the jobs that have such a record.
    places: HashMap<u128, Vec<usize>>,
}

impl Unprinted {
    /// `None` if earlier runs have left nothing, and this one `will_save` nothing.
    pub fn open(
        journal_path: &Path,
        journal: &Journal,
        will_save: bool,
    ) -> Result<Option<Unprinted>> {
        let directory = directory_of(journal_path);
        if !directory.is_dir() {
            if !will_save {
                return Ok(None);
            }
            fs::create_dir(&directory).with_context(|| {
                format!(
                    "cannot make {}, which --keep-order needs beside the journal",
                    text::path(&directory)
                )
            })?;
        }
        let (journal_length, mut jobs) = (journal.length()?, Vec::new());
        for path in files_in(&directory)? {
            match read_summary(&path)? {
                // Whoever removes the journal means to start afresh.
                Some(summary) if !journal.is_new && !is_journalled(&path, journal_length) => {
                    // The mark of an entry that was never written must not come to fit another.
                    let unmarked = path.with_extension("");
                    fs::rename(&path, &unmarked).with_context(|| cannot_write(&path))?;
                    jobs.push((unmarked, summary));
                }
                _ => fs::remove_file(&path).with_context(|| cannot_write(&path))?,
            }
        }
        jobs.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.records.first().copied()));
        let mut places = HashMap::<u128, Vec<usize>>::new();
        for (place, (_, summary)) in jobs.iter().enumerate() {
            summary
                .records
                .iter()
                .for_each(|record| places.entry(record.2).or_default().push(place));
        }
        Ok(Some(Unprinted { directory, jobs: jobs.into_iter().map(Some).collect(), places }))
    }

    pub fn directory(&self) -> &Path {
        &self.directory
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
        let (file, mut offset) = (File::open(&path).ok()?, summary.stdout_length);
        let mut job: Option<Job> = None;
        for &(number, length, _) in &summary.records {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset).ok()?;
            offset += length as u64;
            let record = Records::new(&bytes, 1, framing);
            match &mut job {
                Some(job) => job.add(record, number),
                None => {
                    job = Some(Job::new(
                        record,
                        Tag { number, retries: summary.retries, ..Tag::default() },
                    ))
                }
            }
        }
        let reply = Reply::with_status(summary.status);
        let outcome = Outcome {
            end: End::Exited(ExitStatus::Code(0)),
            reply,
            matches_fail_if: false,
            length: summary.length,
        };
        let output =
            Output { stdout: spools.saved(path, summary.stdout_length), stderr: spools.empty() };
        let entries = summary.records.iter().map(|record| record.2).collect();
        Some((Printout { output, finished: Some((job?, outcome)) }, entries))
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
    let records = job.records().iter().map(|it| (it.number, it.data.as_records().bytes()));
    let summary = serde_json::to_string(&Summary {
        stdout_length: stdout.len(),
        records: records
            .clone()
            .zip(entries)
            .map(|((number, bytes), &entry)| (number, bytes.len(), entry))
            .collect(),
        status: outcome.reply.status,
        retries: job.tag().retries,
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
pub fn peek(journal_path: &Path) -> Result<Vec<u128>> {
    let (directory, mut entries) = (directory_of(journal_path), Vec::new());
    if let Ok(journal @ 1..) = fs::metadata(journal_path).map(|about| about.len())
        && directory.is_dir()
    {
        for path in files_in(&directory)?.iter().filter(|path| !is_journalled(path, journal)) {
            entries
                .extend(read_summary(path)?.into_iter().flat_map(|it| it.records).map(|it| it.2));
        }
    }
    Ok(entries)
}

fn directory_of(journal_path: &Path) -> PathBuf {
    journal_path.with_added_extension("unprinted")
}

fn files_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("cannot read {}", text::path(directory)))?;
    let own = entries.iter().filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
    Ok(own.map(|entry| entry.path()).collect())
}

fn is_journalled(path: &Path, journal_length: u64) -> bool {
    let mark = path.extension().and_then(|mark| mark.to_str()?.parse::<u64>().ok());
    mark.is_some_and(|length_before| journal_length > length_before)
}

/// `None` if the file is not that of a finished job.
fn read_summary(path: &Path) -> Result<Option<Summary>> {
    let read_end = |length: usize| -> io::Result<Vec<u8>> {
        let file = File::open(path)?;
        let start =
            file.metadata()?.len().checked_sub(length as u64).ok_or(ErrorKind::UnexpectedEof)?;
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, start).map(|()| bytes)
    };
    let read_end = |length| match read_end(length) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(String::new()),
        read => Ok::<_, anyhow::Error>(
            String::from_utf8_lossy(
                &read.with_context(|| format!("cannot read {}", text::path(path)))?,
            )
            .into_owned(),
        ),
    };
    let last_line = read_end(LAST_LINE)?;
    let length = match last_line.strip_prefix(MAGIC).and_then(|it| it.trim_end().split_once(' ')) {
        Some((VERSION, digits)) => digits.parse::<usize>().unwrap_or(0),
        Some(_) => bail!("{} needs a newer dripfeed", text::path(path)),
        None => return Ok(None),
    };
    let end = read_end(length + LAST_LINE)?;
    Ok(end.get(..length).and_then(|json| serde_json::from_str(json).ok()))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot change {}", text::path(path))
}
