//! Holds jobs' output until it can be printed: a little in memory, and the rest in one temporary
//! file.
//!
//! One file serves every job and its space is used again, so captured output needs one descriptor
//! and takes no more disk than is held at one time. All outputs share one budget.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// Once all outputs together take this much memory, more goes to the file.
const MEMORY: usize = 8 << 20;
/// One output moves to the file at this size, however much memory is free.
const LARGEST_IN_MEMORY: usize = 1 << 20;
/// A growing output is not moved in smaller pieces, each of which would need an extent.
const SMALLEST_EXTENT: usize = 4096;

#[derive(Clone)]
pub struct Spool(Rc<RefCell<Space>>);

impl Spool {
    pub fn new(budget: u64) -> Spool {
        Spool(Rc::new(RefCell::new(Space { budget, ..Space::default() })))
    }

    /// Whether the outputs, in memory and on disk, have used up the budget. Bytes are still taken.
    pub fn is_full(&self) -> bool {
        self.held() >= self.0.borrow().budget
    }

    /// Why the file first failed to take more, once. That shrinks the budget, and loses nothing.
    pub fn take_error(&self) -> Option<io::Error> {
        self.0.borrow_mut().error.take()
    }

    pub fn empty_output(&self) -> Spooled {
        Spooled { spool: self.clone(), extents: VecDeque::new(), tail: Vec::new(), length: 0 }
    }

    fn held(&self) -> u64 {
        let space = self.0.borrow();
        space.in_memory as u64 + space.on_disk
    }
}

/// One output: a queue of bytes, whose space is given back as they are taken or dropped.
pub struct Spooled {
    spool: Spool,
    /// The older bytes, as ranges of the file.
    extents: VecDeque<Range<u64>>,
    /// The newer bytes.
    tail: Vec<u8>,
    length: u64,
}

impl Spooled {
    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        self.length += bytes.len() as u64;
        self.spool.0.borrow_mut().in_memory += bytes.len();
        match self.tail.len() {
            LARGEST_IN_MEMORY.. => self.move_to_disk(),
            SMALLEST_EXTENT.. => self.set_aside(),
            _ => {}
        }
    }

    /// Frees this output's memory, if memory is short.
    pub fn set_aside(&mut self) {
        if self.spool.0.borrow().in_memory > MEMORY {
            self.move_to_disk();
        }
    }

    /// Moves all the bytes to a new output.
    pub fn take(&mut self) -> Spooled {
        std::mem::replace(self, self.spool.empty_output())
    }

    /// Removes the oldest bytes, as many as are at hand and fit in `buffer`.
    pub fn pop<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let mut space = self.spool.0.borrow_mut();
        let count;
        if let Some(extent) = self.extents.front_mut() {
            count = (extent.end - extent.start).min(buffer.len() as u64) as usize;
            space.file()?.read_exact_at(&mut buffer[..count], extent.start)?;
            space.release(extent.start..extent.start + count as u64);
            extent.start += count as u64;
            self.extents.pop_front_if(|extent| extent.is_empty());
        } else {
            count = self.tail.len().min(buffer.len());
            buffer[..count].copy_from_slice(&self.tail[..count]);
            self.tail.drain(..count);
            space.in_memory -= count;
        }
        self.length -= count as u64;
        Ok(&buffer[..count])
    }

    /// After a failure, the bytes that were not moved are still in memory.
    fn move_to_disk(&mut self) {
        let mut space = self.spool.0.borrow_mut();
        while !self.tail.is_empty() {
            let extent = match space.store(&self.tail) {
                Ok(extent) => extent,
                Err(error) => return space.shrink_budget(error),
            };
            let count = (extent.end - extent.start) as usize;
            self.tail.drain(..count);
            space.in_memory -= count;
            match self.extents.back_mut() {
                Some(last) if last.end == extent.start => last.end = extent.end,
                _ => self.extents.push_back(extent),
            }
        }
        self.tail = Vec::new();
    }
}

impl Drop for Spooled {
    fn drop(&mut self) {
        let mut space = self.spool.0.borrow_mut();
        space.in_memory -= self.tail.len();
        self.extents.drain(..).for_each(|extent| space.release(extent));
    }
}

#[derive(Default)]
struct Space {
    budget: u64,
    error: Option<io::Error>,
    has_failed: bool,
    in_memory: usize,
    on_disk: u64,
    /// Open only while it holds something.
    file: Option<File>,
    file_length: u64,
    /// The start and end of each unused range of the file. No two touch.
    gaps: BTreeMap<u64, u64>,
}

impl Space {
    fn file(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        Ok(self.file.insert(file))
    }

    /// Writes as much of `bytes` as fits in the first gap, or all of it at the end of the file.
    fn store(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let (start, gap_end) = match self.gaps.first_key_value() {
            Some((&start, &end)) => (start, end),
            None => (self.file_length, self.file_length + bytes.len() as u64),
        };
        let end = gap_end.min(start + bytes.len() as u64);
        self.file()?.write_all_at(&bytes[..(end - start) as usize], start)?;
        self.gaps.remove(&start);
        if end < gap_end {
            self.gaps.insert(end, gap_end);
        }
        self.file_length = self.file_length.max(end);
        self.on_disk += end - start;
        Ok(start..end)
    }

    fn shrink_budget(&mut self, error: io::Error) {
        self.budget = self.budget.min(self.on_disk + MEMORY as u64);
        if !std::mem::replace(&mut self.has_failed, true) {
            self.error = Some(error);
        }
    }

    fn release(&mut self, Range { start, end }: Range<u64>) {
        self.on_disk -= end - start;
        if self.on_disk == 0 {
            (self.file, self.file_length, self.gaps) = Default::default();
            return;
        }
        let end = self.gaps.remove(&end).unwrap_or(end);
        match self.gaps.range_mut(..start).next_back() {
            Some((_, previous_end)) if *previous_end == start => *previous_end = end,
            _ => _ = self.gaps.insert(start, end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_come_back_whole_and_the_file_is_no_larger_than_the_most_held() {
        let (spool, mut random) = (Spool::new(u64::MAX), fastrand::Rng::with_seed(1));
        let mut outputs = Vec::from_iter((0..6).map(|_| (spool.empty_output(), Vec::new())));
        let (mut buffer, mut most_held) = (vec![0; 3000], 0);
        for _ in 0..20_000 {
            let (output, model) = &mut outputs[random.usize(..6)];
            match random.u8(..20) {
                0 => _ = (output.take(), std::mem::take(model)),
                1..6 => output.move_to_disk(),
                6..13 => {
                    let mut bytes = vec![0; random.usize(..2000)];
                    random.fill(&mut bytes);
                    output.push(&bytes);
                    model.extend(bytes);
                }
                _ => {
                    let popped = output.pop(&mut buffer).unwrap();
                    assert_eq!(popped.is_empty(), model.is_empty());
                    assert_eq!(popped, model.drain(..popped.len()).as_slice());
                }
            }
            assert_eq!(
                spool.held(),
                outputs.iter().map(|(_, model)| model.len() as u64).sum::<u64>()
            );
            most_held = most_held.max(spool.held());
            assert!(spool.0.borrow().file_length <= most_held);
        }
        drop(outputs);
        assert!(spool.held() == 0 && spool.0.borrow().file.is_none());
    }
}
