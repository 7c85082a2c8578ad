//! A shared bucket as one of its processes sees it: a limit whose allowance comes from leases.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::bucket::Response;
use super::holder::{Holder, Need};
use super::notices::BucketNotices;
use super::shedding::Shedding;
use super::stores::{NamedBucket, Unreachable, check_unit};
use super::transport::{DirectCalls, StoreThread, Transport};
use crate::limit::{Allowance, CATCH_UP, Late, Limit, Limits, Meter, Plan, State, Terms, Wait};
use crate::os::{Ready, Waits};
use crate::units::{Cost, Hold, Now, Overridden, Override, OverrideSource, Rate, Time};

/// No method blocks. Each turn of the loop calls `advance` and `follow`, admits any number of items
/// through `beside`, and then calls `end_turn` and `waits`.
///
/// The process also has a *private* bucket at its own rate. That is always charged, but obeyed only
/// where the shared one might allow more: beside more lenient processes, under `--adaptive`, and
/// to judge what to drop.
pub struct SharedBucket {
    holder: Holder,
    transport: Box<dyn Transport>,
    now: Now,
    has_random_gaps: bool,
    /// By `--during` or `set --pid`.
    own_override: Option<Overridden>,
    /// By `set NAME`, as of the last response.
    bucket_override: Option<Overridden>,
    /// By its own override.
    is_paused: bool,
    obeys_private: bool,
    is_over_private: bool,
    need: Need,
    shedding: Shedding,
    notices: BucketNotices,
}

impl SharedBucket {
    /// Checks that the store works and that the bucket counts in this unit, then goes on in the
    /// background. `has_random_gaps` is for `--spacing poisson`.
    pub fn open(
        bucket: &NamedBucket,
        limits: &Limits,
        has_random_gaps: bool,
    ) -> Result<SharedBucket> {
        let (mut store, info) = bucket.open()?;
        let (id, named) = (fastrand::u32(..), limits_to_share(limits, has_random_gaps));
        let first_look =
            Holder::new(id, named.clone(), Duration::ZERO).look(SystemTime::now().into());
        let response = store.call(&first_look)?;
        let holder = Holder::new(id, named, info.round_trip);
        let transport = Box::new(StoreThread::start(store)?);
        let mut shared =
            SharedBucket { has_random_gaps, ..SharedBucket::new(&bucket.name, holder, transport) };
        BucketNotices::note_eviction(info.eviction_warning, limits);
        shared.take_note_of(&response)?;
        Ok(shared)
    }

    /// For `take`. If the turn is further off than `patience`, see `refusal`.
    pub fn for_one_item(
        bucket: &NamedBucket,
        limits: &Limits,
        patience: Option<Duration>,
    ) -> Result<SharedBucket> {
        let (store, info) = bucket.open()?;
        BucketNotices::note_eviction(info.eviction_warning, limits);
        let holder = Holder::new(fastrand::u32(..), limits.clone(), info.round_trip);
        let holder = holder.for_one_item(patience, Time::START);
        Ok(SharedBucket::new(&bucket.name, holder, Box::new(DirectCalls::new(store))))
    }

    pub(super) fn new(name: &str, holder: Holder, transport: Box<dyn Transport>) -> SharedBucket {
        SharedBucket {
            holder,
            transport,
            now: Now::default(),
            has_random_gaps: false,
            own_override: None,
            bucket_override: None,
            is_paused: false,
            obeys_private: false,
            is_over_private: false,
            need: Need::default(),
            shedding: Shedding::default(),
            notices: BucketNotices::new(name),
        }
    }

    /// Takes in what the store has said. `set --reset` empties the `private` bucket too.
    pub fn advance(&mut self, now: Now, ready: &Ready, private: &mut State) -> Result<()> {
        self.now = now;
        if let Some(response) = self.transport.receive(now.time, ready) {
            self.receive(response, private)?;
        }
        self.holder.advance(now.time, &self.need);
        if self.holder.is_closing {
            self.end_turn(false);
        }
        Ok(())
    }

