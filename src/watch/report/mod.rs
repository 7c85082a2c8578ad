//! `--report` and `--expect`: how fast the downstream was seen to go, with a picture.
//!
//! While the run lasts, `Report` samples the counters into a `Timeline`. At the end, `Findings` are
//! the numbers drawn from that, and `verdict` and `chart` put them into words and a picture.

mod capacity;
mod chart;
mod delay;
mod expectation;
mod findings;
mod onset;
mod timeline;
mod verdict;

use std::time::Duration;

use delay::Delay;
pub use findings::Findings;
use timeline::{Checkpoint, Timeline};

use super::options::Options;
use crate::counters::Counters;
use crate::text;
use crate::units::{Hold, Time, Unit};

/// Nothing announces that the reader has read, so the pipe is looked at this often.
const SAMPLE: Duration = Duration::from_millis(5);

/// The counters that matter here, as they stood at one look.
#[derive(Clone, Copy, Default)]
struct Sample {
    at: Time,
    hold: Hold,
    released: u64,
    dropped: u64,
    /// Under replay, the seconds of the log that have gone by.
    played: f64,
}

pub struct Report {
    options: Options,
    timeline: Timeline,
    last: Sample,
    delay: Delay,
    delay_noted: Time,
    /// When something was last released or dropped.
    last_departure: Time,
    ended_attempts: u64,
    /// When the downstream last took something, and how much it has taken in all.
    last_take: Option<(Time, u64)>,
    has_stopped: bool,
}

impl Report {
    pub fn new(options: Options) -> Report {
        Report {
            options,
            timeline: Timeline::new(),
            last: Sample::default(),
            delay: Delay::default(),
            delay_noted: Time::START,
            last_departure: Time::START,
            ended_attempts: 0,
            last_take: None,
            has_stopped: false,
        }
    }

    pub fn wake(&self) -> Time {
        if self.has_stopped { Time::NEVER } else { self.last.at + SAMPLE }
    }

    pub fn observe(&mut self, now: Time, counters: &Counters, hold: Hold) {
        for outcome in &counters.jobs.ended {
            self.timeline.slice_at(outcome.started).note_outcome(outcome);
            self.ended_attempts += 1;
        }
        if !self.has_stopped {
            self.pass_time(now, counters, hold);
            self.note_taken(now, counters);
            self.note_delay(now, counters);
        }
    }

    /// Ends the timeline. Jobs that end later still count where they started.
    pub fn stop(&mut self, now: Time, counters: &Counters, hold: Hold) {
        if !std::mem::replace(&mut self.has_stopped, true) {
            self.pass_time(now, counters, hold);
            self.note_delay(now, counters);
        }
    }

    pub fn findings(&self, reader_is_gone: bool) -> Findings {
        Findings::new(&self.options, &self.timeline, reader_is_gone)
    }

    pub fn render(&self, findings: &Findings, terminal_width: Option<usize>) -> String {
        let width = terminal_width.map_or(72, |width| width.saturating_sub(1).min(100));
        let chart = chart::draw(&self.timeline, self.options.noun(), width);
        let table = chart::table(&findings.by_rate, self.options.unit, width);
        let paragraphs = verdict::paragraphs(&self.options, findings).into_iter();
        let verdict = paragraphs.map(|words| text::wrap(words.split(' '), " ", width) + "\n");
        let blocks = [chart, table, verdict.collect()];
        blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn pass_time(&mut self, now: Time, counters: &Counters, hold: Hold) {
        if now == self.last.at {
            self.last.hold = hold;
            return;
        }
        let sample = Sample {
            at: now,
            hold,
            released: self.released(counters).max(self.last.released),
            dropped: counters.dropped.of(self.options.unit),
            played: counters.replay.as_ref().map_or(0.0, |replay| replay.played.as_secs_f64()),
        };
        let last = std::mem::replace(&mut self.last, sample);
        let (seconds, played) = ((now - last.at).as_secs_f64(), sample.played - last.played);
        let released = (sample.released - last.released) as f64;
        let dropped = (sample.dropped - last.dropped) as f64;
        let is_downstream = matches!(last.hold, Hold::Reader | Hold::Slot);
        let is_excused = matches!(last.hold, Hold::Input | Hold::Quota | Hold::Pause | Hold::Store);
        let scheduled = if is_excused { 0.0 } else { seconds };
        // A replay that drops for its downstream loses no time, but skips as much of the log.
        let mut skipped = 0.0;
        if released + dropped > 0.0 {
            let gap = now - std::mem::replace(&mut self.last_departure, now);
            if is_downstream {
                skipped = gap.as_secs_f64() * dropped / (released + dropped);
            }
        }
        let lost = match (counters.target_rate, &counters.replay) {
            (Some(rate), _) => scheduled - released / rate,
            (None, Some(replay)) => scheduled - played / replay.speed + skipped,
            // With no schedule, the downstream is behind if it holds the flow most of the time.
            (None, None) => {
                if is_downstream {
                    seconds
                } else {
                    -seconds
                }
            }
        };
        let rate = counters.target_rate.unwrap_or(f64::INFINITY);
        let speed = counters.replay.as_ref().map_or(0.0, |replay| replay.speed);
        self.timeline.spread(last.at, now, |slice, part| {
            slice.seconds += part;
            slice.asked += rate * part;
            slice.released += released * part / seconds;
            slice.played += played * part / seconds;
            slice.asked_play += speed * part;
            slice.dropped += dropped * part / seconds;
            slice.lost += lost * part / seconds;
            slice.held[last.hold as usize] += part;
        });
    }

    fn note_taken(&mut self, now: Time, counters: &Counters) {
        let total = self.taken(counters);
        let (then, before) = self.last_take.unwrap_or((now, 0));
        if total <= before {
            return;
        }
        self.last_take = Some((now, total));
        // A reader has yet to work on what it takes now, but a job that ends has done its work.
        let done = if self.options.has_jobs { total } else { before };
        let checkpoint = Checkpoint { at: now, done, absence: now - then };
        self.timeline.note_take(checkpoint, total - before);
        let rate = (total - before) as f64 / (now - then).as_secs_f64();
        self.timeline.spread(then, now, |slice, seconds| slice.achieved += rate * seconds);
    }

    fn note_delay(&mut self, now: Time, counters: &Counters) {
        let taken = self.last_take.map_or(0, |(_, total)| total);
        let delay = self.delay.note(now, self.released(counters), taken, self.options.has_jobs);
        // The delay stands for all the time since the look before, so that no slice is left out.
        let since = std::mem::replace(&mut self.delay_noted, now);
        self.timeline.spread(since, now, |slice, _| slice.delay = slice.delay.max(delay));
    }

    /// In what the rate counts. A job is one unit of a count, however many records it has.
    fn released(&self, counters: &Counters) -> u64 {
        match (self.options.has_jobs, self.options.unit) {
            (true, Unit::Records) => self.ended_attempts + counters.jobs.running,
            (_, unit) => counters.released.of(unit),
        }
    }

    /// A job counts when it ends, or a large -j would hide a server that is falling behind.
    fn taken(&self, counters: &Counters) -> u64 {
        if !self.options.has_jobs {
            return counters.taken.of(self.options.unit);
        }
        let started = (self.ended_attempts + counters.jobs.running).max(1);
        let share_ended = self.ended_attempts as f64 / started as f64;
        match self.last_take {
            Some((_, before)) if counters.jobs.ended.is_empty() => before,
            _ => (self.released(counters) as f64 * share_ended).round() as u64,
        }
    }
}
