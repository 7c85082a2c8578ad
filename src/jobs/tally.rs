//! What jobs have to tell the user: their figures and their notices.

use super::job::{End, Job, Outcome};
use crate::counters::{self, Counters};
use crate::sink::Receipt;
use crate::units::Time;
use crate::{notice, text};

#[derive(Default)]
pub struct Tally {
    /// Records, of which a batch has several.
    succeeded: u64,
    failed: u64,
    succeeded_jobs: u64,
    pub failed_jobs: u64,
    pub retries: u64,
    /// Those of `retries` whose job has succeeded since.
    retries_of_successes: u64,
    ended: Vec<counters::Outcome>,
}

impl Tally {
    pub fn count_attempt(&mut self, now: Time, receipt: Receipt, outcome: &Outcome) {
        let (latency, failed) = (now - receipt.due, !outcome.is_success());
        self.ended.push(counters::Outcome { started: receipt.sent, latency, failed });
    }

    pub fn count_finished(&mut self, job: &Job, outcome: &Outcome) {
        let records = job.records.len() as u64;
        if outcome.is_success() {
            self.succeeded += records;
            self.succeeded_jobs += 1;
            self.retries_of_successes += u64::from(job.tag.retries);
            note_doubtful_success(job, outcome);
        } else {
            self.failed += records;
            self.failed_jobs += 1;
        }
    }

    /// Says that retries mended every failure, since their errors are the last thing on the screen.
    pub fn note_all_finished(&mut self) {
        if self.retries > 0 && self.retries == self.retries_of_successes && self.failed_jobs == 0 {
            let jobs = match self.succeeded_jobs {
                1 => "the job".to_owned(),
                jobs => format!("all {jobs} jobs"),
            };
            let attempts = text::count(self.retries, "attempt");
            notice::post(format!("retried {attempts}; {jobs} succeeded"));
        }
    }

    pub fn publish(&mut self, counters: &mut Counters) {
        (counters.jobs.succeeded, counters.jobs.failed) = (self.succeeded, self.failed);
        counters.jobs.ended.append(&mut self.ended);
    }
}

/// Tells of a job that exited with 0 though the server refused or redirected it. A 304 is an answer
/// that the job asked for.
fn note_doubtful_success(job: &Job, success: &Outcome) {
    let (End::Exited(_), Some(status @ (300..=303 | 305..))) = (&success.end, success.reply.status)
    else {
        return;
    };
    notice::once(|| {
        let cure =
            if status < 400 { "-L to follow redirects" } else { "-f to make that a failure" };
        let record = text::excerpt(job.records[0].text());
        format!(
            "a job got HTTP {status} but exited with 0, so it counts as a success (at {record}); give curl {cure}"
        )
    });
}
