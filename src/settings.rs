//! What the user asked for, checked and in the pipeline's own types.

use std::path::PathBuf;
use std::time::Duration;

use crate::limit::Limits;
use crate::os::Sleep;
use crate::record::{InputOptions, Restamper};
use crate::schedule::ScheduleOptions;
use crate::shared::{Change, Location, NamedBucket};
use crate::stream::StreamOptions;
use crate::units::Cost;
use crate::{control, jobs, watch};

pub enum Task {
    Run(Box<Run>),
    Take(Take),
    Status {
        location: Location,
        name: Option<String>,
        as_json: bool,
    },
    Set {
        bucket: NamedBucket,
        change: Change,
    },
    /// `set --pid` and `status --pid`.
    Ask(control::Query),
    /// Help, the version, the man page or completions.
    Print(Vec<u8>),
}

/// A paced run.
pub struct Run {
    pub flow: Flow,
    pub destination: Destination,
}

pub enum Destination {
    Stdout(StreamOptions),
    Command(Box<jobs::Options>),
}

/// All of a run that is the same wherever its records go.
pub struct Flow {
    pub files: Vec<PathBuf>,
    /// It has been read already, but no output may overwrite it.
    pub limits_file: Option<PathBuf>,
    pub input: InputOptions,
    pub shared: Option<NamedBucket>,
    pub schedule: ScheduleOptions,
    pub control: control::Options,
    pub sleep: Sleep,
    pub length: Option<Duration>,
    pub dropped: Option<PathBuf>,
    pub stats: Option<PathBuf>,
    pub watch: watch::Options,
    pub is_quiet: bool,
}

impl Flow {
    pub fn restamper(&self) -> Option<Restamper> {
        self.input.replay.as_ref()?.restamper.clone()
    }
}

pub struct Take {
    pub bucket: NamedBucket,
    pub limits: Limits,
    pub cost: Cost,
    pub patience: Option<Duration>,
    pub is_quiet: bool,
}
