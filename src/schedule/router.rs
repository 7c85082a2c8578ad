//! From a record to its key, or its cost.

use std::borrow::Cow;

use anyhow::Result;

use crate::record::{Framing, Header, Key, Records, tokens_in};

pub struct Router {
    key: Key,
    /// The key of an event is in its first line, but that of a CSV row may be in any.
    reads_first_line: bool,
    /// Whether any record has had a key, and whether any has had none.
    pub any_found: bool,
    pub any_missing: bool,
}

impl Router {
    pub fn new(key: Key) -> Router {
        Router { key, reads_first_line: true, any_found: false, any_missing: false }
    }

    pub fn bind(&mut self, header: &Header) -> Result<()> {
        self.reads_first_line = false;
        self.key.bind(header)
    }

    /// The key of the first of `records`.
    #[inline(always)]
    pub fn key_of<'a>(&mut self, mut records: Records<'a>) -> Option<Cow<'a, [u8]>> {
        if records.framing == Framing::Grouped && self.reads_first_line {
            records = Records::counted(records.bytes(), Framing::LINES);
        }
        let first = if records.cost.records == 1 { records } else { records.records().next()? };
        let key = self.key.of(first);
        *(if key.is_some() { &mut self.any_found } else { &mut self.any_missing }) = true;
        key
    }

    /// The tokens that one record costs, if this is the router of `--cost`. A blank line costs none.
    #[inline(always)]
    pub fn tokens_of(&mut self, record: Records) -> Option<u64> {
        match self.key_of(record) {
            Some(text) if !text.trim_ascii().is_empty() => tokens_in(&text),
            _ => record.text().trim_ascii().is_empty().then_some(0),
        }
    }
}
