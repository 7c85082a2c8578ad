//! Captured output: in memory while all outputs together are small, and otherwise in a temporary
//! file for each.
//!
//! A file is open only during a read or a write, since thousands of outputs may wait at once.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::{notice, text};

/// How the name of each file starts.
pub const PREFIX: &str = "dripfeed-output-";
/// Once all outputs together take this much memory, those that grow move to files. The simulation
/// has smaller sizes throughout, so that it soon reaches them.
const MEMORY: usize = if cfg!(test) { 256 << 10 } else { 8 << 20 };
/// Less than this is not worth a file, or a write.
const SMALLEST_WRITE: usize = 4096;
/// An output of this size may well be endless, so the user is told where it is going.
const SUSPICIOUS_SIZE: u64 = if cfg!(test) { 1 << 20 } else { 1 << 30 };

/// What all spools share: a directory, and the budget of memory.
pub struct Spools {
    directory: PathBuf,
    in_memory: Cell<usize>,
}

impl Spools {
    pub fn new(directory: PathBuf) -> Rc<Spools> {
        Rc::new(Spools { directory, in_memory: Cell::new(0) })
    }

    pub fn empty(self: &Rc<Self>) -> Spool {
        Spool { spools: self.clone(), path: None, on_disk: 0, tail: Vec::new(), is_saved: false }
    }

    /// The output at the start of a file that `Spool::save` has left.
    pub fn saved(self: &Rc<Self>, path: PathBuf, length: u64) -> Spool {
        let mut spool = self.empty();
        (spool.path, spool.on_disk, spool.is_saved) = (Some(path), length, true);
        spool
    }
}

/// One output. Its file goes when it is dropped, unless it was saved.
pub struct Spool {
    spools: Rc<Spools>,
    path: Option<PathBuf>,
    on_disk: u64,
    /// The bytes that follow those in the file.
    tail: Vec<u8>,
    is_saved: bool,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.on_disk + self.tail.len() as u64
    }

    pub fn in_memory(&self) -> usize {
        self.tail.len()
    }

    pub fn clear(&mut self) {
        *self = self.spools.empty();
    }

    pub fn push_in_memory(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        self.spools.in_memory.update(|total| total + bytes.len());
    }

    /// Fails if the output has outgrown the room that is left on its disk. So one that never ends
    /// takes half of the free space at most.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.push_in_memory(bytes);
        let needs_file = self.path.is_some() || self.spools.in_memory.get() > MEMORY;
        if !needs_file || self.tail.len() < SMALLEST_WRITE {
            return Ok(());
        }
        let room = self.move_to_disk().and_then(|file| free_space(&file));
        let (length, directory) = (self.len(), text::path(&self.spools.directory));
        if length >= SUSPICIOUS_SIZE {
            notice::once(|| {
                let size = text::size(length);
                format!("a job has printed {size} so far, which waits in {directory} until it ends")
            });
        }
        let why = match room {
            Ok(room) if length <= room => return Ok(()),
            Ok(_) => "it would fill the disk".to_owned(),
            Err(error) => error.kind().to_string(),
        };
        Err(io::Error::other(format!("cannot keep its output in {directory}: {why}")))
    }

    /// The bytes from `offset` on: as many as are at hand, and at most as many as `buffer` holds.
    pub fn read_at<'a>(&'a self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let Some(path) = self.path.as_ref().filter(|_| offset < self.on_disk) else {
            let rest = &self.tail[(offset - self.on_disk) as usize..];
            return Ok(&rest[..rest.len().min(buffer.len())]);
        };
        let count = (self.on_disk - offset).min(buffer.len() as u64) as usize;
        File::open(path)?.read_exact_at(&mut buffer[..count], offset)?;
        Ok(&buffer[..count])
    }

    /// The first `most` bytes.
    pub fn head(&self, most: usize) -> io::Result<Vec<u8>> {
        let mut head = vec![0; self.on_disk.min(most as u64) as usize];
        self.read_at(0, &mut head)?;
        head.extend(self.tail.iter().take(most - head.len()));
        Ok(head)
    }

    /// Leaves the output in a file that outlasts the run, followed by what `add_trailer` writes.
    pub fn save(&mut self, add_trailer: impl FnOnce(File) -> io::Result<()>) -> io::Result<()> {
        add_trailer(self.move_to_disk()?)?;
        self.is_saved = true;
        Ok(())
    }

    pub fn saved_path(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| self.is_saved)
    }

    fn move_to_disk(&mut self) -> io::Result<File> {
        let mut file = match &self.path {
            Some(path) => File::options().append(true).open(path)?,
            None => {
                let created =
                    tempfile::NamedTempFile::with_prefix_in(PREFIX, &self.spools.directory);
                let (file, path) = created?.keep()?;
                self.path = Some(path);
                file
            }
        };
        file.write_all(&self.tail)?;
        let moved = std::mem::take(&mut self.tail).len();
        self.on_disk += moved as u64;
        self.spools.in_memory.update(|total| total - moved);
        Ok(file)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.spools.in_memory.update(|total| total - self.tail.len());
        if let Some(path) = self.path.as_ref().filter(|_| !self.is_saved) {
            let _ = fs::remove_file(path);
        }
    }
}

/// A file system that gives no size, as some virtual ones do, is taken to have room.
fn free_space(file: &File) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(match disk.f_blocks {
        _ if cfg!(test) => 2 << 20,
        0 => u64::MAX,
        _ => disk.f_bavail.saturating_mul(disk.f_frsize),
    })
}
