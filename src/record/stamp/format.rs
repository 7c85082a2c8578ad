//! Stamps in a format that the user gives with `--time-format`, which jiff reads.

use anyhow::{Result, anyhow, ensure};
use jiff::fmt::strtime::{self, BrokenDownTime};

use super::written::{Day, SECOND, Written, starts_apart};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeFormat {
    pub format: String,
    /// Lets the search pass over words without asking jiff, whose refusals are slow.
    starts_with_digit: bool,
}

impl TimeFormat {
    /// A format is accepted if it can read a stamp that it has written.
    pub fn new(format: &str) -> Result<TimeFormat> {
        const EXAMPLE: &str = "as in '%d/%m/%Y %H:%M:%S'";
        ensure!(!format.contains("%Z"), "%Z cannot be read; use %z, or end the format before it");
        let moment = jiff::Timestamp::constant(1_797_000_000, 123_456_789);
        let sample = strtime::format(format, &moment.to_zoned_datetime(jiff::tz::TimeZone::UTC))
            .and_then(|sample| strtime::parse(format, &sample).map(|_| sample))
            .map_err(|error| anyhow!("{error}; write a strptime format, {EXAMPLE}"))?;
        let starts_with_digit = sample.starts_with(|first: char| first.is_ascii_digit());
        let format = TimeFormat { format: format.to_owned(), starts_with_digit };
        ensure!(
            format.read(sample.as_bytes(), 0).is_some(),
            "this format gives no time; write it with strptime's % signs, {EXAMPLE}"
        );
        Ok(format)
    }

    /// The format, with a fraction of as many digits as `stamp` has.
    pub fn as_precise_as(&self, stamp: &str) -> String {
        let with_digits = |digits: usize| match digits {
            0 => self.format.replace("%.f", ""),
            _ => self
                .format
                .replace("%.f", &format!("%.{digits}f"))
                .replace("%f", &format!("%{digits}f")),
        };
        let parts = strtime::parse(&self.format, stamp).ok();
        let length = |format: &String| Some(parts.as_ref()?.to_string(format).ok()?.len());
        let fitting =
            (0..=9).rev().map(with_digits).find(|format| length(format) == Some(stamp.len()));
        fitting.unwrap_or_else(|| with_digits(3))
    }

    /// The first stamp that starts within `reach` bytes.
    pub fn find(&self, text: &[u8], reach: usize) -> Option<Written> {
        let could_start = |&start: &usize| match text[start] {
            b' ' | b'\t' => false,
            first if first.is_ascii_alphanumeric() => {
                first.is_ascii_digit() == self.starts_with_digit && starts_apart(&text[..start])
            }
            _ => !self.starts_with_digit,
        };
        (0..text.len().min(reach)).filter(could_start).find_map(|start| self.read(text, start))
    }

    fn read(&self, text: &[u8], start: usize) -> Option<Written> {
        let (mut parts, length) =
            BrokenDownTime::parse_prefix(&self.format, &text[start..]).ok()?;
        let end = start + length;
        // jiff takes `08` for a year, where it is more likely the start of another format.
        if text.get(end).is_some_and(u8::is_ascii_digit) || matches!(parts.year(), Some(..1000)) {
            return None;
        }
        let subsecond = parts.subsec_nanosecond();
        let (day, seconds, offset) = match parts.timestamp() {
            Some(epoch) => (Day::Counted, epoch.as_second(), None),
            None => {
                let day = day(&mut parts)?;
                let time = parts.to_time().ok()?;
                let seconds = time.duration_since(jiff::civil::Time::midnight()).as_secs();
                (day, seconds, parts.offset().map(|offset| offset.seconds()))
            }
        };
        let nanos = seconds.checked_mul(SECOND)?.checked_add(subsecond.unwrap_or(0).into())?;
        Some(Written { start, end, day, nanos, offset, is_whole_second: subsecond.is_none() })
    }
}

fn day(parts: &mut BrokenDownTime) -> Option<Day> {
    // A wrong weekday is no reason to doubt the rest.
    parts.set_weekday(None);
    match (parts.year(), parts.month(), parts.day()) {
        (Some(_), ..) => parts.to_date().ok().map(Day::Dated),
        (None, Some(month), Some(day)) => Day::new(None, month, day),
        _ => parts.hour().map(|_| Day::Unnamed),
    }
}
