//! What the user asked for, checked and in the pipeline's own types.

use std::time::Duration;

use crate::limit::Limiter;
use crate::record::{InputOptions, Key};
use crate::shared::{Override, Place};
use crate::units::Cost;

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
    pub input: InputOptions,
    pub key: Option<Key>,
    pub limiter: Limiter,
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
