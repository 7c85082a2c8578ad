//! Memory whose bytes are written once, so that a pipe can be given its pages in place of a copy.
//!
//! A pipe reads given pages whenever its reader gets to them, and that reader may splice them on to
//! another pipe. Nothing tells when the last use is over. So a `Region` can only be appended to, and
//! is never reused: once it is unmapped, the kernel frees the memory when no pipe refers to it.

#![allow(unsafe_code, reason = "no crate has a mapping that is shared while it is appended to")]

use std::ops::{Deref, Range};
use std::rc::Rc;
use std::{ptr, slice};

use rustix::mm::{self, MapFlags, ProtFlags};

use super::system;

/// One huge page, filled from the front. With small pages, getting fresh memory would cost more
/// than the copy that it saves.
#[derive(Debug)]
pub struct Region {
    mapping: Rc<Mapping>,
    filled: usize,
}

/// Filled bytes of a `Region`, which never change. They can outlast it.
#[derive(Clone)]
pub struct Frozen {
    mapping: Rc<Mapping>,
    range: Range<usize>,
}

impl Region {
    pub const SIZE: usize = 2 << 20;

    /// `None` if the system has no huge page to give.
    pub fn new() -> Option<Region> {
        let mut region = Region { mapping: Rc::new(Mapping::new()?), filled: 0 };
        // Small pages behave alike, so the unit tests cover regions on every system.
        (system::make_huge_page(region.spare()) || cfg!(test)).then_some(region)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these bytes are mapped, and `spare` never covers them again.
        unsafe { slice::from_raw_parts(self.mapping.page(), self.filled) }
    }

    /// The bytes that are not filled yet.
    pub fn spare(&mut self) -> &mut [u8] {
        let (page, length) = (self.mapping.page(), Region::SIZE - self.filled);
        // SAFETY: these bytes are mapped, and every `Frozen` lies before them.
        unsafe { slice::from_raw_parts_mut(page.add(self.filled), length) }
    }

    /// Counts the first `length` spare bytes as filled.
    pub fn commit(&mut self, length: usize) {
        assert!(length <= Region::SIZE - self.filled);
        self.filled += length;
    }

    /// Keeps `part` without a copy, if it is a part of `bytes`.
    pub fn freeze(&self, part: &[u8]) -> Option<Frozen> {
        let start = part.as_ptr().addr().checked_sub(self.mapping.page().addr())?;
        let range = start..start + part.len();
        (range.end <= self.filled).then(|| Frozen { mapping: self.mapping.clone(), range })
    }
}

impl Frozen {
    /// All but the first `length` bytes.
    pub fn after(&self, length: usize) -> Frozen {
        let range = self.range.start + length.min(self.len())..self.range.end;
        Frozen { mapping: self.mapping.clone(), range }
    }
}

impl Deref for Frozen {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range was filled when it was frozen, and `mapping` keeps it mapped.
        unsafe {
            slice::from_raw_parts(self.mapping.page().add(self.range.start), self.range.len())
        }
    }
}

#[derive(Debug)]
struct Mapping(*mut u8);

impl Mapping {
    /// A huge page must start at a multiple of its size, and a span of twice that has such a place.
    const SPAN: usize = 2 * Region::SIZE;

    fn new() -> Option<Mapping> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is mapped over.
        let start = unsafe {
            mm::mmap_anonymous(ptr::null_mut(), Mapping::SPAN, access, MapFlags::PRIVATE)
        };
        Some(Mapping(start.ok()?.cast()))
    }

    #[inline]
    fn page(&self) -> *mut u8 {
        self.0.map_addr(|start| start.next_multiple_of(Region::SIZE))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every slice of the mapping borrows from one of its owners, and none is left.
        let _ = unsafe { mm::munmap(self.0.cast(), Mapping::SPAN) };
    }
}
