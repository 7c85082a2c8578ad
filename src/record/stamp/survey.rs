//! Finds the place in which a log's first records have their stamps.

use std::cmp::Reverse;
use std::iter::successors;

use anyhow::Result;

use super::field::{self, Field};
use super::format::TimeFormat;
use super::layout::{Place, StampLayout, TRAILING_REACH};
use super::style::Style;
use super::written::{Written, is_indented};
use crate::record::csv::Header;
use crate::record::json;
use crate::record::key::Key;

/// How many records must have another layout before a log is taken to have changed to it. A stamp
/// further along a line needs more, since messages mention times.
pub const LEADING_FOR_CHANGE: usize = 5;
const OTHERS_FOR_CHANGE: usize = 10;
/// Where most lines carry on an entry and have no stamp, a time past this many words is a stamp
/// only if the log starts with one.
const HEADING_WORDS: usize = 4;

/// What the command line and a CSV header say about the stamps.
#[derive(Clone, Default)]
pub struct Hints {
    pub time: Option<Key>,
    pub format: Option<TimeFormat>,
    pub header: Option<Header>,
}

impl Hints {
    pub fn bind(&mut self, header: &Header) -> Result<()> {
        self.header = Some(header.clone());
        self.time.as_mut().map_or(Ok(()), |key| key.bind(header))
    }

    /// The fields of `record` in which a stamp may be.
    fn fields(&self, record: &[u8]) -> Vec<Field> {
        let named = |(name, _): (&[u8], &[u8])| {
            str::from_utf8(name).ok().filter(|name| field::rank(name).is_some()).map(String::from)
        };
        let (mut fields, is_text): (Vec<_>, _) = match (&self.time, &self.header) {
            (Some(key), _) => return vec![Field::Given(key.clone())],
            (None, Some(header)) => (columns(header), false),
            _ if json::members(record).next().is_some() => {
                (json::members(record).filter_map(named).map(Field::Member).collect(), false)
            }
            _ => (field::pairs(record).filter_map(named).map(Field::Pair).collect(), true),
        };
        fields.extend((is_text || self.format.is_some()).then_some(Field::Whole));
        fields
    }
}

/// The columns that are named as a stamp is, and the first.
fn columns(header: &Header) -> Vec<Field> {
    let key = |index| Key::Column { index, dialect: Box::new(header.dialect().clone()) };
    let names = header.names();
    let is_time = |index: usize| names.get(index).is_some_and(|it| it.eq_ignore_ascii_case("time"));
    let column = |(index, name): (usize, &String)| {
        let has_time_next = name.eq_ignore_ascii_case("date") && is_time(index + 1);
        let (first, last) = (key(index), key(index + usize::from(has_time_next)));
        let is_likely = index == 0 || field::rank(name).is_some();
        is_likely.then(|| Field::Columns { name: name.clone(), first, last })
    };
    names.iter().enumerate().filter_map(column).collect()
}

pub struct Survey {
    pub hints: Hints,
    styles: Vec<Style>,
    tallies: Vec<Tally>,
    pub records: usize,
    /// The records that are not the indented rest of an entry.
    entries: usize,
}

/// The records whose first or last time has one layout.
pub struct Tally {
    pub layout: StampLayout,
    pub count: usize,
    /// A time in single quotes is data, as in SQL, unless most records have it.
    pub is_quoted: bool,
    starts_log: bool,
    /// The records in which no other time comes first.
    firsts: usize,
}

impl Survey {
    /// With `takes_any_number`, what `--time` points at may be a small number of seconds.
    pub fn new(hints: &Hints, takes_any_number: bool) -> Survey {
        let number = (takes_any_number && hints.time.is_some()).then_some(Style::ChosenEpoch);
        let styles = match &hints.format {
            Some(format) => vec![Style::Format(format.clone())],
            None => Style::known().chain(number).collect(),
        };
        Survey { hints: hints.clone(), styles, tallies: Vec::new(), records: 0, entries: 0 }
    }

    /// Returns whether a stamp leads `record`.
    pub fn add(&mut self, record: &[u8]) -> bool {
        let (mut has_time, mut is_led) = (false, false);
        for mut field in self.hints.fields(record) {
            let text = field.within(record);
            for (style, place, time, is_first) in readings(&self.styles, &text) {
                let is_quoted = text[..time.start].ends_with(b"'");
                if is_quoted && matches!(place, Place::First | Place::BeforeWords(_)) {
                    continue;
                }
                let known = self.tallies.iter().position(|Tally { layout, .. }| {
                    (&layout.field, layout.place, &layout.style) == (&field, place, style)
                });
                let index = known.unwrap_or_else(|| {
                    let layout = StampLayout { field: field.clone(), place, style: style.clone() };
                    let starts_log = self.entries == 0;
                    self.tallies.push(Tally { layout, count: 0, is_quoted, starts_log, firsts: 0 });
                    self.tallies.len() - 1
                });
                self.tallies[index].count += 1;
                self.tallies[index].firsts += usize::from(is_first);
                has_time = true;
                is_led |= field == Field::Whole && place == Place::Leading && !is_quoted;
            }
        }
        self.records += 1;
        self.entries += usize::from(has_time || !is_indented(record));
        is_led
    }

