//! The one way out of the scheduler, for records that have just arrived and those that have waited.

use anyhow::{Result, bail};

use super::overflow::{self, Overflow};
use super::pacer::Offer;
use super::scheduler::{Scheduler, Step};
use crate::limit::{Admission, Items, Scope, Wait};
use crate::record::{Records, Tag};
use crate::sink::{LaneId, Note, Receipt, Sink};
use crate::text;
use crate::units::{Cost, Hold, Time};

/// Records of one lane, with nothing of that lane ahead of them.
#[derive(Clone, Copy)]
pub struct Front<'a> {
    pub lane: LaneId,
    pub records: Records<'a>,
    pub tag: Tag,
    /// Under `--mark`, how many records were dropped just before them.
    pub gap: u64,
    /// Since when they have waited for their key.
    pub queued_since: Time,
    /// Since when there have been records ready for the limit on the whole flow.
    pub ready_since: Time,
}

/// What became of the leading part of a `Front`. At most one of its costs is not zero.
#[derive(Default)]
pub struct Departure {
    pub sent: Cost,
    pub dropped: Cost,
    /// What holds back the rest. `None` if there is none, or it may be offered again at once.
    pub wait: Option<Wait>,
}

impl Scheduler {
    /// Sends as much of `front` as may go now. If none may and it cannot wait, drops what is refused.
    #[inline(always)]
    pub(super) fn send<S: Sink>(&mut self, step: &mut Step<S>, front: Front) -> Result<Departure> {
        let Front { lane, records, tag, .. } = front;
        let Admission { taken, wait, left } = self.admit(step, front);
        if !taken.is_zero() {
            self.hand_over(step, Front { records: records.split(taken).0, ..front });
        }
        let Some(wait) = wait else { return Ok(Departure { sent: taken, ..Departure::default() }) };

        let rest = records.split(taken).1;
        let is_oversize = !tag.is_free && self.pacer.plan().too_small_for(rest.first()).is_some();
        let is_by_limit =
            wait.scope != Scope::Sink && !matches!(wait.hold, Hold::Lease | Hold::Slot);
        if !(is_oversize || is_by_limit && self.policy.drops_refused(tag)) {
            if wait.scope != Scope::Lane {
                step.halt = Some(wait);
            }
            return Ok(Departure { sent: taken, dropped: Cost::ZERO, wait: Some(wait) });
        }
        if !taken.is_zero() {
            return Ok(Departure { sent: taken, ..Departure::default() });
        }
        let dropped = match is_oversize {
            true => self.refuse_oversize(rest.first())?,
            false => overflow::refused(rest, &left),
        };
        self.drop(step.sink, lane, rest.split(dropped).0, tag);
        Ok(Departure { dropped, ..Departure::default() })
    }

    /// Gives up `records`. The caller leaves the gap, since only it knows where they stood.
    #[inline(always)]
    pub(super) fn drop(&mut self, sink: &mut impl Sink, lane: LaneId, records: Records, tag: Tag) {
        self.lanes.count_drops(lane, records, records.cost.of(self.policy.unit));
        self.outlet.drop(sink, records, tag);
    }

    #[inline(always)]
    fn admit<S: Sink>(&mut self, step: &Step<S>, front: Front) -> Admission {
        let Front { lane, records, tag, queued_since, ready_since, .. } = front;
        let room = step.sink.room(tag);
        if room.ceiling.records == 1 && self.must_leave_last_slot(step, lane) {
            return Admission::refused(Wait::indefinite(Hold::Slot));
        }
        let offer = Offer {
            key: self.lanes.hash_of(lane),
            is_free: tag.is_free,
            will_wait: !self.policy.drops_refused(tag),
            queued_since,
            ready_since,
            room: &room,
        };
        self.pacer.admit(records, &offer, self.lanes.account_mut(lane))
    }

    /// Marks any gap before the records, counts their job, and gives them to the sink.
    #[inline(always)]
    fn hand_over<S: Sink>(&mut self, step: &mut Step<S>, front: Front) {
        let (Front { lane, records, tag, gap, .. }, now) = (front, step.now);
        if gap > 0 {
            step.sink.note(Note::Gap { count: gap, key: self.lanes.name(lane) });
        }
        if self.policy.makes_jobs() {
            self.lanes.change_account(lane, |account| account.start_job(now));
        }
        let epoch = self.lanes.account(lane).slowdown().epoch();
        let receipt =
            Receipt { lane, epoch, due: self.pacer.held_since().unwrap_or(now), sent: now };
        self.outlet.send(step.sink, records, tag, receipt);
    }

    /// While other keys wait, or may yet come, the last job slot is for a key with nothing running.
    fn must_leave_last_slot<S>(&self, step: &Step<S>, lane: LaneId) -> bool {
        self.policy.has_keys
            && self.policy.overflow != Overflow::Drop
            && self.lanes.account(lane).running() > 0
            && (self.lanes.totals().unserved > 0 || !step.input_has_ended)
    }

    /// A record that can never fit a quota ends the run, unless drops were asked for.
    #[cold]
    fn refuse_oversize(&self, record: Cost) -> Result<Cost> {
        match self.pacer.plan().too_small_for(record) {
            Some(quota) if !self.policy.overflow.drops() => bail!(
                "a record of {} can never fit --quota {quota}; raise the quota, or add --drop to skip such records",
                text::size(record.bytes),
            ),
            _ => Ok(record),
        }
    }
}
