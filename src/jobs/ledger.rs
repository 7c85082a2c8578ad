//! What outlasts the run: the journal of successes, the finished jobs that are still to be printed,
//! and the file of failed records.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::job::Job;
use super::journal::{Journal, Owner, Successes, fingerprint};
use super::old_failures::{OldFailures, own_file_length};
use super::options::Options;
use super::order::Printout;
use super::spool::{Spool, Spools};
use super::unprinted::{self, Unprinted};
use crate::output::{Purpose, SideFile, SideFiles};
use crate::record::{Csv, Following, Format, Framing, Header, Records};
use crate::text;

#[derive(Default)]
pub struct Ledger {
    journal: Option<Journal>,
    earlier_successes: Successes,
    unprinted: Option<Unprinted>,
    failed: Option<SideFile>,
    failed_path: Option<PathBuf>,
    /// Rows must not go to the failed file before it is known to have their header.
    awaits_header: bool,
    header: Option<Header>,
    old_failures: Option<OldFailures>,
    has_dropped: bool,
}

/// What earlier runs have done for a record.
pub enum Earlier {
    Nothing,
    Everything,
    /// Its job succeeded, and this is still to be printed.
    Unprinted(Box<Printout>),
}

impl Ledger {
    pub fn open(options: &Options, files: &mut SideFiles) -> Result<Ledger> {
        let command = options.template.fingerprint();
        let owner = Owner { command, is_forced: options.takes_any_journal };
        let mut ledger =
            Ledger { awaits_header: options.format == Format::Csv, ..Ledger::default() };
        if let Some(path) = &options.journal {
            if options.is_dry_run {
                ledger.earlier_successes = peek(path, owner)?;
                unprinted::peek(path)?.into_iter().for_each(|it| ledger.earlier_successes.add(it));
            } else {
                let file = files.open_file("--resume", path, File::options().read(true))?;
                let (journal, successes) = Journal::open(file, text::path(path), owner)?;
                ledger.unprinted = Unprinted::open(path, &journal, options.keeps_order)?;
                (ledger.journal, ledger.earlier_successes) = (Some(journal), successes);
            }
        }
        if let Some(path) = &options.failed
            && !options.is_dry_run
        {
            ledger.failed = Some(files.open("--failed", path, Purpose::Keep)?);
            ledger.failed_path = Some(path.clone());
            if ledger.journal.is_some() {
                ledger.old_failures = OldFailures::note(path, options.has_events)?;
            }
        }
        Ok(ledger)
    }

    #[cfg(test)]
    pub fn with_failed(self, failed: SideFile) -> Ledger {
        Ledger { failed: Some(failed), ..self }
    }

    pub fn failed_file(&self) -> Option<SideFile> {
        if self.awaits_header { None } else { self.failed.clone() }
    }

    /// Whether a record that does not succeed is likely to be run again later.
    pub fn expects_a_rerun(&self) -> bool {
        self.journal.is_some() || self.failed.is_some()
    }

    pub fn note_header(&mut self, header: &Header) -> Result<()> {
        if let Some(path) = &self.failed_path {
            ensure!(
                fits_header(path, header),
                "{} does not start with the header of {}, so its rows could not be fed back; give --failed another file",
                text::path(path),
                header.origin(),
            );
        }
        (self.awaits_header, self.header) = (false, Some(header.clone()));
        if let Some(failed) = &self.failed {
            failed.append_header(Records::new(header.line(), 1, Framing::Grouped));
        }
        if let Some(old_failures) = &mut self.old_failures {
            old_failures.note_header(header);
        }
        Ok(())
    }

