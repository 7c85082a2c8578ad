//! Writes one printout at a time: its stdout, then its results, its journal entry and its stderr.
//!
//! The journal follows stdout and the results, so that a resumed run never skips a job whose output
//! was lost.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::job::{Job, Outcome};
use super::ledger::Ledger;
use super::order::{Kind, PrintQueue, Printout};
use super::results;
use super::spool::Spooled;
use crate::os::{Ready, Waits};
use crate::output::{Outbox, Port, Screen, SideFile};
use crate::template::Template;

/// Printing pauses after this many steps, so that a huge output holds up nothing else.
const STEPS_PER_TURN: usize = 256;
const UNREADABLE: &str = "cannot read a job's output back from its temporary file";

pub enum Results {
    None,
    File(SideFile),
    /// In place of the jobs' own stdout.
    Stdout,
}

pub struct Printer {
    stdout: Outbox,
    screen: Rc<Screen>,
    results: Results,
    buffer: Vec<u8>,
    current: Current,
    /// Jobs that succeeded, but whose output was lost.
    undelivered: Vec<Job>,
}

/// How far the printing of one job has got.
#[derive(Default)]
struct Current {
    has_used_stdout: bool,
    /// The start of its stdout, for its results.
    stdout_start: Vec<u8>,
    results_done: usize,
}

impl Printer {
    pub fn new(stdout: Box<dyn Port>, screen: Rc<Screen>, results: Results) -> Printer {
        Printer {
            stdout: Outbox::new(stdout),
            screen,
            results,
            buffer: vec![0; 64 * 1024],
            current: Current::default(),
            undelivered: Vec::new(),
        }
    }

    /// Call this after each sleep.
    pub fn advance(&mut self, ready: &Ready) {
        self.stdout.advance(ready);
    }

    pub fn is_reader_gone(&self) -> bool {
        self.stdout.writer().is_closed()
    }

    pub fn written(&self) -> u64 {
        self.stdout.writer().written()
    }

    /// Whether stdout, stderr or the results wait for a reader.
    pub fn is_blocked(&self) -> bool {
        !self.is_flushed()
            || self.unwritten_results().is_some_and(|file| !file.is_broken())
            || self.screen.is_backed_up()
    }

    /// Whether stdout has taken all that it ever will.
    pub fn is_flushed(&self) -> bool {
        self.stdout.unwritten() == 0 || self.stdout.writer().has_ended()
    }

    pub fn print_stderr_now(&self, bytes: &[u8]) {
        self.screen.write(bytes);
    }

    pub fn print(
        &mut self,
        queue: &mut PrintQueue,
        template: &Template,
        ledger: &mut Ledger,
    ) -> Result<()> {
        for _ in 0..STEPS_PER_TURN {
            if !queue.has_due() || self.is_blocked() {
                break;
            }
            self.step(queue, template, ledger)?;
        }
        self.stdout.writer().take_error().map_or(Ok(()), Err).context("cannot write to stdout")
    }

    /// Prints what can be printed with no waiting, and returns the successes whose output was lost.
    pub fn abandon(
        &mut self,
        queue: &mut PrintQueue,
        template: &Template,
        ledger: &mut Ledger,
    ) -> Vec<Job> {
        while queue.has_due() {
            if let Err(error) = self.step(queue, template, ledger) {
                self.screen.say(&format!("{error:#}"));
            }
        }
        std::mem::take(&mut self.undelivered)
    }

    pub fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        self.stdout.waits(waits);
    }

    /// Does a bounded piece of work on the first printout. One that fails is not tried again.
    fn step(
        &mut self,
        queue: &mut PrintQueue,
        template: &Template,
        ledger: &mut Ledger,
    ) -> Result<()> {
        let Some(Printout { output, kind }) = queue.next() else { return Ok(()) };
        let stepped = match kind {
            _ if !output.stdout.is_empty() => self.print_stdout(&mut output.stdout),
            Kind::Finished(job, outcome) if self.lacks_results(job, outcome) => {
                self.print_result(job, outcome, template);
                Ok(())
            }
            Kind::Finished(_, outcome) if outcome.is_success() && !self.has_lost_output() => {
                match std::mem::replace(kind, Kind::Aside) {
                    Kind::Finished(job, _) => ledger.add_success(&job),
                    _ => Ok(()),
                }
            }
            _ if !output.stderr.is_empty() => self.print_stderr(&mut output.stderr),
            _ => {
                self.conclude(queue);
                Ok(())
            }
        };
        stepped.inspect_err(|_| self.conclude(queue))
    }

    fn conclude(&mut self, queue: &mut PrintQueue) {
        match queue.pop().map(|printout| printout.kind) {
            Some(Kind::Part) | None => return,
            Some(Kind::Aside) => {}
            Some(Kind::Finished(job, outcome)) if outcome.is_success() => {
                self.undelivered.push(job)
            }
            Some(Kind::Finished(job, outcome)) => self.screen.say(&job.complaint(&outcome)),
        }
        self.current = Current::default();
    }

    fn print_stdout(&mut self, stdout: &mut Spooled) -> Result<()> {
        let bytes = stdout.pop(&mut self.buffer).context(UNREADABLE)?;
        if !matches!(self.results, Results::None) {
            let room = results::MOST_STDOUT - self.current.stdout_start.len();
            self.current.stdout_start.extend(&bytes[..bytes.len().min(room)]);
        }
        if !matches!(self.results, Results::Stdout) {
            self.current.has_used_stdout = true;
            write_around_bar(&self.stdout, &self.screen, bytes);
        }
        Ok(())
    }

    fn print_stderr(&mut self, stderr: &mut Spooled) -> Result<()> {
        let bytes = stderr.pop(&mut self.buffer).context(UNREADABLE)?;
        if !self.screen.is_backed_up() {
            self.screen.write(bytes);
        }
        Ok(())
    }

    /// A success whose output was lost will be run again, so it has no result yet.
    fn lacks_results(&self, job: &Job, outcome: &Outcome) -> bool {
        !matches!(self.results, Results::None)
            && self.current.results_done < job.records().len()
            && !(outcome.is_success() && self.has_lost_output())
    }

    fn print_result(&mut self, job: &Job, outcome: &Outcome, template: &Template) {
        let record = &job.records()[self.current.results_done];
        let line = results::line(record, job, outcome, &self.current.stdout_start, template);
        self.current.results_done += 1;
        if let Results::File(file) = &self.results {
            file.append_line(line.as_bytes());
            file.flush();
        } else {
            self.current.has_used_stdout = true;
            write_around_bar(&self.stdout, &self.screen, line.as_bytes());
        }
    }

    /// Steps are taken only while nothing waits for a reader, or when the run gives up on it. So
    /// what is unwritten during a step will stay so.
    fn has_lost_output(&self) -> bool {
        self.current.has_used_stdout && self.stdout.unwritten() > 0
            || self.unwritten_results().is_some()
    }

    fn unwritten_results(&self) -> Option<&SideFile> {
        match &self.results {
            Results::File(file) if !file.unwritten().is_zero() => Some(file),
            _ => None,
        }
    }
}

/// Keeps the progress bar out of the way, if it shares a terminal with stdout.
fn write_around_bar(stdout: &Outbox, screen: &Screen, bytes: &[u8]) {
    if stdout.unwritten() > 0 {
        return;
    }
    let shares_terminal = stdout.writer().port().is_terminal() && screen.is_terminal();
    if shares_terminal {
        screen.make_way();
    }
    stdout.write(bytes);
    if shares_terminal {
        screen.resume(bytes.last().copied());
    }
}
