//! The formats that records come in, and the numbered fields of plain lines.
//!
//! The fields of the other formats are read in `csv` and `json`, for keys and placeholders alike.

use memchr::memmem::Finder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Lines,
    NulEnded,
    Chunks,
    Csv,
    JsonLines,
}

/// The field at `index`, from 0, where runs of blanks divide the fields.
#[inline]
pub fn between_blanks(mut text: &[u8], mut index: usize) -> Option<&[u8]> {
    loop {
        text = &text[text.iter().position(|byte| !matches!(byte, b' ' | b'\t'))?..];
        let (field, rest) = text.split_at(memchr::memchr2(b' ', b'\t', text).unwrap_or(text.len()));
        if index == 0 {
            return Some(field);
        }
        (text, index) = (rest, index - 1);
    }
}

/// The field at `index`, from 0, where each `delimiter` divides two fields.
#[inline]
pub fn delimited<'a>(mut text: &'a [u8], delimiter: &Finder, index: usize) -> Option<&'a [u8]> {
    for _ in 0..index {
        text = &text[delimiter.find(text)? + delimiter.needle().len()..];
    }
    Some(&text[..delimiter.find(text).unwrap_or(text.len())])
}
