//! `--report`: how fast the downstream can go, with a picture.

mod capacity;
mod chart;
mod findings;
mod onset;
mod timeline;

use std::time::Duration;

use capacity::Capacity;
pub use findings::Findings;
use findings::{Band, Bottleneck};
use timeline::Timeline;

use super::Options;
use crate::counters::Counters;
use crate::text;
use crate::units::{Hold, Time};

/// Nothing announces that the reader has read, so the pipe is looked at this often.
const SAMPLE: Duration = Duration::from_millis(5);

pub struct Report {
    options: Options,
    timeline: Timeline,
    capacity: Capacity,
    last_look: Time,
    hold: Hold,
    /// Infinite when unlimited.
    asked_rate: f64,
    /// When the downstream last took something, and how much it has taken in all.
    last_take: Option<(Time, u64)>,
    has_stopped: bool,
}

impl Report {
    pub fn new(options: Options) -> Report {
        Report {
            options,
            timeline: Timeline::new(),
            capacity: Capacity::default(),
            last_look: Time::START,
            hold: Hold::Nothing,
            asked_rate: 0.0,
            last_take: None,
            has_stopped: false,
        }
    }

    pub fn wake(&self) -> Time {
        if self.has_stopped { Time::NEVER } else { self.last_look + SAMPLE }
    }

    pub fn observe(&mut self, now: Time, counters: &Counters) {
        counters.jobs.ended.iter().for_each(|outcome| self.timeline.record(outcome));
        if !self.has_stopped {
            self.pass_time(now, counters);
            self.note_taken(now, counters);
        }
    }

    pub fn stop(&mut self, now: Time, counters: &Counters) {
        self.pass_time(now, counters);
        self.capacity.stop(now, counters.reader_is_behind);
        self.has_stopped = true;
    }

    fn pass_time(&mut self, now: Time, counters: &Counters) {
        let (rate, hold) = (counters.target_rate.unwrap_or(f64::INFINITY), self.hold);
        self.timeline.spread(self.last_look, now, |slice, seconds| {
            slice.seconds += seconds;
            slice.asked += rate * seconds;
            slice.held[hold as usize] += seconds;
            self.capacity.ask(rate * seconds);
        });
        (self.last_look, self.hold, self.asked_rate) = (now, counters.hold, rate);
    }

    fn note_taken(&mut self, now: Time, counters: &Counters) {
        let taken = if self.options.has_jobs { counters.released } else { counters.taken };
        let (total, before) =
            (taken.of(self.options.unit), self.last_take.map_or(0, |(_, total)| total));
        if total == before {
            return;
        }
        let units = (total - before) as f64;
        self.capacity.take(now, units, counters.reader_is_behind);
        // A reader's gulp is drawn over the time since the one before.
        if let Some((then, _)) = self.last_take.replace((now, total)) {
            let rate = units / (now - then).as_secs_f64();
            self.timeline.spread(then, now, |slice, seconds| slice.achieved += rate * seconds);
        }
    }

    pub fn findings(&self, reader_is_gone: bool) -> Findings {
        let achieved = || self.timeline.parts(1).first().map_or(0.0, |whole| whole.achieved_rate());
        let last_rate = if self.asked_rate.is_finite() { self.asked_rate } else { achieved() };
        Findings::new(&self.timeline, self.capacity.rate(), reader_is_gone.then_some(last_rate))
    }

    pub fn render(&self, findings: &Findings, terminal_width: Option<usize>) -> String {
        let width = terminal_width.map_or(72, |width| width.saturating_sub(1).min(100));
        let chart = chart::draw(&self.timeline, self.options.noun(), width);
        let verdict = text::wrap(self.verdict(findings).split(' '), " ", width) + "\n";
        let blocks = [chart, self.table(&findings.by_rate, width), verdict];
        blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn table(&self, bands: &[Band], width: usize) -> String {
        if bands.is_empty() {
            return String::new();
        }
        let span = |seconds| text::span(Duration::from_secs_f64(seconds));
        let row = |band: &Band| {
            let (rate, attempts) =
                (text::speed(band.rate, self.options.unit), band.attempts.to_string());
            [
                rate,
                attempts,
                band.failures.to_string(),
                span(band.p50_s),
                span(band.p95_s),
                span(band.p99_s),
            ]
        };
        let heading = ["rate", "runs", "failed", "p50", "p95", "p99"].map(String::from);
        let rows: Vec<_> = std::iter::once(heading).chain(bands.iter().map(row)).collect();
        let table = |gap| text::table(&rows, console::Alignment::Right, gap);
        Some(table("  "))
            .filter(|table| table.lines().all(|line| line.len() <= width))
            .unwrap_or_else(|| table(" "))
    }

    fn verdict(&self, findings: &Findings) -> String {
        let speed = |rate: f64| self.options.noun().speed(rate);
        let downstream = if self.options.has_jobs { "command" } else { "reader" };
        let rate = speed(findings.bottleneck_rate.unwrap_or(findings.peak_rate));
        let untested = format!("the {downstream} never fell behind");
        let limit = match findings.bottleneck {
            _ if self.last_take.is_none()
                && self.last_look.seconds() > 0.5
                && !self.hold_was(Hold::Input) =>
            {
                format!("The {downstream} took nothing.")
            }
            Some(Bottleneck::Reader) => {
                format!("The reader kept up with {rate}, and fell behind above that.")
            }
            Some(Bottleneck::JobSlots) => {
                format!("The job slots were the bottleneck, at {rate}; raise -j to go faster.")
            }
            Some(Bottleneck::Input) => {
                format!("The input was the bottleneck, at {rate}; {untested}.")
            }
            Some(Bottleneck::OtherLimit) => {
                format!("A quota or a shared bucket held the flow to {rate}; {untested}.")
            }
            Some(Bottleneck::Dripfeed) => {
                format!("dripfeed reached its own limit, at {rate}; {untested}.")
            }
            None if findings.peak_rate == 0.0 => "The run was too short to measure.".into(),
            None => format!("The {downstream} never fell behind, up to {rate}."),
        };
        let (attempts, failures) = findings
            .by_rate
            .iter()
            .fold((0, 0), |sum, band| (sum.0 + band.attempts, sum.1 + band.failures));
        match (findings.reader_died_at_rate, findings.failures_began_rate) {
            (Some(rate), _) => {
                format!("The reader died, or closed the pipe, at {}. {limit}", speed(rate))
            }
            (_, Some(rate)) if findings.bottleneck.is_none() => {
                format!("Failures began at {}.", speed(rate))
            }
            (_, Some(rate)) => format!("Failures began at {}. {limit}", speed(rate)),
            _ if failures > 0 => format!(
                "{limit} {failures} of {attempts} runs failed, with no rise at higher rates."
            ),
            _ => limit,
        }
    }

    #[cfg(test)]
    pub fn slices(&self) -> usize {
        self.timeline.slices.len()
    }

    fn hold_was(&self, hold: Hold) -> bool {
        self.timeline.parts(1).iter().any(|whole| whole.held[hold as usize] > whole.seconds / 2.0)
    }
}
