//! Finds one value in a JSON line, building nothing for the rest.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// `None` unless `spelled` is names with dots between. A leading dot, as in jq, is allowed.
pub fn path(spelled: &str) -> Option<&str> {
    let path = spelled.strip_prefix('.').unwrap_or(spelled);
    path.split('.').all(|name| !name.is_empty()).then_some(path)
}

/// The value at a dotted `path`, as it is written. `None` also if the line is not JSON.
pub fn value_at<'a>(line: &'a [u8], path: &str) -> Option<&'a str> {
    let mut parser = serde_json::Deserializer::from_slice(line);
    let written = Path(path).deserialize(&mut parser).ok()??.get();
    parser.end().ok()?;
    Some(written)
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

/// What is left of the path. It is empty at the value itself.
#[derive(Clone, Copy)]
struct Path<'p>(&'p str);

impl<'p> Path<'p> {
    /// A name may itself hold dots, as in `{"user.id": 7}`.
    fn below(self, name: &[u8]) -> Option<Path<'p>> {
        let (start, rest) = self.0.split_at_checked(name.len())?;
        // The length rules out most names, without comparing them.
        let below = if rest.is_empty() { rest } else { rest.strip_prefix('.')? };
        (start.as_bytes() == name).then_some(Path(below))
    }
}

impl<'de> DeserializeSeed<'de> for Path<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            serde::Deserialize::deserialize(parser).map(Some)
        } else {
            parser.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Path<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    // A plain value has nothing below it, but a later member may: `{"user": 1, "user.id": 7}`.
    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(below) = map.next_key_seed(MemberName(self))? {
            match below {
                Some(path) => found = map.next_value_seed(path)?.or(found),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (index, below) = self.0.split_once('.').unwrap_or((self.0, ""));
        let mut found = None;
        if let Ok(index) = index.parse::<usize>() {
            for _ in 0..index {
                if items.next_element::<IgnoredAny>()?.is_none() {
                    return Ok(None);
                }
            }
            found = items.next_element_seed(Path(below))?.flatten();
        }
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }
}

/// Reads a member's name, and gives the path below it if it is on the way.
struct MemberName<'p>(Path<'p>);

impl<'de, 'p> DeserializeSeed<'de> for MemberName<'p> {
    type Value = Option<Path<'p>>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_bytes(self)
    }
}

impl<'p> Visitor<'_> for MemberName<'p> {
    type Value = Option<Path<'p>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name")
    }

    fn visit_bytes<E>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.below(name))
    }
}
