//! How much may go, and when the rest may. `Pacer` holds the limits in force, and is the only caller
//! of `limit::admit` in a run. It touches no record and no queue.

use std::time::Duration;

use anyhow::Result;

use super::account::Account;
use super::batch::Batch;
use super::cadence::{Cadence, LONGEST_GATHER};
use super::flow::{Flow, fit_room};
use super::key_table::KeyHash;
use super::lanes::Lanes;
use super::poisson::Poisson;
use super::shares::Shares;
use crate::limit::{
    Admission, Allowance, CATCH_UP, Credit, Items, Late, Meter, Plan, Scope, State, Terms, Wait,
    admit,
};
use crate::os::Ready;
use crate::record::Records;
use crate::shared::SharedBucket;
use crate::sink::Pace;
use crate::units::{Cost, Hold, Now, Overridden, Override, Time};

/// One wake-up may release more jobs than there are slots, and quick ones must not lose rate by that.
const BRIEF_SLOT_WAIT: Duration = Duration::from_millis(4);

pub struct PacerOptions {
    pub plan: Plan,
    /// Keys share the total without waiting for it, as under `--drop`.
    pub sheds: bool,
    /// The shortest time between wake-ups.
    pub tick: Duration,
    pub poisson_seed: Option<u64>,
}

/// How records of one lane ask to go.
pub struct Offer<'a> {
    pub key: KeyHash,
    /// They matched `--pass`, and cost nothing.
    pub is_free: bool,
    /// Otherwise what the limits refuse is dropped.
    pub will_wait: bool,
    /// Since when these records have waited for their key.
    pub queued_since: Time,
    /// Since when there have been records ready for the limit on the whole flow.
    pub ready_since: Time,
    /// What the sink can take.
    pub room: &'a Allowance,
    /// What is charged in place of the record's own cost, if it leads a batch or a retry.
    pub batch: Option<Batch<'a>>,
}

pub struct Pacer {
    given: Plan,
    /// `given` under `applied`. Nothing else in a run holds the limits in force.
    pub plan: Plan,
    applied: Option<Override>,
    /// The rate beneath `applied`, if that is a pause.
    beneath: Option<Override>,
    pub now: Now,
    pub flow: Flow,
    /// Whether nothing limits the flow as a whole.
    pub is_open: bool,
    poisson: Option<Poisson>,
    pub cadence: Cadence,
    /// `None` until the first offer, since time before that earns nothing.
    credit: Option<Credit>,
    gathering: Option<Gathering>,
    /// Since when records have been due with no room for them.
    pub held_since: Option<Time>,
    /// When the latest wait for a quota ends.
    pub quota_opens: Time,
}

/// A short time in which the flow's limit is not asked, so that what is due gathers into one write.
#[derive(Clone, Copy)]
struct Gathering {
    until: Time,
    wake: Time,
    hold: Hold,
}

impl Pacer {
    pub fn new(options: PacerOptions, shared: Option<SharedBucket>) -> Pacer {
        let PacerOptions { plan, sheds, tick, poisson_seed } = options;
        let shares = if sheds && plan.has_keys() { Shares::new(plan.flow()) } else { None };
        let flow = Flow { state: State::default(), shared: shared.map(Box::new), shares };
        Pacer {
            is_open: flow.is_open(plan.flow()),
            given: plan.clone(),
            plan,
            applied: None,
            beneath: None,
            now: Now::default(),
            flow,
            poisson: poisson_seed.map(Poisson::new),
            cadence: Cadence::new(tick),
            credit: None,
            gathering: None,
            held_since: None,
            quota_opens: Time::START,
        }
    }

    /// Whether one record may cost this much. A run with a rate of its own goes by that, so that
    /// slowing it down for a while refuses nothing.
    #[inline]
    pub fn can_afford(&self, account: &Account, tokens: u64) -> bool {
        let has_own_rate = self.given.of(account.class).schedule().is_some();
        (if has_own_rate { &self.given } else { &self.plan }).can_afford(account.class, tokens)
    }

    pub fn is_paused(&self) -> bool {
        self.applied == Some(Override::Pause)
            || self.flow.shared.as_ref().is_some_and(|shared| shared.is_known_to_be_paused())
    }

    /// The level of the bucket that RATE fills for this account.
    pub fn level(&self, account: &Account) -> u64 {
        let state = if self.plan.has_keys() { &account.state } else { &self.flow.state };
        let level = state.level(self.plan.of(account.class), self.now.time);
        // A stretched gap raises the level by more than the units that were sent.
        let is_stretched = self.poisson.is_some() || account.jobs().slowdown.is_slowed();
        if is_stretched { level.min(self.plan.of(account.class).burst()) } else { level }
    }

    /// A shortcut for the commonest case in a flood of keys: no record of any size could pass.
    #[inline(always)]
    pub fn is_full(&self, account: &Account) -> bool {
        let Some(limits) = self.plan.key(account.class) else { return false };
        account.state.is_full(limits, self.now.time)
    }

