//! One argument of COMMAND: how records fill it, and the checks that keep their data from being
//! taken for syntax.

use anyhow::Result;

use super::code::CodePlace;
use super::encoding::{Encoding, Value, is_unencoded, leaves_path};
use super::form::{Form, Part, Placeholder};
use super::position::{JsonPart, Position, UrlPart};
use super::refusals::{
    is_bare_record, refuse_as_code, refuse_as_program, refuse_repeating, refuse_two_lists,
};
use super::roles::Role;
use super::shell::ShellPlace;
use super::source::{Layout, Numbered, Source};
use super::unusable::{Fault, Unusable};

/// What the system keeps for an argument besides its text: a pointer and a NUL.
const ARGUMENT_OVERHEAD: usize = size_of::<usize>() + 1;

/// How `--batch` is used.
#[derive(Clone, Debug)]
pub struct Batching {
    /// The field that `--key` names, which is the same all through a batch.
    pub key: Option<Source>,
}

#[derive(Clone, Debug)]
pub struct Argument {
    form: Form<Source>,
    role: Role,
    copies: Copies,
}

#[derive(Clone, Debug)]
enum Copies {
    OnePerRecord,
    /// `:json` and `:sql` give a list. Anything else is the same for all records, or is the first's.
    OnePerJob(Option<Batching>),
}

impl Argument {
    pub fn new(form: Form<Source>, role: Role, batching: Option<&Batching>) -> Result<Argument> {
        let mut copies = Copies::OnePerJob(batching.cloned());
        for placeholder in form.placeholders() {
            refuse_as_code(placeholder, role)?;
            refuse_as_program(placeholder, role)?;
            let is_given_once = placeholder.source == Source::Number
                || matches!(placeholder.encoding, Some(Encoding::Json | Encoding::Sql))
                || batching.is_none_or(|batching| batching.is_key(&placeholder.source));
            if !is_given_once {
                refuse_repeating(placeholder, role)?;
                copies = Copies::OnePerRecord;
            }
        }
        if let Some(batching) = batching {
            refuse_two_lists(form.placeholders().filter(|it| !batching.is_key(&it.source)))?;
        }
        Ok(Argument { form, role, copies })
    }

    pub fn has_column(&self) -> bool {
        self.form.placeholders().any(|placeholder| matches!(placeholder.source, Source::Column(_)))
    }

    /// Adds this argument to `arguments`, once for each record if it has to be.
    pub fn fill(
        &self,
        records: &[Numbered],
        layout: &Layout,
        arguments: &mut Vec<Vec<u8>>,
    ) -> Result<(), Unusable> {
        let size = if matches!(self.copies, Copies::OnePerRecord) { 1 } else { records.len() };
        for share in records.chunks(size.max(1)) {
            arguments.push(self.fill_once(share, layout)?);
        }
        Ok(())
    }

    /// How many bytes one more record adds to a batch's arguments.
    pub fn room_for(&self, record: Numbered, layout: &Layout) -> Result<usize, Unusable> {
        let length = self.fill_once(&[record], layout)?.len();
        let fixed = self.form.parts().iter().map(|part| match part {
            Part::Text(text) => text.len(),
            Part::Placeholder(_) => 0,
        });
        let commas = self.form.placeholders().filter(|it| it.encoding == Some(Encoding::Sql));
        Ok(match self.copies {
            Copies::OnePerRecord => length + ARGUMENT_OVERHEAD,
            Copies::OnePerJob(_) => length + commas.count() - fixed.sum::<usize>(),
        })
    }

    fn fill_once(&self, records: &[Numbered], layout: &Layout) -> Result<Vec<u8>, Unusable> {
        let filled = self.form.fill(|placeholder, before| {
            let value = self.value(placeholder, records, layout);
            let text = value.and_then(|value| self.encode(placeholder, &value, before));
            text.map_err(|fault| Unusable::new(fault, &placeholder.name))
        })?;
        if let Some(last) = self.form.placeholders().last()
            && last.encoding != Some(Encoding::Raw)
            && self.role.curl_value().is_some_and(|value| value.is_empty_header(&filled))
        {
            return Err(Unusable::new(Fault::CurlEmptyHeader, &last.name));
        }
        match self.form.parts().first() {
            Some(Part::Placeholder(first))
                if first.encoding != Some(Encoding::Raw)
                    && !self.role.is_past_options
                    && is_like_an_option(&filled) =>
            {
                Err(Unusable::new(Fault::LikeAnOption, &first.name))
            }
            _ => Ok(filled),
        }
    }

