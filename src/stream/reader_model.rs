//! How much may be sent before the reader takes more, and what its lateness costs.
//!
//! Nothing announces that a pipe has been read, so the model looks at how much is left in it. Once
//! output has had to wait for the reader, the backlog is charged again when the reader takes it. A
//! stalled reader therefore gets no more in any window than a prompt one.

use std::time::Duration;

use super::backlog::{Backlog, Delivery};
use super::rhythm::{Absence, Rhythm};
use super::stall_cost::StallCost;
use crate::limit::{Allowance, CATCH_UP, Late};
use crate::sink::{Event, Pace};
use crate::text::{self, Noun};
use crate::units::{Cost, Time, Unit};

/// With no rhythm, the backlog may last this long.
const WORTH: Duration = Duration::from_millis(250);
/// Often enough for that. A look costs a system call and a lock.
const LOOK_GAP: Duration = Duration::from_millis(10);
/// A reader that has taken nothing by then may be waiting for dripfeed to exit.
const LONGEST_START: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    /// The burst, one unit or 250 ms' worth, whichever is most; and more for a steady rhythm.
    Automatic,
    Amount(Unit, u64),
    /// No cap, but quotas still hear of what was read late.
    Off,
}

pub struct ReaderModel {
    cap: Cap,
    /// Whether the reader is watched while a limit applies.
    follows_limits: bool,
    /// Look on every turn, and whether or not a limit applies, as `--report` needs.
    is_exact: bool,
    backlog: Backlog,
    rhythm: Rhythm,
    /// The most that may be in the backlog, as of this turn: any one item if it is empty.
    limit: Option<(Unit, u64)>,
    ceiling: Cost,
    is_tracking: bool,
    read: Cost,
    last_look: Time,
    last_read: Time,
    /// The reader has caught up with its last absence once it has read this many bytes.
    catches_up_at: u64,
    sent_bytes: u64,
    sent_by_last_look: u64,
    /// When output last waited for the reader.
    last_held: Option<Time>,
    has_given_up_waiting: bool,
    stall_cost: StallCost,
}

impl ReaderModel {
    /// With no `cap`, the reader is watched only if the model `is_exact`.
    pub fn new(cap: Option<Cap>, is_exact: bool, noun: Noun) -> ReaderModel {
        ReaderModel {
            cap: cap.unwrap_or(Cap::Off),
            follows_limits: cap.is_some(),
            is_exact,
            backlog: Backlog::default(),
            rhythm: Rhythm::default(),
            limit: None,
            ceiling: Cost::MAX,
            is_tracking: is_exact,
            read: Cost::ZERO,
            last_look: Time::START,
            last_read: Time::START,
            catches_up_at: 0,
            sent_bytes: 0,
            sent_by_last_look: 0,
            last_held: None,
            has_given_up_waiting: false,
            stall_cost: StallCost::new(noun),
        }
    }

    /// All that the reader has taken.
    pub fn read(&self) -> Cost {
        self.read
    }

    pub fn unread_since(&self) -> Time {
        self.backlog.unread_since()
    }

    /// Whether the backlog may outgrow the pipe, because that was asked for, or the reader is sure
    /// to come for it.
    pub fn may_outgrow_pipe(&self) -> bool {
        matches!(self.cap, Cap::Amount(..)) || self.has_rhythm()
    }

    fn has_rhythm(&self) -> bool {
        !self.rhythm.grace().is_zero()
    }

