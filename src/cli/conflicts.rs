//! The options that make no sense together, or alone, and why. None is silently ignored.

use anyhow::{Result, bail};

use super::args::{Cli, Spacing};
use super::rate::Limit;
use super::replay;
use super::speed::Tempo;
use crate::record::Key;
use crate::schedule::Victim;

pub const UNUSED_DELIMITER: &str =
    "--delimiter needs --csv, --key field:N, or a command that takes {1}";

/// Whether `--delimiter` is given and no option splits by it. A command still may.
pub fn is_delimiter_unused(cli: &Cli) -> bool {
    let keys = [&cli.keys.key, &cli.units.cost, &cli.replay.time];
    let has_field = keys.into_iter().any(|key| matches!(key, Some(Key::Field { .. })));
    cli.keys.delimiter.is_some() && !cli.units.csv && !has_field
}

pub fn check(cli: &Cli) -> Result<()> {
    let Cli { limits, shaping, overflow, keys, jobs, sharing, testing, seeing, .. } = cli;
    let is_unlimited = cli.rate == Some(Tempo::Limit(Limit(None)));
    let is_replay = cli.rate.and_then(Tempo::speed).is_some();
    let has_command = !cli.command.is_empty();
    let (has_key, is_shared, has_ramp) =
        (keys.key.is_some(), sharing.shared.is_some(), !testing.ramp.is_empty());
    let drops_at_once = overflow.drop.is_some() && overflow.queue.is_none();
    let retries = jobs.retries.is_some_and(|retries| retries > 0);

    replay::check(cli)?;
    let for_processes = [
        ("--jobs", jobs.jobs.is_some()),
        ("-I", jobs.placeholder.is_some()),
        ("--stdin", jobs.stdin),
    ];
    refuse_if(
        jobs.workers.is_some(),
        &for_processes,
        "cannot be used with --workers N, which runs N at a time and gives them each record on stdin",
    )?;
    refuse_if(
        !has_command,
        &[("--workers", jobs.workers.is_some())],
        "needs a command that answers each line with a line, as in -- python3 -u worker.py",
    )?;
    let for_command = [
        ("--retries", jobs.retries.is_some()),
        ("--retry-on", !jobs.retry_on.is_empty()),
        ("--fail-if", jobs.fail_if.is_some()),
        ("--backoff", jobs.backoff.is_some()),
        ("--max-backoff", jobs.max_backoff.is_some()),
        ("--timeout", jobs.timeout.is_some()),
        ("--failed", jobs.failed.is_some()),
        ("--resume", jobs.resume.is_some()),
        ("--force", jobs.force),
        ("--results", jobs.results.is_some()),
        ("--batch", jobs.batch.is_some()),
        ("--max-failures", jobs.max_failures.is_some()),
        ("--dry-run", jobs.dry_run && !is_replay),
        ("--keep-order", jobs.keep_order),
        ("--adaptive", jobs.adaptive),
        ("--jobs-per-key", keys.jobs_per_key.is_some()),
    ];
    refuse_if(
        !has_command,
        &[&for_processes[..], &for_command].concat(),
        "needs a command; add one at the end, as in -- curl -fsSLg {} -o {:url}",
    )?;
    let for_key =
        [("--limits", keys.limits_file.is_some()), ("--jobs-per-key", keys.jobs_per_key.is_some())];
    refuse_if(!has_key, &for_key, "needs --key, such as --key host")?;
    let for_rate = [
        ("--burst", limits.burst.is_some()),
        ("--spacing", limits.spacing.is_some()),
        ("--ramp", has_ramp),
        ("--adaptive", jobs.adaptive),
    ];
    refuse_if(is_unlimited, &for_rate, "needs a rate to act on; give one instead of 'unlimited'")?;
    let for_retries = [
        ("--backoff", jobs.backoff.is_some()),
        ("--max-backoff", jobs.max_backoff.is_some()),
        ("--retry-on", !jobs.retry_on.is_empty() && !jobs.adaptive),
    ];
    // An explicit 0, as from a script's variable, turns them off on purpose.
    refuse_if(!retries && jobs.retries.is_none(), &for_retries, "needs --retries N")?;
    let for_real_runs = [("--repeat", testing.repeat), ("--report", seeing.report)];
    refuse_if(
        jobs.dry_run,
        &for_real_runs,
        "makes no sense with --dry-run, which goes through the input once",
    )?;

    let rules = [
        (
            matches!(cli.units.cost, Some(Key::Host)),
            "--cost must find a number: field:N, regex:RE or json:PATH",
        ),
        (
            jobs.workers.is_some()
                && jobs.batch.is_none()
                && (cli.replay.multiline.is_some() || cli.units.chunk.is_some()),
            "--workers read one line, and records of --multiline or --chunk may have several; add --batch 1 to send each in a JSON array",
        ),
        (jobs.force && jobs.resume.is_none(), "--force needs --resume FILE"),
        (
            shaping.seed.is_some() && limits.spacing != Some(Spacing::Poisson),
            "--seed needs --spacing poisson",
        ),
        (
            has_ramp && limits.spacing == Some(Spacing::Batch),
            "--ramp changes the rate continuously, so it cannot be used with --spacing batch",
        ),
        (
            has_ramp && is_shared,
            "--ramp cannot be used with --shared, where others set the pace too; use `dripfeed set`",
        ),
        (
            shaping.backlog.is_some() && has_command,
            "--backlog is for a reader of paced output; with a command, -j limits what is in flight",
        ),
        (
            overflow.mark.is_some() && overflow.drop.is_none(),
            "--mark shows where records were dropped, so it needs --drop",
        ),
        (
            overflow.mark.is_some() && has_command,
            "--mark puts a line among the records on stdout, so it cannot be used with a command; use --dropped",
        ),
        (
            overflow.mark.is_some() && cli.units.chunk.is_some(),
            "--mark cannot be used with --chunk, since a mark would shift every chunk after it",
        ),
        (
            overflow.drop == Some(Victim::Oldest) && drops_at_once,
            "--drop=oldest needs --queue AMOUNT, or no older record is waiting",
        ),
        (!has_command && is_delimiter_unused(cli), UNUSED_DELIMITER),
        (
            keys.total.is_some() && !has_key && !is_replay,
            "--total needs --key; without keys, RATE is the total",
        ),
        (
            has_key && is_shared,
            "--key cannot be used with --shared, which is one bucket; split the input by key, and give each part a --shared NAME of its own",
        ),
        (
            has_key && seeing.report,
            "--report compares the flow with one rate, so it cannot be used with --key",
        ),
        (sharing.store.store.is_some() && !is_shared, "--store needs --shared NAME"),
        (
            jobs.stdin && jobs.placeholder.is_some(),
            "-I cannot be used with --stdin, which puts no record in the arguments",
        ),
        (
            testing.repeat && jobs.resume.is_some(),
            "--resume skips what was done, so it cannot be used with --repeat, which does it again",
        ),
        (
            jobs.backoff.zip(jobs.max_backoff).is_some_and(|(first, most)| first > most),
            "--backoff is longer than --max-backoff; raise --max-backoff",
        ),
        (seeing.size.is_some() && !seeing.progress, "--size needs --progress"),
    ];
    rules.iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, why)| bail!("{why}"))
}

fn refuse_if(applies: bool, options: &[(&str, bool)], why: &str) -> Result<()> {
    let given = options.iter().find(|(_, is_given)| applies && *is_given);
    given.map_or(Ok(()), |(option, _)| bail!("{option} {why}"))
}
