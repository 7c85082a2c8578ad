//! The one way out of the scheduler, for records that have just arrived and those that have waited.

use anyhow::{Result, bail};

use super::batch::Batch;
use super::overflow::{self, Overflow};
use super::pacer::Offer;
use super::scheduler::{Scheduler, Step};
use crate::limit::{Admission, Items, KeyClass, Scope, Wait};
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
    /// What is charged in place of the record's own cost, if it leads a batch or a retry.
    pub batch: Option<Batch<'a>>,
}

/// What became of the leading part of a `Front`. It is sent or dropped, never both.
#[derive(Default)]
pub struct Departure {
    pub sent: Cost,
    /// For `sent`, and the records that are to join its batch.
    pub charged: Cost,
    pub dropped: Cost,
    /// What holds back the rest. `None` if there is none, or it may be offered again at once.
    pub wait: Option<Wait>,
}

impl Scheduler {
    /// Sends as much of `front` as may go now. If none may and it cannot wait, drops what is refused.
    #[inline(always)]
    pub(super) fn send<S: Sink>(&mut self, step: &mut Step<S>, front: Front) -> Result<Departure> {
        let Front { lane, records, tag, .. } = front;
        let Admission { taken: charged, wait, left } = self.admit(step, front);
        let taken =
            if front.batch.is_some() && !charged.is_zero() { records.cost } else { charged };
        let sent = Departure { sent: taken, charged, ..Departure::default() };
        if !taken.is_zero() {
            self.hand_over(step, Front { records: records.split(taken).0, ..front }, charged);
        }
        let Some(wait) = wait else { return Ok(sent) };

        let rest = records.split(taken).1;
        let class = self.lanes.account(lane).class;
        let is_oversize =
            !tag.is_free && self.pacer.plan.of(class).too_small_for(rest.first()).is_some();
        let is_by_limit =
            wait.scope != Scope::Sink && !matches!(wait.hold, Hold::Lease | Hold::Slot);
        if !(is_oversize || is_by_limit && self.policy.drops_refused(tag)) {
            if wait.scope != Scope::Lane {
                step.halt = Some(wait);
            }
            return Ok(Departure { wait: Some(wait), ..sent });
        }
        if !taken.is_zero() {
            return Ok(sent);
        }
        let dropped = match is_oversize {
            true => self.refuse_oversize(class, rest.first())?,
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
        let Front { lane, records, tag, queued_since, ready_since, batch, .. } = front;
        let room = step.sink.room(tag);
        if self.policy.makes_jobs() && self.must_leave_slot(step, lane, tag, room.ceiling.records) {
            return Admission::refused(Wait::indefinite(Hold::Slot));
        }
        let offer = Offer {
            key: self.lanes.hash_of(lane),
            is_free: tag.is_free,
            will_wait: !self.policy.drops_refused(tag),
            queued_since,
            ready_since,
            room: &room,
            batch,
        };
        self.pacer.admit(records, &offer, self.lanes.account_mut(lane))
    }

    /// Marks any gap before the records, counts their job, and gives them to the sink.
    #[inline(always)]
    fn hand_over<S: Sink>(&mut self, step: &mut Step<S>, front: Front, cost: Cost) {
        let (Front { lane, records, tag, gap, .. }, now) = (front, step.now);
        if gap > 0 {
            step.sink.note(Note::Gap { count: gap, key: self.lanes.name(lane) });
        }
        if self.policy.makes_jobs() {
            self.lanes.change_account(lane, |account| account.start_job(now, tag.is_retry()));
        }
        let epoch = self.lanes.account(lane).jobs().slowdown.epoch;
        let receipt =
            Receipt { lane, cost, epoch, due: self.pacer.held_since.unwrap_or(now), sent: now };
        step.sink.send(records, tag, receipt);
        self.outlet.count_sent(records.cost, tag);
    }

    /// A key has only so many jobs at a time. And while other keys wait, or may yet come, the last
    /// of the `free` slots is for a key with nothing running.
    fn must_leave_slot<S>(&self, step: &Step<S>, lane: LaneId, tag: Tag, free: u64) -> bool {
        let account = self.lanes.account(lane);
        let would_take_last = free == 1
            && self.policy.has_keys
            && self.policy.overflow != Overflow::Drop
            && account.jobs().running > 0
            && (self.lanes.totals.unserved > 0 || !step.input_has_ended);
        let limits = self.pacer.plan.of(account.class);
        would_take_last || !(tag.is_retry() || limits.has_room_for_job(account.jobs().unfinished))
    }

    /// A record that can never fit a quota ends the run, unless drops were asked for.
    #[cold]
    fn refuse_oversize(&self, class: KeyClass, record: Cost) -> Result<Cost> {
        match self.pacer.plan.of(class).too_small_for(record) {
            Some(quota) if !self.policy.overflow.drops() => bail!(
                "a record of {} can never fit --quota {quota}; raise the quota, or add --drop to skip such records",
                text::size(record.bytes),
            ),
            _ => Ok(record),
        }
    }
}
