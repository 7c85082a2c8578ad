//! The one way out: checks every limit, charges them all, and releases.

use std::time::Duration;

use anyhow::{Result, bail};

use super::lanes::LaneId;
use super::poisson::Poisson;
use super::rations::Rations;
use super::{Closed, Gate, Overflow, Receipt, Round};
use crate::limit::{Allowance, Items, Limiter, Request, Wait};
use crate::record::{Framing, Records, Tag};
use crate::text;
use crate::units::{Cost, Hold, Rate, Time};

/// What stopped a run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Block {
    /// Its key's own limits.
    Key,
    /// Its key may not have the last job slot.
    LastSlot,
    /// The limits on the whole flow.
    Store,
    Sink,
}

/// The leading part of a run that has gone, and what stopped the rest, if anything did.
pub(super) type Sent = (Cost, Option<Block>);

impl Gate {
    /// Sends a leading part of `run`, which has waited in `lane` since `since`.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        round: &mut Round,
        lane: LaneId,
        run: Records,
        tag: Tag,
        since: Time,
    ) -> Result<Sent> {
        let now = round.now;
        if self.would_hog(round, lane) {
            return Ok((Cost::ZERO, Some(Block::LastSlot)));
        }
        if tag.is_free {
            // The cap on the backlog is part of the rate, from which these are free.
            let is_capped_only = !round.has_jobs && !round.is_blocked;
            let front = if is_capped_only { run } else { run.within(&round.room) };
            self.release(round, lane, front, tag)?;
            return Ok((front.cost, (front.cost != run.cost).then_some(Block::Sink)));
        }
        let mut offered = self.offer(now, run);
        let mut stretch = self.lanes[lane].slowdown.factor();
        stretch *=
            self.poisson.as_mut().map_or(1.0, |poisson| poisson.stretch(offered.cost.records));
        if let Some(keys) = &self.keys {
            let waited = now - since.max(self.credit_from);
            let request = Request { waited, ..Request::arrival(Duration::MAX) };
            let allowance =
                keys.limiter.allowance(&mut self.lanes[lane].state, now, &request, offered);
            offered = offered.within(&allowance);
            if offered.is_empty() {
                return self.refuse(round, lane, run, tag, Block::Key);
            }
        }
        let store_stretch = if self.keys.is_some() { 1.0 } else { stretch };
        let (taken, block) = match self.rations {
            Some(_) if tag.may_drop() => self.draw_ration(round, lane, offered, tag)?,
            _ => self.draw(round, offered, tag, store_stretch)?,
        };
        if taken.is_zero() {
            return self.refuse(round, lane, run, tag, block.unwrap_or(Block::Sink));
        }
        if let Some(keys) = &self.keys {
            keys.limiter.charge(&mut self.lanes[lane].state, now, taken, stretch);
        }
        if let Some(poisson) = &mut self.poisson {
            poisson.advance();
        }
        // A piece of a stream was offered as a record, but is none.
        let taken = taken.least(run.cost);
        self.release(round, lane, run.split(taken).0, tag)?;
        // A record that is next in line may never fit, which must be found out now.
        let next_is_doomed = || self.quota_too_small(run.split(taken).1).is_some();
        if block.is_some() && next_is_doomed() {
            self.closed.until = now;
            return Ok((taken, None));
        }
        Ok((taken, block))
    }

    /// While other keys wait, or may yet come, the last slot is for a key with nothing running.
    fn would_hog(&self, round: &Round, lane: LaneId) -> bool {
        round.has_jobs
            && self.keys.is_some()
            && self.overflow != Overflow::Drop
            && round.room.ceiling.records == 1
            && self.lanes[lane].running > 0
            && (self.unserved > 0 || !round.input_has_ended)
    }

    #[inline(always)]
    fn offer<'a>(&self, now: Time, run: Records<'a>) -> Records<'a> {
        match self.poisson {
            Some(_) => Poisson::event(run, self.limiter(), now, self.cadence.tick),
            None => run,
        }
    }

    /// RATE and its quotas: for each key, or for the whole flow.
    #[inline(always)]
    fn limiter(&self) -> &Limiter {
        self.keys.as_ref().map_or(self.store.limiter(), |keys| &keys.limiter)
    }

    /// Charges the store for as much of `run` as it and the sink allow.
    #[inline(always)]
    fn draw(&mut self, round: &mut Round, run: Records, tag: Tag, stretch: f64) -> Result<Sent> {
        if self.store.is_open() {
            return Ok((run.fit(&round.room), None));
        }
        let now = round.now;
        let waits = self.overflow != Overflow::Drop || !tag.may_drop();
        let is_closed =
            if waits { now < self.closed.until } else { !round.left.admits(run.first()) };
        if is_closed {
            return Ok((Cost::ZERO, Some(Block::Store)));
        }
        if waits && self.held_since.is_some() && !round.room.admits(run.first()) {
            return Ok((Cost::ZERO, Some(Block::Sink)));
        }
        // Even a flow that drops comes back for more, so it keeps its place in a shared line.
        let mut request = Request { room: round.room, stretch, ..Request::arrival(Duration::MAX) };
        if waits {
            request.waited = now - self.credit_from.max(*self.busy_since.get_or_insert(now));
        }
        let grant = self.store.draw(now, &request, run)?;
        round.left = grant.left;
        if let Some(wait) = grant.wait.filter(|_| waits) {
            self.close(round, wait);
        }
        Ok((grant.taken, grant.wait.map(|_| Block::Store)))
    }

    /// Draws one record from a total that sheds, unless lighter keys need the room.
    fn draw_ration(
        &mut self,
        round: &mut Round,
        lane: LaneId,
        record: Records,
        tag: Tag,
    ) -> Result<Sent> {
        let (now, key) = (round.now, self.lanes[lane].key);
        let withholds =
            |rations: &Rations| rations.withholds(now, key, record.cost, self.store.level(now));
        let (taken, block) = match self.rations.as_ref().is_some_and(withholds) {
            true => (Cost::ZERO, Some(Block::Store)),
            false => self.draw(round, record, tag, 1.0)?,
        };
        if let Some(rations) = self.rations.as_mut().filter(|_| !taken.is_zero() || block.is_some())
        {
            rations.note(now, key, taken);
        }
        Ok((taken, block))
    }

    fn close(&mut self, round: &mut Round, wait: Wait) {
        let now = round.now;
        let is_stream = self.framing == Framing::Stream && self.poisson.is_none();
        let stream_rate = self.store.limiter().per_second(now).filter(|_| is_stream);
        let resume = self.cadence.resume(now, wait, stream_rate);
        let wake = resume.min(now + self.store.longest_sleep());
        // A small dropping queue would overflow between ticks, so each arrival moves it along.
        let until = if self.overflow.drops() { wake.min(now + wait.first) } else { wake };
        self.closed = Closed { until, wake, hold: wait.hold };
        if wait.hold == Hold::Quota {
            round.counters.quota_opens = now + wait.first;
        }
    }

    #[inline]
    pub(super) fn quota_too_small(&self, run: Records) -> Option<Rate> {
        let limiter = self.limiter();
        if limiter.quotas.is_empty() { None } else { limiter.too_small_for(run.first()) }
    }

    /// Nothing of `run` can go now. If its first record never can, it is dropped, or an error.
    #[inline(always)]
    fn refuse(
        &mut self,
        round: &mut Round,
        lane: LaneId,
        run: Records,
        tag: Tag,
        block: Block,
    ) -> Result<Sent> {
        let Some(quota) = self.quota_too_small(run) else { return Ok((Cost::ZERO, Some(block))) };
        let record = run.split(run.first()).0;
        if !self.overflow.drops() {
            bail!(
                "a record of {} can never fit --quota {}; raise the quota, or add --drop to skip such records",
                text::size(record.cost.bytes),
                text::rate(quota)
            );
        }
        self.closed.until = round.now;
        self.discard(round, lane, record, tag)?;
        Ok((record.cost, None))
    }

    #[inline(always)]
    fn release(&mut self, round: &mut Round, id: LaneId, run: Records, tag: Tag) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        let now = round.now;
        let halvings = self.lanes[id].slowdown.halvings;
        let receipt =
            Receipt { lane: id, halvings, due: self.held_since.unwrap_or(now), released: now };
        round.outlet.release(run, tag, receipt)?;
        if round.has_jobs {
            self.change(id, |lane| lane.running += 1);
        } else if let Some(backlog) = &mut self.backlog {
            backlog.add(id, run.cost, tag.is_free, now);
            self.lanes.unread_since = self.lanes.unread_since.min(now);
        }
        if round.room != Allowance::ALL && (round.has_jobs || !tag.is_free) {
            round.room = round.room.after(run.cost);
        }
        round.released += run.cost;
        round.counters.released += run.cost;
        if !tag.is_retry() {
            round.counters.passed += run.cost;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn discard(
        &mut self,
        round: &mut Round,
        lane: LaneId,
        run: Records,
        tag: Tag,
    ) -> Result<()> {
        round.counters.dropped += run.cost;
        if let Some(keys) = &mut self.keys {
            let label = || match lane {
                LaneId::COMMON => b"(no key)".to_vec(),
                LaneId::OVERFLOW => b"(overflow)".to_vec(),
                _ => keys.key.of(run.split(run.first()).0).unwrap_or_default().into_owned(),
            };
            round.counters.keys.drops.add(
                self.lanes[lane].key.short(),
                run.cost.of(self.unit),
                label,
            );
        }
        round.outlet.discard(run, tag)
    }
}
