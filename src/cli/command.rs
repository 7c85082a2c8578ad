//! From the options for running a command to the settings of jobs.

use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::args::Cli;
use crate::jobs::{Options, ResultsTo, RetryPolicy};
use crate::record::{Format, Key};
use crate::template::{self, Channel, Template};
use crate::units::{Rate, Unit};

const DEFAULT_BACKOFF: Duration = Duration::from_millis(400);
const DEFAULT_MAX_BACKOFF: Duration = Duration::from_secs(30);

/// `None` if there is no COMMAND. `limits` are RATE, `--total` and each `--quota`.
pub fn options(
    cli: &Cli,
    format: Format,
    key: Option<Key>,
    limits: &[Rate],
) -> Result<Option<Options>> {
    if !cli.has_command() {
        return Ok(None);
    }
    let given = &cli.jobs;
    let channel = match given.workers {
        Some(_) => Channel::Worker,
        None if given.stdin => Channel::Stdin,
        None => Channel::Arguments,
    };
    let counts_bytes = limits.iter().any(|limit| limit.unit == Unit::Bytes);
    ensure!(
        !counts_bytes || channel != Channel::Arguments || cli.units.lines,
        "a limit in bytes would count the text of each record, not what COMMAND sends or fetches\n\
         To cap the jobs' bandwidth, pass their data through one shared bucket:\n  \
         dripfeed unlimited urls.txt -j4 -- bash -o pipefail -c \\\n    \
         'curl -fsSLg \"$1\" | dripfeed 2MB/s --shared downloads > \"$2\"' _ {{}} {{:url}}\n\
         (to count the records' own bytes, add --stdin or -l)"
    );
    let placeholders = template::Options {
        placeholder: given.placeholder.clone().map(OsStringExt::into_vec),
        channel,
        is_batched: given.batch.is_some(),
        format,
        delimiter: cli.keys.delimiter,
        key: key.clone(),
    };
    let template = Template::new(cli.command.clone(), placeholders)?;
    let backoff = given.backoff.unwrap_or(DEFAULT_BACKOFF);
    let max_backoff = given.max_backoff.unwrap_or(backoff.max(DEFAULT_MAX_BACKOFF));
    ensure!(
        given.backoff.is_none() || backoff <= max_backoff,
        "--backoff is longer than --max-backoff; raise --max-backoff"
    );
    let results = given.results.clone().map(|path| match path.to_str() {
        Some("-") => ResultsTo::Stdout,
        _ => ResultsTo::File(path),
    });
    Ok(Some(Options {
        template,
        slots: given.jobs.or(given.workers).unwrap_or(1) as usize,
        batch: given.batch.map(|most| most as usize),
        retry: RetryPolicy {
            retries: given.retries.unwrap_or(0),
            statuses: given.retry_on.clone(),
            backoff,
            max_backoff,
        },
        fail_if: given.fail_if.clone(),
        timeout: given.timeout,
        max_failures: given.max_failures,
        keeps_order: given.keep_order,
        is_adaptive: given.adaptive,
        is_dry_run: given.dry_run,
        shares_screen: cli.seeing.progress,
        is_load_test: cli.has_report(),
        format,
        key,
        has_events: cli.replay.multiline.is_some(),
        failed: given.failed.clone(),
        journal: given.resume.clone(),
        takes_any_journal: given.force,
        results,
    }))
}
