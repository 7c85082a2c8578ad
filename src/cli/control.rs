//! From `--during` and `--while` to the settings of `control`.

use anyhow::{Result, ensure};

use super::args;
use crate::control::{self, Timetable};
use crate::units::{Override, Rate, Unit};

/// The unit of the first span that has a rate. A run whose RATE is `unlimited` takes it.
pub fn unit(given: &args::Timetable) -> Option<Unit> {
    rates(given).next().map(|rate| rate.unit)
}

pub fn options(given: &args::Timetable, unit: Unit) -> Result<control::Options> {
    ensure!(
        rates(given).all(|rate| rate.unit == unit),
        "--during must be in the same unit as RATE: both counts, both bytes or both tokens"
    );
    let (spans, check) = (given.during.clone(), given.check.clone());
    ensure!(
        check.as_ref().is_none_or(|command| !command.as_encoded_bytes().trim_ascii().is_empty()),
        "--while needs a command, such as --while 'test ! -e stop'; an empty one would always pass"
    );
    let timetable =
        if spans.is_empty() { None } else { Some(Timetable::new(spans, control::local_zone()?)) };
    Ok(control::Options { unit, timetable, check })
}

pub fn rates(given: &args::Timetable) -> impl Iterator<Item = Rate> {
    given.during.iter().filter_map(|span| match span.rate {
        Override::Rate(rate) => rate,
        Override::Pause => None,
    })
}
