//! The options for running a command.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint, value_parser};

use crate::cli::number::{duration, positive_duration};
use crate::cli::values;
use crate::jobs::FailIf;

#[derive(Args)]
pub struct Jobs {
    /// Run up to N commands at a time [default: 1]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..=10_000))]
    pub jobs: Option<u64>,
    /// Keep N copies of COMMAND running, to answer a line with a line
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=10_000))]
    pub workers: Option<u64>,
    /// Use TEXT as the placeholder instead of {}
    #[arg(short = 'I', value_name = "TEXT")]
    pub placeholder: Option<OsString>,
    /// Give the record on stdin instead of as an argument
    #[arg(long)]
    pub stdin: bool,
    /// Fail an attempt whose stdout matches REGEX, whatever its status
    #[arg(long, value_name = "REGEX", value_parser = fail_if)]
    pub fail_if: Option<FailIf>,
    /// Retry a failed command up to N times
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// Retry only these exit or HTTP statuses: 7,28 or 429,500-599
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = statuses)]
    pub retry_on: Vec<RangeInclusive<u16>>,
    /// The first wait before a retry, which then doubles [default: 400ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub backoff: Option<Duration>,
    /// The longest wait before a retry [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_backoff: Option<Duration>,
    /// End an attempt after this long, as failed
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub timeout: Option<Duration>,
    /// Append the records that ran out of attempts to FILE
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub failed: Option<PathBuf>,
    /// Keep a journal of successes in FILE, and skip those in it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub resume: Option<PathBuf>,
    /// Use a --resume journal that was made for another COMMAND
    #[arg(long)]
    pub force: bool,
    /// Append a JSON line for each finished record to FILE; - is stdout
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub results: Option<PathBuf>,
    /// Give each job up to N records of one key, as one call
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..=1_000_000))]
    pub batch: Option<u64>,
    /// Start nothing new after N jobs have failed for good
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_failures: Option<u64>,
    /// Print the commands at once, quoted, and run none
    #[arg(long)]
    pub dry_run: bool,
    /// Print outputs in input order
    #[arg(long)]
    pub keep_order: bool,
    /// Halve the rate when the server refuses, and climb back on success
    #[arg(long)]
    pub adaptive: bool,
}

fn fail_if(source: &str) -> Result<FailIf> {
    ensure!(!source.is_empty(), "an empty pattern would fail every job; for no output, use '^$'");
    Ok(FailIf::new(source)?)
}

fn statuses(text: &str) -> Result<RangeInclusive<u16>> {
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
