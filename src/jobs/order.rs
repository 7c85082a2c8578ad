//! Decides which output is printed next: each as its attempt ends, or under `--keep-order` by the
//! input's order. Outputs never interleave.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::attempt::Output;
use super::job::{Job, Outcome};
use super::spool::Spools;
use crate::os::BULK;

pub struct Printout {
    pub output: Output,
    /// The job, if this is its last attempt. It counts as done only once its stdout is out.
    pub finished: Option<(Job, Outcome)>,
}

impl Printout {
    /// Roughly what a finished job takes in memory, and the length of its output.
    fn size(&self) -> (usize, u64) {
        let Some((job, _)) = &self.finished else { return (0, 0) };
        let Output { stdout, stderr } = &self.output;
        let memory = size_of::<Printout>() + job.size() + stdout.in_memory() + stderr.in_memory();
        (memory, stdout.len() + stderr.len())
    }
}

#[derive(Default)]
pub struct PrintQueue {
    /// What waits only for the reader.
    due: VecDeque<Printout>,
    /// Under `--keep-order`, the number of the record that all later ones wait for.
    pub awaited: Option<u64>,
    /// What has finished ahead of `awaited`, by the number of its first record.
    early: BTreeMap<u64, Early>,
    /// Roughly what the finished jobs take in memory.
    pub memory: usize,
    /// The length of their outputs together.
    pub output_length: u64,
}

/// Consecutive records, of which only the first may have output. Millions may be dropped behind a slow
/// job, and must not take an entry each.
struct Early {
    last: u64,
    printout: Option<Printout>,
}

impl PrintQueue {
    pub fn new(keeps_order: bool) -> PrintQueue {
        PrintQueue { awaited: keeps_order.then_some(1), ..PrintQueue::default() }
    }

    pub fn first(&self) -> Option<&Printout> {
        self.due.front()
    }

    pub fn pop(&mut self) -> Option<Printout> {
        self.due.pop_front().inspect(|printout| self.uncount(printout))
    }

    pub fn due(&self) -> usize {
        self.due.len()
    }

    pub fn is_empty(&self) -> bool {
        self.due.is_empty() && self.early.is_empty()
    }

    /// Adds the stderr of an attempt that does not count, which has no place in the order.
    pub fn add_stderr(&mut self, mut output: Output) {
        output.stdout.clear();
        self.due.push_back(Printout { output, finished: None });
    }

    /// Adds a line of `--dry-run`. Lines are gathered, to save writes.
    pub fn add_line(&mut self, line: &str, spools: &Rc<Spools>) {
        match self.due.back_mut() {
            Some(Printout { output, finished: None }) if output.stdout.len() < BULK as u64 => {
                output.stdout.push_in_memory(line.as_bytes());
            }
            _ => {
                self.add_stderr(Output::empty(spools));
                self.add_line(line, spools);
            }
        }
    }

    /// Adds a finished job, in the place of the record with this number.
    pub fn add(&mut self, number: u64, printout: Printout) {
        let (memory, length) = printout.size();
        (self.memory, self.output_length) = (self.memory + memory, self.output_length + length);
        if self.awaited.is_none() {
            return self.due.push_back(printout);
        }
        self.early.insert(number, Early { last: number, printout: Some(printout) });
        self.promote();
    }

    /// No output will come for this record.
    pub fn skip(&mut self, number: u64) {
        if self.awaited.is_none() {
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

    /// Stops waiting for records before this one, which will now never run.
    pub fn skip_to(&mut self, number: u64) {
        self.awaited = self.awaited.map(|awaited| awaited.max(number));
        self.promote();
    }

    /// Takes out the jobs that wait for an earlier one.
    pub fn take_early(&mut self) -> Vec<Printout> {
        let early = std::mem::take(&mut self.early).into_values().filter_map(|it| it.printout);
        early.inspect(|printout| self.uncount(printout)).collect()
    }

    fn promote(&mut self) {
        while let Some(awaited) = self.awaited
            && let Some(first) = self.early.first_entry().filter(|first| *first.key() <= awaited)
        {
            let Early { last, printout } = first.remove();
            self.awaited = Some(awaited.max(last + 1));
            self.due.extend(printout);
        }
    }

    fn uncount(&mut self, printout: &Printout) {
        let (memory, length) = printout.size();
        (self.memory, self.output_length) = (self.memory - memory, self.output_length - length);
    }
}
