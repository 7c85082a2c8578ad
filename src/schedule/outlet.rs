//! The ways in which a record leaves the scheduler: sent, dropped or skipped. `Outlet` counts each.

use crate::counters::Counters;
use crate::output::SideFile;
use crate::record::{Framing, Header, Records, Tag};
use crate::sink::{Absorb, Note, Receipt, Sink};
use crate::units::Cost;

pub struct Outlet {
    dropped_file: Option<SideFile>,
    /// Each record counts once, however often its job is tried.
    passed: Cost,
    /// Retries included.
    released: Cost,
    dropped: Cost,
    skipped: Cost,
}

impl Outlet {
    pub fn new(dropped_file: Option<SideFile>) -> Outlet {
        let [passed, released, dropped, skipped] = [Cost::ZERO; 4];
        Outlet { dropped_file, passed, released, dropped, skipped }
    }

    pub fn released(&self) -> Cost {
        self.released
    }

    pub fn header(&self, header: &Header) {
        self.dropped_file
            .iter()
            .for_each(|file| file.append_header(Records::new(header.line(), 1, Framing::Grouped)));
    }

    #[inline(always)]
    pub fn send(&mut self, sink: &mut impl Sink, records: Records, tag: Tag, receipt: Receipt) {
        sink.send(records, tag, receipt);
        self.count_sent(records.cost, tag);
    }

    /// False if the sink's batch is full.
    pub fn add_to_batch(&mut self, sink: &mut impl Sink, record: Records, tag: Tag) -> bool {
        let is_added = sink.absorb(record, tag, Absorb::IntoBatch);
        if is_added {
            self.count_sent(record.cost, tag);
        }
        is_added
    }

    #[inline(always)]
    pub fn drop(&mut self, sink: &mut impl Sink, records: Records, tag: Tag) {
        self.dropped += records.cost;
        sink.note(Note::Dropped(tag));
        if let Some(file) = &self.dropped_file {
            file.append(records);
        }
    }

    /// True if the sink has no need of `records`.
    #[inline(always)]
    pub fn skips(&mut self, sink: &mut impl Sink, records: Records, tag: Tag) -> bool {
        let is_skipped = sink.absorb(records, tag, Absorb::AsDone);
        if is_skipped {
            self.skipped += records.cost;
        }
        is_skipped
    }

    pub fn publish(&self, counters: &mut Counters) {
        (counters.passed, counters.released) = (self.passed, self.released);
        (counters.dropped, counters.skipped) = (self.dropped, self.skipped);
    }

    #[inline(always)]
    fn count_sent(&mut self, cost: Cost, tag: Tag) {
        self.released += cost;
        if !tag.is_retry() {
            self.passed += cost;
        }
    }
}
