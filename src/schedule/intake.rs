//! What becomes of a record when it arrives: it goes, joins its lane's queue, is dropped, or stays
//! in the input, which holds up the producer.

use std::time::Duration;

use anyhow::Result;

use super::decision::Block;
use super::dispatcher::{Dispatcher, Step};
use super::key_table::GROUP;
use super::lanes::{KEYLESS, MOST_KEYS, SURPLUS};
use super::overflow::{self, Overflow, Placement, READ_AHEAD};
use crate::limit::Items;
use crate::record::{Input, Records, Tag};
use crate::sink::{LaneId, Sink};
use crate::text;
use crate::units::{Cost, Hold, Time};

/// How long waiting keys may fill the read-ahead before that gets a notice.
const CLOGGED: Duration = Duration::from_secs(2);

pub struct Intake {
    ranks_busiest_keys: bool,
    /// Why the record at the head of the input has stayed there, if its own lane is the cause.
    waits_for: Option<(Time, Hold)>,
    /// When the read-ahead was first full, until that has had its notice.
    clogged_since: Option<Time>,
    has_told_of_full_table: bool,
    notices: Vec<String>,
}

impl Intake {
    pub fn new(ranks_busiest_keys: bool) -> Intake {
        Intake {
            ranks_busiest_keys,
            waits_for: None,
            clogged_since: None,
            has_told_of_full_table: false,
            notices: Vec::new(),
        }
    }

    pub fn waits_for(&self) -> Option<(Time, Hold)> {
        self.waits_for
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Places what the input has, and returns whether some of it had to stay there.
    pub fn take_in<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        input: &mut Input,
        to: &mut Dispatcher,
    ) -> Result<bool> {
        self.waits_for = None;
        loop {
            step.input_since = input.ready_since();
            let Some((records, tag)) = input.peek(step.now) else { return Ok(false) };
            let (all, mut placed) = (records.cost, Cost::ZERO);
            let result = if to.outlet.skips(step.sink, records, tag) {
                placed = all;
                Ok(())
            } else if to.policy.has_keys {
                self.place_by_key(step, to, records, tag, &mut placed)
            } else {
                self.place(step, to, KEYLESS, records, tag, &mut placed)
            };
            input.consume(step.now, placed);
            if result.is_err() || placed != all {
                return result.map(|()| true);
            }
        }
    }

