//! How much may go, and when the rest may. `Pacer` owns the limits, and is the only caller of
//! `limit::admit` in a run. It touches no record and no queue.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::account::Account;
use super::cadence::{Cadence, LONGEST_GATHER};
use super::decision::{Block, Decision, Terms};
use super::poisson::Poisson;
use super::shares::Shares;
use crate::limit::{
    Allowance, CATCH_UP, Claim, Credit, Items, Late, Limiter, LocalLimit, Meter, Refusal, Wait,
    admit,
};
use crate::os::Ready;
use crate::record::Records;
use crate::sink::Pace;
use crate::units::{Cost, Hold, Override, Time};

pub struct PacerOptions {
    /// Under `--key`, the limits of each key.
    pub per_key: Option<Limiter>,
    /// Keys share the total without waiting for it, as under `--drop`.
    pub sheds: bool,
    /// The input sets the pace, as in a replay.
    pub is_replay: bool,
    /// The shortest time between wake-ups.
    pub tick: Duration,
    pub poisson_seed: Option<u64>,
}

/// The limits of each key, as they were given and with any override.
struct PerKey {
    as_given: Limiter,
    in_force: Limiter,
}

pub struct Pacer {
    /// Limits the whole flow: RATE, or under `--key` the total.
    meter: Box<dyn Meter>,
    /// `Meter::is_open`, as of this turn.
    is_open: bool,
    per_key: Option<PerKey>,
    is_replay: bool,
    shares: Option<Shares>,
    poisson: Option<Poisson>,
    cadence: Cadence,
    /// `None` until the first offer, since time before that earns nothing.
    credit: Option<Credit>,
    /// Until then the meter is not asked, so that what is due gathers into one write.
    gathering: Option<(Time, Block)>,
    /// Since when records have been due with no room for them.
    held_since: Option<Time>,
    quota_opens: Time,
    lane_hold: Hold,
}

impl Pacer {
    pub fn new(options: PacerOptions, meter: Box<dyn Meter>) -> Pacer {
        let shares_total = options.sheds && options.per_key.is_some();
        Pacer {
            is_open: meter.is_open(),
            shares: if shares_total { Shares::new(meter.limiter()) } else { None },
            per_key: options.per_key.map(|it| PerKey { as_given: it.clone(), in_force: it }),
            is_replay: options.is_replay,
            poisson: options.poisson_seed.map(Poisson::new),
            cadence: Cadence::new(options.tick),
            meter,
            credit: None,
            gathering: None,
            held_since: None,
            quota_opens: Time::START,
            lane_hold: Hold::Rate,
        }
    }

    pub fn meter(&self) -> &dyn Meter {
        &*self.meter
    }

    pub fn meter_mut(&mut self) -> &mut dyn Meter {
        &mut *self.meter
    }

    /// Whether nothing limits the flow as a whole.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    #[inline]
    pub fn key_limiter(&self) -> Option<&Limiter> {
        self.per_key.as_ref().map(|per_key| &per_key.in_force)
    }

    /// RATE and its quotas: for each key, or for the whole flow.
    #[inline]
    pub fn limiter(&self) -> &Limiter {
        self.key_limiter().unwrap_or_else(|| self.meter.limiter())
    }

    /// The level of the bucket that RATE fills for this account.
    pub fn level(&self, now: Time, account: &Account) -> u64 {
        let level = match self.key_limiter() {
            Some(limiter) => limiter.level(account.state(), now),
            None => self.meter.level(now),
        };
        // A stretched gap raises the level by more than the units that were sent.
        let is_stretched = self.poisson.is_some() || account.slowdown().is_slowed();
        if is_stretched { level.min(self.limiter().burst) } else { level }
    }

    /// A shortcut for the commonest case in a flood of keys: no record of any size could pass.
    #[inline(always)]
    pub fn is_full(&self, now: Time, account: &Account) -> bool {
        self.key_limiter().is_some_and(|limiter| limiter.is_full(account.state(), now))
    }

    /// Whether the next record of this account is sure to pass.
    pub fn is_rested(&self, now: Time, account: &Account) -> bool {
        match self.key_limiter() {
            Some(limiter) => self.is_open && limiter.is_fresh(account.state(), now),
            None => self.meter.is_rested(now),
        }
    }

    /// When the latest wait for a quota ends.
    pub fn quota_opens(&self) -> Time {
        self.quota_opens
    }

    /// Why the latest lane was held back by its own limits.
    pub fn lane_hold(&self) -> Hold {
        self.lane_hold
    }

    pub fn held_since(&self) -> Option<Time> {
        self.held_since
    }