    /// Of the places that qualify, a named field comes first, and then the one that most records have.
    pub fn chosen(&self) -> Option<&Tally> {
        let qualified = self.tallies.iter().filter(|tally| self.qualifies(tally));
        qualified.min_by_key(|Tally { layout, count, is_quoted, .. }| {
            let rank = layout.field.name().and_then(field::rank);
            // A few stray times must not loosen a place that is fixed.
            let weight = match layout.place {
                Place::First => (count * 9).saturating_sub(30),
                Place::BeforeWords(_) => count * 10 - 5,
                _ => count * 10,
            };
            (rank.is_none(), *is_quoted, Reverse(weight), layout.style == Style::TimeOfDay, rank)
        })
    }

    pub fn is_in_most(&self, tally: &Tally) -> bool {
        tally.count * 2 > self.entries
    }

    /// Given a run of records that a log's layout did not fit: whether the log has a new one.
    pub fn shows_change(&self) -> bool {
        self.chosen().is_some_and(|Tally { layout, count, is_quoted, .. }| {
            let leads = layout.place == Place::Leading;
            !is_quoted && *count >= if leads { LEADING_FOR_CHANGE } else { OTHERS_FOR_CHANGE }
        })
    }

    /// Whether the chosen dates can be read with their numbers in another order.
    pub fn is_ambiguous(&self) -> bool {
        let Some(Tally { layout: chosen, count, .. }) = self.chosen() else { return false };
        let readings = self.tallies.iter().filter(|Tally { layout, count: other, .. }| {
            (&layout.field, layout.place, other) == (&chosen.field, chosen.place, count)
                && matches!(&layout.style, Style::Dated(date) if date.has_open_order())
        });
        readings.count() > 1
    }

    fn qualifies(&self, tally: &Tally) -> bool {
        let is_common = tally.count * 10 > self.entries;
        let is_named = tally.layout.field.name().and_then(field::rank).is_some();
        match tally.layout.place {
            // A time that usually follows another is part of the message.
            Place::BeforeWords(_) if tally.firsts * 2 <= tally.count => false,
            // One record to spare lets a short table have a header.
            Place::BeforeWords(_) => tally.count >= 3 && (tally.count + 1) * 10 >= self.entries * 9,
            Place::First => tally.count >= 2 && tally.count * 10 >= self.entries * 9,
            _ if self.is_in_most(tally) => true,
            _ if tally.is_quoted => false,
            _ if is_named => is_common,
            Place::Leading => tally.starts_log || is_common || tally.count >= 2,
            Place::AfterWords(words) if words > HEADING_WORDS => {
                tally.starts_log && is_common && tally.count >= 3
            }
            _ => tally.starts_log && tally.count >= 2 || is_common && tally.count >= 3,
        }
    }
}

/// Each style and place that the first or the last time in `text` has, and whether it is the first.
fn readings<'a>(styles: &'a [Style], text: &[u8]) -> Vec<(&'a Style, Place, Written, bool)> {
    let firsts = next_time(styles, text, 0).unwrap_or_default();
    let Some(&(_, Written { start, .. })) = firsts.first() else { return Vec::new() };
    let place = Place::after(&text[..start]);
    let mut all: Vec<_> = firsts.iter().map(|&(style, time)| (style, place, time, true)).collect();
    if place != Place::Leading {
        all.extend(firsts.iter().map(|&(style, time)| (style, Place::First, time, true)));
        let tail = text.len().saturating_sub(TRAILING_REACH);
        let near_end = if start >= tail { Some(firsts) } else { next_time(styles, text, tail) };
        let last = successors(near_end, |times| next_time(styles, text, times[0].1.end)).last();
        for (style, time) in last.unwrap_or_default() {
            all.push((style, Place::before(&text[time.end..]), time, time.start == start));
        }
    }
    all
}

/// The first time in `text[from..]`, in each style that reads it.
fn next_time<'a>(
    styles: &'a [Style],
    text: &[u8],
    from: usize,
) -> Option<Vec<(&'a Style, Written)>> {
    let read = |style: &'a Style| Some((style, style.find_from(text, from)?));
    let mut times: Vec<_> = styles.iter().filter_map(read).collect();
    let earliest = times.iter().map(|(_, time)| time.start).min()?;
    times.retain(|(_, time)| time.start == earliest);
    // The 02 of `02 Jan 2027` is no number of seconds.
    if times.iter().any(|(style, _)| !matches!(style, Style::Epoch | Style::ChosenEpoch)) {
        times.retain(|(style, _)| **style != Style::ChosenEpoch);
    }
    Some(times)
}
