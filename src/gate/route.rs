//! From a record's key to its lane.

use anyhow::Result;

use super::lanes::{KeyHash, LaneId, MOST_KEYS};
use super::prefetch::GROUP;
use super::{Gate, Overflow, Round};
use crate::counters::Counters;
use crate::record::{Records, Tag};
use crate::units::{Cost, Time};

impl Gate {
    pub(super) fn place_by_key(
        &mut self,
        round: &mut Round,
        run: Records,
        tag: Tag,
        placed: &mut Cost,
    ) -> Result<()> {
        let sheds = self.overflow == Overflow::Drop && tag.may_drop();
        let mut records = run.records();
        let (mut slots, mut guesses) = ([(&[][..], None); GROUP], [None; GROUP]);
        // A small first group wastes little if nothing can be placed.
        for size in std::iter::once(1).chain(std::iter::repeat(GROUP)) {
            let filled = slots[..size].iter_mut().zip(&mut records);
            let filled =
                filled.map(|(slot, record)| *slot = (record.bytes(), self.key_of(record))).count();
            let group = &slots[..filled];
            if group.is_empty() {
                break;
            }
            for (guess, &(_, key)) in guesses.iter_mut().zip(group) {
                *guess = key.and_then(|key| self.lanes.guess(key));
                key.iter().for_each(|key| round.counters.keys.drops.warm(key.short()));
            }
            self.lanes.prefetch(guesses[..filled].iter().flatten().copied(), self.memory > 0);
            for (&(bytes, key), guess) in group.iter().zip(&guesses) {
                let lane = guess.filter(|&lane| Some(self.lanes[lane].key) == key);
                let lane = lane.unwrap_or_else(|| self.lane_of(round.now, key, round.counters));
                let (record, before) = (Records::new(bytes, 1, self.framing), placed.bytes);
                if sheds && self.is_full(lane, round.now) {
                    self.discard(round, lane, record, tag)?;
                    *placed += record.cost;
                    continue;
                }
                self.place(round, lane, record, tag, placed)?;
                if placed.bytes == before {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// A shortcut for the commonest case in a flood: no record of any size could pass.
    #[inline(always)]
    fn is_full(&self, lane: LaneId, now: Time) -> bool {
        self.keys.as_ref().is_some_and(|keys| keys.limiter.is_full(&self.lanes[lane].state, now))
    }

    #[inline(always)]
    pub(super) fn key_of(&mut self, record: Records) -> Option<KeyHash> {
        Some(self.lanes.hash(&self.keys.as_mut()?.key.of(record)?))
    }

    #[inline(always)]
    pub(super) fn lane_of(
        &mut self,
        now: Time,
        key: Option<KeyHash>,
        counters: &mut Counters,
    ) -> LaneId {
        let (Some(keys), Some(key)) = (&self.keys, key) else {
            counters.keys.any_missing |= self.keys.is_some();
            return LaneId::COMMON;
        };
        counters.keys.any_found = true;
        let had_overflowed = self.lanes.has_overflowed;
        let lane = self.lanes.of(key, &keys.limiter, now);
        if lane == LaneId::OVERFLOW && !had_overflowed {
            counters
                .notices
                .push(format!("{MOST_KEYS} keys are live, so new keys share one bucket for now"));
        }
        lane
    }
}
