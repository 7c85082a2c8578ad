//! How much may be sent before the reader takes more, and what its lateness costs.
//!
//! Nothing announces that a pipe has been read, so the model looks at how much is left in it. Once
//! output has had to wait for the reader, the backlog is charged again when the reader takes it. A
//! stalled reader therefore gets no more in any window than a prompt one.

use std::time::Duration;

use super::backlog::{Backlog, Delivery};
use crate::limit::{Allowance, CATCH_UP, Late};
use crate::sink::{Event, Pace};
use crate::units::{Cost, Time, Unit};
use crate::{notice, text};

/// A look costs a system call and a lock, so a reader that is not in the way gets one this often.
const LOOK_GAP: Duration = Duration::from_millis(10);
/// A quota counts a record from when it is read, if that is seen to take this long.
const PROMPT: Duration = Duration::from_millis(1);
/// A reader that has taken nothing by then may be waiting for dripfeed to exit.
const LONGEST_START: Duration = Duration::from_secs(30);

/// How much may lie unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    /// What the rate allows in this long, or the burst or one record if that is more.
    Worth(Duration),
    Amount(Unit, u64),
    /// No cap, but quotas still hear of what was read late.
    Off,
}

impl Cap {
    pub const USUAL: Cap = Cap::Worth(Duration::from_millis(250));
    /// A load test must keep offering while the reader rests.
    pub const LOAD_TEST: Cap = Cap::Worth(Duration::from_secs(2));
}

pub struct ReaderModel {
    cap: Cap,
    /// Whether the reader is watched while a limit applies.
    follows_limits: bool,
    /// Look on every turn, and whether or not a limit applies, as `--report` needs.
    is_exact: bool,
    pub backlog: Backlog,
    /// The most that may be in the backlog, as of this turn: any one item if it is empty.
    limit: Option<(Unit, u64)>,
    ceiling: Cost,
    is_tracking: bool,
    /// Quotas count records from when they are read, even if that held nothing up.
    times_quotas: bool,
    /// All that the reader has taken.
    pub read: Cost,
    last_look: Time,
    last_read: Time,
    /// When output was last due, but had to wait for the reader.
    pub last_held: Option<Time>,
}

impl ReaderModel {
    /// With no `cap`, the reader is watched only if the model `is_exact`.
    pub fn new(cap: Option<Cap>, is_exact: bool) -> ReaderModel {
        ReaderModel {
            cap: cap.unwrap_or(Cap::Off),
            follows_limits: cap.is_some(),
            is_exact,
            backlog: Backlog::default(),
            limit: None,
            ceiling: Cost::MAX,
            is_tracking: is_exact,
            times_quotas: false,
            read: Cost::ZERO,
            last_look: Time::START,
            last_read: Time::START,
            last_held: None,
        }
    }

    /// Whether more than the usual backlog was asked for, which may be more than the pipe holds.
    pub fn is_for_bulk(&self) -> bool {
        !matches!(self.cap, Cap::USUAL | Cap::Off)
    }

    /// The reader must also be behind: one that keeps up would gain nothing but a copy.
    pub fn may_outgrow_pipe(&self) -> bool {
        self.is_for_bulk() && self.last_look - self.backlog.unread_since() >= LOOK_GAP
    }

    #[inline(always)]
    pub fn room(&self) -> Allowance {
        let paid = self.backlog.paid;
        let room = self
            .limit
            .map_or(Allowance::ALL, |(unit, most)| Allowance::room(unit, most, paid.of(unit)));
        if self.ceiling == Cost::MAX {
            room
        } else {
            Allowance { ceiling: self.ceiling - paid, ..room }
        }
    }

    #[inline(always)]
    pub fn note_sent(&mut self, delivery: Delivery) {
        if self.is_tracking {
            self.backlog.add(delivery);
        }
    }

    /// When to look again. Only a backlog that has held output up is watched closely, and less so
    /// as time goes by.
    pub fn next_look(&self, now: Time) -> Time {
        let away = now - self.last_read.max(self.backlog.unread_since());
        let soon = now + (away / 32).clamp(Duration::from_micros(500), 5 * LOOK_GAP);
        match self.is_in_the_way() {
            true => soon,
            false if self.times_quotas => soon.max(self.backlog.unread_since() + PROMPT),
            false => Time::NEVER,
        }
    }

    /// Begins a turn. `unread_bytes` is called if it is time to look.
    pub fn advance(
        &mut self,
        now: Time,
        pace: &Pace,
        unread_bytes: impl FnOnce() -> u64,
        events: &mut Vec<Event>,
    ) {
        let is_eager =
            self.is_exact || self.times_quotas || self.cap != Cap::USUAL || self.is_in_the_way();
        if is_eager || now >= self.last_look + LOOK_GAP {
            if !self.backlog.is_empty() {
                self.look(now, unread_bytes(), events);
            }
            self.last_look = now;
        }
        self.is_tracking = self.follows_limits && pace.is_limited
            || self.is_exact
            || matches!(self.cap, Cap::Amount(..));
        self.times_quotas = pace.has_quotas && self.cap == Cap::USUAL;
        self.set_limits(now, pace);
    }

    fn look(&mut self, now: Time, unread_bytes: u64, events: &mut Vec<Event>) {
        while let Some(Delivery { lane, cost, sent, is_free }) = self.backlog.pop_read(unread_bytes)
        {
            (self.read, self.last_read) = (self.read + cost, now);
            let was_in_the_way =
                self.last_held.is_some_and(|held| sent <= held) && now - sent >= CATCH_UP;
            let was_seen_unread = self.times_quotas && self.last_look - sent >= PROMPT;
            if is_free || !(was_in_the_way || was_seen_unread) {
                continue;
            }
            let refills_bucket = was_in_the_way && !matches!(self.cap, Cap::Off | Cap::LOAD_TEST);
            match events.last_mut() {
                Some(Event::ReadLate { lane: last, late })
                    if (*last, late.refills_bucket) == (lane, refills_bucket) =>
                {
                    late.cost += cost;
                }
                _ => {
                    let late = Late { cost, age: now - sent, refills_bucket };
                    events.push(Event::ReadLate { lane, late });
                }
            }
        }
    }

    /// Whether output has had to wait for something that is still unread.
    fn is_in_the_way(&self) -> bool {
        self.last_held.is_some_and(|held| self.backlog.unread_since() <= held)
    }

    fn set_limits(&mut self, now: Time, pace: &Pace) {
        let age = now - self.backlog.unread_since();
        (self.limit, self.ceiling) = (None, Cost::MAX);
        if self.cap == Cap::Off || !self.is_tracking {
            return;
        }
        if self.read.is_zero() && age >= LONGEST_START {
            if self.is_in_the_way() {
                notice::once(|| {
                    format!(
                        "the reader has taken nothing for {}, so the pipe will now fill up; \
                         it may get all of that at once",
                        text::span(LONGEST_START)
                    )
                });
            }
            return;
        }
        self.ceiling = pace.quota;
        self.limit = match (self.cap, pace.rate) {
            (Cap::Amount(unit, amount), _) => Some((unit, amount)),
            // Keys and replays have no known rate, so their backlog is measured by its age.
            (Cap::Worth(worth), _) if pace.is_uneven && age >= worth => Some((Unit::Bytes, 0)),
            (Cap::Worth(worth), Some(rate)) => {
                // The addition keeps a product such as 3 x 2/3 from rounding down.
                Some((pace.unit, pace.burst.max((rate * worth.as_secs_f64() + 1e-6) as u64)))
            }
            _ => None,
        };
    }
}
