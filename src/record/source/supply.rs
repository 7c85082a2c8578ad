//! Where the bytes of the input come from.

use anyhow::Result;

use crate::os::{Medium, OwnedOrigin, Ready, Waits};

/// How a fast input reaches stdout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Copy,
    /// It is read to find its records, but spliced from where it was.
    ReadAndLent,
    /// It is spliced, and never read.
    Lent,
}

pub enum Got {
    Bytes(usize),
    /// Bytes that were read, and can also be spliced from here.
    ReadAndLent(usize, OwnedOrigin),
    /// Bytes that were left where they are.
    Lent(usize, OwnedOrigin),
    /// Nothing has arrived yet.
    Nothing,
    FileEnd,
    End,
}

/// What is known of the input that has not been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    Nothing,
    /// A file has more, or a pipe holds more.
    Remains,
    /// A pipe is empty, but still open.
    Unknown,
}

/// `Files` is the real one. The tests put a scripted producer behind this.
pub trait Supply {
    /// Never blocks. `is_known_ready` saves asking when a poll has just said so.
    fn read(&mut self, into: &mut [u8], is_known_ready: bool) -> Result<Got>;

    /// Wakes the loop when there is something to read.
    fn waits<'a>(&'a self, waits: &mut Waits<'a>);

    fn is_ready(&self, ready: &Ready) -> bool;

    /// Wakes the loop when the writer of a pipe closes it, even if more is left to read.
    fn waits_for_close<'a>(&'a self, waits: &mut Waits<'a>);

    fn has_closed(&self, ready: &Ready) -> bool;

    /// Gives the last `length` bytes back to the file that they were read from, if it can.
    fn put_back(&mut self, _length: usize) -> bool {
        false
    }

    /// The file that is being read, for messages.
    fn name(&self) -> String;

    /// What the file that is being read is, once it is open.
    fn medium(&self) -> Option<Medium>;

    /// The size of the whole input, if it is all regular files, which can be read again.
    fn size(&self) -> Option<u64>;

    fn rewind(&mut self);

    /// It takes nothing out.
    fn unread(&self) -> Unread;

    /// The byte of the file at which reading would go on, from 0, if it is a regular one.
    fn offset(&self) -> Option<u64> {
        None
    }

    /// The flow is fast, so the file that is being read is worth a wider pipe, and this `transfer`.
    fn speed_up(&mut self, transfer: Transfer);

    /// From now on, `read` gives only plain `Bytes`.
    fn slow_down(&mut self);
}
