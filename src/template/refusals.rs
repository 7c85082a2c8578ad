//! The places in COMMAND where no record could stand safely, each of which is a usage error.

use anyhow::{Result, bail, ensure};

use super::code::CodePlace;
use super::encoding::Encoding;
use super::form::Placeholder;
use super::position::{JsonPart, UrlPart};
use super::roles::{Language, Role};
use super::shell::ShellPlace;
use super::source::Source;
use crate::text;

pub fn is_bare_record(placeholder: &Placeholder<Source>) -> bool {
    placeholder.source == Source::Record && placeholder.encoding.is_none()
}

pub fn refuse_as_code(placeholder: &Placeholder<Source>, role: Role) -> Result<()> {
    let name = text::printable(placeholder.name.as_bytes());
    let is_quoted = placeholder.encoding == Some(Encoding::Shell);
    match role.script {
        _ if placeholder.encoding == Some(Encoding::Raw) => Ok(()),
        _ if placeholder.source == Source::Number => Ok(()),
        // A script that ssh carries is read by two shells, and quotes last for only one.
        Some(language) if !is_quoted || language != Language::Shell || role.is_remote() => {
            let safe_form = match language {
                Language::Shell => "sh -c '… \"$1\"' _",
                Language::Other => "read sys.argv[1], ARGV[1] or the like, and end COMMAND with",
            };
            let escape = if placeholder.source.is_field() {
                "(if these braces belong to the script, put it in a file)"
            } else {
                "(if this belongs to the script, choose another placeholder with -I)"
            };
            bail!(
                "a record inside a script would run as code; pass it as an argument: {safe_form} {}\n{escape}",
                placeholder.spelling,
            )
        }
        _ if is_quoted && placeholder.shell_place == ShellPlace::Unclear => {
            let cure = if role.is_remote() {
                format!("start the command with v={{{name}:sh}}; and use \"$v\"")
            } else {
                format!("pass it as an argument: sh -c '… \"$1\"' _ {{{name}}}")
            };
            bail!(
                "the shell might not read {{{name}:sh}} as one word here; {cure}\n\
                 (:sh brings its own quotes, so it must stand outside others, and before any #, <<, backquote, arithmetic or nested quoting)"
            )
        }
        _ if placeholder.code_place == Some(CodePlace::Quoted)
            && (placeholder.encoding == Some(Encoding::Sql)
                || is_quoted && !role.reaches_shell()) =>
        {
            bail!("the encoding of {{{name}}} brings its own quotes; take away those around it")
        }
        _ => Ok(()),
    }
}

/// For a program that a wrapper or a shell runs. There, `:raw` says that running it is meant.
pub fn refuse_as_program(placeholder: &Placeholder<Source>, role: Role) -> Result<()> {
    let is_program =
        role.is_program && !role.is_remote() || placeholder.shell_place == ShellPlace::Program;
    ensure!(
        !is_program
            || placeholder.encoding == Some(Encoding::Raw)
            || placeholder.source == Source::Number,
        "{} cannot be the program, because a record is never run; name a program before it, or write {{{}:raw}} to allow that",
        placeholder.spelling,
        text::printable(placeholder.name.as_bytes()),
    );
    Ok(())
}

/// Beside fields, the `{}` in `"meta":{}` may as well be an empty object as the record.
pub fn refuse_as_empty_object(placeholder: &Placeholder<Source>) -> Result<()> {
    ensure!(
        !is_bare_record(placeholder) || placeholder.position.json != Some(JsonPart::Value),
        "{{}} inside JSON would become the whole record; write {{ }} for an empty object, or {{:json}} for the record"
    );
    Ok(())
}

/// SQL would not pair the values of two lists, so `VALUES ({a:sql}, {b:sql})` would be one long row.
pub fn refuse_two_lists<'a>(
    placeholders: impl Iterator<Item = &'a Placeholder<Source>>,
) -> Result<()> {
    let mut lists = placeholders.filter(|it| it.encoding == Some(Encoding::Sql));
    if let Some(first) = lists.next()
        && let Some(second) = lists.find(|it| it.source != first.source)
    {
        bail!(
            "under --batch, {} and {} would be two lists, not rows; leave out --batch, or give the rows to the command with --stdin",
            first.spelling,
            second.spelling
        );
    }
    Ok(())
}

/// A second copy of a JSON body or of a script would not be read as more of the first, and a second
/// URL is a second call.
pub fn refuse_repeating(placeholder: &Placeholder<Source>, role: Role) -> Result<()> {
    let (name, spelling) = (text::printable(placeholder.name.as_bytes()), &placeholder.spelling);
    if placeholder.position.json.is_some() {
        bail!(
            "under --batch, {spelling} has a value for each record; write {{{name}:json}} for an array of them"
        );
    }
    if role.script.is_some() {
        bail!(
            "under --batch, give a script its records as arguments: sh -c '… \"$@\"' _ {{{name}}}"
        );
    }
    ensure!(
        placeholder.code_place.is_none(),
        "under --batch, the code around {spelling} would run once for each record; write {{{name}:sql}} for a list, as in IN ({{{name}:sql}}), or {{{name}:json}} for an array"
    );
    let is_in_url = placeholder.position.url.is_some_and(|part| part != UrlPart::AfterBase);
    if role.curl_value().is_some_and(|value| !value.is_url())
        || (is_in_url || role.curl.is_some()) && !is_bare_record(placeholder)
    {
        bail!(
            "under --batch, {spelling} would make a call for each record, all for one charge; leave out --batch, or send the records in one body, as in --json {{{name}:json}}"
        );
    }
    ensure!(
        role.curl.is_none_or(|curl| curl.reports_any_failure),
        "under --batch, curl gets a URL for each record, but tells only how the last one went; give it -f --fail-early, or leave out --batch"
    );
    Ok(())
}
