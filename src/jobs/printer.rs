//! Prints what attempts have written, one at a time, and then journals the successes.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::capture::{self, Captured, Shelf};
use super::journal::Journal;
use super::retry::Job;
use crate::output::Output;
use crate::record::Finished;
use crate::screen::Screen;

/// Outputs that are early for `--keep-order` go to disk beyond this.
const EARLY_MEMORY: usize = 8 << 20;
/// Printing pauses after this many pieces, so that a huge output holds up nothing else.
const PIECES_PER_CALL: usize = 16;

pub struct Printout {
    pub stdout: Captured,
    pub stderr: Captured,
    pub complaint: Option<String>,
    /// The job, if it succeeded. It counts as done only once its output is out.
    pub success: Option<Job>,
}

impl Printout {
    fn weight(&self) -> usize {
        self.stdout.weight + self.stderr.weight
    }

    fn record_bytes(&self) -> usize {
        self.success.as_ref().map_or(0, |job| job.record.len())
    }
}

pub struct Printer {
    screen: Rc<Screen>,
    journal: Option<Journal>,
    due: VecDeque<Printout>,
    /// A running job whose output is being printed in parts, and what must wait until it ends.
    floor: Option<(u64, Vec<Printout>)>,
    /// Under `--keep-order`, the place of the job whose turn it is.
    next_place: Option<u64>,
    /// Jobs that ended before their turn; `None` for those that were dropped.
    early: BTreeMap<u64, Option<Printout>>,
    early_weight: usize,
    pub early_record_bytes: usize,
    shelf: Shelf,
}

impl Printer {
    pub fn new(screen: Rc<Screen>, journal: Option<Journal>, keeps_order: bool) -> Printer {
        Printer {
            screen,
            journal,
            due: VecDeque::new(),
            floor: None,
            next_place: keeps_order.then_some(0),
            early: BTreeMap::new(),
            early_weight: 0,
            early_record_bytes: 0,
            shelf: Shelf::default(),
        }
    }

    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    /// The outputs that wait only for the reader, or for the job that has the floor.
    pub fn due(&self) -> usize {
        self.due.len() + self.floor.as_ref().map_or(0, |(_, waiting)| waiting.len())
    }

    /// Whether no earlier job's output has to come first.
    pub fn is_turn_of(&self, place: u64) -> bool {
        self.next_place.is_none_or(|next| next == place)
    }

    pub fn takes_part_of(&self, place: u64) -> bool {
        self.due.is_empty() && self.floor.as_ref().is_none_or(|&(holder, _)| holder == place)
    }

    /// Prints some of a running job's output. Nothing else is printed until that job has ended.
    pub fn add_part(&mut self, place: u64, stdout: Captured) {
        self.floor.get_or_insert((place, Vec::new()));
        self.due.push_back(Printout {
            stdout,
            stderr: Captured::nothing(),
            complaint: None,
            success: None,
        });
    }

    pub fn early(&self) -> usize {
        self.early.len()
    }

    /// `place` is given for a job's last attempt.
    pub fn add(&mut self, place: Option<u64>, mut printout: Printout) -> Result<()> {
        if let Some((_, waiting)) = self.floor.take_if(|(holder, _)| place == Some(*holder)) {
            self.add(place, printout)?;
            self.due.extend(waiting);
            return Ok(());
        }
        let Some((place, next)) = place.zip(self.next_place) else {
            match &mut self.floor {
                Some((_, waiting)) => waiting.push(printout),
                None => self.due.push_back(printout),
            }
            return Ok(());
        };
        if place != next && self.early_weight + printout.weight() > EARLY_MEMORY {
            self.shelf.store(&mut printout.stdout).context(capture::FAILED)?;
            self.shelf.store(&mut printout.stderr).context(capture::FAILED)?;
        }
        self.early_weight += printout.weight();
        self.early_record_bytes += printout.record_bytes();
        self.early.insert(place, Some(printout));
        self.promote();
        Ok(())
    }

    /// No output will come for this place.
    pub fn skip(&mut self, place: u64) {
        if self.next_place.is_some() {
            self.early.insert(place, None);
            self.promote();
        }
    }

    /// Stops waiting for the jobs that will now never run.
    pub fn close_gaps(&mut self) {
        while let Some((&place, _)) = self.early.first_key_value() {
            self.next_place = Some(place);
            self.promote();
        }
    }

    /// The successes whose output never got out.
    pub fn abandon(&mut self) -> impl Iterator<Item = Job> {
        self.close_gaps();
        self.due.extend(self.floor.take().into_iter().flat_map(|(_, waiting)| waiting));
        self.due.drain(..).filter_map(|printout| printout.success)
    }

    pub fn print(&mut self, output: &mut Output, scratch: &mut [u8]) -> Result<()> {
        for _ in 0..PIECES_PER_CALL {
            let Some(printout) = self.due.front_mut() else { break };
            if output.unwritten() == 0 && printout.stdout.left > 0 {
                output.write(printout.stdout.next(scratch)?)?;
                output.flush()?;
            }
            if output.unwritten() > 0 {
                break;
            }
            if printout.stdout.left > 0 {
                continue;
            }
            if let (Some(job), Some(journal)) = (printout.success.take(), &mut self.journal) {
                journal.add(Finished::fingerprint(job.run().text()))?;
            }
            if printout.stderr.left > 0 {
                self.screen.write(printout.stderr.next(scratch)?);
            }
            if printout.stderr.left == 0
                && let Some(Printout { complaint: Some(complaint), .. }) = self.due.pop_front()
            {
                self.screen.say(&complaint);
            }
        }
        Ok(())
    }

    fn promote(&mut self) {
        while let Some(next) = &mut self.next_place
            && let Some(printout) = self.early.remove(next)
        {
            *next += 1;
            self.early_weight -= printout.as_ref().map_or(0, Printout::weight);
            self.early_record_bytes -= printout.as_ref().map_or(0, Printout::record_bytes);
            self.due.extend(printout);
        }
    }
}
