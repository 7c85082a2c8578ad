//! The options for replaying and repeating the input, and for events of several lines.

use std::time::Duration;

use clap::Args;

use crate::cli::number::{self, positive_duration};
use crate::cli::speed::{self, Tempo};
use crate::cli::{fields, values};
use crate::record::{Key, Pattern, TimeFormat};
use crate::units::Rate;

#[derive(Args)]
pub struct Testing {
    /// Move linearly to RATE over DURATION; repeatable
    #[arg(long, value_name = "RATE:DURATION", value_parser = speed::stage)]
    pub ramp: Vec<(Tempo, Duration)>,
    /// Start the input again when it ends
    #[arg(long)]
    pub repeat: bool,
    /// Stop after this long, on a record boundary
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    pub length: Option<Duration>,
}

impl Testing {
    /// The stages of `--ramp` that are rates. A replay has none.
    pub fn rate_stages(&self) -> Vec<(Rate, Duration)> {
        self.ramp.iter().filter_map(|&(target, length)| Some((target.rate()?, length))).collect()
    }
}

#[derive(Args)]
pub struct Replay {
    /// Where the stamp is, for a replay or --restamp; written as for --key
    #[arg(long, value_name = "KEY", value_parser = fields::key)]
    pub time: Option<Key>,
    /// The stamp's strptime format, if it is not a known one
    #[arg(long, value_name = "FORMAT", value_parser = TimeFormat::new)]
    pub time_format: Option<TimeFormat>,
    /// Rewrite each record's stamp to the time at which it is sent
    #[arg(long)]
    pub restamp: bool,
    /// In a replay, shorten any longer wait to this
    #[arg(long, value_name = "DURATION", value_parser = number::duration)]
    pub max_gap: Option<Duration>,
    /// Keep stack traces and other events whole; REGEX starts an event
    #[arg(long, value_name = "REGEX", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = values::pattern)]
    pub multiline: Option<Option<Pattern>>,
}
