//! Where the bytes of the input come from.

use std::fs::File;
use std::rc::Rc;

use anyhow::Result;

use crate::os::{Medium, Ready, Waits};

pub enum Got {
    Bytes(usize),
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

    /// The file that is being read, for messages.
    fn name(&self) -> String;

    /// What the file that is being read is, once it is open.
    fn medium(&self) -> Option<Medium>;

    /// The size of the whole input, if it is all regular files, which can be read again.
    fn size(&self) -> Option<u64>;

    fn rewind(&mut self);

    /// It takes nothing out.
    fn unread(&self) -> Unread;

    /// The file that is being read, if the kernel can move its bytes.
    fn file(&self) -> Option<&Rc<File>> {
        None
    }
}