    /// Looks the record up in the work of earlier runs. Each of their successes counts once.
    pub fn cross_off(&mut self, record: Records, spools: &Rc<Spools>) -> Earlier {
        if let Some(old_failures) = &mut self.old_failures {
            old_failures.note_record(record);
        }
        if self.earlier_successes.is_empty()
            && self.unprinted.as_ref().is_none_or(Unprinted::is_empty)
        {
            return Earlier::Nothing;
        }
        let entry = fingerprint(record.text(), self.header.as_ref());
        let earlier = if self.earlier_successes.cross_off(entry) {
            Earlier::Everything
        } else if let Some(unprinted) = &mut self.unprinted
            && let Some((printout, batch)) = unprinted.take(entry, record.framing, spools)
        {
            // The whole batch is printed in this record's place, so its other records are done.
            batch.into_iter().for_each(|member| self.earlier_successes.add(member));
            self.earlier_successes.cross_off(entry);
            Earlier::Unprinted(Box::new(printout))
        } else {
            return Earlier::Nothing;
        };
        if let Some(old_failures) = &mut self.old_failures {
            old_failures.note_skipped(entry);
        }
        earlier
    }

    /// Where outputs must be spooled for `save` to keep them, if it is to be used.
    pub fn spool_directory(&self) -> Option<&Path> {
        self.unprinted.as_ref().map(Unprinted::directory)
    }

    /// Stores a success with its stdout, so that it is not run again if it is never printed.
    pub fn save(&mut self, printout: &mut Printout) -> Result<()> {
        let Some((job, outcome)) = &printout.finished else { return Ok(()) };
        let entries = self.entries(job);
        unprinted::save(job, outcome, &entries, &mut printout.output.stdout)?;
        self.old_failures.iter_mut().for_each(|old| old.note_successes(&entries));
        Ok(())
    }

    /// Journals a success whose `stdout` and results have been written.
    pub fn add_success(&mut self, job: &Job, stdout: &Spool) -> Result<()> {
        let entries = if self.journal.is_some() { self.entries(job) } else { Vec::new() };
        let Some(journal) = &mut self.journal else { return Ok(()) };
        match stdout.saved_path() {
            Some(path) => unprinted::move_to_journal(path, &entries, journal),
            None => {
                self.old_failures.iter_mut().for_each(|old| old.note_successes(&entries));
                journal.add(&entries)
            }
        }
    }

    pub fn add_failure(&mut self, job: &Job) {
        if let Some(failed) = &self.failed {
            job.records().iter().for_each(|record| failed.append(record.data.as_records()));
        }
    }

    pub fn note_drop(&mut self) {
        self.has_dropped = true;
    }

    /// Takes out of the failed file what no longer belongs there. Nothing more may be added to it.
    pub fn close(&mut self, is_complete: bool) -> Result<()> {
        let is_written = self.failed.as_ref().is_some_and(|file| file.unwritten().is_zero());
        let is_complete = is_complete && is_written && !self.has_dropped;
        self.old_failures.take().map_or(Ok(()), |old_failures| old_failures.prune(is_complete))
    }

    fn entries(&self, job: &Job) -> Vec<u128> {
        job.records().iter().map(|it| fingerprint(it.text(), self.header.as_ref())).collect()
    }
}

fn peek(path: &Path, owner: Owner) -> Result<Successes> {
    let name = text::path(path);
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Successes::default()),
        file => {
            Successes::read(&file.with_context(|| format!("cannot read {name}"))?, &name, owner)
        }
    }
}

/// Whether rows under `header` may be added to this file. One that cannot be read back may.
fn fits_header(path: &Path, header: &Header) -> bool {
    let Some(1..) = own_file_length(path) else { return true };
    let mut start = Vec::new();
    // Quotes and blanks around the names may make the same header longer.
    let length = 4 * header.line().len() as u64;
    if File::open(path).and_then(|file| file.take(length).read_to_end(&mut start)).is_err() {
        return true;
    }
    let mut csv = Csv::new(Some(header.dialect().separator), None);
    csv.next(&start, Following::FileEnd).is_ok()
        && csv.header.is_some_and(|it| it.has_same_columns(header))
}
