//! A shared bucket as it is stored: `dripfeed-bucket VERSION CHECKSUM JSON` on one line.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::line::Line;
use crate::limit::{Limiter, State};
pub use crate::units::Override;
use crate::units::{Rate, Time, Unit};

const MAGIC: &str = "dripfeed-bucket";
const VERSION: u32 = 1;

/// A reading of the store's clocks, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub wall: u64,
    /// Time since boot, which is never stepped. Redis has none.
    pub uptime: Option<u64>,
    pub boot: String,
}

impl Stamp {
    pub fn since(&self, earlier: &Stamp) -> Duration {
        let by_wall = self.wall.saturating_sub(earlier.wall);
        Duration::from_nanos(match (self.uptime, earlier.uptime) {
            (Some(now), Some(then)) if self.boot == earlier.boot && now >= then => now - then,
            // After a reboot at least the uptime has passed, whatever the wall clock says.
            (Some(now), _) => by_wall.max(now),
            (None, _) => by_wall,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    /// The bucket's own clock, which only runs forwards, as of `stamp`.
    pub now: Time,
    pub stamp: Stamp,
    /// The limits of the last draw, and until when their owner counts as present.
    pub limits: Option<Limiter>,
    pub limits_lapse: Time,
    /// An override, and when it ends.
    pub order: Option<(Override, Time)>,
    pub state: State,
    pub line: Line,
}

impl Stored {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_string(self)?;
        Ok(format!("{MAGIC} {VERSION} {:016x} {json}\n", xxh3_64(json.as_bytes())).into_bytes())
    }

    pub fn read(bytes: &[u8], location: impl FnOnce() -> String) -> Result<Stored> {
        Stored::decode(bytes).map_err(|error| {
            anyhow!("cannot read {}: {error}; delete it to start that bucket afresh", location())
        })
    }

    /// What follows the first line is left over from a longer state.
    pub fn decode(bytes: &[u8]) -> Result<Stored> {
        let end = memchr::memchr(b'\n', bytes).context("it is damaged (cut short)")?;
        let line = String::from_utf8_lossy(&bytes[..end]);
        let [MAGIC, version, checksum, json] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            bail!("it is damaged (no header)");
        };
        let version: u32 = version.parse().ok().context("it is damaged (no version)")?;
        ensure!(version == VERSION, "it has format {version}, which needs a newer dripfeed");
        let intact = u64::from_str_radix(checksum, 16) == Ok(xxh3_64(json.as_bytes()));
        ensure!(intact, "it is damaged (wrong checksum)");
        let stored = serde_json::from_str(json).ok().filter(Stored::is_sound);
        stored.context("it is damaged (impossible contents)")
    }

    fn is_sound(&self) -> bool {
        let ordered = match self.order {
            Some((Override::Rate(rate), _)) => rate,
            _ => None,
        };
        ordered.is_none_or(Rate::is_sound)
            && self.limits.as_ref().is_none_or(Limiter::is_sound)
            && self.state.is_sound()
    }

    pub fn unit(&self) -> Option<Unit> {
        match (&self.limits, self.order) {
            (Some(limits), _) => Some(limits.unit),
            (None, Some((Override::Rate(Some(rate)), _))) => Some(rate.unit),
            _ => None,
        }
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.order, Some((Override::Pause, _)))
    }

    pub fn in_force(&self) -> Limiter {
        let unnamed = || Limiter::unlimited(self.unit().unwrap_or(Unit::Records));
        self.overridden(self.limits.clone().unwrap_or_else(unnamed))
    }

    /// `limits`, with any override applied.
    pub fn overridden(&self, limits: Limiter) -> Limiter {
        match self.order {
            Some((Override::Rate(rate), _)) => limits.at_rate(rate),
            _ => limits,
        }
    }

    /// Replaces the override as of `at`.
    pub fn reorder(&mut self, at: Time, order: Option<(Override, Time)>) {
        self.in_force().settle(&mut self.state, at);
        self.order = order;
    }

    pub fn advance(&mut self, elapsed: Duration, stamp: Stamp) {
        (self.now, self.stamp) = (self.now + elapsed, stamp);
        if let Some((_, end)) = self.order.filter(|&(_, end)| end <= self.now) {
            self.reorder(end, None);
        }
        self.line.expire(self.now);
    }

    /// How long until this is the same as no bucket at all.
    pub fn lifetime(&self) -> Duration {
        let drained = self.in_force().fresh_at(&self.state);
        // What is left when an override ends leaks at the usual rate.
        let after_order = self.order.map_or(Time::START, |(_, end)| {
            let usual = self.limits.as_ref().map(|limits| limits.empty_at(&self.state) - self.now);
            end + usual.unwrap_or_default()
        });
        drained.max(after_order).max(self.line.empty_at()) - self.now
    }
}
