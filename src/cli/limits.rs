//! From RATE and the shaping options to a limiter.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::args::{Limits, Spacing};
use super::quota::{Quota, Window};
use super::rate::Amount;
use crate::limit::{Limiter, Ramp, Schedule};
use crate::text;
use crate::units::{Rate, Unit};

/// The value of `option`, which must be in the rate's unit.
pub fn in_unit(amount: Amount, unit: Unit, option: &str) -> Result<u64> {
    match (amount.unit, unit) {
        (Some(Unit::Bytes), Unit::Records) => {
            bail!(
                "{option} is a size, but the rate is a count; give a plain number, or a byte rate"
            )
        }
        (Some(Unit::Records), Unit::Bytes) => {
            bail!("{option} is a count, but the rate is in bytes; give a size, such as 64KiB")
        }
        _ => Ok(amount.value),
    }
}

/// Logs come in clumps, so dropping allows the rate's amount at once, up to a minute's worth.
pub fn dropping_burst(rate: Rate) -> u64 {
    (rate.amount / rate.parts).min(rate.worth(Duration::from_secs(60))).max(1)
}

pub fn limiter(
    rate: Option<Rate>,
    unit: Unit,
    limits: &Limits,
    ramp: &[(Rate, Duration)],
    drops_at_once: bool,
) -> Result<Limiter> {
    let only_quotas = with_quotas(unit, &limits.quota);
    let Some(rate) = rate else { return Ok(only_quotas) };
    ensure!(
        ramp.iter().all(|(target, _)| target.unit == unit),
        "--ramp must be in the same unit as RATE: both counts, or both bytes"
    );
    let burst = limits.burst.map(|burst| in_unit(burst, unit, "--burst")).transpose()?;
    let (schedule, usual_burst) = match limits.spacing {
        Some(Spacing::Batch) => {
            ensure!(
                rate.parts == 1,
                "--spacing batch needs a whole amount; write 1/2s and not 0.5/s"
            );
            ensure!(
                burst.is_none_or(|burst| burst >= rate.amount),
                "--burst must hold a whole batch of {}; raise it, or leave it out",
                text::amount(rate.amount, unit)
            );
            (Schedule::Batch(rate), rate.amount)
        }
        _ => (
            if ramp.is_empty() {
                Schedule::Even(rate)
            } else {
                Schedule::Ramp(Ramp::new(rate, ramp))
            },
            if drops_at_once { dropping_burst(rate) } else { 1 },
        ),
    };
    Ok(Limiter { schedule: Some(schedule), burst: burst.unwrap_or(usual_burst), ..only_quotas })
}

/// Of two quotas on the same window, the smaller says it all.
fn with_quotas(unit: Unit, given: &[Quota]) -> Limiter {
    let mut given = given.to_vec();
    given.sort_by_key(|quota| (quota.unit == Unit::Bytes, quota.period(), quota.amount));
    let mut limiter = Limiter::unlimited(unit);
    for quota in given {
        match quota.window {
            Window::Sliding(rate) => limiter.quotas.push(rate),
            Window::Calendar(quota) => {
                if !limiter.calendar_quotas.iter().any(|smaller| smaller.counts_like(&quota)) {
                    limiter.calendar_quotas.push(quota);
                }
            }
        }
    }
    limiter.quotas.dedup_by_key(|quota| (quota.unit, quota.period_ns));
    limiter
}
