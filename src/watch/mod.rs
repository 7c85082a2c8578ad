//! Everything that shows the counters: notices, progress, stats and the report.
//!
//! The loop calls `Watch::observe` at the end of each turn. Nothing here changes the flow, and
//! nothing blocks: text goes to a `Screen` or a `SideFile`.

mod holds;
mod leftover;
mod notices;
mod options;
mod progress;
mod report;
mod slow_flow;
mod stats;

use std::rc::Rc;

use serde_json::Value;

pub use leftover::Leftover;
use notices::Notices;
pub use notices::QuotaNotice;
pub use options::{Expected, Options};
use progress::Progress;
use report::Report;
use slow_flow::SlowFlow;
use stats::Stats;

use crate::counters::{Counters, KeyRanking, ReaderEnd};
use crate::exit::Exit;
use crate::os::Waits;
use crate::output::{Screen, SideFile};
use crate::units::{Cost, Time};

pub struct Watch {
    options: Options,
    screen: Rc<Screen>,
    slow_flow: Option<SlowFlow>,
    notices: Notices,
    progress: Progress,
    stats: Option<Stats>,
    report: Option<Report>,
}

impl Watch {
    /// `input_size` is in bytes, if it is known and the input is read once.
    pub fn new(
        options: Options,
        screen: Rc<Screen>,
        stats: Option<SideFile>,
        input_size: Option<u64>,
    ) -> Watch {
        Watch {
            slow_flow: SlowFlow::new(options),
            notices: Notices::new(options, screen.clone()),
            progress: Progress::new(options, screen.clone(), input_size),
            stats: stats.map(|file| Stats::new(options, file)),
            report: options.report.then(|| Report::new(options)),
            options,
            screen,
        }
    }

    pub fn waits(&self, waits: &mut Waits) {
        waits.until(self.notices.wake);
        waits.until(self.progress.wake);
        waits.until(self.stats.as_ref().map_or(Time::NEVER, Stats::wake));
        waits.until(self.report.as_ref().map_or(Time::NEVER, Report::wake));
    }

    /// Shows whatever is due. Its one change to `counters` is to clear the attempts that have ended.
    pub fn observe(&mut self, now: Time, counters: &mut Counters, keys: &dyn KeyRanking) {
        self.progress.gauges.note(now, counters);
        let hold = self.progress.gauges.holds.at(now);
        if let Some(slow_flow) = &mut self.slow_flow {
            slow_flow.observe(now, counters);
        }
        self.notices.observe(now, counters, keys);
        if let Some(report) = &mut self.report {
            report.observe(now, counters, hold);
        }
        self.progress.observe(now, counters, keys);
        if let Some(stats) = &mut self.stats {
            stats.observe(now, counters, hold);
        }
        counters.jobs.ended.clear();
    }

    /// One line of progress, as USR1 asks. `--quiet` does not hold it back.
    pub fn print_progress(&self, now: Time, counters: &Counters, keys: &dyn KeyRanking) {
        if !self.screen.is_backed_up() {
            self.screen.say(&self.progress.line(now, counters, keys));
        }
    }

    /// What `status --pid` prints, as text and as JSON.
    pub fn status(&self, now: Time, counters: &Counters, keys: &dyn KeyRanking) -> (String, Value) {
        let json = stats::status(&self.options, now, counters, &self.progress.gauges);
        (self.progress.line(now, counters, keys), json)
    }

    /// Nothing more will be released, though jobs may still end.
    pub fn flow_ends(&mut self, now: Time, counters: &Counters) {
        if let Some(report) = &mut self.report {
            report.stop(now, counters, self.progress.gauges.holds.at(now));
        }
    }

    /// Prints the closing notices and the report. Returns the status that `--expect` and the jobs earn.
    pub fn finish(
        &mut self,
        now: Time,
        counters: &mut Counters,
        keys: &dyn KeyRanking,
        leftover: Option<&Leftover>,
        reader_is_gone: bool,
    ) -> Exit {
        if let Some(report) = &mut self.report {
            report.observe(now, counters, self.progress.gauges.holds.at(now));
        }
        // Whatever was queued or running is now part of `leftover`.
        (counters.queued, counters.jobs.running, counters.jobs.retrying) = (Cost::ZERO, 0, 0);
        self.screen.show(None);
        self.notices.finish(now, counters, keys, leftover);
        if self.options.progress {
            self.screen.say(&self.progress.summary(now, counters));
        }
        let findings = self.report.as_mut().map(|report| {
            let reader_end = match counters.reader_end {
                ReaderEnd::NotAwaited if reader_is_gone => ReaderEnd::Died,
                seen => seen,
            };
            let (findings, text) = report.finish(now, reader_end, self.screen.width());
            self.screen.print(&format!("\n{text}"));
            findings
        });
        if let Some(stats) = &self.stats {
            let unsent = leftover.map_or(Cost::ZERO, |leftover| leftover.unsent);
            stats.finish(now, counters, keys, unsent, findings.as_ref());
        }
        match findings.and_then(|findings| findings.expectation_met) {
            Some(false) => Exit::BelowExpected,
            _ if counters.jobs.failed > 0 && !self.options.allows_failures() => Exit::JobFailed,
            _ => Exit::Done,
        }
    }
}
