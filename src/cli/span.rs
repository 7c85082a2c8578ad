//! The grammar of `--during`: `[DAYS,]HH:MM-HH:MM=RATE`.

use anyhow::{Context, Result, anyhow, ensure};
use jiff::civil::Weekday;

use super::rate;
use crate::control::{Days, MINUTES_PER_DAY, Span};
use crate::units::Override;

const SHAPE: &str = "write [DAYS,]HH:MM-HH:MM=RATE, as in mon-fri,08:00-18:00=1MB/s; a whole day \
is sat,00:00-24:00";
const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn span(text: &str) -> Result<Span> {
    let (when, rate) = text.split_once('=').context(SHAPE)?;
    let (days, times) =
        when.rsplit_once(',').map_or((None, when), |(days, times)| (Some(days), times));
    ensure!(times.trim_start().starts_with(|first: char| first.is_ascii_digit()), SHAPE);
    let (start, end) = times.split_once('-').context(SHAPE)?;
    let (start, end) = (minute_of_day(start)?, minute_of_day(end)?);
    ensure!(start < MINUTES_PER_DAY, "a span cannot start at 24:00; write 00:00");
    ensure!(start != end, "the span ends when it starts; for a whole day, write 00:00-24:00");
    let days = days.map_or(Ok(Days::ALL), self::days)?;
    Ok(Span { days, start, end, rate: replacement(rate)? })
}

/// Days and ranges of days, with commas between.
fn days(text: &str) -> Result<Days> {
    text.split(',').try_fold(Days::NONE, |days, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Ok(days.with(day(first)?, day(last)?))
    })
}

fn day(text: &str) -> Result<Weekday> {
    let name = text.trim().to_ascii_lowercase();
    let mut week = Weekday::Monday.cycle_forward().zip(DAY_NAMES);
    let found = week.find(|(_, full_name)| name.len() >= 3 && full_name.starts_with(&name));
    found.map(|(day, _)| day).with_context(|| {
        format!("'{name}' is not a day; write days as in sat, sat,sun or mon-fri, and give each span of time its own --during")
    })
}

fn minute_of_day(text: &str) -> Result<u16> {
    let text = text.trim();
    let number = |digits: &str| match digits.as_bytes() {
        [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9'] => digits.parse::<u16>().ok(),
        _ => None,
    };
    let (hours, minutes) = text.split_once(':').unwrap_or((text, ""));
    match (number(hours), number(minutes), minutes.len()) {
        (Some(hours @ ..24), Some(minutes @ ..60), 2) => Ok(hours * 60 + minutes),
        (Some(24), Some(0), 2) => Ok(MINUTES_PER_DAY),
        _ => Err(anyhow!("'{text}' is not a time of day; write HH:MM, from 00:00 to 24:00")),
    }
}

fn replacement(text: &str) -> Result<Override> {
    if text.trim().eq_ignore_ascii_case("pause") {
        return Ok(Override::Pause);
    }
    let limit = rate::limit(text).map_err(|error| anyhow!("after the =, {error}; or 'pause'"))?;
    Ok(Override::Rate(limit.0))
}
