//! How one CSV file is written, and how its rows are split into fields.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use memchr::{memchr_iter, memchr2};

use super::shape::{Separator, is_quoted_between_tabs};

#[derive(Clone, Debug)]
pub struct Dialect {
    separator: Separator,
    /// In a file whose lines end in CRLF, so do the line breaks inside its fields.
    has_crlf: bool,
    /// Shared by clones: its tables take a while to build, and `Reader::clone` does not copy them all.
    parser: Arc<Mutex<Reader>>,
}

impl Dialect {
    pub(super) fn new(separator: Separator, has_crlf: bool) -> Dialect {
        // Rows come without their ending, so a CR that is left in one is data.
        let parser = ReaderBuilder::new()
            .delimiter(separator.byte)
            .terminator(Terminator::Any(b'\n'))
            .build();
        Dialect { separator, has_crlf, parser: Arc::new(Mutex::new(parser)) }
    }

    pub fn separator(&self) -> u8 {
        self.separator.byte
    }

    pub(super) fn separator_with_padding(&self) -> Separator {
        self.separator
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
        let (written, _) = self.split_first(row);
        Some(self.unquote(written))
    }

    /// The first field as it is written, and what follows its separator.
    #[inline]
    fn split_first<'a>(&self, row: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        let end = match row {
            [b'"', ..] if self.separator.byte != b'\t' => self.end_of_quoted(row),
            _ => memchr::memchr(self.separator.byte, row),
        };
        let Some(end) = end else { return (row, None) };
        let mut rest = &row[end + 1..];
        while self.separator.is_padded
            && let [b' ', after @ ..] = rest
        {
            rest = after;
        }
        (&row[..end], Some(rest))
    }

    /// Where the separator after a quoted field is, unless the field is the last.
    fn end_of_quoted(&self, row: &[u8]) -> Option<usize> {
        let closing = 1 + memchr::memchr(b'"', &row[1..])?;
        if *row.get(closing + 1)? == self.separator.byte {
            return Some(closing + 1);
        }
        let mut parser = self.fresh_parser();
        let (mut discarded, mut end) = ([0; 64], 0);
        loop {
            let (result, read, _) = parser.read_field(&row[end..], &mut discarded);
            end += read;
            match result {
                ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { .. } => return Some(end - 1),
                ReadFieldResult::InputEmpty | ReadFieldResult::End => return None,
            }
        }
    }

    #[inline]
    fn unquote<'a>(&self, written: &'a [u8]) -> Cow<'a, [u8]> {
        match written {
            [b'"', inner @ .., b'"'] if memchr2(b'"', b'\r', inner).is_none() => inner.into(),
            [b'"', ..]
                if self.separator.byte != b'\t'
                    || is_quoted_between_tabs(written) == Some(true) =>
            {
                self.unescape(written).into()
            }
            _ => written.into(),
        }
    }

    fn unescape(&self, written: &[u8]) -> Vec<u8> {
        let mut parser = self.fresh_parser();
        let mut value = vec![0; written.len()];
        let (_, _, length) = parser.read_field(written, &mut value);
        value.truncate(length);
        if self.has_crlf { without_cr_before_lf(&value) } else { value }
    }

    fn fresh_parser(&self) -> MutexGuard<'_, Reader> {
        let mut parser = self.parser.lock().unwrap_or_else(PoisonError::into_inner);
        parser.reset();
        parser
    }
}

fn without_cr_before_lf(value: &[u8]) -> Vec<u8> {
    let (mut kept, mut start) = (Vec::with_capacity(value.len()), 0);
    for at in memchr_iter(b'\r', value).filter(|&at| value.get(at + 1) == Some(&b'\n')) {
        kept.extend(&value[start..at]);
        start = at + 1;
    }
    kept.extend(&value[start..]);
    kept
}
