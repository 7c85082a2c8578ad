//! What the gate sees of the input: runs of records that are all to be treated alike.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_128;

use super::pattern::Pattern;
use super::source::Buffer;
use crate::limit::Items;
use crate::record::records::{Framing, Records};
use crate::units::Cost;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    /// Matched `--pass`: never dropped, and costs nothing.
    pub is_free: bool,
    pub job: Option<Attempt>,
}

impl Tag {
    pub fn is_retry(&self) -> bool {
        self.job.is_some_and(|attempt| attempt.retries > 0)
    }

    pub fn may_drop(&self) -> bool {
        !self.is_free && !self.is_retry()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// The job's place in the input, from 0.
    pub place: u64,
    pub retries: u32,
}

/// How often each record has already succeeded, by fingerprint.
#[derive(Default)]
pub struct Finished(HashMap<u128, u64>);

impl Finished {
    pub fn fingerprint(text: &[u8]) -> u128 {
        xxh3_128(text)
    }

    pub fn with_capacity(records: usize) -> Finished {
        Finished(HashMap::with_capacity(records))
    }

    pub fn add(&mut self, fingerprint: u128) {
        *self.0.entry(fingerprint).or_default() += 1;
    }

    fn cross_off(&mut self, text: &[u8]) -> bool {
        let left = self.0.get_mut(&Finished::fingerprint(text)).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }
}

pub struct Feed {
    pub buffer: Buffer,
    pass: Option<Pattern>,
    /// Set when records become jobs.
    finished: Option<Finished>,
    /// The run at the front, once it has been looked at.
    head: Option<(Cost, Tag)>,
    jobs: u64,
    /// Records that the journal says are done.
    pub resumed: u64,
    /// Those, and blank lines.
    pub skipped: Cost,
}

impl Feed {
    pub fn new(framing: Framing, pass: Option<Pattern>, finished: Option<Finished>) -> Feed {
        let buffer = Buffer::new(framing);
        Feed { buffer, pass, finished, head: None, jobs: 0, resumed: 0, skipped: Cost::ZERO }
    }

    pub fn wants_input(&self) -> bool {
        !self.buffer.ended && self.buffer.run().is_empty()
    }

    pub fn is_exhausted(&self) -> bool {
        self.buffer.ended && self.buffer.run().is_empty()
    }

    pub fn peek(&mut self) -> Option<(Records<'_>, Tag)> {
        if self.head.is_none() {
            self.head = self.next_head();
        }
        self.head.map(|(cost, tag)| (self.buffer.run().split(cost).0, tag))
    }

    pub fn consume(&mut self, front: Cost) {
        self.buffer.consume(front);
        self.head =
            self.head.map(|(cost, tag)| (cost - front, tag)).filter(|(cost, _)| !cost.is_zero());
    }

    /// Looks at the front afresh, after the buffer has changed under it.
    pub fn reset(&mut self) {
        self.head = self.head.filter(|(_, tag)| tag.job.is_some() && !self.buffer.run().is_empty());
    }

    fn next_head(&mut self) -> Option<(Cost, Tag)> {
        self.skip_non_jobs();
        let run = Some(self.buffer.run()).filter(|run| !run.is_empty())?;
        if self.pass.is_none() && self.finished.is_none() {
            return Some((run.cost, Tag::default()));
        }
        let is_free =
            |record: &Records| self.pass.as_ref().is_some_and(|pass| pass.is_match(record.text()));
        let mut records = run.records();
        let first = records.next()?;
        let mut tag = Tag { is_free: is_free(&first), job: None };
        if self.finished.is_some() {
            tag.job = Some(Attempt { place: self.jobs, retries: 0 });
            self.jobs += 1;
            return Some((first.cost, tag));
        }
        let alike = records.take_while(|record| is_free(record) == tag.is_free);
        Some((alike.fold(first.cost, |sum, record| sum + record.cost), tag))
    }

    fn skip_non_jobs(&mut self) {
        let Some(finished) = &mut self.finished else { return };
        let mut skipped = Cost::ZERO;
        for record in self.buffer.run().records() {
            let is_blank =
                record.framing == Framing::LINES && record.text().trim_ascii().is_empty();
            if !is_blank && !finished.cross_off(record.text()) {
                break;
            }
            self.resumed += u64::from(!is_blank);
            skipped += record.cost;
        }
        self.buffer.consume(skipped);
        self.skipped += skipped;
        if self.jobs == 0 && self.buffer.passes > 1 {
            // Repeating blank lines would never start a job.
            self.buffer.abandon();
        }
    }
}
