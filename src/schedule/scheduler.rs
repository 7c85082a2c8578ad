//! The scheduler as the loop sees it. Each `step` serves the lanes that wait, takes in what has
//! arrived, and works out when to step again.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use super::account::Account;
use super::lanes::{KEYLESS, Lanes};
use super::outlet::Outlet;
use super::overflow::{Overflow, OverflowPolicy};
use super::pacer::{Pacer, PacerOptions};
use super::rotation::Rotation;
use super::router::Router;
use crate::counters::{Counters, KeyRanking};
use crate::limit::{CATCH_UP, KeyClass, KeyRules, Wait};
use crate::os::{Ready, Waits};
use crate::output::SideFile;
use crate::record::{Header, Input, Key, Records, Tag};
use crate::shared::SharedBucket;
use crate::sink::{Event, Note, Pace, Receipt, Sink};
use crate::units::{Cost, Hold, Now, Overridden, Time, Unit};
use crate::{notice, text};

/// Nothing announces that the wall clock was set, so a wait for a calendar quota looks this often.
const CALENDAR_CHECK: Duration = Duration::from_secs(1);

pub struct ScheduleOptions {
    /// The unit of RATE, and so of the queue.
    pub unit: Unit,
    pub overflow: Overflow,
    pub key: Option<Key>,
    /// `--limits`.
    pub key_rules: KeyRules,
    /// `--cost`.
    pub cost: Option<Key>,
    /// The most records to a job; `None` if records are not jobs.
    pub batch: Option<u64>,
    pub marks_gaps: bool,
    pub ranks_busiest_keys: bool,
    pub pacer: PacerOptions,
}

pub struct Scheduler {
    pub(super) policy: OverflowPolicy,
    pub(super) lanes: Lanes,
    pub(super) pricer: Option<Router>,
    /// What each retry that waits in a queue is to be charged, by the number of its job.
    pub(super) retry_costs: HashMap<u64, Cost>,
    pub(super) rotation: Rotation,
    pub(super) pacer: Pacer,
    pub(super) outlet: Outlet,
    pub(super) ranks_busiest_keys: bool,
    /// When records that wait for their keys first filled the read-ahead.
    pub(super) clogged_since: Option<Time>,
    /// Ends the run once the other lanes have emptied. Nothing more is taken in meanwhile.
    pub(super) pending_error: Option<anyhow::Error>,
    /// By `--during` or `set --pid`.
    own_override: Option<Overridden>,
    /// When to step again if nothing else happens, and why not sooner.
    wake: Time,
    hold: Hold,
}

/// What one step works with, and what it has found so far.
pub struct Step<'a, S> {
    pub now: Time,
    pub sink: &'a mut S,
    /// Since when input has been at hand.
    pub input_since: Time,
    pub input_has_ended: bool,
    /// Set once nothing more can be sent in this step.
    pub halt: Option<Wait>,
    /// Why the record at the head of the input has stayed there, if its own lane is the cause.
    pub input_waits: Option<Wait>,
}

impl Scheduler {
    pub fn new(
        options: ScheduleOptions,
        shared: Option<SharedBucket>,
        dropped: Option<SideFile>,
    ) -> Scheduler {
        let ScheduleOptions { unit, overflow, key, batch, marks_gaps, .. } = options;
        Scheduler {
            policy: OverflowPolicy { overflow, unit, has_keys: key.is_some(), marks_gaps, batch },
            lanes: Lanes::new(key.map(Router::new), options.key_rules),
            pricer: options.cost.map(Router::new),
            retry_costs: HashMap::new(),
            rotation: Rotation::default(),
            pacer: Pacer::new(options.pacer, shared),
            outlet: Outlet::new(dropped),
            ranks_busiest_keys: options.ranks_busiest_keys,
            clogged_since: None,
            pending_error: None,
            own_override: None,
            wake: Time::NEVER,
            hold: Hold::Nothing,
        }
    }

    /// Nothing waits in a queue.
    pub fn is_empty(&self) -> bool {
        self.rotation.is_empty()
    }

    pub fn pace(&self) -> Pace {
        self.pacer.pace()
    }

    pub fn keys(&self) -> &dyn KeyRanking {
        &self.lanes
    }

    /// Everything that still waits, in order within each key.
    pub fn waiting(&self) -> impl Iterator<Item = (Records<'_>, Tag)> {
        self.lanes.waiting()
    }

