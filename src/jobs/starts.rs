//! Jobs that have passed the limits but not yet started, and the batch that is being filled.

use std::collections::VecDeque;

use super::job::Job;
use crate::record::{Records, Tag};
use crate::sink::Receipt;
use crate::template::{ARGUMENT_ROOM, Numbered, Template};

/// A batch is held in memory, so it stops growing at this size even on stdin.
const LARGEST_BATCH: usize = 16 << 20;

/// Whether a record fitted, as a first one always does; or why no command can be made of it.
pub type Added = Result<bool, String>;

pub struct Starts {
    /// A send has no job if each of its records was refused.
    waiting: VecDeque<(Option<Job>, Receipt)>,
    most_in_batch: usize,
    /// What the last job can still take.
    room: Option<BatchRoom>,
    /// The waiting jobs have been kept from starting by a shortage.
    pub is_delayed: bool,
}

struct BatchRoom {
    records: usize,
    argument_bytes: usize,
    bytes: usize,
    /// The job was not charged, so only other free records may join it.
    is_free: bool,
}

impl Starts {
    pub fn new(most_in_batch: usize) -> Starts {
        Starts { waiting: VecDeque::new(), most_in_batch, room: None, is_delayed: false }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Adds a job that takes no more records.
    pub fn add_whole(&mut self, job: Job, receipt: Receipt) {
        self.room = None;
        self.waiting.push_back((Some(job), receipt));
    }

    /// Begins a job with this record.
    pub fn add(
        &mut self,
        record: Records,
        tag: Tag,
        receipt: Receipt,
        template: &Template,
    ) -> Added {
        if self.most_in_batch == 1 && tag.bad_cost.is_none() {
            self.add_whole(Job::new(record, tag), receipt);
            return Ok(true);
        }
        self.waiting.push_back((None, receipt));
        self.room = Some(BatchRoom {
            records: self.most_in_batch,
            argument_bytes: ARGUMENT_ROOM,
            bytes: LARGEST_BATCH,
            is_free: tag.is_free,
        });
        self.add_to_batch(record, tag, template)
    }

    pub fn add_to_batch(&mut self, record: Records, tag: Tag, template: &Template) -> Added {
        let (Some(room), Some((job, _))) = (&mut self.room, self.waiting.back_mut()) else {
            return Ok(false);
        };
        if room.records == 0 || tag.is_retry() || room.is_free && !tag.is_free {
            return Ok(false);
        }
        room.records -= 1;
        if let Some(why) = tag.bad_cost {
            return Err(why.to_string());
        }
        let numbered = Numbered { number: tag.number, text: record.text() };
        let needed = template.room_for(numbered).map_err(|why| why.to_string())?;
        let bytes = record.bytes().len();
        match job {
            Some(_) if needed > room.argument_bytes || bytes > room.bytes => return Ok(false),
            Some(job) => job.add(record, tag.number),
            None => *job = Some(Job::new(record, tag)),
        }
        room.argument_bytes = room.argument_bytes.saturating_sub(needed);
        room.bytes = room.bytes.saturating_sub(bytes);
        Ok(true)
    }

    pub fn pop(&mut self) -> Option<(Option<Job>, Receipt)> {
        self.room = None;
        self.is_delayed &= self.waiting.len() > 1;
        self.waiting.pop_front()
    }

    /// Puts back a job that could not be started yet.
    pub fn put_back(&mut self, job: Job, receipt: Receipt) {
        self.is_delayed = true;
        self.waiting.push_front((Some(job), receipt));
    }
}
