//! The options that say what a record is, and which part of it is its key.

use clap::Args;

use crate::cli::rate::{self, Limit};
use crate::cli::{fields, values};
use crate::record::Key;

#[derive(Args)]
#[group(multiple = false)]
pub struct Units {
    /// With a byte rate: send whole lines, each costing its length
    #[arg(short, long)]
    pub lines: bool,
    /// Records end in NUL, as from find -print0
    #[arg(short = '0', long)]
    pub null: bool,
    /// Records are exactly SIZE bytes; the last may be short
    #[arg(long, value_name = "SIZE", value_parser = values::chunk)]
    pub chunk: Option<usize>,
    /// Records are CSV rows under a header
    #[arg(long)]
    pub csv: bool,
    /// Records are JSON lines
    #[arg(long)]
    pub jsonl: bool,
}

#[derive(Args)]
pub struct Keys {
    /// A bucket per field:N, regex:RE, json:a.b or host
    ///
    /// RATE, --burst, --quota and a dropping --queue then apply to each key. Fields count from 1; a
    /// regex gives its first group, or the whole match; host is that of the first URL. Records with
    /// no key share one bucket. Order is kept within a key.
    #[arg(short, long, value_parser = fields::key)]
    pub key: Option<Key>,
    /// Split fields on this character instead of on blanks
    #[arg(long, value_name = "C", value_parser = values::delimiter, allow_hyphen_values = true)]
    pub delimiter: Option<char>,
    /// Also cap the sum of all keys, which are served in turn
    #[arg(long, value_name = "RATE", value_parser = rate::limit)]
    pub total: Option<Limit>,
}
