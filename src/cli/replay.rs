//! From the options for replay and for grouping lines to what the input needs.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::args::Cli;
use super::fields;
use super::speed::Tempo;
use crate::control::local_zone;
use crate::limit::{Ramp, Schedule};
use crate::record::{Csv, EventStart, Events, Format, Grouping, Preview, ReplayOptions, Restamper};

/// Refuses what makes no sense with a speed or with `--multiline`, or without them.
pub fn check(cli: &Cli) -> Result<()> {
    let Cli { replay, units, limits, overflow, keys, .. } = cli;
    let is_replay = cli.rate.and_then(Tempo::speed).is_some();
    let ramps_to =
        |is_speed| cli.testing.ramp.iter().any(|(to, _)| to.speed().is_some() == is_speed);
    let is_capped = keys.total.is_some_and(|total| total.0.is_some()) || !limits.quota.is_empty();
    let can_refuse = is_capped || overflow.queue.is_some() || cli.sharing.shared.is_some();
    let is_multiline = replay.multiline.is_some();
    let finds_events_by_stamp = matches!(replay.multiline, Some(None));

    let with_speed = [
        (
            ramps_to(false),
            "a replay ramps its speed, not a rate; write a stage like --ramp 50x:1min",
        ),
        (
            limits.burst.is_some(),
            "--burst cannot be used with a speed, where the stamps say what goes together",
        ),
        (
            limits.spacing.is_some(),
            "--spacing cannot be used with a speed, where the stamps give the gaps",
        ),
        (
            cli.jobs.adaptive,
            "--adaptive changes a rate, and a replay has none; give a rate like 10/s instead of a speed",
        ),
        (
            units.chunk.is_some(),
            "--chunk cuts records anywhere, so they have no stamps to replay; give a rate instead of a speed",
        ),
        (
            keys.key.is_some() && !is_capped,
            "in a replay all keys go by their stamps, so --key needs a --quota for each, or a --total to share",
        ),
        (
            overflow.drop.is_some() && !can_refuse,
            "a replay has no excess to --drop; add --total RATE, or use --queue N --drop to shed what a slow reader or command leaves",
        ),
        (
            overflow.queue.is_some() && overflow.drop.is_none(),
            "in a replay, --queue would save up a flood for a stalled reader; add --drop, or leave it out",
        ),
    ];
    let with_rate = [
        (
            ramps_to(true),
            "--ramp can go to a speed only from a speed, as in: dripfeed 1x --ramp 50x:1min",
        ),
        (
            replay.time.is_some() && !replay.restamp,
            "--time is for replay or --restamp; give a speed like 1x instead of a rate",
        ),
        (
            replay.max_gap.is_some(),
            "--max-gap is for replay; give a speed like 1x instead of a rate",
        ),
        (
            replay.time_format.is_some() && !finds_events_by_stamp && !replay.restamp,
            "--time-format is for replay, --restamp, or --multiline with no REGEX; give a speed like 1x instead of a rate",
        ),
    ];
    let always = [
        (
            replay.restamp && units.chunk.is_some(),
            "--chunk cuts records anywhere, so they have no stamps for --restamp",
        ),
        (
            is_multiline && (units.null || units.chunk.is_some()),
            "--multiline groups lines, so it cannot be used with -0 or --chunk",
        ),
        (
            is_multiline && units.csv,
            "--multiline cannot be used with --csv, which already keeps a row of several lines whole",
        ),
        (
            is_multiline && units.jsonl,
            "--multiline cannot be used with --jsonl, where each line is a whole record",
        ),
    ];
    let mut rules = always.iter().chain(if is_replay { &with_speed[..] } else { &with_rate });
    rules.find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, why)| bail!("{why}"))
}

/// `None` unless stamps are needed. `tick` is the shortest time between wake-ups.
pub fn options(cli: &Cli, format: Format, tick: Duration) -> Result<Option<ReplayOptions>> {
    let first = cli.rate.and_then(Tempo::speed);
    if first.is_none() && !cli.replay.restamp {
        return Ok(None);
    }
    let stages = cli.testing.ramp.iter().filter_map(|&(to, length)| Some((to.speed()?, length)));
    let stages: Vec<_> = stages.collect();
    let speed = || {
        first.map(|first| match stages[..] {
            [] => Schedule::Even(first),
            _ => Schedule::Ramp(Ramp::new(first, &stages)),
        })
    };
    let preview = speed().filter(|_| cli.jobs.dry_run && cli.command.is_empty());
    let zone = cli.replay.restamp.then(local_zone).transpose()?;
    let fit = |key| fields::fit_key(key, format, cli.keys.delimiter, "--time");
    Ok(Some(ReplayOptions {
        // A dry run of commands finds the stamps as the real one would, but has no use for them.
        speed: speed().filter(|_| preview.is_some() || !cli.jobs.dry_run),
        preview: preview
            .map(|speed| Rc::new(RefCell::new(Preview::new(speed, cli.replay.max_gap)))),
        restamper: zone.map(|zone| Restamper::new(zone, cli.units.csv)),
        time: cli.replay.time.clone().map(fit).transpose()?,
        format: cli.replay.time_format.clone(),
        max_gap: cli.replay.max_gap,
        tick,
    }))
}

/// `columns` are those that COMMAND names, if there is one.
pub fn grouping(cli: &Cli, columns: Option<Vec<String>>) -> Result<Grouping> {
    let events = |start| Grouping::Events(Box::new(Events::new(start)));
    Ok(match cli.replay.multiline.clone() {
        Some(Some(pattern)) => events(EventStart::Matching(Box::new(pattern))),
        Some(None) => events(EventStart::Stamp(cli.replay.time_format.clone())),
        None if cli.units.csv => {
            Grouping::Csv(Box::new(Csv::new(fields::csv_delimiter(cli.keys.delimiter)?, columns)))
        }
        None => Grouping::None,
    })
}
