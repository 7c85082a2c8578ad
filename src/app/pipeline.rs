//! The one loop. Each turn takes in what has happened, reads once, steps the scheduler, writes,
//! shows progress, and sleeps until the next deadline or event. Nothing in it blocks but that sleep.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::Signal;

use super::host::Host;
use super::leftover::SetAside;
use super::shutdown::{Ending, Shutdown, TIME_TO_FINISH};
use crate::control::Control;
use crate::counters::{Counters, ReaderEnd};
use crate::exit::Exit;
use crate::os::{self, BULK, Ready, Waits};
use crate::output::{Purpose, Screen, SideFile, SideFiles};
use crate::record::{Input, Unread};
use crate::schedule::Scheduler;
use crate::sink::{Ended, Event, Note, Sink};
use crate::text;
use crate::units::{Now, Time};
use crate::watch::Watch;

/// How long a shared bucket is given to take back what was not used.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);
/// Nothing announces that a reader has read, or has left a pipe that we have closed.
const READER_LOOK_GAP: Duration = Duration::from_millis(5);

/// All that a run is made of, with its clock and I/O already chosen.
pub struct Parts<S, H> {
    pub host: H,
    pub input: Input,
    pub scheduler: Scheduler,
    pub sink: S,
    pub files: SideFiles,
    pub dropped: Option<SideFile>,
    pub screen: Rc<Screen>,
    pub control: Control,
    pub watch: Watch,
    /// `--for`.
    pub length: Option<Duration>,
    pub repeats: bool,
    pub runs_jobs: bool,
}

pub struct Pipeline<S, H> {
    parts: Parts<S, H>,
    shutdown: Shutdown,
    has_stopped_flow: bool,
    counters: Counters,
    /// What the last sleep found.
    ready: Ready,
    events: Vec<Event>,
}

impl<S: Sink, H: Host> Pipeline<S, H> {
    pub fn new(parts: Parts<S, H>) -> Pipeline<S, H> {
        let (counters, ready, events) = Default::default();
        let shutdown = Shutdown::new(parts.runs_jobs);
        Pipeline { parts, shutdown, has_stopped_flow: false, counters, ready, events }
    }

    pub fn run(&mut self) -> Exit {
        while self.turn() {}
        self.close()
    }

    #[cfg(test)]
    pub fn observed(&self) -> (&Counters, &dyn crate::counters::KeyRanking) {
        (&self.counters, self.parts.scheduler.keys())
    }

    /// Returns false once the sink has finished, or has been given up on.
    pub fn turn(&mut self) -> bool {
        let now = self.parts.host.now();
        self.advance(now);
        if self.is_flowing(now) {
            let flowed = self.flow(now);
            self.fail_on_error(now, flowed);
        }
        let now = self.parts.host.now();
        let flushed = self.parts.sink.flush(now);
        self.fail_on_error(now, flushed);
        self.flush_files(now);
        self.publish(now);
        if !self.is_flowing(now) {
            self.wind_down(now);
        }
        self.parts.watch.observe(now, &mut self.counters, self.parts.scheduler.keys());

        let mut deadline = self.ends_at();
        if self.shutdown.ending().is_some() {
            let sink = self.parts.sink.status();
            self.shutdown.note_progress(now, sink.written);
            if sink.is_working {
                self.shutdown.renew_patience(now);
            }
            let gives_up = self.shutdown.gives_up_on_sink(sink.is_working);
            let gives_up_on_reader = self.shutdown.gives_up_on_reader();
            if self.counters.reader_end == ReaderEnd::Working && now < gives_up_on_reader {
                deadline = gives_up_on_reader.min(now + READER_LOOK_GAP);
            } else if sink.is_idle || now >= gives_up {
                return false;
            } else {
                deadline = gives_up.min(self.shutdown.next_change(now));
            }
        }
        self.sleep(now, deadline);
        true
    }

    /// Takes in all that has happened during the sleep.
    fn advance(&mut self, now: Time) {
        let Parts { host, scheduler, sink, files, screen, control, watch, .. } = &mut self.parts;
        let (wall, ready) = (host.wall(), &self.ready);
        screen.advance(ready);
        files.wake(ready);
        let status = |counters: &Counters| watch.status(now, counters, scheduler.keys());
        let checked = control.advance_check(now, ready);
        let overridden = control.advance(now, wall, ready, &self.counters, status);
        let metered = scheduler.advance(Now { time: now, wall: wall.into() }, ready, overridden);
        let advanced = sink.advance(now, ready, &scheduler.pace(), &mut self.events);
        self.events.drain(..).for_each(|event| scheduler.handle(event));
        self.parts.input.set_time(now, wall);
        self.fail_on_error(now, checked.and(metered).and(advanced));
    }

