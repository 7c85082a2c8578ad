//! `--during`: which rate applies at a given time of the week.
//!
//! A span covers whatever the local clock reads within it. So when daylight saving skips an hour,
//! the part of a span in that hour does not happen, and when an hour repeats, it happens twice.

use jiff::civil::{DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::units::Override;

pub const MINUTES_PER_DAY: u16 = 24 * 60;

/// A set of days of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Days(u8);

impl Days {
    pub const NONE: Days = Days(0);
    pub const ALL: Days = Days(0b111_1111);

    /// Adds the days from `first` to `last`, over the weekend if need be.
    pub fn with(self, first: Weekday, last: Weekday) -> Days {
        let days = first.cycle_forward().take(last.since(first) as usize + 1);
        days.fold(self, |days, day| Days(days.0 | Days::bit(day)))
    }

    fn contains(self, day: Weekday) -> bool {
        self.0 & Days::bit(day) != 0
    }

    fn bit(day: Weekday) -> u8 {
        1 << day.to_monday_zero_offset()
    }
}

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
        if self.start < self.end {
            self.days.contains(day) && (self.start..self.end).contains(&minute)
        } else if minute >= self.start {
            self.days.contains(day)
        } else {
            minute < self.end && self.days.contains(day.previous())
        }
    }
}

#[derive(Clone, Debug)]
pub struct Timetable {
    spans: Vec<Span>,
    zone: TimeZone,
}

impl Timetable {
    pub fn new(spans: Vec<Span>, zone: TimeZone) -> Timetable {
        Timetable { spans, zone }
    }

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
