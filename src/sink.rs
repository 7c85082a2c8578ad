//! Where records go once the limits let them: to stdout (`stream::Stream`) or to a command
//! (`jobs::Jobs`).
//!
//! A sink never sees the scheduler. It says how much room it has, takes what it is sent, and tells
//! of what happens later as `Event`s. No method blocks. Each turn of the loop calls `advance`, then
//! `room` and `send` any number of times, then `flush`, `publish` and `waits`.

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use crate::counters::Counters;
use crate::limit::{Allowance, Late};
use crate::os::{Ready, Waits};
use crate::output::SideFile;
use crate::record::{Header, OwnedRecords, Records, Tag};
use crate::units::{Cost, Hold, Time, Unit};

/// Names the records of one key. A sink only hands it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneId(pub u32);

/// Comes with what is sent, and goes back in the events about it.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub lane: LaneId,
    /// The lane's `Slowdown::epoch` at the time.
    pub epoch: u16,
    /// When the limits allowed it, which is earlier than `sent` if it waited for a slot.
    pub due: Time,
    pub sent: Time,
}

/// What an attempt tells `--adaptive` about the rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feedback {
    Success,
    /// The reply says that the failure was about rate.
    Throttled,
    /// It failed, with no reply to go by.
    Unexplained,
    None,
}

pub enum Event {
    /// Output lay unread for a while, and the reader has now taken it.
    ReadLate { lane: LaneId, late: Late },
    /// An attempt has ended. Each `send` to jobs gets exactly one of these.
    Finished { receipt: Receipt, feedback: Feedback },
    /// A record has waited out its backoff, and must pass the limits again. It is never dropped.
    Retry { record: OwnedRecords, tag: Tag },
    /// A server asked for no calls until then. It comes before the attempt's `Finished`.
    Pause { lane: LaneId, until: Time },
}

/// How fast records are being sent, from which a sink judges how much may lie unread.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Whether any limit applies just now.
    pub is_limited: bool,
    /// The rate of the whole flow, per second, if it has one.
    pub rate: Option<f64>,
    pub unit: Unit,
    pub burst: u64,
    /// Keys or a replay set the pace, so the flow may be far slower than `rate`.
    pub is_uneven: bool,
    /// The most that the flow's quotas allow at once.
    pub quota: Cost,
    /// The shortest period of a quota that applies to each key.
    pub key_quota_period: Duration,
    /// The longest period of any quota; zero if there is none.
    pub longest_quota_period: Duration,
}

/// How a run that ends early treats what has begun. It can be called for again, more urgently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Running jobs finish, and their output is printed if there is a reader. None is retried.
    Finish,
    /// Running jobs get this signal, and KILL after `jobs::GRACE`.
    Interrupt(Signal),
}

/// Records that a sink was sent, but did not finish.
pub struct Unfinished {
    pub records: OwnedRecords,
    /// The reader has the start of the first record.
    pub is_torn: bool,
}

pub trait Sink {
    /// Whether each record, or batch, becomes a job. A `send` then has exactly one record.
    const RUNS_JOBS: bool;

    /// Does whatever has become possible since the last turn.
    fn advance(
        &mut self,
        now: Time,
        ready: &Ready,
        pace: &Pace,
        events: &mut Vec<Event>,
    ) -> Result<()>;

    /// The header of `--csv`. It comes before any record.
    fn header(&mut self, header: &Header) -> Result<()>;

    /// Whether `record` needs no sending, as when a journal says that it is done. If so it is
    /// passed over at no cost, and not offered again; if not, the question may be repeated.
    fn skips(&mut self, _record: Records, _tag: Tag) -> bool {
        false
    }

    /// What may be sent now. For jobs, `ceiling.records` is the number of free slots.
    fn room(&self, tag: Tag) -> Allowance;

    /// Takes records that fit its `room`. A failure shows at the next `flush`.
    fn send(&mut self, records: Records, tag: Tag, receipt: Receipt);

    /// Adds a record to the job of the last `send`. False if that batch is full.
    fn add_to_batch(&mut self, _record: Records, _tag: Tag) -> bool {
        false
    }

    /// These records will never be sent, so nothing must wait for them.
    fn note_dropped(&mut self, _records: Records, _tag: Tag) {}

    /// Shows in the output that `count` records, of `key` if there is one, were dropped here.
    fn mark(&mut self, _count: u64, _key: Option<&[u8]>) {}

    /// Records are due, but there is no room for them. Returns what they wait for.
    fn note_held(&mut self, now: Time) -> Hold;

    /// When the oldest thing that may yet be `ReadLate` was sent.
    fn unread_since(&self) -> Time {
        Time::NEVER
    }

    /// Writes, or starts, what this turn has sent.
    fn flush(&mut self, now: Time) -> Result<()>;

    /// False while the sink holds so much that no more input should be read.
    fn accepts_input(&self) -> bool;

    /// It must wake the loop when it has room again, or has an event or other work.
    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>);

    /// Hands over notices, and brings the sink's own figures up to date.
    fn publish(&mut self, counters: &mut Counters);

    /// Everything that was sent is finished and written, and nothing waits to be retried.
    fn is_idle(&self) -> bool;

    /// stdout's reader has gone.
    fn is_reader_gone(&self) -> bool;

    /// `--max-failures` has been reached.
    fn has_failed_too_often(&self) -> bool {
        false
    }

    /// Nothing more will be sent. `advance`, `flush` and `waits` go on until `is_idle`, or until
    /// time runs out; they are called even after an error.
    fn stop(&mut self, now: Time, how: Stop);

    /// Whether a job still runs, or is being ended.
    fn has_running_jobs(&self) -> bool {
        false
    }

    /// Bytes written to stdout so far, which shows whether a slow reader is still reading.
    fn written(&self) -> u64;

    /// Keeps jobs stopped during `pause`, which returns how long it took.
    fn suspend(&mut self, pause: impl FnOnce() -> Duration) {
        pause();
    }

    /// Kills whatever still runs, and hands back what was not finished, in the order of the input.
    fn abandon(&mut self) -> Vec<Unfinished>;

    /// The `--failed` file, to which a stop adds the records that were not finished.
    fn failed_file(&self) -> Option<SideFile> {
        None
    }

    /// The last call, once the side files have been written as far as they can be.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
