//! The attempts that are running: it starts them, reads their output, and ends those that must end.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::Signal;

use super::attempt::{Attempt, Attempted, Capturing};
use super::job::{End, Job};
use super::processes::{AttemptId, Launch, Processes, StartError, Stream};
use super::spool::Spools;
use crate::os::{Ready, Waits};
use crate::record::Tag;
use crate::sink::Receipt;
use crate::template::Invocation;
use crate::units::Time;

pub struct Pool {
    processes: Box<dyn Processes>,
    timeout: Option<Duration>,
    capturing: Capturing,
    spools: Rc<Spools>,
    /// In the order of their ids.
    running: Vec<Attempt>,
    /// Finished attempts whose daemons hold stderr open. Closing it would kill them when they write.
    daemons: VecDeque<AttemptId>,
    next_id: AttemptId,
    buffer: Vec<u8>,
}

impl Pool {
    pub fn new(
        processes: Box<dyn Processes>,
        timeout: Option<Duration>,
        capturing: Capturing,
        spools: Rc<Spools>,
    ) -> Pool {
        Pool {
            processes,
            timeout,
            capturing,
            spools,
            running: Vec::new(),
            daemons: VecDeque::new(),
            next_id: AttemptId(1),
            buffer: vec![0; 64 * 1024],
        }
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// The lowest number of a running job.
    pub fn first_number(&self) -> Option<u64> {
        self.running.iter().map(Attempt::number).min()
    }

    pub fn is_running(&self, number: u64) -> bool {
        self.running.iter().any(|attempt| attempt.number() == number)
    }

    pub fn captures_stdout(&self) -> bool {
        self.capturing.captured[Stream::Stdout as usize]
    }

    /// Starts the process of an attempt, which `watch` is then given with its job.
    pub fn launch(
        &mut self,
        now: Time,
        invocation: Invocation,
        tag: Tag,
    ) -> Result<AttemptId, StartError> {
        let id = self.next_id;
        self.processes
            .start(now, Launch { id, invocation, captured: self.capturing.captured, tag })?;
        self.next_id.0 += 1;
        Ok(id)
    }

    pub fn watch(&mut self, now: Time, id: AttemptId, sent: (Job, Receipt)) {
        self.running.push(Attempt::new(id, sent, now, self.timeout, &self.capturing, &self.spools));
    }

    /// Gathers exits and output, and only then looks at the time: a job that ended while dripfeed
    /// was held up has not timed out.
    pub fn advance(&mut self, now: Time, ready: &Ready) {
        while let Some((id, status)) = self.processes.next_exit(now) {
            if let Ok(index) = self.running.binary_search_by_key(&id, Attempt::id) {
                self.running[index].note_exit(status);
            }
        }
        for attempt in &mut self.running {
            attempt.read(
                &mut *self.processes,
                ready,
                &mut self.buffer,
                self.capturing.fail_if.as_ref(),
            );
        }
        self.terminate(now, Signal::TERM, End::TimedOut, |it| it.is_overdue(now));
        self.terminate(now, Signal::TERM, End::Interrupted, |it| it.has_overflowed());
        self.advance_terminations(now);
    }

    pub fn take_ended(&mut self, now: Time) -> Option<Attempted> {
        let mut attempts = self.running.iter().enumerate();
        let (index, end) = attempts.find_map(|(at, it)| Some((at, it.end()?)))?;
        let attempt = self.running.remove(index);
        let reply = self.processes.take_reply(attempt.id());
        if attempt.is_stderr_open() && !attempt.is_terminating() {
            self.daemons.push_back(attempt.id());
        } else {
            self.processes.forget(attempt.id());
        }
        Some(attempt.conclude(now, end, reply, self.capturing.fail_if.as_ref()))
    }

    /// Passes on what the daemons of finished jobs have written to stderr.
    pub fn read_daemons(&mut self, ready: &Ready, mut print: impl FnMut(&[u8])) {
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
        self.running.iter_mut().for_each(|attempt| attempt.extend_time(paused));
    }

    /// Kills whatever still runs.
    pub fn abandon(&mut self) -> impl Iterator<Item = Job> {
        let all = self.ids_where(|_| true);
        self.processes.signal(&all, Signal::KILL);
        self.running.drain(..).map(Attempt::into_job)
    }

    /// Daemons are read only if `may_print`, since their stderr is not captured.
    pub fn waits<'a>(&'a self, now: Time, may_print: bool, waits: &mut Waits<'a>) {
        self.processes.waits_for_exits(waits);
        for attempt in &self.running {
            attempt.waits(now, &*self.processes, waits);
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
        mut is_chosen: impl FnMut(&mut Attempt) -> bool,
    ) {
        let mut ids = Vec::new();
        for attempt in &mut self.running {
            if !attempt.is_terminating() && is_chosen(attempt) {
                attempt.begin_termination(now, why.clone());
                ids.push(attempt.id());
            }
        }
        if !ids.is_empty() {
            self.processes.signal(&ids, signal);
            // A stopped process would not see the signal.
            self.processes.signal(&ids, Signal::CONT);
        }
    }

    fn advance_terminations(&mut self, now: Time) {
        let mut over = self.ids_where(|attempt| attempt.is_due_to_be_killed(now));
        self.processes.signal(&over, Signal::KILL);
        let awaited = self.ids_where(Attempt::awaits_descendants);
        let survivors = self.processes.survivors(&awaited);
        over.extend(awaited.into_iter().filter(|id| !survivors.contains(id)));
        for attempt in self.running.iter_mut().filter(|attempt| over.contains(&attempt.id())) {
            attempt.finish_termination();
        }
    }

    fn ids_where(&self, is_chosen: impl Fn(&Attempt) -> bool) -> Vec<AttemptId> {
        self.running.iter().filter(|attempt| is_chosen(attempt)).map(Attempt::id).collect()
    }
}
