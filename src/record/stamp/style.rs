//! The ways in which logs write a time, and the search for a stamp in one of them.

use super::date::FirstNumber;
use super::format::TimeFormat;
use super::written::{Day, Written, starts_apart};
use super::{date, number, time_of_day};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
    /// `2027-01-02T06:24:42.123Z`, `2027/01/02 06:24:42`
    Iso,
    /// `20270102T062442Z`
    BasicIso,
    /// `02/Jan/2027:06:24:42 +0000` in access logs, `02 Jan 2027 06:24:42.123` in Redis's
    Access,
    /// `Tue Mar 07 09:12:30 2006`
    Ctime,
    /// `Jan 02, 2027 6:24:42 AM`
    MonthNameFirst,
    /// `Jan  2 06:24:42`
    Syslog,
    /// `I0102 06:24:42.123456`
    Klog,
    /// `01-02 06:24:42.123`
    Android,
    /// `31/01/2027 06:24:42`
    DayFirst,
    /// `01/31/2027 06:24:42`
    MonthFirst,
    /// `27/01/02 06:24:42`
    ShortYear(FirstNumber),
    /// `06:24:42`
    TimeOfDay,
    /// `1798871082.123`, at the start of a record
    Epoch,
    /// An epoch or a number of seconds, in the field that `--time` names
    ChosenEpoch,
    /// `[   12.345678]`
    Dmesg,
    Format(TimeFormat),
}

impl Style {
    /// Those that are tried on any log. Of two that read the same text, the earlier wins.
    pub const KNOWN: [Style; 16] = [
        Style::Iso,
        Style::BasicIso,
        Style::Access,
        Style::Ctime,
        Style::MonthNameFirst,
        Style::Syslog,
        Style::Klog,
        Style::Android,
        Style::DayFirst,
        Style::MonthFirst,
        Style::ShortYear(FirstNumber::Day),
        Style::ShortYear(FirstNumber::Month),
        Style::ShortYear(FirstNumber::Year),
        Style::TimeOfDay,
        Style::Epoch,
        Style::Dmesg,
    ];

    /// The first stamp that stands apart from the text around it. The search stops after `reach`
    /// bytes, though a stamp may end beyond them.
    #[inline]
    pub fn find(&self, text: &[u8], reach: usize) -> Option<Written> {
        match self {
            Style::Epoch => number::leading_epoch(text),
            Style::ChosenEpoch => number::chosen_epoch(text),
            Style::Dmesg => number::uptime(text),
            Style::BasicIso => basic_iso(text, reach),
            Style::Format(format) => format.find(text, reach),
            _ => memchr::memchr_iter(b':', &text[..text.len().min(reach)])
                .find_map(|colon| self.around(text, colon)),
        }
    }

    /// The stamp whose time of day has its first colon at `colon`.
    #[inline]
    fn around(&self, text: &[u8], colon: usize) -> Option<Written> {
        let mut time = time_of_day::around(text, colon)?;
        let (before, after) = (&text[..time.start], &text[time.end..]);
        let (day, before) = match self {
            Style::Iso => date::year_first(before)?,
            Style::Access => date::day_then_month_name(before)?,
            Style::Ctime => {
                let (year, length) = date::year_after(after)?;
                time.end += length;
                date::ctime(before, year)?
            }
            Style::MonthNameFirst => date::month_name_first(before)?,
            Style::Syslog => date::syslog(before)?,
            Style::Klog => date::klog(before)?,
            Style::Android => date::android(before)?,
            Style::DayFirst => date::day_first(before)?,
            Style::MonthFirst => date::month_first(before)?,
            Style::ShortYear(order) => date::short_year(before, *order)?,
            _ if time_of_day::has_seconds(text, colon) && !is_in_address(before, after) => {
                (Day::Unnamed, before)
            }
            _ => return None,
        };
        starts_apart(before).then_some(Written { start: before.len(), day, ..time })
    }
}

/// Whether any known style might find a stamp in `text`. It is far quicker than trying each.
pub fn may_have_stamp(text: &[u8]) -> bool {
    memchr::memchr_iter(b':', text).any(|colon| time_of_day::around(text, colon).is_some())
        || [Style::BasicIso, Style::Epoch, Style::Dmesg]
            .iter()
            .any(|style| style.find(text, usize::MAX).is_some())
}

fn basic_iso(text: &[u8], reach: usize) -> Option<Written> {
    memchr::memchr_iter(b'T', &text[..text.len().min(reach)]).find_map(|letter| {
        let time = time_of_day::compact(text, letter + 1)?;
        let (day, before) = date::compact(&text[..time.start])?;
        starts_apart(before).then_some(Written { start: before.len(), day, ..time })
    })
}

/// Parts of MAC and IPv6 addresses look like times of day.
fn is_in_address(before: &[u8], after: &[u8]) -> bool {
    let is_group = |text: &[u8]| text.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b':');
    let follows_group = before.strip_suffix(b":").and_then(|text| text.last_chunk::<2>());
    let precedes_group = after.strip_prefix(b":").and_then(|text| text.first_chunk::<3>());
    follows_group.is_some_and(|text| is_group(text))
        || precedes_group.is_some_and(|text| is_group(text))
}
