//! Everything that shows the counters: notices, progress, stats and the report.

mod notices;
mod progress;
mod report;
mod stats;

use std::fs::File;
use std::rc::Rc;

use anyhow::Result;

use notices::Notices;
pub use notices::{Leftover, QuotaNotice};
use progress::{Goal, Progress};
pub use report::Report;
use stats::Stats;

use crate::counters::Counters;
use crate::output::Screen;
use crate::text::Noun;
use crate::units::{Cost, Time, Unit};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub unit: Unit,
    /// What a record is called, if there are records.
    pub record: Option<&'static str>,
    pub has_keys: bool,
    pub has_jobs: bool,
    pub progress: bool,
    /// `--size`, in `unit`.
    pub size: Option<u64>,
    pub length: Option<std::time::Duration>,
    pub report: bool,
}

impl Options {
    /// What the rate counts.
    fn noun(&self) -> Noun {
        self.record.filter(|_| self.unit == Unit::Records).map_or(Noun::Bytes, Noun::Count)
    }

    fn amount(&self, cost: Cost) -> String {
        self.noun().amount(cost.of(self.unit))
    }
}

pub struct Watch {
    options: Options,
    screen: Rc<Screen>,
    notices: Notices,
    progress: Option<Progress>,
    stats: Option<Stats>,
    report: Option<Report>,
}

impl Watch {
    pub fn new(
        options: Options,
        screen: Rc<Screen>,
        stats: Option<(File, String)>,
        input_size: Option<u64>,
    ) -> Watch {
        let goal = options.size.map(|size| Goal::Amount(options.unit, size));
        let goal = goal.or(options.length.map(Goal::Length));
        let goal = goal
            .or(input_size.filter(|&size| size > 0).map(|size| Goal::Amount(Unit::Bytes, size)));
        Watch {
            notices: Notices::new(options),
            progress: (options.progress && screen.is_terminal())
                .then(|| Progress::new(options, goal)),
            stats: stats.map(|(file, name)| Stats::new(options, file, name)),
            report: options.report.then(|| Report::new(options)),
            options,
            screen,
        }
    }

    /// When something is next due to be shown or sampled.
    pub fn wake(&self) -> Time {
        let due = [
            self.progress.as_ref().map(Progress::wake),
            self.stats.as_ref().map(Stats::wake),
            self.report.as_ref().map(Report::wake),
        ];
        due.into_iter().flatten().fold(self.notices.wake(), Time::min)
    }

    pub fn observe(&mut self, now: Time, counters: &mut Counters) -> Result<()> {
        self.notices.observe(now, counters, &self.screen);
        if let Some(report) = &mut self.report {
            report.observe(now, counters);
        }
        counters.jobs.ended.clear();
        if let Some(progress) = &mut self.progress {
            progress.observe(now, counters, &self.screen);
        }
        self.stats.as_mut().map_or(Ok(()), |stats| stats.observe(now, counters))
    }

    /// Nothing more will be released, though jobs may still end.
    pub fn flow_ends(&mut self, now: Time, counters: &Counters) {
        if let Some(report) = &mut self.report {
            report.stop(now, counters);
        }
    }

    pub fn finish(
        &mut self,
        now: Time,
        counters: &mut Counters,
        leftover: Option<Leftover>,
        reader_is_gone: bool,
    ) -> Result<()> {
        self.screen.show(None);
        (counters.queued, counters.jobs.running, counters.jobs.retrying) = (Cost::ZERO, 0, 0);
        let unsent = leftover.as_ref().map_or(Cost::ZERO, |leftover| leftover.cost);
        self.notices.finish(counters, leftover, &self.screen);
        if self.options.progress {
            self.screen.say(&progress::summary(&self.options, now, counters));
        }
        let findings = self.report.as_ref().map(|report| report.findings(reader_is_gone));
        if let Some((report, findings)) = self.report.as_ref().zip(findings.as_ref()) {
            self.screen.print(&format!("\n{}", report.render(findings, self.screen.width())));
        }
        self.stats
            .as_mut()
            .map_or(Ok(()), |stats| stats.finish(now, counters, unsent, findings.as_ref()))
    }
}
