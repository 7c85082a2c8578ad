//! The options of a paced run, as clap declarations. Help, the man page and completions come from
//! these. An option's comment is its line in `--help`; anything longer belongs in `manual.txt`.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum, ValueHint, value_parser};

use super::actions::{Action, Store};
use super::number::{duration, positive_duration};
use super::rate::{self, Amount, Limit, Tempo};
use super::seeing::{self, Expectation};
use super::values::{self, Backlog};
use super::{quota, span};
use crate::control::Span;
use crate::jobs::FailIf;
use crate::limit::Quota;
use crate::os::Sleep;
use crate::record::{Key, Pattern, TimeFormat};
use crate::schedule::Victim;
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

    /// Lines (100/s, 5/15s), bytes (2MB/s), tokens, 'unlimited', or a replay's speed (10x)
    #[arg(value_parser = rate::tempo, required_unless_present = "generate")]
    pub rate: Option<Tempo>,

    /// Files to read, joined as cat joins them; none, or -, is stdin
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,

    /// Run this for each record, with no shell; {} is the record, or it is appended
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    /// Print 'man', or completions for 'bash', 'zsh' or 'fish'
    #[arg(
        long,
        value_name = "WHAT",
        exclusive = true,
        ignore_case = true,
        hide_possible_values = true
    )]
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
    #[command(flatten, next_help_heading = "Timestamps and events")]
    pub replay: Replay,
    #[command(flatten, next_help_heading = "Testing a downstream")]
    pub testing: Testing,
    #[command(flatten, next_help_heading = "Seeing what happens")]
    pub seeing: Seeing,
}

impl Cli {
    /// `None` if it is unlimited, or a replay.
    pub fn rate(&self) -> Option<Rate> {
        self.rate?.rate()
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.rate, Some(Tempo::Speed(_)))
    }

    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    pub fn has_report(&self) -> bool {
        self.seeing.report || !self.seeing.expect.is_empty()
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct Units {
    /// With a byte rate: send whole lines, each costing its length
    #[arg(short, long, conflicts_with_all = ["null", "chunk"])]
    pub lines: bool,
    /// Records end in NUL, as from find -print0
    #[arg(short = '0', long, group = "format")]
    pub null: bool,
    /// Records are exactly SIZE bytes; the last may be short
    #[arg(long, value_name = "SIZE", value_parser = values::chunk, group = "format")]
    pub chunk: Option<usize>,
    /// Records are CSV rows under a header; {name} in COMMAND is a column
    #[arg(long, group = "format")]
    pub csv: bool,
    /// Records are JSON lines; {user.id} in COMMAND is that value
    #[arg(long, group = "format")]
    pub jsonl: bool,
    /// Each record costs this many tokens, found as for --key
    #[arg(long, value_name = "KEY", value_parser = values::key)]
    pub cost: Option<Key>,
}

#[derive(Args)]
pub struct Keys {
    /// A bucket per field:N, regex:RE, json:a.b or host
    #[arg(short, long, value_parser = values::key)]
    pub key: Option<Key>,
    /// Split lines on this character, for field:N, {1} in COMMAND or --csv
    #[arg(long, value_name = "C", value_parser = values::delimiter, allow_hyphen_values = true)]
    pub delimiter: Option<char>,
    /// Also cap the sum of all keys, which are served in turn
    #[arg(long, value_name = "RATE", value_parser = rate::limit)]
    pub total: Option<Limit>,
    /// Give named keys other limits, from lines like: big-model 50/min
    #[arg(long = "limits", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub limits_file: Option<PathBuf>,
    /// Run at most N of a key's jobs at a time; with 1, strictly in order
    #[arg(long, value_name = "N")]
    pub jobs_per_key: Option<NonZeroU64>,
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
pub struct Limits {
    /// How much may pass at once
    #[arg(short, long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub burst: Option<Amount>,
    /// Spread units 'even' (the default), by 'batch' or by 'poisson'
    #[arg(long, value_name = "HOW", ignore_case = true, hide_possible_values = true)]
    pub spacing: Option<Spacing>,
    /// Also never exceed this in any window
    #[arg(long, value_name = "AMOUNT/PERIOD", value_parser = quota::parse)]
    pub quota: Vec<Quota>,
}

#[derive(Args)]
pub struct Shaping {
    /// Repeat the gaps of --spacing poisson
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Wait by 'thread' (the default), or 'spin' a core for precision
    #[arg(long, value_name = "HOW", ignore_case = true, hide_possible_values = true)]
    pub sleep: Option<Sleep>,
    /// The most to leave unread in the output pipe, or 'off'
    #[arg(long, value_name = "AMOUNT", value_parser = values::backlog)]
    pub backlog: Option<Backlog>,
    /// In [DAYS,]HH:MM-HH:MM, use another rate, 'unlimited' or 'pause'
    #[arg(long, value_name = "SPAN=RATE", value_parser = span::span)]
    pub during: Vec<Span>,
    /// Pause while this shell command fails
    #[arg(long = "while", value_name = "COMMAND", value_hint = ValueHint::CommandString)]
    pub check: Option<OsString>,
}

#[derive(Args)]
pub struct Overflow {
    /// Drop the newest (or oldest) instead of waiting
    #[arg(short, long, value_name = "WHICH", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "newest", ignore_case = true, hide_possible_values = true)]
    pub drop: Option<Victim>,
    /// Read ahead by this much; when full, wait or --drop
    #[arg(long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub queue: Option<Amount>,
    /// Append dropped records, and those unsent at a signal, to FILE
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub dropped: Option<PathBuf>,
    /// Matching records are never dropped and cost nothing
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub pass: Option<Pattern>,
    /// Put a line in the output where records were dropped
    #[arg(long, value_name = "TEMPLATE", num_args = 0..=1, require_equals = true)]
    pub mark: Option<Option<OsString>>,
}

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
    #[arg(long, value_name = "REGEX", value_parser = values::fail_if)]
    pub fail_if: Option<FailIf>,
    /// Retry a failed command up to N times
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// Retry only these exit or HTTP statuses: 7,28 or 429,500-599
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = values::statuses)]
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

