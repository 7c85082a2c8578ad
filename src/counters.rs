//! What has happened so far. The pipeline writes here, and `watch` reads.

use std::time::Duration;

use crate::units::{Cost, Hold, Overridden, Override, Time};

#[derive(Default)]
pub struct Counters {
    /// Each record counts once, however often its job is tried.
    pub passed: Cost,
    /// Everything released, retries included.
    pub released: Cost,
    /// What the reader has taken out of the pipe.
    pub taken: Cost,
    pub reader_end: ReaderEnd,
    pub dropped: Cost,
    pub queued: Cost,
    /// Blank lines, which make no job.
    pub blank: Cost,
    /// What the sink had no need of: records that a journal says are done.
    pub skipped: Cost,
    /// What the flow waits for, from the end of this turn until the next.
    pub hold: Hold,
    /// When the latest wait for a quota ends.
    pub quota_opens: Time,
    /// The limit now, per second; `None` is unlimited.
    pub target_rate: Option<f64>,
    /// What stands in for this process's RATE just now.
    pub overridden: Option<Overridden>,
    pub replay: Option<ReplayCounters>,
    pub keys: KeyCounters,
    pub jobs: JobCounters,
}

impl Counters {
    /// All the input that has been dealt with.
    pub fn settled(&self) -> Cost {
        self.passed + self.dropped + self.skipped + self.blank
    }

    pub fn current_override(&self) -> Option<Override> {
        self.overridden.map(|overridden| overridden.to)
    }

    pub fn moved(&self) -> Cost {
        self.settled() + self.queued
    }
}

/// What has become of stdout's reader at the end of a run, which `--report` waits to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReaderEnd {
    /// There is no report, the output is that of jobs, or the run was cut short.
    #[default]
    NotAwaited,
    Working,
    /// It took everything and closed its end, or the output is a file or a device.
    Left,
    /// It closed its end before it had taken everything.
    Died,
    /// It took everything, but when it leaves cannot be seen.
    Hidden,
    /// The output takes datagrams, which go whether or not they are read.
    Datagrams,
}

#[derive(Default)]
pub struct ReplayCounters {
    /// The speed that is asked for now.
    pub speed: f64,
    /// How much of the log's time has gone by. It stands still while a record is overdue, and
    /// never goes back.
    pub played: Duration,
    /// The stamp of the last record sent, to the second and safe to print; empty before the first.
    pub log_time: String,
}

#[derive(Default)]
pub struct KeyCounters {
    pub live: u64,
    pub any_found: bool,
    pub any_missing: bool,
}

#[derive(Default)]
pub struct JobCounters {
    pub running: u64,
    pub retrying: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// Attempts that have ended since `watch` last looked.
    pub ended: Vec<Outcome>,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub started: Time,
    /// From when the rate let it go, so a wait for a slot is included.
    pub latency: Duration,
    pub failed: bool,
}

/// The keys that stand out, with labels that are safe to print, most first. Each call looks at
/// every key.
pub trait KeyRanking {
    fn most_dropped(&self, how_many: usize) -> Vec<(String, u64)>;

    /// By what has passed lately. The amounts are samples, good only for ranking.
    fn busiest(&self, how_many: usize) -> Vec<(String, u64)>;
}
