//! The children that are running: it starts them, gives them attempts, and ends those that must end.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use super::attempt::{Attempt, Attempted, Capturing};
use super::child::{Child, GRACE, Phase, Pipes};
use super::job::{End, Job};
use super::options::{Options, ResultsTo};
use super::processes::{ChildId, ExitStatus, Launch, Processes, StartError, Stream};
use super::results::MOST_STDOUT;
use super::spool::Spools;
use super::worker::{Health, TIME_TO_EXIT, Worker};
use crate::os::{Ready, Waits};
use crate::output::Screen;
use crate::record::Tag;
use crate::sink::{Event, Receipt};
use crate::template::{Channel, Invocation};
use crate::units::Time;
use crate::{notice, text};

pub struct Pool {
    processes: Box<dyn Processes>,
    timeout: Option<Duration>,
    screen: Rc<Screen>,
    capturing: Rc<Capturing>,
    /// Whether stdout, and stderr, go through dripfeed.
    pub captured: [bool; 2],
    pub has_workers: bool,
    pub health: Health,
    /// In the order of their ids.
    children: Vec<Child>,
    /// Finished children whose daemons hold stderr open. Closing it would kill them when they write.
    daemons: Vec<Child>,
    next_id: ChildId,
    buffer: Vec<u8>,
}

impl Pool {
    pub fn new(
        processes: Box<dyn Processes>,
        options: &Options,
        spools: Rc<Spools>,
        screen: Rc<Screen>,
    ) -> Pool {
        let is_only_for_results = options.results == Some(ResultsTo::Stdout);
        let most_stdout = if is_only_for_results { MOST_STDOUT as u64 } else { u64::MAX };
        Pool {
            processes,
            timeout: options.timeout,
            screen,
            capturing: Rc::new(Capturing { spools, most_stdout, fail_if: options.fail_if.clone() }),
            captured: options.captured(),
            has_workers: options.template.channel() == Channel::Worker,
            health: Health::default(),
            children: Vec::new(),
            daemons: Vec::new(),
            next_id: ChildId(1),
            buffer: vec![0; 64 * 1024],
        }
    }

    /// The numbers of the jobs that are being attempted.
    pub fn running(&self) -> impl Iterator<Item = u64> {
        self.children.iter().filter_map(|child| Some(child.attempt.as_ref()?.job.tag.number))
    }

    /// Whether no child is left, not even an idle worker.
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// Gives the invocation to an idle worker or a new child. Returns where `watch` will find that.
    pub fn launch(
        &mut self,
        now: Time,
        mut invocation: Invocation,
        (tag, receipt): (Tag, Receipt),
    ) -> Result<usize, StartError> {
        let line = invocation.stdin.take_if(|_| self.has_workers).map(|pieces| pieces.concat());
        let index = self.children.iter().position(Child::is_idle).unwrap_or(self.children.len());
        if index == self.children.len() {
            let (id, captured, is_worker) = (self.next_id, self.captured, self.has_workers);
            self.processes.start(now, Launch { id, invocation, captured, is_worker, tag })?;
            self.next_id.0 += 1;
            self.children.push(Child::new(id, is_worker.then(|| Worker::new(receipt)), captured));
        }
        let child = &mut self.children[index];
        if let Some((worker, line)) = child.worker.as_mut().zip(line) {
            self.health.first_start.get_or_insert(now);
            worker.ask(line);
            worker.write(&mut *self.processes, child.id);
        }
        Ok(index)
    }

    pub fn watch(&mut self, index: usize, now: Time, job: Job, receipt: Receipt) {
        self.children[index].attempt =
            Some(Attempt::new(job, receipt, now, self.capturing.clone()));
        self.children[index].limit_time(self.timeout);
    }

