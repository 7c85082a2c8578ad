//! The options that make no sense together, or alone, and why. None is silently ignored.

use anyhow::{Result, bail, ensure};

use super::args::{Cli, Spacing};
use super::rate::{Limit, Tempo};
use crate::schedule::Victim;

// What the tables can name beside options. `check` says when each applies.
const COMMAND: &str = "a command";
const SPEED: &str = "a speed";
const UNLIMITED: &str = "'unlimited'";
const BATCHES: &str = "--spacing batch";
const POISSON: &str = "--spacing poisson";
const OLDEST: &str = "--drop=oldest";

type Options = &'static [&'static str];

/// "Any of these cannot be used with that", and why.
pub const CONFLICTS: &[(Options, &str, &str)] = &[
    (&["--burst", "--spacing", "--ramp", "--adaptive"], UNLIMITED, "since it needs a rate"),
    (&["--burst", "--spacing"], SPEED, "where the stamps give the gaps"),
    (&["--adaptive"], SPEED, "since it changes a rate; give one, like 10/s"),
    (&[SPEED, "--restamp"], "--chunk", "which cuts records anywhere, so they have no stamps"),
    (&["--null", "--chunk"], "--multiline", "which groups lines"),
    (&["--csv", "--jsonl"], "--multiline", "since a row or a JSON line is already a whole record"),
    (&["--jobs", "-I", "--stdin"], "--workers", "which runs N at a time, with records on stdin"),
    (&["-I"], "--stdin", "which puts no record in the arguments"),
    (&["--repeat", "--report", "--expect"], "--dry-run", "which only goes through the input once"),
    (&["--resume"], "--repeat", "which does again what was done"),
    (&["--ramp"], BATCHES, "since a ramp changes the rate continuously"),
    (&["--ramp"], "--shared", "where others set the pace too; use `dripfeed set`"),
    (&["--backlog"], COMMAND, "where -j limits what is in flight"),
    (&["--mark"], COMMAND, "since it puts a line among the records on stdout; use --dropped"),
    (&["--mark"], "--chunk", "since a mark would shift every chunk after it"),
    (&["--report", "--expect"], "--key", "since it compares the flow with one rate"),
    (
        &["--key"],
        "--shared",
        "which is one bucket; split the input by key, and give each part a --shared NAME of its own",
    ),
];

/// "Each of these needs one of those", and how the message puts that.
pub const NEEDS: &[(Options, Options, &str)] = &[
    (&["--workers"], &[COMMAND], "a command that answers lines, as in -- python3 -u worker.py"),
    (&["--jobs", "-I", "--stdin", "--batch", "--jobs-per-key"], &[COMMAND], ANY_COMMAND),
    (&["--retries", "--retry-on", "--backoff", "--max-backoff"], &[COMMAND], ANY_COMMAND),
    (&["--fail-if", "--timeout", "--max-failures", "--adaptive"], &[COMMAND], ANY_COMMAND),
    (&["--failed", "--resume", "--force", "--results", "--keep-order"], &[COMMAND], ANY_COMMAND),
    (&["--dry-run"], &[COMMAND, SPEED], "a command, or a speed like 10x"),
    (&["--limits", "--jobs-per-key"], &["--key"], "--key, such as --key host"),
    (&["--total"], &["--key", SPEED], "--key; without keys, RATE is the total"),
    (&["--backoff", "--max-backoff"], &["--retries"], "--retries N"),
    (&["--retry-on"], &["--retries", "--adaptive"], "--retries N"),
    (&["--force"], &["--resume"], "--resume FILE"),
    (&["--seed"], &[POISSON], POISSON),
    (&["--mark"], &["--drop"], "--drop, since it shows where records were dropped"),
    (&[OLDEST], &["--queue"], "--queue AMOUNT, or no older record is waiting"),
    (&["--store"], &["--shared"], "--shared NAME"),
    (&["--size"], &["--progress"], "--progress"),
    (&["--time"], &[SPEED, "--restamp"], "--restamp, or a speed like 1x instead of a rate"),
    (&["--max-gap"], &[SPEED], "a replay; give a speed like 1x instead of a rate"),
];
const ANY_COMMAND: &str = "a command; add one at the end, as in -- curl -fsSLg {} -o {:url}";

/// `given` are the names of the options on the command line.
pub fn check(cli: &Cli, given: &[String]) -> Result<()> {
    let has = |name: &str| match name {
        COMMAND => cli.has_command(),
        SPEED => cli.is_replay(),
        UNLIMITED => cli.rate == Some(Tempo::Limit(Limit(None))),
        BATCHES => cli.limits.spacing == Some(Spacing::Batch),
        POISSON => cli.limits.spacing == Some(Spacing::Poisson),
        OLDEST => cli.overflow.drop == Some(Victim::Oldest),
        option => given.iter().any(|name| name == option),
    };
    let any = |names: Options| names.iter().find(|name| has(name));
    for (options, other, why) in CONFLICTS {
        if let Some(option) = any(options) {
            ensure!(!has(other), "{option} cannot be used with {other}, {why}");
        }
    }
    for (options, needed, what) in NEEDS {
        if let Some(option) = any(options) {
            ensure!(any(needed).is_some(), "{option} needs {what}");
        }
    }

    let ramps_to = |speed| cli.testing.ramp.iter().any(|(to, _)| to.speed().is_some() == speed);
    let is_capped = cli.keys.total.is_some_and(|total| total.0.is_some()) || has("--quota");
    let reads_stamps = has(SPEED) || has("--restamp") || matches!(cli.replay.multiline, Some(None));
    let why = if has(SPEED) && ramps_to(false) {
        "a replay ramps its speed, not a rate; write a stage like --ramp 50x:1min"
    } else if !has(SPEED) && ramps_to(true) {
        "--ramp can go to a speed only from a speed, as in: dripfeed 1x --ramp 50x:1min"
    } else if has(SPEED) && has("--key") && !is_capped {
        "in a replay all keys go by their stamps, so --key needs a --quota for each, or a --total to share"
    } else if has(SPEED) && has("--drop") && !is_capped && !has("--queue") && !has("--shared") {
        "a replay has no excess to --drop; add --total RATE, or use --queue N --drop to shed what a slow reader or command leaves"
    } else if has(SPEED) && has("--queue") && !has("--drop") {
        "in a replay, --queue would save up a flood for a stalled reader; add --drop, or leave it out"
    } else if has("--time-format") && !reads_stamps {
        "--time-format is for replay, --restamp, or --multiline with no REGEX; give a speed like 1x instead of a rate"
    } else if has("--workers") && !has("--batch") && (has("--multiline") || has("--chunk")) {
        "--workers read one line, and records of --multiline or --chunk may have several; add --batch 1 to send each in a JSON array"
    } else {
        return Ok(());
    };
    bail!(why)
}
