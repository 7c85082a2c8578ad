//! The line that `--mark` puts in the output where records were dropped.

use std::convert::Infallible;

use anyhow::{Result, bail, ensure};

use super::encoding::{Encoding, Value};
use super::form::{Braces, Form, Placeholder};
use super::position::JsonPart;
use super::roles::Role;
use super::source::Source;
use crate::text;

#[derive(Clone, Debug)]
pub struct Mark {
    /// The count stands where COMMAND has a number, and the key where it has the record.
    template: Option<Form>,
    /// What a record is called in the default mark.
    noun: String,
}

impl Mark {
    pub fn new(template: Option<&[u8]>, noun: &str) -> Result<Mark> {
        Ok(Mark { template: template.map(parse).transpose()?, noun: noun.into() })
    }

    /// The text of the mark, with no line ending.
    pub fn render(&self, count: u64, key: Option<&[u8]>) -> Vec<u8> {
        let Some(template) = &self.template else {
            let from = key.map_or(String::new(), |key| format!(" from {}", text::excerpt(key)));
            return format!("[dripfeed: dropped {}{from}]", text::count(count, &self.noun)).into();
        };
        let Ok(mark) = template.fill::<Infallible>(|placeholder, before| {
            let value = match placeholder.source {
                Source::Number => Value::Json(count.to_string().into()),
                _ => key_value(key, placeholder, before),
            };
            let encoded = value.encode(placeholder.encoding, placeholder.position, before);
            // A mark has no way to fail, so a key that cannot stand in its place is left out.
            Ok(encoded.unwrap_or_default())
        });
        mark
    }
}

fn parse(template: &[u8]) -> Result<Form> {
    ensure!(!template.is_empty(), "--mark= needs a template; leave out the = for the default");
    ensure!(!template.contains(&b'\n'), "a mark is one line; take the line break out of --mark");
    Form::new(template, None, Role::default(), |Braces { inside, name, encoding, .. }| {
        let source = match name.to_ascii_lowercase().as_str() {
            "count" => Source::Number,
            "key" => Source::Record,
            _ if name.is_empty() && encoding.is_none() => return Ok(None),
            _ if name.chars().all(|letter| letter.is_alphanumeric() || letter == ':') => bail!(
                "--mark has no {{{inside}}}; it has {{count}} and {{key}}, which can end in :url, :json, :sh or :raw"
            ),
            _ => return Ok(None),
        };
        Ok(Some(Placeholder::new(source, name, encoding)))
    })
}

fn key_value<'a>(key: Option<&'a [u8]>, placeholder: &Placeholder, before: &[u8]) -> Value<'a> {
    let Placeholder { encoding, position, .. } = *placeholder;
    let is_json_value = encoding == Some(Encoding::Json)
        || encoding.is_none() && position.json == Some(JsonPart::Value);
    let Some(key) = key else {
        return if is_json_value { Value::Json("null".into()) } else { Value::Text(b"".into()) };
    };
    let text = match encoding {
        Some(Encoding::Raw | Encoding::Url) => key.to_vec(),
        // A line break in the key must not start a line that could pass for a record.
        Some(Encoding::Shell | Encoding::Sql) => text::printable(key).into(),
        None if !position.encodes(before) => text::printable(key).into(),
        Some(Encoding::Json) | None => String::from_utf8_lossy(key).into_owned().into(),
    };
    Value::Text(text.into())
}
