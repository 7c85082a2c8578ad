//! The options that say what a record is, and which part of it is its key.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::cli::rate::{self, Limit};
use crate::cli::{fields, values};
use crate::record::Key;

#[derive(Args)]
pub struct Units {
    /// With a byte rate: send whole lines, each costing its length
    #[arg(short, long, conflicts_with_all = ["null", "chunk"])]
    pub lines: bool,
    /// Records end in NUL, as from find -print0
    #[arg(short = '0', long, group = "format")]
    pub null: bool,
    /// Records are exactly SIZE bytes; the last may be short
    #[arg(long, value_name = "SIZE", value_parser = values::chunk, group = "format")]
    pub chunk: Option<usize>,
    /// Records are CSV rows under a header; {name} in COMMAND is a column
    #[arg(long, group = "format")]
    pub csv: bool,
    /// Records are JSON lines; {user.id} in COMMAND is that value
    #[arg(long, group = "format")]
    pub jsonl: bool,
    /// Each record costs this many tokens, found as for --key
    #[arg(long, value_name = "KEY", value_parser = fields::key)]
    pub cost: Option<Key>,
}

#[derive(Args)]
pub struct Keys {
    /// A bucket per field:N, regex:RE, json:a.b or host
    #[arg(short, long, value_parser = fields::key)]
    pub key: Option<Key>,
    /// Split lines on this character, for field:N, {1} in COMMAND or --csv
    #[arg(long, value_name = "C", value_parser = values::delimiter, allow_hyphen_values = true)]
    pub delimiter: Option<char>,
    /// Also cap the sum of all keys, which are served in turn
    #[arg(long, value_name = "RATE", value_parser = rate::limit)]
    pub total: Option<Limit>,
    /// Give named keys other limits, from lines like: big-model 50/min
    #[arg(long = "limits", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub limits_file: Option<PathBuf>,
    /// Run at most N of a key's jobs at a time; with 1, strictly in order
    #[arg(long, value_name = "N")]
    pub jobs_per_key: Option<NonZeroU64>,
}
