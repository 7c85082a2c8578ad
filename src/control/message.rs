//! What a run and `set --pid` or `status --pid` say to each other: one JSON line each way.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::units::Override;

/// Neither a request nor a reply comes near this.
pub const LONGEST_MESSAGE: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// With no `length`, it lasts until it is cleared.
    Set {
        to: Override,
        length: Option<Duration>,
    },
    Clear,
    Status,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Done,
    /// Done, and the run, which shares a bucket, now names a higher rate than it had.
    RaisedShared,
    /// Done, but the check of `--while` keeps the run paused for now.
    PausedByCheck,
    /// Nothing was changed, for this reason.
    Refused(String),
    /// How far the run has got, for people and for scripts.
    Status {
        text: String,
        json: Value,
    },
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("every message has a JSON form");
    line.push(b'\n');
    line
}
