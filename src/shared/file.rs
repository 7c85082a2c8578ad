//! Buckets in a directory: a locked file each.
//!
//! A process that is stopped keeps its lock, so a lock must be breakable. Whoever tires of waiting
//! creates the bucket's next generation (`….bucket.1`), which inherits the state. A step counts
//! only if its file has no successor once it is written, so the stopped process redoes its step.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::format::Stamp;
use super::place::Slot;
use crate::os;
use crate::units::nanos;

const EXTENSION: &str = "bucket";
const LOCK_PATIENCE: Duration = Duration::from_millis(100);
/// The contents of a generation with no state of its own. An empty file is damage.
const BLANK: &[u8] = b"dripfeed-bucket 1 blank\n";
const LARGEST: u64 = 16 << 20;

pub fn default_directory() -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state
        .context("there is no home for shared buckets; give --store DIRECTORY")?
        .join("dripfeed"))
}

pub struct FileSlot {
    base: PathBuf,
    generation: u32,
    file: Option<File>,
    inherited: bool,
    created: bool,
    boot: Option<String>,
}

impl FileSlot {
    /// The name is hashed, so that any text is a file name in this directory and no other.
    pub fn named(directory: &Path, name: &str) -> FileSlot {
        let hash = sha1_smol::Sha1::from(name).hexdigest();
        FileSlot::at(directory.join(hash).with_extension(EXTENSION))
    }

    pub fn all(directory: &Path) -> Result<Vec<FileSlot>> {
        let entries = match fs::read_dir(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {}", directory.display()))?,
        };
        let paths = entries.flatten().map(|entry| entry.path());
        let buckets = paths.filter(|path| path.extension().is_some_and(|end| end == EXTENSION));
        Ok(buckets.map(FileSlot::at).collect())
    }

    fn at(base: PathBuf) -> FileSlot {
        FileSlot { base, generation: 0, file: None, inherited: false, created: false, boot: None }
    }

    fn path(&self, generation: u32) -> PathBuf {
        match generation {
            0 => self.base.clone(),
            _ => self.base.with_extension(format!("{EXTENSION}.{generation}")),
        }
    }

    pub fn exists(&self) -> bool {
        self.base.exists()
    }

    fn has_successor(&self) -> bool {
        self.path(self.generation + 1).exists()
    }

    fn is_current(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.nlink() > 0 && !self.has_successor())
    }

    /// Makes a generation appear whole, unless another process already has.
    fn create(&mut self, generation: u32) -> io::Result<()> {
        let directory = self.base.parent().unwrap_or(Path::new("."));
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(BLANK)?;
        self.created = true;
        match file.persist_noclobber(self.path(generation)) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        }
    }

    fn open_newest(&mut self) -> io::Result<File> {
        self.generation = 0;
        while self.has_successor() {
            self.generation += 1;
        }
        let path = self.path(self.generation);
        let open = || File::options().read(true).write(true).open(&path);
        // A new file looks expired, so another process may delete it before it is opened.
        for _ in 0..100 {
            match open() {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.create(self.generation)?
                }
                opened => return opened,
            }
        }
        open()
    }

    fn lock(&mut self) -> io::Result<File> {
        loop {
            let file = self.file.take().map_or_else(|| self.open_newest(), Ok)?;
            if !lock_patiently(&file)? {
                self.create(self.generation + 1)?;
            } else if self.is_current(&file)? {
                return Ok(file);
            }
        }
    }

    fn read_locked(&mut self) -> io::Result<Option<Vec<u8>>> {
        let file = self.lock()?;
        let mut state = read_state(&file)?;
        self.inherited = state.is_none();
        for older in (0..self.generation).rev() {
            if state.is_none() {
                state = read_state(&File::open(self.path(older))?)?;
            }
        }
        self.file = Some(file);
        Ok(state)
    }

    fn write_locked(&self, bytes: &[u8]) -> io::Result<bool> {
        let Some(file) = &self.file else { return Ok(false) };
        file.write_all_at(bytes, 0)?;
        let counts = self.is_current(file)?;
        if counts && self.inherited {
            // A stale state must not come back if this generation is deleted by hand.
            for older in 0..self.generation {
                File::options().write(true).open(self.path(older))?.write_all(BLANK)?;
            }
        }
        file.unlock()?;
        Ok(counts)
    }
}

fn lock_patiently(file: &File) -> io::Result<bool> {
    let start = Instant::now();
    // Tries are counted too, so that being stopped oneself does not look like a stuck holder.
    for tries in 0.. {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if tries > 50 && start.elapsed() > LOCK_PATIENCE => break,
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(Duration::from_micros((20 * tries).min(1000)));
            }
        }
    }
    Ok(false)
}

fn read_state(mut file: &File) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::with_capacity(8192);
    file.rewind()?;
    file.take(LARGEST).read_to_end(&mut bytes)?;
    // Nothing is synced, since that can take seconds, so a power cut may leave a new file empty.
    let predates_boot = || -> io::Result<bool> {
        Ok(file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > os::uptime()))
    };
    let is_blank = bytes.starts_with(BLANK) || bytes.is_empty() && predates_boot()?;
    Ok((!is_blank).then_some(bytes))
}

impl Slot for FileSlot {
    fn load(&mut self) -> Result<(Option<Vec<u8>>, Stamp)> {
        let state = self.read_locked();
        let state = state.with_context(|| format!("cannot use the store: {}", self.location()))?;
        let stamp = Stamp {
            wall: SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos),
            uptime: Some(nanos(os::uptime())),
            boot: self.boot.get_or_insert_with(os::boot_id).clone(),
        };
        Ok((state, stamp))
    }

    fn save(&mut self, bytes: &[u8], _keep_for: Duration) -> Result<bool> {
        self.write_locked(bytes).with_context(|| format!("cannot write {}", self.location()))
    }

    fn leave(&mut self, expired: bool) {
        // Later generations stay: deleting several files cannot be made atomic.
        if expired && self.generation == 0 {
            let _ = fs::remove_file(&self.base);
        }
        self.file = None;
    }

    fn location(&self) -> String {
        self.path(self.generation).display().to_string()
    }

    fn turn(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn has_grown_store(&self) -> bool {
        self.created
    }
}
