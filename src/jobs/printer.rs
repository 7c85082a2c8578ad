//! Writes one printout at a time: its stdout, then its results, its journal entry and its stderr.
//!
//! The journal follows stdout and the results, so that a resumed run never skips a job whose output
//! was lost.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::attempt::Output;
use super::job::{Job, Outcome};
use super::ledger::Ledger;
use super::options::{Options, ResultsTo};
use super::order::{PrintQueue, Printout};
use super::results::ResultLines;
use crate::output::{Outbox, Port, Purpose, Screen, SideFile, SideFiles};
use crate::text;

/// Printing pauses after this many steps, so that a huge output holds up nothing else.
const STEPS_PER_TURN: usize = 256;
/// When the run gives up, outputs get only this many more steps, so that it ends in time.
const LAST_STEPS: usize = 1024;
const UNREADABLE: &str = "cannot read a job's output back from its temporary file";

pub struct Printer {
    pub stdout: Outbox,
    pub ledger: Ledger,
    pub screen: Rc<Screen>,
    results_file: Option<SideFile>,
    buffer: Vec<u8>,
    progress: Progress,
    /// Jobs that succeeded, but whose output was lost.
    undelivered: Vec<Job>,
    /// In a load test: how often each reason for failing has come up since it was shown.
    repeats: BTreeMap<String, u64>,
}

/// How far the printing of one job has got.
#[derive(Default)]
struct Progress {
    stdout: u64,
    stderr: u64,
    results: ResultLines,
    has_used_stdout: bool,
    is_stdout_cut: bool,
    is_journalled: bool,
}

impl Printer {
    pub fn open(
        options: &Options,
        stdout: Box<dyn Port>,
        screen: Rc<Screen>,
        files: &mut SideFiles,
    ) -> Result<Printer> {
        Ok(Printer {
            stdout: Outbox::new(stdout),
            ledger: Ledger::open(options, files)?,
            screen,
            results_file: match &options.results {
                Some(ResultsTo::File(path)) => {
                    Some(files.open("--results", path, Purpose::Keep)?)
                }
                _ => None,
            },
            buffer: vec![0; 64 * 1024],
            progress: Progress::default(),
            undelivered: Vec::new(),
            repeats: BTreeMap::new(),
        })
    }

    /// Whether stdout, stderr or the results wait for a reader.
    pub fn is_blocked(&self) -> bool {
        !self.is_flushed()
            || self.unwritten_results().is_some_and(|file| !file.is_broken())
            || self.screen.is_backed_up()
    }

    /// Whether stdout has taken all that it ever will.
    pub fn is_flushed(&self) -> bool {
        self.stdout.unwritten() == 0 || self.stdout.writer.has_ended()
    }

    pub fn print(&mut self, queue: &mut PrintQueue, options: &Options) -> Result<()> {
        for _ in 0..STEPS_PER_TURN {
            if queue.due() == 0 || self.is_blocked() {
                break;
            }
            self.step(queue, options)?;
        }
        self.stdout.writer.take_error().map_or(Ok(()), Err).context("cannot write to stdout")
    }

    /// Prints what can be printed with no waiting, and returns the successes whose output was lost.
    pub fn abandon(&mut self, queue: &mut PrintQueue, options: &Options) -> Vec<Job> {
        let mut steps = 0;
        while let Some(Printout { output, .. }) = queue.first() {
            steps += 1;
            let (stdout, stderr) = (output.stdout.len(), output.stderr.len());
            if steps > LAST_STEPS && stdout + stderr > self.buffer.len() as u64 {
                self.progress.is_stdout_cut |= self.has_stdout_left(stdout, options);
                (self.progress.stdout, self.progress.stderr) = (stdout, stderr);
            }
            if let Err(error) = self.step(queue, options) {
                self.screen.say(&format!("{error:#}"));
            }
        }
        for (reason, &count) in self.repeats.iter().filter(|(_, count)| **count > 0) {
            self.screen.say(&format!("{} failed ({reason})", text::count(count, "more job")));
        }
        std::mem::take(&mut self.undelivered)
    }

