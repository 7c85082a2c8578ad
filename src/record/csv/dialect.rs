//! How one CSV file is written, and how its rows are split into fields.
//!
//! Rows have passed a `ShapeCheck`, so each quoted field is known to close.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

use super::shape::is_quoted_between_tabs;

#[derive(Clone, Debug)]
pub struct Dialect {
    pub separator: u8,
    /// Spaces after a separator belong to it, as in a file that was typed as `id, name`.
    pub(super) is_padded: bool,
    /// In a file whose lines end in CRLF, so do the line breaks inside its fields.
    has_crlf: bool,
}

impl Dialect {
    /// For a file whose header is not known yet.
    pub(super) fn bare(separator: u8) -> Dialect {
        Dialect { separator, is_padded: false, has_crlf: false }
    }

    pub(super) fn of_header(line: &[u8], separator: u8) -> Dialect {
        let mut later = line.split(|&byte| byte == separator).skip(1).peekable();
        let is_padded = later.peek().is_some() && later.all(|name| name.starts_with(b" "));
        Dialect { separator, is_padded, has_crlf: line.ends_with(b"\r\n") }
    }

    /// The values in a row that has no line ending.
    pub fn fields<'a>(&self, row: &'a [u8]) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let mut rest = Some(row);
        std::iter::from_fn(move || {
            let written;
            (written, rest) = self.split_first(rest?);
            Some(self.unquote(written))
        })
    }

    /// The value in one column, counted from 0.
    #[inline]
    pub fn field<'a>(&self, mut row: &'a [u8], column: usize) -> Option<Cow<'a, [u8]>> {
        for _ in 0..column {
            row = self.split_first(row).1?;
        }
        Some(self.unquote(self.split_first(row).0))
    }

    /// The first field as it is written, and what follows its separator.
    #[inline]
    fn split_first<'a>(&self, row: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        let end = match row {
            [b'"', ..] if self.separator != b'\t' => closing_quote(row)
                .and_then(|quote| (quote + 1..row.len()).find(|&at| row[at] == self.separator)),
            _ => memchr(self.separator, row),
        };
        let Some(end) = end else { return (row, None) };
        let mut rest = &row[end + 1..];
        while self.is_padded
            && let [b' ', after @ ..] = rest
        {
            rest = after;
        }
        (&row[..end], Some(rest))
    }

    #[inline]
    fn unquote<'a>(&self, written: &'a [u8]) -> Cow<'a, [u8]> {
        let [b'"', inner @ .., b'"'] = written else { return written.into() };
        if memchr2(b'"', b'\r', inner).is_none() {
            inner.into()
        } else if self.separator != b'\t' || is_quoted_between_tabs(written) == Some(true) {
            self.unescape(inner).into()
        } else {
            written.into()
        }
    }

    fn unescape(&self, mut rest: &[u8]) -> Vec<u8> {
        let mut value = Vec::with_capacity(rest.len());
        while let [byte, after @ ..] = rest {
            let is_pair = rest.starts_with(b"\"\"") || self.has_crlf && rest.starts_with(b"\r\n");
            value.push(if is_pair { after[0] } else { *byte });
            rest = &after[usize::from(is_pair)..];
        }
        value
    }
}

/// The place of the quote that closes the one at the start of `text`.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
