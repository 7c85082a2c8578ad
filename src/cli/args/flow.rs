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
    /// How to wait [default: thread]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    pub sleep: Option<Sleep>,
    /// The most to leave unread in the output pipe, or 'off'
    ///
    /// A stalled reader gets all of this at once. The default is the burst, one unit or 250 ms'
    /// worth, whichever is most, and 2 s' worth under --report. A reader that polls or loads in batches needs a round's worth.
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
    /// Put a line in the output where records were dropped
    ///
    /// By default it reads [dripfeed: dropped 412 lines], with the key if there is one. In a
    /// TEMPLATE, {count} and {key} are filled in, and escaped if the template is JSON.
    #[arg(long, value_name = "TEMPLATE", num_args = 0..=1, require_equals = true)]
    pub mark: Option<Option<OsString>>,
}
