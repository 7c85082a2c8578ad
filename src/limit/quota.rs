//! A quota: an amount that is never exceeded within a period.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::calendar::CalendarQuota;
use crate::text;
use crate::units::Rate;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Quota {
    /// Holds for any period of that length, wherever it starts.
    Sliding(Rate),
    Calendar(CalendarQuota),
}

impl Quota {
    /// The amount and the period; for a calendar quota, the period's usual length.
    #[inline]
    pub fn size(&self) -> Rate {
        match self {
            Quota::Sliding(rate) => *rate,
            Quota::Calendar(quota) => quota.size(),
        }
    }

    pub fn calendar(&self) -> Option<&CalendarQuota> {
        match self {
            Quota::Sliding(_) => None,
            Quota::Calendar(quota) => Some(quota),
        }
    }

    /// Whether both count the same thing over the same periods, whatever their amounts.
    pub fn counts_like(&self, other: &Quota) -> bool {
        match (self, other) {
            (Quota::Sliding(one), Quota::Sliding(other)) => one.counts_like(*other),
            (Quota::Calendar(one), Quota::Calendar(other)) => one.counts_like(other),
            _ => false,
        }
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Quota::Sliding(rate) => formatter.write_str(&text::rate(*rate)),
            Quota::Calendar(quota) => quota.fmt(formatter),
        }
    }
}
