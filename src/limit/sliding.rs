//! Quotas over a sliding window, such as `1000/day`, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{Rate, Time};

/// Releases are merged into about this many slots, which overcounts by under 0.8%.
const SLOTS: u64 = 128;

/// What was released in the last period. A slot expires with the newest release in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlidingWindow {
    pub quota: Rate,
    used: u64,
    /// In order of time. A shared bucket charges a lease when it grants it, so some lie ahead.
    pub slots: VecDeque<(Time, u64)>,
    #[serde(default)]
    pub opened: Time,
}

impl SlidingWindow {
    pub fn new(quota: Rate, now: Time) -> SlidingWindow {
        SlidingWindow { quota, used: 0, slots: VecDeque::new(), opened: now }
    }

    /// The period plus 1%, so that jitter on the way out cannot squeeze two windows together.
    fn length(&self) -> Duration {
        self.quota.period() + (self.quota.period() / 100).min(Duration::from_millis(100))
    }

    pub fn expire(&mut self, now: Time) {
        while let Some(&(at, amount)) = self.slots.front()
            && at + self.length() <= now
        {
            self.used = self.used.saturating_sub(amount);
            self.slots.pop_front();
        }
    }

    /// What will still count at `time`.
    pub fn used_at(&self, time: Time) -> u64 {
        let expired = self.slots.iter().take_while(|&&(at, _)| at + self.length() <= time);
        expired.fold(self.used, |used, &(_, amount)| used.saturating_sub(amount))
    }

    pub fn empty_at(&self) -> Time {
        self.slots.back().map_or(Time::START, |&(at, _)| at + self.length())
    }

    pub fn record(&mut self, time: Time, amount: u64) {
        if amount == 0 {
            return;
        }
        self.used = self.used.saturating_add(amount);
        // Only a process that does not name this quota can overfill it.
        let is_overfull = self.slots.len() as u64 > 2 * SLOTS;
        let later = self.slots.iter().rev().take_while(|&&(at, _)| at > time).count();
        let place = self.slots.len() - later;
        match place.checked_sub(1).map(|before| &mut self.slots[before]) {
            Some((at, held))
                if *at == time || is_overfull || *held <= self.quota.amount / SLOTS =>
            {
                (*at, *held) = (time, held.saturating_add(amount));
            }
            _ => self.slots.insert(place, (time, amount)),
        }
    }

    /// Takes back what was recorded for `time`, unless it has expired by `now`.
    pub fn refund(&mut self, time: Time, now: Time, amount: u64) {
        if time + self.length() > now {
            self.take_from(self.first_since(time)..self.slots.len(), amount);
        }
    }

    /// Moves what was recorded for `time` to `now`. What lies ahead is set aside for leases, and
    /// must stay there.
    pub fn postpone(&mut self, time: Time, now: Time, amount: u64) {
        if self.opened <= time && time + self.length() > now {
            let until = self.slots.partition_point(|&(at, _)| at <= now);
            self.take_from(self.first_since(time)..until, amount);
        }
        self.record(now, amount);
    }

    fn first_since(&self, time: Time) -> usize {
        self.slots.partition_point(|&(at, _)| at < time)
    }

    /// Takes up to `amount` out of the slots at `places`, in that order.
    fn take_from(&mut self, places: impl Iterator<Item = usize>, mut amount: u64) {
        for place in places {
            let held = &mut self.slots[place].1;
            let taken = amount.min(*held);
            *held -= taken;
            amount -= taken;
            self.used = self.used.saturating_sub(taken);
        }
        self.slots.retain(|&(_, held)| held > 0);
    }

    /// Makes this count at least as much as `other`, whose clock reads `other_now`, from now on.
    pub fn top_up(&mut self, now: Time, other: &SlidingWindow, other_now: Time) {
        let (mut theirs, length) = (0u64, self.length());
        for &(at, amount) in other.slots.iter().rev().filter(|(at, _)| *at + length > other_now) {
            let at = now + (at - other_now) - (other_now - at);
            theirs = theirs.saturating_add(amount);
            let as_recent = self.slots.iter().filter(|(time, _)| *time >= at);
            let ours = as_recent.fold(0u64, |sum, (_, held)| sum.saturating_add(*held));
            let lacking = theirs.saturating_sub(ours);
            // Two copies may give one charge slightly different times. It moves to the later.
            self.take_from((0..self.first_since(at)).rev(), lacking);
            self.record(at, lacking);
        }
    }

    /// When `amount` more fits. More than the quota itself is taken to span several windows.
    pub fn when_fits(&self, now: Time, amount: u64) -> Time {
        let extra_windows = amount.saturating_sub(1) / self.quota.amount;
        let amount = amount - extra_windows * self.quota.amount;
        let mut excess = self.used.saturating_add(amount).saturating_sub(self.quota.amount);
        let mut fits = now;
        for &(at, held) in &self.slots {
            if excess == 0 {
                break;
            }
            (excess, fits) = (excess.saturating_sub(held), at + self.length());
        }
        fits + self.length().saturating_mul(extra_windows.try_into().unwrap_or(u32::MAX))
    }
}
