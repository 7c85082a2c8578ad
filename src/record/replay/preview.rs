//! `--dry-run` with a speed: what a replay would go by, and how long it would take.

use std::time::Duration;

use super::playhead::Playhead;
use super::stamps::Stamps;
use super::timeline::Timed;
use crate::limit::Schedule;
use crate::record::stamp::LogTime;
use crate::text;
use crate::units::Time;

pub struct Preview {
    playhead: Playhead,
    max_gap: Option<Duration>,
    /// An example of each layout, and where it stands.
    stamps: Vec<String>,
    records: u64,
    stamped: u64,
    first: Option<LogTime>,
    last: Option<LogTime>,
    position: u64,
    /// The longest gap, in nanoseconds of the log's time, and the stamp that ends it.
    longest_gap: Option<(u64, LogTime)>,
}

impl Preview {
    pub fn new(speed: Schedule, max_gap: Option<Duration>) -> Preview {
        let mut playhead = Playhead::new(speed);
        playhead.limit_lateness(Time::START, 0, Duration::ZERO);
        let (stamps, records, stamped, first, last, position, longest_gap) = Default::default();
        Preview { playhead, max_gap, stamps, records, stamped, first, last, position, longest_gap }
    }

    /// Notes what `stamps` has found, and its records that end after `known` bytes.
    pub(super) fn update(&mut self, stamps: &Stamps, known: u64) {
        (self.records, self.stamped) = (stamps.records, stamps.stamped);
        let new = stamps.examples[self.stamps.len()..].iter();
        self.stamps.extend(new.map(|(layout, example)| format!("`{example}`, {layout}")));
        let timed = stamps.timeline.timed.iter().filter(|timed| timed.through.bytes > known);
        timed.for_each(|&timed| self.add(timed));
    }

    fn add(&mut self, Timed { position, shown, .. }: Timed) {
        let Some(stamp) = shown else { return };
        let gap = position - self.position;
        if gap > self.longest_gap.map_or(0, |(longest, _)| longest) {
            self.longest_gap = Some((gap, stamp));
        }
        if let Some(longest) = self.max_gap {
            self.playhead.limit_gap(self.position, position, longest);
        }
        (self.first, self.last, self.position) = (self.first.or(shown), shown, position);
    }

    pub fn describe(&self) -> String {
        let gap =
            |(gap, until)| format!("{}, before {until}", text::span(Duration::from_nanos(gap)));
        let rest = [
            ("records", Some(format!("{} of {} have it", self.stamped, self.records))),
            ("first", self.first.map(|stamp| stamp.to_string())),
            ("last", self.last.map(|stamp| stamp.to_string())),
            ("longest gap", self.longest_gap.map(gap)),
            ("replay takes", Some(text::span(self.playhead.when_at(self.position) - Time::START))),
        ];
        let rows = self.stamps.iter().map(|stamp| ("stamp", Some(stamp.clone()))).chain(rest);
        rows.filter_map(|(name, value)| Some(format!("{name:<14}{}\n", value?))).collect()
    }
}