    /// Whether the next record of this account is sure to pass.
    pub fn is_rested(&self, account: &Account) -> bool {
        let (state, has_no_other_limit) = match self.plan.key(account.class) {
            Some(_) => (&account.state, self.is_open),
            None => (&self.flow.state, self.flow.shared.is_none() && !self.is_paused()),
        };
        has_no_other_limit
            && state.is_fresh_by(self.plan.of(account.class), self.now, self.now.time)
    }

    pub fn pace(&self) -> Pace {
        let (flow, is_uneven) = (self.plan.flow(), self.plan.is_uneven());
        Pace {
            is_limited: is_uneven || !self.is_open,
            rate: flow.per_second(self.now.time),
            unit: flow.unit(),
            burst: flow.burst(),
            is_uneven,
            quota: flow.most_at_once(),
            has_quotas: self.plan.has_quotas(),
        }
    }

    /// Begins a turn of the loop. `waits_for_slots` if the sink runs jobs.
    pub fn advance(&mut self, now: Now, ready: &Ready, waits_for_slots: bool) -> Result<()> {
        self.now = now;
        self.cadence.note_wake(now.time);
        // A brief wait for room is lateness, but one for a slow job or a stalled reader is not.
        let brief = if waits_for_slots { BRIEF_SLOT_WAIT } else { CATCH_UP };
        if self.held_since.is_some_and(|since| now.time - since >= brief) {
            self.forfeit_credit();
        }
        let Flow { state, shared, .. } = &mut self.flow;
        shared.as_mut().map_or(Ok(()), |shared| shared.advance(now, ready, state))
    }

    /// Puts into force the run's `own` override, or one on its shared bucket. True if that is a change.
    pub fn follow(&mut self, own: Option<Overridden>, lanes: &mut Lanes) -> bool {
        let by = match &mut self.flow.shared {
            Some(shared) => shared.follow(&self.given, own),
            None => own.map(|own| own.to),
        };
        let on_bucket = || self.flow.shared.as_ref()?.rate_by_set();
        let pause = own.filter(|_| by == Some(Override::Pause));
        let beneath = pause.and_then(|own| own.leaks_by.or_else(on_bucket));
        let has_changed = (by, beneath) != (self.applied, self.beneath);
        let overridden = has_changed.then(|| self.given.under(beneath).under(by));
        let ramped = overridden.as_ref().unwrap_or(&self.plan).following_ramp(self.now.time);
        let Some(plan) = ramped.or(overridden) else { return false };
        self.flow.state.change_limits(self.plan.flow(), plan.flow(), self.now.time);
        if plan.has_keys() {
            lanes.change_limits(&self.plan, &plan, self.now.time);
        }
        self.forfeit_credit();
        self.is_open = self.flow.is_open(plan.flow());
        (self.plan, self.applied, self.beneath, self.gathering) = (plan, by, beneath, None);
        true
    }

    /// Notes whether the turn ended with records due and no room for them.
    pub fn note_held(&mut self, is_held: bool, has_sent: bool) {
        let now = self.now.time;
        let since = if has_sent { now } else { self.held_since.unwrap_or(now) };
        self.held_since = is_held.then_some(since);
    }

    /// Charges output that reached its reader late as if it were sent now.
    pub fn recharge(&mut self, account: &mut Account, late: &Late) {
        if let Some(limits) = self.plan.key(account.class) {
            let meter = Meter::of_rate(limits, &mut account.state, self.now, CATCH_UP, Cost::ZERO);
            meter.with_quotas().recharge(late);
        }
        self.flow.recharge(self.plan.flow(), self.now, late);
    }

    /// Charges for as much of `records` as the limits and the sink's room allow.
    #[inline(always)]
    pub fn admit(&mut self, records: Records, offer: &Offer, account: &mut Account) -> Admission {
        let pause = account.jobs().paused_until - self.now.time;
        if !pause.is_zero() {
            return Admission::refused(Wait::new(pause, Hold::Pause));
        }
        if offer.is_free {
            let wait = match self.applied {
                Some(Override::Pause) => Some(Wait::indefinite(Hold::Pause)),
                _ => self.flow.shared.as_mut().and_then(|shared| shared.wait_for_free_record()),
            };
            return match wait {
                Some(wait) => Admission::refused(wait.for_flow()),
                None => fit_room(records, offer.room),
            };
        }
        match self.known_wait(records, offer) {
            Some(wait) => Admission::refused(wait),
            // One record is never cut, so its cost can stand for it. That is far quicker.
            None if records.cost.records == 1
                && self.poisson.is_none()
                && offer.batch.is_none() =>
            {
                self.admit_to_key(records.cost, 1.0, offer, account)
            }
            None => self.admit_slice(records, offer, account),
        }
    }

