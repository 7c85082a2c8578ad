//! Why a record cannot be given to COMMAND, and what the user can do about it.

use std::fmt;

use crate::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The parser's complaint.
    NotJson(String),
    Missing,
    /// The value is missing, from a line that is an array.
    MissingInArray,
    Null,
    LoneSurrogate,
    NotUtf8,
    Nul,
    NotAHost,
    LikeAnOption,
    LikeAnOptionInScript,
    Code,
    TwoShells,
    SqlBackslash,
    DotSegment,
    EmptySegment,
    EmptyForSsh,
    RemoteShellSyntax,
    LineBreak,
    SeveralLines,
    CurlBodyFile,
    CurlFile,
    CurlEmptyHeader,
    CurlVariable,
    CurlUrlencodeSyntax,
    CurlFormSyntax,
}

/// The record fails alone, and another attempt would fare no better.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unusable {
    fault: Fault,
    /// What stands before the colon in the placeholder that met the fault.
    name: String,
}

impl Unusable {
    pub fn new(fault: Fault, name: &str) -> Unusable {
        Unusable { fault, name: text::printable(name.as_bytes()) }
    }
}

impl fmt::Display for Unusable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.name;
        let value = if name.is_empty() { "it".to_owned() } else { format!("its {{{name}}}") };
        let message = match &self.fault {
            Fault::NotJson(why) => {
                format!(
                    "it is not JSON ({why}); --jsonl needs one value on each line, as from `jq -c .`, or `jq -c '.[]'` for an array"
                )
            }
            Fault::Missing => format!("it has no {name}"),
            Fault::MissingInArray => {
                format!("it is an array, and has no {name}; `jq -c '.[]'` gives each item a line")
            }
            Fault::LoneSurrogate => format!(
                "{value} holds half of a surrogate pair, which is not text; {{{name}:json}} passes that on"
            ),
            Fault::Null => {
                format!("{value} is null, which is not text; {{{name}:json}} passes that on")
            }
            Fault::NotUtf8 => {
                format!("{value} is not UTF-8, as JSON must be; convert the input with iconv")
            }
            Fault::Nul => format!("{value} holds a NUL, which no argument can; use --stdin"),
            Fault::NotAHost => format!(
                "{value} would change the URL's host; put a / before it, or write {{{name}:raw}} to allow that"
            ),
            Fault::LikeAnOption => format!(
                "{value} would be taken for an option; put -- before it in COMMAND, or write {{{name}:raw}} to allow that"
            ),
            Fault::LikeAnOptionInScript => format!(
                "{value} would be taken for an option; put -- before it in the shell's command"
            ),
            Fault::Code => format!(
                "{value} is not plain text, and could run as code there; pass it as an argument of its own, or outside quotes write {{{name}:sql}}, {{{name}:sh}} or {{{name}:json}}; if this is not code, write {{{name}:raw}}"
            ),
            Fault::TwoShells => format!(
                "{value} would be read twice, and the quotes of :sh last for only one shell; send it with --stdin"
            ),
            Fault::SqlBackslash => format!(
                "{value} holds a backslash, which databases read in different ways; pass it to a script that binds it as a parameter"
            ),
            Fault::DotSegment => format!(
                "{value} would be a . or .. in the URL's path, which names something else; write {{{name}:raw}} to allow that"
            ),
            Fault::CurlEmptyHeader => format!(
                "{value} is empty, so curl would leave the header out; write {{{name}:raw}} to allow that"
            ),
            Fault::CurlVariable => format!(
                "{value} has {{{{, which curl would take for a variable; use the option without expand-"
            ),
            Fault::EmptySegment => format!(
                "{value} is empty, so the URL would name something else; write {{{name}:raw}} to allow that"
            ),
            Fault::EmptyForSsh => format!(
                "{value} is empty, so the shell behind ssh would not see it; write {{{name}:sh}} to quote it"
            ),
            Fault::CurlBodyFile => format!(
                "{value} starts with @, so curl would send a file; use --data-raw for the text, or type the @ in COMMAND"
            ),
            Fault::CurlFile => format!(
                "{value} starts with @, so curl would read a file; write {{{name}:raw}} to allow that"
            ),
            Fault::CurlUrlencodeSyntax => format!(
                "{value} has = or @, which curl would take for the end of a name or for a file; write name={{{name}}} or ={{{name}}}"
            ),
            Fault::CurlFormSyntax => format!(
                "{value} would be taken by curl -F for a file or for its own syntax; use --form-string name={{{name}}} for text"
            ),
            Fault::RemoteShellSyntax => format!(
                "{value} has characters that the shell behind ssh would act on; write {{{name}:sh}} to quote them"
            ),
            Fault::SeveralLines => format!(
                "{value} has a line break, and a worker reads one line; --batch 1 sends it in a JSON array"
            ),
            Fault::LineBreak => format!(
                "{value} would put a line break inside an argument; write {{{name}:raw}} to allow that, or {{{name}:url}} or {{{name}:json}} to encode it"
            ),
        };
        formatter.write_str(&message)
    }
}
