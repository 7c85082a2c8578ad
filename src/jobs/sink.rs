//! `Jobs`, the sink that moves each job from one stage to the next.

use std::rc::Rc;

use anyhow::Result;

use super::attempt::{Ended, Live, Output};
use super::curl;
use super::job::{End, Job, Outcome, Record};
use super::ledger::Ledger;
use super::options::{Options, ResultsTo};
use super::order::{Kind, PrintQueue, Printout};
use super::pool::Pool;
use super::printer::{Printer, Results};
use super::processes::{Processes, StartError};
use super::retry::Retries;
use super::slots::JobSlots;
use super::spool::Spool;
use super::starts::Starts;
use super::tally::Tally;
use crate::counters::Counters;
use crate::limit::{Allowance, Late};
use crate::os::{Ready, Waits};
use crate::output::{Port, Purpose, Screen, SideFiles};
use crate::record::{Header, Records, Tag};
use crate::sink::{
    self, Abandoned, Absorb, Event, Feedback, Note, Pace, Receipt, Sink, Status, Stop, Unfinished,
};
use crate::units::{Cost, Hold, Time};

/// For the captured output of all jobs together. The simulation's is small, so that it is soon full.
const OUTPUT_BUDGET: u64 = if cfg!(test) { 1 << 20 } else { 512 << 20 };
/// No more input is read while jobs that wait for a retry, or for their turn, take this much memory.
const MOST_HELD: usize = 64 << 20;
/// Starting a process takes time, in which signals and other jobs go unattended.
const STARTS_PER_TURN: usize = 32;
const TOO_LONG: &str = "too long for an argument; --stdin takes any record";

pub struct Jobs {
    options: Options,
    starts: Starts,
    slots: JobSlots,
    pool: Pool,
    spool: Spool,
    retries: Retries,
    queue: PrintQueue,
    printer: Printer,
    ledger: Ledger,
    tally: Tally,
    /// For the next `advance`.
    events: Vec<Event>,
    is_stopping: bool,
    unfinished: Vec<Record>,
}

impl Jobs {
    pub fn open(
        options: Options,
        stdout: Box<dyn Port>,
        screen: Rc<Screen>,
        files: &mut SideFiles,
        processes: Box<dyn Processes>,
    ) -> Result<Jobs> {
        let ledger = Ledger::open(&options, files)?;
        let results = match &options.results {
            Some(ResultsTo::File(path)) if !options.is_dry_run => {
                Results::File(files.open("--results", path, Purpose::Keep)?)
            }
            Some(ResultsTo::Stdout) if !options.is_dry_run => Results::Stdout,
            _ => Results::None,
        };
        let spool = Spool::new(OUTPUT_BUDGET);
        Ok(Jobs {
            starts: Starts::new(options.batch),
            slots: JobSlots::new(if options.is_dry_run { STARTS_PER_TURN } else { options.slots }),
            pool: Pool::new(processes, options.timeout, options.capturing(), spool.clone()),
            spool,
            retries: Retries::default(),
            queue: PrintQueue::new(options.keeps_order && !options.is_dry_run),
            printer: Printer::new(stdout, screen, results),
            ledger,
            tally: Tally::default(),
            events: Vec::new(),
            is_stopping: false,
            unfinished: Vec::new(),
            options,
        })
    }

    /// Gives the simulation a `--failed` file that is not on disk.
    #[cfg(test)]
    pub fn with_failed(self, failed: crate::output::SideFile) -> Jobs {
        Jobs { ledger: Ledger::with_failed(failed), ..self }
    }

    fn free_slots(&self) -> usize {
        if self.starts.is_delayed() || self.queue.waiting() >= self.slots.usable() {
            return 0;
        }
        self.slots.usable().saturating_sub(self.pool.running() + self.starts.waiting())
    }

    fn may_start(&self) -> bool {
        self.starts.waiting() > 0 && self.pool.running() < self.slots.usable()
    }

    fn start(&mut self, now: Time, job: Job, receipt: Receipt, is_late: bool) -> Result<()> {
        let owes_charge = is_late && !job.tag().is_free;
        match self.options.template.fill(&job.numbered()) {
            Err(why) => self.refuse(job, why),
            Ok(invocation) if self.options.is_dry_run => {
                self.queue.add_line(&curl::describe(invocation), &self.spool);
            }
            Ok(invocation) => match self.pool.start(now, (job, receipt), invocation) {
                Ok(()) => {
                    self.slots.note_start(now);
                    // Charged as of now, or the next job could start at the same moment.
                    if owes_charge {
                        let (cost, age) = (Cost::record(0), now - receipt.sent);
                        let late = Late { cost, age, refills_bucket: true };
                        self.events.push(Event::ReadLate { lane: receipt.lane, late });
                    }
                    return Ok(());
                }
                Err((job, StartError::TooLong)) => self.refuse(job, TOO_LONG),
                Err((job, StartError::Shortage(what))) => {
                    self.starts.put_back(job, receipt);
                    if self.pool.running() == 0 && self.pool.let_a_daemon_go() {
                        return Ok(());
                    }
                    return self.slots.note_shortage(now, self.pool.running(), what);
                }
                Err((job, StartError::Fatal(error))) => {
                    self.starts.put_back(job, receipt);
                    self.stop(now, Stop::Finish);
                    return Err(error);
                }
            },
        }
        self.events.push(Event::Finished { receipt, feedback: Feedback::None });
        Ok(())
    }

