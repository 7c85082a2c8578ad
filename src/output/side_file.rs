//! A file that is written beside the data: `--dropped`, `--failed`, `--results` or `--stats`.
//!
//! It holds whole entries only. They are written in blocks that end where an entry does, and an
//! entry that a full disk tears is taken out again. Several runs may append to one file.

use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use rustix::fs::{FlockOperation, fcntl_lock};

use super::port::Port;
use super::writer::Writer;
use crate::limit::{Allowance, Items};
use crate::os::{ATOMIC_WRITE, Medium};
use crate::record::{Framing, Records};
use crate::units::{Cost, Unit};

const FILE_BLOCK: usize = 64 * 1024;
/// With this many bytes unwritten, whoever appends should hold off.
const BACKED_UP: u64 = 1 << 20;

/// A handle, of which there may be several. Appending never fails or blocks: the loop writes what
/// is left over, and hears of errors, through `SideFiles`.
#[derive(Clone)]
pub struct SideFile(Rc<Inner>);

struct Inner {
    name: String,
    writer: Writer,
    /// The same file, open for locking and reading, if other runs may write to it too.
    shared: Option<File>,
    queue: RefCell<Queue>,
}

#[derive(Default)]
struct Queue {
    blocks: VecDeque<Block>,
    /// How much of the first block has been written.
    written: usize,
    /// How much has been written since the last block that ended an entry.
    in_open_entry: u64,
    unwritten: Cost,
    /// The last byte that this run knows to be in the file; `None` while it is empty.
    last_byte: Option<u8>,
}

#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    /// That of the entries, without any terminator that was added.
    cost: Cost,
    /// What must come before it, so that its first entry does not merge with an unterminated one.
    terminator: Option<u8>,
    /// Its last entry goes on in the next block.
    is_open_ended: bool,
}

/// Keeps other runs from writing to a file, until it is dropped. It is held only for one write, or
/// while `--failed` is pruned. A file system with no locks goes without.
pub struct FileLock<'a>(&'a File);

impl<'a> FileLock<'a> {
    /// This is not `flock`, which a script may hold on the same file for the whole run.
    pub fn wait_for(file: &'a File) -> FileLock<'a> {
        let _ = rustix::io::retry_on_intr(|| fcntl_lock(file, FlockOperation::LockExclusive));
        FileLock(file)
    }
}

impl Drop for FileLock<'_> {
    fn drop(&mut self) {
        let _ = fcntl_lock(self.0, FlockOperation::Unlock);
    }
}

