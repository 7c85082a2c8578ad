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
    ///
    /// Off a terminal, it is a plain line every 10 s. Without -p, USR1 prints one such line.
    #[arg(short, long)]
    pub progress: bool,
    /// How much input to expect, for the bar and ETA
    #[arg(short, long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub size: Option<Amount>,
    /// Write a JSON line to FILE each second, and one at the end
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = values::output_file())]
    pub stats: Option<PathBuf>,
    /// At the end, chart asked against achieved rate, and say what the limit was
    #[arg(long)]
    pub report: bool,
    /// Exit 3 unless the downstream sustained a rate, or kept under p99=50ms or failures=1%
    ///
    /// Repeatable, and implies --report. A rate, or in a replay a speed such as 10x, must be asked
    /// for and taken within 1%. A reader's time runs until it closes its input or exits. With a
    /// COMMAND, p50=, p95= and p99= are ceilings on latency, and no attempt may fail up to that
    /// rate unless failures= allows a share, which then replaces status 123.
    #[arg(long, value_name = "GOAL", value_parser = seeing::expectation)]
    pub expect: Vec<Expectation>,
    /// Turn notices off, but not errors
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args, Default)]
pub struct Timetable {
    /// In [DAYS,]HH:MM-HH:MM of local time, use another rate, 'unlimited' or 'pause'
    ///
    /// As in mon-fri,08:00-18:00=1MB/s or 22:00-06:00=unlimited. A span may cross midnight, and DAYS
    /// are those on which it starts. Repeatable: the last match wins, and `dripfeed set` overrides
    /// them all.
    #[arg(long, value_name = "SPAN=RATE", value_parser = span::span)]
    pub during: Vec<Span>,
    /// Pause while this shell command fails
    ///
    /// It runs before the first record, and again a second after each time that it ends. One that
    /// takes over 10 s is ended, and counts as failed. `dripfeed set` does not lift the pause.
    #[arg(long = "while", value_name = "COMMAND", value_hint = ValueHint::CommandString)]
    pub check: Option<OsString>,
}

impl Seeing {
    pub fn has_report(&self) -> bool {
        self.report || !self.expect.is_empty()
    }
}
