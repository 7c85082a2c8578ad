//! From the options of a paced run to its settings.

use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Result, ensure};
use memchr::memmem::Finder;

use super::args::{self, Cli, Spacing};
use super::limits::{dropping_burst, in_unit, limiter};
use super::values::Backlog;
use super::{bucket, conflicts};
use crate::gate::{self, Cap, Keys, Overflow};
use crate::jobs::{self, Delivery, RetryPolicy, Template};
use crate::limit::{Limiter, Schedule};
use crate::os::Sleep;
use crate::record::{Framing, Key};
use crate::settings::{Command, Pace};
use crate::units::{Rate, Unit};
use crate::{text, watch};

pub fn settings(mut cli: Cli) -> Result<Pace> {
    conflicts::check(&cli)?;
    let rate = cli.rate.and_then(|limit| limit.0);
    let unit = rate.map_or_else(|| unit_when_unlimited(&cli), |rate| rate.unit);
    let chosen_framing = chosen_framing(&cli.units);
    let needs_lines = unit == Unit::Records || needs_records(&cli);
    let framing =
        chosen_framing.unwrap_or(if needs_lines { Framing::LINES } else { Framing::Stream });
    let overflow = overflow(&cli.overflow, unit)?;
    let limiter = limiter(rate, unit, &cli.limits, &cli.testing.ramp, overflow == Overflow::Drop)?;
    if let Overflow::DropQueue(size, _) = overflow {
        let burst = text::amount(limiter.burst, unit);
        ensure!(
            size >= limiter.burst,
            "--queue must hold the burst of {burst}, or part of each burst is dropped"
        );
    }
    let (limiter, keys) = match key(&mut cli.keys) {
        Some(key) => (
            total(cli.keys.total.and_then(|total| total.0), unit, overflow),
            Some(Keys { key, limiter }),
        ),
        None => (limiter, None),
    };
    let sleep = cli.shaping.sleep.unwrap_or_default();
    let is_poisson = cli.limits.spacing == Some(Spacing::Poisson);
    let gate = gate::Config {
        framing,
        unit,
        overflow,
        backlog: backlog(cli.shaping.backlog, unit, overflow)?,
        tick: if sleep == Sleep::Spin { Duration::ZERO } else { Duration::from_millis(1) },
        poisson_seed: is_poisson.then(|| cli.shaping.seed.unwrap_or_else(|| fastrand::u64(..))),
        keys,
    };
    let length = length(&cli.testing)?;
    let command = (!cli.command.is_empty()).then(|| command(&mut cli)).transpose()?;
    let watch = watch::Options {
        unit,
        record: record_name(framing, command.is_some()),
        has_keys: gate.keys.is_some(),
        has_jobs: command.is_some(),
        progress: cli.seeing.progress,
        size: cli.seeing.size.map(|size| in_unit(size, unit, "--size")).transpose()?,
        length,
        report: cli.testing.report,
    };
    let pace = Pace {
        files: cli.files,
        doubts_framing: chosen_framing.is_none() && unit == Unit::Records,
        pass: cli.overflow.pass,
        repeat: cli.testing.repeat,
        length,
        limiter,
        shared: cli.sharing.shared.map(|name| bucket(name, cli.sharing.store)).transpose()?,
        gate,
        sleep,
        command,
        dropped: cli.overflow.dropped,
        stats: cli.seeing.stats,
        watch,
        is_quiet: cli.seeing.quiet,
    };
    Ok(if cli.jobs.dry_run { without_effects(pace) } else { pace })
}

fn chosen_framing(units: &args::Units) -> Option<Framing> {
    let terminated = [(units.lines, Framing::LINES), (units.null, Framing::Terminated(0))];
    let terminated =
        terminated.into_iter().find_map(|(is_given, framing)| is_given.then_some(framing));
    terminated.or(units.chunk.map(Framing::Chunk))
}

fn needs_records(cli: &Cli) -> bool {
    cli.overflow.drop.is_some()
        || cli.overflow.pass.is_some()
        || cli.keys.key.is_some()
        || !cli.command.is_empty()
        || cli.limits.quota.iter().any(|quota| quota.unit == Unit::Records)
}