impl SideFile {
    pub fn new(name: String, port: Box<dyn Port>, shared: Option<File>) -> SideFile {
        SideFile(Rc::new(Inner {
            name,
            writer: Writer::new(port),
            shared,
            queue: RefCell::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The file to read back, if it is a regular one that keeps records and is not also stderr.
    pub fn readable(&self) -> Option<&File> {
        self.0.shared.as_ref()
    }

    /// Starts an empty file with the header of `--csv`.
    pub fn append_header(&self, header: Records) {
        let (_lock, mut queue) = self.lock();
        if queue.last_byte.is_none() && queue.blocks.is_empty() {
            queue.push(header, FILE_BLOCK);
            queue.write(&self.0.writer);
        }
    }

    /// Appends lines, and flushes. The last may go on in the next call, as one too long for memory does.
    pub fn write_lines(&self, text: &[u8]) {
        let (_lock, mut queue) = self.lock();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            queue.push(Records::new(line, 1, Framing::LINES), self.block_size());
        }
        if let Some(last) = queue.blocks.back_mut() {
            last.is_open_ended = !text.ends_with(b"\n");
        }
        queue.write(&self.0.writer);
    }

    pub fn append(&self, mut records: Records) {
        let size = self.block_size();
        let one_block = Allowance::room(Unit::Bytes, size as u64, 0);
        while !records.is_empty() {
            let (front, rest) = records.split(records.fit(&one_block));
            if front.cost.bytes >= BACKED_UP {
                let (_lock, mut queue) = self.lock();
                queue.write_large(front, &self.0.writer);
            } else {
                self.0.queue.borrow_mut().push(front, size);
            }
            records = rest;
        }
        if self.0.queue.borrow().blocks.len() > 2 {
            self.flush();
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
        if !self.0.queue.borrow().blocks.is_empty() {
            let (_lock, mut queue) = self.lock();
            queue.write(&self.0.writer);
        }
    }

    /// A write to a pipe is whole only up to a size.
    fn block_size(&self) -> usize {
        if self.0.writer.port().medium() == Medium::Pipe { ATOMIC_WRITE } else { FILE_BLOCK }
    }

    /// Locks a shared file, and learns how other runs have left its end.
    fn lock(&self) -> (Option<FileLock<'_>>, RefMut<'_, Queue>) {
        let (lock, mut queue) =
            (self.0.shared.as_ref().map(FileLock::wait_for), self.0.queue.borrow_mut());
        if let Some(file) = &self.0.shared {
            queue.last_byte = last_byte_of(file);
        }
        (lock, queue)
    }

    pub(super) fn writer(&self) -> &Writer {
        &self.0.writer
    }

    /// Why entries were lost, if any were.
    pub(super) fn take_error(&self) -> Option<io::Error> {
        let has_lost = self.is_broken() && !self.unwritten().is_zero();
        let reader_left = || io::Error::other("its reader has gone");
        has_lost.then(|| self.0.writer.take_error().unwrap_or_else(reader_left))
    }
}

fn last_byte_of(file: &File) -> Option<u8> {
    let mut byte = [0];
    file.read_exact_at(&mut byte, file.metadata().ok()?.len().checked_sub(1)?).ok()?;
    Some(byte[0])
}

impl Queue {
    fn push(&mut self, records: Records, block_size: usize) {
        let (bytes, terminator) = (records.bytes(), records.framing.terminator());
        let is_full =
            |last: &Block| last.is_open_ended || last.bytes.len() + bytes.len() >= block_size;
        if self.blocks.back().is_none_or(is_full) {
            self.blocks.push_back(Block { terminator, ..Block::default() });
        }
        let Some(block) = self.blocks.back_mut() else { return };
        let missing = terminator.filter(|end| block.bytes.last().is_some_and(|last| last != end));
        block.bytes.extend(missing);
        block.bytes.extend_from_slice(bytes);
        block.cost += records.cost;
        self.unwritten += records.cost;
    }

    /// Writes an entry a block at a time, so that memory holds a copy only of what has to wait.
    fn write_large(&mut self, entry: Records, writer: &Writer) {
        let terminator = entry.framing.terminator();
        let mut parts = entry.bytes().chunks(FILE_BLOCK).peekable();
        self.unwritten += entry.cost;
        while let Some(part) = parts.next() {
            let is_open_ended = parts.peek().is_some();
            let cost = if is_open_ended { Cost::ZERO } else { entry.cost };
            self.blocks.push_back(Block { bytes: part.to_vec(), cost, terminator, is_open_ended });
            self.write(writer);
        }
    }

    fn write(&mut self, writer: &Writer) {
        while let Some(block) = self.blocks.front() {
            // An unterminated entry, of this run or another, must not merge with the next.
            if let (Some(end), Some(last), 0) =
                (block.terminator, self.last_byte, self.in_open_entry)
                && last != end
            {
                if writer.write(&[end]) == 0 {
                    break;
                }
                self.last_byte = Some(end);
            }
            let count = writer.write(&block.bytes[self.written..]);
            self.written += count;
            self.in_open_entry += count as u64;
            if self.written < block.bytes.len() {
                break;
            }
            if !block.is_open_ended {
                self.in_open_entry = 0;
            }
            (self.written, self.last_byte) = (0, block.bytes.last().copied());
            self.unwritten -= block.cost;
            self.blocks.pop_front();
        }
        if writer.has_ended() {
            if self.in_open_entry > 0 {
                writer.port().retract(std::mem::take(&mut self.in_open_entry));
            }
            self.written = 0;
            self.blocks.clear();
        }
    }
}
