//! The children that are running: it starts them, gives them attempts, and ends those that must end.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use super::attempt::{Attempt, Attempted, Capturing};
use super::child::Child;
use super::job::{End, Job};
use super::options::Options;
use super::processes::{ChildId, ExitStatus, Launch, Processes, StartError, Stream};
use super::worker::{Health, TIME_TO_EXIT, Worker};
use crate::os::{Ready, Waits};
use crate::record::Tag;
use crate::sink::{Event, Receipt};
use crate::template::{Channel, Invocation};
use crate::units::Time;
use crate::{notice, text};

pub struct Pool {
    processes: Box<dyn Processes>,
    timeout: Option<Duration>,
    capturing: Capturing,
    pub has_workers: bool,
    pub health: Health,
    /// In the order of their ids.
    children: Vec<Child>,
    /// Finished children whose daemons hold stderr open. Closing it would kill them when they write.
    daemons: VecDeque<ChildId>,
    next_id: ChildId,
    buffer: Vec<u8>,
}

impl Pool {
    pub fn new(processes: Box<dyn Processes>, options: &Options) -> Pool {
        Pool {
            processes,
            timeout: options.timeout,
            capturing: options.capturing(),
            has_workers: options.template.channel() == Channel::Worker,
            health: Health::default(),
            children: Vec::new(),
            daemons: VecDeque::new(),
            next_id: ChildId(1),
            buffer: vec![0; 64 * 1024],
        }
    }

    /// The numbers of the jobs that are being attempted.
    pub fn running(&self) -> impl Iterator<Item = u64> {
        self.children.iter().filter_map(|child| Some(child.attempt.as_ref()?.job.number()))
    }