    /// Names to the bucket the plan that was `given`, under the run's `own` override. Returns the
    /// override for the private bucket, which may be one by `set NAME`.
    pub fn follow(&mut self, given: &Plan, own: Option<Overridden>) -> Option<Override> {
        let own_to = own.map(|own| own.to);
        let effect = |it: Overridden| (it.to, it.leaks_by);
        if own.map(effect) != std::mem::replace(&mut self.own_override, own).map(effect) {
            // The bucket is never told of a pause, which holds only this process.
            let plan = given.under(own.and_then(|own| own.leaks_by));
            self.holder.set_limits(limits_to_share(plan.flow(), self.has_random_gaps));
            // A lease at the old rate may be on its way.
            self.obeys_private |= self.holder.has_called() || own_to == Some(Override::Pause);
        }
        // Under `set NAME` the bucket ignores the rates that its processes name.
        self.obeys_private |= own.is_some() && self.bucket_override.is_some();
        // The bucket enforces its own pause.
        let on_bucket = self.ruling_override().map(|it| it.to).filter(|&to| to != Override::Pause);
        let in_force = on_bucket.or(own_to);
        self.is_paused = in_force == Some(Override::Pause);
        in_force
    }

    /// The override on the bucket, unless `set --pid` holds this process to less.
    pub fn ruling_override(&self) -> Option<Overridden> {
        let on_bucket = self.bucket_override.filter(|it| it.ends > self.now.time)?;
        let speed = |by: Overridden| match by.to {
            Override::Pause => 0.0,
            Override::Rate(rate) => rate.map_or(f64::INFINITY, Rate::per_second),
        };
        let yields =
            |own: Overridden| own.by == OverrideSource::During || speed(on_bucket) < speed(own);
        self.own_override.is_none_or(yields).then_some(on_bucket)
    }

    /// The rate from `set NAME`, at which the private bucket leaks while its process is paused.
    pub fn rate_by_set(&self) -> Option<Override> {
        let current = self.bucket_override.filter(|it| it.ends > self.now.time)?;
        Some(current.to).filter(|&to| to != Override::Pause)
    }

    /// When the pause by `set NAME --pause` ends, if there is one.
    fn pause_ends(&self) -> Option<Time> {
        self.ruling_override().filter(|it| it.to == Override::Pause).map(|it| it.ends)
    }

    /// A pause that was seen before a lull may have been cleared since, and so justifies no drop.
    pub fn is_known_to_be_paused(&self) -> bool {
        self.pause_ends().is_some() && !self.lacks_word()
    }

    /// Whether the store should be asked before anything is taken for granted.
    fn lacks_word(&self) -> bool {
        self.holder.is_out_of_touch(self.now.time) && !self.holder.is_store_down()
    }

    /// What holds back a `--pass` record. It needs no lease, only recent word that the bucket is
    /// not paused, and in an outage not even that.
    pub fn wait_for_free_record(&mut self) -> Option<Wait> {
        let wait = match self.pause_ends() {
            Some(ends) => Wait::new(ends - self.now.time, Hold::Pause),
            None => self.lacks_word().then_some(Wait::indefinite(Hold::Lease))?,
        };
        self.shedding.let_go();
        self.need = self.need.only_for_news();
        Some(wait)
    }

