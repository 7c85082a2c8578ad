//! Bytes that are still in a file or a pipe, from where the kernel can move them without a copy.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use rustix::io::Errno;

use super::system;

/// An input, with its bytes numbered as in a file.
#[derive(Debug)]
pub struct Upstream {
    file: Rc<File>,
    /// For a pipe, /dev/null: bytes that are passed over must be taken out of it.
    drain: Option<File>,
    /// The first byte that can be had from here.
    first: Cell<i64>,
}

impl Upstream {
    pub fn file(file: Rc<File>, first: i64) -> Upstream {
        Upstream { file, drain: None, first: first.into() }
    }

    pub fn pipe(pipe: Rc<File>) -> io::Result<Upstream> {
        let drain = Some(File::options().write(true).open("/dev/null")?);
        Ok(Upstream { file: pipe, drain, first: 0.into() })
    }

    pub fn is_pipe(&self) -> bool {
        self.drain.is_some()
    }

    /// Takes the bytes before `offset` out of a pipe.
    pub fn skip_to(&self, offset: i64) {
        let Some(drain) = &self.drain else { return };
        while let length @ 1.. = offset - self.first.get() {
            let skipped = system::splice(self.file.as_fd(), None, drain.as_fd(), length as usize);
            // If they are not there, another reader of the pipe has taken them.
            self.advance(skipped.ok().filter(|&skipped| skipped > 0).unwrap_or(length as usize));
        }
    }

    fn advance(&self, length: usize) {
        if self.is_pipe() {
            self.first.update(|first| first + length as i64);
        }
    }
}

/// A place in an `Upstream`. It may lie before the first byte that can be had.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub upstream: &'a Rc<Upstream>,
    pub offset: i64,
}

impl Origin<'_> {
    #[inline]
    pub fn after(self, length: usize) -> Self {
        Origin { offset: self.offset + length as i64, ..self }
    }

    pub fn to_owned(self) -> OwnedOrigin {
        OwnedOrigin { upstream: self.upstream.clone(), offset: self.offset }
    }

    /// How many bytes from here on can no longer be had.
    pub fn gone(self) -> usize {
        (self.upstream.first.get() - self.offset).max(0) as usize
    }

    /// Moves up to `length` bytes into a pipe. 0 means that they are no longer there.
    pub fn splice(self, length: usize, pipe: BorrowedFd) -> rustix::io::Result<usize> {
        let Origin { upstream, offset } = self;
        upstream.skip_to(offset);
        let (from, at) = (upstream.file.as_fd(), (!upstream.is_pipe()).then_some(offset as u64));
        match system::splice(from, at, pipe, length) {
            Err(Errno::AGAIN) if upstream.is_pipe() && system::unread(from) == 0 => Ok(0),
            moved => moved.inspect(|&length| upstream.advance(length)),
        }
    }

    /// Appends `length` bytes to `bytes`, or as many as are still there.
    pub fn read(self, length: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let Origin { upstream, offset } = self;
        upstream.skip_to(offset);
        let (start, mut file) = (bytes.len(), &*upstream.file);
        let mut piece = vec![0; length];
        while bytes.len() < start + length {
            let done = bytes.len() - start;
            let got = match upstream.is_pipe() {
                true if system::unread(file.as_fd()) == 0 => 0,
                true => file.read(&mut piece[done..])?,
                false => file.read_at(&mut piece[done..], offset as u64 + done as u64)?,
            };
            if got == 0 {
                break;
            }
            upstream.advance(got);
            bytes.extend_from_slice(&piece[done..done + got]);
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct OwnedOrigin {
    pub upstream: Rc<Upstream>,
    pub offset: i64,
}

impl OwnedOrigin {
    #[inline]
    pub fn borrow(&self) -> Origin<'_> {
        Origin { upstream: &self.upstream, offset: self.offset }
    }
}