#[derive(Args)]
pub struct Testing {
    /// Move linearly to RATE over DURATION; repeatable
    #[arg(long, value_name = "RATE:DURATION", value_parser = rate::stage)]
    pub ramp: Vec<(Tempo, Duration)>,
    /// Start the input again when it ends
    #[arg(long)]
    pub repeat: bool,
    /// Stop after this long, on a record boundary
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    pub length: Option<Duration>,
}

#[derive(Args)]
pub struct Replay {
    /// Where the stamp is, for a replay or --restamp; written as for --key
    #[arg(long, value_name = "KEY", value_parser = values::key)]
    pub time: Option<Key>,
    /// The stamp's strptime format, if it is not a known one
    #[arg(long, value_name = "FORMAT", value_parser = TimeFormat::new)]
    pub time_format: Option<TimeFormat>,
    /// Rewrite each record's stamp to the time at which it is sent
    #[arg(long)]
    pub restamp: bool,
    /// In a replay, shorten any longer wait to this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_gap: Option<Duration>,
    /// Keep stack traces and other events whole; REGEX starts an event
    #[arg(long, value_name = "REGEX", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = values::pattern)]
    pub multiline: Option<Option<Pattern>>,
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
    /// At the end, chart asked against achieved rate, and name the limit
    #[arg(long)]
    pub report: bool,
    /// Exit 3 unless the downstream meets a rate, p99=50ms or failures=1%
    #[arg(long, value_name = "GOAL", value_parser = seeing::expectation)]
    pub expect: Vec<Expectation>,
    /// Turn notices off, but not errors
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Sharing {
    /// Share one bucket with all that use NAME
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub shared: Option<String>,
    #[command(flatten)]
    pub store: Store,
}
