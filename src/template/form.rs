//! Text with placeholders in it, parsed once: one argument of COMMAND, or a mark.
//!
//! This file knows how braces are written. What a name between them means is up to the caller.

use anyhow::Result;
use memchr::{memchr, memchr2, memmem};

use super::code::CodePlace;
use super::encoding::Encoding;
use super::position::{Outline, Position, STAND_IN};
use super::roles::Role;
use super::shell::ShellPlace;
use super::source::Source;
use crate::text;

#[derive(Clone, Debug)]
pub struct Placeholder {
    pub source: Source,
    /// For messages: as typed, without braces or encoding.
    pub name: String,
    /// For messages: the name in its braces, or the text of `-I`.
    pub spelling: String,
    pub encoding: Option<Encoding>,
    /// Where its `STAND_IN` is in the form's text.
    pub at: usize,
    pub position: Position,
    pub code_place: Option<CodePlace>,
    pub shell_place: ShellPlace,
}

impl Placeholder {
    pub fn new(source: Source, name: &str, encoding: Option<Encoding>) -> Placeholder {
        let name = text::printable(name.as_bytes());
        Placeholder {
            source,
            spelling: format!("{{{name}}}"),
            name,
            encoding,
            at: 0,
            position: Position::default(),
            code_place: None,
            shell_place: ShellPlace::default(),
        }
    }

    pub fn is_bare_record(&self) -> bool {
        self.source == Source::Record && self.encoding.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Form {
    /// As typed, with `STAND_IN` for each placeholder.
    pub text: Vec<u8>,
    pub placeholders: Vec<Placeholder>,
}

impl Form {
    /// Each `token` in `word` is the record, and `resolve` says which braces are placeholders too.
    pub fn new(
        word: &[u8],
        token: Option<&[u8]>,
        role: Role,
        resolve: impl Fn(Braces) -> Result<Option<Placeholder>>,
    ) -> Result<Form> {
        let mut form = Form::default();
        for (index, typed) in between_tokens(word, token).into_iter().enumerate() {
            if let (Some(token), 1..) = (token, index) {
                let record = Placeholder::new(Source::Record, "", None);
                form.add(Placeholder { spelling: text::printable(token), ..record });
            }
            let mut copied = 0;
            for braces in Braces::all_in(typed) {
                if let Some(placeholder) = resolve(braces)? {
                    form.text.extend(&typed[copied..braces.before.len()]);
                    form.add(placeholder);
                    copied = braces.before.len() + braces.inside.len() + 2;
                }
            }
            form.text.extend(&typed[copied..]);
        }
        form.locate_placeholders(role);
        Ok(form)
    }

    /// The text, with what `value` gives for each placeholder and the text that comes before it.
    pub fn fill<E>(
        &self,
        mut value: impl FnMut(&Placeholder, &[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let (mut filled, mut copied) = (Vec::new(), 0);
        for placeholder in &self.placeholders {
            filled.extend(&self.text[copied..placeholder.at]);
            filled.extend(value(placeholder, &filled)?);
            copied = placeholder.at + STAND_IN.len();
        }
        filled.extend(&self.text[copied..]);
        Ok(filled)
    }

    fn add(&mut self, placeholder: Placeholder) {
        self.placeholders.push(Placeholder { at: self.text.len(), ..placeholder });
        self.text.extend(STAND_IN);
    }

    fn locate_placeholders(&mut self, role: Role) {
        let Form { text, placeholders } = self;
        let starts_with_placeholder = placeholders.first().is_some_and(|first| first.at == 0);
        let outline = Outline::new(text, starts_with_placeholder, role.curl_value);
        let has_sql = placeholders.iter().any(|it| it.encoding == Some(Encoding::Sql));
        // ssh joins its arguments, so all but the first carry on a command.
        let command: &[u8] = if role.is_remote() && !role.is_program { b"program " } else { b"" };
        for placeholder in placeholders {
            let at = placeholder.at;
            placeholder.position = outline.position(at);
            if !outline.is_data(at) {
                placeholder.code_place =
                    CodePlace::of(text, at, role.follows_code_option || has_sql);
            }
            let is_shell_word = placeholder.encoding == Some(Encoding::Shell);
            if role.reaches_shell() || is_shell_word && role.follows_code_option && text != STAND_IN
            {
                placeholder.shell_place = ShellPlace::after(&[command, &text[..at]].concat());
            }
        }
    }
}

pub fn between_tokens<'a>(mut word: &'a [u8], token: Option<&[u8]>) -> Vec<&'a [u8]> {
    let mut texts = Vec::new();
    while let Some(token) = token
        && let Some(at) = memmem::find(word, token)
    {
        texts.push(&word[..at]);
        word = &word[at + token.len()..];
    }
    texts.push(word);
    texts
}

/// A pair of braces that may be a placeholder.
#[derive(Clone, Copy, Debug)]
pub struct Braces<'a> {
    pub before: &'a [u8],
    pub inside: &'a str,
    /// What is inside, without the suffix that names the `encoding`.
    pub name: &'a str,
    pub encoding: Option<Encoding>,
}

impl Braces<'_> {
    pub fn all_in(text: &[u8]) -> Vec<Braces<'_>> {
        let (mut found, mut at) = (Vec::new(), 0);
        while let Some(length) = memchr(b'{', &text[at..]) {
            let (before, rest) = (&text[..at + length], &text[at + length + 1..]);
            at += length + 1;
            // Doubled braces are Go templates and their kin, as in `{{.Id}}`.
            if rest.starts_with(b"{") {
                at += memmem::find(rest, b"}}").unwrap_or(1);
            } else if let Some(end) = memchr2(b'{', b'}', rest)
                && let [b'}', after @ ..] = &rest[end..]
                && let Ok(inside) = str::from_utf8(&rest[..end])
            {
                let (name, encoding) = Encoding::split_off(inside);
                // `${name}` is a shell's and `%{http_code}` curl's, but `LIKE '%{name}%'` has a field.
                let is_pattern = after.starts_with(b"%") && !after.starts_with(b"%{");
                let is_curls = before.ends_with(b"%") && encoding.is_none() && !is_pattern;
                if !before.ends_with(b"$") && !is_curls {
                    found.push(Braces { before, inside, name, encoding });
                }
            }
        }
        found
    }
}