    /// A wait that is known without asking the limits.
    #[inline(always)]
    fn known_wait(&self, records: Records, offer: &Offer) -> Option<Wait> {
        let now = self.now.time;
        if self.is_open {
            return None;
        }
        if !offer.will_wait {
            let level = || self.flow.state.level(self.plan.flow(), now);
            let withholds =
                |shares: &Shares| shares.withholds(now, offer.key, records.cost, level());
            return self
                .flow
                .shares
                .as_ref()
                .is_some_and(withholds)
                .then_some(Wait::indefinite(Hold::Rate).for_flow());
        }
        match self.gathering {
            Some(Gathering { until, wake, hold }) if now < until => {
                Some(Wait::new(wake - now, hold).for_flow())
            }
            // Asking a shared bucket would set aside a share that cannot be used.
            _ if self.held_since.is_some() && !offer.room.admits(records.first()) => {
                Some(Wait::NO_ROOM)
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn admit_slice(&mut self, records: Records, offer: &Offer, account: &mut Account) -> Admission {
        let (limits, tick) = (self.plan.of(account.class), self.cadence.tick);
        let (event, stretch) = self.poisson.as_mut().map_or((records, 1.0), |poisson| {
            let event = Poisson::event(records, limits, self.now.time, tick);
            (event, poisson.stretch(event.cost.records))
        });
        let mut admission = match offer.batch {
            Some(batch) => self.admit_to_key(batch, stretch, offer, account),
            None => self.admit_to_key(event, stretch, offer, account),
        };
        if !admission.taken.is_zero() {
            self.poisson.iter_mut().for_each(Poisson::advance);
            if offer.batch.is_some() {
                // What a batch leaves behind is another job, with a cost of its own.
                admission.wait = None;
            } else {
                // A piece of a stream is offered as a chunk, but a stream has no records to count.
                admission.taken = admission.taken.least(records.cost);
            }
        }
        admission
    }

    /// Passes `items` through their key's limits, then the flow's, and then the sink's room.
    /// `stretch` multiplies the gap that follows them.
    #[inline(always)]
    fn admit_to_key<I: Items>(
        &mut self,
        items: I,
        stretch: f64,
        offer: &Offer,
        account: &mut Account,
    ) -> Admission {
        let (now, will_wait, is_open) = (self.now, offer.will_wait, self.is_open);
        let terms = Terms { stretch: stretch * account.jobs().slowdown.factor(), will_wait };
        let credit = *self.credit.get_or_insert_with(|| Credit::starting(now.time));
        let resumed = if will_wait { account.jobs().paused_until } else { now.time };
        let earned = |since: Time| credit.earned(now.time, since.max(resumed));
        let Pacer { plan, flow, .. } = self;
        let mut to_flow = |items, terms| {
            flow.admit(plan.flow(), now, items, offer, terms, earned(offer.ready_since))
        };
        let mut admission = match plan.key(account.class) {
            Some(limits) => {
                let (state, credit) = (&mut account.state, earned(offer.queued_since));
                let meter = Meter::of_rate(limits, state, now, credit, items.first()).with_quotas();
                let unstretched = Terms { stretch: 1.0, ..terms };
                admit(
                    items,
                    meter,
                    terms,
                    #[inline(always)]
                    |items| match is_open {
                        true => fit_room(items, offer.room),
                        false => to_flow(items, unstretched),
                    },
                )
            }
            None if is_open => fit_room(items, offer.room),
            None => to_flow(items, terms),
        };
        if let Some(wait) = &mut admission.wait {
            if wait.hold == Hold::Quota && wait.first < Duration::MAX {
                self.quota_opens = now.time + wait.first;
            }
            if wait.scope == Scope::Flow {
                *wait = self.gather(*wait, items.total().records == 0);
            }
        }
        admission
    }

    /// Lengthens a wait for the flow's limit, so that the loop does not wake too often.
    /// `is_stream` for bytes that are cut anywhere.
    fn gather(&mut self, wait: Wait, is_stream: bool) -> Wait {
        let now = self.now.time;
        let first_due = now + wait.first;
        if first_due == Time::NEVER {
            return wait;
        }
        let stream_rate = self.plan.flow().per_second(now).filter(|_| is_stream);
        let wake = self.cadence.resume(now, wait, stream_rate);
        // Records go as soon as anything wakes the loop, or a small dropping queue would overflow.
        let until = if is_stream { wake } else { first_due };
        // A shared bucket may change its mind about a longer wait.
        let is_short = wake <= now + LONGEST_GATHER;
        self.gathering = is_short.then_some(Gathering { until, wake, hold: wait.hold });
        Wait { first: wake - now, ..wait }
    }

    fn forfeit_credit(&mut self) {
        self.credit.iter_mut().for_each(|credit| credit.forfeit(self.now.time));
    }
}
