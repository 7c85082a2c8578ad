//! From the options of a paced run to its settings.

use anyhow::Result;

use super::args::Cli;
use super::{conflicts, replay};
use crate::record::{Framing, InputOptions, ReaderOptions};
use crate::settings::Pace;

pub fn settings(cli: Cli) -> Result<Pace> {
    conflicts::check(&cli)?;
    let reader = ReaderOptions {
        framing: if cli.units.null { Framing::Terminated(0) } else { Framing::LINES },
        repeat: cli.testing.repeat,
        separates_files: false,
        stops_at_boundaries: false,
        doubts_framing: false,
    };
    let format = super::fields::format(reader.framing, cli.units.csv, cli.units.jsonl);
    let replay = replay::options(&cli, format, std::time::Duration::from_millis(1))?;
    let grouping = replay::grouping(&cli)?;
    let input = InputOptions { reader, grouping, replay, pass: cli.overflow.pass, for_jobs: false };
    let rate = cli.rate.and_then(|tempo| tempo.rate());
    let unit = rate.map_or(crate::units::Unit::Records, |rate| rate.unit);
    let limiter =
        super::limits::limiter(rate, unit, &cli.limits, &cli.testing.rate_stages(), false)?;
    Ok(Pace { input, key: cli.keys.key, limiter })
}
