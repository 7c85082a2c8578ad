//! The scheduler as the loop sees it. Each `step` serves the lanes that wait, takes in what has
//! arrived, and works out when to step again.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::account::Account;
use super::decision::Block;
use super::dispatcher::{Dispatcher, Step};
use super::intake::Intake;
use super::lanes::{KEYLESS, Lanes, SURPLUS};
use super::outlet::Outlet;
use super::overflow::{Overflow, OverflowPolicy};
use super::pacer::{Pacer, PacerOptions};
use super::rotation::Rotation;
use super::router::Router;
use crate::counters::{Counters, KeyRanking};
use crate::limit::{CATCH_UP, Meter};
use crate::os::{Ready, Waits};
use crate::output::SideFile;
use crate::record::{Header, Input, Key, Records, Tag};
use crate::sink::{Event, Note, Pace, Sink};
use crate::text;
use crate::units::{Hold, Override, Time, Unit};

/// How often to look at the wall clock while keys wait for a quota that follows it.
const CALENDAR_CHECK: Duration = Duration::from_secs(1);

pub struct ScheduleOptions {
    /// The unit of RATE, and so of the queue.
    pub unit: Unit,
    pub overflow: Overflow,
    pub key: Option<Key>,
    /// The most records to a job; `None` if records are not jobs.
    pub batch: Option<u64>,
    pub marks_gaps: bool,
    pub ranks_busiest_keys: bool,
    pub pacer: PacerOptions,
}

pub struct Scheduler {
    policy: OverflowPolicy,
    intake: Intake,
    lanes: Lanes,
    rotation: Rotation,
    pacer: Pacer,
    outlet: Outlet,
    /// When to step again if nothing else happens, and why not sooner.
    wake: Time,
    hold: Hold,
    notices: Vec<String>,
}

impl Scheduler {
    pub fn new(options: ScheduleOptions, meter: Box<dyn Meter>, dropped: Option<SideFile>) -> Self {
        let ScheduleOptions { unit, overflow, key, batch, marks_gaps, .. } = options;
        Scheduler {
            policy: OverflowPolicy { overflow, unit, has_keys: key.is_some(), marks_gaps, batch },
            intake: Intake::new(options.ranks_busiest_keys),
            lanes: Lanes::new(key.map(Router::new)),
            rotation: Rotation::default(),
            pacer: Pacer::new(options.pacer, meter),
            outlet: Outlet::new(dropped),
            wake: Time::NEVER,
            hold: Hold::Nothing,
            notices: Vec::new(),
        }
    }

    /// Nothing waits in a queue.
    pub fn is_empty(&self) -> bool {
        self.rotation.is_empty()
    }

    pub fn pace(&self, now: Time) -> Pace {
        self.pacer.pace(now)
    }

    pub fn keys(&self) -> &dyn KeyRanking {
        &self.lanes
    }

    /// Everything that still waits, in order within each key.
    pub fn waiting(&self) -> impl Iterator<Item = (Records<'_>, Tag)> {
        self.lanes.waiting()
    }

    pub fn header(&mut self, header: &Header) -> Result<()> {
        self.lanes.router().map_or(Ok(()), |router| router.bind(header))?;
        self.outlet.header(header);
        Ok(())
    }

    /// Begins a turn of the loop.
    pub fn advance(&mut self, now: Time, wall: SystemTime, ready: &Ready) -> Result<()> {
        self.pacer.advance(now, wall, ready, self.policy.batch.is_some())
    }

    /// Replaces RATE, or with `None` goes back to it.
    pub fn set_override(&mut self, now: Time, by: Option<Override>) {
        self.lanes.for_each_account(|account| self.pacer.settle(now, account));
        self.pacer.set_override(now, by);
        // Their waits were worked out at the old rate.
        self.rotation.wake(now, Time::NEVER);
    }

    pub fn handle(&mut self, now: Time, event: Event) {
        match event {
            Event::ReadLate { lane, late } => {
                self.pacer.recharge_key(now, self.lanes.account_mut(lane), &late);
                self.pacer.meter_mut().recharge(now, &late);
            }
            Event::Finished { receipt, feedback } => {
                let ended = |account: &mut _| Account::end_job(account, feedback, receipt.epoch);
                if self.lanes.change_account(receipt.lane, ended) {
                    self.tell_of_slowing(now);
                }
            }
            Event::Retry { record, tag } => {
                let key = self.lanes.key_of(record.as_records());
                let lane = self.lanes.find_or_open(key, KEYLESS).unwrap_or(SURPLUS);
                if self.lanes.queue(lane).is_none() {
                    self.rotation.add(lane, now);
                }
                self.lanes.push(now, lane, record.as_records(), tag);
            }
            Event::Pause { lane, until } => {
                self.lanes.account_mut(lane).pause(until);
                if !self.policy.has_keys {
                    self.pacer.meter_mut().share_pause(now, until - now);
                }
            }
        }
    }