    /// Fails a job of which no command can be made.
    fn refuse(&mut self, job: Job, why: impl ToString) {
        self.finish(job, Outcome::unusable(why), Output::empty(&self.spool));
    }

    /// Decides what follows an attempt: a retry, a later run, or nothing.
    fn judge(&mut self, now: Time, ended: Ended, outcome: Outcome) {
        let Ended { job, receipt, output, live, .. } = ended;
        let retries = job.tag().retries;
        if let Some(wait) = outcome.reply.wait.filter(|wait| !wait.is_zero()) {
            self.events.push(Event::Pause { lane: receipt.lane, until: now + wait });
            self.tally.note_pause(now, wait, &job);
        }
        let feedback = match self.options.is_adaptive {
            true => self.options.retry.feedback(retries, &outcome),
            false => Feedback::None,
        };
        self.events.push(Event::Finished { receipt, feedback });

        let behind_live = if live == Live::No { Vec::new() } else { self.queue.end_live() };
        // A job that writes straight to a pipe with no reader is killed by it, and has not failed.
        let has_lost_reader = self.printer.is_reader_gone() && !self.pool.captures_stdout();
        if outcome.end == End::Interrupted || has_lost_reader && !outcome.is_success() {
            self.queue.add(Printout::without_stdout(output));
            self.unfinished.extend(job.into_records());
        } else {
            self.tally.count_attempt(now, receipt, &outcome);
            match self.options.retry.wait(retries, &outcome) {
                Some(wait) if live != Live::Both => {
                    self.queue.add(Printout::without_stdout(output));
                    self.tally.count_retry();
                    self.retries.add(job, now + wait);
                }
                _ => self.finish(job, outcome, output),
            }
        }
        behind_live.into_iter().for_each(|printout| self.queue.add(printout));
    }

    fn finish(&mut self, job: Job, outcome: Outcome, mut output: Output) {
        self.tally.count_finished(&job, &outcome);
        if !outcome.is_success() {
            self.ledger.add_failure(&job);
        }
        // Half a line would be glued to the output of the run that does the job again.
        if outcome.end == End::Evicted || outcome.is_cut_short() && self.ledger.expects_a_rerun() {
            output.stdout.take();
        }
        job.records()[1..].iter().for_each(|record| self.queue.skip(record.number));
        self.queue.add_last(job.number(), Printout { output, kind: Kind::Finished(job, outcome) });
    }

    fn print(&mut self) -> Result<()> {
        if self.is_stopping {
            self.unfinished.extend(self.retries.abandon());
            self.queue.skip_to(self.pool.first_number().unwrap_or(u64::MAX));
        }
        let printed = self.printer.print(&mut self.queue, &self.options.template, &mut self.ledger);
        if !self.queue.has_due() {
            // Once the spool is full, one attempt is printed as it runs, and the others wait.
            if self.spool.is_full() && !self.pool.has_live_attempt() {
                self.pool.make_one_live(self.queue.turn());
            }
            self.pool.take_part().into_iter().for_each(|part| self.queue.add_part(part));
        }
        printed
    }

    fn skip_if_done(&mut self, record: Records, tag: Tag) -> bool {
        let is_done = !tag.is_retry() && self.ledger.cross_off(record);
        if is_done {
            self.tally.count_resumed();
            self.queue.skip(tag.number);
        }
        is_done
    }

    fn break_deadlock(&mut self, now: Time) {
        // Under --keep-order, jobs that wait for the spool may hold every slot, while the one job
        // whose output could be printed needs a slot to run.
        let is_deadlocked = self.spool.is_full()
            && self.has_nothing_to_print()
            && self.queue.turn().is_some_and(|turn| {
                !self.pool.is_running(turn) && !self.retries.is_backing_off(turn)
            });
        if is_deadlocked && self.pool.running() >= self.slots.usable() {
            self.pool.evict_one(now);
        }
    }

    fn has_nothing_to_print(&self) -> bool {
        !self.queue.has_due() && !self.printer.is_blocked()
    }
}

impl Sink for Jobs {
    fn advance(
        &mut self,
        now: Time,
        ready: &Ready,
        _: &Pace,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        self.printer.advance(ready);
        if self.has_nothing_to_print() && !self.pool.has_live_attempt() {
            self.pool.read_daemons(ready, |bytes| self.printer.print_stderr_now(bytes));
        }
        self.pool.advance(now, ready);
        if self.printer.is_reader_gone() {
            self.pool.interrupt_pouring(now);
        }
        while let Some((ended, outcome)) = self.pool.take_ended(now) {
            self.judge(now, ended, outcome);
        }
        let printed = self.print();
        events.append(&mut self.events);
        self.retries.schedule_due(now, events);
        printed
    }

