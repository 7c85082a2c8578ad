//! Puts a log's stamps on one line of time, supplying the day, year or zone that they leave out.
//!
//! jiff is asked only when the date changes, so most lines cost a few comparisons and additions.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::{Date, date};
use jiff::tz::{Offset, TimeZone};

use super::written::{DAY, Day, LEAP_YEAR, LEAST_EPOCH, SECOND, Written};

const HOUR: i64 = DAY / 24;
/// Dates with no year that seem further apart than this have New Year between them.
const MOST_DAYS_APART: i16 = 300;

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
        let seconds = i64::from(self.seconds);
        match self.day {
            Day::Dated(date) => write!(out, "{date} ")?,
            Day::Yearless(date) => write!(out, "{} ", date.strftime("%m-%d"))?,
            Day::Counted if seconds >= LEAST_EPOCH => {
                return write!(out, "{}", Timestamp::constant(seconds, 0).strftime("%F %TZ"));
            }
            Day::Counted | Day::Unnamed => {}
        }
        write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }
}

#[derive(Default)]
pub struct Calendar {
    /// The last stamp's day and time of day, and when that day began.
    last: Option<(Day, i64)>,
    midnight: i64,
    /// How far local clocks have been put forward in the log's gaps, for stamps with no zone.
    clock_change: i64,
    /// A log with no year has shown a 29 February since its last New Year.
    is_leap_year: bool,
}

impl Calendar {
    /// `None` for a day that is centuries away.
    #[inline]
    pub fn stamp(&mut self, written: Written) -> Option<Stamp> {
        let Written { day, nanos, offset, is_whole_second, .. } = written;
        if !self.last.is_some_and(|last| last.0 == day && last.1.abs_diff(nanos) < HOUR as u64) {
            self.jump_to(day, nanos)?;
        }
        self.last = Some((day, nanos));
        let east = offset.map_or(self.clock_change, |east| i64::from(east) * SECOND);
        let shown = LogTime { day, seconds: (nanos / SECOND) as u32 };
        Some(Stamp { nanos: self.midnight.checked_add(nanos - east)?, is_whole_second, shown })
    }

    /// Follows the log to another day, or over a gap of an hour or more.
    #[cold]
    fn jump_to(&mut self, day: Day, time: i64) -> Option<()> {
        let (last_day, last_time) = self.last.unwrap_or((day, time));
        let days = match (last_day, day) {
            (_, Day::Dated(to)) => {
                to.duration_since(date(1970, 1, 1)).as_hours() / 24 - self.midnight / DAY
            }
            (Day::Yearless(from), Day::Yearless(to)) => self.days_without_year(from, to).into(),
            (_, Day::Unnamed) if time - last_time < -12 * HOUR => 1,
            // A straggler from just before midnight.
            (_, Day::Unnamed) if time - last_time > 23 * HOUR => -1,
            _ => 0,
        };
        let midnight = (self.midnight / DAY + days).checked_mul(DAY)?;
        let (from, to) = (self.midnight.checked_add(last_time)?, midnight.checked_add(time)?);
        // A log that runs on through a change of the clocks with no gap is not in local time.
        if matches!(self.last, Some((Day::Dated(_), _))) && from.abs_diff(to) >= HOUR as u64 {
            self.clock_change += local_offset(to)? - local_offset(from)?;
        }
        self.midnight = midnight;
        Some(())
    }

    fn days_without_year(&mut self, from: Date, to: Date) -> i16 {
        let leap_day = date(LEAP_YEAR, 2, 29);
        self.is_leap_year |= [from, to].contains(&leap_day);
        let missing = i16::from(!self.is_leap_year);
        let number = |day: Date| day.day_of_year() - if day > leap_day { missing } else { 0 };
        let days = number(to) - number(from);
        if days.abs() <= MOST_DAYS_APART {
            return days;
        }
        self.is_leap_year = false;
        days - days.signum() * (366 - missing)
    }
}

/// How far local clocks are ahead of UTC when they show `nanos` since 1970.
fn local_offset(nanos: i64) -> Option<i64> {
    let shown = Offset::UTC.to_datetime(Timestamp::from_second(nanos / SECOND).ok()?);
    Some((nanos / SECOND - TimeZone::system().to_timestamp(shown).ok()?.as_second()) * SECOND)
}
