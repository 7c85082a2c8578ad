//! `--restamp`: gives records the time at which they are sent.
//!
//! The input finds where the stamps are, and the sink rewrites a record only as it goes out. So
//! limits, `--dropped`, `--failed` and `--resume` all see the record as it was read.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::layout::StampLayout;
use super::rewrite::{Moment, rewrite};
use super::written::Written;
use crate::notice;
use crate::record::records::{Framing, Records};

/// A handle that the input and the sink share.
#[derive(Clone)]
pub struct Restamper(Rc<RefCell<State>>);

struct State {
    now: Moment,
    /// All that the input has had, since records may wait in a queue while the layout changes.
    layouts: Vec<Rewriter>,
    /// An event's stamp is in its first line, but a CSV row's may be in any.
    has_rows: bool,
}

struct Rewriter {
    layout: StampLayout,
    /// Most stamps of a turn look alike, so they are rewritten once.
    last: Option<Rewritten>,
}

struct Rewritten {
    old: Vec<u8>,
    offset: Option<i32>,
    new: String,
}

impl Restamper {
    pub fn new(local_zone: TimeZone, has_rows: bool) -> Restamper {
        let now =
            Moment { wall: Timestamp::constant(0, 0), local_zone, since_start: Duration::ZERO };
        Restamper(Rc::new(RefCell::new(State { now, layouts: Vec::new(), has_rows })))
    }

    pub fn add_layout(&self, layout: &StampLayout) {
        let layouts = &mut self.0.borrow_mut().layouts;
        if !layouts.iter().any(|known| known.layout == *layout) {
            layouts.push(Rewriter { layout: layout.clone(), last: None });
        }
    }

    pub fn set_time(&self, since_start: Duration, wall: SystemTime) {
        let State { now, layouts, .. } = &mut *self.0.borrow_mut();
        (now.since_start, now.wall) = (since_start, wall.try_into().unwrap_or(now.wall));
        layouts.iter_mut().for_each(|rewriter| rewriter.last = None);
    }

    /// Appends `records` to `out`, with new stamps.
    pub fn append(&self, records: Records, out: &mut Vec<u8>) {
        let State { now, layouts, has_rows } = &mut *self.0.borrow_mut();
        for record in records.records() {
            let (bytes, mut text) = (record.bytes(), record.text());
            if record.framing == Framing::Grouped && !*has_rows {
                text = Framing::LINES.text(&text[..Framing::LINES.first_length(text)]);
            }
            let found = layouts.iter_mut().find_map(|it| Some((it.layout.find(text)?, it)));
            let Some((stamp, rewriter)) = found else {
                out.extend_from_slice(bytes);
                continue;
            };
            let (old, skipped) = (&text[stamp.start..stamp.end], super::field::offset(bytes, text));
            out.extend_from_slice(&bytes[..skipped + stamp.start]);
            out.extend_from_slice(rewriter.renewed(old, stamp, now).unwrap_or_else(|| {
                notice::once(|| "a stamp that is written with escapes cannot be rewritten, and stays as it is");
                old
            }));
            out.extend_from_slice(&bytes[skipped + stamp.end..]);
        }
    }
}

impl Rewriter {
    #[inline]
    fn renewed(&mut self, old: &[u8], stamp: Written, now: &Moment) -> Option<&[u8]> {
        let is_alike = |last: &Rewritten| {
            let differs =
                |(a, b): (&u8, &u8)| (a != b) & !(a.is_ascii_digit() & b.is_ascii_digit());
            (last.old.len(), last.offset) == (old.len(), stamp.offset)
                && !last.old.iter().zip(old).fold(false, |any, pair| any | differs(pair))
        };
        if old.is_empty() {
            return None;
        } else if !self.last.as_ref().is_some_and(is_alike) {
            let new = rewrite(&self.layout.style, old, stamp, now)?;
            self.last = Some(Rewritten { old: old.to_vec(), offset: stamp.offset, new });
        }
        self.last.as_ref().map(|last| last.new.as_bytes())
    }
}
