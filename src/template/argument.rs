//! One argument of COMMAND: how records fill it, and the checks that keep their data from being
//! taken for syntax.

use anyhow::{Result, ensure};

use super::code::CodePlace;
use super::encoding::{DOT_SEGMENT, Encoding, Value, leaves_path};
use super::form::{Form, Placeholder};
use super::position::{JsonPart, Position, STAND_IN, UrlPart};
use super::refusals::{refuse_as_code, refuse_repeating};
use super::roles::Role;
use super::shell::ShellPlace;
use super::source::{Layout, Numbered, Source};
use super::unusable::{Fault, HOLDS_NUL, Unusable, fail_if};

/// What the system keeps for an argument besides its text: a pointer and a NUL.
const ARGUMENT_OVERHEAD: usize = size_of::<usize>() + 1;

#[derive(Clone, Debug)]
pub struct Argument {
    pub form: Form,
    role: Role,
    /// A batch has it once for each record.
    is_repeated: bool,
    /// What a batch makes a list of, where it has `:json` or `:sql`.
    lists: Vec<Source>,
}

impl Argument {
    /// `key` is the field that `--key` names, which is the same all through a batch.
    pub fn new(form: Form, role: Role, is_batched: bool, key: Option<&Source>) -> Result<Argument> {
        let (mut is_repeated, mut lists, mut sql_list) = (false, Vec::new(), None);
        for placeholder in &form.placeholders {
            refuse_as_code(placeholder, role)?;
            match placeholder.encoding {
                _ if !is_batched || key == Some(&placeholder.source) => {}
                Some(Encoding::Json) => lists.push(placeholder.source.clone()),
                Some(Encoding::Sql) => {
                    // SQL would not pair their values: `VALUES ({a:sql}, {b:sql})` is one long row.
                    let first = *sql_list.get_or_insert(placeholder);
                    ensure!(
                        first.source == placeholder.source,
                        "under --batch, {} and {} would be two lists, not rows; leave out --batch, or give the rows to the command with --stdin",
                        first.spelling,
                        placeholder.spelling
                    );
                    lists.push(placeholder.source.clone());
                }
                _ if placeholder.source == Source::Number => {}
                _ => {
                    refuse_repeating(placeholder, role)?;
                    is_repeated = true;
                }
            }
        }
        Ok(Argument { form, role, is_repeated, lists })
    }

    /// Adds this argument to `arguments`, once for each record if it has to be.
    pub fn fill(
        &self,
        records: &[Numbered],
        layout: &Layout,
        arguments: &mut Vec<Vec<u8>>,
    ) -> Result<(), Unusable> {
        for share in records.chunks(if self.is_repeated { 1 } else { records.len().max(1) }) {
            arguments.push(self.fill_once(share, layout)?);
        }
        Ok(())
    }

    /// How many bytes one more record adds to a batch's arguments.
    pub fn room_for(&self, record: Numbered, layout: &Layout) -> Result<usize, Unusable> {
        let length = self.fill_once(&[record], layout)?.len();
        let Form { text, placeholders } = &self.form;
        let typed = text.len() - placeholders.len() * STAND_IN.len();
        let commas = placeholders.iter().filter(|it| it.encoding == Some(Encoding::Sql)).count();
        Ok(if self.is_repeated { length + ARGUMENT_OVERHEAD } else { length + commas - typed })
    }

    fn fill_once(&self, records: &[Numbered], layout: &Layout) -> Result<Vec<u8>, Unusable> {
        let filled = self.form.fill(|placeholder, before| {
            let value = self.value(placeholder, records, layout);
            let text = value.and_then(|value| self.encode(placeholder, &value, before));
            text.map_err(|fault| Unusable::new(fault, &placeholder.name))
        })?;
        let is_checked = |placeholder: &&Placeholder| placeholder.encoding != Some(Encoding::Raw);
        if let Some(last) = self.form.placeholders.last().filter(is_checked)
            && self.role.curl_value.is_some_and(|value| value.is_empty_header(&filled))
        {
            let fault = "is empty, so curl would leave the header out; write {:raw} to allow that";
            return Err(Unusable::new(fault, &last.name));
        }
        if let Some(first) = self.form.placeholders.first().filter(is_checked)
            && first.at == 0
            && !self.role.is_past_options
            && is_like_an_option(&filled)
        {
            let fault = "would be taken for an option; put -- before it in COMMAND, or write {:raw} to allow that";
            return Err(Unusable::new(fault, &first.name));
        }
        Ok(filled)
    }