    /// Does a bounded piece of work on the first printout. One that fails is not tried again.
    fn step(&mut self, queue: &mut PrintQueue, options: &Options) -> Result<()> {
        let Some(printout) = queue.first() else { return Ok(()) };
        let has_worked = self.print_next_piece(printout, options);
        if !matches!(has_worked, Ok(true)) {
            let progress = std::mem::take(&mut self.progress);
            match queue.pop().and_then(|printout| printout.finished) {
                Some((job, outcome)) if !outcome.is_success() => {
                    match self.repeats.get_mut(&outcome.to_string()) {
                        Some(count) => *count += 1,
                        None => {
                            self.screen.say(&job.complaint(&outcome));
                            self.repeats
                                .extend(options.is_load_test.then(|| (outcome.to_string(), 0)));
                        }
                    }
                }
                Some((job, _)) if !progress.is_journalled => self.undelivered.push(job),
                _ => {}
            }
        }
        has_worked.map(drop)
    }

    /// False if nothing was left to do.
    fn print_next_piece(&mut self, printout: &Printout, options: &Options) -> Result<bool> {
        let Printout { output: Output { stdout, stderr }, finished } = printout;
        if self.has_stdout_left(stdout.len(), options) {
            self.progress.has_used_stdout = true;
            if self.stdout.unwritten() > 0 {
                self.progress.stdout = stdout.len();
                return Ok(true);
            }
            let bytes =
                stdout.read_at(self.progress.stdout, &mut self.buffer).context(UNREADABLE)?;
            self.progress.stdout += bytes.len() as u64;
            write_around_bar(&self.stdout, &self.screen, bytes);
            return Ok(true);
        }
        // A success whose output was lost is left for a later run, so it has no result yet.
        if let Some((job, outcome)) = finished
            && !(self.progress.is_journalled || outcome.is_success() && self.has_lost_output())
        {
            if options.results.is_some() && !self.progress.results.is_done(job) {
                let piece = self.progress.results.next_piece(job, outcome, stdout, options);
                self.print_results(&piece.context(UNREADABLE)?);
                return Ok(true);
            }
            if outcome.is_success() {
                self.progress.is_journalled = true;
                self.ledger.add_success(job, stdout)?;
            }
        }
        if finished.as_ref().is_some_and(|(_, outcome)| self.is_repeat(outcome)) {
            return Ok(false);
        }
        let bytes = stderr.read_at(self.progress.stderr, &mut self.buffer).context(UNREADABLE)?;
        self.progress.stderr += bytes.len() as u64;
        if !bytes.is_empty() && !self.screen.is_backed_up() {
            self.screen.write(bytes);
        }
        Ok(!bytes.is_empty())
    }

    fn is_repeat(&self, outcome: &Outcome) -> bool {
        !outcome.is_success() && self.repeats.contains_key(&outcome.to_string())
    }

    fn has_stdout_left(&self, length: u64, options: &Options) -> bool {
        self.progress.stdout < length && options.results != Some(ResultsTo::Stdout)
    }

    fn print_results(&mut self, piece: &[u8]) {
        if let Some(file) = &self.results_file {
            file.write_lines(piece);
        } else {
            self.progress.has_used_stdout = true;
            write_around_bar(&self.stdout, &self.screen, piece);
        }
    }

    /// Steps are taken only while nothing waits for a reader, or when the run gives up on it. So
    /// what is unwritten during a step will stay so.
    fn has_lost_output(&self) -> bool {
        self.progress.is_stdout_cut
            || self.progress.has_used_stdout && self.stdout.unwritten() > 0
            || self.unwritten_results().is_some()
    }

    fn unwritten_results(&self) -> Option<&SideFile> {
        self.results_file.as_ref().filter(|file| !file.unwritten().is_zero())
    }
}

/// Keeps the progress bar out of the way, if it shares a terminal with stdout.
fn write_around_bar(stdout: &Outbox, screen: &Screen, bytes: &[u8]) {
    if stdout.unwritten() > 0 {
        return;
    }
    let shares_terminal = stdout.writer.port().is_terminal() && screen.is_terminal();
    if shares_terminal {
        screen.make_way();
    }
    stdout.write(bytes);
    if shares_terminal {
        screen.resume(bytes.last().copied());
    }
}
