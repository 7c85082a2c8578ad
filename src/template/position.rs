//! Where a placeholder stands in its argument: in a URL, in JSON, or in plain text.
//!
//! Only the text that the user typed decides this, so no record can change how it is encoded.

use serde::de::IgnoredAny;

/// Takes the place of each placeholder while an argument is examined. It is sound both inside a
/// JSON string and as a value, and is not one when glued to another.
pub const STAND_IN: &[u8] = b"null";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub json: Option<JsonPart>,
    pub url: Option<UrlPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonPart {
    String,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlPart {
    Host,
    /// The path, query or fragment, or a user name or password.
    Component,
    /// As the id in `{base}/users/{id}`: a component, if the base turns out to be a URL.
    AfterBase,
}

/// An argument with `STAND_IN` for each placeholder.
pub struct Outline<'a> {
    text: &'a [u8],
    starts_with_placeholder: bool,
    json_start: Option<usize>,
}

impl<'a> Outline<'a> {
    pub fn new(text: &'a [u8], starts_with_placeholder: bool) -> Outline<'a> {
        Outline { text, starts_with_placeholder, json_start: json_start(text) }
    }

    pub fn position(&self, at: usize) -> Position {
        match self.json_start {
            // A URL may hold JSON in its query. One inside a JSON string is only text.
            Some(start) if start < at => {
                Position { json: Some(json_part(&self.text[start..at])), url: self.url_part(start) }
            }
            _ => Position { json: None, url: self.url_part(at) },
        }
    }

    fn url_part(&self, at: usize) -> Option<UrlPart> {
        let ends_url = |byte: &u8| byte.is_ascii_whitespace();
        let start = self.text[..at].iter().rposition(ends_url).map_or(0, |blank| blank + 1);
        let before = &self.text[start..at];
        let Some(address) = (0..before.len()).find_map(|at| after_scheme(&before[at..])) else {
            let follows_base = self.starts_with_placeholder
                && start == 0
                && matches!(before.get(STAND_IN.len()), Some(b'/' | b'?' | b'&' | b'#'));
            return follows_base.then_some(UrlPart::AfterBase);
        };
        let ends_host = |byte: &u8| matches!(byte, b'/' | b'?' | b'#') || ends_url(byte);
        let is_user = self.text[at..].split(ends_host).next()?.contains(&b'@');
        let is_component = is_user || address.iter().any(ends_host);
        Some(if is_component { UrlPart::Component } else { UrlPart::Host })
    }
}

/// What follows a leading `http://` or `https://`.
pub fn after_scheme(text: &[u8]) -> Option<&[u8]> {
    [&b"http://"[..], b"https://"].into_iter().find_map(|scheme| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    })
}

/// JSON is the whole argument, or the value in `--json=…`, `payload=…` or `-d…`.
fn json_start(text: &[u8]) -> Option<usize> {
    let start = text.iter().position(|byte| matches!(byte, b'{' | b'['))?;
    let (prefix, body) = text.split_at(start);
    if !matches!(prefix.trim_ascii(), [] | [.., b'='] | [b'-', _]) {
        return None;
    }
    // An object with a slip in it, or one that a lenient parser will read, still needs its escapes.
    let opens_object = body[0] == b'{' && body[1..].trim_ascii_start().starts_with(b"\"");
    (opens_object || serde_json::from_slice::<IgnoredAny>(body).is_ok()).then_some(start)
}

fn json_part(before: &[u8]) -> JsonPart {
    let (mut bytes, mut is_in_string) = (before.iter(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            _ => {}
        }
    }
    if is_in_string { JsonPart::String } else { JsonPart::Value }
}

/// Whether a shell that has read `before` would take a quoted word that comes next for one word.
pub fn is_outside_shell_quotes(before: &[u8]) -> bool {
    let (mut bytes, mut quote) = (before.iter().peekable(), None);
    while let Some(&byte) = bytes.next() {
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (Some(b'\''), _) => {}
            (_, b'\\') if bytes.next().is_none() => return false,
            (None, b'\'' | b'"' | b'`') => quote = Some(byte),
            // Quotes mean nothing in a here-document.
            (None, b'<') if bytes.peek() == Some(&&b'<') => return false,
            _ => {}
        }
    }
    quote.is_none()
}
