//! From the options for watching a run to the settings of `watch`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::args::Cli;
use super::limits::in_unit;
use super::speed::Tempo;
use crate::record::Framing;
use crate::units::{NANOS_PER_SECOND, Unit};
use crate::watch::{self, Expected};

/// `length` is how long the run lasts at most. Call this before anything is taken out of `cli`.
pub fn options(
    cli: &Cli,
    unit: Unit,
    framing: Framing,
    length: Option<Duration>,
) -> Result<watch::Options> {
    let given = &cli.seeing;
    let (has_jobs, has_keys) = (!cli.command.is_empty(), cli.keys.key.is_some());
    let is_shared = cli.sharing.shared.is_some();
    let expect = given.expect.map(|tempo| expected(cli, tempo, unit)).transpose()?;
    if expect.is_some() {
        ensure!(
            !has_keys,
            "--expect compares the flow with one rate, so it cannot be used with --key"
        );
        ensure!(!cli.jobs.dry_run, "--expect makes no sense with --dry-run, which runs nothing");
    }
    let longest_quota = cli.limits.quota.iter().map(|quota| quota.size().period()).max();
    Ok(watch::Options {
        unit,
        record: record_name(cli, framing),
        has_keys,
        has_jobs,
        has_workers: cli.jobs.workers.is_some(),
        is_shared,
        total: cli.keys.total.and_then(|total| total.0),
        unshared_quota: if is_shared || cli.jobs.dry_run { None } else { longest_quota },
        progress: given.progress,
        size: given.size.map(|size| in_unit(size, unit, "--size")).transpose()?,
        length,
        report: given.report || given.expect.is_some(),
        expect,
    })
}

fn expected(cli: &Cli, tempo: Tempo, unit: Unit) -> Result<Expected> {
    match (tempo.rate(), tempo.speed()) {
        (Some(rate), _) => {
            ensure!(
                rate.unit == unit,
                "--expect must be in the same unit as RATE: both counts, both bytes or both tokens"
            );
            Ok(Expected::Rate(rate.per_second()))
        }
        (_, Some(speed)) => {
            ensure!(
                cli.rate.and_then(Tempo::speed).is_some(),
                "--expect takes a speed only in a replay, as in: dripfeed 10x access.log --expect 10x"
            );
            Ok(Expected::Speed(speed.per_second() / NANOS_PER_SECOND as f64))
        }
        (None, None) => bail!("--expect cannot be 'unlimited'; give a rate"),
    }
}

fn record_name(cli: &Cli, framing: Framing) -> Option<&'static str> {
    match framing {
        _ if !cli.command.is_empty() => Some("job"),
        _ if cli.replay.multiline.is_some() => Some("event"),
        _ if cli.units.csv => Some("row"),
        Framing::Stream => None,
        Framing::LINES => Some("line"),
        Framing::Chunk(_) => Some("chunk"),
        _ => Some("record"),
    }
}
