//! What a stamp says, before any calendar is consulted, and the small readers that all styles use.

use jiff::civil::Date;

/// Stamps are counted in nanoseconds.
pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// Fewer seconds than this count from when a machine or a test started, and not from 1970.
pub const LEAST_EPOCH: i64 = 100_000_000;
/// Stands in for the year of a date that has none.
pub const LEAP_YEAR: i16 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Day {
    Dated(Date),
    Yearless(Date),
    /// The stamp is a bare time of day.
    Unnamed,
    /// The stamp counts from 1970, or from when a machine started.
    Counted,
}

impl Day {
    /// `None` for a day that does not exist.
    pub fn new(year: Option<i16>, month: i8, day: i8) -> Option<Day> {
        let date = Date::new(year.unwrap_or(LEAP_YEAR), month, day).ok()?;
        Some(if year.is_some() { Day::Dated(date) } else { Day::Yearless(date) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    /// Where the stamp starts and ends in its text.
    pub start: usize,
    pub end: usize,
    pub day: Day,
    /// Since the midnight that began `day`, or since the count began.
    pub nanos: i64,
    /// Seconds east of UTC, if the stamp names a zone.
    pub offset: Option<i32>,
    pub is_whole_second: bool,
}

impl Written {
    #[inline]
    pub fn shifted(self, by: usize) -> Written {
        Written { start: self.start + by, end: self.end + by, ..self }
    }
}

/// Where `part`, which is a slice of `whole`, starts in it.
#[inline]
pub fn offset(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// The value of up to 18 digits.
#[inline]
pub fn value(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

/// Splits `text` after the digits that it starts with.
#[inline]
pub fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// The billionths that `digits` stand for after a decimal point.
#[inline]
pub fn fraction(digits: &[u8]) -> i64 {
    const SCALE: [i64; 10] =
        [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let digits = &digits[..digits.len().min(9)];
    value(digits) * SCALE[digits.len()]
}

/// Whether a stamp that follows `before` is no part of a word, path or longer number.
#[inline]
pub fn starts_apart(before: &[u8]) -> bool {
    match before {
        [] => true,
        [.., b'm'] => without_colour(before).is_some(),
        [.., last] => !last.is_ascii_alphanumeric() && !matches!(last, b'/' | b'_' | b'.' | b'-'),
    }
}

/// Whether a stamp that `after` follows is no part of a word, file name or longer number.
#[inline]
pub fn ends_apart(after: &[u8]) -> bool {
    match after {
        [] => true,
        [b'.', next, ..] => !next.is_ascii_alphanumeric(),
        [first, ..] => !first.is_ascii_alphanumeric() && !matches!(first, b'/' | b'_'),
    }
}

/// Whether a stamp that follows `before` leads its line: only brackets and the like come first.
#[inline]
pub fn leads(mut before: &[u8]) -> bool {
    while let [rest @ .., last] = before {
        before = match without_colour(before) {
            Some(rest) => rest,
            None if last.is_ascii_alphanumeric() => return false,
            None => rest,
        };
    }
    true
}

/// A blank line counts as indented.
#[inline]
pub fn is_indented(line: &[u8]) -> bool {
    matches!(line, [] | [b' ' | b'\t', ..])
}

/// `text` without the terminal colour code that it ends in, such as `ESC[32m`.
fn without_colour(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_suffix(b"m")?;
    let code = text.iter().rev().take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
    text[..text.len() - code].strip_suffix(b"\x1b[")
}
