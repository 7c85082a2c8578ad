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
use crate::text;

/// A placeholder, with `S` for where its value comes from.
#[derive(Clone, Debug)]
pub struct Placeholder<S> {
    pub source: S,
    /// As typed, without braces or encoding.
    pub name: String,
    /// For messages: the name in its braces, or the text of `-I`.
    pub spelling: String,
    pub encoding: Option<Encoding>,
    pub position: Position,
    pub code_place: Option<CodePlace>,
    pub shell_place: ShellPlace,
}

impl<S> Placeholder<S> {
    pub fn new(source: S, name: &str, encoding: Option<Encoding>) -> Placeholder<S> {
        Placeholder {
            source,
            name: name.into(),
            spelling: format!("{{{}}}", text::printable(name.as_bytes())),
            encoding,
            position: Position::default(),
            code_place: None,
            shell_place: ShellPlace::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Part<S> {
    Text(Vec<u8>),
    Placeholder(Placeholder<S>),
}

/// A pair of braces that may be a placeholder.
#[derive(Clone, Copy, Debug)]
pub struct Braces<'a> {
    pub inside: &'a str,
    pub byte_before: Option<u8>,
}

impl<'a> Braces<'a> {
    pub fn name_and_encoding(self) -> (&'a str, Option<Encoding>) {
        let split = self.inside.rsplit_once(':');
        let known = split.and_then(|(name, suffix)| Some((name, Some(Encoding::named(suffix)?))));
        known.unwrap_or((self.inside, None))
    }
}

#[derive(Clone, Debug)]
pub struct Form<S> {
    parts: Vec<Part<S>>,
}

impl<S> Form<S> {
    /// Works out where each placeholder among `parts` stands.
    pub fn new(mut parts: Vec<Part<S>>, role: Role) -> Form<S> {
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        let (mut text, mut placeholders) = (Vec::new(), Vec::new());
        for part in &mut parts {
            match part {
                Part::Text(literal) => text.extend(&*literal),
                Part::Placeholder(placeholder) => {
                    placeholders.push((text.len(), placeholder));
                    text.extend(STAND_IN);
                }
            }
        }
        let starts_with_placeholder = placeholders.first().is_some_and(|&(at, _)| at == 0);
        let outline = Outline::new(&text, starts_with_placeholder, role.curl_value());
        let has_sql = placeholders.iter().any(|(_, it)| it.encoding == Some(Encoding::Sql));
        // ssh joins its arguments, so all but the first carry on a command.
        let command: &[u8] = if role.is_remote() && !role.is_program { b"program " } else { b"" };
        for (at, placeholder) in placeholders {
            placeholder.position = outline.position(at);
            if !outline.is_data(at) {
                placeholder.code_place =
                    CodePlace::of(&text, at, role.follows_code_option || has_sql);
            }
            let is_shell_word = placeholder.encoding == Some(Encoding::Shell);
            if role.reaches_shell() || is_shell_word && role.follows_code_option && text != STAND_IN
            {
                placeholder.shell_place = ShellPlace::after(&[command, &text[..at]].concat());
            }
        }
        Form { parts }
    }

    pub fn parts(&self) -> &[Part<S>] {
        &self.parts
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder<S>> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Placeholder(placeholder) => Some(placeholder),
        })
    }

    /// The text, with what `value` gives for each placeholder and the text that comes before it.
    pub fn fill<E>(
        &self,
        mut value: impl FnMut(&Placeholder<S>, &[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let mut filled = Vec::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => filled.extend(text),
                Part::Placeholder(placeholder) => filled.extend(value(placeholder, &filled)?),
            }
        }
        Ok(filled)
    }
}

/// Cuts `text` at each pair of braces that `resolve` takes for a placeholder.
pub fn split<S>(
    text: &[u8],
    mut resolve: impl FnMut(Braces) -> Result<Option<Placeholder<S>>>,
) -> Result<Vec<Part<S>>> {
    let (mut parts, mut text_start, mut at) = (Vec::new(), 0, 0);
    while let Some(open) = memchr(b'{', &text[at..]).map(|found| at + found) {
        at = open + 1;
        let rest = &text[at..];
        // Doubled braces are Go templates and their kin, as in `{{.Id}}`.
        if rest.starts_with(b"{") {
            at += memmem::find(rest, b"}}").unwrap_or(1);
            continue;
        }
        let byte_before = text[..open].last().copied();
        if let Some(length) = memchr2(b'{', b'}', rest)
            && rest[length] == b'}'
            && let Ok(inside) = str::from_utf8(&rest[..length])
            && !is_commands_own(byte_before, inside, &rest[length + 1..])
            && let Some(placeholder) = resolve(Braces { inside, byte_before })?
        {
            parts.push(Part::Text(text[text_start..open].to_vec()));
            parts.push(Part::Placeholder(placeholder));
            at += length + 1;
            text_start = at;
        }
    }
    parts.push(Part::Text(text[text_start..].to_vec()));
    Ok(parts)
}

/// `${name}` is a shell's and `%{http_code}` curl's, but SQL's `LIKE '%{name}%'` has a field.
fn is_commands_own(byte_before: Option<u8>, inside: &str, after: &[u8]) -> bool {
    let has_encoding = inside.rsplit_once(':').is_some_and(|it| Encoding::named(it.1).is_some());
    let is_pattern = after.starts_with(b"%") && !after.starts_with(b"%{");
    byte_before == Some(b'$') || byte_before == Some(b'%') && !has_encoding && !is_pattern
}
