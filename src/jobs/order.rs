//! Decides which output is printed next: each as its attempt ends, or under `--keep-order` by the
//! input's order. Outputs never interleave.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use super::attempt::Output;
use super::job::{Job, Outcome};
use super::spool::Spool;
use crate::os::BULK;

pub struct Printout {
    pub output: Output,
    pub kind: Kind,
}

pub enum Kind {
    /// The last attempt of a job, which counts as done only once its stdout is out.
    Finished(Job, Outcome),
    /// Some of the output of an attempt that still runs.
    Part,
    /// Output that settles nothing, such as the stderr of an attempt that is retried.
    Aside,
}

impl Printout {
    /// For an attempt that does not count, of which only stderr is shown.
    pub fn without_stdout(mut output: Output) -> Printout {
        output.stdout.take();
        Printout { output, kind: Kind::Aside }
    }

    fn size(&self) -> usize {
        let job = if let Kind::Finished(job, _) = &self.kind { job.size() } else { 0 };
        size_of::<Printout>() + job
    }
}

pub struct PrintQueue {
    due: VecDeque<Printout>,
    /// While a running job is printed as it comes, the outputs that wait for it to end.
    behind_live: Option<Vec<Printout>>,
    /// Under `--keep-order`, the number of the record whose turn it is.
    turn: Option<u64>,
    /// What was settled before its turn, by the number of its first record.
    early: BTreeMap<u64, Early>,
    early_size: usize,
}

/// A row of records, of which only the first may have output. Millions may be dropped behind a slow
/// job, and must not take an entry each.
struct Early {
    last: u64,
    printout: Option<Printout>,
}

impl PrintQueue {
    pub fn new(keeps_order: bool) -> PrintQueue {
        PrintQueue {
            due: VecDeque::new(),
            behind_live: None,
            turn: keeps_order.then_some(1),
            early: BTreeMap::new(),
            early_size: 0,
        }
    }

    pub fn next(&mut self) -> Option<&mut Printout> {
        self.due.front_mut()
    }

    pub fn pop(&mut self) -> Option<Printout> {
        self.due.pop_front()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// The outputs that wait only for the reader, or for a live attempt.
    pub fn waiting(&self) -> usize {
        self.due.len() + self.behind_live.as_ref().map_or(0, Vec::len)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting() == 0 && self.early.is_empty()
    }

    /// Roughly what the jobs that are early take in memory, without their output.
    pub fn early_size(&self) -> usize {
        self.early_size
    }

    pub fn turn(&self) -> Option<u64> {
        self.turn
    }

    /// Adds what is not the last word of a job, and so has no place in the order.
    pub fn add(&mut self, printout: Printout) {
        match &mut self.behind_live {
            Some(waiting) => waiting.push(printout),
            None => self.due.push_back(printout),
        }
    }

    /// Adds a line of dripfeed's own to stdout. Lines are gathered, to save writes.
    pub fn add_line(&mut self, line: &str, spool: &Spool) {
        match self.due.back_mut() {
            Some(Printout { output, kind: Kind::Aside }) if output.stdout.len() < BULK as u64 => {
                output.stdout.push(line.as_bytes());
            }
            _ => {
                self.due.push_back(Printout::without_stdout(Output::empty(spool)));
                self.add_line(line, spool);
            }
        }
    }

    pub fn add_last(&mut self, number: u64, mut printout: Printout) {
        let Some(turn) = self.turn else { return self.add(printout) };
        if number > turn {
            printout.output.stdout.set_aside();
            printout.output.stderr.set_aside();
        }
        self.early_size += printout.size();
        self.early.insert(number, Early { last: number, printout: Some(printout) });
        self.promote();
    }

    /// No output will come for this record.
    pub fn skip(&mut self, number: u64) {
        if self.turn.is_none() {
            return;
        }
        let last = match self.early.entry(number + 1) {
            Entry::Occupied(next) if next.get().printout.is_none() => next.remove().last,
            _ => number,
        };
        match self.early.range_mut(..number).next_back() {
            Some((_, before)) if before.last + 1 == number => before.last = last,
            _ => _ = self.early.insert(number, Early { last, printout: None }),
        }
        self.promote();
    }

    /// Adds some of a live attempt's output. Nothing else is printed until `end_live`.
    pub fn add_part(&mut self, output: Output) {
        self.behind_live.get_or_insert_default();
        self.due.push_back(Printout { output, kind: Kind::Part });
    }

    /// Returns the outputs that were waiting, to be added again after the live attempt's last.
    pub fn end_live(&mut self) -> Vec<Printout> {
        self.behind_live.take().unwrap_or_default()
    }

    /// Stops waiting for records before this one, which will now never run.
    pub fn skip_to(&mut self, number: u64) {
        if let Some(turn) = &mut self.turn {
            *turn = number.max(*turn);
            self.promote();
        }
    }

    fn promote(&mut self) {
        while let Some(turn) = self.turn
            && let Some(first) = self.early.first_entry().filter(|first| *first.key() <= turn)
        {
            let Early { last, printout } = first.remove();
            self.turn = Some(turn.max(last + 1));
            if let Some(printout) = printout {
                self.early_size -= printout.size();
                self.add(printout);
            }
        }
    }
}
