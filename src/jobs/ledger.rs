//! What outlasts the run: the journal of successes, and the file of failed records.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::job::Job;
use super::journal::{Journal, Owner, Successes, fingerprint};
use super::old_failures::{OldFailures, own_file_length};
use super::options::Options;
use crate::output::{Purpose, SideFile, SideFiles};
use crate::record::{Csv, Framing, Header, Records};
use crate::text;

#[derive(Default)]
pub struct Ledger {
    journal: Option<Journal>,
    earlier_successes: Successes,
    failed: Option<SideFile>,
    failed_path: Option<PathBuf>,
    /// Rows must not go to the failed file before it is known to have their header.
    awaits_header: bool,
    header: Option<Header>,
    old_failures: Option<OldFailures>,
}

impl Ledger {
    pub fn open(options: &Options, files: &mut SideFiles) -> Result<Ledger> {
        let command = options.template.fingerprint();
        let owner = Owner { command, is_forced: options.takes_any_journal };
        let mut ledger = Ledger { awaits_header: options.has_header, ..Ledger::default() };
        if let Some(path) = &options.journal {
            if options.is_dry_run {
                ledger.earlier_successes = peek(path, owner)?;
            } else {
                let file = files.open_file("--resume", path, File::options().read(true))?;
                let (journal, successes) = Journal::open(file, text::path(path), owner)?;
                (ledger.journal, ledger.earlier_successes) = (Some(journal), successes);
            }
        }
        if let Some(path) = &options.failed
            && !options.is_dry_run
        {
            ledger.failed = Some(files.open("--failed", path, Purpose::Keep)?);
            ledger.failed_path = Some(path.clone());
            if ledger.journal.is_some() {
                ledger.old_failures = OldFailures::note(path, options.has_events);
            }
        }
        Ok(ledger)
    }

    #[cfg(test)]
    pub fn with_failed(failed: SideFile) -> Ledger {
        Ledger { failed: Some(failed), ..Ledger::default() }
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

    /// Whether an earlier run has done this record. Each success counts once.
    pub fn cross_off(&mut self, record: Records) -> bool {
        if let Some(old_failures) = &mut self.old_failures {
            old_failures.note_record(record);
        }
        self.earlier_successes.cross_off(record.text(), self.header.as_ref())
    }

    pub fn add_success(&mut self, job: &Job) -> Result<()> {
        let header = self.header.as_ref();
        let entries = job.records().iter().map(|record| fingerprint(record.text(), header));
        self.journal.as_mut().map_or(Ok(()), |journal| journal.add(entries))
    }

    pub fn add_failure(&mut self, job: &Job) {
        if let Some(failed) = &self.failed {
            job.records().iter().for_each(|record| failed.append(record.data.as_records()));
        }
    }

    /// Call this once nothing more is written to either file.
    pub fn close(&mut self) -> Result<()> {
        self.earlier_successes = Successes::default();
        match (self.old_failures.take(), &self.journal) {
            (Some(old_failures), Some(journal)) => old_failures.prune(&journal.reread()?),
            _ => Ok(()),
        }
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
    let mut csv = Csv::new(Some(header.dialect().separator()));
    csv.next(&start, true).is_ok() && csv.header().is_some_and(|it| it.has_same_columns(header))
}
