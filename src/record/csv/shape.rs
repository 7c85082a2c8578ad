//! Checks the shape of a CSV row: where it ends, how many fields it has, and that its quotes close.
//!
//! CSV libraries make some sense of any input, so they take the rows after an unclosed quote for one
//! long field. This check refuses them. It copies nothing, because every row goes through it.

use memchr::{memchr_iter, memchr2};

use super::dialect::Dialect;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The separators that are recognised without `--delimiter`. In a tie the last wins, since a comma
/// is the likeliest to be part of a name.
const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Row {
        /// With the line ending.
        length: usize,
        fields: usize,
        /// The line breaks inside its quoted fields.
        breaks: u64,
    },
    OpenQuote,
    TextAfterQuote,
}

/// How far a row has been checked, so that one that arrives in parts is still read only once.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShapeCheck {
    checked: usize,
    separators: usize,
    breaks: u64,
    is_in_quotes: bool,
}

impl ShapeCheck {
    /// `lines` starts with the row, and ends at the end of a line or of the file.
    #[inline]
    pub fn advance(&mut self, lines: &[u8], dialect: &Dialect, is_file_end: bool) -> Shape {
        loop {
            let rest = &lines[self.checked..];
            let found = memchr2(b'"', b'\n', rest);
            let (before, after) = rest.split_at(found.unwrap_or(rest.len()));
            let at = self.checked + before.len();
            self.checked = lines.len().min(at + 1);
            if self.is_in_quotes {
                match *after {
                    [] => return Shape::OpenQuote,
                    [b'\n', ..] => self.breaks += 1,
                    [_, b'"', ..] => self.checked += 1,
                    [_] | [_, b'\r'] | [_, b'\n', ..] | [_, b'\r', b'\n', ..] => {
                        self.is_in_quotes = false;
                    }
                    [_, next, ..] if next == dialect.separator => self.is_in_quotes = false,
                    _ => return Shape::TextAfterQuote,
                }
                continue;
            }
            self.separators += memchr_iter(dialect.separator, before).count();
            if !after.starts_with(b"\"") {
                let fields = self.separators + 1;
                return Shape::Row { length: self.checked, fields, breaks: self.breaks };
            }
            // A quote in the middle of a field, as in `5" disk`, is only a character.
            let last = lines[..at].iter().rfind(|&&byte| !(dialect.is_padded && byte == b' '));
            let starts_field =
                at == 0 || last == Some(&dialect.separator) || &lines[..at] == BYTE_ORDER_MARK;
            self.is_in_quotes = match dialect.separator {
                b'\t' if starts_field => match is_quoted_between_tabs(after) {
                    None if !is_file_end => {
                        self.checked = at;
                        return Shape::OpenQuote;
                    }
                    is_quoted => is_quoted == Some(true),
                },
                _ => starts_field,
            };
        }
    }
}

/// Whether the quote that `text` starts with is around a whole field that holds no tab. Many programs
/// write tabs with no quoting at all, so any other is only a character. `None` if `text` ends first.
pub fn is_quoted_between_tabs(text: &[u8]) -> Option<bool> {
    let mut rest = &text[1..];
    loop {
        match rest[memchr2(b'"', b'\t', rest)?..] {
            [b'"', b'"', ref after @ ..] => rest = after,
            [b'"'] | [b'"', b'\t' | b'\n', ..] | [b'"', b'\r'] | [b'"', b'\r', b'\n', ..] => {
                return Some(true);
            }
            _ => return Some(false),
        }
    }
}

/// The comma, semicolon or tab that the first `rows` of `lines` have most of, outside quotes.
pub fn likeliest_separator(lines: &[u8], mut rows: usize) -> Option<u8> {
    let (mut counts, mut is_in_quotes) = ([0u64; SEPARATORS.len()], false);
    for &byte in lines {
        match byte {
            b'"' => is_in_quotes = !is_in_quotes,
            _ if is_in_quotes => {}
            b'\n' if rows == 1 => break,
            b'\n' => rows -= 1,
            _ => {
                for (count, separator) in counts.iter_mut().zip(SEPARATORS) {
                    *count += u64::from(byte == separator);
                }
            }
        }
    }
    let (count, separator) = counts.into_iter().zip(SEPARATORS).max_by_key(|&(count, _)| count)?;
    (count > 0).then_some(separator)
}
