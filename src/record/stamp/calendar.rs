//! Puts a log's stamps on one line of time, supplying the day or year that they leave out.
//!
//! jiff is asked only when the date changes, so most lines cost one comparison and one addition.

use std::fmt;

use jiff::civil::Date;

use super::written::{DAY, Day, SECOND, Written};

const HOUR: i64 = DAY / 24;
/// Stand-ins for the year of a stamp that has none.
const COMMON_YEAR: i16 = 2001;
const LEAP_YEAR: i16 = 2000;
/// Dates with no year that seem further apart than this have New Year between them.
const MOST_DAYS_APART: i64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Only the difference between two stamps of one log means anything.
    pub nanos: i64,
    pub is_whole_second: bool,
    pub shown: LogTime,
}

/// A stamp to the second, in the log's own zone, for showing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogTime {
    day: Day,
    seconds: u32,
}

impl fmt::Display for LogTime {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        /// A count below this is since a machine or a test started, and not since 1970.
        const LEAST_EPOCH: u32 = 100_000_000;
        match self.day {
            Day::Dated { year, month, day } => write!(out, "{year}-{month:02}-{day:02} ")?,
            Day::Yearless { month, day } => write!(out, "{month:02}-{day:02} ")?,
            Day::Counted if self.seconds >= LEAST_EPOCH => {
                let moment = jiff::Timestamp::constant(self.seconds.into(), 0);
                return write!(out, "{}", moment.strftime("%F %TZ"));
            }
            Day::Counted | Day::Unnamed => {}
        }
        let (minutes, second) = (self.seconds / 60, self.seconds % 60);
        write!(out, "{:02}:{:02}:{second:02}", minutes / 60, minutes % 60)
    }
}

#[derive(Default)]
pub struct Calendar {
    /// The day of the last stamp, and when that day began.
    today: Option<(Day, i64)>,
    /// The last stamp's time, for a log whose stamps have no date.
    time_of_day: Option<i64>,
    /// A log with no year has shown a 29 February since its last New Year.
    is_leap_year: bool,
}

impl Calendar {
    /// `None` for a day that does not exist, or is centuries away.
    #[inline]
    pub fn stamp(&mut self, written: Written) -> Option<Stamp> {
        let midnight = match (written.day, self.today) {
            (Day::Counted, _) => 0,
            (Day::Unnamed, _) => self.midnight_before(written.nanos)?,
            (day, Some((today, midnight))) if day == today => midnight,
            (day, _) => self.turn_to(day)?,
        };
        let nanos = midnight
            .checked_add(written.nanos - i64::from(written.offset.unwrap_or(0)) * SECOND)?;
        let shown = LogTime { day: written.day, seconds: (written.nanos / SECOND) as u32 };
        Some(Stamp { nanos, is_whole_second: written.is_whole_second, shown })
    }

    fn midnight_before(&mut self, time: i64) -> Option<i64> {
        let step = time - self.time_of_day.replace(time).unwrap_or(time);
        let days = match step {
            _ if step < -12 * HOUR => 1,
            // A straggler from just before midnight.
            _ if step > 23 * HOUR => -1,
            _ => 0,
        };
        let midnight = self.today.map_or(0, |(_, midnight)| midnight).checked_add(days * DAY)?;
        self.today = Some((Day::Unnamed, midnight));
        Some(midnight)
    }

    #[cold]
    fn turn_to(&mut self, new: Day) -> Option<i64> {
        let midnight = match (new, self.today) {
            (Day::Dated { year, month, day }, _) => {
                days_between(Date::constant(1970, 1, 1), Date::new(year, month, day).ok()?)
                    .checked_mul(DAY)?
            }
            (
                Day::Yearless { month, day },
                Some((Day::Yearless { month: m, day: d }, midnight)),
            ) => midnight.checked_add(self.days_without_year((m, d), (month, day))? * DAY)?,
            (Day::Yearless { month, day }, _) => {
                Date::new(LEAP_YEAR, month, day).ok().map(|_| 0)?
            }
            (Day::Unnamed | Day::Counted, _) => 0,
        };
        self.today = Some((new, midnight));
        Some(midnight)
    }

    /// The days from one month and day to another.
    fn days_without_year(&mut self, from: (i8, i8), to: (i8, i8)) -> Option<i64> {
        self.is_leap_year |= [from, to].contains(&(2, 29));
        let year = if self.is_leap_year { LEAP_YEAR } else { COMMON_YEAR };
        let from = Date::new(year, from.0, from.1).ok()?;
        let days = days_between(from, Date::new(year, to.0, to.1).ok()?);
        if days.abs() <= MOST_DAYS_APART {
            return Some(days);
        }
        self.is_leap_year = false;
        Some(days - days.signum() * i64::from(from.days_in_year()))
    }
}

fn days_between(from: Date, to: Date) -> i64 {
    to.duration_since(from).as_hours() / 24
}
