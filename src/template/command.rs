//! COMMAND, parsed once, and how records get into it.

use std::borrow::Cow;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Result, bail, ensure};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use super::argument::Argument;
use super::encoding::Encoding;
use super::form::{Braces, Form, Placeholder, between_tokens};
use super::invocation::Invocation;
use super::names::{self, is_number, is_plainly_a_field, requires_column};
use super::position::JsonPart;
use super::roles::{self, Role};
use super::source::{Layout, Numbered, Source};
use super::unusable::{HOLDS_NUL, Unusable};
use crate::exit::Exit;
use crate::record::{Format, Header, Key};
use crate::{notice, text};

/// The most that the records of a batch may add to its arguments. A JSON array is one argument,
/// and Linux takes none longer than 128 KiB.
pub const ARGUMENT_ROOM: usize = 120_000;

const DEFAULT_RECORD_TOKEN: &[u8] = b"{}";

/// How a record reaches COMMAND. Journals store these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Arguments = 0,
    Stdin = 1,
    /// As one line, to a process that keeps running.
    Worker = 2,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The text that `-I` puts in the place of `{}`.
    pub placeholder: Option<Vec<u8>>,
    pub channel: Channel,
    pub is_batched: bool,
    pub format: Format,
    /// What `--delimiter` gives.
    pub delimiter: Option<char>,
    pub key: Option<Key>,
}

#[derive(Clone, Debug)]
pub struct Template {
    words: Vec<Vec<u8>>,
    options: Options,
    layout: Layout,
    arguments: Vec<Argument>,
}

impl Template {
    pub fn new(command: Vec<OsString>, options: Options) -> Result<Template> {
        let words: Vec<Vec<u8>> = command.into_iter().map(OsString::into_vec).collect();
        ensure!(words.first().is_some_and(|program| !program.is_empty()), "COMMAND is empty");
        ensure!(!options.record_token().is_empty(), "-I needs some text to look for, such as -I %");
        let layout = Layout::new(options.format, options.delimiter, None);
        let mut template = Template { words, options, layout, arguments: Vec::new() };
        template.arguments = template.parse(None)?;
        Ok(template)
    }

    /// Finds the columns that the placeholders name. It must come before the first CSV row.
    pub fn bind(&mut self, header: &Header) -> Result<()> {
        self.options.key.iter_mut().try_for_each(|key| key.bind(header))?;
        self.layout = Layout::new(self.options.format, None, Some(header));
        self.arguments = self.parse(Some(header)).map_err(|why| Exit::Usage.because(why))?;
        // Nothing else would show that the first row was data or a title.
        let uses_names = |placeholder: &Placeholder| match placeholder.source {
            Source::Column(_) => !is_number(&placeholder.name),
            Source::Record => placeholder.encoding == Some(Encoding::Json),
            _ => false,
        };
        if self.channel() == Channel::Arguments && !self.placeholders().any(uses_names) {
            notice::post(format!(
                "{} is taken as the header, and is not run: `{}`; if there is no header, use --delimiter {} alone in place of --csv, for {{1}} and {{2}}",
                header.origin(),
                text::excerpt(header.text()),
                text::shell_word(&[header.dialect().separator]),
            ));
        }
        Ok(())
    }

    /// The columns that COMMAND names and that a CSV header must have, without those given by number.
    pub fn required_columns(&self) -> Vec<String> {
        let mut columns = Vec::new();
        for (word, role) in self.words.iter().zip(roles::of(&self.words)) {
            for text in between_tokens(word, self.options.token_in_arguments()) {
                let required =
                    Braces::all_in(text).into_iter().filter(|it| requires_column(*it, role));
                columns.extend(required.map(|braces| braces.name.to_owned()));
            }
        }
        columns
    }

    pub fn has_columns(&self) -> bool {
        self.placeholders().any(|placeholder| matches!(placeholder.source, Source::Column(_)))
    }

    pub fn channel(&self) -> Channel {
        self.options.channel
    }