/// With no rate to say, the other options do. Bytes is the default, since it takes any input.
fn unit_when_unlimited(cli: &Cli) -> Unit {
    let backlog = match cli.shaping.backlog {
        Some(Backlog::Amount(amount)) => Some(amount),
        _ => None,
    };
    let mut amounts = [cli.overflow.queue, backlog, cli.seeing.size].into_iter().flatten();
    if let Some(amount) = amounts.next() {
        return amount.unit.unwrap_or(Unit::Records);
    }
    let counts_records = needs_records(cli)
        || chosen_framing(&cli.units).is_some()
        || cli.sharing.shared.is_some() && cli.limits.quota.is_empty();
    if counts_records { Unit::Records } else { Unit::Bytes }
}

fn overflow(options: &args::Overflow, unit: Unit) -> Result<Overflow> {
    let queue = options.queue.map(|queue| in_unit(queue, unit, "--queue")).transpose()?;
    Ok(match (queue, options.drop) {
        (None, None) => Overflow::Wait,
        (None, Some(_)) => Overflow::Drop,
        (Some(size), None) => Overflow::Queue(size),
        (Some(size), Some(victim)) => Overflow::DropQueue(size, victim),
    })
}

fn backlog(given: Option<Backlog>, unit: Unit, overflow: Overflow) -> Result<Option<Cap>> {
    Ok(match given {
        Some(Backlog::Amount(amount)) => Some(Cap::Amount(in_unit(amount, unit, "--backlog")?)),
        _ if overflow == Overflow::Drop => None,
        Some(Backlog::Off) => Some(Cap::Off),
        None => Some(Cap::Automatic),
    })
}

fn key(options: &mut args::Keys) -> Option<Key> {
    let mut key = options.key.take()?;
    if let (Key::Field { delimiter, .. }, Some(letter)) = (&mut key, options.delimiter) {
        *delimiter = Some(Box::new(Finder::new(&letter.to_string()).into_owned()));
    }
    Some(key)
}

fn total(rate: Option<Rate>, unit: Unit, overflow: Overflow) -> Limiter {
    rate.map_or(Limiter::unlimited(unit), |rate| Limiter {
        schedule: Some(Schedule::Even(rate)),
        burst: if overflow == Overflow::Drop { dropping_burst(rate) } else { 1 },
        ..Limiter::unlimited(rate.unit)
    })
}

fn length(options: &args::Testing) -> Result<Option<Duration>> {
    let stages = options.ramp.iter().map(|&(_, length)| length).reduce(Duration::saturating_add);
    let stages = stages.filter(|_| options.repeat);
    ensure!(
        stages != Some(Duration::ZERO),
        "under --repeat the run ends with the last stage of --ramp; give a stage a duration"
    );
    Ok(stages.into_iter().chain(options.length).min())
}

fn record_name(framing: Framing, has_command: bool) -> Option<&'static str> {
    match framing {
        _ if has_command => Some("job"),
        Framing::Stream => None,
        Framing::LINES => Some("line"),
        Framing::Terminated(_) => Some("record"),
        Framing::Chunk(_) => Some("chunk"),
    }
}

fn command(cli: &mut Cli) -> Result<Command> {
    let given = &mut cli.jobs;
    let placeholder = given.placeholder.take().map_or(b"{}".to_vec(), OsStringExt::into_vec);
    let delivery = if given.stdin { Delivery::Stdin } else { Delivery::Placeholder(placeholder) };
    let backoff = given.backoff.unwrap_or(Duration::from_millis(400));
    let options = jobs::Options {
        template: Template::new(std::mem::take(&mut cli.command), delivery)?,
        slots: given.jobs.unwrap_or(1),
        retry: RetryPolicy {
            retries: given.retries.unwrap_or(0),
            statuses: std::mem::take(&mut given.retry_on),
            backoff,
            max_backoff: given.max_backoff.unwrap_or(backoff.max(Duration::from_secs(30))),
        },
        timeout: given.timeout,
        max_failures: given.max_failures,
        keeps_order: given.keep_order,
        is_adaptive: given.adaptive,
        must_capture: cli.seeing.progress,
    };
    Ok(Command {
        options,
        failed: given.failed.take(),
        journal: given.resume.take(),
        is_dry_run: given.dry_run,
    })
}

/// A dry run is checked like the real one, but waits for nothing and changes no file or bucket.
fn without_effects(pace: Pace) -> Pace {
    Pace {
        limiter: Limiter::unlimited(pace.gate.unit),
        shared: None,
        dropped: None,
        gate: gate::Config {
            keys: None,
            overflow: Overflow::Wait,
            poisson_seed: None,
            ..pace.gate
        },
        command: pace.command.map(|command| Command { failed: None, ..command }),
        ..pace
    }
}