    /// Whether more may be sent. If not, the shutdown has begun.
    fn is_flowing(&mut self, now: Time) -> bool {
        let is_time_up = now >= self.ends_at();
        let Parts { input, scheduler, sink, .. } = &mut self.parts;
        let sink = sink.status();
        let is_all_sent = input.is_exhausted() && scheduler.is_empty() && sink.is_idle;
        if sink.ended == Some(Ended::ReaderGone) {
            self.shutdown.begin(now, Ending::ReaderGone);
        } else if sink.ended == Some(Ended::TooManyFailures) {
            self.shutdown.begin(now, Ending::TooManyFailures);
        } else if is_all_sent {
            // An error in the input is reported once everything before it has gone out.
            match input.take_error() {
                Some(error) => self.shutdown.fail(now, error),
                None => self.shutdown.begin(now, Ending::Drained),
            }
        } else if is_time_up {
            self.shutdown.begin(now, Ending::TimeUp);
        }
        self.shutdown.ending().is_none()
    }

    fn flow(&mut self, now: Time) -> Result<()> {
        let may_read = self.may_read();
        let Parts { input, scheduler, sink, .. } = &mut self.parts;
        if may_read {
            input.read(now, &self.ready);
        }
        if let Some(header) = input.take_header() {
            scheduler.header(header)?;
            sink.header(header)?;
        }
        scheduler.step(input, sink)
    }

    /// Tells the sink to finish what it has begun, or by now to end it.
    fn wind_down(&mut self, now: Time) {
        let Parts { scheduler, sink, control, watch, .. } = &mut self.parts;
        sink.stop(now, self.shutdown.stop(now));
        if !std::mem::replace(&mut self.has_stopped_flow, true) {
            control.stop_checking();
            scheduler.close(sink);
            watch.flow_ends(now, &self.counters);
            let flushed = sink.flush(now);
            self.fail_on_error(now, flushed);
        }
        let is_pending =
            matches!(self.counters.reader_end, ReaderEnd::NotAwaited | ReaderEnd::Working);
        if is_pending && self.shutdown.has_run_its_course() {
            self.counters.reader_end = self.parts.sink.await_reader();
        }
    }

    fn publish(&mut self, now: Time) {
        let Parts { input, scheduler, sink, .. } = &mut self.parts;
        let moved_before = self.counters.moved().bytes;
        input.publish(now, &mut self.counters);
        scheduler.publish(now, &mut self.counters);
        sink.publish(&mut self.counters);
        if self.counters.moved().bytes >= moved_before + BULK as u64 {
            input.widen();
        }
        input.follow_output(now, sink.status().written, !scheduler.is_empty());
    }

    fn sleep(&mut self, now: Time, deadline: Time) {
        let is_flowing = self.shutdown.ending().is_none();
        let may_read = is_flowing && self.may_read();
        if may_read {
            self.parts.input.expect_more(now);
        }
        let Parts { host, input, scheduler, sink, files, screen, control, watch, .. } = &self.parts;
        let mut waits = Waits::new();
        waits.until(deadline);
        if is_flowing {
            input.waits(now, may_read, &mut waits);
        }
        scheduler.waits(now, &mut waits);
        sink.waits(now, &mut waits);
        files.waits(&mut waits);
        screen.waits(&mut waits);
        control.waits(now, &mut waits);
        watch.waits(&mut waits);
        let slept = host.sleep(waits);
        self.wake(slept);
    }

    fn wake(&mut self, slept: Result<Ready>) {
        self.ready = slept.unwrap_or_else(|error| {
            self.shutdown.fail(self.parts.host.now(), error);
            Ready::default()
        });
        let signals = self.parts.host.signals(Some(&self.ready));
        self.handle_signals(signals);
    }

    fn handle_signals(&mut self, signals: Vec<os::Event>) {
        let Parts { host, scheduler, sink, screen, watch, .. } = &mut self.parts;
        for signal in signals {
            let now = host.now();
            match signal {
                os::Event::End(number) => {
                    if self.shutdown.signal(now, number) && sink.status().is_working {
                        screen.notice(&format!(
                            "starting nothing new; running jobs have {} to finish (Ctrl-C again stops them)",
                            text::span(TIME_TO_FINISH)
                        ));
                    }
                }
                os::Event::Progress => watch.print_progress(now, &self.counters, scheduler.keys()),
                os::Event::Suspend => {
                    screen.make_way();
                    sink.note(Note::Suspending);
                    host.suspend();
                    sink.note(Note::Resumed(host.now() - now));
                }
            }
        }
    }