    fn value<'a>(
        &self,
        placeholder: &Placeholder,
        records: &[Numbered<'a>],
        layout: &Layout,
    ) -> Result<Value<'a>, Fault> {
        let source = &placeholder.source;
        let is_list = !self.is_repeated && self.lists.contains(source);
        match placeholder.encoding {
            Some(Encoding::Sql) if is_list => {
                let literals = records.iter().map(|record| layout.value(source, *record)?.sql());
                Ok(Value::Sql(literals.collect::<Result<Vec<_>, _>>()?.join(&b',')))
            }
            Some(Encoding::Json) if is_list => {
                Ok(Value::Json(layout.array(source, records)?.into()))
            }
            Some(Encoding::Json) => Ok(Value::Json(layout.json(source, records[0])?.into())),
            _ => layout.value(source, records[0]),
        }
    }

    fn encode(
        &self,
        placeholder: &Placeholder,
        value: &Value,
        before: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let mut position = placeholder.position;
        // `{}` goes in as it is, since a record is often a whole URL, path or piece of JSON.
        if placeholder.is_bare_record() {
            let json = position.json.filter(|&part| part == JsonPart::String);
            position = Position { json, ..Position::default() };
        }
        let text = value.encode(placeholder.encoding, position, before)?;
        fail_if(text.contains(&0), HOLDS_NUL)?;
        if placeholder.encoding == Some(Encoding::Raw) {
            return Ok(text);
        }
        if placeholder.is_bare_record() {
            check_record_in_url(placeholder.position, before, &text)?;
        }
        self.role.curl_value.map_or(Ok(()), |option| option.check(before, &text))?;
        self.check_for_shells(placeholder, value, &text)?;
        let is_unencoded = placeholder.encoding.is_none() && !position.encodes(before);
        let is_code = match (placeholder.code_place, placeholder.encoding) {
            (Some(CodePlace::Quoted), Some(Encoding::Json)) => ends_quotes(before, &text),
            (place, _) => is_unencoded && place.is_some_and(|place| !place.is_plain(&text)),
        };
        fail_if(
            is_code,
            "is not plain text, and could run as code there; pass it as an argument of its own, or outside quotes write {:sql}, {:sh} or {:json}; if this is not code, write {:raw}",
        )?;
        let must_be_one_line = is_unencoded
            && placeholder.source.is_field()
            && self.form.text != STAND_IN
            && !self.role.curl_value.is_some_and(|option| option.may_have_line_breaks());
        fail_if(
            must_be_one_line && memchr::memchr2(b'\n', b'\r', &text).is_some(),
            "would put a line break inside an argument; write {:raw} to allow that, or {:url} or {:json} to encode it",
        )?;
        Ok(text)
    }

    /// `text` is `value` as it is encoded.
    fn check_for_shells(
        &self,
        placeholder: &Placeholder,
        value: &Value,
        text: &[u8],
    ) -> Result<(), Fault> {
        let Placeholder { encoding, shell_place, .. } = *placeholder;
        // Quotes hide a dash from the shell, but not from the command that it runs.
        fail_if(
            shell_place == ShellPlace::PossibleOption
                && matches!(encoding, None | Some(Encoding::Shell))
                && !self.role.is_past_options
                && is_like_an_option(&value.text()?),
            "would be taken for an option; put -- before it in the shell's command",
        )?;
        if encoding == Some(Encoding::Shell) {
            let is_read_twice = self.role.hops > 1 || shell_place == ShellPlace::Unquoted;
            let value = value.text()?;
            fail_if(
                is_read_twice && (!is_plain_word(&value) || is_like_an_option(&value)),
                "would be read twice, and the quotes of :sh last for only one shell; send it with --stdin",
            )
        } else {
            fail_if(
                self.role.is_remote() && !is_plain_word(text),
                "is empty, or has characters that the shell behind ssh would act on; write {:sh} to quote it",
            )
        }
    }
}

/// A bare `{}` is not encoded, since it may be already. So it fails where that would matter.
fn check_record_in_url(position: Position, before: &[u8], text: &[u8]) -> Result<(), Fault> {
    let is_in_component = position.url == Some(UrlPart::Component);
    fail_if(is_in_component && leaves_path(before, text, position, true), DOT_SEGMENT)?;
    fail_if(
        position.is_parameter
            && position.url_after(before).is_some()
            && memchr::memchr3(b'&', b'#', b'+', text).is_some(),
        "has &, # or +, which would add or change a parameter; write {:url} to encode it, or {:raw} if it is encoded already",
    )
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

/// Whether a shell reads `text` as one word, and leaves it as it is.
fn is_plain_word(text: &[u8]) -> bool {
    let is_plain = |byte: &u8| {
        !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"_-./:@%+=,~".contains(byte)
    };
    !matches!(text, [] | [b'~', ..]) && text.iter().all(is_plain)
}
