//! The values of the options that are not plain rates, amounts or durations.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use memchr::memmem::Finder;
use rustix::process::Pid;

use super::rate::{self, Amount};
use crate::jobs::FailIf;
use crate::record::{Format, Key, LONGEST_RECORD, Pattern, json};
use crate::text;
use crate::units::Unit;

const LONGEST_NAME: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub enum Backlog {
    Off,
    Amount(Amount),
}

pub fn backlog(text: &str) -> Result<Backlog> {
    if text.eq_ignore_ascii_case("off") {
        Ok(Backlog::Off)
    } else {
        rate::amount(text).map(Backlog::Amount)
    }
}

pub fn chunk(text: &str) -> Result<usize> {
    let Amount { value, unit } = rate::amount(text)?;
    ensure!(unit.is_none_or(|unit| unit == Unit::Bytes), "a chunk is a size, such as 64KiB");
    ensure!(value <= LONGEST_RECORD as u64, "a chunk can be 256MiB at most");
    Ok(value as usize)
}

pub fn pattern(text: &str) -> Result<Pattern> {
    Ok(Pattern::new(text)?)
}

pub fn delimiter(text: &str) -> Result<char> {
    if text == r"\t" {
        Ok('\t')
    } else {
        text.parse().map_err(|_| anyhow!(r"it must be one character, or \t"))
    }
}

pub fn output_file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        ensure!(path.as_os_str() != "-", "stdout carries the data; name a file, or /dev/stderr");
        Ok(path)
    })
}

pub fn name(text: &str) -> Result<String> {
    ensure!(
        (1..=LONGEST_NAME).contains(&text.len()),
        "a name is from 1 to {LONGEST_NAME} bytes of text"
    );
    Ok(text.into())
}

pub fn pid(text: &str) -> Result<Pid> {
    let number = text.trim().parse().ok().filter(|&number| number > 0);
    number
        .and_then(Pid::from_raw)
        .context("give the number of one process, as `pgrep dripfeed` shows")
}

pub fn fail_if(source: &str) -> Result<FailIf> {
    ensure!(!source.is_empty(), "an empty pattern would fail every job; for no output, use '^$'");
    Ok(FailIf::new(source)?)
}

pub fn statuses(text: &str) -> Result<RangeInclusive<u16>> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    match (low.trim().parse(), high.trim().parse()) {
        (Ok(low @ 1..), Ok(high @ ..=255)) | (Ok(low @ 400..), Ok(high @ ..=999))
            if low <= high =>
        {
            Ok(low..=high)
        }
        _ => bail!(
            "give exit statuses from 1 to 255, or HTTP statuses from 400, as in 7,28 or 429,500-599"
        ),
    }
}

/// `--key`, `--cost` or `--time` as it is typed. `fit_key` then fits it to the other options.
pub fn key(text: &str) -> Result<Key> {
    let (kind, detail) = text.split_once(':').unwrap_or((text, ""));
    match (kind.to_ascii_lowercase().as_str(), detail) {
        ("host", "") => Ok(Key::Host),
        ("field", name) => match name.trim() {
            "" | "0" => bail!("fields are numbered from 1, as in field:1"),
            name => Ok(match name.parse::<NonZeroUsize>() {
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
            text::printable(kind.as_bytes())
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
