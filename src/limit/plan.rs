//! Which limits apply to the whole flow and to each key, and what an override does to them.

use super::limits::Limits;
use super::quota::Quota;
use crate::units::{Cost, Override, Time};

#[derive(Clone, Debug)]
pub struct Plan {
    flow: Limits,
    /// Under `--key`, RATE and the quotas are here, and the flow has only `--total`.
    key: Option<Limits>,
}

impl Plan {
    pub fn for_flow(flow: Limits) -> Plan {
        Plan { flow, key: None }
    }

    pub fn for_keys(each_key: Limits, total: Limits) -> Plan {
        Plan { flow: total, key: Some(each_key) }
    }

    /// This plan, which is the one that was given, with `by` in place of RATE.
    pub fn under(&self, by: Option<Override>) -> Plan {
        match (by, &self.key) {
            (None, _) => self.clone(),
            (Some(Override::Pause), _) => Plan { flow: self.flow.paused(), ..self.clone() },
            (Some(Override::Rate(rate)), None) => Plan::for_flow(self.flow.overridden(rate)),
            (Some(Override::Rate(rate)), Some(key)) => {
                Plan::for_keys(key.overridden(rate), self.flow.clone())
            }
        }
    }

    /// See `Limits::following_ramp`.
    pub fn following_ramp(&self, time: Time) -> Option<Plan> {
        let limits = self.main().following_ramp(time)?;
        Some(match self.key {
            Some(_) => Plan::for_keys(limits, self.flow.clone()),
            None => Plan::for_flow(limits),
        })
    }

    #[inline]
    pub fn flow(&self) -> &Limits {
        &self.flow
    }

    #[inline]
    pub fn key(&self) -> Option<&Limits> {
        self.key.as_ref()
    }

    /// The limits that hold RATE and the quotas: each key's, or with no keys the flow's.
    #[inline]
    pub fn main(&self) -> &Limits {
        self.key().unwrap_or(&self.flow)
    }

    /// Whether the flow has only a ceiling, and its pace is set by keys or by a replay.
    pub fn is_uneven(&self) -> bool {
        self.flow.shape.is_ceiling
    }

    /// Whether a wait can end because the wall clock has moved.
    pub fn follows_calendar(&self) -> bool {
        self.main().quotas().iter().any(|quota| quota.calendar().is_some())
    }

    /// The quota that `item` would break all by itself.
    pub fn too_small_for(&self, item: Cost) -> Option<&Quota> {
        self.main().too_small_for(item)
    }
}
