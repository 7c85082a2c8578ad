//! What curl makes of the values of its options, some of which have a syntax of their own.

use super::unusable::Fault;

/// curl's short options that take no value, and so may stand before another in one word.
const SWITCHES: &[u8] = b"#012346BGIJLMNORSVZafgijklnpqsv";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Syntax {
    /// `-d`: a body, or `@file`.
    Data,
    DataRaw,
    /// `name=text`, or with no `=`, `name@file`.
    DataUrlencode,
    /// `-F`: `name=text`, `name=@file` or `name=<file`, and then `;type=…` and the like.
    Form,
    FormString,
    /// A body, or `@file`.
    Json,
    /// A header, or `@file`.
    Header,
    /// It needs no scheme, and `@file` is a list of URLs.
    Url,
}

/// Older curls take any unique start of a name, so a name comes before those that it starts.
const LONG_OPTIONS: &[(&str, Syntax)] = &[
    ("data", Syntax::Data),
    ("data-ascii", Syntax::Data),
    ("data-binary", Syntax::Data),
    ("data-raw", Syntax::DataRaw),
    ("data-urlencode", Syntax::DataUrlencode),
    ("url", Syntax::Url),
    ("url-query", Syntax::DataUrlencode),
    ("form", Syntax::Form),
    ("form-string", Syntax::FormString),
    ("json", Syntax::Json),
    ("header", Syntax::Header),
];

/// How the usual long options with no value start. The word after any other is taken for its value.
const LONG_SWITCHES: &str =
    "no- fail silent show- location insecure compressed verbose globoff include get http remote-";

/// A URL, or the value of one of those options.
#[derive(Clone, Copy, Debug)]
pub struct OptionValue {
    syntax: Syntax,
    /// Where it starts in its argument, which is not at 0 in `-dname=x`.
    pub start: usize,
    /// After `--expand-`, curl fills in its own `{{variables}}`.
    is_expanded: bool,
}

/// For each of curl's arguments, the value that it holds.
pub fn option_values<'a>(
    arguments: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = Option<OptionValue>> {
    let mut awaited: Option<Option<OptionValue>> = None;
    arguments.map(move |word| {
        let url = OptionValue { syntax: Syntax::Url, start: 0, is_expanded: false };
        match awaited.take() {
            Some(Some(value)) => return Some(value),
            Some(None) if !word.starts_with(b"-") => return has_port(word).then_some(url),
            _ if !word.starts_with(b"-") => return Some(url),
            _ => {}
        }
        let (syntax, start) = valued_option(word)?;
        let is_expanded = word.starts_with(b"--expand-");
        let value = |start| syntax.map(|syntax| OptionValue { syntax, start, is_expanded });
        awaited = start.is_none().then(|| value(0));
        value(start?)
    })
}

/// For an option with a value: its syntax, if it has one, and its start, if it is in the same word.
fn valued_option(word: &[u8]) -> Option<(Option<Syntax>, Option<usize>)> {
    if let Some(at) = valued_letter(word) {
        let syntax = match word[at] {
            b'd' => Some(Syntax::Data),
            b'F' => Some(Syntax::Form),
            b'H' => Some(Syntax::Header),
            _ => None,
        };
        return Some((syntax, (at + 1 < word.len()).then_some(at + 1)));
    }
    let equals = memchr::memchr(b'=', word);
    let name = str::from_utf8(&word[..equals.unwrap_or(word.len())]).ok()?.strip_prefix("--")?;
    let name = name.trim_start_matches("expand-");
    if matches!(name, "" | "head" | "next")
        || LONG_SWITCHES.split(' ').any(|it| name.starts_with(it))
    {
        return None;
    }
    let known = LONG_OPTIONS.iter().find(|(long, _)| long.starts_with(name));
    Some((known.map(|&(_, syntax)| syntax), equals.map(|at| at + 1)))
}

