//! Bytes that wait for a port to take them.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::port::Port;
use super::writer::Writer;
use crate::os::Ready;

/// It takes any amount, so whoever fills it must mind `unwritten`.
pub struct Outbox {
    pub writer: Writer,
    unwritten: RefCell<VecDeque<u8>>,
}

impl Outbox {
    pub fn new(port: Box<dyn Port>) -> Outbox {
        Outbox { writer: Writer::new(port), unwritten: RefCell::default() }
    }

    /// Once the port has ended, this stays above 0 if anything was lost.
    pub fn unwritten(&self) -> usize {
        self.unwritten.borrow().len()
    }

    /// Writes what the port takes now, and keeps the rest.
    pub fn write(&self, bytes: &[u8]) {
        let mut unwritten = self.unwritten.borrow_mut();
        if unwritten.is_empty() {
            unwritten.extend(&bytes[self.writer.write(bytes)..]);
        } else if !self.writer.has_ended() {
            unwritten.extend(bytes);
        }
    }

    /// Writes what the port has found room for during a sleep.
    pub fn advance(&self, ready: &Ready) {
        self.writer.wake(ready);
        let mut unwritten = self.unwritten.borrow_mut();
        while !unwritten.is_empty() && self.writer.is_open() {
            let done = self.writer.write(unwritten.as_slices().0);
            unwritten.drain(..done);
        }
    }
}
