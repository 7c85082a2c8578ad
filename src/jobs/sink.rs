//! `Jobs`, the sink that moves each job from one stage to the next.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::attempt::{Attempted, Output};
use super::curl;
use super::job::{End, Job, Outcome, Record};
use super::ledger::Earlier;
use super::options::Options;
use super::order::{PrintQueue, Printout};
use super::pauses::Pauses;
use super::pool::Pool;
use super::printer::Printer;
use super::processes::{Processes, StartError, Stream};
use super::retry::Retries;
use super::slots::JobSlots;
use super::spool::Spools;
use super::starts::{Added, Starts};
use super::tally::Tally;
use crate::counters::Counters;
use crate::limit::{Allowance, Late};
use crate::os::{Ready, Waits};
use crate::output::{Port, Screen, SideFiles};
use crate::record::{Header, Records, Restamper, Tag};
use crate::sink::{
    Abandoned, Absorb, Ended, Event, Feedback, Note, Pace, Receipt, Sink, Status, Stop, Unfinished,
};
use crate::units::{Cost, Hold, Time};
use crate::{notice, text};

/// Under `--keep-order`, no more jobs start while this much output waits for one that is under way.
const MOST_WAITING_OUTPUT: u64 = if cfg!(test) { 1 << 20 } else { 512 << 20 };
/// No more input is read while jobs that wait for a retry, or to be printed, take this much memory.
const MOST_WAITING_MEMORY: usize = 64 << 20;
/// Starting a process takes time, in which signals and other jobs go unattended.
const STARTS_PER_TURN: usize = 32;
const TOO_LONG: &str = "too long for an argument; --stdin takes any record";

pub struct Jobs {
    options: Options,
    starts: Starts,
    slots: JobSlots,
    pool: Pool,
    spools: Rc<Spools>,
    retries: Retries,
    pauses: Pauses,
    queue: PrintQueue,
    printer: Printer,
    tally: Tally,
    /// For the next `advance`.
    events: Vec<Event>,
    late_starts: Vec<Receipt>,
    is_stopping: bool,
    /// Under `--keep-order --resume`, what cannot be printed in order is left for the next run.
    saves_output: bool,
    unfinished: Vec<Record>,
    restamper: Option<Restamper>,
}

impl Jobs {
    pub fn open(
        mut options: Options,
        stdout: Box<dyn Port>,
        screen: Rc<Screen>,
        files: &mut SideFiles,
        processes: Box<dyn Processes>,
    ) -> Result<Jobs> {
        if options.is_dry_run {
            (options.results, options.failed) = (None, None);
            (options.slots, options.keeps_order) = (STARTS_PER_TURN, false);
        }
        let printer = Printer::open(&options, stdout, screen.clone(), files)?;
        // Outputs that may have to be saved are spooled where they will stay.
        let unprinted = printer.ledger.unprinted.as_ref().filter(|_| options.keeps_order);
        let spools =
            Spools::new(unprinted.map_or_else(std::env::temp_dir, |it| it.directory.clone()));
        Ok(Jobs {
            starts: Starts::new(options.batch.unwrap_or(1)),
            slots: JobSlots::new(options.slots),
            pool: Pool::new(processes, &options, spools.clone(), screen),
            spools,
            saves_output: unprinted.is_some(),
            retries: Retries::default(),
            pauses: Pauses::new(options.key.clone()),
            queue: PrintQueue::new(options.keeps_order),
            printer,
            tally: Tally::default(),
            events: Vec::new(),
            late_starts: Vec::new(),
            is_stopping: false,
            unfinished: Vec::new(),
            restamper: None,
            options,
        })
    }

    pub fn restamping(self, restamper: Option<Restamper>) -> Jobs {
        Jobs { restamper, ..self }
    }

    /// Gives the simulation a `--failed` file that is not on disk.
    #[cfg(test)]
    pub fn with_failed(mut self, failed: crate::output::SideFile) -> Jobs {
        self.printer.ledger.failed = Some(failed);
        self
    }

    fn running(&self) -> usize {
        self.pool.running().count()
    }

    fn free_slots(&self) -> usize {
        if self.starts.is_delayed
            || self.queue.due() >= self.slots.usable
            || self.is_far_ahead()
            || self.pauses.withholds_slots()
        {
            return 0;
        }
        self.slots.usable.saturating_sub(self.running() + self.starts.waiting())
    }

