//! How one log writes its stamps, and where in its records they stand.

use std::borrow::Cow;
use std::fmt;
use std::iter::successors;

use super::field::Field;
use super::style::Style;
use super::written::{Written, leads, offset};

/// A stamp that leads its line shows itself within this many bytes, colour codes included.
const LEADING_REACH: usize = 64;
/// A stamp that is placed from the end of its line is within this many bytes of it.
pub const TRAILING_REACH: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct StampLayout {
    pub field: Field,
    pub place: Place,
    pub style: Style,
}

/// Where in its field a stamp stands. A time in any other place is part of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Leading,
    /// Behind a `[`, as in an access log, where the words before it vary in number.
    Bracketed,
    AfterWords(usize),
    /// The last time in the field, for a log that writes its message first.
    BeforeWords(usize),
    /// The first time in the field, for a log that has one in every record but in no fixed place.
    First,
}

impl Place {
    /// The place of a stamp that follows `before`. What is in brackets counts as one word.
    #[inline]
    pub fn after(before: &[u8]) -> Place {
        if !before.first().is_some_and(u8::is_ascii_alphanumeric) && leads(before) {
            return Place::Leading;
        } else if before.ends_with(b"[") {
            return Place::Bracketed;
        }
        let (mut words, mut is_in_brackets) = (0, false);
        for pair in before.windows(2) {
            is_in_brackets = pair[0] == b'[' || is_in_brackets && pair[0] != b']';
            let ends_word = !pair[0].is_ascii_whitespace() && pair[1].is_ascii_whitespace();
            words += usize::from(ends_word && !is_in_brackets);
        }
        Place::AfterWords(words)
    }

    /// The place of a stamp that `after` follows.
    pub fn before(after: &[u8]) -> Place {
        let starts_word =
            |pair: &&[u8]| pair[0].is_ascii_whitespace() && !pair[1].is_ascii_whitespace();
        Place::BeforeWords(after.windows(2).filter(starts_word).count())
    }
}

impl StampLayout {
    /// The stamp's bounds are in `record`. They are empty if it is written there with escapes.
    #[inline]
    pub fn find(&mut self, record: &[u8]) -> Option<Written> {
        let text = self.field.within(record);
        let stamp = if let Place::BeforeWords(_) = self.place {
            let near_end = self.style.find_from(&text, text.len().saturating_sub(TRAILING_REACH));
            let last = successors(near_end, |time| self.style.find_from(&text, time.end)).last();
            last.filter(|time| self.place == Place::before(&text[time.end..]))?
        } else {
            let reach = if self.place == Place::Leading { LEADING_REACH } else { usize::MAX };
            self.style.find(&text, reach).filter(|time| {
                self.place == Place::First || self.place == Place::after(&text[..time.start])
            })?
        };
        let Cow::Borrowed(text) = text else { return Some(Written { start: 0, end: 0, ..stamp }) };
        Some(stamp.shifted(offset(record, text)))
    }
}

impl fmt::Display for StampLayout {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = crate::text::printable(self.field.name().unwrap_or_default().as_bytes());
        match (&self.field, self.place) {
            (Field::Member(_), _) => write!(out, "in the JSON member `{name}`"),
            (Field::Pair(_), _) => write!(out, "in the value of `{name}=`"),
            (Field::Columns { .. }, _) => write!(out, "in the column `{name}`"),
            (Field::Given(_), _) => write!(out, "in what --time points at"),
            (_, Place::Leading) => write!(out, "at the start of the record"),
            (_, Place::Bracketed) => write!(out, "in brackets"),
            (_, Place::AfterWords(words)) => write!(out, "from word {} of the record", words + 1),
            (_, Place::BeforeWords(_)) => write!(out, "the last time in the record"),
            (_, Place::First) => write!(out, "the first time in the record"),
        }
    }
}