    #[inline(never)]
    fn place_by_key<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        to: &mut Dispatcher,
        records: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let drops_refused = to.policy.drops_refused(tag);
        let mut unplaced = records.records();
        // A small first group wastes little if nothing can be placed.
        let mut size = 1;
        let (mut keyed, mut guesses) = ([(&[][..], None); GROUP], [KEYLESS; GROUP]);
        loop {
            let mut count = 0;
            for record in unplaced.by_ref().take(size) {
                (keyed[count], count) = ((record.bytes(), to.lanes.key_of(record)), count + 1);
            }
            let (group, guesses) = (&keyed[..count], &mut guesses[..count]);
            if group.is_empty() {
                return Ok(());
            }
            to.lanes.prefetch(group.iter().map(|&(_, key)| key), guesses);
            let sampled = if self.ranks_busiest_keys { fastrand::usize(..count) } else { GROUP };
            for (index, &(bytes, key)) in group.iter().enumerate() {
                let record = Records::new(bytes, 1, records.framing);
                let lane =
                    to.lanes.find_or_open(key, guesses[index]).or_else(|| self.without_lane(to));
                let Some(lane) = lane else { return Ok(()) };
                if index == sampled {
                    to.lanes.sample(lane, record, group.len() as u64);
                }
                if drops_refused && to.pacer.is_full(step.now, to.lanes.account(lane)) {
                    to.drop(step.sink, lane, record, tag);
                    *placed += record.cost;
                    continue;
                }
                // Nothing may be written after a last record that has no end.
                if step.input_has_ended && record.is_open_ended() && !to.rotation.is_empty() {
                    return Ok(());
                }
                let before = placed.bytes;
                self.place(step, to, lane, record, tag, placed)?;
                if placed.bytes == before {
                    return Ok(());
                }
            }
            size = GROUP;
        }
    }

    /// The table has no room for a new key. It shares a lane if the producer must not be held up.
    #[cold]
    fn without_lane(&mut self, to: &Dispatcher) -> Option<LaneId> {
        let drops = to.policy.overflow.drops();
        if !std::mem::replace(&mut self.has_told_of_full_table, true) {
            let fate = if drops { "share one bucket for now" } else { "wait for others to drain" };
            self.notices.push(format!("{MOST_KEYS} keys are live, so new keys {fate}"));
        }
        if !drops {
            self.waits_for = Some((to.lanes.next_sweep(), Hold::Rate));
        }
        drops.then_some(SURPLUS)
    }

    /// Disposes of a leading part of `records`, and adds its cost to `placed`.
    #[inline(always)]
    fn place<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        to: &mut Dispatcher,
        lane: LaneId,
        mut records: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let mut block = None;
        while block.is_none() && to.is_clear(step, lane, tag) {
            let decision = to.send(step, lane, records, tag);
            let mut gone = decision.taken;
            block = decision.block;
            if block.is_some_and(|block| to.drops_for(block, tag)) {
                if gone.is_zero() {
                    to.check_oversize(block, records.first())?;
                    let is_oversize = matches!(block, Some(Block::Oversize(_)));
                    gone = if is_oversize {
                        records.first()
                    } else {
                        overflow::refused(records, &decision.left)
                    };
                    to.drop(step.sink, lane, records.split(gone).0, tag);
                }
                block = None;
            }
            *placed += gone;
            records = records.split(gone).1;
            if records.is_empty() {
                return Ok(());
            }
        }
        if matches!(block, Some(Block::Flow(..) | Block::Sink)) {
            step.halt = block;
        }
        *placed += self.hold_back(step, to, lane, records, tag, block);
        Ok(())
    }

    /// Queues or drops what cannot go now, as far as the policy allows, and returns that much.
    #[inline(always)]
    fn hold_back<S: Sink>(
        &mut self,
        step: &mut Step<S>,
        to: &mut Dispatcher,
        lane: LaneId,
        records: Records,
        tag: Tag,
        block: Option<Block>,
    ) -> Cost {
        let (mut room, drops_unfit) = match to.policy.place(tag, &to.occupancy(step.now, lane)) {
            Placement::Stay => {
                if let Some(Block::Lane(until, hold)) = block {
                    self.waits_for = Some((until, hold));
                }
                return Cost::ZERO;
            }
            Placement::Displace { amount, memory } => {
                to.enqueue(step, lane, records, tag, block);
                to.displace(step.sink, lane, amount, memory);
                return records.cost;
            }
            Placement::QueueOrStay(room) => (room, false),
            Placement::QueueOrDrop(room) => (room, true),
        };
        let mut rest = records;
        while !rest.is_empty() {
            let mut front = rest.within(&room);
            if !front.is_empty() {
                to.enqueue(step, lane, front, tag, block);
                room = room.after(front.cost);
            } else if drops_unfit {
                front = rest.split(overflow::refused(rest, &room)).0;
                to.drop(step.sink, lane, front, tag);
            } else {
                self.note_no_room(step, to);
                break;
            }
            rest = rest.split(front.cost).1;
        }
        records.cost - rest.cost
    }

    /// A busy key can fill the read-ahead, and keep out the records of quiet keys behind it.
    #[cold]
    fn note_no_room<S>(&mut self, step: &Step<S>, to: &Dispatcher) {
        let keys_hold_it_up = to.policy.has_keys && step.halt.is_none();
        if keys_hold_it_up && to.policy.overflow == Overflow::Wait {
            let due = *self.clogged_since.get_or_insert(step.now) + CLOGGED;
            if step.now >= due {
                self.clogged_since = Some(Time::NEVER);
                self.notices.push(format!(
                    "{} of records wait for their keys, so other keys behind them wait too; \
                     read further ahead with --queue, or shed the excess with --drop",
                    text::size(READ_AHEAD)
                ));
            } else {
                self.waits_for = Some((due, Hold::Rate));
            }
        }
    }
}
