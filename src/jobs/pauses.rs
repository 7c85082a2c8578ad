//! Turns the waits that servers name into pauses, and tests a long wait whose unit is not sure.
//!
//! Such a wait is obeyed for a minute. The next call of its lane is then a probe, and the lane stays
//! paused until that is answered. Only if it is refused is the rest of the wait obeyed.

use std::collections::HashMap;
use std::time::Duration;

use super::job::{Job, Outcome};
use super::reply::LONGEST_WAIT;
use crate::record::{Key, Records};
use crate::sink::{Event, LaneId, Receipt};
use crate::units::Time;
use crate::{notice, text};

const PROBE_AFTER: Duration = Duration::from_secs(60);
/// A pause cannot be lifted, so the one around a probe is renewed in steps of this length.
const STEP: Duration = Duration::from_millis(200);
/// A pause gets a notice from this length on.
const LONG_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pauses {
    pub key: Option<Key>,
    untested: HashMap<LaneId, UnsureWait>,
    probes: Vec<Probe>,
    /// The end of the last pause that got a notice.
    told_until: Time,
}

struct UnsureWait {
    /// The lane of an idle key is given to another, which must not inherit its wait.
    key: Option<Vec<u8>>,
    until: Time,
}

struct Probe {
    receipt: Receipt,
    wait: UnsureWait,
    /// `None` until the scheduler has been told to pause the lane.
    paused_until: Option<Time>,
}

impl Pauses {
    pub fn new(key: Option<Key>) -> Pauses {
        Pauses { key, ..Pauses::default() }
    }

    /// A probe was sent in this turn. No job may follow it until `advance` has paused its lane.
    pub fn withholds_slots(&self) -> bool {
        self.probes.iter().any(|probe| probe.paused_until.is_none())
    }

    pub fn note_send(&mut self, record: Records, receipt: Receipt) {
        if let Some(wait) = self.untested.remove(&receipt.lane)
            && receipt.sent < wait.until
            && wait.key == self.key_of(record)
        {
            self.probes.push(Probe { receipt, wait, paused_until: None });
        }
    }

    /// How long the lane of an attempt that has ended must pause. It may be zero.
    pub fn after(&mut self, now: Time, job: &Job, receipt: Receipt, outcome: &Outcome) -> Duration {
        let probe = self.take_probe(receipt).filter(|_| outcome.is_refusal());
        let (pause, named) = match (outcome.wait(), probe) {
            (None, None) => return Duration::ZERO,
            (None, Some(probe)) => (probe.wait.until - now, probe.wait.until - now),
            (Some(wait), Some(_)) => (wait.length, wait.length),
            (Some(wait), None) => (wait.length.min(PROBE_AFTER).max(wait.sure), wait.length),
        };
        if pause < named && !self.probes.iter().any(|probe| probe.receipt.lane == receipt.lane) {
            let key = self.key_of(job.records[0].data.as_records());
            self.untested.insert(receipt.lane, UnsureWait { key, until: now + named });
        }
        self.tell(now, pause, named, job);
        pause
    }

    /// Adds to `events`, which the scheduler has yet to see, the pauses around probes.
    pub fn advance(&mut self, now: Time, events: &mut Vec<Event>) {
        // A probe that finished with no attempt, as an unusable record does, has tested nothing.
        for event in events.iter() {
            if let Event::Finished { receipt, .. } = event
                && let Some(probe) = self.take_probe(*receipt)
            {
                self.untested.insert(receipt.lane, probe.wait);
            }
        }
        for probe in &mut self.probes {
            if probe.paused_until.is_none_or(|until| until <= now + STEP / 2) {
                probe.paused_until = Some(now + STEP);
                events.push(Event::Pause { lane: probe.receipt.lane, until: now + STEP });
            }
        }
    }

    fn take_probe(&mut self, of: Receipt) -> Option<Probe> {
        let is_it = |probe: &Probe| (probe.receipt.lane, probe.receipt.sent) == (of.lane, of.sent);
        self.probes.iter().position(is_it).map(|index| self.probes.swap_remove(index))
    }

    fn key_of(&mut self, record: Records) -> Option<Vec<u8>> {
        Some(self.key.as_mut()?.of(record)?.into_owned())
    }

    /// Tells of a long pause once, though every job that was running may report it.
    fn tell(&mut self, now: Time, pause: Duration, named: Duration, job: &Job) {
        if pause < LONG_PAUSE || now + pause < self.told_until + LONG_PAUSE {
            return;
        }
        self.told_until = now + pause;
        let detail = match pause {
            LONGEST_WAIT => " or more; waiting for a day".to_owned(),
            _ if pause < named => {
                format!(", if it means seconds; trying one call after {}", text::span(pause))
            }
            _ => String::new(),
        };
        let (named, record) = (text::span(named), text::excerpt(job.records[0].text()));
        notice::post(format!("the server asks for a pause of {named}{detail} (at {record})"));
    }
}
