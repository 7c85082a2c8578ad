//! The ways in which a record leaves the scheduler: sent, dropped or skipped. `Outlet` counts each.

use crate::counters::Counters;
use crate::output::SideFile;
use crate::record::{Framing, Header, Records, Tag};
use crate::sink::{Note, Sink};
use crate::units::Cost;

pub struct Outlet {
    dropped_file: Option<SideFile>,
    /// Each record counts once, however often its job is tried.
    passed: Cost,
    /// Retries included.
    pub released: Cost,
    dropped: Cost,
    /// What the sink had no need of, because an earlier run has done it.
    pub skipped: Cost,
}

impl Outlet {
    pub fn new(dropped_file: Option<SideFile>) -> Outlet {
        let [passed, released, dropped, skipped] = [Cost::ZERO; 4];
        Outlet { dropped_file, passed, released, dropped, skipped }
    }

    pub fn header(&self, header: &Header) {
        self.dropped_file
            .iter()
            .for_each(|file| file.append_header(Records::new(header.line(), 1, Framing::Grouped)));
    }

    #[inline(always)]
    pub fn drop(&mut self, sink: &mut impl Sink, records: Records, tag: Tag) {
        self.dropped += records.cost;
        sink.note(Note::Dropped(tag));
        if let Some(file) = &self.dropped_file {
            file.append(records);
        }
    }

    pub fn publish(&self, counters: &mut Counters) {
        (counters.passed, counters.released) = (self.passed, self.released);
        (counters.dropped, counters.skipped) = (self.dropped, self.skipped);
    }

    #[inline(always)]
    pub fn count_sent(&mut self, cost: Cost, tag: Tag) {
        self.released += cost;
        if !tag.is_retry() {
            self.passed += cost;
        }
    }
}
