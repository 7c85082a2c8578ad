//! The values of the options that are not plain rates, amounts or durations.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use rustix::process::Pid;

use super::rate::{self, Amount};
use crate::jobs::FailIf;
use crate::record::{LONGEST_RECORD, Pattern};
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
