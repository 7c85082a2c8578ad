//! `--during`: which rate applies at a given time of the week.
//!
//! A span covers whatever the local clock reads within it. So when daylight saving skips an hour,
//! the part of a span in that hour does not happen, and when an hour repeats, it happens twice.

use anyhow::{Result, bail};
use jiff::civil::{DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::text;
use crate::units::Override;

pub const MINUTES_PER_DAY: u16 = 24 * 60;

/// Which days of the week, from Monday.
pub type Days = [bool; 7];

/// One `--during`. Times are minutes since midnight; an `end` before `start` is on the next day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The days on which it starts.
    pub days: Days,
    pub start: u16,
    pub end: u16,
    pub rate: Override,
}

impl Span {
    fn covers(&self, local: DateTime) -> bool {
        let (day, minute) = (local.weekday(), local.hour() as u16 * 60 + local.minute() as u16);
        let starts_on = |day: Weekday| self.days[day.to_monday_zero_offset() as usize];
        if self.start < self.end {
            starts_on(day) && (self.start..self.end).contains(&minute)
        } else if minute >= self.start {
            starts_on(day)
        } else {
            minute < self.end && starts_on(day.previous())
        }
    }
}

#[derive(Clone, Debug)]
pub struct Timetable {
    pub spans: Vec<Span>,
    pub zone: TimeZone,
}

impl Timetable {
    /// What the last span that covers `time` asks for.
    pub fn at(&self, time: Timestamp) -> Option<Override> {
        let local = self.zone.to_datetime(time);
        self.spans.iter().rfind(|span| span.covers(local)).map(|span| span.rate)
    }

    /// When `at` next gives another answer, if it ever does.
    pub fn next_change(&self, time: Timestamp) -> Option<Timestamp> {
        // Two weeks, because daylight saving can skip a weekly span once.
        const HORIZON_MINUTES: i64 = 15 * MINUTES_PER_DAY as i64;
        let minute = Timestamp::from_second(time.as_second().div_euclid(60) * 60).ok()?;
        let current = self.at(time);
        (1..=HORIZON_MINUTES)
            .map_while(|ahead| minute.checked_add(SignedDuration::from_mins(ahead)).ok())
            .find(|&later| self.at(later) != current)
    }

    /// `time` as the local clock shows it, such as `Mon 08:00`.
    pub fn local_time(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%a %H:%M").to_string()
    }
}

/// A system that names no zone, as containers often do, is on UTC. A mistyped `TZ` is an error,
/// because falling back to UTC would move every span by hours without a word.
pub fn local_zone() -> Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var_os("TZ")) {
        (Ok(zone), _) => Ok(zone),
        (Err(_), None) => Ok(TimeZone::UTC),
        (Err(_), Some(name)) => bail!(
            "TZ='{}' is not a known time zone; use a name such as Europe/Berlin, and check that \
             tzdata is installed",
            text::excerpt(name.as_encoded_bytes())
        ),
    }
}
