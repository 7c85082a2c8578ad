//! Which limits apply to the whole flow and to each key, and what an override does to them.

use std::rc::Rc;

use super::key_rules::KeyClass;
use super::limits::Limits;
use crate::units::{Override, Rate, Time, Unit};

#[derive(Clone, Debug)]
pub struct Plan {
    flow: Limits,
    /// By `KeyClass`. Under `--key`, RATE and the quotas are here, and the flow has only `--total`.
    keys: Rc<[Limits]>,
    /// These are asked on every turn, and there may be many classes to look through.
    has_quotas: bool,
    follows_calendar: bool,
    counts_sizes: bool,
}

impl Plan {
    pub fn for_flow(flow: Limits) -> Plan {
        Plan::for_keys(Vec::new(), flow)
    }

    pub fn for_keys(keys: Vec<Limits>, flow: Limits) -> Plan {
        let all = || keys.iter().chain([&flow]);
        let quotas = || all().flat_map(Limits::quotas);
        let has_quotas = quotas().next().is_some();
        let follows_calendar = quotas().any(|quota| quota.calendar().is_some());
        let counts_sizes = all().flat_map(Limits::sizes).any(|limit| limit.unit != Unit::Records);
        Plan { flow, keys: keys.into(), has_quotas, follows_calendar, counts_sizes }
    }

    /// This plan, which is the one that was given, with `by` in place of RATE.
    pub fn under(&self, by: Option<Override>) -> Plan {
        match by {
            None => self.clone(),
            Some(Override::Pause) => Plan { flow: self.flow.paused(), ..self.clone() },
            Some(Override::Rate(rate)) => self.with_rates(|limits| limits.overridden(rate)),
        }
    }

    /// See `Limits::following_ramp`. A named key has the usual ramp or none.
    pub fn following_ramp(&self, time: Time) -> Option<Plan> {
        self.of(KeyClass::USUAL).following_ramp(time)?;
        Some(
            self.with_rates(|limits| limits.following_ramp(time).unwrap_or_else(|| limits.clone())),
        )
    }

    #[inline]
    pub fn flow(&self) -> &Limits {
        &self.flow
    }

    /// `None` if there is no `--key`.
    #[inline]
    pub fn key(&self, class: KeyClass) -> Option<&Limits> {
        self.keys.get(class.0 as usize)
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// The limits that hold RATE and the quotas: the key's, or with no keys the flow's.
    #[inline]
    pub fn of(&self, class: KeyClass) -> &Limits {
        self.key(class).unwrap_or(&self.flow)
    }

    /// Every rate and quota.
    pub fn sizes(&self) -> impl Iterator<Item = Rate> {
        self.keys.iter().chain([&self.flow]).flat_map(Limits::sizes)
    }

    /// Whether the flow has only a ceiling, and its pace is set by keys or by a replay.
    pub fn is_uneven(&self) -> bool {
        self.flow.shape.is_ceiling
    }

    pub fn has_quotas(&self) -> bool {
        self.has_quotas
    }

    /// Whether a wait can end because the wall clock has moved.
    pub fn follows_calendar(&self) -> bool {
        self.follows_calendar
    }

    /// Whether any limit counts bytes or tokens.
    pub fn counts_sizes(&self) -> bool {
        self.counts_sizes
    }

    #[inline]
    pub fn can_afford(&self, class: KeyClass, tokens: u64) -> bool {
        self.flow.can_afford(tokens) && self.key(class).is_none_or(|key| key.can_afford(tokens))
    }

    /// Applies `change` wherever RATE is.
    fn with_rates(&self, change: impl Fn(&Limits) -> Limits) -> Plan {
        match self.has_keys() {
            true => Plan::for_keys(self.keys.iter().map(change).collect(), self.flow.clone()),
            false => Plan::for_flow(change(&self.flow)),
        }
    }
}