    /// Accounts for what was not finished, says the last words, and returns the exit status.
    pub fn close(&mut self) -> Exit {
        // Ctrl-C ends the producer and the reader too, and either may be noticed first.
        let signals = self.parts.host.signals(None);
        self.handle_signals(signals);
        let runs_jobs = self.parts.runs_jobs;
        let Parts { input, scheduler, sink, dropped, repeats, .. } = &mut self.parts;
        let aside = SetAside::gather(input, scheduler, sink, dropped.clone(), *repeats, runs_jobs);
        let is_complete = !*repeats && !aside.is_incomplete();
        self.drain();
        let now = self.parts.host.now();
        let stalled = self.parts.files.stalled().next().map(|(name, bytes)| {
            anyhow!("{name} was not being read, so {} never got there", text::size(bytes))
        });
        let closed = self.parts.sink.close(is_complete);
        self.fail_on_error(now, stalled.map_or(closed, Err));

        self.publish(now);
        self.counters.passed -= aside.recalled;
        self.counters.skipped += aside.skipped;
        let Parts { input, scheduler, sink, screen, watch, repeats, .. } = &mut self.parts;
        let ending = self.shutdown.ending().unwrap_or(Ending::Drained);
        let leftover = aside.describe(ending, runs_jobs, !self.counters.released.is_zero());
        let leftover = leftover.filter(|leftover| !(*repeats && leftover.unsent.is_zero()));
        let is_reader_gone =
            sink.status().ended == Some(Ended::ReaderGone) && ending != Ending::Drained;
        let (counters, keys) = (&mut self.counters, scheduler.keys());
        let outcome = match watch.finish(now, counters, keys, leftover.as_ref(), is_reader_gone) {
            Exit::Done | Exit::JobFailed if runs_jobs && is_reader_gone && !is_complete => {
                Exit::Signal(Signal::PIPE.as_raw())
            }
            earned => earned,
        };
        if leftover.is_some_and(|it| {
            it.why.is_some() && !it.files.is_empty() && it.unread == Unread::Remains
        }) && let Some((name, offset)) = input.stopped_at()
        {
            let file =
                if name == "stdin" { "FILE".into() } else { text::shell_word(name.as_bytes()) };
            let byte = offset + 1;
            screen.notice(&format!(
                "the rest of {name} starts at byte {byte}: tail -c +{byte} {file}"
            ));
        }
        self.shutdown.error.iter().for_each(|error| screen.say(&format!("{error:#}")));
        self.drain();
        self.shutdown.exit(outcome)
    }

    /// Waits until stderr and the side files are written, and a shared bucket has been left.
    fn drain(&mut self) {
        let began = self.parts.host.now();
        self.shutdown.renew_patience(began);
        loop {
            let now = self.parts.host.now();
            self.flush_files(now);
            let Parts { host, scheduler, files, screen, .. } = &self.parts;
            let left =
                files.stalled().map(|(_, bytes)| bytes).sum::<u64>() + screen.unwritten() as u64;
            self.shutdown.note_progress(now, left);
            let deadline = match left {
                0 if scheduler.is_closed() => return,
                0 => self.shutdown.gives_up_on_files().min(began + TIME_TO_CLOSE),
                _ => self.shutdown.gives_up_on_files(),
            };
            if now >= deadline {
                return;
            }
            let mut waits = Waits::new();
            waits.until(deadline);
            scheduler.waits(now, &mut waits);
            files.waits(&mut waits);
            screen.waits(&mut waits);
            let slept = host.sleep(waits);
            self.wake(slept);
            let Parts { host, scheduler, files, screen, .. } = &mut self.parts;
            screen.advance(&self.ready);
            files.wake(&self.ready);
            // What a shared bucket does not take back now lapses soon.
            let now = Now { time: host.now(), wall: host.wall().into() };
            let _ = scheduler.advance_shared(now, &self.ready);
        }
    }

    fn flush_files(&mut self, now: Time) {
        for (purpose, error) in self.parts.files.flush() {
            match purpose {
                Purpose::Keep => self.shutdown.fail(now, error),
                Purpose::Inform => {
                    self.parts.screen.say(&format!("{error:#}"));
                    self.shutdown.has_lost_information = true;
                }
            }
        }
    }

    fn may_read(&self) -> bool {
        let Parts { sink, files, control, .. } = &self.parts;
        sink.status().accepts_input && !files.is_backed_up() && !control.awaits_check()
    }

    fn ends_at(&self) -> Time {
        self.parts.length.map_or(Time::NEVER, |length| Time::START + length)
    }

    fn fail_on_error(&mut self, now: Time, result: Result<()>) {
        if let Err(error) = result {
            self.shutdown.fail(now, error);
        }
    }
}
