//! Reads the date that stands before a time of day, from its end towards its start.
//!
//! Each reader takes the text up to the time, and gives the date and the text before that.

use std::ops::RangeInclusive;

use super::written::{Day, leading_digits, value};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub type Found<'a> = Option<(Day, &'a [u8])>;

/// `2027-01-02T`, `2027/01/02 `
#[inline]
pub fn year_first(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    text.byte(b"Tt_-:").or_else(|| text.gap())?;
    let day = text.number(1..=2)?;
    let separator = text.byte(b"-/.")?;
    let month = text.number(1..=2)?;
    text.byte(&[separator])?;
    Some((dated(text.number(4..=4)?, month, day)?, text.0))
}

/// `02/Jan/2027:`, `02 Jan 2027 `, `02-Jan-2027 `
#[inline]
pub fn day_then_month_name(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    text.byte(b":").or_else(|| text.gap())?;
    let year = text.number(4..=4)?;
    let separator = text.byte(b"/ -")?;
    let month = text.name(&MONTHS)?;
    text.byte(&[separator])?;
    Some((dated(year, month, text.number(1..=2)?)?, text.before_weekday()))
}

/// `Jan 02, 2027 `
pub fn month_name_first(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    text.gap()?;
    let year = text.number(4..=4)?;
    let (month, day) = text.month_and_day()?;
    Some((dated(year, month, day)?, text.before_weekday()))
}

/// `Jan  2 `
pub fn syslog(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    let (month, day) = text.month_and_day()?;
    Some((yearless(month, day)?, text.0))
}

/// `Tue Mar 07 `, whose `year` stands after the time.
pub fn ctime(text: &[u8], year: i64) -> Found<'_> {
    let mut text = Backwards(text);
    let (month, day) = text.month_and_day()?;
    text.gap()?;
    text.name(&WEEKDAYS)?;
    Some((dated(year, month, day)?, text.0))
}

/// The year in the text `after` a time, perhaps behind the name of a zone, and where it ends there.
pub fn year_after(after: &[u8]) -> Option<(i64, usize)> {
    let words = after.strip_prefix(b" ")?.split(|&byte| byte == b' ').take(2);
    let year = words.map(|word| leading_digits(word).0).find(|year| year.len() == 4)?;
    Some((value(year), super::field::offset(after, year) + year.len()))
}

/// `I0102 `, where the letter is the severity.
pub fn klog(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    text.byte(b" ")?;
    let digits = text.number(4..=4)?;
    text.byte(b"IWEF")?;
    Some((yearless(digits / 100, digits % 100)?, text.0))
}

/// `01-02 `
pub fn android(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    text.byte(b" ")?;
    let day = text.number(2..=2)?;
    text.byte(b"-")?;
    Some((yearless(text.number(2..=2)?, day)?, text.0))
}

/// `31/01/2027 `, `31.01.2027 `
pub fn day_first(text: &[u8]) -> Found<'_> {
    let ([day, month, year], rest) = three_numbers(text, b"/-.", 4)?;
    Some((dated(year, month, day)?, rest))
}

/// `01/31/2027 `. Nobody writes this order with dots.
pub fn month_first(text: &[u8]) -> Found<'_> {
    let ([month, day, year], rest) = three_numbers(text, b"/-", 4)?;
    Some((dated(year, month, day)?, rest))
}

/// Which number comes first in a date such as `27/01/02`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstNumber {
    Day,
    Month,
    Year,
}

/// `27/01/02 `. As in strptime, the years run from 1969 to 2068.
pub fn short_year(text: &[u8], order: FirstNumber) -> Found<'_> {
    let ([first, second, third], rest) = three_numbers(text, b"/-.", 2)?;
    let (year, month, day) = match order {
        FirstNumber::Day => (third, second, first),
        FirstNumber::Month => (third, first, second),
        FirstNumber::Year => (first, second, third),
    };
    let year = year + if year < 69 { 2000 } else { 1900 };
    // An order that gives a day such as 31 April is ruled out.
    jiff::civil::Date::new(year as i16, month as i8, day as i8).ok()?;
    Some((dated(year, month, day)?, rest))
}

/// `20270102T`
pub fn compact(text: &[u8]) -> Found<'_> {
    let mut text = Backwards(text);
    text.byte(b"T")?;
    let digits = text.number(8..=8)?;
    Some((dated(digits / 10_000, digits / 100 % 100, digits % 100)?, text.0))
}

fn three_numbers<'a>(
    text: &'a [u8],
    separators: &[u8],
    last_width: usize,
) -> Option<([i64; 3], &'a [u8])> {
    let mut text = Backwards(text);
    text.byte(b":T-").or_else(|| text.gap())?;
    let third = text.number(last_width..=last_width)?;
    let separator = text.byte(separators)?;
    let second = text.number(1..=2)?;
    text.byte(&[separator])?;
    Some(([text.number(1..=2)?, second, third], text.0))
}

#[inline]
fn dated(year: i64, month: i64, day: i64) -> Option<Day> {
    yearless(month, day)?;
    Some(Day::Dated { year: year as i16, month: month as i8, day: day as i8 })
}

#[inline]
fn yearless(month: i64, day: i64) -> Option<Day> {
    let is_possible = (1..=12).contains(&month) && (1..=31).contains(&day);
    is_possible.then_some(Day::Yearless { month: month as i8, day: day as i8 })
}

/// Text that is eaten from its end.
struct Backwards<'a>(&'a [u8]);

impl<'a> Backwards<'a> {
    #[inline(always)]
    fn byte(&mut self, allowed: &[u8]) -> Option<u8> {
        let (last, rest) = self.0.split_last()?;
        let found = allowed.iter().find(|&byte| byte == last)?;
        self.0 = rest;
        Some(*found)
    }

    /// What divides the parts of a stamp: a blank or two, a tab, a comma, or a comma and a blank.
    #[inline(always)]
    fn gap(&mut self) -> Option<u8> {
        let last = self.byte(b" \t,;")?;
        self.byte(b" ,");
        Some(last)
    }

    #[inline(always)]
    fn run(&mut self, most: usize, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().rev().take(most).take_while(|byte| belongs(byte)).count();
        let (rest, run) = self.0.split_at(self.0.len() - length);
        self.0 = rest;
        run
    }

    #[inline(always)]
    fn number(&mut self, width: RangeInclusive<usize>) -> Option<i64> {
        let digits = self.run(*width.end(), u8::is_ascii_digit);
        width.contains(&digits.len()).then(|| value(digits))
    }

    /// Which of `names` the last word is or abbreviates, counted from 1.
    #[inline]
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let word = self.run("september".len(), u8::is_ascii_alphabetic);
        let start = word.first_chunk::<3>()?.map(|letter| letter.to_ascii_lowercase());
        let index = names.iter().position(|name| name.as_bytes().starts_with(&start))?;
        let is_same = names[index].as_bytes().get(..word.len())?.eq_ignore_ascii_case(word);
        is_same.then_some(index as i64 + 1)
    }

    /// A weekday before a date belongs to the stamp, so that `--restamp` keeps it right.
    #[inline]
    fn before_weekday(mut self) -> &'a [u8] {
        let whole = self.0;
        self.gap().and_then(|_| self.name(&WEEKDAYS)).map_or(whole, |_| self.0)
    }

    fn month_and_day(&mut self) -> Option<(i64, i64)> {
        self.gap()?;
        let day = self.number(1..=2)?;
        self.gap()?;
        Some((self.name(&MONTHS)?, day))
    }
}
