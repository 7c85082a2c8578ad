//! Jobs that have passed the limits but not yet started, and the batch that is being filled.

use std::collections::VecDeque;

use super::job::Job;
use crate::record::{Records, Tag};
use crate::sink::Receipt;
use crate::template::{ARGUMENT_ROOM, Numbered, Template};

/// A batch is held in memory, so it stops growing at this size even on stdin.
const LARGEST_BATCH: usize = 16 << 20;

pub struct Starts {
    /// A send has no job if each of its records was refused.
    waiting: VecDeque<(Option<Job>, Receipt)>,
    /// Records of which no command can be made. Each fails alone.
    refused: Vec<(Job, String)>,
    most_in_batch: usize,
    /// What the last job can still take.
    room: Option<BatchRoom>,
    /// The waiting jobs have been kept from starting by a shortage.
    is_delayed: bool,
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
        let (waiting, refused) = Default::default();
        Starts { waiting, refused, most_in_batch, room: None, is_delayed: false }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.refused.is_empty()
    }

    pub fn is_delayed(&self) -> bool {
        self.is_delayed
    }

    /// Adds a job that takes no more records.
    pub fn add_whole(&mut self, job: Job, receipt: Receipt) {
        self.room = None;
        self.waiting.push_back((Some(job), receipt));
    }

    pub fn add(&mut self, record: Records, tag: Tag, receipt: Receipt, template: &Template) {
        if self.most_in_batch == 1 && tag.bad_cost.is_none() {
            return self.add_whole(Job::new(record, tag), receipt);
        }
        self.waiting.push_back((None, receipt));
        self.room = Some(BatchRoom {
            records: self.most_in_batch,
            argument_bytes: ARGUMENT_ROOM,
            bytes: LARGEST_BATCH,
            is_free: tag.is_free,
        });
        self.add_to_batch(record, tag, template);
    }

    /// Returns whether the record was taken. A first record always is.
    pub fn add_to_batch(&mut self, record: Records, tag: Tag, template: &Template) -> bool {
        let (Some(room), Some((job, _))) = (&mut self.room, self.waiting.back_mut()) else {
            return false;
        };
        if room.records == 0 || tag.is_retry() || room.is_free && !tag.is_free {
            return false;
        }
        let bytes = record.bytes().len();
        let needed = match tag.bad_cost {
            Some(why) => Err(why.to_string()),
            None => template
                .room_for(Numbered { number: tag.number, text: record.text() })
                .map_err(|why| why.to_string()),
        };
        match needed {
            Ok(needed) if job.is_some() && (needed > room.argument_bytes || bytes > room.bytes) => {
                return false;
            }
            Ok(needed) => {
                room.argument_bytes = room.argument_bytes.saturating_sub(needed);
                room.bytes = room.bytes.saturating_sub(bytes);
                match job {
                    Some(job) => job.add(record, tag.number),
                    None => *job = Some(Job::new(record, tag)),
                }
            }
            Err(why) => self.refused.push((Job::new(record, tag), why)),
        }
        room.records -= 1;
        true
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

    pub fn take_refused(&mut self) -> Vec<(Job, String)> {
        std::mem::take(&mut self.refused)
    }
}
