//! What every kind of store provides.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::exit::Exit;
use crate::shared::bucket::{Request, Response};

/// The storage of one bucket.
pub trait Store: Send {
    /// Applies `request` as one atomic step. After `Unreachable`, that may or may not have happened.
    fn call(&mut self, request: &Request) -> Result<Response>;
}

/// What was learned of a store in opening it.
#[derive(Default)]
pub struct StoreInfo {
    pub round_trip: Duration,
    /// Set if the store may throw buckets away when it is full.
    pub eviction_warning: Option<String>,
}

/// The store cannot be reached, but may come back.
#[derive(Debug)]
pub struct Unreachable(pub String);

impl fmt::Display for Unreachable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

/// Expired buckets that nothing else deletes are swept up in step with the making of new ones.
pub fn is_time_to_sweep() -> bool {
    fastrand::usize(..32) == 0
}

pub fn unreadable(location: &str, cause: &anyhow::Error) -> anyhow::Error {
    anyhow!("cannot read {location}: {cause}; delete it to start that bucket afresh")
}

/// `name` must be safe to print.
pub fn check_unit(response: &Response, name: &str) -> Result<()> {
    let Some((kind, example)) = response.other_unit.map(crate::text::unit) else { return Ok(()) };
    Err(Exit::Usage.because(format!(
        "the bucket '{name}' counts {kind}, and units cannot be mixed; give a rate like \
         {example}, or another name"
    )))
}
