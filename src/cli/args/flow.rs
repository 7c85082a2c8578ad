//! The options for spacing, and for what happens to the excess.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::cli::rate::{self, Amount};
use crate::cli::values::{self, Backlog};
use crate::os::Sleep;
use crate::record::Pattern;
use crate::schedule::Victim;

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
