//! What becomes of a record when it arrives: it goes, joins its lane's queue, is dropped, or stays
//! in the input, which holds up the producer.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::key_table::GROUP;
use super::lanes::{KEYLESS, MOST_KEYS, SURPLUS};
use super::overflow::{self, Overflow, Placement, READ_AHEAD};
use super::scheduler::{Scheduler, Step};
use super::send::{Departure, Front};
use crate::limit::{Allowance, Items, Scope, Wait};
use crate::record::{BadCost, Input, Records, Tag};
use crate::sink::{Absorb, LaneId, Sink};
use crate::units::{Cost, Hold};
use crate::{notice, text};

/// How long waiting keys may fill the read-ahead before that gets a notice.
const CLOGGED: Duration = Duration::from_secs(2);

impl Scheduler {
    /// Places what the input has, and returns whether some of it had to stay there.
    pub(super) fn take_in<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        input: &mut Input,
    ) -> Result<bool> {
        loop {
            step.input_since = input.ready_since();
            let Some((records, tag)) = input.peek(step.now) else { return Ok(false) };
            let (all, mut placed) = (records.cost, Cost::ZERO);
            let result = if step.sink.absorb(records, tag, Absorb::AsDone) {
                self.outlet.skipped += all;
                placed = all;
                Ok(())
            } else if self.policy.has_keys || self.pricer.is_some() {
                self.place_each(step, records, tag, &mut placed)
            } else {
                self.place(step, KEYLESS, records, tag, &mut placed)
            };
            // The input knows nothing of tokens.
            placed.tokens = 0;
            input.consume(step.now, placed);
            if result.is_err() || placed != all {
                return result.map(|()| true);
            }
        }
    }

    /// Finds each record's lane and cost. Keys are looked up a group at a time, which is faster.
    #[inline(never)]
    fn place_each<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        records: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let mut unplaced = records.records();
        // A small first group wastes little if nothing can be placed.
        let mut size = 1;
        let (mut keyed, mut guesses) = ([(&[][..], None); GROUP], [KEYLESS; GROUP]);
        loop {
            let mut count = 0;
            for record in unplaced.by_ref().take(size) {
                (keyed[count], count) = ((record.bytes(), self.lanes.key_of(record)), count + 1);
            }
            let (group, guesses) = (&keyed[..count], &mut guesses[..count]);
            if group.is_empty() {
                return Ok(());
            }
            self.lanes.prefetch(group.iter().map(|&(_, key)| key), guesses);
            let sampled = if self.ranks_busiest_keys { fastrand::usize(..count) } else { GROUP };
            for (index, &(bytes, key)) in group.iter().enumerate() {
                let record = Records::new(bytes, 1, records.framing);
                let found = self.lanes.find_or_open(record, key, guesses[index]);
                let Some(lane) = found.or_else(|| self.without_lane(step)) else { return Ok(()) };
                if index == sampled {
                    self.lanes.sample(lane, record, group.len() as u64);
                }
                let (record, tag) = self.price(lane, record, tag);
                let is_unusable = tag.bad_cost.is_some() && !self.policy.makes_jobs();
                if is_unusable {
                    if !(self.policy.overflow.drops() || self.rotation.is_empty()) {
                        return Ok(());
                    }
                    self.refuse_cost(record, tag)?;
                }
                let is_refused = self.policy.drops_refused(tag)
                    && record.cost.of(self.policy.unit) > 0
                    && self.pacer.is_full(self.lanes.account(lane));
                if is_unusable || is_refused {
                    self.drop_arrivals(step.sink, lane, record, tag);
                    *placed += record.cost;
                    continue;
                }
                // Nothing may be written after a last record that has no end.
                if step.input_has_ended && record.is_open_ended() && !self.rotation.is_empty() {
                    return Ok(());
                }
                let before = placed.bytes;
                self.place(step, lane, record, tag, placed)?;
                if placed.bytes == before {
                    return Ok(());
                }
            }
            size = GROUP;
        }
    }

    /// Gives a record the tokens that `--cost` finds in it.
    #[inline(always)]
    fn price<'a>(&mut self, lane: LaneId, record: Records<'a>, tag: Tag) -> (Records<'a>, Tag) {
        let Some(pricer) = self.pricer.as_mut().filter(|_| !tag.is_free) else {
            return (record, tag);
        };
        let bad_cost = match pricer.tokens_of(record) {
            Some(tokens) if self.pacer.can_afford(self.lanes.account(lane), tokens) => {
                return (record.costing(tokens), tag);
            }
            Some(_) => BadCost::TooHigh,
            None => BadCost::Unreadable,
        };
        (record, Tag { bad_cost: Some(bad_cost), is_free: true, ..tag })
    }

    /// In a stream, a record with a bad cost is dropped if drops were asked for. Otherwise this is
    /// the error that ends the run, once all before that record has gone.
    #[cold]
    pub(super) fn refuse_cost(&self, record: Records, tag: Tag) -> Result<()> {
        let (why, start) =
            (tag.bad_cost.unwrap_or(BadCost::Unreadable), || text::excerpt(record.text()));
        ensure!(
            self.policy.overflow.drops(),
            "a record cannot be sent, as {why}: {}\nMend it, or add --drop to skip such records",
            start()
        );
        notice::once(|| {
            format!("a record is dropped, as {why}, and so is any like it: {}", start())
        });
        Ok(())
    }

    /// The table has no room for a new key. It shares a lane if the producer must not be held up.
    #[cold]
    fn without_lane<S>(&mut self, step: &mut Step<S>) -> Option<LaneId> {
        let drops = self.policy.overflow.drops();
        let fate = if drops { "share one bucket for now" } else { "wait for others to drain" };
        notice::once(|| format!("{MOST_KEYS} keys are live, so new keys {fate}"));
        if !drops {
            step.input_waits = Some(Wait::new(self.lanes.next_sweep() - step.now, Hold::Rate));
        }
        drops.then_some(SURPLUS)
    }

    /// Disposes of a leading part of `records`, and adds its cost to `placed`.
    #[inline(always)]
    fn place<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        lane: LaneId,
        mut records: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let mut held_by = None;
        while held_by.is_none() && self.has_nothing_ahead(step, lane, tag) {
            let (gap, queued_since, ready_since) =
                (self.lanes.gap(lane), step.now, step.input_since);
            let front = Front { lane, records, tag, gap, queued_since, ready_since, batch: None };
            let Departure { sent, dropped, wait, .. } = self.send(step, front)?;
            self.lanes
                .set_gap(lane, if sent.is_zero() { gap + self.policy.gap_of(dropped) } else { 0 });
            *placed += sent + dropped;
            (records, held_by) = (records.split(sent + dropped).1, wait);
            if records.is_empty() {
                return Ok(());
            }
        }
        let lane_wait = held_by.filter(|wait| wait.scope == Scope::Lane);
        *placed += self.hold_back(step, lane, records, tag, lane_wait);
        Ok(())
    }

    #[inline(always)]
    fn has_nothing_ahead<S>(&self, step: &Step<S>, lane: LaneId, tag: Tag) -> bool {
        let flow_is_clear = step.halt.is_none() && self.rotation.ready() == 0;
        // What would be dropped need not wait behind other keys to hear so.
        (flow_is_clear || self.policy.drops_refused(tag))
            && self.lanes.queue(lane).is_none()
            && !self.policy.gathers_batches()
    }

    /// Queues or drops what cannot go now, as far as the policy allows, and returns that much.
    /// `lane_wait` is given if the lane's own limits have just refused it.
    #[inline(always)]
    fn hold_back<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        lane: LaneId,
        records: Records,
        tag: Tag,
        lane_wait: Option<Wait>,
    ) -> Cost {
        let (mut room, drops_unfit) = match self.policy.place(tag, lane, &self.lanes, &self.pacer) {
            Placement::Stay => {
                step.input_waits = lane_wait;
                return Cost::ZERO;
            }
            Placement::Displace { amount, memory } => {
                self.enqueue(step, lane, records, tag, lane_wait);
                self.displace(step.sink, lane, amount, memory);
                return records.cost;
            }
            Placement::QueueOrStay(room) => (room, false),
            Placement::QueueOrDrop(room) => (room, true),
        };
        let mut rest = records;
        while !rest.is_empty() {
            let mut front = rest.within(&room);
            if !front.is_empty() {
                self.enqueue(step, lane, front, tag, lane_wait);
                room = room.after(front.cost);
            } else if drops_unfit {
                front = rest.split(overflow::refused(rest, &room)).0;
                self.drop_arrivals(step.sink, lane, front, tag);
            } else {
                self.note_no_room(step);
                break;
            }
            rest = rest.split(front.cost).1;
        }
        records.cost - rest.cost
    }

    #[inline(always)]
    fn enqueue<S>(
        &mut self,
        step: &Step<S>,
        lane: LaneId,
        records: Records,
        tag: Tag,
        lane_wait: Option<Wait>,
    ) {
        match lane_wait {
            _ if self.lanes.queue(lane).is_some() => {}
            Some(wait) => self.rotation.set_aside(lane, step.now, wait),
            None => self.rotation.add(lane, step.input_since),
        }
        self.lanes.push(step.now, lane, records, tag);
    }

    #[inline(always)]
    fn drop_arrivals(&mut self, sink: &mut impl Sink, lane: LaneId, records: Records, tag: Tag) {
        self.drop(sink, lane, records, tag);
        if self.policy.marks_gaps {
            self.lanes.set_gap(lane, self.lanes.gap(lane) + records.cost.records);
        }
    }

    /// Drops a lane's oldest records until it holds at most `amount`, and all lanes at most
    /// `memory`. The newest record is kept whatever its size.
    fn displace(&mut self, sink: &mut impl Sink, lane: LaneId, amount: u64, memory: u64) {
        let Some(mut queue) = self.lanes.take_queue(lane) else { return };
        let (unit, memory_of_others) = (self.policy.unit, self.lanes.totals.memory);
        loop {
            queue.set_free_records_aside();
            let waiting = queue.droppable;
            let is_over_budget = memory_of_others + queue.memory > memory;
            let excess =
                if is_over_budget { u64::MAX } else { waiting.of(unit).saturating_sub(amount) };
            let (Some((oldest, tag)), 1.., 2..) = (queue.oldest(), excess, waiting.records) else {
                break;
            };
            let most = Cost { records: waiting.records - 1, ..Cost::MAX }.capped(unit, excess);
            let victims = oldest.fit(&Allowance::up_to(most)).most(oldest.first());
            self.drop(sink, lane, oldest.split(victims).0, tag);
            self.evict(lane, &mut queue, victims);
        }
        self.lanes.return_queue(lane, queue);
    }

    /// A busy key can fill the read-ahead, and keep out the records of quiet keys behind it.
    #[cold]
    fn note_no_room<S>(&mut self, step: &mut Step<S>) {
        let keys_hold_it_up = self.policy.has_keys && step.halt.is_none();
        if keys_hold_it_up && self.policy.overflow == Overflow::Wait {
            let due = *self.clogged_since.get_or_insert(step.now) + CLOGGED;
            if step.now < due {
                step.input_waits = Some(Wait::new(due - step.now, Hold::Rate));
                return;
            }
            notice::once(|| {
                format!(
                    "{} of records wait for their keys, so other keys behind them wait too; \
                     read further ahead with --queue, or shed the excess with --drop",
                    text::size(READ_AHEAD)
                )
            });
        }
    }
}
