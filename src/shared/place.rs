//! What a shared store must provide: opaque bytes, replaced atomically, and a clock.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use super::format::Stamp;
use super::{file, redis};
use crate::os;
use crate::units::Time;

/// The storage of one bucket.
pub trait Slot {
    /// Begins a step: what is stored, and the store's time.
    fn load(&mut self) -> Result<(Option<Vec<u8>>, Stamp)>;

    /// Ends a step. False if another process got in between, so that the step must be redone.
    fn save(&mut self, bytes: &[u8], keep_for: Duration) -> Result<bool>;

    /// Ends a step without saving. The store may delete a bucket that has `expired`.
    fn leave(&mut self, expired: bool);

    /// Where the bucket is, for messages.
    fn location(&self) -> String;

    /// How much of the rate a process takes in one turn. It reflects the price of a step.
    fn turn(&self) -> Duration;

    /// This machine's time, on a clock that cannot be stepped.
    fn steady_time(&self) -> Time {
        Time::START + os::uptime()
    }

    /// Whether opening this slot has made the store grow, with nothing there to shrink it.
    fn has_grown_store(&self) -> bool {
        false
    }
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

#[derive(Clone)]
pub enum Place {
    Directory(PathBuf),
    Redis(redis::Server),
}

impl Place {
    pub fn parse(place: Option<&OsStr>) -> Result<Place> {
        let Some(place) = place.filter(|place| !place.is_empty()) else {
            return file::default_directory().map(Place::Directory);
        };
        let text = place.to_string_lossy();
        match text.trim().split_once(':') {
            Some((scheme, _)) if ["redis", "rediss"].contains(&&*scheme.to_lowercase()) => {
                redis::Server::parse(text.trim()).map(Place::Redis)
            }
            // The text is not repeated, because it may hold a password.
            Some((_, rest)) if rest.starts_with("//") => {
                bail!("--store takes a directory, or a URL that starts with redis:// or rediss://")
            }
            _ => Ok(Place::Directory(place.into())),
        }
    }

    pub fn slot(&self, name: &str) -> Box<dyn Slot> {
        match self {
            Place::Directory(directory) => Box::new(file::FileSlot::named(directory, name)),
            Place::Redis(server) => Box::new(server.slot(name)),
        }
    }

    /// Unlike using `slot`, this creates nothing.
    pub fn existing_slot(&self, name: &str) -> Result<Vec<Box<dyn Slot>>> {
        let is_missing = matches!(self, Place::Directory(directory) if !file::FileSlot::named(directory, name).exists());
        Ok(if is_missing { Vec::new() } else { vec![self.slot(name)] })
    }

    pub fn slots(&self) -> Result<Vec<Box<dyn Slot>>> {
        fn boxed(slots: Vec<impl Slot + 'static>) -> Vec<Box<dyn Slot>> {
            slots.into_iter().map(|slot| Box::new(slot) as _).collect()
        }
        match self {
            Place::Directory(directory) => file::FileSlot::all(directory).map(boxed),
            Place::Redis(server) => server.slots().map(boxed),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::Directory(directory) => directory.display().fmt(formatter),
            Place::Redis(server) => server.fmt(formatter),
        }
    }
}
