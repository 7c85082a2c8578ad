//! What to show of a run, and the facts about it that decide the wording.

use std::time::Duration;

use crate::text::{self, Noun};
use crate::units::{Cost, Rate, Unit};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub unit: Unit,
    /// What a record is called, if there are records.
    pub record: Option<&'static str>,
    pub has_keys: bool,
    pub has_jobs: bool,
    pub has_workers: bool,
    pub is_shared: bool,
    /// `--total`.
    pub total: Option<Rate>,
    /// The period of the longest quota that the next run will know nothing of.
    pub unshared_quota: Option<Duration>,
    pub progress: bool,
    /// `--size`, in `unit`.
    pub size: Option<u64>,
    /// How long the run lasts at most.
    pub length: Option<Duration>,
    pub report: bool,
    pub expect: &'static [Expected],
}

/// What `--expect` asks of the downstream.
#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// In the run's unit, per second.
    Rate(f64),
    /// Of a replay.
    Speed(f64),
    Latency {
        percentile: u8,
        most: Duration,
    },
    /// The largest share of attempts that may fail.
    Failures(f64),
}

impl Options {
    /// Whether `--expect failures=` judges failed jobs, in place of their usual status.
    pub fn allows_failures(&self) -> bool {
        self.expect.iter().any(|expected| matches!(expected, Expected::Failures(_)))
    }

    /// What the rate counts.
    pub fn noun(&self) -> Noun {
        match (self.unit, self.record) {
            (Unit::Records, Some(name)) => Noun::Count(name),
            (Unit::Tokens, _) => Noun::Count("token"),
            _ => Noun::Bytes,
        }
    }

    pub(super) fn amount(&self, cost: Cost) -> String {
        self.noun().amount(cost.of(self.unit))
    }

    /// As `amount`, but records that are paced by their size are counted too.
    pub(super) fn records(&self, cost: Cost) -> String {
        match (self.unit, self.record) {
            (Unit::Bytes | Unit::Tokens, Some(name)) => {
                format!("{} ({})", text::count(cost.records, name), self.amount(cost))
            }
            _ => self.amount(cost),
        }
    }
}