    /// Gathers exits and output, and only then looks at the time: a job that ended while dripfeed
    /// was held up has not timed out. The stderr of workers and daemons is read only if `may_print`.
    pub fn advance(&mut self, now: Time, ready: &Ready, may_print: bool) -> Result<()> {
        while let Some((id, status)) = self.processes.next_exit(now) {
            if let Ok(index) = self.children.binary_search_by_key(&id, |child| child.id) {
                self.children[index].exit = Some(status);
            }
        }
        let Pool { processes, buffer, screen, .. } = self;
        let mut pipes = Pipes { processes: &mut **processes, ready, buffer, screen };
        let mut in_step = Ok(());
        for child in self.daemons.iter_mut().filter(|_| may_print).chain(&mut self.children) {
            child.streams(may_print).for_each(|stream| child.read(stream, &mut pipes));
            let is_terminating = child.is_terminating();
            if let Some(worker) = child.worker.as_mut().filter(|_| !is_terminating) {
                worker.write(pipes.processes, child.id);
                in_step = in_step.and(worker.check_output());
            }
        }
        let gone = self.daemons.extract_if(.., |daemon| !daemon.is_open(Stream::Stderr));
        gone.for_each(|daemon| self.processes.forget(daemon.id));
        self.terminate(now, Signal::TERM, |child| child.reason_to_end(now));
        self.advance_terminations(now);
        self.health.advance(now);
        in_step
    }

    /// Charges again for the records that have had to wait for a worker to start.
    pub fn charge_late_reads(&mut self, now: Time, events: &mut Vec<Event>) {
        for Child { id, worker, attempt, .. } in &mut self.children {
            let (Some(worker), Some(attempt)) = (worker, attempt) else { continue };
            let unread = || self.processes.unread_input(*id);
            let late = worker.charge_while_starting(now, attempt.receipt, unread);
            events.extend(late.filter(|_| !attempt.job.tag.is_free));
        }
    }

    pub fn take_ended(&mut self, now: Time) -> Option<Attempted> {
        loop {
            let mut children = self.children.iter().enumerate();
            let (index, mut end) = children.find_map(|(at, it)| Some((at, it.end()?)))?;
            let child = &mut self.children[index];
            let (attempt, reply) = (child.attempt.take(), self.processes.take_reply(child.id));
            match (&mut child.worker, &end) {
                (Some(worker), End::Answered) => {
                    *worker = Worker::after_answer();
                    child.limit_time(None);
                }
                (Some(_), _) if attempt.is_none() => self.note_idle_exit(&end),
                (Some(worker), &End::Unanswered(status))
                    if worker.has_read_nothing(self.processes.unread_input(child.id)) =>
                {
                    // A replacement that cannot start fails its attempt, and so gets a backoff.
                    if worker.has_ever_answered {
                        self.note_idle_exit(&end);
                        end = End::Unread(status);
                    } else if !self.health.has_any_answer {
                        end = End::Unread(status);
                    }
                }
                _ => {}
            }
            if end != End::Answered {
                self.remove(index);
            }
            if let Some(attempt) = attempt {
                let mut attempted = attempt.conclude(now, end, reply);
                if self.has_workers && attempted.outcome.end != End::Answered {
                    attempted.output.stdout.clear();
                }
                return Some(attempted);
            }
        }
    }

    fn remove(&mut self, index: usize) {
        let mut child = self.children.remove(index);
        if child.is_open(Stream::Stderr) && !child.is_terminating() && child.worker.is_none() {
            (child.exit, child.phase) = (None, Phase::Untimed);
            self.daemons.push(child);
        } else {
            self.processes.forget(child.id);
        }
    }

    /// Closes the stdin of the workers that are idle, which tells them to exit.
    pub fn dismiss_idle_workers(&mut self) {
        let limit = self.time_to_exit();
        for child in self.children.iter_mut().filter(|child| child.attempt.is_none()) {
            if let Some(worker) = child.worker.as_mut().filter(|it| !it.is_dismissed) {
                worker.is_dismissed = true;
                self.processes.close_input(child.id);
                child.limit_time(Some(limit));
            }
        }
    }

    fn time_to_exit(&self) -> Duration {
        self.timeout.unwrap_or_default().max(TIME_TO_EXIT)
    }