    #[inline(always)]
    pub fn room(&self) -> Allowance {
        let paid = self.backlog.paid();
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
            self.sent_bytes += delivery.cost.bytes;
            self.backlog.add(delivery);
        }
    }

    /// Output is due, but must wait for the reader.
    pub fn note_held(&mut self, now: Time) {
        self.last_held = Some(now);
    }

    /// When to look again. Only a backlog that has held output up is watched closely, and less so
    /// as time goes by.
    pub fn next_look(&self, now: Time) -> Time {
        if !self.is_in_the_way() {
            return Time::NEVER;
        }
        let away = now - self.last_read.max(self.unread_since());
        now + (away / 32).clamp(Duration::from_micros(500), 5 * LOOK_GAP)
    }

    /// Begins a turn. `unread_bytes` is called if it is time to look.
    pub fn advance(
        &mut self,
        now: Time,
        pace: &Pace,
        unread_bytes: impl FnOnce() -> u64,
        events: &mut Vec<Event>,
    ) {
        let is_eager = self.is_exact || self.cap != Cap::Automatic || self.is_in_the_way();
        if is_eager || now >= self.last_look + LOOK_GAP {
            if !self.backlog.is_empty() {
                self.look(now, pace, unread_bytes(), events);
            }
            (self.last_look, self.sent_by_last_look) = (now, self.sent_bytes);
        }
        self.is_tracking = self.follows_limits && pace.is_limited
            || self.is_exact
            || matches!(self.cap, Cap::Amount(..));
        self.set_limits(now, pace);
    }

    fn look(&mut self, now: Time, pace: &Pace, unread_bytes: u64, events: &mut Vec<Event>) {
        let (read_before, oldest) = (self.read, self.backlog.unread_since());
        let was_held = self.is_in_the_way();
        let Some(first) = self.backlog.pop_read(unread_bytes) else { return };

        // The reader was last seen at its last read, or when data began to wait, if that is later.
        let began = self.last_read.max(oldest);
        let (away, was_seen_away) = (now - began, self.last_look > began);
        let noticeable = if self.has_rhythm() { WORTH.min(self.rhythm.grace() / 2) } else { WORTH };
        let is_absence = was_held && away >= CATCH_UP
            || was_seen_away && away >= CATCH_UP && now - self.last_read >= noticeable;
        if is_absence && self.cap == Cap::Automatic {
            let (last_read, had_caught_up) =
                (self.last_read, read_before.bytes >= self.catches_up_at);
            let absence = Absence { last_read, began, ended: now, read_before, had_caught_up };
            self.rhythm.note(absence, self.worth(pace));
            // What was sent since the last look may have come just too late for the reader.
            self.catches_up_at = self.sent_by_last_look;
        }
        let is_rhythmic = self.rhythm.is_established();
        // No window of a quota can hold two of its reads, and none of them is more than the quota.
        let is_within_quotas = self.rhythm.poll_gap() >= pace.longest_quota_period.mul_f64(0.99);
        self.last_read = now;

        let rest = std::iter::from_fn(|| self.backlog.pop_read(unread_bytes));
        for Delivery { lane, cost, sent, is_free } in std::iter::once(first).chain(rest) {
            self.read += cost;
            let was_in_the_way = self.last_held.is_some_and(|held| sent <= held);
            if (if is_rhythmic { !is_within_quotas } else { was_in_the_way })
                && !is_free
                && now - sent >= CATCH_UP
            {
                let refills_bucket = self.cap != Cap::Off && !is_rhythmic;
                match events.last_mut() {
                    Some(Event::ReadLate { lane: last, late }) if *last == lane => {
                        late.cost += cost
                    }
                    _ => events.push(Event::ReadLate {
                        lane,
                        late: Late { cost, age: now - sent, refills_bucket },
                    }),
                }
            }
        }
        if self.cap == Cap::Automatic {
            let prompt = if was_seen_away { Duration::ZERO } else { now - self.last_look };
            let is_irregular = is_absence && !self.rhythm.has_matched();
            let lost = if is_irregular && was_held { away } else { Duration::ZERO };
            self.stall_cost
                .note(now, self.read, prompt, lost)
                .into_iter()
                .for_each(crate::notice::post);
        }
    }

    /// Whether output has had to wait for something that is still unread.
    fn is_in_the_way(&self) -> bool {
        self.last_held.is_some_and(|held| self.unread_since() <= held)
    }

    /// How long the backlog may last.
    fn worth(&self, pace: &Pace) -> Duration {
        let burst =
            pace.rate.filter(|_| !pace.is_uneven).map_or(0.0, |rate| pace.burst as f64 / rate);
        let least = WORTH.max(Duration::try_from_secs_f64(burst).unwrap_or(Duration::MAX));
        least.max(self.rhythm.grace().min(pace.key_quota_period))
    }

    fn set_limits(&mut self, now: Time, pace: &Pace) {
        let age = now - self.backlog.unread_since();
        self.rhythm.expire(now, age >= CATCH_UP);
        (self.limit, self.ceiling) = (None, Cost::MAX);
        if self.cap == Cap::Off || !self.is_tracking {
            return;
        }
        if self.read.is_zero() && age >= LONGEST_START {
            if self.is_in_the_way() && !std::mem::replace(&mut self.has_given_up_waiting, true) {
                crate::notice::post(format!(
                    "the reader has taken nothing for {}, so the pipe will now fill up; \
                     it may get all of that at once",
                    text::span(LONGEST_START)
                ));
            }
            return;
        }
        let worth = self.worth(pace);
        self.ceiling = pace.quota;
        self.limit = match (self.cap, pace.rate) {
            (Cap::Amount(unit, amount), _) => Some((unit, amount)),
            // Keys and replays have no known rate, so their backlog is measured by its age.
            _ if pace.is_uneven && age >= worth => Some((Unit::Bytes, 0)),
            (_, Some(rate)) => {
                // The addition keeps a product such as 3 x 2/3 from rounding down.
                Some((pace.unit, pace.burst.max((rate * worth.as_secs_f64() + 1e-6) as u64)))
            }
            (_, None) => None,
        };
    }
}
