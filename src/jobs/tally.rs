//! What jobs have to tell the user: their figures and their notices.

use std::time::Duration;

use super::job::{Job, Outcome};
use super::reply::LONGEST_WAIT;
use crate::counters::{self, Counters};
use crate::sink::Receipt;
use crate::text;
use crate::units::Time;

/// A shorter pause passes before anyone wonders.
const LONG_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Tally {
    /// Records, of which a batch has several.
    succeeded: u64,
    failed: u64,
    resumed: u64,
    failed_jobs: u64,
    ended: Vec<counters::Outcome>,
    /// The end of the last pause that got a notice.
    told_pause_ends: Time,
    notices: Vec<String>,
}

impl Tally {
    pub fn failed_jobs(&self) -> u64 {
        self.failed_jobs
    }

    pub fn count_resumed(&mut self) {
        self.resumed += 1;
    }

    pub fn count_attempt(&mut self, now: Time, receipt: Receipt, outcome: &Outcome) {
        let (latency, failed) = (now - receipt.due, !outcome.is_success());
        self.ended.push(counters::Outcome { started: receipt.sent, latency, failed });
    }

    pub fn count_finished(&mut self, job: &Job, outcome: &Outcome) {
        let records = job.records().len() as u64;
        if outcome.is_success() {
            self.succeeded += records;
        } else {
            self.failed += records;
            self.failed_jobs += 1;
        }
    }

    /// The jobs that were running when a pause began each bring the same news, so they are not told.
    pub fn note_pause(&mut self, now: Time, wait: Duration, job: &Job) {
        if wait >= LONG_PAUSE && now + wait >= self.told_pause_ends + LONG_PAUSE {
            self.told_pause_ends = now + wait;
            let cut = if wait == LONGEST_WAIT { " or more; waiting for a day" } else { "" };
            let (wait, record) = (text::span(wait), text::excerpt(job.records()[0].text()));
            self.notices.push(format!("the server asks for a pause of {wait}{cut} (at {record})"));
        }
    }

    pub fn add_notice(&mut self, notice: Option<String>) {
        self.notices.extend(notice);
    }

    pub fn publish(&mut self, counters: &mut Counters) {
        counters.resumed = self.resumed;
        (counters.jobs.succeeded, counters.jobs.failed) = (self.succeeded, self.failed);
        counters.jobs.ended.append(&mut self.ended);
        counters.notices.append(&mut self.notices);
    }
}