/// As `localhost:8080/a` has, which is a URL whichever option it follows.
fn has_port(word: &[u8]) -> bool {
    let host = memchr::memchr(b'/', word).and_then(|end| str::from_utf8(&word[..end]).ok());
    host.and_then(|host| host.rsplit_once(':')).is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// Where the option that takes a value is in a word of short options, as `D` is in `-sSD-`.
pub fn valued_letter(word: &[u8]) -> Option<usize> {
    let letters = word.strip_prefix(b"-").filter(|letters| !letters.starts_with(b"-"))?;
    Some(1 + letters.iter().position(|letter| !SWITCHES.contains(letter))?)
}

/// Otherwise curl's exit status tells only of the last of its URLs.
pub fn reports_any_failure(arguments: &[Vec<u8>]) -> bool {
    let fails_on_errors = |word: &Vec<u8>| match &word[..] {
        [b'-', b'-', name @ ..] => matches!(name, b"fail" | b"fail-with-body"),
        [b'-', ..] => word[..valued_letter(word).unwrap_or(word.len())].contains(&b'f'),
        _ => false,
    };
    arguments.iter().any(fails_on_errors) && arguments.iter().any(|word| word == b"--fail-early")
}

impl OptionValue {
    pub fn is_url(self) -> bool {
        self.syntax == Syntax::Url
    }

    /// Whether `argument` is a header with no value, which tells curl to leave the header out.
    pub fn is_empty_header(self, argument: &[u8]) -> bool {
        let header = argument.trim_ascii_end();
        self.syntax == Syntax::Header
            && memchr::memchr(b':', header).is_some_and(|at| at + 1 == header.len())
    }

    /// Whether `argument` is a body of the form `name=value&…`, which curl sends as it is.
    pub fn is_form_body(self, argument: &[u8]) -> bool {
        let value = argument.get(self.start..).unwrap_or_default();
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.[]%&:$+".contains(byte);
        let length = value.iter().take_while(is_name).count();
        matches!(self.syntax, Syntax::Data | Syntax::DataRaw)
            && value.get(length) == Some(&b'=')
            && !value.starts_with(b"[")
    }

    pub fn may_have_line_breaks(self) -> bool {
        !matches!(self.syntax, Syntax::Data | Syntax::Form | Syntax::Header | Syntax::Url)
    }

    /// Refuses `text` if curl would not take it as data, when it follows `before` in the argument.
    pub fn check(self, before: &[u8], text: &[u8]) -> Result<(), Fault> {
        let before = before.get(self.start..).unwrap_or_default();
        let has_any = |text: &[u8], signs: &[u8]| text.iter().any(|byte| signs.contains(byte));
        let is_file = before.is_empty() && text.starts_with(b"@");
        match self.syntax {
            Syntax::Data | Syntax::Json if is_file => Err(
                "starts with @, so curl would send a file; use --data-raw for the text, or type the @ in COMMAND",
            ),
            Syntax::Header | Syntax::Url if is_file => {
                Err("starts with @, so curl would read a file; write {:raw} to allow that")
            }
            _ if self.is_expanded && memchr::memmem::find(text, b"{{").is_some() => {
                Err("has {{, which curl would take for a variable; use the option without expand-")
            }
            Syntax::DataUrlencode if !has_any(before, b"=@") && has_any(text, b"=@") => Err(
                "has = or @, which curl would take for the end of a name or for a file; write name={} or ={}",
            ),
            Syntax::Form if is_form_syntax(before, text) => Err(
                "would be taken by curl -F for a file or for its own syntax; use --form-string name={} for text",
            ),
            _ => Ok(()),
        }
    }
}

fn is_form_syntax(before: &[u8], text: &[u8]) -> bool {
    let has_any = |signs: &[u8]| text.iter().any(|byte| signs.contains(byte));
    let Some(equals) = memchr::memchr(b'=', before) else { return has_any(b"=") };
    match before[equals + 1..].trim_ascii_start() {
        [b'"', ..] | [b'@' | b'<', b'"', ..] => has_any(b"\"\\"),
        [b'@' | b'<', ..] => has_any(b";,\""),
        [] if matches!(text, [b'@' | b'<' | b'"' | b'(' | b' ' | b'\t', ..]) => true,
        // curl trims the blanks around a value.
        _ => has_any(b";") || text.last().is_some_and(u8::is_ascii_whitespace),
    }
}
