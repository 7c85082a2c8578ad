//! Everything that shows the counters: notices, progress, stats and the report.
//!
//! The loop calls `Watch::observe` at the end of each turn. Nothing here changes the flow, and
//! nothing blocks: text goes to a `Screen` or a `SideFile`.

mod cause;
mod leftover;
mod notices;
mod options;
mod progress;
mod report;
mod stats;

use std::rc::Rc;

use serde_json::Value;

use cause::Cause;
pub use leftover::Leftover;
use notices::Notices;
pub use notices::QuotaNotice;
pub use options::{Expected, Options};
use progress::Progress;
use report::Report;
use stats::Stats;

use crate::counters::{Counters, KeyRanking};
use crate::exit::Exit;
use crate::os::Waits;
use crate::output::{Screen, SideFile};
use crate::units::{Cost, Time};

pub struct Watch {
    options: Options,
    screen: Rc<Screen>,
    cause: Cause,
    notices: Notices,
    /// It follows every run, since USR1 and `status --pid` may ask at any time.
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
            cause: Cause::default(),
            notices: Notices::new(options),
            progress: Progress::new(options, input_size, screen.is_terminal()),
            stats: stats.map(|file| Stats::new(options, file)),
            report: options.report.then(|| Report::new(options)),
            options,
            screen,
        }
    }

    pub fn waits(&self, waits: &mut Waits) {
        waits.until(self.notices.wake());
        waits.until(self.progress.wake());
        waits.until(self.stats.as_ref().map_or(Time::NEVER, Stats::wake));
        waits.until(self.report.as_ref().map_or(Time::NEVER, Report::wake));
    }

    /// Takes the notices and the ended jobs out of `counters`, and shows whatever is due.
    pub fn observe(&mut self, now: Time, counters: &mut Counters, keys: &dyn KeyRanking) {
        counters.hold = self.cause.of(now, counters.hold);
        self.notices.observe(now, counters, keys, &self.screen);
        if let Some(report) = &mut self.report {
            report.observe(now, counters);
        }
        counters.jobs.ended.clear();
        self.progress.observe(now, counters, keys, &self.screen);
        if let Some(stats) = &mut self.stats {
            stats.observe(now, counters);
        }
    }

    /// One line of progress, as USR1 asks. `--quiet` does not hold it back.
    pub fn print_progress(&self, now: Time, counters: &Counters, keys: &dyn KeyRanking) {
        if !self.screen.is_backed_up() {
            self.screen.say(&self.progress.line(now, counters, keys));
        }
    }

    /// What `status --pid` prints, as text and as JSON.
    pub fn status(&self, now: Time, counters: &Counters, keys: &dyn KeyRanking) -> (String, Value) {
        let json =
            stats::status(&self.options, now, counters, &self.progress.reading(now, counters));
        (self.progress.line(now, counters, keys), json)
    }

    /// Nothing more will be released, though jobs may still end.
    pub fn flow_ends(&mut self, now: Time, counters: &Counters) {
        if let Some(report) = &mut self.report {
            report.stop(now, counters);
        }
    }

    /// Says the last words. Returns `Exit::BelowExpected` or `Exit::Done`, by `--expect` alone.
    pub fn finish(
        &mut self,
        now: Time,
        counters: &mut Counters,
        keys: &dyn KeyRanking,
        leftover: Option<&Leftover>,
        reader_is_gone: bool,
    ) -> Exit {
        self.screen.show(None);
        (counters.queued, counters.jobs.running, counters.jobs.retrying) = (Cost::ZERO, 0, 0);
        self.notices.finish(now, counters, keys, leftover, &self.screen);
        if self.options.progress {
            self.screen.say(&self.progress.summary(now, counters));
        }
        let findings = self.report.as_mut().map(|report| {
            report.observe(now, counters);
            let findings = report.findings(reader_is_gone);
            self.screen.print(&format!("\n{}", report.render(&findings, self.screen.width())));
            findings
        });
        if let Some(stats) = &self.stats {
            let unsent = leftover.map_or(Cost::ZERO, |leftover| leftover.unsent);
            stats.finish(now, counters, keys, unsent, findings.as_ref());
        }
        match findings.and_then(|findings| findings.expectation_met) {
            Some(false) => Exit::BelowExpected,
            _ => Exit::Done,
        }
    }
}