    /// A worker that ends badly may have lost work that it had put off, or answered with an error.
    fn note_idle_exit(&self, end: &End) {
        match end {
            End::Unanswered(ExitStatus::Code(0)) | End::Interrupted => {}
            End::Unanswered(status) => notice::once(|| {
                format!(
                    "a worker ended with {status} after its last answer, which still counts as a success"
                )
            }),
            _ => notice::once(|| {
                let limit = text::span(self.time_to_exit());
                format!(
                    "a worker was stopped, as it had closed its stdout, or had not exited {limit} after its \
                     stdin was closed; a longer --timeout would wait for that"
                )
            }),
        }
    }

    /// Closes the stderr of the oldest daemon, to free a descriptor. False if there is none.
    pub fn close_oldest_daemon(&mut self) -> bool {
        let oldest = (!self.daemons.is_empty()).then(|| self.daemons.remove(0));
        oldest.map(|daemon| self.processes.forget(daemon.id)).is_some()
    }

    pub fn interrupt(&mut self, now: Time, signal: Signal) {
        self.terminate(now, signal, |_| Some(End::Interrupted));
    }

    /// Stops the jobs until `resume`.
    pub fn suspend(&mut self) {
        // Jobs have no terminal, so TSTP would not stop them.
        self.signal_all(Signal::STOP);
    }

    pub fn resume(&mut self, paused: Duration) {
        self.signal_all(Signal::CONT);
        for child in &mut self.children {
            if let Phase::Timed { deadline, .. } = &mut child.phase {
                *deadline = *deadline + paused;
            }
        }
    }

    /// Kills whatever still runs.
    pub fn abandon(&mut self) -> impl Iterator<Item = Job> {
        self.signal_all(Signal::KILL);
        self.children.drain(..).filter_map(|child| Some(child.attempt?.job))
    }

    pub fn waits<'a>(&'a self, now: Time, may_print: bool, waits: &mut Waits<'a>) {
        self.processes.waits_for_exits(waits);
        waits.until(self.health.notice_time(now));
        for child in self.daemons.iter().filter(|_| may_print).chain(&self.children) {
            child.waits(now, waits);
            for stream in child.streams(may_print) {
                self.processes.waits_for_output(child.id, stream, waits);
            }
            if !child.is_terminating()
                && child.worker.as_ref().is_some_and(Worker::has_more_to_write)
            {
                self.processes.waits_for_room(child.id, waits);
            }
        }
    }

    /// Signals the children for which `why` gives a reason, all in one scan of the processes.
    fn terminate(&mut self, now: Time, signal: Signal, why: impl Fn(&mut Child) -> Option<End>) {
        let mut ids = Vec::new();
        for child in self.children.iter_mut().filter(|child| !child.is_terminating()) {
            if let Some(why) = why(child) {
                child.phase = Phase::Terminating { why, kill_at: now + GRACE, is_over: false };
                ids.push(child.id);
            }
        }
        self.processes.signal(&ids, signal);
        // A stopped process would not see the signal.
        self.processes.signal(&ids, Signal::CONT);
    }

    /// A termination is over once it has come to KILL, or no descendant is left.
    fn advance_terminations(&mut self, now: Time) {
        let (mut overdue, mut exited) = (Vec::new(), Vec::new());
        for child in &self.children {
            match child.phase {
                Phase::Terminating { kill_at, is_over: false, .. } if now >= kill_at => {
                    overdue.push(child.id)
                }
                Phase::Terminating { is_over: false, .. } => {
                    exited.extend(child.exit.map(|_| child.id))
                }
                _ => {}
            }
        }
        self.processes.signal(&overdue, Signal::KILL);
        let survivors = self.processes.survivors(&exited);
        for Child { id, phase, .. } in &mut self.children {
            if let Phase::Terminating { is_over, .. } = phase {
                *is_over |= overdue.contains(id) || exited.contains(id) && !survivors.contains(id);
            }
        }
    }

    fn signal_all(&mut self, signal: Signal) {
        self.processes.signal(&Vec::from_iter(self.children.iter().map(|child| child.id)), signal);
    }
}