    /// `records` with their tokens, for counting what a stop leaves.
    pub fn priced<'a>(&mut self, records: Records<'a>) -> Records<'a> {
        let Some(pricer) = &mut self.pricer else { return records };
        let each = records.records().filter_map(|record| pricer.tokens_of(record));
        records.costing(each.fold(0, u64::saturating_add))
    }

    pub fn header(&mut self, header: &Header) -> Result<()> {
        self.lanes.router.iter_mut().chain(&mut self.pricer).try_for_each(|it| it.bind(header))?;
        self.outlet.header(header);
        Ok(())
    }

    /// Begins a turn of the loop, all of which happens at `now`. `own` stands in for RATE.
    pub fn advance(&mut self, now: Now, ready: &Ready, own: Option<Overridden>) -> Result<()> {
        let advanced = self.pacer.advance(now, ready, self.policy.makes_jobs());
        self.own_override = own;
        if self.pacer.follow(own, &mut self.lanes) {
            // The lanes' waits were worked out at the old rate.
            self.rotation.wake(now.time, Time::NEVER);
        }
        advanced
    }

    /// After `close`: goes on talking to a shared bucket.
    pub fn advance_shared(&mut self, now: Now, ready: &Ready) -> Result<()> {
        self.advance(now, ready, self.own_override)
    }

    pub fn handle(&mut self, event: Event) {
        let now = self.pacer.now.time;
        match event {
            Event::ReadLate { lane, late } => {
                self.pacer.recharge(self.lanes.account_mut(lane), &late)
            }
            Event::Finished { receipt, feedback, will_retry } => {
                let plan = &self.pacer.plan;
                let end_job = |account: &mut Account| {
                    if !plan.of(account.class).has_room_for_job(account.jobs().unfinished) {
                        // A wait for the key's own jobs is not lateness, and must not be made up.
                        account.pause(now);
                    }
                    account.end_job(feedback, receipt.epoch, will_retry)
                };
                if self.lanes.change_account(receipt.lane, end_job) {
                    notice::once(|| self.describe_slowing(self.lanes.account(receipt.lane).class));
                }
            }
            Event::Retry { receipt: Receipt { lane, cost, .. }, record, tag } => {
                if self.lanes.queue(lane).is_none() {
                    self.rotation.add(lane, now);
                }
                if !tag.is_free {
                    self.retry_costs.insert(tag.number, cost);
                }
                self.lanes.push(now, lane, record.as_records().costing(cost.tokens), tag);
            }
            Event::Pause { lane, until } => {
                self.lanes.account_mut(lane).pause(until);
                self.pacer.flow.shared.iter_mut().for_each(|shared| shared.share_pause(until));
            }
        }
    }

    /// Moves what can move.
    pub fn step<S: Sink>(&mut self, input: &mut Input, sink: &mut S) -> Result<()> {
        let now = self.pacer.now.time;
        let is_rested = |account: &Account| self.pacer.is_rested(account);
        self.lanes
            .mark_quiet_gaps(now, is_rested, |count, key| sink.note(Note::Gap { count, key }));
        self.forget_idle_keys(sink);
        self.rotation.wake(now, now);
        let sent_before = self.outlet.released;
        let mut step = Step {
            now,
            sink,
            input_since: now,
            input_has_ended: input.has_ended(),
            halt: None,
            input_waits: None,
        };

        // A batch takes all that has arrived by the time it goes, so that is taken in first.
        let gathers_batches = self.policy.gathers_batches();
        if !gathers_batches {
            self.serve(&mut step, false)?;
        }
        let has_input_left = self.pending_error.is_some() || self.take_in(&mut step, input)?;
        let queued_when_full = self.lanes.totals.queued;
        let awaits_more = gathers_batches && input.is_refilling() && !self.policy.overflow.drops();
        self.serve(&mut step, awaits_more)?;
        self.pending_error.take_if(|_| self.rotation.is_empty()).map_or(Ok(()), Err)?;

        let Step { halt, input_waits, .. } = step;
        let wait = halt.unwrap_or_else(|| self.wait_without_halt(input, input_waits));
        (self.wake, self.hold) = (now + wait.first, wait.hold);
        let is_held = halt == Some(Wait::NO_ROOM);
        if is_held {
            sink.note(Note::Held(now));
            self.hold = sink.status().holds_for;
        }
        self.pacer.note_held(is_held, self.outlet.released != sent_before);
        if matches!(self.hold, Hold::Rate | Hold::Quota | Hold::Lease) {
            self.pacer.cadence.planned = self.wake;
        }
        let is_wanted = !is_held && (halt.is_some() || input.is_refilling());
        self.pacer.flow.shared.iter_mut().for_each(|shared| shared.end_turn(is_wanted));
        self.wake = self.wake.min(self.lanes.next_gap_check());
        if self.pacer.plan.follows_calendar() && (has_input_left || !self.is_empty()) {
            self.wake = self.wake.min(now + CALENDAR_CHECK);
        }
        if has_input_left && self.lanes.totals.queued != queued_when_full {
            // Room has just come free for input that was kept out.
            self.wake = now;
        }
        Ok(())
    }

    /// Nothing more will be sent, so each gap that no record came after gets its mark.
    pub fn close(&mut self, sink: &mut impl Sink) {
        if self.policy.marks_gaps {
            for (lane, count) in self.lanes.gaps() {
                sink.note(Note::Gap { count, key: self.lanes.name(lane) });
            }
        }
        (self.wake, self.hold) = (Time::NEVER, Hold::Nothing);
        self.pacer.flow.shared.iter_mut().for_each(|shared| shared.close());
    }

    /// Whether a shared bucket has taken back what was not used, since `close`.
    pub fn is_closed(&self) -> bool {
        self.pacer.flow.shared.as_ref().is_none_or(|shared| shared.is_closed())
    }

    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        waits.until(self.wake);
        self.pacer.flow.shared.iter().for_each(|shared| shared.waits(now, waits));
    }

    pub fn publish(&mut self, now: Time, counters: &mut Counters) {
        self.outlet.publish(counters);
        let on_bucket = self.pacer.flow.shared.as_ref().and_then(|it| it.ruling_override());
        counters.overridden = on_bucket.or(self.own_override);
        counters.queued = self.lanes.totals.queued;
        (counters.hold, counters.quota_opens) = (self.hold, self.pacer.quota_opens);
        counters.keys.live = self.lanes.live_keys() as u64;
        let slowdown = match &self.lanes.router {
            Some(router) => {
                (counters.keys.any_found, counters.keys.any_missing) =
                    (router.any_found, router.any_missing);
                1.0
            }
            None => self.lanes.account(KEYLESS).jobs().slowdown.factor(),
        };
        counters.target_rate =
            self.pacer.plan.of(KeyClass::USUAL).per_second(now).map(|rate| rate / slowdown);
    }

    /// What there is to wait for, when the flow as a whole could send more.
    fn wait_without_halt(&self, input: &Input, input_waits: Option<Wait>) -> Wait {
        let for_lanes = match self.pacer.cadence.spaced(self.rotation.next_due()) {
            Time::NEVER => Duration::MAX,
            due => due - self.pacer.now.time,
        };
        match input_waits {
            Some(wait) => Wait::new(wait.first.min(for_lanes), wait.hold),
            None if !self.is_empty() => Wait::new(for_lanes, self.rotation.hold()),
            None if input.is_early() => Wait::indefinite(Hold::Rate),
            None if input.is_idle() => Wait::indefinite(Hold::Input),
            None => Wait::indefinite(Hold::Nothing),
        }
    }

    fn forget_idle_keys(&mut self, sink: &mut impl Sink) {
        let (plan, now) = (&self.pacer.plan, self.pacer.now);
        if !plan.has_keys() {
            return;
        }
        // What the reader has not taken may yet be charged again, so its lanes must stay.
        let since = now.time.min(sink.status().unread_since - CATCH_UP);
        let mark = |count, key: &[u8]| sink.note(Note::Gap { count, key: Some(key) });
        if self.lanes.sweep(now, since, plan, mark) && plan.follows_calendar() {
            // The wall clock may have moved, and with it the end of their waits.
            self.rotation.wake(now.time, Time::NEVER);
        }
    }

    fn describe_slowing(&self, class: KeyClass) -> String {
        let what = if self.policy.has_keys { "a key's rate" } else { "the rate" };
        let full = self.pacer.plan.of(class).per_second(self.pacer.now.time).unwrap_or_default();
        format!(
            "--adaptive has slowed {what} from {} after failures; it climbs back as jobs succeed",
            text::speed(full, self.policy.unit)
        )
    }
}
