//! The command line, as clap declarations. Help, the man page and completions come from these.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, value_parser};

use super::number::{duration, positive_duration};
use super::rate::{self, Amount, Limit};
use super::values::{self, Backlog};
use crate::gate::Victim;
use crate::os::Sleep;
use crate::record::{Key, Pattern};
use crate::units::Rate;

/// Pace lines, bytes or commands at an exact, even rate
#[derive(Parser)]
#[command(
    name = "dripfeed",
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    disable_help_subcommand = true,
    max_term_width = 100,
    subcommand_help_heading = "Commands for shared buckets"
)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Option<Action>,

    /// AMOUNT[UNIT][/PERIOD], or 'unlimited'
    ///
    /// A count paces lines: 100/s, 30/min, 5/15s, 0.5/s. A size paces bytes: 500kB/s, 2MiB/s,
    /// 8Mbit/s. The period defaults to a second. Rates go from 1/week to 100GB/s.
    #[arg(value_parser = rate::limit, required_unless_present = "generate")]
    pub rate: Option<Limit>,

    /// Files to read, joined as cat joins them; none, or -, is stdin
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,

    /// Run this for each record, with no shell; {} is the record, or it is appended
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    /// Print the man page or a shell's completions
    #[arg(long, value_name = "WHAT", exclusive = true, ignore_case = true)]
    pub generate: Option<Document>,

    #[command(flatten, next_help_heading = "Units")]
    pub units: Units,
    #[command(flatten, next_help_heading = "Shaping")]
    pub limits: Limits,
    #[command(flatten)]
    pub shaping: Shaping,
    #[command(flatten, next_help_heading = "Overflow")]
    pub overflow: Overflow,
    #[command(flatten, next_help_heading = "A bucket per key")]
    pub keys: Keys,
    #[command(flatten, next_help_heading = "Running a command")]
    pub jobs: Jobs,
    #[command(flatten, next_help_heading = "Sharing a bucket")]
    pub sharing: Sharing,
    #[command(flatten, next_help_heading = "Testing a downstream")]
    pub testing: Testing,
    #[command(flatten, next_help_heading = "Seeing what happens")]
    pub seeing: Seeing,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Spacing {
    /// Leak continuously
    Even,
    /// Free AMOUNT in one step each PERIOD
    Batch,
    /// Draw exponential gaps with the same mean
    Poisson,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct Units {
    /// With a byte rate: send whole lines, each costing its length
    #[arg(short, long)]
    pub lines: bool,
    /// Records end in NUL, as from find -print0
    #[arg(short = '0', long)]
    pub null: bool,
    /// Records are exactly SIZE bytes; the last may be short
    #[arg(long, value_name = "SIZE", value_parser = values::chunk)]
    pub chunk: Option<usize>,
}

#[derive(Args)]
pub struct Limits {
    /// How much may pass at once
    ///
    /// The default is one unit. With --drop and no --queue it is the rate's AMOUNT, up to a minute's
    /// worth. With --spacing batch it is AMOUNT, and never less.
    #[arg(short, long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub burst: Option<Amount>,
    /// How units are spread over time [default: even]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    pub spacing: Option<Spacing>,
    /// Also never exceed this in any window
    ///
    /// The window slides. Repeatable, and may be in the other unit: 100/s --quota 1GB/day.
    #[arg(long, value_name = "AMOUNT/PERIOD", value_parser = rate::quota)]
    pub quota: Vec<Rate>,
}

#[derive(Args)]
pub struct Shaping {
    /// Repeat the gaps of --spacing poisson
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How to wait [default: thread]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    pub sleep: Option<Sleep>,
    /// The most to leave unread in the output pipe, or 'off'
    ///
    /// A stalled reader gets all of this at once. The default is the burst, one unit or 250 ms'
    /// worth, whichever is most. Raise it for a reader that collects in slow batches.
    #[arg(long, value_name = "AMOUNT", value_parser = values::backlog)]
    pub backlog: Option<Backlog>,
}

#[derive(Args)]
pub struct Overflow {
    /// Drop the excess instead of waiting
    #[arg(short, long, value_name = "WHICH", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "newest", ignore_case = true)]
    pub drop: Option<Victim>,
    /// Read ahead by this much; when full, wait or --drop
    ///
    /// With --drop, a unit keeps its place until it has leaked away, and not even a stalled reader
    /// holds up the producer. At the end of input the queue drains.
    #[arg(long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub queue: Option<Amount>,
    /// Append dropped records, and those unsent at a signal, to FILE
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub dropped: Option<PathBuf>,
    /// Matching records are never dropped and cost nothing
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub pass: Option<Pattern>,
}

#[derive(Args)]
pub struct Keys {
    /// A bucket per field:N, regex:RE, json:a.b or host
    ///
    /// RATE, --burst, --quota and a dropping --queue then apply to each key. Fields count from 1; a
    /// regex gives its first group, or the whole match; host is that of the first URL. Records with
    /// no key share one bucket. Order is kept within a key.
    #[arg(short, long, value_parser = values::key)]
    pub key: Option<Key>,
    /// Split fields on this character instead of on blanks
    #[arg(long, value_name = "C", value_parser = values::delimiter, allow_hyphen_values = true)]
    pub delimiter: Option<char>,
    /// Also cap the sum of all keys, which are served in turn
    #[arg(long, value_name = "RATE", value_parser = rate::limit)]
    pub total: Option<Limit>,
}

#[derive(Args)]
pub struct Jobs {
    /// Run up to N commands at a time [default: 1]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..=10_000))]
    pub jobs: Option<u64>,
    /// Use TEXT as the placeholder instead of {}
    #[arg(short = 'I', value_name = "TEXT")]
    pub placeholder: Option<OsString>,
    /// Give the record on stdin instead of as an argument
    #[arg(long)]
    pub stdin: bool,
    /// Retry a failed command up to N times
    ///
    /// Every attempt is charged to the rate. A job that waits to retry holds no slot, and the stdout
    /// of an attempt that is retried is discarded.
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// Retry only these exit statuses, and timeouts: 7,22 or 5-7
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = values::statuses)]
    pub retry_on: Vec<RangeInclusive<u8>>,
    /// The wait before the first retry; it doubles each time [default: 400ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub backoff: Option<Duration>,
    /// The longest wait before a retry [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_backoff: Option<Duration>,
    /// Fail an attempt after this long: TERM to it and its descendants, then KILL
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub timeout: Option<Duration>,
    /// Append the records that ran out of attempts to FILE
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub failed: Option<PathBuf>,
    /// Keep a journal of successes in FILE, and skip those already in it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub resume: Option<PathBuf>,
    /// Start nothing new after N jobs have failed for good
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_failures: Option<u64>,
    /// Print the commands at once, quoted, and run none
    #[arg(long)]
    pub dry_run: bool,
    /// Print outputs in input order
    #[arg(long)]
    pub keep_order: bool,
    /// Halve the rate on a failure that would be retried, and climb back on successes
    #[arg(long)]
    pub adaptive: bool,
}

