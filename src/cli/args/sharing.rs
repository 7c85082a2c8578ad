//! The options for limits and shared buckets, and the commands that act on those.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum, ValueHint};
use rustix::process::Pid;

use crate::cli::number::{duration, positive_duration};
use crate::cli::quota;
use crate::cli::rate::{self, Amount, Limit};
use crate::cli::values;
use crate::limit::Quota;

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
pub struct Sharing {
    /// Share one bucket with all that use NAME
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub shared: Option<String>,
    #[command(flatten)]
    pub store: Store,
}

#[derive(Args)]
pub struct Store {
    /// Where buckets live: a directory, or a redis:// or rediss:// URL
    #[arg(long, value_name = "PLACE", value_hint = ValueHint::DirPath)]
    pub store: Option<OsString>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Wait for a turn in a shared bucket
    Take(Take),
    /// Show shared buckets, or a running dripfeed
    Status(Status),
    /// Change the rate of a shared bucket, or of a running dripfeed
    Set(Set),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TurnSpacing {
    /// At equal intervals
    Even,
    /// The rate's AMOUNT in one step each PERIOD
    Batch,
}

#[derive(Args)]
pub struct Take {
    /// The bucket; any text
    #[arg(value_parser = values::name)]
    pub name: String,
    /// Its rate, such as 5/s
    #[arg(value_parser = rate::limit)]
    pub rate: Limit,
    /// How much may be taken at once, after a lull [default: 1]
    #[arg(short, long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub burst: Option<Amount>,
    /// Spread turns 'even' (the default), or by 'batch'
    #[arg(long, value_name = "HOW", ignore_case = true, hide_possible_values = true)]
    pub spacing: Option<TurnSpacing>,
    /// Also never exceed this in any window
    #[arg(long, value_name = "AMOUNT/PERIOD", value_parser = quota::parse)]
    pub quota: Vec<Quota>,
    /// How much to take: tokens if a limit counts them, and else in the rate's unit [default: 1]
    #[arg(long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub cost: Option<Amount>,
    /// If the turn is further off, print the seconds to wait, and exit 75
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
    /// Show one of your running dripfeeds instead of a bucket
    #[arg(long, value_name = "PID", value_parser = values::pid, conflicts_with_all = ["name", "store"])]
    pub pid: Option<Pid>,
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub store: Store,
}

#[derive(Args)]
#[command(override_usage = "dripfeed set <NAME> <RATE|--pause|--clear|--reset> [OPTIONS]\n       \
                            dripfeed set --pid <PID> <RATE|--pause|--clear> [OPTIONS]")]
pub struct Set {
    /// The bucket; left out with --pid
    #[arg(value_parser = values::name)]
    pub name: Option<String>,
    /// The rate for everything on it
    #[arg(value_parser = rate::limit)]
    pub rate: Option<Limit>,
    /// Act on one of your running dripfeeds instead of a bucket
    #[arg(long, value_name = "PID", value_parser = values::pid, conflicts_with_all = ["store", "reset"])]
    pub pid: Option<Pid>,
    /// Let nothing pass
    #[arg(long)]
    pub pause: bool,
    /// Go back to each process's own rate
    #[arg(long)]
    pub clear: bool,
    /// Forget the bucket's level and quota history
    #[arg(long)]
    pub reset: bool,
    /// After this long, go back to what was in force before
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    #[arg(conflicts_with_all = ["clear", "reset"])]
    pub length: Option<Duration>,
    #[command(flatten)]
    pub store: Store,
}
