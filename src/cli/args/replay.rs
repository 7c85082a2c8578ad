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
    /// Move linearly to RATE over DURATION
    ///
    /// Repeatable, as stages: the same RATE holds, and a DURATION of 0 steps. The last rate holds to
    /// the end of input; under --repeat the run ends with the last stage. A replay ramps its speed,
    /// as in 50x:1min.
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
    /// With a speed like 10x or --restamp: where the stamp is, written as for --key
    ///
    /// The default is the time that the log puts in the same place in its records. In JSON, logfmt
    /// and CSV that is the top-level ts, time, timestamp, @timestamp or the like.
    #[arg(long, value_name = "KEY", value_parser = fields::key)]
    pub time: Option<Key>,
    /// The stamp's strptime format, if it is not a known one
    ///
    /// Known are ISO 8601 and its kin, access logs, syslog, ctime, klog, Android, dmesg, a bare time
    /// of day, and epochs in s, ms, µs and ns.
    #[arg(long, value_name = "FORMAT", value_parser = TimeFormat::new)]
    pub time_format: Option<TimeFormat>,
    /// Rewrite each record's stamp to the time at which it is sent
    ///
    /// The stamp keeps its style, zone and precision, and no other byte changes. A stamp that names
    /// no zone gets the local time. It works with a speed or a rate.
    #[arg(long)]
    pub restamp: bool,
    /// With a speed like 10x: shorten any longer wait to this
    #[arg(long, value_name = "DURATION", value_parser = number::duration)]
    pub max_gap: Option<Duration>,
    /// Keep stack traces and other events of several lines whole
    ///
    /// A record is then a line that matches REGEX and the lines up to the next one. The default is a
    /// line with a timestamp or, in a log with none, one that is neither indented nor part of a
    /// Java, Python or Go trace. An event is complete after 50 ms of quiet. --pass looks at all of
    /// it, and --key at its first line.
    #[arg(long, value_name = "REGEX", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = values::pattern)]
    pub multiline: Option<Option<Pattern>>,
}
