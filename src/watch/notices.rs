//! What the user must hear of without asking.

use std::time::{Duration, SystemTime};

use super::Options;
use crate::counters::Counters;
use crate::output::Screen;
use crate::text::{self, Noun};
use crate::units::{Cost, Time, Unit};

const GAP: Duration = Duration::from_secs(10);
const LONG_WAIT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);
const MOST_PENDING: usize = 64;

/// Records that were read, but not finished when the run stopped.
pub struct Leftover {
    pub why: &'static str,
    pub cost: Cost,
    /// Where they were saved.
    pub files: Vec<String>,
}

/// Announces each long wait for a quota once.
#[derive(Default)]
pub struct QuotaNotice {
    silent_until: Time,
}

impl QuotaNotice {
    pub fn check(&mut self, now: Time, opens: Time) -> Option<String> {
        let wait = opens - now;
        if wait <= LONG_WAIT || now < self.silent_until {
            return None;
        }
        self.silent_until = opens;
        let clock_time = humantime::format_rfc3339_seconds(SystemTime::now() + wait);
        Some(format!("a quota is used up; flow resumes in {}, at {clock_time}", text::span(wait)))
    }
}

pub struct Notices {
    options: Options,
    pending: Vec<String>,
    wake: Time,
    quota: QuotaNotice,
    drops_told: Cost,
    next_drop_notice: Time,
    told_of_no_keys: bool,
}

impl Notices {
    pub fn new(options: Options) -> Notices {
        Notices {
            options,
            pending: Vec::new(),
            wake: Time::NEVER,
            quota: QuotaNotice::default(),
            drops_told: Cost::ZERO,
            next_drop_notice: Time::START + GAP,
            told_of_no_keys: false,
        }
    }

    pub fn wake(&self) -> Time {
        self.wake
    }

    pub fn observe(&mut self, now: Time, counters: &mut Counters, screen: &Screen) {
        self.pending.append(&mut counters.notices);
        self.pending.extend(self.quota.check(now, counters.quota_opens));
        // A header with no key is no cause for alarm.
        if counters.moved().records >= if now.seconds() < 2.0 { 100 } else { 2 } {
            self.mention_missing_keys(counters);
        }
        self.wake = Time::NEVER;
        if counters.dropped != self.drops_told {
            if now >= self.next_drop_notice && self.pending.is_empty() {
                self.pending.push(self.drops(counters, " so far"));
                (self.drops_told, self.next_drop_notice) = (counters.dropped, now + GAP);
            } else {
                self.wake = self.next_drop_notice;
            }
        }
        if !self.pending.is_empty() {
            if screen.is_free() {
                self.pending.drain(..).for_each(|notice| screen.notice(&notice));
            } else {
                self.pending.truncate(MOST_PENDING);
                self.wake = now + RETRY;
            }
        }
    }

    pub fn finish(&mut self, counters: &mut Counters, leftover: Option<Leftover>, screen: &Screen) {
        self.pending.append(&mut counters.notices);
        self.mention_missing_keys(counters);
        if counters.resumed > 0 {
            self.pending
                .push(format!("skipped {} already done", text::count(counters.resumed, "job")));
        }
        if !counters.dropped.is_zero() {
            self.pending.push(self.drops(counters, ""));
        }
        if let Some(Leftover { why, cost, files }) = leftover {
            let fate = if self.options.has_jobs { "finished" } else { "sent" };
            let saved = if files.is_empty() {
                String::new()
            } else {
                format!(", saved in {}", files.join(" and "))
            };
            self.pending.push(format!("{why}: {} read but not {fate}{saved}", self.records(cost)));
        }
        if counters.jobs.failed > 1 {
            self.pending.push(format!("{} failed", text::count(counters.jobs.failed, "job")));
        }
        self.pending.drain(..).for_each(|notice| screen.notice(&notice));
    }

    fn mention_missing_keys(&mut self, counters: &Counters) {
        let none_found = counters.keys.any_missing && !counters.keys.any_found;
        if none_found && !std::mem::replace(&mut self.told_of_no_keys, true) {
            self.pending
                .push("no record has had a key, so they all share one bucket; check --key".into());
        }
    }

    fn records(&self, cost: Cost) -> String {
        match (self.options.record, self.options.unit) {
            (Some(name), Unit::Bytes) => {
                format!("{} ({})", Noun::Count(name).amount(cost.records), text::size(cost.bytes))
            }
            _ => self.options.amount(cost),
        }
    }

    fn drops(&self, counters: &Counters, when: &str) -> String {
        let worst = counters.keys.drops.worst(5).into_iter();
        let worst: Vec<_> = worst
            .map(|(key, amount)| format!("{key}: {}", text::amount(amount, self.options.unit)))
            .collect();
        let by_key =
            if worst.is_empty() { String::new() } else { format!(" ({})", worst.join(", ")) };
        format!("dropped {}{when}{by_key}", self.records(counters.dropped))
    }
}