    /// Whether no child is left, not even an idle worker.
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    pub fn captures_stdout(&self) -> bool {
        self.capturing.captured[Stream::Stdout as usize]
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
            let (id, captured) = (self.next_id, self.capturing.captured);
            let is_worker = self.has_workers;
            self.processes.start(now, Launch { id, invocation, captured, is_worker, tag })?;
            self.next_id.0 += 1;
            self.children.push(Child::new(id, is_worker.then(|| Worker::new(receipt)), captured));
        }
        if let (Child { id, worker: Some(worker), .. }, Some(line)) =
            (&mut self.children[index], line)
        {
            self.health.note_start(now);
            worker.ask(line);
            worker.write(&mut *self.processes, *id);
        }
        Ok(index)
    }

    pub fn watch(&mut self, index: usize, attempt: Attempt) {
        self.children[index].attempt = Some(attempt);
        self.children[index].limit_time(self.timeout);
    }

    /// Gathers exits and output, and only then looks at the time: a job that ended while dripfeed
    /// was held up has not timed out. The stderr of workers and daemons is read only if `may_print`.
    pub fn advance(
        &mut self,
        now: Time,
        ready: &Ready,
        may_print: bool,
        print: &dyn Fn(&[u8]),
    ) -> Result<()> {
        if may_print {
            self.read_daemons(ready, print);
        }
        while let Some((id, status)) = self.processes.next_exit(now) {
            if let Ok(index) = self.children.binary_search_by_key(&id, |child| child.id) {
                self.children[index].exit = Some(status);
            }
        }
        let mut in_step = Ok(());
        for child in &mut self.children {
            for &stream in streams_to_read(child, may_print) {
                let (source, store) =
                    ((&mut *self.processes as _, ready), (&mut self.buffer[..], &self.capturing));
                child.read(stream, source, store, print);
            }
            let is_terminating = child.is_terminating();
            if let Some(worker) = child.worker.as_mut().filter(|_| !is_terminating) {
                worker.write(&mut *self.processes, child.id);
                in_step = in_step.and(worker.check_output());
            }
        }
        self.terminate(now, Signal::TERM, End::Interrupted, |child| {
            child.has_overflowed() || child.worker.as_ref().is_some_and(Worker::is_out_of_step)
        });
        self.terminate(now, Signal::TERM, End::TimedOut, |child| child.is_overdue(now));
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
            events.extend(late.filter(|_| !attempt.job.tag().is_free));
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
                    worker.accept_answer();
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
                let mut attempted =
                    attempt.conclude(now, end, reply, self.capturing.fail_if.as_ref());
                if self.has_workers && attempted.outcome.end != End::Answered {
                    attempted.output.stdout.clear();
                }
                return Some(attempted);
            }
        }
    }

    fn remove(&mut self, index: usize) {
        let child = self.children.remove(index);
        if child.is_open(Stream::Stderr) && !child.is_terminating() && child.worker.is_none() {
            self.daemons.push_back(child.id);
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

    /// Passes on what the daemons of finished jobs have written to stderr.
    fn read_daemons(&mut self, ready: &Ready, print: &dyn Fn(&[u8])) {
        self.daemons.retain(|&id| {
            if !self.processes.is_readable(id, Stream::Stderr, ready) {
                return true;
            }
            match self.processes.read(id, Stream::Stderr, &mut self.buffer) {
                Ok(length @ 1..) => print(&self.buffer[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => {
                    self.processes.forget(id);
                    return false;
                }
            }
            true
        });
    }

    /// Closes the stderr of the oldest daemon, to free a descriptor. False if there is none.
    pub fn close_oldest_daemon(&mut self) -> bool {
        self.daemons.pop_front().map(|id| self.processes.forget(id)).is_some()
    }

    pub fn interrupt(&mut self, now: Time, signal: Signal) {
        self.terminate(now, signal, End::Interrupted, |_| true);
    }

    /// Stops the jobs until `resume`.
    pub fn suspend(&mut self) {
        // Jobs have no terminal, so TSTP would not stop them.
        self.processes.signal(&self.ids_where(|_| true), Signal::STOP);
    }

    pub fn resume(&mut self, paused: Duration) {
        self.processes.signal(&self.ids_where(|_| true), Signal::CONT);
        self.children.iter_mut().for_each(|child| child.extend_time(paused));
    }

    /// Kills whatever still runs.
    pub fn abandon(&mut self) -> impl Iterator<Item = Job> {
        let all = self.ids_where(|_| true);
        self.processes.signal(&all, Signal::KILL);
        self.children.drain(..).filter_map(|child| Some(child.attempt?.job))
    }

    pub fn waits<'a>(&'a self, now: Time, may_print: bool, waits: &mut Waits<'a>) {
        self.processes.waits_for_exits(waits);
        waits.until(self.health.notice_time(now));
        for child in &self.children {
            child.waits(now, waits);
            for &stream in streams_to_read(child, may_print).iter().filter(|it| child.is_open(**it))
            {
                self.processes.waits_for_output(child.id, stream, waits);
            }
            if !child.is_terminating()
                && child.worker.as_ref().is_some_and(Worker::has_more_to_write)
            {
                self.processes.waits_for_room(child.id, waits);
            }
        }
        if may_print {
            for &id in &self.daemons {
                self.processes.waits_for_output(id, Stream::Stderr, waits);
            }
        }
    }

    fn terminate(
        &mut self,
        now: Time,
        signal: Signal,
        why: End,
        mut is_chosen: impl FnMut(&mut Child) -> bool,
    ) {
        let mut ids = Vec::new();
        for child in &mut self.children {
            if !child.is_terminating() && is_chosen(child) {
                child.begin_termination(now, why.clone());
                ids.push(child.id);
            }
        }
        if !ids.is_empty() {
            self.processes.signal(&ids, signal);
            // A stopped process would not see the signal.
            self.processes.signal(&ids, Signal::CONT);
        }
    }

    fn advance_terminations(&mut self, now: Time) {
        let mut over = self.ids_where(|child| child.is_due_to_be_killed(now));
        self.processes.signal(&over, Signal::KILL);
        let awaited = self.ids_where(Child::awaits_descendants);
        let survivors = self.processes.survivors(&awaited);
        over.extend(awaited.into_iter().filter(|id| !survivors.contains(id)));
        for child in self.children.iter_mut().filter(|child| over.contains(&child.id)) {
            child.finish_termination();
        }
    }

    fn ids_where(&self, is_chosen: impl Fn(&Child) -> bool) -> Vec<ChildId> {
        self.children.iter().filter(|child| is_chosen(child)).map(|child| child.id).collect()
    }
}

/// A worker's stderr is printed as it is read, so it waits until that is possible.
fn streams_to_read(child: &Child, may_print: bool) -> &'static [Stream] {
    match may_print || child.worker.is_none() || child.exit.is_some() {
        true => &[Stream::Stdout, Stream::Stderr],
        false => &[Stream::Stdout],
    }
}
