//! Decides which braces in COMMAND are placeholders, and which belong to the command itself.

use anyhow::{Context, Result, bail, ensure};

use super::command::Options;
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

/// `header` is known only under `--csv`, and once it has been read.
pub fn resolve(
    braces: Braces,
    role: Role,
    options: &Options,
    header: Option<&Header>,
) -> Result<Option<Placeholder>> {
    let Braces { inside, name, encoding, .. } = braces;
    let placeholder = |source| Placeholder::new(source, name, encoding);
    if let Some(source) = Source::built_in(name) {
        // A bare `{}` that is the record has already been cut out.
        let is_ours = encoding.is_some() || !(name.is_empty() || options.has_own_token());
        let is_path = !matches!(source, Source::Record | Source::Number);
        ensure!(
            !(is_ours && is_path && options.has_named_fields()),
            "{{{name}}} would take the whole row for a path; name a field, and cut it in a script: sh -c '… \"$(basename \"$1\")\"' _ {{file}}\n\
             (if these braces belong to the command, add -I TEXT)"
        );
        return Ok(is_ours.then(|| placeholder(source)));
    }
    // GraphQL writes `{ name }`.
    if inside.trim() != inside || options.format == Format::Csv && header.is_none() {
        return Ok(None);
    }
    // A column may be called `og:url`.
    for (name, encoding) in [(inside, None), (name, encoding)] {
        if let Some(index) = header.map_or(Ok(None), |header| header.find(name))? {
            return Ok(Some(Placeholder::new(Source::Column(index), name, encoding)));
        }
    }
    // Without fields, only a slip such as `{:uri}` is plainly meant for dripfeed.
    let may_be_slip =
        options.has_named_fields() || name.starts_with(':') && !options.has_own_token();
    if encoding.is_some() || may_be_slip && role.script.is_none() {
        refuse_bad_suffix(braces)?;
        if let Some(header) = header.filter(|header| looks_like_column(name, header)) {
            bail!(
                "{}\n(if these braces belong to the command, write {{ {} }} with blanks, or put them in a script: sh -c '…')",
                header.lacks(name),
                text::printable(name.as_bytes()),
            );
        }
    }
    if options.format == Format::JsonLines {
        // MongoDB writes names such as `_id.$oid`.
        let is_name = |path: &&str| encoding.is_some() || looks_like_name(&path.replace(".$", "."));
        let path = json::path(name).filter(is_name);
        Ok(path.map(|path| placeholder(Source::JsonPath(path.into()))))
    } else if header.is_none() && options.delimiter.is_some() && is_number(name) {
        let index = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        Ok(Some(placeholder(Source::Column(index.context("columns are numbered from {1}")?))))
    } else {
        Ok(None)
    }
}

/// Whether a header without the column in these braces would be refused. Numbers do not count.
pub fn requires_column(braces: Braces, role: Role) -> bool {
    let may_be_code = role.script.is_some() && braces.encoding.is_none();
    looks_like_name(braces.name) && !may_be_code && !is_number(braces.name)
}

pub fn is_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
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

/// A placeholder has one suffix at most, and a known one. A field's name may have a colon too, as
/// in `{dc:title:json}`, where the suffix shows that it is meant.
fn refuse_bad_suffix(Braces { inside, name, encoding, .. }: Braces) -> Result<()> {
    let Some((field, suffix)) = name.split_once(':') else { return Ok(()) };
    let is_slip =
        encoding.is_none() && !suffix.contains(':') || Encoding::split_off(name).1.is_some();
    let is_suffix = !suffix.is_empty() && suffix.chars().all(|it| it.is_alphabetic() || it == ':');
    ensure!(
        !(is_suffix && (Source::built_in(field).is_some() || looks_like_name(field) && is_slip)),
        "{{{}}} must end in just one of :url, :json, :sh, :sql or :raw\n\
         (if these braces belong to the command, put a blank just inside them; a JSON name with a colon goes as in {{.og:url:raw}})",
        text::printable(inside.as_bytes())
    );
    Ok(())
}

/// Whether these braces, in the last of `words`, can hardly be anything but a field.
pub fn is_plainly_a_field(braces: Braces, words: &[Vec<u8>], role: Role) -> bool {
    let Braces { before, inside, name, encoding } = braces;
    let is_whole_word = words.last().is_some_and(|word| word.len() == inside.len() + 2);
    if !looks_like_name(name) || name.contains(' ') && encoding.is_none() {
        return false;
    }
    if encoding.is_some() || is_number(name) && is_whole_word {
        return true;
    }
    // After anything else, braces are likelier a regular expression's, TeX's or git's.
    let stands_apart = match before.last() {
        None | Some(b'/' | b'=' | b' ' | b'"' | b':') => true,
        Some(b'-' | b'_') => !is_number(name),
        Some(_) => false,
    };
    let mut terms = words.iter().flat_map(|word| word.split(|byte| !byte.is_ascii_alphanumeric()));
    stands_apart
        && role.script.is_none_or(|script| script == Language::Shell)
        && !terms.any(|term| BRACE_USERS.iter().any(|user| user.as_bytes() == term))
}
