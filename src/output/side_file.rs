//! A file that is written beside the data: `--dropped`, `--failed`, `--results` or `--stats`.
//!
//! It holds whole entries only. They are written in parcels that end where an entry does, and a
//! parcel that a full disk tears is taken out again.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use super::port::Port;
use super::writer::Writer;
use crate::limit::{Allowance, Items};
use crate::os::{ATOMIC_WRITE, Medium, Ready, Waits};
use crate::record::Records;
use crate::units::{Cost, Unit};

const FILE_PARCEL: usize = 64 * 1024;
/// With this many bytes unwritten, whoever appends should hold off.
const BACKED_UP: u64 = 1 << 20;

/// A handle, of which there may be several. Appending never fails or blocks: the loop writes what
/// is left over, and hears of errors, through `SideFiles`.
#[derive(Clone)]
pub struct SideFile(Rc<Inner>);

struct Inner {
    name: String,
    writer: Writer,
    queue: RefCell<Queue>,
}

#[derive(Default)]
struct Queue {
    parcels: VecDeque<Parcel>,
    /// How much of the first parcel has been written.
    written: usize,
    unwritten: Cost,
    /// The file's last byte once the queue is written; `None` while it is empty.
    last_byte: Option<u8>,
}

#[derive(Default)]
struct Parcel {
    bytes: Vec<u8>,
    /// That of the entries, without any terminator that was added.
    cost: Cost,
}

impl SideFile {
    pub fn new(name: String, port: Box<dyn Port>, last_byte: Option<u8>) -> SideFile {
        let queue = RefCell::new(Queue { last_byte, ..Queue::default() });
        SideFile(Rc::new(Inner { name, writer: Writer::new(port), queue }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Starts an empty file with the header of `--csv`.
    pub fn append_header(&self, header: Records) {
        if self.0.queue.borrow().last_byte.is_none() {
            self.append(header);
        }
    }

    /// Appends one line, which must end in a newline.
    pub fn append_line(&self, line: &[u8]) {
        self.append(Records::new(line, 1, crate::record::Framing::LINES));
    }

    pub fn append(&self, mut records: Records) {
        let is_pipe = self.0.writer.port().medium() == Medium::Pipe;
        let size = if is_pipe { ATOMIC_WRITE } else { FILE_PARCEL };
        let mut queue = self.0.queue.borrow_mut();
        let one_parcel = Allowance::room(Unit::Bytes, size as u64, 0);
        while !records.is_empty() {
            let (front, rest) = records.split(records.fit(&one_parcel));
            queue.push(front, size);
            records = rest;
        }
        if queue.parcels.len() > 2 {
            queue.write(&self.0.writer);
        }
    }

    /// What has been appended, but is not in the file. After a failure it never will be.
    pub fn unwritten(&self) -> Cost {
        self.0.queue.borrow().unwritten
    }

    pub fn is_backed_up(&self) -> bool {
        self.unwritten().bytes >= BACKED_UP
    }

    /// A write has failed, or the file's reader has left.
    pub fn is_broken(&self) -> bool {
        self.0.writer.has_ended()
    }

    /// Writes what the file takes now.
    pub fn flush(&self) {
        self.0.queue.borrow_mut().write(&self.0.writer);
    }

    pub(super) fn wake(&self, ready: &Ready) {
        self.0.writer.wake(ready);
    }

    pub(super) fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        if self.0.writer.is_blocked() {
            self.0.writer.waits(waits);
        }
    }

    /// Why entries were lost, if any were.
    pub(super) fn take_error(&self) -> Option<io::Error> {
        let has_lost = self.is_broken() && !self.unwritten().is_zero();
        let reader_left = || io::Error::other("its reader has gone");
        has_lost.then(|| self.0.writer.take_error().unwrap_or_else(reader_left))
    }
}

impl Queue {
    fn push(&mut self, records: Records, parcel_size: usize) {
        let bytes = records.bytes();
        if self.parcels.back().is_none_or(|last| last.bytes.len() + bytes.len() >= parcel_size) {
            self.parcels.push_back(Parcel::default());
        }
        let Some(parcel) = self.parcels.back_mut() else { return };
        // An unterminated record, of this run or an earlier one, must not merge with the next.
        if let (Some(terminator), Some(last)) = (records.framing.terminator(), self.last_byte)
            && last != terminator
        {
            parcel.bytes.push(terminator);
        }
        parcel.bytes.extend_from_slice(bytes);
        parcel.cost += records.cost;
        self.unwritten += records.cost;
        self.last_byte = bytes.last().copied();
    }

    fn write(&mut self, writer: &Writer) {
        while let Some(parcel) = self.parcels.front() {
            self.written += writer.write(&parcel.bytes[self.written..]);
            if self.written < parcel.bytes.len() {
                break;
            }
            self.unwritten -= parcel.cost;
            self.written = 0;
            self.parcels.pop_front();
        }
        if writer.has_ended() {
            if self.written > 0 {
                writer.port().retract(std::mem::take(&mut self.written) as u64);
            }
            self.parcels.clear();
        }
    }
}
