//! The limits on one bucket, as they were asked for.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::quota::Quota;
use super::schedule::{Ramp, Schedule};
use crate::text;
use crate::units::{Cost, NANOS_PER_SECOND, Rate, Time, Unit, WallTime};

/// Logs come in clumps, so dropping allows the rate's amount at once, up to this long's worth.
const LONGEST_CLUMP: Duration = Duration::from_mins(1);

/// How a rate is spent. It outlasts the rate, so that a changed one acts as if it had been given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// `--burst`, if it was given.
    pub burst: Option<u64>,
    /// `--spacing batch`.
    pub in_batches: bool,
    /// `--drop` with no queue.
    pub drops_at_once: bool,
    /// An override can lower the rate but never raise it, as for `--total` and a named key.
    pub is_ceiling: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLimits", into = "StoredLimits")]
pub struct Limits {
    pub(super) unit: Unit,
    pub(super) shape: Shape,
    /// `None` is unlimited.
    pub(super) schedule: Option<Schedule>,
    pub(super) burst: u64,
    pub(super) quotas: Vec<Quota>,
    pub(super) is_paused: bool,
    /// `--jobs-per-key`.
    most_jobs: Option<NonZeroU64>,
}

impl Limits {
    pub fn unlimited(unit: Unit) -> Limits {
        Limits::new(unit, Shape::default(), Vec::new())
    }

    /// Limits with no rate yet. Of two quotas that count alike, the smaller says it all.
    pub fn new(unit: Unit, shape: Shape, mut quotas: Vec<Quota>) -> Limits {
        quotas.sort_by_cached_key(|quota| {
            let (size, zone) = (quota.size(), quota.calendar().map(|it| it.zone.clone()));
            (zone.is_some(), size.unit, size.period_ns, zone, size.amount)
        });
        quotas.dedup_by(|larger, smaller| larger.counts_like(smaller));
        Limits { unit, shape, schedule: None, burst: 1, quotas, is_paused: false, most_jobs: None }
    }

    /// These limits at `rate`. `None` is unlimited.
    pub fn at_rate(&self, rate: Option<Rate>) -> Limits {
        let Some(rate) = rate else { return Limits { schedule: None, burst: 1, ..self.clone() } };
        let Shape { burst, in_batches, drops_at_once, .. } = self.shape;
        let clump = || (rate.amount / rate.parts).min(rate.worth(LONGEST_CLUMP)).max(1);
        let (schedule, burst) = if in_batches && rate.parts == 1 {
            (Schedule::Batch(rate), burst.unwrap_or(0).max(rate.amount))
        } else {
            (Schedule::Even(rate), burst.unwrap_or(if drops_at_once { clump() } else { 1 }))
        };
        Limits { unit: rate.unit, schedule: Some(schedule), burst, ..self.clone() }
    }

    /// These limits with `rate` standing in for their own, exactly as if it had been given.
    pub fn overridden(&self, rate: Option<Rate>) -> Limits {
        let speed = |rate: Option<Rate>| rate.map_or(f64::INFINITY, Rate::per_second);
        let changed = self.at_rate(rate);
        match self.shape.is_ceiling && self.schedule.is_some() {
            false => changed,
            true if speed(rate) >= speed(self.rate()) => self.clone(),
            true => Limits { burst: changed.burst.min(self.burst), ..changed },
        }
    }

    /// These limits with a rate that moves on to each of `stages`, taking that long.
    pub fn ramped(&self, stages: &[(Rate, Duration)]) -> Limits {
        let ramp = self.rate().filter(|_| !stages.is_empty()).map(|it| Ramp::new(it, stages));
        Limits { schedule: ramp.map(Schedule::Ramp).or(self.schedule.clone()), ..self.clone() }
    }

    /// These limits with the burst that suits their ramp at `time`, once that differs by a sixteenth.
    pub fn following_ramp(&self, time: Time) -> Option<Limits> {
        let Some(ramp @ Schedule::Ramp(_)) = &self.schedule else { return None };
        let span = ramp.rate().period().min(LONGEST_CLUMP);
        let burst = ((ramp.per_second(time) * span.as_secs_f64()) as u64).max(1);
        let follows_rate = self.shape.drops_at_once && self.shape.burst.is_none();
        let has_moved = burst.abs_diff(self.burst) > self.burst / 16;
        (follows_rate && has_moved).then(|| Limits { burst, ..self.clone() })
    }

    pub fn paused(&self) -> Limits {
        Limits { is_paused: true, ..self.clone() }
    }

    /// The same burst and mean rate, with no batches.
    pub fn evenly(&self) -> Limits {
        Limits { schedule: self.rate().map(Schedule::Even), ..self.clone() }
    }

    pub fn with_burst_of_at_least(&self, least: u64) -> Limits {
        let shape = Shape { burst: Some(self.burst.max(least)), ..self.shape };
        Limits { shape, ..self.clone() }.at_rate(self.rate())
    }

    pub fn with_most_jobs(self, most_jobs: Option<NonZeroU64>) -> Limits {
        Limits { most_jobs, ..self }
    }

    pub fn with_quotas_of(&self, other: &Limits) -> Limits {
        Limits { quotas: other.quotas.clone(), ..self.clone() }
    }

    /// These limits for a shared bucket, with each calendar period fixed as the one that holds `wall`.
    pub fn pinned_at(&self, wall: WallTime) -> Limits {
        let pin = |quota: &Quota| match quota {
            Quota::Calendar(quota) => Quota::Calendar(quota.pinned_at(wall)),
            sliding => sliding.clone(),
        };
        Limits { quotas: self.quotas.iter().map(pin).collect(), ..self.clone() }
    }

