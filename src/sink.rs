//! Where records go once the limits let them: to stdout (`stream::Stream`) or to a command
//! (`jobs::Jobs`).
//!
//! A sink never sees the scheduler. It says how much room it has, takes what it is sent, and tells
//! of what happens later as `Event`s. No method blocks. Each turn of the loop calls `advance`, then
//! `room` and `send` any number of times, then `flush`, `publish` and `waits`. A run ends with
//! `stop`, `abandon` and `close`.

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use crate::counters::{Counters, ReaderEnd};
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
    /// What was charged, and is charged again for a retry.
    pub cost: Cost,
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
    /// What was sent has arrived late: the reader left it unread, or a job could not start.
    ReadLate { lane: LaneId, late: Late },
    /// An attempt has ended. Each `send` to jobs gets exactly one of these.
    Finished { receipt: Receipt, feedback: Feedback, will_retry: bool },
    /// A job has waited out its backoff, and its first record must pass the limits again for all of
    /// it. It is never dropped.
    Retry { receipt: Receipt, record: OwnedRecords, tag: Tag },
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
    /// Whether the flow or its keys have a quota.
    pub has_quotas: bool,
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

pub struct Abandoned {
    /// In the order of the input.
    pub unfinished: Vec<Unfinished>,
    /// Where the sink keeps work that is to be done again: the `--failed` file.
    pub file: Option<SideFile>,
}

/// The ways in which a sink can take a record without a `send`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absorb {
    /// As work that an earlier run has done. If it is not, the question may be repeated.
    AsDone,
    /// Into the batch that the last `send` began, unless that is full.
    IntoBatch,
}

/// What a sink may want to know besides its records. It ignores what does not concern it.
pub enum Note<'a> {
    /// The records with this tag will never be sent, so nothing must wait for them.
    Dropped(Tag),
    /// `--mark`: this many records, of this key if there is one, were dropped here.
    Gap { count: u64, key: Option<&'a [u8]> },
    /// Records are due now, but there is no room for them.
    Held(Time),
    /// dripfeed is about to be stopped by Ctrl-Z.
    Suspending,
    /// It goes on, after this long.
    Resumed(Duration),
}

/// How a sink stands just now.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// What records wait for when there is no room.
    pub holds_for: Hold,
    /// False while it holds so much that no more input should be read.
    pub accepts_input: bool,
    /// Everything that was sent is finished and written, and nothing waits to be retried.
    pub is_idle: bool,
    /// It has work under way that ends by itself, and so is worth waiting for at a stop.
    pub is_working: bool,
    /// Why it can take no more, if so.
    pub ended: Option<Ended>,
    /// Bytes written to stdout so far, which shows whether a slow reader is still reading.
    pub written: u64,
    /// When the oldest thing that may yet be `Event::ReadLate` was sent.
    pub unread_since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    ReaderGone,
    /// `--max-failures` has been reached.
    TooManyFailures,
}

pub trait Sink {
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

    /// What may be sent now. For jobs, `ceiling.records` is the number of free slots.
    fn room(&self, tag: Tag) -> Allowance;

    /// Takes records that fit its `room`; for a job, exactly one. A failure shows at `flush`.
    fn send(&mut self, records: Records, tag: Tag, receipt: Receipt);

    /// Offers a record that needs no room of its own. True if the sink takes it.
    fn absorb(&mut self, _record: Records, _tag: Tag, _how: Absorb) -> bool {
        false
    }

    fn note(&mut self, note: Note);

    /// Writes, or starts, what this turn has sent.
    fn flush(&mut self, now: Time) -> Result<()>;

    /// It must wake the loop when it has room again, or has an event or other work.
    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>);

    fn status(&self) -> Status;

    /// Brings the sink's own figures up to date.
    fn publish(&mut self, counters: &mut Counters);

    /// Nothing more will be sent. `advance`, `flush` and `waits` go on until it is idle, or until
    /// time runs out; they are called even after an error.
    fn stop(&mut self, now: Time, how: Stop);

    /// After `stop`, and for as long as the answer is `Working`: closes the output once the reader
    /// has taken all of it, and looks whether the reader has left.
    fn await_reader(&mut self) -> ReaderEnd {
        ReaderEnd::NotAwaited
    }

    /// Kills whatever still runs, and hands back what was not finished.
    fn abandon(&mut self) -> Abandoned;

    /// The last call, once the side files have been written as far as they can be. `is_complete`
    /// says that no record of the input is left undone, read or not.
    fn close(&mut self, _is_complete: bool) -> Result<()> {
        Ok(())
    }
}
