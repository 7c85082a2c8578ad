//! Writes a value so that the place where it stands reads it back as the same value.

use std::borrow::Cow;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::position::{JsonPart, Position, UrlPart, ends_in_name};
use super::unusable::{Fault, HOLDS_NUL, fail_if};
use crate::record::json;

/// All but the characters that RFC 3986 calls unreserved.
const URL_SYNTAX: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const URL_SYNTAX_BUT_SLASH: &AsciiSet = &URL_SYNTAX.remove(b'/');

pub const DOT_SEGMENT: Fault =
    "would be a . or .. in the URL's path, which names something else; write {:raw} to allow that";
const NOT_A_HOST: Fault =
    "would change the URL's host; put a / before it, or write {:raw} to allow that";

/// What a placeholder asks for after its colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Url,
    Json,
    Shell,
    Sql,
    Raw,
}

impl Encoding {
    /// The name and the encoding in `name:url`. Text with no such suffix is all name.
    pub fn split_off(text: &str) -> (&str, Option<Encoding>) {
        let Some((name, suffix)) = text.rsplit_once(':') else { return (text, None) };
        let encoding = match suffix.to_ascii_lowercase().as_str() {
            "url" => Encoding::Url,
            "json" => Encoding::Json,
            "sh" => Encoding::Shell,
            "sql" => Encoding::Sql,
            "raw" => Encoding::Raw,
            _ => return (text, None),
        };
        (name, Some(encoding))
    }
}

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Text(Cow<'a, [u8]>),
    /// Text whose slashes stay slashes in a URL.
    Path(&'a [u8]),
    /// A CSV field. CSV has no types, so where JSON wants a value, `7` and `true` go as they are.
    Cell(Cow<'a, [u8]>),
    /// A JSON value, as it is written.
    Json(Cow<'a, str>),
    /// SQL literals, as they are written.
    Sql(Vec<u8>),
}

impl Value<'_> {
    pub fn text(&self) -> Result<Cow<'_, [u8]>, Fault> {
        match self {
            Value::Text(text) | Value::Cell(text) => Ok(Cow::Borrowed(text)),
            Value::Path(path) => Ok(Cow::Borrowed(path)),
            Value::Sql(written) => Ok(Cow::Borrowed(written)),
            Value::Json(written) => json::text_of(written).ok_or(if written == "null" {
                "is null, which is not text; {:json} passes that on"
            } else {
                "holds half of a surrogate pair, which is not text; {:json} passes that on"
            }),
        }
    }

    pub fn json(&self) -> Result<String, Fault> {
        match self {
            Value::Json(written) => Ok(written.to_string()),
            _ => json_string(&self.text()?),
        }
    }

    pub fn sql(&self) -> Result<Vec<u8>, Fault> {
        let text = match self {
            Value::Sql(written) => return Ok(written.clone()),
            Value::Json(written) if written == "null" => return Ok(b"NULL".into()),
            _ => self.text()?,
        };
        fail_if(
            text.contains(&b'\\'),
            "holds a backslash, which databases read in different ways; pass it to a script that binds it as a parameter",
        )?;
        let pieces = Vec::from_iter(text.split(|&byte| byte == b'\''));
        Ok([b"'", &pieces.join(&b"''"[..])[..], b"'"].concat())
    }

    /// Encodes as `asked`, and then for `position`. `before` is the argument so far.
    pub fn encode(
        &self,
        asked: Option<Encoding>,
        position: Position,
        before: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let wants_value = position.json == Some(JsonPart::Value);
        let mut text = match asked {
            Some(Encoding::Raw) => return Ok(self.text()?.into_owned()),
            Some(Encoding::Url) => url_component(&self.text()?, URL_SYNTAX, before),
            Some(Encoding::Shell) => shell_word(&self.text()?)?,
            Some(Encoding::Sql) => self.sql()?,
            Some(Encoding::Json) => self.json()?.into_bytes(),
            None if wants_value => match self {
                Value::Cell(cell) if is_json_number(cell) => cell.to_vec(),
                Value::Cell(cell) if is_boolean(cell) => cell.to_ascii_lowercase(),
                _ => self.json()?.into_bytes(),
            },
            None => self.text()?.into_owned(),
        };
        if position.json == Some(JsonPart::String) {
            let quoted = json_string(&text)?;
            text = quoted[1..quoted.len() - 1].into();
        } else if wants_value
            && matches!(asked, Some(Encoding::Url | Encoding::Shell | Encoding::Sql))
        {
            text = json_string(&text)?.into_bytes();
        }
        let is_url_already = asked == Some(Encoding::Url) && position.json.is_none();
        let is_path = matches!(self, Value::Path(_)) && asked.is_none();
        match position.url_after(before) {
            Some(UrlPart::Host) if changes_host(before, &text) => Err(NOT_A_HOST),
            Some(UrlPart::AfterHost) if !text.is_empty() => Err(NOT_A_HOST),
            Some(_) if text.is_empty() && position.ends_segment && starts_segment(before) => {
                Err("is empty, so the URL would name something else; write {:raw} to allow that")
            }
            Some(_) if position.json.is_none() && leaves_path(before, &text, position, is_path) => {
                Err(DOT_SEGMENT)
            }
            Some(UrlPart::Component | UrlPart::AfterBase) if !is_url_already => {
                let syntax = if is_path { URL_SYNTAX_BUT_SLASH } else { URL_SYNTAX };
                Ok(url_component(&text, syntax, before))
            }
            _ => Ok(text),
        }
    }
}

fn changes_host(before: &[u8], text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let address = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let is_ipv6 = address.is_some_and(|(address, _)| address.parse::<Ipv6Addr>().is_ok());
    !text.chars().all(|letter| match letter {
        '.' | ':' => !ends_in_name(before),
        '[' | ']' => is_ipv6,
        _ => letter.is_alphanumeric() || matches!(letter, '-' | '_'),
    })
}

/// Whether `text` makes a `.` or `..` segment of a URL's path. Encoding the dots does not help,
/// since curl and servers decode them before they step through the path.
pub fn leaves_path(before: &[u8], text: &[u8], position: Position, keeps_slashes: bool) -> bool {
    let Some(slash) = memchr::memrchr(b'/', before) else { return false };
    let path = String::from_utf8_lossy(&[&before[slash + 1..], text].concat()).replace("%2E", ".");
    let segments = Vec::from_iter(path.split(|letter| keeps_slashes && letter == '/'));
    let Some((last, earlier)) = segments.split_last() else { return false };
    // `{//}/{/}` gives `./a` for `a`, which names what was meant.
    let is_harmless = keeps_slashes && position.precedes_slash;
    memchr::memchr2(b'?', b'#', before).is_none()
        && (earlier.contains(&"..")
            || position.ends_segment && (*last == ".." || *last == "." && !is_harmless))
}

fn starts_segment(url: &[u8]) -> bool {
    url.ends_with(b"/") && memchr::memchr2(b'?', b'#', url).is_none()
}

fn url_component(text: &[u8], syntax: &'static AsciiSet, before: &[u8]) -> Vec<u8> {
    let encoded = percent_encode(text, syntax).to_string();
    match text {
        // As a file name, these would be a directory.
        b"." | b".." => encoded.replace('.', "%2E"),
        // At the start of an argument, a dash would make an option.
        [b'-', ..] if before.is_empty() => encoded.replacen('-', "%2D", 1),
        _ => encoded,
    }
    .into_bytes()
}

fn json_string(text: &[u8]) -> Result<String, Fault> {
    let text = str::from_utf8(text)
        .map_err(|_| "is not UTF-8, as JSON must be; convert the input with iconv")?;
    Ok(serde_json::Value::from(text).to_string())
}

/// Spreadsheets write `TRUE`.
fn is_boolean(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false")
}

fn is_json_number(text: &[u8]) -> bool {
    matches!(text, [b'-' | b'0'..=b'9', ..])
        && text.last().is_some_and(u8::is_ascii_digit)
        && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

fn shell_word(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let word = shlex::bytes::try_quote(text).map_err(|_| HOLDS_NUL)?;
    // Empty quotes keep a leading dash from the options of the program that carries the word.
    let shield: &[u8] = if word.starts_with(b"-") { b"''" } else { b"" };
    Ok([shield, &word].concat())
}
