//! `--report` and `--expect`: how fast the downstream was seen to go, with a picture.
//!
//! While the run lasts, `Report` samples the counters into a `Timeline`. At the end, `rule` judges
//! its windows, `Findings` are the figures, and `verdict` and `chart` show them.

mod chart;
mod expectation;
mod findings;
mod rule;
mod timeline;
mod verdict;

use std::collections::VecDeque;
use std::time::Duration;

pub use findings::Findings;
use rule::Windows;
use timeline::{Checkpoint, Timeline};

use super::options::Options;
use crate::counters::{Counters, ReaderEnd};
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
    /// The last look while records flowed.
    last: Sample,
    has_stopped: bool,
    ended_attempts: u64,
    /// For each release that the reader has not all taken: its time, and the total released by then.
    untaken: VecDeque<(Time, u64)>,
    taken: u64,
    last_checkpoint: Option<Checkpoint>,
}

impl Report {
    pub fn new(options: Options) -> Report {
        Report {
            options,
            timeline: Timeline::new(),
            last: Sample::default(),
            has_stopped: false,
            ended_attempts: 0,
            untaken: VecDeque::new(),
            taken: 0,
            last_checkpoint: None,
        }
    }

    pub fn wake(&self) -> Time {
        if self.has_stopped { Time::NEVER } else { self.last.at + SAMPLE }
    }

    pub fn observe(&mut self, now: Time, counters: &Counters, hold: Hold) {
        for outcome in &counters.jobs.ended {
            let slice = self.timeline.slice_at(outcome.started);
            slice.note_outcome(outcome);
            slice.note_wait(now - outcome.started);
            self.ended_attempts += 1;
        }
        if !self.has_stopped {
            self.pass_time(now, counters, hold);
        }
        if !self.options.has_jobs {
            self.note_read(now, counters.taken.of(self.options.unit));
        } else if !self.has_stopped && !counters.jobs.ended.is_empty() {
            // A job counts when it ends, or a large -j would hide a server that is falling behind.
            let started = self.ended_attempts + counters.jobs.running;
            let ended = self.last.released as f64 * self.ended_attempts as f64 / started as f64;
            let finished = ended.round() as u64;
            self.note_take(Checkpoint { at: now, finished }, finished);
        }
    }

    /// Ends the timeline. What is taken or ends later still counts where it was released.
    pub fn stop(&mut self, now: Time, counters: &Counters, hold: Hold) {
        self.has_stopped = true;
        self.pass_time(now, counters, hold);
    }

    /// The figures, and the report as it is printed.
    pub fn finish(&self, now: Time, end: ReaderEnd, columns: Option<usize>) -> (Findings, String) {
        let slices = &self.timeline.slices;
        let windows = Windows::new(slices, self.last_checkpoint, self.taken, end, now);
        let findings = Findings::new(&self.options, slices, &windows);
        let width = columns.map_or(72, |width| width.saturating_sub(1).min(100));
        let chart = chart::draw(slices, self.options.noun(), width);
        let table = chart::table(&findings.by_rate, self.options.unit, width);
        let paragraphs = verdict::paragraphs(&self.options, &windows, &findings).into_iter();
        let verdict = paragraphs.map(|words| text::wrap(words.split(' '), " ", width) + "\n");
        let blocks = [chart, table, verdict.collect()].into_iter().filter(|it| !it.is_empty());
        (findings, blocks.collect::<Vec<_>>().join("\n"))
    }

    fn pass_time(&mut self, now: Time, counters: &Counters, hold: Hold) {
        // A job is one unit of a count, however many records it has.
        let released = match (self.options.has_jobs, self.options.unit) {
            (true, Unit::Records) => self.ended_attempts + counters.jobs.running,
            (_, unit) => counters.released.of(unit),
        };
        let (speed, played) =
            counters.replay.as_ref().map_or((0.0, 0.0), |it| (it.speed, it.played.as_secs_f64()));
        // The time that a downstream takes to start says nothing about its rate.
        let is_starting = self.taken == 0 && rule::DOWNSTREAM.contains(&hold);
        let sample = Sample {
            at: now,
            hold: if is_starting { Hold::Rate } else { hold },
            released: released.max(self.last.released),
            dropped: counters.dropped.of(self.options.unit),
            played,
        };
        let last = std::mem::replace(&mut self.last, sample);
        let rate = counters.target_rate.unwrap_or(f64::INFINITY);
        self.timeline.spread(last.at, now, |slice, seconds| {
            slice.seconds += seconds;
            slice.asked += rate * seconds;
            slice.top = slice.top.max(if speed > 0.0 { speed } else { rate });
            slice.asked_play += speed * seconds;
            slice.held[last.hold as usize] += seconds;
        });
        let slice = self.timeline.slice_at(now);
        slice.released += (sample.released - last.released) as f64;
        slice.played += played - last.played;
        slice.dropped += (sample.dropped - last.dropped) as f64;
        if sample.released > last.released && !self.options.has_jobs {
            match self.untaken.back_mut() {
                Some((at, total)) if now - *at < SAMPLE => *total = sample.released,
                _ => self.untaken.push_back((now, sample.released)),
            }
        }
    }

    /// All that one read takes has waited as long as its oldest record. Otherwise a slow reader that
    /// empties the pipe each time would seem prompt.
    fn note_read(&mut self, now: Time, taken: u64) {
        let Some(&(oldest, _)) = self.untaken.front().filter(|_| taken > self.taken) else {
            return;
        };
        self.timeline.slice_at(oldest).note_wait(now - oldest);
        while let Some((released, _)) = self.untaken.pop_front_if(|(_, total)| *total <= taken) {
            self.timeline.slice_at(released).note_wait(now - oldest);
        }
        // The reader has yet to work on what it takes now.
        self.note_take(Checkpoint { at: now, finished: self.taken }, taken);
    }

    fn note_take(&mut self, checkpoint: Checkpoint, taken: u64) {
        let now = checkpoint.at;
        let then = self.last_checkpoint.replace(checkpoint).map_or(now, |last| last.at);
        let rate = taken.saturating_sub(self.taken) as f64 / (now - then).as_secs_f64();
        self.taken = taken;
        self.timeline.spread(then, self.last.at, |slice, seconds| slice.taken += rate * seconds);
        if !self.has_stopped {
            self.timeline.slice_at(now).first_checkpoint.get_or_insert(checkpoint);
        }
    }
}