    fn value<'a>(
        &self,
        placeholder: &Placeholder<Source>,
        records: &[Numbered<'a>],
        layout: &Layout,
    ) -> Result<Value<'a>, Fault> {
        let source = &placeholder.source;
        let is_list =
            matches!(&self.copies, Copies::OnePerJob(Some(batching)) if !batching.is_key(source));
        if is_list && placeholder.encoding == Some(Encoding::Sql) {
            let literals = records.iter().map(|record| layout.value(source, *record)?.sql());
            return Ok(Value::Sql(literals.collect::<Result<Vec<_>, _>>()?.join(&b',')));
        }
        if placeholder.encoding != Some(Encoding::Json) {
            return layout.value(source, records[0]);
        }
        let json = |record: &Numbered| match source {
            Source::Record => layout.json(record.text),
            _ => layout.value(source, *record)?.json(),
        };
        let written = if is_list {
            format!("[{}]", records.iter().map(json).collect::<Result<Vec<_>, _>>()?.join(","))
        } else {
            json(&records[0])?
        };
        Ok(Value::Json(written.into()))
    }

    fn encode(
        &self,
        placeholder: &Placeholder<Source>,
        value: &Value,
        before: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let Placeholder { source, encoding, .. } = placeholder;
        // `{}` goes in as it is, since a record is often a whole URL, path or piece of JSON.
        let position = match placeholder.position {
            position if !is_bare_record(placeholder) => position,
            Position { json: json @ Some(JsonPart::String), .. } => {
                Position { json, ..Position::default() }
            }
            _ => Position::default(),
        };
        let text = value.encode(*encoding, position, before)?;
        if text.contains(&0) {
            return Err(Fault::Nul);
        }
        if *encoding == Some(Encoding::Raw) {
            return Ok(text);
        }
        let is_in_component = placeholder.position.url == Some(UrlPart::Component);
        if is_bare_record(placeholder)
            && is_in_component
            && leaves_path(before, &text, placeholder.position, true)
        {
            return Err(Fault::DotSegment);
        }
        // Quotes hide a dash from the shell, but not from the command that it runs.
        if placeholder.shell_place == ShellPlace::PossibleOption
            && matches!(encoding, None | Some(Encoding::Shell))
            && !self.role.is_past_options
            && is_like_an_option(&value.text()?)
        {
            return Err(Fault::LikeAnOptionInScript);
        }
        let curl_value = self.role.curl_value();
        curl_value.map_or(Ok(()), |value| value.check(before, &text))?;
        match encoding {
            Some(Encoding::Shell) => {
                let is_read_twice =
                    self.role.hops > 1 || placeholder.shell_place == ShellPlace::Unquoted;
                let value = value.text()?;
                let is_lost = is_read_twice
                    && (value.is_empty() || has_shell_syntax(&value) || is_like_an_option(&value));
                if is_lost { Err(Fault::TwoShells) } else { Ok(text) }
            }
            _ if self.role.is_remote() && text.is_empty() => Err(Fault::EmptyForSsh),
            _ if self.role.is_remote() && has_shell_syntax(&text) => Err(Fault::RemoteShellSyntax),
            Some(Encoding::Json)
                if placeholder.code_place == Some(CodePlace::Quoted)
                    && ends_quotes(before, &text) =>
            {
                Err(Fault::Code)
            }
            None if is_unencoded(position, before)
                && placeholder.code_place.is_some_and(|place| !place.is_plain(&text)) =>
            {
                Err(Fault::Code)
            }
            None if source.is_field()
                && self.form.parts().len() > 1
                && is_unencoded(position, before)
                && !curl_value.is_some_and(|value| value.may_have_line_breaks())
                && memchr::memchr2(b'\n', b'\r', &text).is_some() =>
            {
                Err(Fault::LineBreak)
            }
            _ => Ok(text),
        }
    }
}

impl Batching {
    fn is_key(&self, source: &Source) -> bool {
        self.key.as_ref() == Some(source)
    }
}

fn is_like_an_option(text: &[u8]) -> bool {
    let is_number = matches!(text, [_, b'0'..=b'9' | b'.', ..])
        && str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok());
    text.starts_with(b"-") && !is_number
}

/// Whether JSON could end the quotes that are open in `before`. Only `'…'` can hold any safely.
fn ends_quotes(before: &[u8], json: &[u8]) -> bool {
    !before.ends_with(b"'") || json.iter().any(|byte| matches!(byte, b'\'' | b'\\'))
}

fn has_shell_syntax(text: &[u8]) -> bool {
    let is_plain = |byte: &u8| {
        !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"_-./:@%+=,~".contains(byte)
    };
    text.starts_with(b"~") || !text.iter().all(is_plain)
}
