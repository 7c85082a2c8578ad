//! How much the sink can take, and what a slow reader does to the buckets.

use anyhow::Result;

use super::backlog::Backlog;
use super::{Gate, Room};
use crate::counters::Counters;
use crate::limit::{Allowance, CATCH_UP, Late};
use crate::units::{Cost, Time, Unit};

impl Gate {
    pub(super) fn measure_room(
        &mut self,
        now: Time,
        room: Room,
        counters: &mut Counters,
    ) -> Result<Allowance> {
        match room {
            Room::Jobs { free_slots, .. } => {
                Ok(Allowance::up_to(Cost::MAX.capped(Unit::Records, free_slots)))
            }
            Room::Stream { unread_bytes, .. } => {
                unread_bytes.map_or(Ok(()), |unread| self.follow_reader(now, unread, counters))?;
                let room = |backlog: &Backlog| {
                    backlog.room(self.store.limiter(), self.keys.is_some(), now)
                };
                Ok(self.backlog.as_ref().map_or(Allowance::ALL, room))
            }
        }
    }

    /// Accounts for what the reader has taken. If it held us up, that is charged as sent just now.
    fn follow_reader(
        &mut self,
        now: Time,
        unread_bytes: u64,
        counters: &mut Counters,
    ) -> Result<()> {
        let Some(backlog) = &mut self.backlog else { return Ok(()) };
        counters.reader_is_behind =
            now - backlog.unread_since() >= CATCH_UP || self.held_since.is_some();
        let mut all_late: Option<Late> = None;
        while let Some(taken) = backlog.take(unread_bytes, now) {
            counters.taken += taken.cost;
            let Some(late) = taken.late else { continue };
            if let Some(keys) = &self.keys {
                keys.limiter.recharge(&mut self.lanes[taken.lane].state, now, &late);
            }
            all_late.get_or_insert(Late { cost: Cost::ZERO, ..late }).cost += late.cost;
        }
        self.lanes.unread_since = backlog.unread_since();
        all_late.map_or(Ok(()), |late| self.store.recharge(now, &late))
    }
}
