//! The places in COMMAND where no record could stand safely, each of which is a usage error.

use anyhow::{Result, bail, ensure};

use super::code::CodePlace;
use super::encoding::Encoding;
use super::form::Placeholder;
use super::position::UrlPart;
use super::roles::{Language, Role};
use super::shell::ShellPlace;
use super::source::Source;

/// As a script, in one, or as a program that a wrapper or a shell runs. `:raw` says that it is meant.
pub fn refuse_as_code(placeholder: &Placeholder, role: Role) -> Result<()> {
    let Placeholder { source, name, spelling, encoding, code_place, shell_place, .. } = placeholder;
    if *encoding == Some(Encoding::Raw) || *source == Source::Number {
        return Ok(());
    }
    let is_quoted = *encoding == Some(Encoding::Shell);
    // A script that ssh carries is read by two shells, and quotes last for only one.
    if let Some(language) = role.script
        && (!is_quoted || language != Language::Shell || role.is_remote())
    {
        let safe_form = match language {
            Language::Shell => "sh -c '… \"$1\"' _",
            Language::Other => "read sys.argv[1], ARGV[1] or the like, and end COMMAND with",
        };
        let escape = if source.is_field() {
            "(if these braces belong to the script, put it in a file)"
        } else {
            "(if this belongs to the script, choose another placeholder with -I)"
        };
        bail!(
            "a record inside a script would run as code; pass it as an argument: {safe_form} {spelling}\n{escape}"
        );
    }
    if is_quoted && *shell_place == ShellPlace::Unclear {
        let cure = if role.is_remote() {
            format!("start the command with v={{{name}:sh}}; and use \"$v\"")
        } else {
            format!("pass it as an argument: sh -c '… \"$1\"' _ {{{name}}}")
        };
        bail!(
            "the shell might not read {{{name}:sh}} as one word here; {cure}\n\
             (:sh brings its own quotes, so it must stand outside others, and before any #, <<, backquote, arithmetic or nested quoting)"
        );
    }
    let brings_quotes = *encoding == Some(Encoding::Sql) || is_quoted && !role.reaches_shell();
    ensure!(
        !brings_quotes || *code_place != Some(CodePlace::Quoted),
        "the encoding of {{{name}}} brings its own quotes; take away those around it"
    );
    ensure!(
        (!role.is_program || role.is_remote()) && *shell_place != ShellPlace::Program,
        "{spelling} cannot be the program, because a record is never run; name a program before it, or write {{{name}:raw}} to allow that"
    );
    Ok(())
}

/// A second copy of a JSON body or of a script would not be read as more of the first, and a second
/// URL is a second call.
pub fn refuse_repeating(placeholder: &Placeholder, role: Role) -> Result<()> {
    let Placeholder { name, spelling, position, code_place, .. } = placeholder;
    ensure!(
        position.json.is_none(),
        "under --batch, {spelling} has a value for each record; write {{{name}:json}} for an array of them"
    );
    ensure!(
        role.script.is_none(),
        "under --batch, give a script its records as arguments: sh -c '… \"$@\"' _ {{{name}}}"
    );
    ensure!(
        code_place.is_none(),
        "under --batch, the code around {spelling} would run once for each record; write {{{name}:sql}} for a list, as in IN ({{{name}:sql}}), or {{{name}:json}} for an array"
    );
    let is_call = role.is_for_curl || position.url.is_some_and(|part| part != UrlPart::AfterBase);
    ensure!(
        role.curl_value.is_none_or(|value| value.is_url())
            && (!is_call || placeholder.is_bare_record()),
        "under --batch, {spelling} would make a call for each record, all for one charge; leave out --batch, or send the records in one body, as in --json {{{name}:json}}"
    );
    ensure!(
        !role.may_hide_failures,
        "under --batch, curl gets a URL for each record, but tells only how the last one went; give it -f --fail-early, or leave out --batch"
    );
    Ok(())
}
