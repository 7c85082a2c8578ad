//! Finds a time of day that has a date before it.
//!
//! A log's records share their dates, so a date is parsed once and then known by its bytes.

use std::cell::RefCell;
use std::sync::OnceLock;

use jiff::fmt::strtime;

use super::shape::Shape;
use super::time_of_day;
use super::written::{Day, Written, leading_digits, offset, starts_apart, value};

/// Each date as a `Shape`, up to its time of day.
const DATES: [&str; 13] = [
    "%Y%m%dT",                         // 20270102T062442Z
    "%a~%b %e~",                       // Tue Mar 07 09:12:30 2006
    "%Y_%-m_%-d([Tt:]|_|~)",           // 2027-01-02T06:24:42Z
    r"(\b%a~)?%-d[-/ ]%b[-/ ]%Y(:|~)", // 02/Jan/2027:06:24:42 +0000
    r"(\b%a~)?%b~%-d~%Y~",             // Jan 02, 2027 6:24:42 AM
    "%b[ \t]%e~",                      // Jan  2 06:24:42
    "[IWEF]%m%d ",                     // I0102 06:24:42.123456
    "%m-%d ",                          // 01-02 06:24:42.123
    "%-d_%-m_%Y([:T-]|~)",             // 31.01.2027 06:24:42
    "%-m[-/]%-d[-/]%Y([:T-]|~)",       // 01/31/2027 06:24:42, which nobody writes with dots
    "%-d_%-m_%y([:T-]|~)",             // 31/01/99 06:24:42
    "%-m_%-d_%y([:T-]|~)",             // 01/31/99 06:24:42
    "%-y_%-m_%d([:T-]|~)",             // 99/01/31 06:24:42
];
/// Places in `DATES`: the one whose time has no colons, the one whose year follows its time, and
/// the first of those that can be taken for each other.
const BASIC_ISO: usize = 0;
const CTIME: usize = 1;
const OPEN_ORDER: usize = 8;
/// klog's letters for severity make several of one day.
const RECENT_DATES: usize = 4;

#[derive(Clone, Debug)]
pub struct DateStyle {
    index: usize,
    /// The last few dates that were parsed, as they were written.
    recent: RefCell<Vec<(Vec<u8>, Day)>>,
}

impl PartialEq for DateStyle {
    fn eq(&self, other: &DateStyle) -> bool {
        self.index == other.index
    }
}

impl DateStyle {
    pub fn all() -> impl Iterator<Item = DateStyle> {
        (0..DATES.len()).map(|index| DateStyle { index, recent: RefCell::default() })
    }

    pub fn shape(&self) -> &'static str {
        DATES[self.index]
    }

    pub fn has_open_order(&self) -> bool {
        self.index >= OPEN_ORDER
    }

    #[inline]
    pub fn find(&self, text: &[u8], reach: usize) -> Option<Written> {
        match self.index {
            BASIC_ISO => time_of_day::compact(text, reach).find_map(|time| self.dated(text, time)),
            CTIME => time_of_day::all(text, reach).find_map(|time| self.with_year(text, time)),
            _ => time_of_day::all(text, reach).find_map(|time| self.dated(text, time)),
        }
    }

    /// `time` with the date before it.
    #[inline(always)]
    fn dated(&self, text: &[u8], time: Written) -> Option<Written> {
        let before = &text[..time.start];
        let known = self.recent.borrow().iter().rev().find_map(|(date, day)| {
            before.strip_suffix(&date[..]).filter(|it| starts_apart(it)).map(|it| (it.len(), *day))
        });
        let (start, day) = known.or_else(|| self.parse(before))?;
        Some(Written { start, day, ..time })
    }

    /// Like `dated`, with the year that follows `time`, perhaps behind the name of a zone.
    fn with_year(&self, text: &[u8], time: Written) -> Option<Written> {
        let words = text[time.end..].strip_prefix(b" ")?.split(|&byte| byte == b' ').take(2);
        let year = words.map(|word| leading_digits(word).0).find(|year| year.len() == 4)?;
        let stamp = self.dated(text, time)?;
        let Day::Yearless(date) = stamp.day else { return None };
        let day = Day::new(Some(value(year) as i16), date.month(), date.day())?;
        Some(Written { day, end: offset(text, year) + year.len(), ..stamp })
    }

    /// The date that `text` ends in, and where it starts.
    #[cold]
    fn parse(&self, text: &[u8]) -> Option<(usize, Day)> {
        static SHAPES: [OnceLock<Shape>; DATES.len()] = [const { OnceLock::new() }; _];
        let shape = SHAPES[self.index].get_or_init(|| Shape::new(&format!("{}$", self.shape())));
        let found = shape.find(text).filter(|it| starts_apart(&text[..it.whole.start()]))?;
        let (mut year, mut month, mut day) = (None, 0, 0);
        for (letter, field) in found.fields {
            let field = field.as_bytes().trim_ascii_start();
            match letter {
                "Y" => year = Some(value(field) as i16),
                "y" => year = strtime::parse("%y", field).ok()?.year(),
                "b" => month = strtime::parse("%b", &field[..3]).ok()?.month()?,
                "m" => month = value(field) as i8,
                "d" | "e" => day = value(field) as i8,
                _ => {}
            }
        }
        let (day, mut recent) = (Day::new(year, month, day)?, self.recent.borrow_mut());
        if recent.len() == RECENT_DATES {
            recent.remove(0);
        }
        recent.push((found.whole.as_bytes().to_vec(), day));
        Some((found.whole.start(), day))
    }
}
