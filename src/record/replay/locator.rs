//! Where in a record its stamp is looked for, which `--time` may say.

use std::borrow::Cow;

use anyhow::Result;

use crate::record::csv::Header;
use crate::record::key::Key;
use crate::record::stamp::{Scope, Survey};
use crate::text;

pub struct Locator {
    key: Option<Key>,
    csv_separator: Option<u8>,
}

impl Locator {
    pub fn new(key: Option<Key>) -> Locator {
        Locator { key, csv_separator: None }
    }

    pub fn bind(&mut self, header: &Header) -> Result<()> {
        self.csv_separator = Some(header.dialect().separator());
        self.key.as_mut().map_or(Ok(()), |key| key.bind(header))
    }

    pub fn scope(&self) -> Scope {
        if self.key.is_some() { Scope::Field } else { Scope::Record }
    }

    /// The `--time` that points at the first value in `record` that looks like an epoch.
    pub fn key_of_epoch(&self, record: &[u8]) -> Option<String> {
        let key = member_with_epoch(record)
            .or_else(|| field_with_epoch(record, self.csv_separator))
            .or_else(|| pattern_with_epoch(record))?;
        Some(text::shell_word(key.as_bytes()))
    }

    #[inline]
    pub fn within<'a>(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let runs_on = matches!(self.key, Some(Key::Field { delimiter: None, .. }));
        match self.key.as_mut().map(|key| key.find(text)) {
            None if self.csv_separator == Some(b',') => without_last_number(text).into(),
            None => text.into(),
            // A stamp with blanks in it starts in the field that was named, and goes on.
            Some(Some(Cow::Borrowed(field))) if runs_on => {
                text[field.as_ptr().addr() - text.as_ptr().addr()..].into()
            }
            Some(field) => field.unwrap_or_default(),
        }
    }
}

/// In a row that ends `06:24:42,200`, the 200 is a column, though in a log it would be milliseconds.
fn without_last_number(row: &[u8]) -> &[u8] {
    let digits = row.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    row[..row.len() - digits].strip_suffix(b",").unwrap_or(row)
}

fn is_epoch(value: &[u8]) -> bool {
    Survey::new(None, Scope::Record).add(value)
}

fn member_with_epoch(record: &[u8]) -> Option<String> {
    let members: serde_json::Map<_, _> = serde_json::from_slice(record).ok()?;
    let (name, _) = members.iter().find(|(_, value)| is_epoch(value.to_string().as_bytes()))?;
    Some(format!("json:{name}"))
}

fn field_with_epoch(record: &[u8], csv_separator: Option<u8>) -> Option<String> {
    let divides = |byte: &u8| csv_separator.map_or(byte.is_ascii_whitespace(), |at| at == *byte);
    let mut fields =
        record.split(divides).filter(|field| csv_separator.is_some() || !field.is_empty());
    fields.position(is_epoch).map(|index| format!("field:{}", index + 1))
}

/// Finds the epoch by the word before it, as in `ts=1798871010`.
fn pattern_with_epoch(record: &[u8]) -> Option<String> {
    let labelled = regex::bytes::Regex::new(r"(?-u)([A-Za-z_]+[[:punct:]]+)([0-9]{10,})").ok()?;
    let found = labelled.captures_iter(record).find(|found| is_epoch(&found[2]))?;
    Some(format!("regex:{}([0-9.]+)", regex::escape(&String::from_utf8_lossy(&found[1]))))
}
