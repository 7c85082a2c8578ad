//! Finds one value in a JSON line, building nothing for the rest.
//!
//! The rest is only stepped over, by its quotes and brackets. A full parser takes three times as long.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::records::Framing;

/// `None` unless `spelled` is names with dots between. A leading dot, as in jq, is allowed.
pub fn path(spelled: &str) -> Option<&str> {
    let path = spelled.strip_prefix('.').unwrap_or(spelled);
    path.split('.').all(|name| !name.is_empty()).then_some(path)
}

/// The value at a dotted `path`, as it is written. `None` also if the line is not shaped like JSON.
pub fn value_at<'a>(line: &'a [u8], path: &str) -> Option<&'a str> {
    let mut cursor = Cursor(line);
    let written = cursor.find(path.as_bytes())?;
    str::from_utf8(written.filter(|_| cursor.0.trim_ascii().is_empty())?).ok()
}

/// The top-level names and values of an object, as written. It reads no further than it is asked to,
/// since a stamp is usually near the front.
#[inline]
pub fn members(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let (mut cursor, mut opener) = (Cursor(line), b'{');
    std::iter::from_fn(move || {
        cursor.eat(std::mem::replace(&mut opener, b',')).then_some(())?;
        let name;
        (name, cursor.0) = split_string(cursor.0.trim_ascii_start())?;
        cursor.eat(b':').then_some(())?;
        Some((name, cursor.value()?))
    })
}

/// The inside of the double-quoted string that `text` starts with, and what follows it.
#[inline(always)]
pub fn split_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut cursor = Cursor(Some(text).filter(|text| text.starts_with(b"\""))?);
    let (string, _) = cursor.string()?;
    Some((&string[1..string.len() - 1], cursor.0))
}

/// Whether the first line of `text` opens an array that goes on below it.
pub fn opens_an_array(text: &[u8]) -> bool {
    let mut lines =
        text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let first = lines
        .find_map(|line| Some(Framing::LINES.text(line).trim_ascii()).filter(|it| !it.is_empty()));
    first.is_some_and(|line| {
        line.starts_with(b"[")
            && serde_json::from_slice::<IgnoredAny>(line).is_err_and(|it| it.is_eof())
    })
}

/// A string without its quotes and escapes, nothing for null, and anything else as it is written.
pub fn text_of(value: &str) -> Option<Cow<'_, [u8]>> {
    match value.as_bytes() {
        b"null" => None,
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Some(inner.into()),
        [b'"', ..] => Some(serde_json::from_str::<String>(value).ok()?.into_bytes().into()),
        other => Some(other.into()),
    }
}

/// What is left of a line. Its methods return `None` where that is not shaped like JSON.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Steps over one value, and returns what lies at `path` within it, if anything. Of two, the last wins.
    fn find(&mut self, path: &[u8]) -> Option<Option<&'a [u8]>> {
        let close = match self.peek()? {
            _ if path.is_empty() => return self.value().map(Some),
            b'{' => b'}',
            b'[' => b']',
            _ => return self.value().map(|_| None),
        };
        self.0 = &self.0[1..];
        let (mut found, mut index) = (None, 0);
        while !self.eat(close) {
            (index == 0 || self.eat(b',')).then_some(())?;
            let below = if close == b'}' { self.member(path)? } else { below_index(path, index) };
            match below {
                Some(below) => found = self.find(below)?.or(found),
                None => drop(self.value()?),
            }
            index += 1;
        }
        Some(found)
    }

    /// Steps over a member's name, and returns the path below it if it is on the way. A name may
    /// itself hold dots, as in `{"user.id": 7}`.
    #[inline(always)]
    fn member<'p>(&mut self, path: &'p [u8]) -> Option<Option<&'p [u8]>> {
        (self.peek()? == b'"').then_some(())?;
        let (written, has_escapes) = self.string()?;
        self.eat(b':').then_some(())?;
        let unescaped = if has_escapes { text_of(str::from_utf8(written).ok()?) } else { None };
        let name = unescaped.as_deref().unwrap_or(&written[1..written.len() - 1]);
        Some(match path.split_at_checked(name.len()) {
            Some((start, below @ [] | [b'.', below @ ..])) if start.iter().eq(name) => Some(below),
            _ => None,
        })
    }

    /// Steps over one value, and returns it.
    #[inline(always)]
    fn value(&mut self) -> Option<&'a [u8]> {
        let (first, start) = (self.peek()?, self.0);
        match first {
            b'"' => drop(self.string()?),
            b'{' | b'[' => self.nested()?,
            _ => {
                let is_end = |byte: &u8| matches!(byte, b',' | b'}' | b']' | b'"' | 0..=b' ');
                self.0 = &start[start.iter().position(is_end).unwrap_or(start.len())..];
            }
        }
        Some(&start[..start.len() - self.0.len()]).filter(|value| !value.is_empty())
    }

    fn nested(&mut self) -> Option<()> {
        let mut depth = 0usize;
        loop {
            match self.0.first()? {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.0 = &self.0[1..];
            if depth == 0 {
                return Some(());
            }
        }
    }

    /// Steps over the string that starts here. Returns it with its quotes, and whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<(&'a [u8], bool)> {
        let (mut end, mut has_escapes) = (1, false);
        loop {
            end += quote_or_backslash(self.0.get(end..)?)?;
            if self.0[end] == b'"' {
                return Some((self.0.split_off(..=end)?, has_escapes));
            }
            (end, has_escapes) = (end + 2, true);
        }
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        self.0 = self.0.trim_ascii_start();
        self.0.first().copied()
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        self.peek() == Some(byte) && self.0.split_off_first().is_some()
    }
}

fn below_index(path: &[u8], index: usize) -> Option<&[u8]> {
    let mut parts = path.splitn(2, |&byte| byte == b'.');
    let wanted: usize = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
    (wanted == index).then(|| parts.next().unwrap_or_default())
}

/// Most strings are short, so their first 16 bytes are searched as one number, with no call.
#[inline(always)]
fn quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 255;
    if let Some(start) = text.first_chunk() {
        // The lowest byte that is zero is the lowest to get its top bit set.
        let zeros = |word: u128| word.wrapping_sub(ONES) & !word & (ONES << 7);
        let places_of = |byte: u8| zeros(u128::from_le_bytes(*start) ^ (ONES * u128::from(byte)));
        if let found @ 1.. = places_of(b'"') | places_of(b'\\') {
            return Some(found.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr2(b'"', b'\\', text)
}
