//! The progress display.

use std::collections::VecDeque;
use std::time::Duration;

use super::Options;
use crate::counters::Counters;
use crate::output::{Screen, View};
use crate::text;
use crate::units::{Cost, Hold, Time, Unit};

const REFRESH: Duration = Duration::from_millis(200);
const WINDOW: Duration = Duration::from_secs(2);

/// What a full bar stands for.
#[derive(Clone, Copy)]
pub enum Goal {
    Amount(Unit, u64),
    Length(Duration),
}

/// The recent speed of a counter. It forgets a stall within seconds, yet can read 1 an hour.
#[derive(Default)]
struct Speedometer {
    /// Moments at which the counter moved, thinned out.
    marks: VecDeque<(Time, u64)>,
    latest: (Time, u64),
}

impl Speedometer {
    fn note(&mut self, now: Time, total: u64) {
        if total == self.latest.1 {
            return;
        }
        self.latest = (now, total);
        if self.marks.back().is_none_or(|&(at, _)| now - at >= REFRESH / 2) {
            self.marks.push_back(self.latest);
        }
        while self.marks.len() > 2 && now - self.marks[0].0 > WINDOW {
            self.marks.pop_front();
        }
    }

    fn per_second(&self, now: Time) -> Option<f64> {
        let (&(since, before), (until, total)) = (self.marks.front()?, self.latest);
        let span = Some(until - since).filter(|span| !span.is_zero())?;
        let usual_gap = span / (self.marks.len() as u32 - 1).max(1);
        let overdue = (now - until).saturating_sub(usual_gap * 2);
        let has_stopped = overdue > WINDOW.max(usual_gap * 2);
        Some(if has_stopped {
            0.0
        } else {
            total.saturating_sub(before) as f64 / (span + overdue).as_secs_f64()
        })
    }
}

pub struct Progress {
    options: Options,
    goal: Option<Goal>,
    released: Speedometer,
    toward_goal: Speedometer,
    last_hold: Hold,
    wake: Time,
}

impl Progress {
    pub fn new(options: Options, goal: Option<Goal>) -> Progress {
        let (released, toward_goal) = Default::default();
        Progress {
            options,
            goal,
            released,
            toward_goal,
            last_hold: Hold::Nothing,
            wake: Time::START,
        }
    }

    pub fn wake(&self) -> Time {
        self.wake
    }

    pub fn observe(&mut self, now: Time, counters: &Counters, screen: &Screen) {
        self.note(now, counters);
        if now >= self.wake {
            self.wake = now + REFRESH;
            screen.show(Some(self.view(now, counters, screen.width().unwrap_or(80))));
            self.last_hold = counters.hold;
        }
    }

    fn note(&mut self, now: Time, counters: &Counters) {
        self.released.note(now, counters.released.of(self.options.unit));
        if let Some(Goal::Amount(unit, _)) = self.goal {
            self.toward_goal.note(now, (counters.passed + counters.dropped).of(unit));
        }
    }

    fn view(&self, now: Time, counters: &Counters, width: usize) -> View {
        let Options { unit, has_keys, .. } = self.options;
        let mut parts = vec![self.options.amount(counters.passed)];
        parts.extend(self.released.per_second(now).map(|rate| text::speed(rate, unit)));
        let each = if has_keys { " per key" } else { "" };
        parts.extend(
            counters.target_rate.map(|rate| format!("limit {}{each}", text::speed(rate, unit))),
        );
        parts.extend(tallies(&self.options, counters));
        // What changes from one look to the next is not worth showing.
        parts.extend(waiting(now, counters).filter(|_| counters.hold == self.last_hold));
        let details = text::wrap(parts.iter().map(String::as_str), "  ", width.saturating_sub(1));
        View { bar: self.goal.map(|goal| self.bar(goal, now, counters)), details }
    }

    fn bar(&self, goal: Goal, now: Time, counters: &Counters) -> (f64, String) {
        let (share, seconds_left) = match goal {
            Goal::Length(length) => {
                (now.seconds() / length.as_secs_f64(), Some(length.as_secs_f64() - now.seconds()))
            }
            Goal::Amount(unit, size) => {
                let done = counters.settled().of(unit);
                let speed = self.toward_goal.per_second(now).filter(|&speed| speed > 0.0);
                (
                    done as f64 / size as f64,
                    speed.map(|speed| size.saturating_sub(done) as f64 / speed),
                )
            }
        };
        let left = seconds_left
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.ceil().max(1.0)).ok());
        let share = share.min(1.0);
        (
            share,
            format!(
                "{:3}%  ETA {:<7}",
                (share * 100.0) as u8,
                left.map_or("--".into(), text::span)
            ),
        )
    }
}

fn tallies(options: &Options, counters: &Counters) -> impl Iterator<Item = String> {
    let amount = |cost: Cost, what| {
        (!cost.is_zero())
            .then(|| format!("{} {what}", text::amount(cost.of(options.unit), options.unit)))
    };
    let count = |count: u64, what| (count > 0).then(|| format!("{count} {what}"));
    let tallies = [
        amount(counters.dropped, "dropped"),
        amount(counters.queued, "queued"),
        (counters.keys.live > 0).then(|| text::count(counters.keys.live, "key")),
        count(counters.jobs.running, "running"),
        count(counters.jobs.retrying, "to retry"),
        count(counters.jobs.failed, "failed"),
    ];
    tallies.into_iter().flatten()
}

fn waiting(now: Time, counters: &Counters) -> Option<String> {
    Some(match counters.hold {
        Hold::Nothing | Hold::Rate | Hold::Turn => return None,
        Hold::Input => "waiting for input".into(),
        Hold::Reader => "waiting for the reader".into(),
        Hold::Slot => "waiting for a job slot".into(),
        Hold::Store => "waiting for the store".into(),
        Hold::Pause => "paused".into(),
        Hold::Quota => {
            let seconds = (counters.quota_opens - now).as_secs() + 1;
            format!("waiting {} for a quota", text::span(Duration::from_secs(seconds)))
        }
    })
}

/// The closing line.
pub fn summary(options: &Options, now: Time, counters: &Counters) -> String {
    let average = counters.passed.of(options.unit) as f64 / now.seconds();
    let (amount, span) = (options.amount(counters.passed), text::span(now - Time::START));
    let headline = format!("{amount} in {span}, {}", text::speed(average, options.unit));
    tallies(options, counters).fold(headline, |line, tally| format!("{line}, {tally}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Time {
        Time::START + Duration::from_millis(millis)
    }

    #[test]
    fn the_speed_and_so_the_eta_recover_from_a_stall() {
        let mut meter = Speedometer::default();
        (1..=300).for_each(|count| meter.note(at(count * 10), count));
        assert_eq!(meter.per_second(at(3000)).map(f64::round), Some(100.0));
        assert_eq!(meter.per_second(at(7900)), Some(0.0));
        (1..=30).for_each(|count| meter.note(at(8000 + count * 10), 300 + count));
        assert_eq!(meter.per_second(at(8300)).map(f64::round), Some(100.0));
    }

    #[test]
    fn a_slow_rate_reads_steadily_between_units() {
        let mut meter = Speedometer::default();
        (0..3).for_each(|count| meter.note(at(count * 60_000), count + 1));
        assert_eq!(meter.per_second(at(179_000)), Some(1.0 / 60.0));
    }
}