    pub fn pace(&self, now: Time) -> Pace {
        let (flow, is_uneven) = (self.meter.limiter(), self.per_key.is_some() || self.is_replay);
        let key_periods = self.key_limiter().into_iter().flat_map(|it| &it.quotas);
        Pace {
            is_limited: is_uneven || !self.is_open,
            rate: flow.per_second(now),
            unit: flow.unit,
            burst: flow.burst,
            is_uneven,
            longest_quota_period: self
                .limiter()
                .all_quotas()
                .map(|it| it.period())
                .max()
                .unwrap_or_default(),
            quota: flow.quotas.iter().fold(Cost::MAX, |most, it| most.capped(it.unit, it.amount)),
            key_quota_period: key_periods
                .map(|quota| quota.period())
                .min()
                .unwrap_or(Duration::MAX),
        }
    }

    /// Begins a turn of the loop. `waits_for_slots` if the sink runs jobs.
    pub fn advance(
        &mut self,
        now: Time,
        wall: SystemTime,
        ready: &Ready,
        waits_for_slots: bool,
    ) -> Result<()> {
        self.cadence.note_wake(now);
        // A briefly blocked write is lateness, but a wait for a slot or a stalled reader is not.
        if self.held_since.is_some_and(|since| waits_for_slots || now - since >= CATCH_UP) {
            self.forfeit_credit(now);
        }
        if let Some(per_key) = &mut self.per_key {
            per_key.in_force.set_wall_clock(now, wall);
        }
        let advanced = self.meter.advance(now, wall, ready);
        self.is_open = self.meter.is_open();
        advanced
    }

    /// Notes whether the turn ended with records due and no room for them.
    pub fn note_held(&mut self, now: Time, is_held: bool, has_sent: bool) {
        let since = if has_sent { now } else { self.held_since.unwrap_or(now) };
        self.held_since = is_held.then_some(since);
    }

    /// The loop will sleep until `wake` for a limit.
    pub fn plan(&mut self, wake: Time) {
        self.cadence.plan(wake);
    }

    /// `due`, or later if that would wake the loop too often.
    pub fn spaced(&self, due: Time) -> Time {
        self.cadence.spaced(due)
    }

    /// Under `--key`, each account must first be `settle`d at the old rate.
    pub fn set_override(&mut self, now: Time, by: Option<Override>) {
        match (&mut self.per_key, by) {
            (Some(per_key), Some(Override::Rate(rate))) => {
                per_key.in_force = per_key.as_given.at_rate(rate);
                self.meter.set_override(now, None);
            }
            (per_key, _) => {
                per_key.iter_mut().for_each(|it| it.in_force = it.as_given.clone());
                self.meter.set_override(now, by);
            }
        }
        (self.is_open, self.gathering) = (self.meter.is_open(), None);
        self.forfeit_credit(now);
    }

    pub fn settle(&self, now: Time, account: &mut Account) {
        self.key_limiter().iter().for_each(|limiter| limiter.settle(account.state_mut(), now));
    }

    pub fn recharge_key(&self, now: Time, account: &mut Account, late: &Late) {
        self.key_limiter().iter().for_each(|it| it.recharge(account.state_mut(), now, late));
    }

    /// Charges for as much of `records` as the limits and `room` allow.
    #[inline(always)]
    pub fn admit(
        &mut self,
        now: Time,
        records: Records,
        terms: &Terms,
        account: &mut Account,
        room: &Allowance,
    ) -> Decision {
        if now < account.paused_until() {
            self.lane_hold = Hold::Pause;
            return Decision::blocked(Block::Lane(account.paused_until(), Hold::Pause));
        }
        if terms.is_free {
            let taken = records.fit(room);
            let block = (taken != records.cost).then_some(Block::Sink);
            return Decision { taken, block, left: Allowance::NONE };
        }
        let mut decision = match self.standing_block(now, records, terms, room) {
            Some(block) => Decision::blocked(block),
            // One record is never cut, so its cost can stand for it. That is far quicker.
            None if records.cost.records == 1 && self.poisson.is_none() => {
                self.charge(now, records.cost, 1.0, terms, account, room)
            }
            None => self.charge_slice(now, records, terms, account, room),
        };
        if decision.taken != records.cost
            && self.limiter().has_quotas()
            && let Some(quota) =
                self.limiter().too_small_for(records.split(decision.taken).1.first())
        {
            (decision.block, self.gathering) = (Some(Block::Oversize(quota)), None);
        }
        decision
    }