    fn header(&mut self, header: &Header) -> Result<()> {
        self.options.template.bind(header)?;
        self.ledger.note_header(header)
    }

    fn room(&self, _: Tag) -> Allowance {
        Allowance::up_to(Cost { records: self.free_slots() as u64, ..Cost::MAX })
    }

    fn send(&mut self, record: Records, tag: Tag, receipt: Receipt) {
        match self.retries.take_scheduled(tag.number) {
            Some(job) => self.starts.add_whole(job, receipt),
            None => self.starts.add(record, tag, receipt, &self.options.template),
        }
    }

    fn absorb(&mut self, record: Records, tag: Tag, how: Absorb) -> bool {
        match how {
            Absorb::AsDone => self.skip_if_done(record, tag),
            Absorb::IntoBatch => self.starts.add_to_batch(record, tag, &self.options.template),
        }
    }

    fn note(&mut self, note: Note) {
        match note {
            Note::Dropped(tag) => self.queue.skip(tag.number),
            Note::Held(now) => self.break_deadlock(now),
            Note::Suspending => self.pool.suspend(),
            Note::Resumed(after) => self.pool.resume(after),
            Note::Gap { .. } => {}
        }
    }

    fn flush(&mut self, now: Time) -> Result<()> {
        for (job, why) in self.starts.take_refused() {
            self.refuse(job, why);
        }
        for _ in 0..STARTS_PER_TURN {
            if !self.may_start() || now < self.slots.next_try() {
                break;
            }
            let is_late = self.starts.is_delayed();
            match self.starts.pop() {
                Some((Some(job), receipt)) => self.start(now, job, receipt, is_late)?,
                Some((None, receipt)) => {
                    self.events.push(Event::Finished { receipt, feedback: Feedback::None });
                }
                None => {}
            }
        }
        Ok(())
    }

    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        self.printer.waits(waits);
        self.pool.waits(now, self.has_nothing_to_print(), waits);
        waits.until(self.retries.next_due());
        if self.may_start() {
            waits.until(self.slots.next_try());
        }
        if !self.events.is_empty() || self.queue.has_due() && !self.printer.is_blocked() {
            waits.until(now);
        }
    }

    fn publish(&mut self, counters: &mut Counters) {
        self.tally.add_notice(self.slots.take_notice());
        self.tally.add_notice(self.pool.take_notice());
        self.tally.publish(counters);
        counters.jobs.running = self.pool.running() as u64;
        counters.jobs.retrying = self.retries.backing_off() as u64;
    }

    fn status(&self) -> Status {
        let has_failed_too_often =
            self.options.max_failures.is_some_and(|most| self.tally.failed_jobs() >= most);
        Status {
            holds_for: if self.printer.is_blocked() { Hold::Reader } else { Hold::Slot },
            accepts_input: self.retries.size() + self.queue.early_size() < MOST_HELD,
            is_idle: self.starts.is_empty()
                && self.pool.running() + self.retries.backing_off() == 0
                && self.queue.is_empty()
                && self.printer.is_flushed(),
            is_working: self.pool.running() > 0,
            ended: match self.printer.is_reader_gone() {
                true => Some(sink::Ended::ReaderGone),
                false => has_failed_too_often.then_some(sink::Ended::TooManyFailures),
            },
            written: self.printer.written(),
            unread_since: Time::NEVER,
        }
    }

    fn stop(&mut self, now: Time, how: Stop) {
        self.is_stopping = true;
        while let Some((job, receipt)) = self.starts.pop() {
            self.unfinished.extend(job.into_iter().flat_map(Job::into_records));
            self.events.push(Event::Finished { receipt, feedback: Feedback::None });
        }
        self.unfinished.extend(self.retries.abandon());
        self.queue.skip_to(self.pool.first_number().unwrap_or(u64::MAX));
        if let Stop::Interrupt(signal) = how {
            self.pool.interrupt(now, signal);
        }
    }

    fn abandon(&mut self) -> Abandoned {
        self.unfinished.extend(self.pool.abandon().flat_map(Job::into_records));
        self.stop(Time::NEVER, Stop::Finish);
        let behind_live = self.queue.end_live();
        // This ends the printing of a live attempt, which is not to run into the next.
        self.queue.add(Printout::without_stdout(Output::empty(&self.spool)));
        behind_live.into_iter().for_each(|printout| self.queue.add(printout));
        let undelivered =
            self.printer.abandon(&mut self.queue, &self.options.template, &mut self.ledger);
        let refused = self.starts.take_refused().into_iter().map(|(job, _)| job);
        let mut records = std::mem::take(&mut self.unfinished);
        records.extend(undelivered.into_iter().chain(refused).flat_map(Job::into_records));
        if records.is_empty() {
            self.tally.note_all_finished();
        }
        records.sort_by_key(|record| record.number);
        let unfinished =
            records.into_iter().map(|it| Unfinished { records: it.data, is_torn: false });
        Abandoned { unfinished: unfinished.collect(), file: self.ledger.failed_file() }
    }

    fn close(&mut self) -> Result<()> {
        self.ledger.close()
    }
}
