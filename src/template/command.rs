//! COMMAND, parsed once, and how records get into it.

use std::borrow::Cow;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use xxhash_rust::xxh3::xxh3_128;

use super::argument::{Argument, Batching};
use super::form::{self, Form, Part, Placeholder};
use super::invocation::Invocation;
use super::names::{Names, is_plainly_a_field, required_column};
use super::refusals::refuse_as_empty_object;
use super::roles::{self, Role};
use super::source::{Layout, Numbered, Source};
use super::unusable::{Fault, Unusable};
use crate::exit::Exit;
use crate::record::{Format, Header, Key};
use crate::text;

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
        Ok(())
    }

    /// The columns that COMMAND names and that a CSV header must have, without those given by number.
    pub fn required_columns(&self) -> Vec<String> {
        let mut columns = Vec::new();
        for (word, role) in self.words.iter().zip(roles::of(&self.words)) {
            for text in self.options.between_record_tokens(word) {
                let _ = form::split::<Source>(text, |braces| {
                    columns.extend(required_column(braces, role).map(String::from));
                    Ok(None)
                });
            }
        }
        columns
    }

    pub fn has_columns(&self) -> bool {
        self.arguments.iter().any(Argument::has_column)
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
            arguments: arguments.map_err(|_| Unusable::new(Fault::Nul, ""))?,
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
        self.layout.json(text).unwrap_or_else(as_string)
    }

    /// The same for the same command, whichever text `-I` gives the record.
    ///
    /// Journals store it, so it must not change. Other placeholders count as the text that they are
    /// typed as, and a command with no `{}` as if it ended in one.
    pub fn fingerprint(&self) -> u128 {
        let mut spelled = vec![self.channel() as u8];
        let mut has_token = false;
        for word in &self.words {
            let between = self.options.between_record_tokens(word);
            has_token |= between.len() > 1;
            spelled.extend(between.join(&b"\0r"[..]));
            spelled.extend(b"\0w");
        }
        if !has_token && self.channel() == Channel::Arguments {
            spelled.extend(b"\0r\0w");
        }
        xxh3_128(&spelled)
    }

    fn check_format(&self, record: &Numbered) -> Result<(), Unusable> {
        self.layout.check(record.text).map_err(|fault| Unusable::new(fault, ""))
    }

    fn parse(&self, header: Option<&Header>) -> Result<Vec<Argument>> {
        let Options { format, channel, is_batched, ref key, .. } = self.options;
        let token = self.options.record_token();
        let has_own_token = token != DEFAULT_RECORD_TOKEN;
        let has_fields = matches!(format, Format::Csv | Format::JsonLines);
        let has_plain_columns = !has_fields && self.options.delimiter.is_some();
        let names = Names { format, header, has_plain_columns, has_own_token };
        // The record may yet be appended, and that last word needs a role too.
        let roles = roles::of(&[&self.words[..], &[token.to_vec()]].concat());
        let forms =
            self.words.iter().zip(&roles).map(|(word, role)| self.form(word, *role, &names));
        let mut forms = forms.collect::<Result<Vec<_>>>()?;
        if let Some(placeholder) = forms[0].placeholders().next() {
            let shown = &placeholder.spelling;
            bail!(
                "{shown} cannot be the program, because a record is never run; pass it as an argument: sh -c '… \"$1\"' _ {shown}"
            );
        }
        let placeholders = || forms.iter().flat_map(Form::placeholders);
        if let (Channel::Worker, Some(placeholder)) = (channel, placeholders().next()) {
            bail!(
                "{} cannot be filled in, since a worker reads its records on stdin; if these braces belong to the command, put blanks inside them, as in {{ }} or {{ id }}",
                placeholder.spelling
            );
        }
        let has_record = placeholders().any(|placeholder| placeholder.source == Source::Record);
        if !has_fields && !has_record && !names.has_own_token {
            self.refuse_fields(&roles, &names)?;
        }
        // Alone, a JSON line is sound where JSON wants a value. A CSV row never is.
        let has_others = placeholders()
            .any(|placeholder| placeholder.spelling != "{}" || placeholder.encoding.is_some());
        if !has_own_token
            && (format == Format::Csv || (has_fields || has_plain_columns) && has_others)
        {
            placeholders().try_for_each(refuse_as_empty_object)?;
        }
        let awaits_header = format == Format::Csv && header.is_none();
        if placeholders().next().is_none() && channel == Channel::Arguments && !awaits_header {
            forms.push(Form::new(vec![whole_record(token)], roles[forms.len()]));
        }
        let batching = Batching { key: key.as_ref().and_then(Source::of_key) };
        let batching = is_batched.then_some(&batching);
        forms
            .into_iter()
            .zip(roles)
            .map(|(form, role)| Argument::new(form, role, batching))
            .collect()
    }

    fn form(&self, word: &[u8], role: Role, names: &Names) -> Result<Form<Source>> {
        let mut parts = Vec::new();
        for (index, text) in self.options.between_record_tokens(word).into_iter().enumerate() {
            if index > 0 {
                parts.push(whole_record(self.options.record_token()));
            }
            parts.extend(form::split(text, |braces| names.resolve(braces, role))?);
        }
        Ok(Form::new(parts, role))
    }

    /// Without this, `{id}` would go to the command as it is, with the record appended.
    fn refuse_fields(&self, roles: &[Role], names: &Names) -> Result<()> {
        let escape = if self.channel() == Channel::Arguments {
            "add {} for the record"
        } else {
            "move it into a script"
        };
        for (at, word) in self.words.iter().enumerate() {
            form::split::<Source>(word, |braces| {
                ensure!(
                    !is_plainly_a_field(braces, &self.words[..=at], roles[at])
                        || names.resolve(braces, roles[at])?.is_some(),
                    "{{{}}} names a field, but plain records have none; add --delimiter C alone for numbered columns with no header, --csv for columns under a header, or --jsonl for JSON lines\n\
                     (if these braces belong to the command, {escape})",
                    text::printable(braces.inside.as_bytes()),
                );
                Ok(None)
            })?;
        }
        Ok(())
    }
}

impl Options {
    /// The text that stands for the whole record.
    fn record_token(&self) -> &[u8] {
        self.placeholder.as_deref().unwrap_or(DEFAULT_RECORD_TOKEN)
    }

    /// Under `--stdin` the record is not in the arguments, and `{}` is plain text.
    fn between_record_tokens<'a>(&self, mut word: &'a [u8]) -> Vec<&'a [u8]> {
        let mut texts = Vec::new();
        while self.channel != Channel::Stdin
            && let Some(at) = memmem::find(word, self.record_token())
        {
            texts.push(&word[..at]);
            word = &word[at + self.record_token().len()..];
        }
        texts.push(word);
        texts
    }
}

fn whole_record(token: &[u8]) -> Part<Source> {
    let spelling = text::printable(token);
    Part::Placeholder(Placeholder { spelling, ..Placeholder::new(Source::Record, "", None) })
}
