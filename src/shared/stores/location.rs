//! From `--store` and a name to a bucket's store.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::file::{self, FileStore};
#[cfg(feature = "redis")]
use super::redis;
use super::store::{Store, StoreInfo, check_unit};
use crate::shared::bucket::{Request, Summary};
use crate::shared::request::Change;
use crate::{notice, text};

const SERVER_SCHEMES: [&str; 7] =
    ["redis", "rediss", "valkey", "valkeys", "unix", "redis+unix", "valkey+unix"];

#[derive(Clone)]
pub enum Location {
    Directory(PathBuf),
    #[cfg(feature = "redis")]
    Redis(Box<redis::Address>),
}

impl Location {
    /// No error repeats the text, because it may hold a password.
    pub fn parse(location: Option<&OsStr>) -> Result<Location> {
        let Some(location) = location.filter(|location| !location.is_empty()) else {
            return file::default_directory().map(Location::Directory);
        };
        let text = location.to_string_lossy();
        let text = text.trim_start_matches('\u{feff}').trim();
        match text.split_once(':') {
            Some((scheme, _)) if is_address(text) && !scheme.starts_with(['/', '.', '~']) => bail!(
                "--store looks like a server's address; write redis://HOST:PORT, or \
                 redis://:PASSWORD@HOST:PORT; for a directory of that name, put ./ before it"
            ),
            Some((scheme, _)) if SERVER_SCHEMES.contains(&&*scheme.to_lowercase()) => server(text),
            Some((_, rest)) if rest.starts_with("//") => {
                bail!("--store takes a directory, or a URL that starts with redis:// or rediss://")
            }
            _ => Ok(Location::Directory(location.into())),
        }
    }

    /// The buckets in use, or the one called `name`. A damaged one does not hide the others. Those
    /// that have expired are deleted.
    pub fn survey(&self, name: Option<&str>) -> Result<Vec<Result<Summary>>> {
        match self {
            Location::Directory(directory) => file::survey(directory, name),
            #[cfg(feature = "redis")]
            Location::Redis(address) => redis::survey(address, name),
        }
    }
}

#[cfg(feature = "redis")]
fn server(url: &str) -> Result<Location> {
    Ok(Location::Redis(Box::new(redis::Address::parse(url)?)))
}

#[cfg(not(feature = "redis"))]
fn server(_url: &str) -> Result<Location> {
    bail!(
        "this dripfeed was built without Redis; give --store a directory, or install it again \
         without --no-default-features"
    )
}

/// Whether it is `[[USER]:PASSWORD@]HOST[:PORT][/DB]`, with a password or a port, and no scheme.
fn is_address(text: &str) -> bool {
    if text.split_once(':').is_some_and(|(_, rest)| rest.starts_with('/')) {
        return false;
    }
    let authority = text.split('/').next().unwrap_or(text);
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_password = text
        .rsplit_once('@')
        .is_some_and(|(login, _)| login.contains(':') && authority.contains(':'));
    has_port || has_password
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Directory(directory) => directory.display().fmt(formatter),
            #[cfg(feature = "redis")]
            Location::Redis(address) => address.fmt(formatter),
        }
    }
}

/// Names one shared bucket.
pub struct NamedBucket {
    pub location: Location,
    pub name: String,
}

impl NamedBucket {
    pub(in crate::shared) fn open(&self) -> Result<(Box<dyn Store>, StoreInfo)> {
        match &self.location {
            Location::Directory(directory) => {
                Ok((Box::new(FileStore::new(directory, &self.name)), StoreInfo::default()))
            }
            #[cfg(feature = "redis")]
            Location::Redis(address) => {
                let (store, info) = redis::RedisStore::open(address, &self.name)?;
                Ok((Box::new(store), info))
            }
        }
    }

    pub fn set(&self, change: Change) -> Result<()> {
        let (mut store, info) = self.open()?;
        let (response, name) =
            (store.call(&Request::Set(change))?, text::excerpt(self.name.as_bytes()));
        check_unit(&response, &name)?;
        if let Change::Override(..) = change {
            if response.was_idle {
                notice::post(format!(
                    "'{name}' is idle or new; this applies to whatever uses it next"
                ));
            }
            info.eviction_warning.into_iter().for_each(notice::post);
        } else if response.was_idle {
            let verb = if change == Change::Reset { "forget" } else { "clear" };
            notice::post(format!("'{name}' is idle or new, so there was nothing to {verb}"));
        }
        Ok(())
    }
}
