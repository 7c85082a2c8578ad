//! Sliding windows of bounded size.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{Rate, Time};

/// Releases are merged into about this many slots, which overcounts by under 0.8%.
const SLOTS: u64 = 128;

/// What was released in the last period. A slot expires with the newest release in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub quota: Rate,
    used: u64,
    slots: VecDeque<(Time, u64)>,
}

impl Window {
    pub fn new(quota: Rate) -> Window {
        Window { quota, used: 0, slots: VecDeque::new() }
    }

    /// Whether this window holds the history that `quota` needs.
    pub fn serves(&self, quota: &Rate) -> bool {
        (self.quota.unit, self.quota.period_ns) == (quota.unit, quota.period_ns)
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

    pub fn available(&self) -> u64 {
        self.quota.amount.saturating_sub(self.used)
    }

    pub fn empty_at(&self) -> Time {
        self.slots.back().map_or(Time::START, |&(at, _)| at + self.length())
    }

    pub fn record(&mut self, now: Time, amount: u64) {
        self.used = self.used.saturating_add(amount);
        // Only a process that does not name this quota can overfill it.
        let overfull = self.slots.len() as u64 > 2 * SLOTS;
        match self.slots.back_mut() {
            Some((at, held)) if *at == now || overfull || *held <= self.quota.amount / SLOTS => {
                (*at, *held) = (now, held.saturating_add(amount));
            }
            _ => self.slots.push_back((now, amount)),
        }
    }

    /// Moves a release from `sent` to `now`.
    pub fn redate(&mut self, sent: Time, now: Time, amount: u64) {
        self.expire(now);
        let mut left = if sent + self.length() > now { amount } else { 0 };
        for (_, held) in self.slots.iter_mut().filter(|(at, _)| *at >= sent) {
            let moved = left.min(*held);
            (*held, left, self.used) =
                (*held - moved, left - moved, self.used.saturating_sub(moved));
        }
        self.slots.retain(|&(_, held)| held > 0);
        self.record(now, amount);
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
