//! The part of a record that `--key` or `--time` points at.

use std::borrow::Cow;

use anyhow::Result;
use memchr::memmem::Finder;

use super::csv::{Dialect, Header};
use super::pattern::Pattern;
use super::records::{Framing, Records};
use super::{fields, json};

#[derive(Clone, Debug)]
pub enum Key {
    /// Counted from 0. With no delimiter, runs of blanks divide the fields.
    Field {
        index: usize,
        delimiter: Option<Box<Finder<'static>>>,
    },
    /// A CSV column's name or number, until `bind` finds it in the header.
    ColumnName(String),
    Column {
        index: usize,
        dialect: Box<Dialect>,
    },
    Regex(Box<Pattern>),
    Json(String),
    Host,
    /// The host in a CSV row, where a URL ends with its field.
    HostInRow(Box<Dialect>),
}

impl Key {
    /// Fits the key to CSV input. A column that is not there is a usage error.
    pub fn bind(&mut self, header: &Header) -> Result<()> {
        let dialect = Box::new(header.dialect().clone());
        match self {
            Key::ColumnName(name) => *self = Key::Column { index: header.column(name)?, dialect },
            Key::Host => *self = Key::HostInRow(dialect),
            _ => {}
        }
        Ok(())
    }

    /// `None` if the record has no key, or an empty one.
    #[inline(always)]
    pub fn of<'a>(&mut self, record: Records<'a>) -> Option<Cow<'a, [u8]>> {
        // Records that are not lines can still end in a newline, or start with a byte-order mark.
        let is_line = record.framing == Framing::LINES;
        self.find(Framing::LINES.text(if is_line { record.bytes() } else { record.text() }))
    }

    /// Like `of`, for text that has no line ending.
    #[inline(always)]
    pub fn find<'a>(&mut self, text: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let key = match self {
            Key::Field { index, delimiter: None } => fields::between_blanks(text, *index)?.into(),
            Key::Field { index, delimiter: Some(finder) } => {
                fields::delimited(text, finder, *index)?.into()
            }
            Key::ColumnName(_) => return None,
            Key::Column { index, dialect } => dialect.field(text, *index)?,
            Key::Regex(pattern) => pattern.extract(text)?.into(),
            Key::Json(path) => json::text_of(json::value_at(text, path)?)?,
            Key::Host => host(text)?,
            Key::HostInRow(dialect) => host_in_row(text, dialect)?,
        };
        if key.is_empty() { None } else { Some(key) }
    }
}

fn host_in_row<'a>(row: &'a [u8], dialect: &Dialect) -> Option<Cow<'a, [u8]>> {
    dialect.fields(row).find_map(|field| match field {
        Cow::Borrowed(field) => host(field),
        Cow::Owned(field) => Some(host(&field)?.into_owned().into()),
    })
}

/// The host of the first URL: without user, port or trailing dot, and in lower case.
fn host(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    let rest = memchr::memchr_iter(b':', text).find_map(|at| text[at..].strip_prefix(b"://"))?;
    let ends_authority =
        |&byte: &u8| matches!(byte, 0..=b' ' | b'/' | b'?' | b'#' | b'"' | b'<' | b'>' | b'\\');
    let ends_name =
        |&byte: &u8| byte.is_ascii_punctuation() && !matches!(byte, b'.' | b'-' | b'_' | b'%');
    let authority = rest.split(ends_authority).next()?;
    let address = authority.rsplit(|&byte| byte == b'@').next()?;
    let host = match address {
        [b'[', ..] => address.split_inclusive(|&byte| byte == b']').next()?,
        _ => address.split(ends_name).next()?,
    };
    let host = host.strip_suffix(b".").unwrap_or(host);
    if host.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return Some(host.into());
    }
    Some(match str::from_utf8(host) {
        Ok(name) => name.to_lowercase().into_bytes().into(),
        Err(_) => host.to_ascii_lowercase().into(),
    })
}
