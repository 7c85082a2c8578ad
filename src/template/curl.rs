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
}

/// The value of one of those options.
#[derive(Clone, Copy, Debug)]
pub struct OptionValue {
    syntax: Syntax,
    /// Where it starts in its argument, which is not at 0 in `-dname=x`.
    start: usize,
}

/// For each of curl's arguments, the value that it holds.
pub fn option_values<'a>(
    arguments: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = Option<OptionValue>> {
    arguments.scan(None, |awaited, word| {
        if let Some(syntax) = awaited.take() {
            return Some(Some(OptionValue { syntax, start: 0 }));
        }
        let (name, start) = match valued_letter(word) {
            Some(at) => (&word[at..=at], at + 1),
            None if word.starts_with(b"--") => (word, word.len()),
            None => return Some(None),
        };
        let syntax = match name {
            b"d" | b"--data" | b"--data-ascii" | b"--data-binary" => Syntax::Data,
            b"--data-raw" => Syntax::DataRaw,
            b"--data-urlencode" | b"--url-query" => Syntax::DataUrlencode,
            b"F" | b"--form" => Syntax::Form,
            b"--form-string" => Syntax::FormString,
            b"--json" => Syntax::Json,
            b"H" | b"--header" => Syntax::Header,
            _ => return Some(None),
        };
        *awaited = (start == word.len()).then_some(syntax);
        Some(awaited.is_none().then_some(OptionValue { syntax, start }))
    })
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
    /// Whether `argument` is a body of the form `name=value&…`, which curl sends as it is.
    pub fn is_form_body(self, argument: &[u8]) -> bool {
        let value = argument.get(self.start..).unwrap_or_default();
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.[]%&".contains(byte);
        let length = value.iter().take_while(is_name).count();
        matches!(self.syntax, Syntax::Data | Syntax::DataRaw)
            && value.get(length) == Some(&b'=')
            && !value.starts_with(b"[")
    }

    pub fn may_have_line_breaks(self) -> bool {
        !matches!(self.syntax, Syntax::Data | Syntax::Form | Syntax::Header)
    }

    /// Refuses `text` if curl would not take it as data, when it follows `before` in the argument.
    pub fn check(self, before: &[u8], text: &[u8]) -> Result<(), Fault> {
        let before = before.get(self.start..).unwrap_or_default();
        let has_any = |text: &[u8], signs: &[u8]| text.iter().any(|byte| signs.contains(byte));
        let is_file = before.is_empty() && text.starts_with(b"@");
        match self.syntax {
            Syntax::Data | Syntax::Json if is_file => Err(Fault::CurlBodyFile),
            Syntax::Header if is_file => Err(Fault::CurlHeaderFile),
            Syntax::DataUrlencode if !has_any(before, b"=@") && has_any(text, b"=@") => {
                Err(Fault::CurlUrlencodeSyntax)
            }
            Syntax::Form if is_form_syntax(before, text) => Err(Fault::CurlFormSyntax),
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
