//! Where a placeholder stands in its argument: in a URL, in JSON, or in plain text.
//!
//! Only the text that the user typed decides this, so no record can change how it is encoded.

use serde::de::IgnoredAny;

use super::curl::OptionValue;

/// Takes the place of each placeholder while an argument is examined. It is sound both inside a
/// JSON string and as a value, and is not one when glued to another.
pub const STAND_IN: &[u8] = b"null";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub json: Option<JsonPart>,
    pub url: Option<UrlPart>,
    /// Nothing follows it before the next `/`, `?` or `#`.
    pub ends_segment: bool,
    pub precedes_slash: bool,
    /// It is in the value of `name=value`, if this is a URL's query or a form.
    pub is_parameter: bool,
}

impl Position {
    /// The part of a URL that it turns out to be, once `before` has been filled in.
    pub fn url_after(self, before: &[u8]) -> Option<UrlPart> {
        self.url.filter(|&part| part != UrlPart::AfterBase || after_scheme(before).is_some())
    }

    /// Whether a value is encoded here, though no suffix asks for it.
    pub fn encodes(self, before: &[u8]) -> bool {
        self.json.is_some() || self.url_after(before).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonPart {
    String,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlPart {
    Host,
    /// Straight after a whole host or port, as in `http://x.test{a}`.
    AfterHost,
    /// The path, query or fragment, a user name or password, or part of a form's body.
    Component,
    /// As the id in `{base}/users/{id}`: a component, if the base turns out to be a URL.
    AfterBase,
}

/// An argument with `STAND_IN` for each placeholder.
pub struct Outline<'a> {
    text: &'a [u8],
    starts_with_placeholder: bool,
    is_form_body: bool,
    /// Where curl's URL starts, if the argument is one.
    url_start: Option<usize>,
    json_start: Option<usize>,
}

impl<'a> Outline<'a> {
    pub fn new(
        text: &'a [u8],
        starts_with_placeholder: bool,
        curl: Option<OptionValue>,
    ) -> Outline<'a> {
        let is_form_body = curl.is_some_and(|value| value.is_form_body(text));
        let url_start = curl.filter(|value| value.is_url()).map(|value| value.start);
        Outline {
            text,
            starts_with_placeholder,
            is_form_body,
            url_start,
            json_start: json_start(text),
        }
    }

    pub fn position(&self, at: usize) -> Position {
        let next = self.text.get(at + STAND_IN.len());
        let ends_segment = !self.is_form_body && matches!(next, None | Some(b'/' | b'?' | b'#'));
        let json_start = self.json_start.filter(|&start| start < at);
        // A URL may hold JSON in its query. One inside a JSON string is only text.
        let start = json_start.unwrap_or(at);
        Position {
            json: json_start.map(|start| json_part(&self.text[start..at])),
            url: self.url_part(start),
            ends_segment: ends_segment && json_start.is_none(),
            precedes_slash: next == Some(&b'/'),
            is_parameter: self.is_parameter(start),
        }
    }

    fn is_parameter(&self, at: usize) -> bool {
        let before = &self.text[..at];
        let query = if self.is_form_body { Some(0) } else { memchr::memchr(b'?', before) };
        let pair = query.and_then(|start| before[start..].rsplit(|&byte| byte == b'&').next());
        pair.is_some_and(|pair| pair.contains(&b'='))
    }

    /// Whether the place is in JSON, a form or an argument that is all one URL, and so is no code.
    pub fn is_data(&self, at: usize) -> bool {
        let head = self.text.split(|byte| b":/?".contains(byte)).next().unwrap_or_default();
        let is_word = !head.iter().any(|byte| b" '\"`([{".contains(byte));
        let position = self.position(at);
        position.json.is_some()
            || self.is_form_body
            || position.url.is_some_and(|part| part != UrlPart::AfterBase)
                && is_word
                && !self.text[..at].contains(&b' ')
    }

    /// curl's URL so far, after any scheme. `None` while placeholders may still be giving its base.
    fn curl_address(&self, at: usize) -> Option<&'a [u8]> {
        let url = self.text.get(self.url_start?..at)?;
        let has_typed_host = !url.is_empty() && !url.starts_with(STAND_IN);
        match memchr::memmem::find(url, b"://") {
            Some(end) => Some(&url[end + 3..]),
            None => (has_typed_host || url.iter().any(|it| b"/?".contains(it))).then_some(url),
        }
    }

    fn url_part(&self, at: usize) -> Option<UrlPart> {
        if self.is_form_body {
            return Some(UrlPart::Component);
        }
        let ends_url = |byte: &u8| byte.is_ascii_whitespace();
        let start = self.text[..at].iter().rposition(ends_url).map_or(0, |blank| blank + 1);
        let before = &self.text[start..at];
        let address = (0..before.len()).find_map(|at| after_scheme(&before[at..]));
        let Some(address) = address.or_else(|| self.curl_address(at)) else {
            let follows_base = self.starts_with_placeholder
                && start == 0
                && matches!(before.get(STAND_IN.len()), Some(b'/' | b'?' | b'&' | b'#'));
            return follows_base.then_some(UrlPart::AfterBase);
        };
        let ends_host = |byte: &u8| matches!(byte, b'/' | b'?' | b'#') || ends_url(byte);
        let is_user = self.text[at..].split(ends_host).next()?.contains(&b'@');
        if is_user || address.iter().any(ends_host) {
            return Some(UrlPart::Component);
        }
        let host = address.rsplit(|&byte| byte == b'@').next()?;
        let is_whole = host.iter().any(|byte| matches!(byte, b'.' | b':'))
            && ends_in_name(host)
            && !matches!(self.text.get(at + STAND_IN.len()), Some(b'.' | b'-'));
        Some(if is_whole { UrlPart::AfterHost } else { UrlPart::Host })
    }
}

/// Whether what comes next would be glued to a name, rather than follow a `.`, `-` or `:`.
pub fn ends_in_name(host: &[u8]) -> bool {
    host.last().is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b']')
}

/// What follows a leading `http://` or `https://`.
fn after_scheme(text: &[u8]) -> Option<&[u8]> {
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