    /// The job for one record, or for a batch whose records have each passed `room_for`.
    pub fn fill<'a>(&'a self, records: &[Numbered<'a>]) -> Result<Invocation<'a>, Unusable> {
        records.iter().try_for_each(|record| self.check_format(record))?;
        let mut arguments = Vec::with_capacity(self.arguments.len());
        for argument in &self.arguments {
            argument.fill(records, &self.layout, &mut arguments)?;
        }
        let arguments = arguments.into_iter().map(CString::new).collect::<Result<_, _>>();
        Ok(Invocation {
            arguments: arguments.map_err(|_| Unusable::new(HOLDS_NUL, ""))?,
            stdin: match self.channel() {
                Channel::Arguments => None,
                Channel::Stdin => Some(self.layout.stdin(records, self.options.is_batched)),
                Channel::Worker => Some(vec![self.line(records)?, b"\n".into()]),
            },
        })
    }

    fn line<'a>(&self, records: &[Numbered<'a>]) -> Result<Cow<'a, [u8]>, Unusable> {
        self.layout.line(records, self.options.is_batched).map_err(|fault| Unusable::new(fault, ""))
    }

    /// Checks a record for a batch, and says how much of `ARGUMENT_ROOM` it takes.
    pub fn room_for(&self, record: Numbered) -> Result<usize, Unusable> {
        self.check_format(&record)?;
        if self.channel() == Channel::Worker {
            return self.line(&[record]).map(|_| 0);
        }
        self.arguments.iter().map(|argument| argument.room_for(record, &self.layout)).sum()
    }

    /// What `{:json}` gives for one record, or failing that its text as a JSON string.
    pub fn record_json(&self, text: &[u8]) -> String {
        let as_string = |_| serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
        self.layout.json(&Source::Record, Numbered { number: 0, text }).unwrap_or_else(as_string)
    }

    /// The same for the same command, whichever text `-I` gives the record.
    ///
    /// Journals store it, so it must not change. Other placeholders count as the text that they are
    /// typed as, and a command with no `{}` as if it ended in one.
    pub fn fingerprint(&self) -> u128 {
        let mut spelled = vec![self.channel() as u8];
        let mut has_token = false;
        for word in &self.words {
            let between = between_tokens(word, self.options.token_in_arguments());
            has_token |= between.len() > 1;
            spelled.extend(between.join(&b"\0r"[..]));
            spelled.extend(b"\0w");
        }
        if !has_token && self.channel() == Channel::Arguments {
            spelled.extend(b"\0r\0w");
        }
        xxh3_128(&spelled)
    }

    fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.arguments.iter().flat_map(|argument| &argument.form.placeholders)
    }

    fn check_format(&self, record: &Numbered) -> Result<(), Unusable> {
        if self.options.format == Format::JsonLines
            && let Err(why) = serde_json::from_slice::<&RawValue>(record.text)
        {
            let why = why.to_string().replace("line 1 ", "");
            let cure = "--jsonl needs one value on each line, as from `jq -c .`, or `jq -c '.[]'` for an array";
            return Err(Unusable::new(&format!("is not JSON ({why}); {cure}"), ""));
        }
        Ok(())
    }

    fn parse(&self, header: Option<&Header>) -> Result<Vec<Argument>> {
        let options = &self.options;
        // The record may yet be appended, and that last word needs a role too.
        let words = [&self.words[..], &[options.record_token().to_vec()]].concat();
        let roles = roles::of(&words);
        let forms = words.iter().zip(&roles).map(|(word, &role)| {
            let resolve = |braces: Braces| names::resolve(braces, role, options, header);
            Form::new(word, options.token_in_arguments(), role, resolve)
        });
        let mut forms = forms.collect::<Result<Vec<_>>>()?;
        let appended = forms.pop();
        if let Some(Placeholder { spelling, .. }) = forms[0].placeholders.first() {
            bail!(
                "{spelling} cannot be the program, because a record is never run; pass it as an argument: sh -c '… \"$1\"' _ {spelling}"
            );
        }
        let placeholders = Vec::from_iter(forms.iter().flat_map(|form| &form.placeholders));
        if let (Channel::Worker, [Placeholder { spelling, .. }, ..]) =
            (options.channel, &placeholders[..])
        {
            bail!(
                "{spelling} cannot be filled in, since a worker reads its records on stdin; if these braces belong to the command, put blanks inside them, as in {{ }} or {{ id }}"
            );
        }
        if !options.has_own_token() {
            self.refuse_empty_object(&placeholders)?;
            if !options.has_named_fields()
                && placeholders.iter().all(|it| it.source != Source::Record)
            {
                self.refuse_fields(&roles)?;
            }
        }
        let awaits_header = options.format == Format::Csv && header.is_none();
        if placeholders.is_empty() && options.channel == Channel::Arguments && !awaits_header {
            forms.extend(appended);
        }
        let key = options.key.as_ref().and_then(Source::of_key);
        let argument = |(form, role)| Argument::new(form, role, options.is_batched, key.as_ref());
        forms.into_iter().zip(roles).map(argument).collect()
    }

    /// Beside fields, the `{}` in `"meta":{}` may as well be an empty object as the record.
    fn refuse_empty_object(&self, placeholders: &[&Placeholder]) -> Result<()> {
        let has_fields = self.options.has_named_fields() || self.options.delimiter.is_some();
        // Alone, a JSON line is sound where JSON wants a value. A CSV row never is.
        let is_in_doubt = self.options.format == Format::Csv
            || has_fields && !placeholders.iter().all(|it| it.is_bare_record());
        let is_value =
            |it: &&Placeholder| it.is_bare_record() && it.position.json == Some(JsonPart::Value);
        ensure!(
            !is_in_doubt || !placeholders.iter().any(is_value),
            "{{}} inside JSON would become the whole record; write {{ }} for an empty object, or {{:json}} for the record"
        );
        Ok(())
    }

    /// Without this, `{id}` would go to the command as it is, with the record appended.
    fn refuse_fields(&self, roles: &[Role]) -> Result<()> {
        let escape = match self.channel() {
            Channel::Arguments => "add {} for the record",
            Channel::Stdin | Channel::Worker => "move it into a script",
        };
        for (at, word) in self.words.iter().enumerate() {
            for braces in Braces::all_in(word) {
                ensure!(
                    !is_plainly_a_field(braces, &self.words[..=at], roles[at])
                        || self.options.delimiter.is_some() && is_number(braces.name),
                    "{{{}}} names a field, but plain records have none; add --delimiter C alone for numbered columns with no header, --csv for columns under a header, or --jsonl for JSON lines\n\
                     (if these braces belong to the command, {escape})",
                    text::printable(braces.inside.as_bytes()),
                );
            }
        }
        Ok(())
    }
}

impl Options {
    pub(super) fn has_named_fields(&self) -> bool {
        matches!(self.format, Format::Csv | Format::JsonLines)
    }

    /// `-I` chose other text for the record, so `{}`, `{/}` and their kin are the command's own.
    pub(super) fn has_own_token(&self) -> bool {
        self.record_token() != DEFAULT_RECORD_TOKEN
    }

    /// The text that stands for the whole record.
    fn record_token(&self) -> &[u8] {
        self.placeholder.as_deref().unwrap_or(DEFAULT_RECORD_TOKEN)
    }

    /// Under `--stdin` the record is not in the arguments, and `{}` is plain text.
    fn token_in_arguments(&self) -> Option<&[u8]> {
        (self.channel != Channel::Stdin).then(|| self.record_token())
    }
}
