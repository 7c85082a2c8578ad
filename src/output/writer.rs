//! A port, and whether it takes more.

use std::cell::Cell;
use std::io::{self, ErrorKind};

use super::port::Port;
use crate::counters::ReaderEnd;
use crate::os::{Frozen, Ready, Waits};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Open,
    /// The last write found no room.
    Blocked,
    ReaderGone,
    Failed,
    /// We have closed it.
    Closed,
}

/// Its methods take `&self`, since several parts of the pipeline share stderr and side files.
pub struct Writer {
    port: Box<dyn Port>,
    condition: Cell<Condition>,
    error: Cell<Option<io::Error>>,
    written: Cell<u64>,
}

impl Writer {
    pub fn new(port: Box<dyn Port>) -> Writer {
        Writer { port, condition: Condition::Open.into(), error: None.into(), written: 0.into() }
    }

    pub fn port(&self) -> &dyn Port {
        &*self.port
    }

    pub fn written(&self) -> u64 {
        self.written.get()
    }

    pub fn is_open(&self) -> bool {
        self.condition.get() == Condition::Open
    }

    pub fn is_blocked(&self) -> bool {
        self.condition.get() == Condition::Blocked
    }

    pub fn is_reader_gone(&self) -> bool {
        self.condition.get() == Condition::ReaderGone
    }

    /// Nothing more will be written.
    pub fn has_ended(&self) -> bool {
        !self.is_open() && !self.is_blocked()
    }

    /// Gives the reader the end of its input, and tells what it has done since.
    pub fn close(&mut self) -> ReaderEnd {
        if self.condition.replace(Condition::Closed) != Condition::Closed && !self.port.close() {
            return ReaderEnd::Hidden;
        }
        self.port.reader_end()
    }

    /// The error that made it fail, once.
    pub fn take_error(&self) -> Option<io::Error> {
        self.error.take()
    }

    /// Takes in what a sleep has found: a blocked port is tried again, unless its reader has left.
    pub fn wake(&self, ready: &Ready) {
        if !self.has_ended() {
            self.condition.set(Condition::Open);
            if let Some(error) = self.port.hang_up(ready) {
                self.note(error);
            }
        }
    }

    pub fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        if !self.has_ended() {
            self.port.waits(self.is_blocked(), waits);
        }
    }

    /// Writes as much as the port takes, and returns how much that was.
    pub fn write(&self, bytes: &[u8]) -> usize {
        self.transfer(bytes.len(), |done| self.port.write(&bytes[done..]))
    }

    /// Like `write`, with no copy where the port can do without.
    pub fn give(&self, bytes: &Frozen) -> usize {
        self.transfer(bytes.len(), |done| self.port.give(&bytes.after(done)))
    }

    fn transfer(&self, length: usize, write_from: impl Fn(usize) -> io::Result<usize>) -> usize {
        let mut done = 0;
        while done < length && self.is_open() {
            match write_from(done) {
                Ok(0) => self.note(ErrorKind::WriteZero.into()),
                Ok(more) => done += more,
                Err(error) => self.note(error),
            }
        }
        self.written.update(|written| written + done as u64);
        done
    }

    fn note(&self, error: io::Error) {
        self.condition.set(match error.kind() {
            ErrorKind::Interrupted => Condition::Open,
            ErrorKind::WouldBlock => Condition::Blocked,
            ErrorKind::BrokenPipe => Condition::ReaderGone,
            _ => {
                self.error.set(Some(error));
                Condition::Failed
            }
        });
    }
}
