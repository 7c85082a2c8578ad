//! What the command line says about jobs.

use std::path::PathBuf;
use std::time::Duration;

use super::fail_if::FailIf;
use super::retry::RetryPolicy;
use crate::record::{Format, Key};
use crate::template::{Channel, Template};

#[derive(Clone, Debug)]
pub struct Options {
    pub template: Template,
    pub slots: usize,
    /// `--batch`: the most records in one job.
    pub batch: Option<usize>,
    pub retry: RetryPolicy,
    pub fail_if: Option<FailIf>,
    pub timeout: Option<Duration>,
    pub max_failures: Option<u64>,
    pub keeps_order: bool,
    pub is_adaptive: bool,
    pub is_dry_run: bool,
    /// stderr must pass through dripfeed even when only one job runs at a time.
    pub shares_screen: bool,
    /// `--report`: failures are expected, so those that repeat are only counted.
    pub is_load_test: bool,
    pub format: Format,
    pub key: Option<Key>,
    /// `--multiline`: a record may be several lines.
    pub has_events: bool,
    pub failed: Option<PathBuf>,
    pub journal: Option<PathBuf>,
    /// `--force`: the journal may be that of another command.
    pub takes_any_journal: bool,
    pub results: Option<ResultsTo>,
}

impl Options {
    /// Whether stdout, and stderr, go through dripfeed. A job that runs alone, and whose output
    /// always counts, can write it as it goes.
    pub(super) fn captured(&self) -> [bool; 2] {
        let has_workers = self.template.channel() == Channel::Worker;
        let stderr = self.shares_screen || !has_workers && (self.slots > 1 || self.is_load_test);
        let stdout = stderr
            || has_workers
            || self.retry.retries > 0
            || self.fail_if.is_some()
            || self.keeps_order
            || self.journal.is_some()
            || self.results.is_some();
        [stdout, stderr]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResultsTo {
    File(PathBuf),
    Stdout,
}
