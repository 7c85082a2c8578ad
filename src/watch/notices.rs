//! What the user must hear of without asking: drops, long waits, and what a run leaves undone.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::leftover::Leftover;
use super::options::Options;
use crate::counters::{Counters, KeyRanking};
use crate::output::Screen;
use crate::units::{Cost, Time};
use crate::{notice, text};

const DROP_NOTICE_GAP: Duration = Duration::from_secs(10);
const LONG_WAIT: Duration = Duration::from_secs(10);
/// A quota this long is likely to be meant to outlast one run.
const LONG_QUOTA: Duration = Duration::from_secs(3600);
/// How soon to try again when stderr is busy.
const BUSY_GAP: Duration = Duration::from_millis(500);
const MOST_PENDING: usize = 64;

/// Announces each long wait for a quota once.
#[derive(Default)]
pub struct QuotaNotice {
    silent_until: Time,
}

impl QuotaNotice {
    pub fn check(&mut self, now: Time, opens: Time) {
        let wait = opens - now;
        if wait <= LONG_WAIT || now < self.silent_until {
            return;
        }
        self.silent_until = opens;
        let clock_time = humantime::format_rfc3339_seconds(SystemTime::now() + wait);
        let wait = text::span(wait);
        notice::post(format!("a quota is used up; flow resumes in {wait}, at {clock_time}"));
    }
}

pub struct Notices {
    options: Options,
    screen: Rc<Screen>,
    /// Notices are held back here while stderr is stalled, or data has left its cursor within a line.
    pending: Vec<String>,
    pub wake: Time,
    quota: QuotaNotice,
    /// When something was last released, and how much had been by then.
    last_release: (Time, Cost),
    drops_announced: Cost,
    next_drop_notice: Time,
}

impl Notices {
    pub fn new(options: Options, screen: Rc<Screen>) -> Notices {
        Notices {
            options,
            screen,
            pending: Vec::new(),
            wake: Time::NEVER,
            quota: QuotaNotice::default(),
            last_release: (Time::START, Cost::ZERO),
            drops_announced: Cost::ZERO,
            next_drop_notice: Time::START + DROP_NOTICE_GAP,
        }
    }

    pub fn observe(&mut self, now: Time, counters: &Counters, keys: &dyn KeyRanking) {
        // The first record may be a header, and its lack of a key is no cause for alarm.
        if counters.moved().records >= if now.seconds() < 2.0 { 100 } else { 2 } {
            mention_missing_keys(counters);
        }
        self.quota.check(now, counters.quota_opens);
        self.collect(now, counters);
        self.wake = Time::NEVER;
        if counters.dropped != self.drops_announced {
            if now >= self.next_drop_notice && self.pending.is_empty() {
                self.pending.push(self.drops(counters, keys, " so far"));
                (self.drops_announced, self.next_drop_notice) =
                    (counters.dropped, now + DROP_NOTICE_GAP);
            } else {
                self.wake = self.next_drop_notice.max(now + BUSY_GAP);
            }
        }
        if !self.pending.is_empty() {
            if self.screen.is_free() {
                self.pending.drain(..).for_each(|notice| self.screen.notice(&notice));
            } else {
                self.pending.truncate(MOST_PENDING);
                self.wake = now + BUSY_GAP;
            }
        }
    }

    pub fn finish(
        &mut self,
        now: Time,
        counters: &Counters,
        keys: &dyn KeyRanking,
        leftover: Option<&Leftover>,
    ) {
        mention_missing_keys(counters);
        self.collect(now, counters);
        let (skipped, failed) = (counters.skipped.records, counters.jobs.failed);
        let closing = [
            (skipped > 0).then(|| format!("skipped {} already done", text::count(skipped, "job"))),
            (!counters.dropped.is_zero()).then(|| self.drops(counters, keys, "")),
            leftover.and_then(|leftover| leftover.notice(&self.options)),
            (failed > 1).then(|| format!("{failed} jobs failed")),
            self.forgotten_quota(now),
        ];
        let notices = self.pending.drain(..).chain(closing.into_iter().flatten());
        notices.for_each(|notice| self.screen.notice(&notice));
    }

    fn collect(&mut self, now: Time, counters: &Counters) {
        self.pending.extend(notice::take());
        if counters.released != self.last_release.1 {
            self.last_release = (now, counters.released);
        }
    }

    fn forgotten_quota(&self, now: Time) -> Option<String> {
        let (period, (released_at, released)) = (self.options.unshared_quota?, self.last_release);
        if period < LONG_QUOTA || released.is_zero() || now - released_at >= period {
            return None;
        }
        let cure = if self.options.has_keys {
            "--shared carries one over, but not with --key; for each key use `dripfeed take`"
        } else {
            "add --shared NAME to carry it over"
        };
        Some(format!("the next run will not know how much of the quota this one used; {cure}"))
    }

    fn drops(&self, counters: &Counters, keys: &dyn KeyRanking, when: &str) -> String {
        let worst = keys.most_dropped(5).into_iter();
        let worst: Vec<_> = worst
            .map(|(key, amount)| format!("{key}: {}", text::amount(amount, self.options.unit)))
            .collect();
        let by_key =
            if worst.is_empty() { String::new() } else { format!(" ({})", worst.join(", ")) };
        format!("dropped {}{when}{by_key}", self.options.records(counters.dropped))
    }
}

fn mention_missing_keys(counters: &Counters) {
    if counters.keys.any_missing && !counters.keys.any_found {
        notice::once(|| "no record has had a key, so they all share one bucket; check --key");
    }
}
