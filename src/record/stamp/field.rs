//! The part of a record that holds its stamp: a JSON member, a logfmt value, a column, or all of it.

use std::borrow::Cow;

use super::written::offset;
use crate::record::json;
use crate::record::key::Key;

/// What logs call their stamp, the surest first. Letter case and signs, as in `@timestamp`, do not count.
const NAMES: &str = "timestamp ts time datetime t asctime eventtime logtime timelocal timeiso8601 \
    realtimetimestamp timeunixnano timemillis timegenerated starttime startutc date at";

/// How surely `name` is that of a stamp, where 0 is surest.
pub fn rank(name: &str) -> Option<usize> {
    let name = name.replace(|sign: char| !sign.is_ascii_alphanumeric(), "");
    NAMES.split(' ').position(|known| known.eq_ignore_ascii_case(&name))
}

#[derive(Clone, Debug)]
pub enum Field {
    Whole,
    /// At the top level of a JSON object.
    Member(String),
    /// `name=value`
    Pair(String),
    /// From the first CSV column to the last, since a date and its time may each have one.
    Columns {
        name: String,
        first: Key,
        last: Key,
    },
    /// What `--time` points at.
    Given(Key),
}

impl Field {
    /// Empty if the record has no such field.
    #[inline]
    pub fn within<'a>(&mut self, record: &'a [u8]) -> Cow<'a, [u8]> {
        let named = |name: &str, (found, value): (&[u8], &'a [u8])| {
            (found == name.as_bytes()).then_some(Cow::Borrowed(value))
        };
        let found = match self {
            Field::Whole => return record.into(),
            Field::Member(name) => json::members(record).find_map(|member| named(name, member)),
            Field::Pair(name) => pairs(record).find_map(|pair| named(name, pair)),
            Field::Columns { first, last, .. } => match (first.find(record), last.find(record)) {
                (Some(Cow::Borrowed(first)), Some(Cow::Borrowed(last))) => {
                    Some(record[offset(record, first)..offset(record, last) + last.len()].into())
                }
                (first, _) => first,
            },
            // A stamp with blanks in it starts in the field that was named, and goes on.
            Field::Given(key @ Key::Field { delimiter: None, .. }) => {
                key.find(record).map(|field| record[offset(record, &field)..].into())
            }
            Field::Given(key) => key.find(record),
        };
        found.unwrap_or(Cow::Borrowed(&record[..0]))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Field::Member(name) | Field::Pair(name) | Field::Columns { name, .. } => Some(name),
            Field::Whole | Field::Given(_) => None,
        }
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Field) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.name() == other.name()
    }
}

/// The names and values that a logfmt record starts with.
#[inline]
pub fn pairs(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (name, after) = rest.split_at(memchr::memchr2(b'=', b' ', rest)?);
        let value = after.strip_prefix(b"=")?;
        // Some programs leave a stamp with a blank in it unquoted, so a value runs to the next name.
        let up_to_next_name = || {
            let next = memchr::memchr(b'=', value).map(|sign| &value[..sign]);
            value.split_at(next.and_then(|it| memchr::memrchr(b' ', it)).unwrap_or(value.len()))
        };
        let (value, after) = json::split_string(value).unwrap_or_else(up_to_next_name);
        rest = after.trim_ascii_start();
        Some((name, value))
    })
}
