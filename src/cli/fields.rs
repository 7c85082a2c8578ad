//! The grammar of KEY, which says where a value is in a record.

use anyhow::{Context, Result, bail};
use memchr::memmem::Finder;

use crate::record::{Format, Key, Pattern, json};

/// `--key`, `--cost` or `--time` as it is typed. `fit_key` then fits it to the other options.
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
        (Key::ColumnName(_), _) => bail!(
            "only with --csv do fields have names; write {option} field:1, or a path such as json:user.id"
        ),
        (Key::Field { index, .. }, _) => {
            let finder = |letter: char| Box::new(Finder::new(&letter.to_string()).into_owned());
            Key::Field { index, delimiter: delimiter.map(finder) }
        }
        (key, _) => key,
    })
}
