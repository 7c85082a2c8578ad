//! The options for replaying and repeating the input, and for events of several lines.

use std::time::Duration;

use clap::Args;

use crate::cli::number::positive_duration;
use crate::cli::values;
use crate::units::Rate;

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
}

#[derive(Args)]
pub struct Replay {}
