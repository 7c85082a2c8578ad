//! The options for watching a run, and for changing its rate by the clock or by a check.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::cli::rate::{self, Amount};
use crate::cli::seeing::{self, Expectation};
use crate::cli::{span, values};
use crate::control::Span;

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

#[derive(Args, Default)]
pub struct Timetable {
    /// In [DAYS,]HH:MM-HH:MM, use another rate, 'unlimited' or 'pause'
    #[arg(long, value_name = "SPAN=RATE", value_parser = span::span)]
    pub during: Vec<Span>,
    /// Pause while this shell command fails
    #[arg(long = "while", value_name = "COMMAND", value_hint = ValueHint::CommandString)]
    pub check: Option<OsString>,
}

impl Seeing {
    pub fn has_report(&self) -> bool {
        self.report || !self.expect.is_empty()
    }
}
