//! What a placeholder in COMMAND can stand for, and how that is read from a record.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::encoding::Value;
use super::unusable::{Fault, fail_if};
use crate::record::{Format, Header, Key, delimited, json};

/// A record's text, and its number in the input, from 1.
#[derive(Clone, Copy, Debug)]
pub struct Numbered<'a> {
    pub number: u64,
    pub text: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Record,
    BaseName,
    Directory,
    WithoutExtension,
    BaseNameWithoutExtension,
    Number,
    Column(usize),
    JsonPath(String),
}

impl Source {
    /// The sources that a record of any format has.
    pub fn built_in(name: &str) -> Option<Source> {
        match name {
            "" => Some(Source::Record),
            "/" => Some(Source::BaseName),
            "//" => Some(Source::Directory),
            "." => Some(Source::WithoutExtension),
            "/." => Some(Source::BaseNameWithoutExtension),
            "#" => Some(Source::Number),
            _ => None,
        }
    }

    pub fn of_key(key: &Key) -> Option<Source> {
        match key {
            Key::Column { index, .. } | Key::Field { index, delimiter: Some(_) } => {
                Some(Source::Column(*index))
            }
            Key::Json(path) => Some(Source::JsonPath(path.clone())),
            _ => None,
        }
    }

    pub fn is_field(&self) -> bool {
        matches!(self, Source::Column(_) | Source::JsonPath(_))
    }
}

/// How the records of this run are laid out.
#[derive(Clone, Debug)]
pub struct Layout {
    format: Format,
    /// Under `--csv`, once it has been read.
    header: Option<Header>,
    /// Each column's name in a JSON object. `None` if the header gives it none of its own.
    member_names: Vec<Option<String>>,
    /// What divides plain columns.
    delimiter: Option<Finder<'static>>,
}

impl Layout {
    pub fn new(format: Format, delimiter: Option<char>, header: Option<&Header>) -> Layout {
        let (names, mut seen) = (header.into_iter().flat_map(Header::names), HashSet::from([""]));
        let member_names = names.map(|name| seen.insert(name).then(|| name.clone())).collect();
        let delimiter = delimiter.map(|letter| Finder::new(&letter.to_string()).into_owned());
        Layout { format, header: header.cloned(), member_names, delimiter }
    }

    pub fn value<'a>(&self, source: &Source, record: Numbered<'a>) -> Result<Value<'a>, Fault> {
        let text = record.text;
        Ok(match source {
            Source::Record => Value::Text(text.into()),
            Source::BaseName => Value::Path(base_name(text)),
            Source::Directory => Value::Path(directory(text)),
            Source::WithoutExtension => Value::Path(without_extension(text)),
            Source::BaseNameWithoutExtension => Value::Path(without_extension(base_name(text))),
            Source::Number => Value::Json(record.number.to_string().into()),
            Source::Column(index) => {
                let cell = match (&self.header, &self.delimiter) {
                    (Some(header), _) => header.dialect().field(text, *index),
                    (None, Some(delimiter)) => delimited(text, delimiter, *index).map(Into::into),
                    (None, None) => None,
                };
                Value::Cell(
                    cell.ok_or("is missing: the line has too few columns; check --delimiter")?,
                )
            }
            Source::JsonPath(path) => {
                let fault = if text.trim_ascii_start().starts_with(b"[") {
                    "is missing: the line is an array; `jq -c '.[]'` gives each item a line"
                } else {
                    "is missing"
                };
                Value::Json(json::value_at(text, path).ok_or(fault)?.into())
            }
        })
    }

    /// What `:json` gives. The whole record is a CSV row's object, a JSON line's value, or a string.
    pub fn json(&self, source: &Source, record: Numbered) -> Result<String, Fault> {
        match (source, &self.header) {
            (Source::Record, Some(header)) => self.object(header, record.text),
            (Source::Record, None) if self.format == Format::JsonLines => {
                let value = serde_json::from_slice::<&RawValue>(record.text);
                value.map(|value| value.get().into()).map_err(|_| "is not JSON")
            }
            _ => self.value(source, record)?.json(),
        }
    }

    pub fn array(&self, source: &Source, records: &[Numbered]) -> Result<String, Fault> {
        let values = records.iter().map(|record| self.json(source, *record));
        Ok(format!("[{}]", values.collect::<Result<Vec<_>, _>>()?.join(",")))
    }

    /// The records as a job reads them. Lines keep their newline, so that `read` accepts them.
    pub fn stdin<'a>(&'a self, records: &[Numbered<'a>], is_batched: bool) -> Vec<Cow<'a, [u8]>> {
        let end: &[u8] = match self.format {
            Format::Lines | Format::Csv | Format::JsonLines => b"\n",
            Format::NulEnded if is_batched => b"\0",
            Format::NulEnded | Format::Chunks => b"",
        };
        let header = self.header.iter().map(Header::text);
        let texts = header.chain(records.iter().map(|record| record.text));
        texts.flat_map(|text| [text.into(), end.into()]).collect()
    }

    /// The one line that a worker reads, without its end.
    pub fn line<'a>(
        &self,
        records: &[Numbered<'a>],
        is_batched: bool,
    ) -> Result<Cow<'a, [u8]>, Fault> {
        if is_batched {
            return Ok(self.array(&Source::Record, records)?.into_bytes().into());
        } else if self.header.is_some() {
            return Ok(self.json(&Source::Record, records[0])?.into_bytes().into());
        }
        // Node and Java end a line at a CR too.
        fail_if(
            memchr::memchr2(b'\n', b'\r', records[0].text).is_some(),
            "has a line break, and a worker reads one line; --batch 1 sends it in a JSON array",
        )?;
        Ok(records[0].text.into())
    }

    /// A column with no name of its own goes by its number, and is left out where it is empty.
    fn object(&self, header: &Header, row: &[u8]) -> Result<String, Fault> {
        let mut members = Vec::new();
        for (index, (cell, name)) in
            header.dialect().fields(row).zip(&self.member_names).enumerate()
        {
            if name.is_some() || !cell.is_empty() {
                let name = name.clone().unwrap_or_else(|| (index + 1).to_string());
                let name = serde_json::Value::String(name);
                members.push(format!("{name}:{}", Value::Cell(cell).json()?));
            }
        }
        Ok(format!("{{{}}}", members.join(",")))
    }
}

fn path(text: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(text))
}

fn base_name(text: &[u8]) -> &[u8] {
    path(text).file_name().map_or(text, OsStr::as_bytes)
}

fn directory(text: &[u8]) -> &[u8] {
    match path(text).parent().map(|parent| parent.as_os_str().as_bytes()) {
        Some([]) => b".",
        parent => parent.unwrap_or(text),
    }
}

fn without_extension(text: &[u8]) -> &[u8] {
    let extension = path(text).extension().map(OsStr::as_bytes);
    let stem = extension.and_then(|extension| text.strip_suffix(extension)?.strip_suffix(b"."));
    stem.unwrap_or(text)
}
