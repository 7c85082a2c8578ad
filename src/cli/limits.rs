//! From RATE and the shaping options to a limiter.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::args::{Limits, Spacing};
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
    let mut quotas = limits.quota.clone();
    // Of two quotas on the same window, the smaller says it all.
    quotas.sort_by_key(|quota| (quota.unit == Unit::Bytes, quota.period_ns, quota.amount));
    quotas.dedup_by_key(|quota| (quota.unit, quota.period_ns));
    let Some(rate) = rate else { return Ok(Limiter { quotas, ..Limiter::unlimited(unit) }) };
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
    Ok(Limiter { unit, schedule: Some(schedule), burst: burst.unwrap_or(usual_burst), quotas })
}
