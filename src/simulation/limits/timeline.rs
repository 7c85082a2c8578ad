//! Which rate applies when, and how much it allows, by docs/clock.md and docs/rates.md.

use super::case::*;
use crate::simulation::ms;
use crate::units::Time;

/// "A change takes effect within 200 ms, plus five round trips."
const SHARED_DELAY: u64 = 200;

/// Whose flow a limit is on.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// One process, or one of its keys.
    Process(Key),
    /// All the processes together.
    Bucket,
}

/// What may be sent from `start` until the next stretch starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub start: Time,
    /// 0 in a pause, and infinite with no limit.
    pub per_second: f64,
    pub burst: f64,
    /// What one step of `--spacing batch` frees.
    pub step: f64,
}

impl Stretch {
    pub fn of(case: &Case, limit: Limit, burst: Option<u64>, spacing: Spacing) -> Stretch {
        let (per_second, burst, step) = match limit {
            Limit::Pause => (0.0, 0.0, 0.0),
            Limit::Unlimited => (f64::INFINITY, f64::INFINITY, 0.0),
            Limit::Rate(Rate { amount, .. }) => {
                let step = if spacing == Spacing::Batch { amount } else { 0 };
                let usual = if case.drops_at_once() { amount } else { 1 };
                let burst = burst.unwrap_or(usual).max(step);
                (limit.per_second(), burst as f64, step as f64)
            }
        };
        Stretch { start: Time::START, per_second, burst, step }
    }

    fn or(self, other: Stretch) -> Stretch {
        Stretch {
            start: self.start,
            per_second: self.per_second.max(other.per_second),
            burst: self.burst.max(other.burst),
            step: self.step.max(other.step),
        }
    }
}

impl Case {
    /// While a change may be on its way, the more generous of the old limit and the new counts.
    pub fn timeline(&self, scope: Scope) -> Vec<Stretch> {
        // Both a `set` and the end of its `--for` can be noticed late.
        let delay =
            2 * self.lateness + self.sharing.map_or(0, |it| SHARED_DELAY + 5 * it.round_trip);
        let changes = self.changes();
        let mut starts: Vec<u64> = changes.iter().flat_map(|&time| [time, time + delay]).collect();
        starts.sort();
        let stretches = starts.into_iter().map(|start| {
            let earliest = start.saturating_sub(delay);
            let since = changes.iter().copied().filter(|time| (earliest..=start).contains(time));
            let times = since.chain([earliest]);
            // A `set NAME` and the run's own changes reach it by different ways, in either order.
            let limits = times
                .clone()
                .flat_map(|own| times.clone().map(move |name| self.override_at(own, name, scope)));
            let each = limits.map(|limit| self.stretch(limit, scope));
            Stretch { start: ms(start), ..each.reduce(Stretch::or).unwrap() }
        });
        let mut stretches: Vec<_> = stretches.collect();
        stretches.dedup_by(|next, one| Stretch { start: one.start, ..*next } == *one);
        stretches
    }

    /// "`--during` and `set` cap a named key and never raise it."
    fn stretch(&self, overriding: Option<Limit>, scope: Scope) -> Stretch {
        let key = if let Scope::Process(key) = scope { key } else { None };
        let of = |limit| Stretch::of(self, limit, self.burst_for(key), self.spacing);
        let Some(line) = self.line_for(key) else {
            return of(overriding.unwrap_or(self.given_limit()));
        };
        let own = of(line.rate.unwrap_or(self.given_limit()));
        match overriding.map(of) {
            Some(cap) if cap.per_second < own.per_second => cap,
            Some(cap) if cap.per_second == own.per_second => cap.or(own),
            _ => own,
        }
    }

    /// Every rate that the case names for this key, whenever it applies.
    pub fn rates_for(&self, key: Key) -> Vec<Rate> {
        let own = self.line_for(key).and_then(|line| line.rate).unwrap_or(self.given_limit());
        let spans = self.spans.iter().map(|span| span.to);
        let limits = spans.chain(self.sets.iter().filter_map(|set| set.to)).chain([own]);
        let rates =
            limits.filter_map(|it| if let Limit::Rate(rate) = it { Some(rate) } else { None });
        rates.chain(self.total).collect()
    }

    pub fn last_change(&self) -> u64 {
        self.changes().into_iter().max().unwrap_or(0)
    }

    pub fn may_pause(&self) -> bool {
        self.spans.iter().any(|span| span.to == Limit::Pause)
            || self.sets.iter().any(|set| set.to == Some(Limit::Pause))
    }

    pub fn ends_paused(&self) -> bool {
        let end = self.last_change();
        let scopes = [Scope::Process(None), Scope::Bucket];
        scopes.iter().any(|&scope| self.override_at(end, end, scope) == Some(Limit::Pause))
    }

    /// Every moment at which the limit may change, and the start.
    fn changes(&self) -> Vec<u64> {
        let spans = self.spans.iter().filter_map(|span| span.minutes);
        let spans = spans.flat_map(|(start, end)| [self.minute(start), self.minute(end)]);
        let sets = self.sets.iter().flat_map(|set| [set.at, set.at + set.length.unwrap_or(0)]);
        spans.chain(sets).chain([0]).collect()
    }

    fn minute(&self, from_noon: i64) -> u64 {
        self.noon.saturating_add_signed(from_noon * 60_000)
    }

    /// The override at `time`, for a run that knows of `set NAME` as of `name_time`.
    fn override_at(&self, time: u64, name_time: u64, scope: Scope) -> Option<Limit> {
        let covers = |(start, end)| (self.minute(start)..self.minute(end)).contains(&time);
        let during = self.spans.iter().rfind(|span| span.minutes.is_none_or(covers));
        let (by_pid, by_name) =
            (self.set_at(time, Target::Pid), self.set_at(name_time, Target::Name));
        let set = match scope {
            Scope::Process(_) => by_pid.or(by_name),
            Scope::Bucket => by_name.or(by_pid),
        };
        set.or(during.map(|span| span.to))
    }

    /// The latest `set` that has neither run out nor been cleared.
    fn set_at(&self, time: u64, target: Target) -> Option<Limit> {
        let mut made = self.sets.iter().filter(|set| set.target == target && set.at <= time);
        made.rfind(|set| set.length.is_none_or(|length| time < set.at + length))?.to
    }
}

pub fn stretch_at(timeline: &[Stretch], time: Time) -> usize {
    timeline.partition_point(|stretch| stretch.start <= time) - 1
}