    /// Whether too much output waits for one job. Unless that job is under way it needs a slot
    /// itself, so none can be withheld.
    fn is_far_ahead(&self) -> bool {
        self.queue.output_length >= MOST_WAITING_OUTPUT
            && self.queue.awaited.is_some_and(|it| {
                self.pool.running().any(|number| number == it) || self.retries.is_backing_off(it)
            })
    }

    fn may_start(&self) -> bool {
        self.starts.waiting() > 0 && self.running() < self.slots.usable
    }

    fn start(&mut self, now: Time, job: Job, receipt: Receipt, is_late: bool) -> Result<()> {
        // A worker is charged for when it reads.
        let owes_charge = is_late && !job.tag.is_free && !self.pool.has_workers;
        let restamped = self.restamper.as_ref().map(|restamper| job.restamped(restamper));
        match self.options.template.fill(&restamped.as_ref().unwrap_or(&job).numbered()) {
            Err(why) => self.refuse(job, why),
            Ok(invocation) if self.options.is_dry_run => {
                self.queue.add_line(&curl::describe(invocation), &self.spools);
            }
            Ok(invocation) => match self.pool.launch(now, invocation, (job.tag, receipt)) {
                Ok(child) => {
                    self.pool.watch(child, now, job, receipt);
                    self.slots.note_start(now);
                    self.late_starts.extend(owes_charge.then_some(receipt));
                    return Ok(());
                }
                Err(StartError::TooLong) => self.refuse(job, TOO_LONG),
                Err(StartError::Shortage(what)) => {
                    self.starts.put_back(job, receipt);
                    if self.running() == 0 && self.pool.close_oldest_daemon() {
                        return Ok(());
                    }
                    return self.slots.note_shortage(now, self.running(), what);
                }
                Err(StartError::Fatal(error)) => {
                    self.starts.put_back(job, receipt);
                    self.stop(now, Stop::Finish);
                    return Err(error);
                }
            },
        }
        self.events.push(not_run(receipt));
        Ok(())
    }

    /// Fails a job of which no command can be made.
    fn refuse(&mut self, job: Job, why: impl ToString) {
        let outcome = Outcome::of(End::Unusable(why.to_string()));
        let printout = self.conclude(job, outcome, Output::empty(&self.spools));
        self.enqueue(printout);
    }

    /// Whether the record is dealt with. One of which no command can be made fails alone.
    fn took(&mut self, record: Records, tag: Tag, added: Added) -> bool {
        added.map_err(|why| self.refuse(Job::new(record, tag), why)).unwrap_or(true)
    }

    /// Decides what follows an attempt: a retry, a later run, or nothing.
    fn judge(&mut self, now: Time, attempted: Attempted) -> Result<()> {
        let Attempted { job, receipt, outcome, output } = attempted;
        let pause = self.pauses.after(now, &job, receipt, &outcome);
        if !pause.is_zero() {
            self.events.push(Event::Pause { lane: receipt.lane, until: now + pause });
        }
        curl::note_missing_status(&self.options.template, &job, &outcome);
        let feedback = match self.options.is_adaptive {
            true => self.options.retry.feedback(&job, &outcome),
            false => Feedback::None,
        };

        // A job that writes straight to a pipe with no reader is killed by it, and has not failed.
        let has_lost_reader = self.printer.stdout.writer.is_reader_gone()
            && !self.pool.captured[Stream::Stdout as usize];
        let is_undone = matches!(outcome.end, End::Interrupted | End::Unread(_))
            || has_lost_reader && !outcome.is_success();
        let backoff = self.options.retry.wait(&job, &outcome).filter(|_| !is_undone);
        self.events.push(Event::Finished { receipt, feedback, will_retry: backoff.is_some() });
        if is_undone {
            self.queue.add_stderr(output);
            self.unfinished.extend(job.records);
            return Ok(());
        }
        self.tally.count_attempt(now, receipt, &outcome);
        if let Some(wait) = backoff {
            self.queue.add_stderr(output);
            self.tally.retries += 1;
            self.retries.add(job, receipt, now + wait.max(pause));
            return Ok(());
        }
        let must_save = self.saves_output && outcome.is_success();
        let mut printout = self.conclude(job, outcome, output);
        let saved = if must_save { self.printer.ledger.save(&mut printout) } else { Ok(()) };
        self.enqueue(printout);
        saved
    }

