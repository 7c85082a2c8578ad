//! A job's output, kept in memory while it is small and in a temporary file after that.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::rc::{Rc, Weak};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use tempfile::SpooledTempFile;

pub const FAILED: &str =
    "cannot keep a job's output in a temporary file; set TMPDIR to a directory with room";

pub struct Capture {
    pipe: Option<PipeReader>,
    spool: SpooledTempFile,
    in_memory: usize,
    length: u64,
    /// Reading pauses at this length, which holds the job up.
    pub limit: u64,
}

impl Capture {
    /// With no pipe, there is nothing to capture.
    pub fn new(pipe: Option<PipeReader>, in_memory: usize) -> Capture {
        Capture {
            pipe,
            spool: SpooledTempFile::new(in_memory),
            in_memory,
            length: 0,
            limit: u64::MAX,
        }
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe.as_ref().filter(|_| !self.is_full()).map(|pipe| PollFd::new(pipe, PollFlags::IN))
    }

    pub fn is_full(&self) -> bool {
        self.length >= self.limit
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// Reads once from a pipe that is ready.
    pub fn read(&mut self, scratch: &mut [u8]) -> Result<()> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let length = pipe.read(scratch).context("cannot read a job's output")?;
        if length == 0 {
            self.pipe = None;
        }
        self.length += length as u64;
        self.spool.write_all(&scratch[..length]).context(FAILED)
    }

    /// Takes in what is in the pipe now, without waiting for whoever still holds it open.
    pub fn finish(mut self, scratch: &mut [u8]) -> Result<Captured> {
        let waiting = self.pipe.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
        let total = self.length + waiting.unwrap_or(0);
        while self.length < total && self.is_open() {
            self.read(scratch)?;
        }
        self.cut()
    }

    /// Hands over what has been captured so far.
    pub fn cut(&mut self) -> Result<Captured> {
        let mut spool = std::mem::replace(&mut self.spool, SpooledTempFile::new(self.in_memory));
        let left = std::mem::take(&mut self.length);
        spool.rewind().context(FAILED)?;
        // A file counts as some memory, to bound the open descriptors too.
        let weight = if spool.is_rolled() { 128 * 1024 } else { left as usize };
        Ok(Captured { reader: Box::new(spool), left, weight })
    }
}

pub struct Captured {
    reader: Box<dyn Read>,
    pub left: u64,
    /// What it costs to keep.
    pub weight: usize,
}

impl Captured {
    pub fn nothing() -> Captured {
        Captured { reader: Box::new(io::empty()), left: 0, weight: 0 }
    }

    pub fn next<'a>(&mut self, scratch: &'a mut [u8]) -> Result<&'a [u8]> {
        let length = self.left.min(scratch.len() as u64) as usize;
        self.reader.read_exact(&mut scratch[..length]).context(FAILED)?;
        self.left -= length as u64;
        Ok(&scratch[..length])
    }
}

/// One file for all the outputs that must wait their turn. It vanishes with the last of them.
#[derive(Default)]
pub struct Shelf(Weak<File>);

impl Shelf {
    pub fn store(&mut self, output: &mut Captured) -> io::Result<()> {
        if output.left > 0 {
            let file = self.0.upgrade().map_or_else(|| tempfile::tempfile().map(Rc::new), Ok)?;
            self.0 = Rc::downgrade(&file);
            let offset = (&*file).stream_position()?;
            io::copy(&mut output.reader, &mut &*file)?;
            (output.reader, output.weight) = (Box::new(Shelved { file, offset }), 0);
        }
        Ok(())
    }
}

struct Shelved {
    file: Rc<File>,
    offset: u64,
}

impl Read for Shelved {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(into, self.offset).inspect(|&length| self.offset += length as u64)
    }
}
