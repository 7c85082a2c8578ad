//! `--restamp` on stdout. It keeps the records as they were read until they have been written,
//! since those are what a stop must save.

use std::collections::VecDeque;

use crate::limit::Items;
use crate::record::{OwnedRecords, Records, Restamper};
use crate::sink::Unfinished;

pub struct Restamping {
    restamper: Restamper,
    rewritten: Vec<u8>,
    /// Each send as it was read, and the sum of the rewritten bytes up to its end.
    originals: VecDeque<(OwnedRecords, u64)>,
    sent: u64,
}

impl Restamping {
    pub fn new(restamper: Restamper) -> Restamping {
        Restamping { restamper, rewritten: Vec::new(), originals: VecDeque::new(), sent: 0 }
    }

    /// `records` with new stamps. `unwritten` bytes of earlier output are still to be written.
    pub fn rewrite(&mut self, records: Records, unwritten: usize) -> Records<'_> {
        let written = self.sent.saturating_sub(unwritten as u64);
        while self.originals.pop_front_if(|(_, end)| *end <= written).is_some() {}
        self.rewritten.clear();
        self.restamper.append(records, &mut self.rewritten);
        self.sent += self.rewritten.len() as u64;
        self.originals.push_back((records.to_owned(), self.sent));
        Records::new(&self.rewritten, records.cost.records, records.framing)
            .costing(records.cost.tokens)
    }

    /// The originals of `unfinished`, which are the last records that were sent.
    pub fn restore(&self, unfinished: &[Unfinished]) -> Vec<Unfinished> {
        let count = |records: &OwnedRecords| records.as_records().total().records;
        let kept: u64 = self.originals.iter().map(|(records, _)| count(records)).sum();
        let wanted: u64 = unfinished.iter().map(|it| count(&it.records)).sum();
        let all = self.originals.iter().flat_map(|(records, _)| records.as_records().records());
        let mut is_torn = unfinished.iter().any(|it| it.is_torn);
        let restored = all.skip(kept.saturating_sub(wanted) as usize).map(|record| Unfinished {
            records: record.to_owned(),
            is_torn: std::mem::take(&mut is_torn),
        });
        restored.collect()
    }
}