    /// The limit that this and the process's `private` bucket make together.
    pub fn beside<'a>(&'a mut self, private: Meter<'a>) -> impl Limit {
        SharedAndPrivate { shared: self, private }
    }

    /// Charges output that reached its reader late as if it were sent now.
    pub fn recharge(&mut self, private: &mut Meter, late: &Late) {
        private.recharge(late);
        // Telling the store costs this process its leases, which a moment's lateness is not worth.
        if late.refills_bucket || late.age >= CATCH_UP {
            self.holder.recharge(late);
        }
    }

    /// A server asked this process to wait, which the others should hear of.
    pub fn share_pause(&mut self, until: Time) {
        self.notices.note_own_pause();
        self.holder.share_pause(until);
    }

    /// `is_wanted` if records wait for this bucket, or more are about to be read. It is not while
    /// they wait for input, the reader or a job slot.
    pub fn end_turn(&mut self, is_wanted: bool) {
        let Now { time: now, wall } = self.now;
        if !(is_wanted || self.shedding.is_flooded(now)) || self.shedding.has_nothing_left(now) {
            self.shedding.let_go();
            self.need = Need { first: self.need.first, ..Need::default() };
        }
        if is_wanted && self.is_paused {
            // A `--pass` record waits without asking the bucket, yet `set NAME RATE` ends its pause.
            self.need = self.need.only_for_news();
        }
        self.holder.advance(now, &self.need);
        if let Some(request) = self.holder.request(now, wall, &self.need) {
            self.transport.send(now, request);
        }
    }

    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        self.transport.waits(now, waits);
        waits.until(self.holder.deadline(now, &self.need).min(self.shedding.deadline()));
    }

    /// The wait that was too long for `take`.
    pub fn refusal(&self) -> Option<Wait> {
        self.holder.refusal
    }

    /// Nothing more will be asked. `advance` and `waits` go on until `is_closed`, or for a short while.
    pub fn close(&mut self) {
        self.shedding = Shedding::default();
        self.holder.close(self.now.time);
        self.end_turn(false);
    }

    pub fn is_closed(&self) -> bool {
        self.holder.has_reported_all()
    }

    fn receive(&mut self, response: Result<Response>, private: &mut State) -> Result<()> {
        let Now { time: now, wall } = self.now;
        match response {
            Ok(response) => {
                self.take_note_of(&response)?;
                if self.holder.account().is_some_and(|seen| seen.resets < response.account.resets) {
                    *private = State::default();
                }
                self.holder.receive(now, wall, response);
            }
            Err(cause) if cause.is::<Unreachable>() => {
                self.holder.lose_response(now, &cause)?;
                if self.holder.is_store_down() {
                    self.notices.note_outage(&cause);
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn take_note_of(&mut self, response: &Response) -> Result<()> {
        let now = self.now.time;
        check_unit(response, &self.notices.name)?;
        if let Some(other) = &response.other_limits {
            // Once this process has changed its own rate, the other limits may be its old ones.
            if !self.obeys_private && self.own_override.is_none() {
                self.notices.note_other_limits(self.holder.limits(), other);
            }
            self.obeys_private = true;
        }
        self.notices.note_response(&response.account);
        self.bucket_override = response.account.overrides.current().map(|(to, ends)| {
            let ends = if ends == Time::NEVER { ends } else { now + (ends - response.account.now) };
            Overridden { to, by: OverrideSource::Set, ends, leaks_by: None }
        });
        Ok(())
    }
}

struct SharedAndPrivate<'a> {
    shared: &'a mut SharedBucket,
    private: Meter<'a>,
}

impl Limit for SharedAndPrivate<'_> {
    fn allowance(&mut self, first: Cost, total: Cost, terms: Terms) -> Allowance {
        let (shared, private) = (&mut *self.shared, self.private.room());
        shared.need = Need { first, total, ..Need::default() };
        shared.is_over_private = !total.is_within(private.limit());
        let leased = shared.holder.allowance(shared.now.time, first);
        if shared.obeys_private || !terms.will_wait { leased.and(&private) } else { leased }
    }

    fn charge(&mut self, cost: Cost, terms: Terms) {
        let shared = &mut *self.shared;
        // A process that slows itself down must not charge the others for it.
        shared.obeys_private |= terms.stretch != 1.0;
        self.private.charge(cost, terms);
        shared.holder.charge(shared.now.time, cost);
        shared.need.total -= cost;
        shared.shedding.note_send(shared.need.total.is_zero());
    }

    fn wait(&mut self, first: Cost, total: Cost, terms: Terms) -> Option<Wait> {
        let (now, shared) = (self.shared.now.time, &mut *self.shared);
        let is_obeyed = shared.obeys_private || !terms.will_wait;
        let private =
            if is_obeyed { self.private.wait(first, total, Terms::PATIENT) } else { None };
        let leased = shared.holder.wait(now, first, total);
        shared.need = Need {
            first,
            total,
            is_waiting: private.is_some() || leased.is_some(),
            waits_for_lease: leased.is_some(),
            not_before: private.map_or(Time::START, |wait| now + wait.first),
        };
        if terms.will_wait {
            shared.shedding.let_go();
            return match (private, leased) {
                _ if shared.holder.is_store_down() && leased.is_some() => leased
                    .filter(|wait| wait.hold == Hold::Rate)
                    .or(Some(Wait::indefinite(Hold::Store))),
                (Some(private), Some(leased)) if leased.hold != Hold::Lease => {
                    Some(if private.first > leased.first { private } else { leased })
                }
                (private, leased) => private.or(leased),
            };
        }
        if private.is_some() {
            shared.shedding.note_drop(now);
            return private;
        }
        let wait = leased?;
        let holds =
            shared.shedding.holds(now, wait, shared.holder.has_rivals(), shared.is_over_private);
        Some(match wait.hold {
            _ if holds => Wait { hold: Hold::Lease, ..wait },
            Hold::Lease => Wait { hold: Hold::Rate, ..wait },
            _ => wait,
        })
    }
}

/// The limits that a process names to the bucket. Its random gaps come from its private bucket, so
/// the shared one must let their clumps through.
fn limits_to_share(limits: &Limits, has_random_gaps: bool) -> Limits {
    match limits.rate().filter(|_| has_random_gaps) {
        Some(rate) => limits.with_burst_of_at_least(rate.worth(Duration::from_secs(1)).max(64)),
        None => limits.clone(),
    }
}
