//! The end of a run: what has begun is finished, and what has not is accounted for.

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use super::{Ending, Pipeline};
use crate::exit::Exit;
use crate::jobs::GRACE;
use crate::output::Spill;
use crate::record::{Framing, Records};
use crate::units::{Cost, Hold, Time};
use crate::watch::Leftover;

/// How long an interrupted run waits for its reader to take the rest of a record.
const LAST_CHANCE: Duration = Duration::from_millis(250);

impl Pipeline {
    pub(super) fn close(mut self, flowed: Result<Ending>) -> Result<Exit> {
        let mut ending = *flowed.as_ref().unwrap_or(&Ending::Error);
        // Ctrl-C ends the producer and the reader too, and either may be noticed first.
        if let Some(signal) = self.heed_signals() {
            ending = Ending::Signal(signal);
        }
        let framing = self.feed.buffer.framing();
        self.watch.flow_ends(self.clock.now(), &self.counters);
        let mut recalled = self.sink.recall(framing);
        let wound_down = self.wind_down(&mut ending);
        recalled.splice(..0, self.sink.recall(Framing::Stream));
        if let Ending::Signal(_) = ending {
            self.screen.hurry();
        }
        let leftover = self.set_aside(Records::counted(&recalled, framing), ending);
        let (leftover, saved) = match leftover {
            Ok(leftover) => (leftover, self.sink.flush_files()),
            Err(error) => (None, Err(error)),
        };
        self.counters.resumed = self.feed.resumed;
        let reader_is_gone = ending == Ending::ReaderGone;
        let watched =
            self.watch.finish(self.clock.now(), &mut self.counters, leftover, reader_is_gone);
        let result = flowed.and(wound_down).and(saved).and(watched);
        match (ending, result.and(self.input_error.map_or(Ok(()), Err))) {
            (Ending::Signal(signal), result) => {
                result.unwrap_or_else(|error| self.screen.say(&format!("{error:#}")));
                Ok(Exit::Signal(signal))
            }
            (_, Err(error)) => {
                // The message that follows needs a line of its own.
                self.screen.print("");
                Err(error)
            }
            _ if self.counters.jobs.failed > 0 => Ok(Exit::JobFailed),
            _ => Ok(Exit::Done),
        }
    }

    /// Lets the sink finish what it has begun. A signal on the way becomes the `ending`.
    fn wind_down(&mut self, ending: &mut Ending) -> Result<()> {
        self.counters.hold = Hold::Nothing;
        // Jobs that ended before the stop are not to be taken for interrupted.
        let mut result = self.sink.advance(self.clock.now(), &mut self.gate, &mut self.counters);
        let mut gives_up = Time::NEVER;
        loop {
            let now = self.clock.now();
            let signal = match *ending {
                Ending::Signal(signal) => Signal::from_named_raw(signal),
                Ending::Error | Ending::ReaderGone => Some(Signal::TERM),
                _ => (result.is_err() || self.sink.output.is_closed()).then_some(Signal::TERM),
            };
            if signal.is_some() {
                let grace = if self.sink.jobs().is_some() { GRACE } else { Duration::ZERO };
                gives_up = gives_up.min(now + grace + LAST_CHANCE);
            }
            if let Some(jobs) = self.sink.jobs_mut() {
                jobs.stop(now, signal);
            }
            let advanced = self.sink.advance(now, &mut self.gate, &mut self.counters);
            let is_stuck =
                advanced.is_err() && !self.sink.jobs().is_some_and(|jobs| jobs.is_running());
            result = result.and(advanced).and(self.watch.observe(now, &mut self.counters));
            if self.sink.is_idle() || is_stuck || now >= gives_up {
                return result;
            }
            let needs_signal =
                signal.is_none() && (result.is_err() || self.sink.output.is_closed());
            if let Some(signal) = self.wait(if needs_signal { now } else { gives_up }, false)? {
                *ending = Ending::Signal(signal);
            }
        }
    }

    /// Counts the records that were read but never finished, and saves them if there is a file.
    fn set_aside(&mut self, recalled: Records, ending: Ending) -> Result<Option<Leftover>> {
        self.counters.passed -= recalled.cost;
        let framing = recalled.framing;
        let interrupted = self.sink.jobs_mut().map(|jobs| jobs.abandon()).unwrap_or_default();
        let (dropped, failed) = (&mut self.sink.dropped, &mut self.sink.failed);
        let mut cost = Cost::ZERO;
        let mut names: Vec<String> = Vec::new();
        let mut save = |run: Records, has_begun: bool| {
            cost += run.cost;
            let (first, second) = if has_begun {
                (&mut *failed, &mut *dropped)
            } else {
                (&mut *dropped, &mut *failed)
            };
            let file: Option<&mut Spill> =
                first.as_mut().or(second.as_mut()).filter(|_| !run.is_empty());
            file.map_or(Ok(()), |file| {
                if !names.iter().any(|name| name == file.name()) {
                    names.push(file.name().to_owned());
                }
                file.append(run.bytes())
            })
        };
        interrupted.iter().try_for_each(|record| save(Records::new(record, 1, framing), true))?;
        // Under --repeat there is always more input, so none of it is owed to anyone.
        if !self.repeats {
            save(recalled, false)?;
            self.gate.waiting().try_for_each(|(run, tag)| save(run, tag.is_retry()))?;
            self.reader.stop(&mut self.feed.buffer);
            self.feed.reset();
            while let Some((run, _)) = self.feed.peek() {
                save(run, false)?;
                let cost = run.cost;
                self.feed.consume(cost);
            }
        }
        let why = match ending {
            Ending::Signal(_) => "interrupted",
            Ending::TimeUp => "time is up",
            Ending::TooManyFailures => "too many failures",
            Ending::Error if !self.counters.released.is_zero() || !names.is_empty() => "stopped",
            Ending::Drained | Ending::ReaderGone | Ending::Error => return Ok(None),
        };
        Ok((!cost.is_zero()).then_some(Leftover { why, cost, files: names }))
    }
}
