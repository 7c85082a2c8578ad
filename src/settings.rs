//! What the user asked for, checked and in the pipeline's own types.

use std::path::PathBuf;
use std::time::Duration;

use crate::gate;
use crate::jobs;
use crate::limit::Limiter;
use crate::os::Sleep;
use crate::record::Pattern;
use crate::shared::{Override, Place};
use crate::units::Cost;
use crate::watch;

pub enum Task {
    Pace(Box<Pace>),
    Take(Take),
    Status {
        place: Place,
        name: Option<String>,
        as_json: bool,
    },
    Set {
        bucket: Bucket,
        order: Option<Override>,
        length: Option<Duration>,
    },
    /// Help, the version, the man page or completions.
    Print(Vec<u8>),
}

pub struct Pace {
    pub files: Vec<PathBuf>,
    /// Lines were assumed, not asked for.
    pub doubts_framing: bool,
    pub pass: Option<Pattern>,
    pub repeat: bool,
    pub length: Option<Duration>,
    /// The limits on the whole flow.
    pub limiter: Limiter,
    pub shared: Option<Bucket>,
    pub gate: gate::Config,
    pub sleep: Sleep,
    pub command: Option<Command>,
    pub dropped: Option<PathBuf>,
    pub stats: Option<PathBuf>,
    pub watch: watch::Options,
    pub is_quiet: bool,
}

pub struct Command {
    pub options: jobs::Options,
    pub failed: Option<PathBuf>,
    pub journal: Option<PathBuf>,
    pub is_dry_run: bool,
}

pub struct Bucket {
    pub place: Place,
    pub name: String,
}

pub struct Take {
    pub bucket: Bucket,
    pub limiter: Limiter,
    pub cost: Cost,
    pub patience: Duration,
    pub is_quiet: bool,
}