    /// Accounts for a job's last attempt.
    fn conclude(&mut self, job: Job, outcome: Outcome, mut output: Output) -> Printout {
        self.tally.count_finished(&job, &outcome);
        if !outcome.is_success() {
            self.printer.ledger.add_failure(&job);
        }
        // Half a line would be glued to the output of the run that does the job again.
        if outcome.is_cut_short() && self.printer.ledger.expects_a_rerun() {
            output.stdout.clear();
        }
        Printout { output, finished: Some((job, outcome)) }
    }

    fn enqueue(&mut self, printout: Printout) {
        let Some((job, _)) = &printout.finished else { return };
        job.records[1..].iter().for_each(|record| self.queue.skip(record.number));
        self.queue.add(job.tag.number, printout);
    }

    /// After a stop, gives up on the jobs that will not run, and on waiting for them.
    fn give_up_waiting(&mut self) {
        self.unfinished.extend(self.retries.abandon());
        let first_running = self.pool.running().min();
        if !self.saves_output {
            self.queue.skip_to(first_running.unwrap_or(u64::MAX));
        } else if first_running.is_none() {
            self.queue.take_early().into_iter().for_each(|it| self.leave_for_next_run(it));
        }
    }

    /// The next run prints a saved job in its place, and runs any other again.
    fn leave_for_next_run(&mut self, Printout { output, finished }: Printout) {
        match (finished, output.stdout.saved_path().and_then(Path::parent)) {
            (_, Some(directory)) => notice::once(|| {
                let name = text::path(directory);
                format!(
                    "the output of jobs that finished ahead of an earlier one is in {name}; the next run prints it in order"
                )
            }),
            (Some((job, outcome)), _) if outcome.is_success() => {
                self.unfinished.extend(job.records)
            }
            (Some((job, outcome)), _) => self.printer.screen.say(&job.complaint(&outcome)),
            (None, _) => {}
        }
        self.queue.add_stderr(output);
    }

    fn skip_if_done(&mut self, record: Records, tag: Tag) -> bool {
        match self.printer.ledger.cross_off(record, &self.spools) {
            Earlier::Nothing => return false,
            Earlier::Everything => self.queue.skip(tag.number),
            Earlier::Unprinted(printout) => self.queue.add(tag.number, *printout),
        }
        self.pool.health.last_skipped = tag.number;
        true
    }

    fn has_nothing_to_print(&self) -> bool {
        self.queue.due() == 0 && !self.printer.is_blocked()
    }
}

fn not_run(receipt: Receipt) -> Event {
    Event::Finished { receipt, feedback: Feedback::None, will_retry: false }
}

impl Sink for Jobs {
    fn advance(
        &mut self,
        now: Time,
        ready: &Ready,
        _: &Pace,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        self.printer.stdout.advance(ready);
        let mut judged = self.pool.advance(now, ready, self.has_nothing_to_print());
        self.pool.charge_late_reads(now, events);
        // A start that was delayed is charged again, or the next job could start at the same moment.
        events.extend(self.late_starts.drain(..).map(|Receipt { lane, cost, sent, .. }| {
            Event::ReadLate { lane, late: Late { cost, age: now - sent, refills_bucket: true } }
        }));
        while let Some(attempted) = self.pool.take_ended(now) {
            let Attempted { job, outcome, .. } = &attempted;
            let will_retry = self.options.retry.wait(job, outcome).is_some();
            judged = judged.and(self.pool.health.judge(job, &outcome.end, will_retry));
            match outcome.end {
                End::Unread(_) if !self.is_stopping => {
                    self.starts.put_back(attempted.job, attempted.receipt)
                }
                _ => judged = judged.and(self.judge(now, attempted)),
            }
        }
        if self.is_stopping || judged.is_err() {
            self.stop(now, Stop::Finish);
        }
        let printed = self.printer.print(&mut self.queue, &self.options);
        self.pauses.advance(now, &mut self.events);
        events.append(&mut self.events);
        self.retries.schedule_due(now, events);
        judged.and(printed)
    }

    fn header(&mut self, header: &Header) -> Result<()> {
        self.options.template.bind(header)?;
        self.pauses.key.iter_mut().try_for_each(|key| key.bind(header))?;
        self.printer.ledger.note_header(header)
    }

    fn room(&self, _: Tag) -> Allowance {
        Allowance::up_to(Cost { records: self.free_slots() as u64, ..Cost::MAX })
    }