    /// A block that is known without asking the limits.
    #[inline(always)]
    fn standing_block(
        &self,
        now: Time,
        records: Records,
        terms: &Terms,
        room: &Allowance,
    ) -> Option<Block> {
        if self.is_open {
            return None;
        }
        if !terms.will_wait {
            let level = || self.meter.level(now);
            let withholds =
                |shares: &Shares| shares.withholds(now, terms.key, records.cost, level());
            let is_withheld = self.shares.as_ref().is_some_and(withholds);
            return is_withheld.then_some(Block::Flow(now, Hold::Rate));
        }
        match self.gathering {
            Some((until, block)) if now < until => Some(block),
            // Asking a shared bucket would set aside a share that cannot be used.
            _ if self.held_since.is_some() && !room.admits(records.first()) => Some(Block::Sink),
            _ => None,
        }
    }

    #[inline(never)]
    fn charge_slice(
        &mut self,
        now: Time,
        records: Records,
        terms: &Terms,
        account: &mut Account,
        room: &Allowance,
    ) -> Decision {
        let Some(mut poisson) = self.poisson.take() else {
            return self.charge(now, records, 1.0, terms, account, room);
        };
        let event = Poisson::event(records, self.limiter(), now, self.cadence.tick());
        let decision =
            self.charge(now, event, poisson.stretch(event.cost.records), terms, account, room);
        if !decision.taken.is_zero() {
            poisson.advance();
        }
        self.poisson = Some(poisson);
        // A piece of a stream is offered as a chunk, but a stream has no records to count.
        Decision { taken: decision.taken.least(records.cost), ..decision }
    }

    /// `stretch` multiplies the gap that follows `items`.
    #[inline(always)]
    fn charge(
        &mut self,
        now: Time,
        items: impl Items,
        stretch: f64,
        terms: &Terms,
        account: &mut Account,
        room: &Allowance,
    ) -> Decision {
        let (stretch, will_wait) = (stretch * account.slowdown().factor(), terms.will_wait);
        let credit = *self.credit.get_or_insert_with(|| Credit::starting(now));
        let resumed = if will_wait { account.paused_until() } else { now };
        let earned = |since: Time| credit.earned(now, since.max(resumed));

        let state = account.state_mut();
        let mut key = self.per_key.as_ref().map(|it| LocalLimit { limiter: &it.in_force, state });
        let flow_stretch = if key.is_some() { 1.0 } else { stretch };
        let own = key.as_mut().map(|limit| Claim {
            limit,
            credit: earned(terms.queued_since),
            stretch,
            will_wait,
        });
        let common = (!self.is_open).then(|| {
            let (limit, credit) = (&mut *self.meter, earned(terms.ready_since));
            Claim { limit, credit, stretch: flow_stretch, will_wait }
        });
        let admission = admit(now, items, own, common, room);

        if let Some(shares) = &mut self.shares
            && !matches!(admission.refusal, Some(Refusal::Own(_) | Refusal::Room))
        {
            shares.note(now, terms.key, admission.taken);
        }
        let block = admission.refusal.map(|refusal| match refusal {
            Refusal::Room => Block::Sink,
            Refusal::Own(wait) => {
                self.lane_hold = wait.hold;
                Block::Lane(self.end_of(now, wait), wait.hold)
            }
            Refusal::Common(wait) => self.flow_block(now, wait, items.total().records == 0),
        });
        Decision { taken: admission.taken, block, left: admission.left }
    }

    #[inline]
    fn end_of(&mut self, now: Time, wait: Wait) -> Time {
        if wait.hold == Hold::Quota && wait.first < Duration::MAX {
            self.quota_opens = now + wait.first;
        }
        now + wait.first
    }

    /// `is_stream` for bytes that are cut anywhere.
    fn flow_block(&mut self, now: Time, wait: Wait, is_stream: bool) -> Block {
        let first_due = self.end_of(now, wait);
        if first_due == Time::NEVER {
            return Block::Flow(Time::NEVER, wait.hold);
        }
        let rate = self.meter.limiter().per_second(now);
        let wake = self.cadence.resume(now, wait, if is_stream { rate } else { None });
        let block = Block::Flow(wake, wait.hold);
        // Records go as soon as anything wakes the loop, or a small dropping queue would overflow.
        let until = if is_stream { wake } else { first_due };
        // A shared bucket may change its mind about a longer wait.
        self.gathering = (wake <= now + LONGEST_GATHER).then_some((until, block));
        block
    }

    fn forfeit_credit(&mut self, now: Time) {
        self.credit.iter_mut().for_each(|credit| credit.forfeit(now));
    }
}