    /// Moves what can move at `now`.
    pub fn step<S: Sink>(&mut self, now: Time, input: &mut Input, sink: &mut S) -> Result<()> {
        let is_rested = |account: &Account| self.pacer.is_rested(now, account);
        self.lanes
            .mark_quiet_gaps(now, is_rested, |count, key| sink.note(Note::Gap { count, key }));
        self.forget_idle_keys(now, sink);
        self.rotation.wake(now, now);
        let (input_has_ended, sent_before) = (input.has_ended(), self.outlet.released());
        let mut step = Step { now, sink, input_since: now, input_has_ended, halt: None };
        let Scheduler { policy, lanes, rotation, pacer, outlet, .. } = self;
        let mut dispatcher = Dispatcher { policy, lanes, rotation, pacer, outlet };

        // A batch takes what has arrived by its turn, so that is taken in first.
        if !policy.gathers_batches() {
            dispatcher.serve(&mut step, false)?;
        }
        let has_input_left = self.intake.take_in(&mut step, input, &mut dispatcher)?;
        let queued_when_full = dispatcher.lanes.totals().queued;
        let awaits_more = input.is_refilling() && !policy.overflow.drops();
        dispatcher.serve(&mut step, policy.gathers_batches() && awaits_more)?;

        let halt = step.halt;
        (self.wake, self.hold) = match halt {
            Some(Block::Flow(wake, hold)) => (wake, hold),
            Some(_) => {
                sink.note(Note::Held(now));
                (Time::NEVER, sink.status().holds_for)
            }
            None => self.wait_without_halt(now, input),
        };
        let is_held = halt == Some(Block::Sink);
        self.pacer.note_held(now, is_held, self.outlet.released() != sent_before);
        if matches!(self.hold, Hold::Rate | Hold::Quota | Hold::Turn) {
            self.pacer.plan(self.wake);
        }
        let is_wanted = matches!(halt, Some(Block::Flow(..))) || !is_held && input.is_refilling();
        self.pacer.meter_mut().end_turn(now, is_wanted);
        self.wake = self.wake.min(self.lanes.next_gap_check());
        if has_input_left && self.lanes.totals().queued != queued_when_full {
            // Room has just come free for input that was kept out.
            self.wake = now;
        }
        Ok(())
    }

    /// Nothing more will be sent, so each gap that no record came after gets its mark.
    pub fn close(&mut self, now: Time, sink: &mut impl Sink) {
        if self.policy.marks_gaps {
            self.lanes.gaps().for_each(|(lane, count)| {
                sink.note(Note::Gap { count, key: self.lanes.name(lane) })
            });
        }
        (self.wake, self.hold) = (Time::NEVER, Hold::Nothing);
        self.pacer.meter_mut().close(now);
    }

    /// Whether a shared bucket has taken back what was not used, since `close`.
    pub fn is_closed(&self) -> bool {
        self.pacer.meter().is_closed()
    }

    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        waits.until(self.wake);
        self.pacer.meter().waits(now, waits);
    }

    pub fn publish(&mut self, now: Time, counters: &mut Counters) {
        self.outlet.publish(counters);
        self.pacer.meter_mut().publish(now, counters);
        self.notices.drain(..).chain(self.intake.take_notices()).for_each(crate::notice::post);
        counters.queued = self.lanes.totals().queued;
        (counters.hold, counters.quota_opens) = (self.hold, self.pacer.quota_opens());
        counters.keys.live = self.lanes.live_keys() as u64;
        let slowdown = match self.lanes.router() {
            Some(router) => {
                (counters.keys.any_found, counters.keys.any_missing) = router.found_and_missing();
                1.0
            }
            None => self.lanes.account(KEYLESS).slowdown().factor(),
        };
        counters.target_rate = self.pacer.limiter().per_second(now).map(|rate| rate / slowdown);
    }

    /// What there is to wait for, when the flow as a whole could send more.
    fn wait_without_halt(&self, now: Time, input: &Input) -> (Time, Hold) {
        let mut due = self.pacer.spaced(self.rotation.next_due());
        if self.pacer.key_limiter().is_some_and(|limiter| limiter.follows_calendar()) {
            due = due.min(now + CALENDAR_CHECK);
        }
        let lanes_wait_for =
            if self.rotation.has_parked() { Hold::Slot } else { self.pacer.lane_hold() };
        match self.intake.waits_for() {
            Some((until, hold)) => (due.min(until), hold),
            None if !self.is_empty() => (due, lanes_wait_for),
            None if input.is_early() => (Time::NEVER, Hold::Rate),
            None if input.is_idle() => (Time::NEVER, Hold::Input),
            None => (Time::NEVER, Hold::Nothing),
        }
    }

    fn forget_idle_keys(&mut self, now: Time, sink: &mut impl Sink) {
        let Some(limiter) = self.pacer.key_limiter() else { return };
        // What the reader has not taken may yet be charged again, so its lanes must stay.
        let settled = now.min(sink.status().unread_since - CATCH_UP);
        if self.lanes.sweep(now, settled, limiter, |count, key| {
            sink.note(Note::Gap { count, key: Some(key) })
        }) && limiter.follows_calendar()
        {
            // The wall clock may have moved, and with it the end of their waits.
            self.rotation.wake(now, Time::NEVER);
        }
    }

    fn tell_of_slowing(&mut self, now: Time) {
        let what = if self.policy.has_keys { "a key's rate" } else { "the rate" };
        let full = self.pacer.limiter().per_second(now).unwrap_or_default();
        crate::notice::once(|| {
            format!(
                "--adaptive has slowed {what} from {} after failures; it climbs back as jobs succeed",
                text::speed(full, self.policy.unit)
            )
        });
    }
}