    fn send(&mut self, record: Records, tag: Tag, receipt: Receipt) {
        self.pauses.note_send(record, receipt);
        if let Some(job) = self.retries.take_scheduled(tag.number) {
            return self.starts.add_whole(job, receipt);
        }
        let added = self.starts.add(record, tag, receipt, &self.options.template);
        self.took(record, tag, added);
    }

    fn absorb(&mut self, record: Records, tag: Tag, how: Absorb) -> bool {
        match how {
            Absorb::AsDone => !tag.is_retry() && self.skip_if_done(record, tag),
            Absorb::IntoBatch => {
                let added = self.starts.add_to_batch(record, tag, &self.options.template);
                self.took(record, tag, added)
            }
        }
    }

    fn note(&mut self, note: Note) {
        match note {
            Note::Dropped(tag) => {
                self.queue.skip(tag.number);
                self.printer.ledger.has_dropped = true;
            }
            Note::Suspending => self.pool.suspend(),
            Note::Resumed(after) => self.pool.resume(after),
            _ => {}
        }
    }

    fn flush(&mut self, now: Time) -> Result<()> {
        for _ in 0..STARTS_PER_TURN {
            if !self.may_start() || now < self.slots.next_try {
                break;
            }
            let is_late = self.starts.is_delayed;
            let Some((job, receipt)) = self.starts.pop() else { break };
            match job {
                Some(job) => self.start(now, job, receipt, is_late)?,
                None => self.events.push(not_run(receipt)),
            }
        }
        Ok(())
    }

    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        self.printer.stdout.writer.waits(waits);
        self.pool.waits(now, self.has_nothing_to_print(), waits);
        waits.until(self.retries.next_due());
        if self.may_start() {
            waits.until(self.slots.next_try);
        }
        if !self.events.is_empty()
            || !self.late_starts.is_empty()
            || self.pauses.withholds_slots()
            || self.queue.due() > 0 && !self.printer.is_blocked()
        {
            waits.until(now);
        }
    }

    fn publish(&mut self, counters: &mut Counters) {
        self.tally.publish(counters);
        counters.jobs.running = self.running() as u64;
        counters.jobs.retrying = self.retries.backing_off() as u64;
    }

    fn status(&self) -> Status {
        let has_failed_too_often =
            self.options.max_failures.is_some_and(|most| self.tally.failed_jobs >= most);
        // Idle workers are waited for only once they have been told to exit.
        let is_working = if self.is_stopping { !self.pool.is_empty() } else { self.running() > 0 };
        Status {
            holds_for: if self.printer.is_blocked() { Hold::Reader } else { Hold::Slot },
            accepts_input: self.retries.size + self.queue.memory < MOST_WAITING_MEMORY,
            is_idle: self.starts.waiting() == 0
                && !is_working
                && self.retries.backing_off() == 0
                && self.queue.is_empty()
                && self.printer.is_flushed(),
            is_working,
            ended: match self.printer.stdout.writer.is_reader_gone() {
                true => Some(Ended::ReaderGone),
                false => has_failed_too_often.then_some(Ended::TooManyFailures),
            },
            written: self.printer.stdout.writer.written(),
            unread_since: Time::NEVER,
        }
    }

    fn stop(&mut self, now: Time, how: Stop) {
        self.is_stopping = true;
        while let Some((job, receipt)) = self.starts.pop() {
            self.unfinished.extend(job.into_iter().flat_map(|job| job.records));
            self.events.push(not_run(receipt));
        }
        self.give_up_waiting();
        self.pool.dismiss_idle_workers();
        if let Stop::Interrupt(signal) = how {
            self.pool.interrupt(now, signal);
        }
    }

    fn abandon(&mut self) -> Abandoned {
        self.unfinished.extend(self.pool.abandon().flat_map(|job| job.records));
        self.stop(Time::NEVER, Stop::Finish);
        let undelivered = self.printer.abandon(&mut self.queue, &self.options);
        let mut records = std::mem::take(&mut self.unfinished);
        records.extend(undelivered.into_iter().flat_map(|job| job.records));
        if records.is_empty() {
            self.tally.note_all_finished();
        }
        records.sort_by_key(|record| record.number);
        let unfinished =
            records.into_iter().map(|it| Unfinished { records: it.data, is_torn: false });
        Abandoned { unfinished: unfinished.collect(), file: self.printer.ledger.failed_file() }
    }

    fn close(&mut self, is_complete: bool) -> Result<()> {
        self.printer.ledger.close(is_complete)
    }
}
