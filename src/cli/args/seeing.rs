//! The options for watching a run, and for changing its rate by the clock.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::cli::rate::{self, Amount};
use crate::cli::values;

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
    /// At the end, chart asked against achieved rate, and say what the limit was
    #[arg(long)]
    pub report: bool,
    /// Turn notices off, but not errors
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Timetable {}
