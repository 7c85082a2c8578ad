//! What outlasts the run: the journal of successes, the finished jobs that are still to be printed,
//! and the file of failed records.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::job::Job;
use super::journal::{Contents, Journal, Owner, Successes, fingerprint};
use super::old_failures::OldFailures;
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
    pub unprinted: Option<Unprinted>,
    pub failed: Option<SideFile>,
    /// Rows must not go to the failed file before it is known to have their header.
    awaits_header: bool,
    header: Option<Header>,
    old_failures: Option<OldFailures>,
    /// Some of the input was dropped, so it was neither done nor listed as failed.
    pub has_dropped: bool,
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
                let Contents { mut successes, whole_length, .. } = Contents::peek(path, owner)?;
                unprinted::peek(path, whole_length)?.into_iter().for_each(|it| successes.add(it));
                ledger.earlier_successes = successes;
            } else {
                let file = files.open_file("--resume", path, File::options().read(true))?;
                let (journal, contents) = Journal::open(file, text::path(path), owner)?;
                ledger.unprinted =
                    Unprinted::open(path, contents.whole_length, options.keeps_order)?;
                (ledger.journal, ledger.earlier_successes) = (Some(journal), contents.successes);
            }
        }
        if let Some(path) = &options.failed {
            let failed = ledger.failed.insert(files.open("--failed", path, Purpose::Keep)?);
            if let Some(file) = failed.readable().filter(|_| ledger.journal.is_some()) {
                ledger.old_failures = OldFailures::note(path, file, options.has_events)?;
            }
        }
        Ok(ledger)
    }

    pub fn failed_file(&self) -> Option<SideFile> {
        if self.awaits_header { None } else { self.failed.clone() }
    }

    /// Whether a record that does not succeed is likely to be run again later.
    pub fn expects_a_rerun(&self) -> bool {
        self.journal.is_some() || self.failed.is_some()
    }

    pub fn note_header(&mut self, header: &Header) -> Result<()> {
        if let Some(failed) = &self.failed {
            ensure!(
                failed.readable().is_none_or(|file| fits_header(file, header)),
                "{} does not start with the header of {}, so its rows could not be fed back; give --failed another file",
                failed.name(),
                header.origin(),
            );
            failed.append_header(Records::new(header.line(), 1, Framing::Grouped));
        }
        (self.awaits_header, self.header) = (false, Some(header.clone()));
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
            job.records.iter().for_each(|record| failed.append(record.data.as_records()));
        }
    }

    /// Takes out of the failed file what no longer belongs there. Nothing more may be added to it.
    pub fn close(&mut self, is_complete: bool) -> Result<()> {
        let is_written = self.failed.as_ref().is_some_and(|file| file.unwritten().is_zero());
        let is_complete = is_complete && is_written && !self.has_dropped;
        self.old_failures.take().map_or(Ok(()), |old| old.prune(self.header.as_ref(), is_complete))
    }

    fn entries(&self, job: &Job) -> Vec<u128> {
        job.records.iter().map(|it| fingerprint(it.text(), self.header.as_ref())).collect()
    }
}

/// Whether rows under `header` may be added to this file, as they may to an empty one.
fn fits_header(file: &File, header: &Header) -> bool {
    // Quotes and blanks around the names may make the same header longer.
    let mut start = vec![0; 4 * header.line().len()];
    let Ok(length @ 1..) = file.read_at(&mut start, 0) else { return true };
    let mut csv = Csv::new(Some(header.dialect().separator), None);
    csv.next(&start[..length], Following::FileEnd).is_ok()
        && csv.header.is_some_and(|it| it.has_same_columns(header))
}
