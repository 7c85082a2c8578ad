//! From the options for replay and for grouping lines to what the input needs.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::args::Cli;
use super::rate::Tempo;
use super::values;
use crate::control::local_zone;
use crate::limit::{Ramp, Schedule};
use crate::record::{Csv, EventStart, Events, Format, Grouping, Preview, ReplayOptions, Restamper};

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
    let preview = speed().filter(|_| cli.jobs.dry_run && !cli.has_command());
    let zone = cli.replay.restamp.then(local_zone).transpose()?;
    let fit = |key| values::fit_key(key, format, cli.keys.delimiter, "--time");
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
            let is_usable = |letter: char| letter.is_ascii() && !"\"\r\n".contains(letter);
            ensure!(
                cli.keys.delimiter.is_none_or(is_usable),
                "with --csv, --delimiter must be an ASCII character other than a quote or a line break"
            );
            let separator = cli.keys.delimiter.map(|letter| letter as u8);
            Grouping::Csv(Box::new(Csv::new(separator, columns)))
        }
        None => Grouping::None,
    })
}
