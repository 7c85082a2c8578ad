//! The local time zone.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;

use crate::text;

/// A system that names no zone, as containers often do, is on UTC. A mistyped `TZ` is an error,
/// because falling back to UTC would move every span by hours without a word.
pub fn local_zone() -> Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var_os("TZ")) {
        (Ok(zone), _) => Ok(zone),
        (Err(_), None) => Ok(TimeZone::UTC),
        (Err(_), Some(name)) => bail!(
            "TZ='{}' is not a known time zone; use a name such as Europe/Berlin, and check that \
             tzdata is installed",
            text::excerpt(name.as_encoded_bytes())
        ),
    }
}