#[derive(Args)]
pub struct Sharing {
    /// Share one bucket with all that use NAME
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub shared: Option<String>,
    #[command(flatten)]
    pub store: Store,
}

#[derive(Args)]
pub struct Store {
    /// Where shared buckets live: a directory, or a redis:// or rediss:// URL
    ///
    /// The default is $DRIPFEED_STORE, or else $XDG_STATE_HOME/dripfeed, or else
    /// ~/.local/state/dripfeed.
    #[arg(long, value_name = "PLACE", value_hint = ValueHint::DirPath)]
    pub store: Option<OsString>,
}

#[derive(Args)]
pub struct Testing {
    /// Move linearly to RATE over DURATION
    ///
    /// Repeatable, as stages: the same RATE holds, and a DURATION of 0 steps. The last rate holds to
    /// the end of input; under --repeat the run ends with the last stage.
    #[arg(long, value_name = "RATE:DURATION", value_parser = values::stage)]
    pub ramp: Vec<(Rate, Duration)>,
    /// Start the input again when it ends
    #[arg(long)]
    pub repeat: bool,
    /// Stop after this long, on a record boundary
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    pub length: Option<Duration>,
    /// At the end, chart asked against achieved rate, and say what the limit was
    #[arg(long)]
    pub report: bool,
}

#[derive(Args)]
pub struct Seeing {
    /// Show progress on stderr
    #[arg(short, long)]
    pub progress: bool,
    /// How much input to expect, for the bar and ETA
    #[arg(short, long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub size: Option<Amount>,
    /// Write a JSON line to FILE each second, and one at the end
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub stats: Option<PathBuf>,
    /// Turn notices off, but not errors
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Wait for a turn in a shared bucket
    Take(Take),
    /// Show shared buckets
    Status(Status),
    /// Change a shared bucket while it runs
    Set(Set),
}

#[derive(Args)]
pub struct Take {
    /// The bucket; any text
    #[arg(value_parser = values::name)]
    pub name: String,
    /// Its rate, such as 5/s
    #[arg(value_parser = rate::limit)]
    pub rate: Limit,
    #[command(flatten)]
    pub limits: Limits,
    /// How much to take [default: 1]
    #[arg(long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub cost: Option<Amount>,
    /// If the turn is further off, take nothing, print the whole seconds to wait, and exit 75
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_wait: Option<Duration>,
    #[command(flatten)]
    pub store: Store,
    /// Turn notices off, but not errors
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Status {
    /// Show only this bucket
    #[arg(value_parser = values::name)]
    pub name: Option<String>,
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub store: Store,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("order").required(true))]
#[command(override_usage = "dripfeed set <NAME> <RATE|--pause|--clear> [OPTIONS]")]
pub struct Set {
    /// The bucket
    #[arg(value_parser = values::name)]
    pub name: String,
    /// The rate for everything on it
    #[arg(value_parser = rate::limit, group = "order")]
    pub rate: Option<Limit>,
    /// Let nothing pass
    #[arg(long, group = "order")]
    pub pause: bool,
    /// Go back to each process's own rate
    #[arg(long, group = "order")]
    pub clear: bool,
    /// Clear it again after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration, conflicts_with = "clear")]
    pub length: Option<Duration>,
    #[command(flatten)]
    pub store: Store,
}
