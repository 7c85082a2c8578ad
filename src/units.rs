//! The quantities that every other module counts in.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A moment, in nanoseconds since a run or a shared bucket began. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub const START: Time = Time(0);
    pub const NEVER: Time = Time(u64::MAX);

    pub fn seconds(self) -> f64 {
        self.0 as f64 / NANOS_PER_SECOND as f64
    }
}

pub fn nanos(span: Duration) -> u64 {
    saturate(span.as_nanos())
}

pub fn saturate(wide: u128) -> u64 {
    u64::try_from(wide).unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(nanos(span)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, span: Duration) -> Time {
        Time(self.0.saturating_sub(nanos(span)))
    }
}

impl Sub for Time {
    type Output = Duration;
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A moment on the wall clock, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WallTime(pub u64);

impl WallTime {
    pub fn since(self, earlier: WallTime) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub fn after(self, span: Duration) -> WallTime {
        WallTime(self.0.saturating_add(nanos(span)))
    }
}

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> WallTime {
        WallTime(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos))
    }
}

/// The present on both clocks. They part company when the machine sleeps or its clock is set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Now {
    pub time: Time,
    pub wall: WallTime,
}

impl Now {
    /// When the wall clock will read `moment`, or now if that is past.
    pub fn time_of(self, moment: WallTime) -> Time {
        self.time + moment.since(self.wall)
    }
}

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Records,
    Bytes,
    /// Whatever `--cost` finds in a record.
    Tokens,
}

impl Unit {
    pub const ALL: [Unit; 3] = [Unit::Records, Unit::Bytes, Unit::Tokens];
}

/// An amount of data in every unit, so that a limit of any kind can be charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub records: u64,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub tokens: u64,
}

pub fn is_zero(amount: &u64) -> bool {
    *amount == 0
}

impl Cost {
    pub const ZERO: Cost = Cost { records: 0, bytes: 0, tokens: 0 };
    pub const MAX: Cost = Cost { records: u64::MAX, bytes: u64::MAX, tokens: u64::MAX };

    pub fn record(bytes: u64) -> Cost {
        Cost { records: 1, bytes, tokens: 0 }
    }

    pub fn only(unit: Unit, amount: u64) -> Cost {
        Cost::ZERO.with(unit, amount)
    }

    /// The cost that has `amount(unit)` of each unit.
    #[inline(always)]
    pub fn each(amount: impl Fn(Unit) -> u64) -> Cost {
        Cost {
            records: amount(Unit::Records),
            bytes: amount(Unit::Bytes),
            tokens: amount(Unit::Tokens),
        }
    }

    #[inline(always)]
    pub fn of(self, unit: Unit) -> u64 {
        match unit {
            Unit::Records => self.records,
            Unit::Bytes => self.bytes,
            Unit::Tokens => self.tokens,
        }
    }

    #[inline(always)]
    pub fn with(self, unit: Unit, amount: u64) -> Cost {
        Cost::each(|each| if each == unit { amount } else { self.of(each) })
    }

    /// This cost, with no more than `most` of `unit`.
    pub fn capped(self, unit: Unit, most: u64) -> Cost {
        self.with(unit, self.of(unit).min(most))
    }

    pub fn least(self, other: Cost) -> Cost {
        Cost::each(|unit| self.of(unit).min(other.of(unit)))
    }

    pub fn most(self, other: Cost) -> Cost {
        Cost::each(|unit| self.of(unit).max(other.of(unit)))
    }

    pub fn is_within(self, limit: Cost) -> bool {
        self.records <= limit.records && self.bytes <= limit.bytes && self.tokens <= limit.tokens
    }

    pub fn is_zero(self) -> bool {
        self == Cost::ZERO
    }
}

impl Add for Cost {
    type Output = Cost;
    fn add(self, other: Cost) -> Cost {
        Cost::each(|unit| self.of(unit).saturating_add(other.of(unit)))
    }
}

impl Sub for Cost {
    type Output = Cost;
    fn sub(self, other: Cost) -> Cost {
        Cost::each(|unit| self.of(unit).saturating_sub(other.of(unit)))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        *self = *self + other;
    }
}

impl SubAssign for Cost {
    fn sub_assign(&mut self, other: Cost) {
        *self = *self - other;
    }
}

/// Exactly `amount / parts` units each `period_ns`: 2.5/s is 5 / 2 each second.
///
/// The period stays as typed, because batches and quotas depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub unit: Unit,
    pub amount: u64,
    pub parts: u64,
    pub period_ns: u64,
}

impl Rate {
    /// The nanoseconds in which `amount` whole units leak.
    pub fn denominator(self) -> u64 {
        self.period_ns.saturating_mul(self.parts)
    }

    /// Whether the arithmetic is defined for it. A parsed rate always is; a stored one is checked.
    pub fn is_sound(self) -> bool {
        self.amount > 0 && self.period_ns.checked_mul(self.parts).is_some_and(|product| product > 0)
    }

    /// Whether both count the same thing over the same period, whatever their amounts.
    pub fn counts_like(self, other: Rate) -> bool {
        (self.unit, self.period_ns) == (other.unit, other.period_ns)
    }

    pub fn period(self) -> Duration {
        Duration::from_nanos(self.period_ns)
    }

    pub fn per_second(self) -> f64 {
        self.amount as f64 * NANOS_PER_SECOND as f64 / self.denominator() as f64
    }

    /// The whole units that leak in `span`.
    pub fn worth(self, span: Duration) -> u64 {
        saturate(u128::from(nanos(span)) * u128::from(self.amount) / u128::from(self.denominator()))
    }
}

/// Why nothing more can go right now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Hold {
    /// Nothing is in the way.
    #[default]
    Nothing,
    Input,
    Rate,
    Quota,
    Reader,
    Slot,
    Pause,
    /// A shared bucket has yet to answer, or this process's next lease is close. Not even `--drop`
    /// drops for that.
    #[serde(rename = "rate")]
    Lease,
    /// A shared bucket cannot be reached.
    Store,
}

impl Hold {
    pub const KINDS: usize = Hold::Store as usize + 1;
}

/// What stands in for RATE for a while, by `dripfeed set` or `--during`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Override {
    Pause,
    /// `None` is unlimited.
    Rate(Option<Rate>),
}

/// An override that is in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overridden {
    pub to: Override,
    pub by: OverrideSource,
    /// The run's latest override that was not a pause. Its bucket goes on leaking by that in one.
    pub leaks_by: Option<Override>,
    /// `Time::NEVER` if it lasts until it is cleared.
    pub ends: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverrideSource {
    During,
    Set,
    While,
}