    pub fn unit(&self) -> Unit {
        self.unit
    }

    pub fn burst(&self) -> u64 {
        self.burst
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        self.schedule.as_ref()
    }

    /// The rate as typed; for a ramp, the first.
    pub fn rate(&self) -> Option<Rate> {
        self.schedule().map(Schedule::rate)
    }

    pub fn per_second(&self, at: Time) -> Option<f64> {
        self.schedule().map(|schedule| schedule.per_second(at))
    }

    #[inline]
    pub fn quotas(&self) -> &[Quota] {
        &self.quotas
    }

    pub fn has_quotas(&self) -> bool {
        !self.quotas.is_empty()
    }

    /// Whether another job may start, beside so many that are not finished.
    pub fn has_room_for_job(&self, unfinished: u64) -> bool {
        self.most_jobs.is_none_or(|most| unfinished < most.get())
    }

    /// The rate and each quota.
    pub fn sizes(&self) -> impl Iterator<Item = Rate> {
        self.rate().into_iter().chain(self.quotas.iter().map(Quota::size))
    }

    /// Whether one record may cost this much. More than a quota could never go, and more than the
    /// rate allows in a day, or in its own period, is a mistake that would stop the flow for good.
    #[inline]
    pub fn can_afford(&self, tokens: u64) -> bool {
        let is_within_a_day = |rate: Rate| {
            let span = rate.denominator().max(24 * 3600 * NANOS_PER_SECOND);
            rate.unit != Unit::Tokens
                || u128::from(tokens) * u128::from(rate.denominator())
                    <= u128::from(rate.amount) * u128::from(span)
        };
        self.too_small_for(Cost::only(Unit::Tokens, tokens)).is_none()
            && (tokens <= self.burst || self.rate().is_none_or(is_within_a_day))
    }

    /// The most that the quotas ever allow at once.
    pub fn most_at_once(&self) -> Cost {
        let sizes = self.quotas.iter().map(Quota::size);
        sizes.fold(Cost::MAX, |most, quota| most.capped(quota.unit, quota.amount))
    }

    /// The quota that `item` would break all by itself.
    pub fn too_small_for(&self, item: Cost) -> Option<&Quota> {
        self.quotas.iter().find(|quota| item.of(quota.size().unit) > quota.size().amount)
    }

    pub fn is_unlimited(&self) -> bool {
        self.schedule.is_none() && self.quotas.is_empty() && !self.is_paused
    }

    /// Whether the same options would give both.
    pub fn is_same_as(&self, other: &Limits) -> bool {
        let is_same = |(one, other): (&Quota, &Quota)| {
            one.counts_like(other) && one.size().amount == other.size().amount
        };
        (self.unit, &self.schedule, self.burst) == (other.unit, &other.schedule, other.burst)
            && self.quotas.len() == other.quotas.len()
            && self.quotas.iter().zip(&other.quotas).all(is_same)
    }

    /// Whether the arithmetic is defined for them. Parsed limits always are; stored ones are checked.
    pub fn is_sound(&self) -> bool {
        self.burst > 0 && self.shape.burst != Some(0) && self.sizes().all(Rate::is_sound)
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.schedule {
            Some(schedule) => write!(
                formatter,
                "{}{} with burst {}",
                text::rate(schedule.rate()),
                if matches!(schedule, Schedule::Batch(_)) { " in batches" } else { "" },
                text::amount(self.burst, self.unit)
            )?,
            None => formatter.write_str("unlimited")?,
        }
        self.quotas.iter().try_for_each(|quota| write!(formatter, " and quota {quota}"))
    }
}

/// Limits as a shared bucket stores them.
#[derive(Serialize, Deserialize)]
struct StoredLimits {
    unit: Unit,
    /// Left out where the schedule and the burst show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Shape>,
    schedule: Option<Schedule>,
    burst: u64,
    quotas: Vec<Quota>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calendar_quotas: Vec<Quota>,
}

impl Shape {
    /// The plainest shape that gives this schedule and burst.
    fn shown_by(schedule: Option<&Schedule>, burst: u64) -> Shape {
        let (in_batches, usual_burst) = match schedule {
            Some(Schedule::Batch(rate)) => (true, rate.amount),
            _ => (false, 1),
        };
        Shape { burst: (burst > usual_burst).then_some(burst), in_batches, ..Shape::default() }
    }
}

impl From<Limits> for StoredLimits {
    fn from(Limits { unit, shape, schedule, burst, quotas, .. }: Limits) -> StoredLimits {
        let (quotas, calendar_quotas) = quotas.into_iter().partition(|it| it.calendar().is_none());
        let shape = Some(shape).filter(|&it| it != Shape::shown_by(schedule.as_ref(), burst));
        StoredLimits { unit, shape, schedule, burst, quotas, calendar_quotas }
    }
}

impl From<StoredLimits> for Limits {
    fn from(stored: StoredLimits) -> Limits {
        let StoredLimits { unit, shape, schedule, burst, quotas, calendar_quotas } = stored;
        let shape = shape.unwrap_or_else(|| Shape::shown_by(schedule.as_ref(), burst));
        Limits { schedule, burst, ..Limits::new(unit, shape, [quotas, calendar_quotas].concat()) }
    }
}
