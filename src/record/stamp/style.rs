//! The ways in which logs write a time, and the search for a stamp in one of them.

use super::date::DateStyle;
use super::format::TimeFormat;
use super::written::{Written, starts_apart};
use super::{number, time_of_day};

#[derive(Clone, Debug, PartialEq)]
pub enum Style {
    Dated(DateStyle),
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
    /// Those that are tried on any log.
    pub fn known() -> impl Iterator<Item = Style> {
        DateStyle::all().map(Style::Dated).chain([Style::TimeOfDay, Style::Epoch, Style::Dmesg])
    }

    /// The first stamp that stands apart from the text around it. The search stops after `reach`
    /// bytes, though a stamp may end beyond them.
    #[inline]
    pub fn find(&self, text: &[u8], reach: usize) -> Option<Written> {
        match self {
            Style::Dated(date) => date.find(text, reach),
            Style::TimeOfDay => time_of_day::all(text, reach).find(|time| stands_alone(text, time)),
            Style::Epoch => number::leading_epoch(text),
            Style::ChosenEpoch => number::chosen_epoch(text),
            Style::Dmesg => number::uptime(text),
            Style::Format(format) => format.find(text, reach),
        }
    }

    /// The first stamp in `text[from..]`.
    pub fn find_from(&self, text: &[u8], from: usize) -> Option<Written> {
        Some(self.find(&text[from..], usize::MAX).filter(|time| time.end > 0)?.shifted(from))
    }
}

/// Whether any known style might find a stamp in `text`. It is far quicker than trying each.
pub fn may_have_stamp(text: &[u8]) -> bool {
    time_of_day::all(text, usize::MAX).next().is_some()
        || time_of_day::compact(text, usize::MAX).next().is_some()
        || number::leading_epoch(text).is_some()
        || number::uptime(text).is_some()
}

/// With no date, a time needs seconds, and must be no part of a MAC or IPv6 address.
fn stands_alone(text: &[u8], time: &Written) -> bool {
    let (before, after) = (&text[..time.start], &text[time.end..]);
    let is_group = |text: &[u8]| text.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b':');
    let follows_group = before.strip_suffix(b":").and_then(|text| text.last_chunk::<2>());
    let precedes_group = after.strip_prefix(b":").and_then(|text| text.first_chunk::<3>());
    matches!(text[time.start..time.end], [_, b':', _, _, b':', ..] | [_, _, b':', _, _, b':', ..])
        && starts_apart(before)
        && !follows_group.is_some_and(|text| is_group(text))
        && !precedes_group.is_some_and(|text| is_group(text))
}
