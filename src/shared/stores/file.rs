//! Buckets in a directory: a file each, which is locked for a step.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::lock::Generations;
use super::store::{Store, is_time_to_sweep, unreadable};
use crate::os;
use crate::shared::bucket::{self, BLANK, ClockReading, Request, Response, Stored, Summary};
use crate::units::{Time, nanos};

const EXTENSION: &str = "bucket";
const LARGEST: u64 = 16 << 20;
/// A write that lies within one page is not cut short by a fatal signal.
const PAGE: u64 = 4096;
const SWEPT_AT_A_TIME: usize = 128;

pub fn default_directory() -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state
        .context("there is no home for shared buckets; give --store DIRECTORY")?
        .join("dripfeed"))
}

pub fn survey(directory: &Path, name: Option<&str>) -> Result<Vec<Result<Summary>>> {
    let paths = match name {
        Some(name) => vec![path_of(directory, name)],
        None => all_paths(directory)?,
    };
    let existing = paths.into_iter().filter(|path| path.exists());
    Ok(existing.filter_map(|path| FileStore::at(path, "").summarize().transpose()).collect())
}

/// The name is hashed, so that any text is a file name in this directory and no other.
fn path_of(directory: &Path, name: &str) -> PathBuf {
    directory.join(sha1_smol::Sha1::from(name).hexdigest()).with_extension(EXTENSION)
}

fn all_paths(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {}", directory.display()))?,
    };
    let paths = entries.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|end| end == EXTENSION)).collect())
}

pub struct FileStore {
    name: String,
    generations: Generations,
    boot: String,
}

/// A bucket whose file is locked.
struct Loaded {
    file: File,
    length: u64,
    stored: Stored,
    is_inherited: bool,
}

impl FileStore {
    pub fn new(directory: &Path, name: &str) -> FileStore {
        FileStore::at(path_of(directory, name), name)
    }

    fn at(path: PathBuf, name: &str) -> FileStore {
        FileStore { name: name.into(), generations: Generations::at(path), boot: os::boot_id() }
    }

    fn location(&self) -> String {
        self.generations.path().display().to_string()
    }

    /// Deletes the bucket if it has expired.
    fn summarize(&mut self) -> Result<Option<Summary>> {
        let loaded = self.load()?;
        if loaded.stored.has_expired() {
            // A directory that can be read but not changed still has a status.
            let _ = self.generations.delete();
        }
        Ok(Summary::of(loaded.stored))
    }

    fn sweep(&self) {
        let paths = all_paths(self.generations.directory()).unwrap_or_default();
        for path in fastrand::choose_multiple(paths, SWEPT_AT_A_TIME) {
            // Another bucket's damage is for its own users to hear of.
            let _ = FileStore::at(path, "").summarize();
        }
    }

    fn load(&mut self) -> Result<Loaded> {
        let locked = self.generations.lock().and_then(|file| Ok((read(&file)?, file)));
        let (contents, file) =
            locked.with_context(|| format!("cannot use the store: {}", self.location()))?;
        let own = parse(&contents, &file).map_err(|cause| unreadable(&self.location(), &cause))?;
        let is_inherited = own.is_none();
        let found = if is_inherited { self.inherit()? } else { own };
        let mut stored = found.unwrap_or_else(|| Stored::named(&self.name));
        let (wall, uptime) = (SystemTime::now().into(), Some(nanos(os::uptime())));
        stored.advance(ClockReading { wall, uptime, boot: self.boot.clone() }, Time::NEVER);
        Ok(Loaded { file, length: contents.len() as u64, stored, is_inherited })
    }

    fn inherit(&self) -> Result<Option<Stored>> {
        for path in self.generations.older_paths() {
            let read_once = || {
                let file = File::open(&path)?;
                parse(&read(&file)?, &file)
            };
            // The holder whose lock was broken may be writing at this very moment.
            let state = read_once().or_else(|_| {
                std::thread::sleep(Duration::from_millis(10));
                read_once()
            });
            let state = state.map_err(|cause| unreadable(&path.display().to_string(), &cause))?;
            if state.is_some() {
                return Ok(state);
            }
        }
        Ok(None)
    }

    /// False if the lock was broken meanwhile, so that the step must be redone.
    fn save(&mut self, loaded: Loaded, line: &[u8]) -> io::Result<bool> {
        let (file, length) = (loaded.file, line.len() as u64);
        if length > PAGE {
            // If this process is killed in the middle of either write, the other copy is whole.
            file.write_all_at(&[b"\n", line].concat(), loaded.length.max(length))?;
        }
        file.write_all_at(line, 0)?;
        if length.max(loaded.length) > PAGE {
            file.set_len(length)?;
        }
        let counts = self.generations.is_current(&file)?;
        if counts && loaded.is_inherited {
            // A stale state must not come back if this generation is deleted by hand.
            for path in self.generations.older_paths() {
                File::options().write(true).open(path)?.write_all(BLANK)?;
            }
        }
        self.generations.unlock(file)?;
        Ok(counts)
    }
}

impl Store for FileStore {
    fn call(&mut self, request: &Request) -> Result<Response> {
        loop {
            let mut loaded = self.load()?;
            let response = loaded.stored.apply(request);
            let line = bucket::encode(&loaded.stored)?;
            if self
                .save(loaded, &line)
                .with_context(|| format!("cannot write {}", self.location()))?
            {
                if self.generations.has_grown() && is_time_to_sweep() {
                    self.sweep();
                }
                return Ok(response);
            }
        }
    }
}

fn read(file: &File) -> io::Result<Vec<u8>> {
    let mut contents = vec![0; file.metadata()?.len().min(LARGEST) as usize];
    let length = file.read_at(&mut contents, 0)?;
    contents.truncate(length);
    Ok(contents)
}

/// `None` for a file with no state of its own. What follows the first line is left over from a
/// longer state, or is the spare copy of a write that was cut short.
fn parse(contents: &[u8], file: &File) -> Result<Option<Stored>> {
    // Nothing is synced, since that can take seconds, so a power cut may leave a new file empty.
    let predates_boot = || -> io::Result<bool> {
        Ok(file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > os::uptime()))
    };
    if contents.starts_with(BLANK) || contents.is_empty() && predates_boot()? {
        return Ok(None);
    }
    bucket::decode(contents).map(Some).or_else(|error| {
        let mut spares = memchr::memrchr_iter(b'\n', contents);
        spares.find_map(|end| bucket::decode(&contents[end + 1..]).ok()).map(Some).ok_or(error)
    })
}
