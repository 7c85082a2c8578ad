//! The options that say where the values in a record are, and what a COMMAND may be limited by.

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem::Finder;

use crate::record::{Format, Framing, Key, Pattern, json};
use crate::units::{Rate, Unit};

/// `--key` or `--time` as it is typed. `fit_key` then fits it to the other options.
pub fn key(text: &str) -> Result<Key> {
    let (kind, detail) = text.split_once(':').unwrap_or((text, ""));
    match (kind.to_ascii_lowercase().as_str(), detail) {
        ("host", "") => Ok(Key::Host),
        ("field", name) => match name.trim() {
            "" | "0" => bail!("fields are numbered from 1, as in field:1"),
            name => Ok(match name.parse::<std::num::NonZeroUsize>() {
                Ok(number) => Key::Field { index: number.get() - 1, delimiter: None },
                Err(_) => Key::ColumnName(name.into()),
            }),
        },
        ("regex", "") => bail!("the pattern is missing, as in 'regex:user=(\\w+)'"),
        ("regex", source) => Ok(Key::Regex(Box::new(Pattern::new(source)?))),
        ("json", path) => {
            let path = json::path(path);
            Ok(Key::Json(
                path.context("a path is names with dots between, as in json:user.id")?.into(),
            ))
        }
        (_, "") => bail!(
            "a key is field:N, regex:RE, json:PATH or host; with --csv, write field:{} for that column",
            crate::text::printable(kind.as_bytes())
        ),
        _ => bail!("a key is field:N, regex:RE, json:PATH or host"),
    }
}

/// `option` is the one that gave the key, for messages.
pub fn fit_key(key: Key, format: Format, delimiter: Option<char>, option: &str) -> Result<Key> {
    Ok(match (key, format) {
        (Key::Field { index, .. }, Format::Csv) => Key::ColumnName((index + 1).to_string()),
        (Key::Json(_), Format::Csv) => {
            bail!("{option} json: reads JSON lines; with --csv, name a column, as in field:email")
        }
        (key, Format::Csv) => key,
        (Key::ColumnName(_), Format::JsonLines) => {
            bail!(
                "{option} field: names a CSV column; with --jsonl, give a path, as in json:user.id"
            )
        }
        (Key::ColumnName(_), _) => {
            bail!(
                "fields are numbered from 1, as in {option} field:1; only with --csv do they have names"
            )
        }
        (Key::Field { index, .. }, _) => {
            let finder = |letter: char| Box::new(Finder::new(&letter.to_string()).into_owned());
            Key::Field { index, delimiter: delimiter.map(finder) }
        }
        (key, _) => key,
    })
}

pub fn format(framing: Framing, is_csv: bool, is_jsonl: bool) -> Format {
    match framing {
        _ if is_csv => Format::Csv,
        _ if is_jsonl => Format::JsonLines,
        Framing::Terminated(0) => Format::NulEnded,
        Framing::Chunk(_) => Format::Chunks,
        _ => Format::Lines,
    }
}

pub fn csv_delimiter(delimiter: Option<char>) -> Result<Option<u8>> {
    let Some(letter) = delimiter else { return Ok(None) };
    ensure!(
        letter.is_ascii() && !matches!(letter, '"' | '\r' | '\n'),
        "with --csv, --delimiter must be an ASCII character other than a quote or a line break"
    );
    Ok(Some(letter as u8))
}

/// For a COMMAND with neither `--stdin` nor `-l`. `limits` are RATE, `--total` and each `--quota`.
pub fn refuse_byte_limits(limits: impl IntoIterator<Item = Rate>) -> Result<()> {
    ensure!(
        limits.into_iter().all(|limit| limit.unit != Unit::Bytes),
        "a limit in bytes would count the text of each record, not what COMMAND sends or fetches\n\
         To cap the jobs' bandwidth, pass their data through one shared bucket:\n  \
         dripfeed unlimited urls.txt -j4 -- bash -o pipefail -c \\\n    \
         'curl -fsSLg \"$1\" | dripfeed 2MB/s --shared downloads > \"$2\"' _ {{}} {{:url}}\n\
         (to count the records' own bytes, add --stdin or -l)"
    );
    Ok(())
}
