//! The part of a record that picks its bucket.

use std::borrow::Cow;

use memchr::memmem::Finder;

use super::json;
use super::pattern::Pattern;
use crate::record::records::{Framing, Records};

#[derive(Clone, Debug)]
pub enum Key {
    /// Counted from 0. With no delimiter, runs of blanks divide the fields.
    Field {
        index: usize,
        delimiter: Option<Box<Finder<'static>>>,
    },
    Regex(Box<Pattern>),
    Json(String),
    Host,
}

impl Key {
    /// `None` if the record has no key, or an empty one.
    #[inline(always)]
    pub fn of<'a>(&mut self, record: Records<'a>) -> Option<Cow<'a, [u8]>> {
        // Records that are not lines can still end in a newline, or start with a byte-order mark.
        let is_line = record.framing == Framing::LINES;
        let text = Framing::LINES.text(if is_line { record.bytes() } else { record.text() });
        let key = match self {
            Key::Field { index, delimiter: None } => between_blanks(text, *index)?.into(),
            Key::Field { index, delimiter: Some(finder) } => {
                delimited(text, finder, *index)?.into()
            }
            Key::Regex(pattern) => pattern.extract(text)?.into(),
            Key::Json(path) => json::value_at(text, path)?,
            Key::Host => host(text)?,
        };
        Some(key).filter(|key| !key.is_empty())
    }
}

#[inline]
fn between_blanks(mut text: &[u8], mut index: usize) -> Option<&[u8]> {
    loop {
        text = &text[text.iter().position(|byte| !matches!(byte, b' ' | b'\t'))?..];
        let (field, rest) = text.split_at(memchr::memchr2(b' ', b'\t', text).unwrap_or(text.len()));
        if index == 0 {
            return Some(field);
        }
        (text, index) = (rest, index - 1);
    }
}

fn delimited<'a>(mut text: &'a [u8], delimiter: &Finder, index: usize) -> Option<&'a [u8]> {
    for _ in 0..index {
        text = &text[delimiter.find(text)? + delimiter.needle().len()..];
    }
    Some(&text[..delimiter.find(text).unwrap_or(text.len())])
}

/// Without user, port or trailing dot, in lower case.
fn host(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    let rest = memchr::memchr_iter(b':', text).find_map(|at| text[at..].strip_prefix(b"://"))?;
    let ends_authority = |byte: &u8| *byte <= b' ' || b"/?#\"<>\\".contains(byte);
    let authority = rest.split(ends_authority).next()?;
    let address = authority.rsplit(|&byte| byte == b'@').next()?;
    let host = match address {
        [b'[', ..] => address.split_inclusive(|&byte| byte == b']').next()?,
        _ => address.split(|byte| byte.is_ascii_punctuation() && !b".-_%".contains(byte)).next()?,
    };
    let host = host.strip_suffix(b".").unwrap_or(host);
    Some(match str::from_utf8(host) {
        Ok(name) if name.chars().any(char::is_uppercase) => name.to_lowercase().into_bytes().into(),
        Ok(_) => host.into(),
        Err(_) => host.to_ascii_lowercase().into(),
    })
}
