//! From RATE and the shaping options to limits.

use anyhow::{Result, bail, ensure};

use super::args::{self, Cli, Spacing};
use super::rate::Amount;
use super::speed::Tempo;
use crate::limit::{Limits, Plan, Shape};
use crate::schedule::Overflow;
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

/// RATE with its burst, spacing and quotas. `None` is unlimited.
pub fn limits(
    rate: Option<Rate>,
    unit: Unit,
    given: &args::Limits,
    drops_at_once: bool,
) -> Result<Limits> {
    let burst = given.burst.map(|burst| in_unit(burst, unit, "--burst")).transpose()?;
    let in_batches = given.spacing == Some(Spacing::Batch);
    if let Some(rate) = rate.filter(|_| in_batches) {
        ensure!(rate.parts == 1, "--spacing batch needs a whole amount; write 1/2s and not 0.5/s");
        ensure!(
            burst.is_none_or(|burst| burst >= rate.amount),
            "--burst must hold a whole batch of {}; raise it, or leave it out",
            text::amount(rate.amount, unit)
        );
    }
    let shape = Shape { burst, in_batches, drops_at_once, is_ceiling: false };
    Ok(Limits::new(unit, shape, given.quota.clone()).at_rate(rate))
}

/// The limits of a paced run.
pub fn plan(cli: &Cli, unit: Unit, overflow: Overflow) -> Result<Plan> {
    let (rate, drops_at_once) = (cli.rate.and_then(Tempo::rate), overflow == Overflow::Drop);
    let stages = cli.testing.rate_stages();
    ensure!(
        rate.is_none() || stages.iter().all(|(target, _)| target.unit == unit),
        "--ramp must be in the same unit as RATE: both counts, or both bytes"
    );
    let main = limits(rate, unit, &cli.limits, drops_at_once)?.ramped(&stages);
    if let Overflow::DropQueue(size, _) = overflow {
        ensure!(
            size >= main.burst(),
            "--queue must hold the burst of {}, or part of each burst is dropped",
            text::amount(main.burst(), unit)
        );
    }
    let total = Limits::new(
        unit,
        Shape { drops_at_once, is_ceiling: true, ..Shape::default() },
        Vec::new(),
    )
    .at_rate(cli.keys.total.and_then(|total| total.0));
    Ok(match cli.keys.key {
        Some(_) => Plan::for_keys(main, total),
        // A replay has a speed in place of a rate.
        None if cli.rate.and_then(Tempo::speed).is_some() => {
            Plan::for_flow(total.with_quotas_of(&main))
        }
        None => Plan::for_flow(main),
    })
}
