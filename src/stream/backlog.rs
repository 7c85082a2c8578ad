//! What has been sent, but not yet taken by the reader.

use std::collections::VecDeque;

use crate::sink::LaneId;
use crate::units::{Cost, Time};

/// Records of one lane that were sent together.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub lane: LaneId,
    pub cost: Cost,
    pub sent: Time,
    /// It cost nothing, and does not count against the cap.
    pub is_free: bool,
}

#[derive(Default)]
pub struct Backlog {
    deliveries: VecDeque<Delivery>,
    bytes: u64,
    /// What counts against the cap.
    pub paid: Cost,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    /// When the oldest unread delivery was sent.
    pub fn unread_since(&self) -> Time {
        self.deliveries.front().map_or(Time::NEVER, |oldest| oldest.sent)
    }

    #[inline(always)]
    pub fn add(&mut self, delivery: Delivery) {
        self.bytes += delivery.cost.bytes;
        if !delivery.is_free {
            self.paid += delivery.cost;
        }
        match self.deliveries.back_mut() {
            Some(last)
                if (last.lane, last.sent, last.is_free)
                    == (delivery.lane, delivery.sent, delivery.is_free) =>
            {
                last.cost += delivery.cost;
            }
            _ => self.deliveries.push_back(delivery),
        }
    }

    /// The next delivery, or part of one, that the reader must have taken if `unread_bytes` are left.
    #[inline(always)]
    pub fn pop_read(&mut self, unread_bytes: u64) -> Option<Delivery> {
        let gone = self.bytes.checked_sub(unread_bytes).filter(|&gone| gone > 0)?;
        let oldest = self.deliveries.front_mut()?;
        let mut read = *oldest;
        if gone >= oldest.cost.bytes {
            self.deliveries.pop_front();
        } else {
            let (whole, bytes) = (read.cost, u128::from(read.cost.bytes));
            read.cost =
                Cost::each(|unit| (u128::from(whole.of(unit)) * u128::from(gone) / bytes) as u64);
            oldest.cost -= read.cost;
        }
        self.bytes -= read.cost.bytes;
        if !read.is_free {
            self.paid -= read.cost;
        }
        Some(read)
    }
}
