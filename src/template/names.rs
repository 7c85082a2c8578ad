//! Decides which braces in COMMAND are placeholders, and which belong to the command itself.

use anyhow::{Context, Result, bail, ensure};

use super::encoding::Encoding;
use super::form::{Braces, Placeholder};
use super::roles::{Language, Role};
use super::source::Source;
use crate::record::{Format, Header, json};
use crate::text;

/// Programs whose arguments are in a language that has braces of its own.
const BRACE_USERS: &[&str] =
    &["awk", "gawk", "mawk", "nawk", "jq", "gojq", "jaq", "yq", "sed", "grep", "egrep", "rg", "gh"];
/// The awk programs that look like a name, as `{print}` does, start with one of these.
const AWK_STATEMENTS: &[&str] = &["print", "printf", "next", "exit"];

/// What names between braces can mean in this run.
pub struct Names<'a> {
    pub format: Format,
    pub header: Option<&'a Header>,
    /// `--delimiter` divides plain records into numbered columns.
    pub has_plain_columns: bool,
    /// `-I` chose other text for the record, so `{}`, `{/}` and their kin are the command's own.
    pub has_own_token: bool,
}

impl Names<'_> {
    pub fn resolve(&self, braces: Braces, role: Role) -> Result<Option<Placeholder<Source>>> {
        let (name, encoding) = braces.name_and_encoding();
        let placeholder = |source| Placeholder::new(source, name, encoding);
        if let Some(source) = Source::built_in(name) {
            // A bare `{}` that is the record has already been cut out.
            let is_ours = encoding.is_some() || !(name.is_empty() || self.has_own_token);
            let is_path = !matches!(source, Source::Record | Source::Number);
            ensure!(
                !(is_ours && is_path && matches!(self.format, Format::Csv | Format::JsonLines)),
                "{{{name}}} would take the whole row for a path; name a field, and cut it in a script: sh -c '… \"$(basename \"$1\")\"' _ {{file}}\n\
                 (if these braces belong to the command, add -I TEXT)"
            );
            return Ok(is_ours.then(|| placeholder(source)));
        }
        match (self.format, self.header) {
            // GraphQL writes `{ name }`.
            _ if braces.inside.trim() != braces.inside => Ok(None),
            (Format::Csv, Some(header)) => {
                // A column may be called `og:url`.
                for (name, encoding) in [(braces.inside, None), (name, encoding)] {
                    if let Some(index) = header.find(name)? {
                        return Ok(Some(Placeholder::new(Source::Column(index), name, encoding)));
                    }
                }
                if role.script.is_none() || encoding.is_some() {
                    refuse_unknown_encoding(name, encoding)?;
                    if looks_like_column(name, header) {
                        bail!(
                            "{}\n(if these braces belong to the command, write {{ {} }} with blanks, or put them in a script: sh -c '…')",
                            header.lacks(name),
                            text::printable(name.as_bytes()),
                        );
                    }
                }
                Ok(None)
            }
            (Format::JsonLines, _) => {
                if role.script.is_none() {
                    refuse_unknown_encoding(name, encoding)?;
                }
                // MongoDB writes names such as `_id.$oid`.
                let is_name =
                    |path: &&str| encoding.is_some() || looks_like_name(&path.replace(".$", "."));
                let path = json::path(name).filter(is_name);
                Ok(path.map(|path| placeholder(Source::JsonPath(path.into()))))
            }
            _ if self.has_plain_columns && name.bytes().all(|byte| byte.is_ascii_digit()) => {
                let index = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                let index = index.context("columns are numbered from {1}")?;
                Ok(Some(placeholder(Source::Column(index))))
            }
            // Without fields, only a slip such as `{:uri}` is plainly meant for dripfeed.
            _ if name.starts_with(':') && role.script.is_none() && !self.has_own_token => {
                refuse_unknown_encoding(name, encoding).map(|()| None)
            }
            _ => Ok(None),
        }
    }
}

/// The name in these braces, if a header without it would be refused.
pub fn required_column(braces: Braces<'_>, role: Role) -> Option<&str> {
    let (name, encoding) = braces.name_and_encoding();
    let may_be_code = role.script.is_some() && encoding.is_none();
    (looks_like_name(name) && !may_be_code && name.parse::<usize>().is_err()).then_some(name)
}

/// A sign that some column has, as in `Price ($)`, is no reason to take the text for code.
fn looks_like_column(text: &str, header: &Header) -> bool {
    let is_in_header = |sign: char| {
        "$,;=|*<>[]".contains(sign) && header.names().iter().any(|name| name.contains(sign))
    };
    looks_like_name(&text.replace(is_in_header, "%"))
}

fn looks_like_name(text: &str) -> bool {
    let is_syntax = |letter: char| letter.is_control() || "\"$,;:=|\\*<>[]".contains(letter);
    text.starts_with(|letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '@'))
        && !text.ends_with(' ')
        && !text.contains(is_syntax)
        && !text.contains("..")
        && !text.split(' ').next().is_some_and(|first| AWK_STATEMENTS.contains(&first))
}

fn refuse_unknown_encoding(name: &str, encoding: Option<Encoding>) -> Result<()> {
    if let Some((field, suffix)) = name.rsplit_once(':')
        && encoding.is_none()
        && (field.is_empty() || looks_like_name(field))
        && !suffix.is_empty()
        && suffix.chars().all(char::is_alphabetic)
    {
        bail!(
            "{{{}}} has an unknown encoding; use :url, :json, :sh, :sql or :raw\n\
             (if these braces belong to the command, put a blank after the colon)",
            text::printable(name.as_bytes())
        );
    }
    Ok(())
}

/// Whether these braces, in the last of `words`, can hardly be anything but a field.
pub fn is_plainly_a_field(braces: Braces, words: &[Vec<u8>], role: Role) -> bool {
    let (name, encoding) = braces.name_and_encoding();
    let is_whole_word = words.last().is_some_and(|word| word.len() == braces.inside.len() + 2);
    let is_number = name.bytes().all(|byte| byte.is_ascii_digit());
    if !looks_like_name(name) || name.contains(' ') && encoding.is_none() {
        return false;
    }
    if encoding.is_some() || is_number && is_whole_word {
        return true;
    }
    // After anything else, braces are likelier a regular expression's, TeX's or git's.
    let stands_apart = match braces.byte_before {
        None | Some(b'/' | b'=' | b' ' | b'"' | b':') => true,
        Some(b'-' | b'_') => !is_number,
        Some(_) => false,
    };
    let mut terms = words.iter().flat_map(|word| word.split(|byte| !byte.is_ascii_alphanumeric()));
    stands_apart
        && role.script.is_none_or(|script| script == Language::Shell)
        && !terms.any(|term| BRACE_USERS.iter().any(|user| user.as_bytes() == term))
}
