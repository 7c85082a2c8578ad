//! From RATE and the shaping options to limits.

use anyhow::{Context, Result, bail, ensure};

use super::args::{self, Cli, Spacing};
use super::limits_file::{LimitsFile, Line};
use super::rate::{Amount, Limit};
use crate::limit::{Limits, Plan, Shape};
use crate::schedule::Overflow;
use crate::text;
use crate::units::{Rate, Unit};

/// The value of `option`, which must be in the rate's unit.
pub fn in_unit(amount: Amount, unit: Unit, option: &str) -> Result<u64> {
    if let Some(given) = amount.unit.filter(|&given| given != unit) {
        let kind = |unit| match unit {
            Unit::Records => "a count",
            Unit::Bytes => "a size",
            Unit::Tokens => "a number of tokens",
        };
        let counted = text::unit(unit).0;
        bail!("{option} is {}, but the rate counts {counted}; give {}", kind(given), kind(unit));
    }
    Ok(amount.value)
}

/// RATE with its burst, spacing and quotas. `None` is unlimited.
pub fn limits(
    rate: Option<Rate>,
    unit: Unit,
    given: &args::Limits,
    shape: Shape,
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
    let shape = Shape { burst, in_batches, ..shape };
    Ok(Limits::new(unit, shape, given.quota.clone()).at_rate(rate))
}

/// The limits of a paced run.
pub fn plan(cli: &Cli, file: &LimitsFile, unit: Unit, overflow: Overflow) -> Result<Plan> {
    let usual_shape = Shape { drops_at_once: overflow == Overflow::Drop, ..Shape::default() };
    let ceiling = Shape { is_ceiling: true, ..usual_shape };
    let usual = with_line(cli, &Line::default(), unit, overflow, usual_shape)?;
    let total =
        Limits::new(unit, ceiling, Vec::new()).at_rate(cli.keys.total.and_then(|total| total.0));
    let named = file.lines.iter().map(|line| {
        with_line(cli, line, unit, overflow, ceiling).with_context(|| file.place(line.number))
    });
    Ok(match cli.keys.key {
        Some(_) => {
            Plan::for_keys([Ok(usual)].into_iter().chain(named).collect::<Result<_>>()?, total)
        }
        // A replay has a speed in place of a rate.
        None if cli.is_replay() => Plan::for_flow(total.with_quotas_of(&usual)),
        None => Plan::for_flow(usual),
    })
}

/// The limits of the command line, with those of a `line` of `--limits` in their place.
fn with_line(
    cli: &Cli,
    line: &Line,
    unit: Unit,
    overflow: Overflow,
    shape: Shape,
) -> Result<Limits> {
    let stages = cli.testing.ramp.iter().filter_map(|&(to, length)| Some((to.rate()?, length)));
    let (rate, stages) = match line.rate {
        Some(Limit(rate)) => (rate, Vec::new()),
        None => (cli.rate(), stages.collect()),
    };
    ensure!(
        rate.is_none_or(|rate| rate.unit == unit),
        "a key's rate must count {}, as RATE does; give other limits as a --quota",
        text::unit(unit).0
    );
    ensure!(
        rate.is_none() || stages.iter().all(|(target, _)| target.unit == unit),
        "--ramp must be in the same unit as RATE: both counts, both bytes or both tokens"
    );
    ensure!(rate.is_some() || line.burst.is_none(), "--burst needs a rate to act on");
    ensure!(
        line.jobs_per_key.is_none() || cli.has_command(),
        "--jobs-per-key needs a command; add one, or leave that out"
    );
    let kept =
        cli.limits.quota.iter().filter(|it| !line.quotas.iter().any(|own| own.counts_like(it)));
    let given = args::Limits {
        burst: line.burst.or(cli.limits.burst),
        spacing: cli.limits.spacing,
        quota: kept.chain(&line.quotas).cloned().collect(),
    };
    let limits = limits(rate, unit, &given, shape)?.ramped(&stages);
    if let Overflow::DropQueue(size, _) = overflow {
        ensure!(
            size >= limits.burst(),
            "--queue must hold the burst of {}, or part of each burst is dropped",
            text::amount(limits.burst(), unit)
        );
    }
    Ok(limits.with_most_jobs(line.jobs_per_key.or(cli.keys.jobs_per_key)))
}
