//! From the options for watching a run to the settings of `watch`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::args::Cli;
use super::limits::in_unit;
use super::number;
use super::rate::{self, Tempo};
use crate::record::Framing;
use crate::units::{NANOS_PER_SECOND, Rate, Unit};
use crate::watch::{self, Expected};

/// One `--expect`, before it is checked against the rest of the command line.
#[derive(Clone, Copy, Debug)]
pub enum Expectation {
    Tempo(Tempo),
    Ceiling(Expected),
}

impl Expectation {
    pub fn rate(self) -> Option<Rate> {
        match self {
            Expectation::Tempo(tempo) => tempo.rate(),
            Expectation::Ceiling(_) => None,
        }
    }
}

pub fn expectation(text: &str) -> Result<Expectation> {
    let Some((name, most)) = text.split_once('=') else {
        ensure!(
            !text.trim_start().starts_with(['p', 'P', 'f', 'F']),
            "a ceiling is written as p99=50ms or failures=1%"
        );
        return rate::tempo(text).map(Expectation::Tempo);
    };
    let latency = |percentile| {
        // Elsewhere a bare number is seconds, but here milliseconds would be meant as often.
        ensure!(most.trim().parse::<f64>().is_err(), "give a unit, as in {name}=50ms");
        Ok(Expected::Latency { percentile, most: number::positive_duration(most.trim())? })
    };
    let ceiling = match name.trim().to_ascii_lowercase().as_str() {
        "p50" => latency(50),
        "p95" => latency(95),
        "p99" => latency(99),
        "failures" => failure_share(most.trim()).map(Expected::Failures),
        _ => bail!("the ceilings are p50=, p95=, p99= and failures="),
    };
    ceiling.map(Expectation::Ceiling)
}

fn failure_share(text: &str) -> Result<f64> {
    let percent = if text == "0" { Some(text) } else { text.strip_suffix('%') };
    let percent = percent.and_then(|it| it.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    Ok(percent.context("give a share from 0% to 100%, as in failures=1%")? / 100.0)
}

/// `length` is how long the run lasts at most.
pub fn options(
    cli: &Cli,
    unit: Unit,
    framing: Framing,
    length: Option<Duration>,
) -> Result<watch::Options> {
    let given = &cli.seeing;
    let is_shared = cli.sharing.shared.is_some();
    let expect =
        given.expect.iter().map(|&it| expected(cli, it, unit)).collect::<Result<Vec<_>>>()?;
    let longest_quota = cli.limits.quota.iter().map(|quota| quota.size().period()).max();
    Ok(watch::Options {
        unit,
        record: record_name(cli, framing),
        has_keys: cli.keys.key.is_some(),
        has_jobs: cli.has_command(),
        has_workers: cli.jobs.workers.is_some(),
        is_shared,
        total: cli.keys.total.and_then(|total| total.0),
        unshared_quota: if is_shared || cli.jobs.dry_run { None } else { longest_quota },
        progress: given.progress,
        size: given.size.map(|size| in_unit(size, unit, "--size")).transpose()?,
        length,
        report: cli.has_report(),
        // The options are copied to each part of `watch`, and last as long as the process.
        expect: expect.leak(),
    })
}

fn expected(cli: &Cli, expectation: Expectation, unit: Unit) -> Result<Expected> {
    Ok(match expectation {
        Expectation::Ceiling(ceiling) if cli.has_command() => ceiling,
        Expectation::Ceiling(_) => bail!(
            "only a COMMAND has latency and failures; to time a filter, use --workers 1 -- FILTER"
        ),
        Expectation::Tempo(Tempo::Speed(speed)) if cli.is_replay() => {
            Expected::Speed(speed.per_second() / NANOS_PER_SECOND as f64)
        }
        Expectation::Tempo(Tempo::Speed(_)) => bail!(
            "--expect takes a speed only in a replay, as in: dripfeed 10x access.log --expect 10x"
        ),
        Expectation::Tempo(limit) => {
            let rate = limit.rate().context("--expect cannot be 'unlimited'; give a rate")?;
            ensure!(
                rate.unit == unit,
                "--expect must be in the same unit as RATE: both counts, both bytes or both tokens"
            );
            Expected::Rate(rate.per_second())
        }
    })
}

fn record_name(cli: &Cli, framing: Framing) -> Option<&'static str> {
    match framing {
        _ if cli.has_command() => Some("job"),
        _ if cli.replay.multiline.is_some() => Some("event"),
        _ if cli.units.csv => Some("row"),
        Framing::Stream => None,
        Framing::LINES => Some("line"),
        Framing::Chunk(_) => Some("chunk"),
        _ => Some("record"),
    }
}
