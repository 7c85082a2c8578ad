//! The options for limits and shared buckets, and the commands that act on those.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum, ValueHint};

use crate::cli::number::{duration, positive_duration};
use crate::cli::quota::{self, Quota};
use crate::cli::rate::{self, Amount, Limit};
use crate::cli::values;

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
    /// The window slides, unless a zone follows: 1000/day@UTC starts afresh at midnight there. That
    /// takes a minute, hour, day, week or month, in UTC, local or a zone such as Europe/Berlin.
    /// Repeatable, and may be in the other unit: 100/s --quota 1GB/day.
    #[arg(long, value_name = "AMOUNT/PERIOD", value_parser = quota::parse)]
    pub quota: Vec<Quota>,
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
