//! How fast a counter has been rising lately.

use std::collections::VecDeque;
use std::time::Duration;

use crate::units::Time;

const WINDOW: Duration = Duration::from_secs(2);
const SAMPLE_GAP: Duration = Duration::from_millis(100);

/// Averages over the last two seconds, or the last two moves if they are further apart. So it
/// forgets a stall quickly, yet can read 1 an hour.
#[derive(Default)]
pub struct Speedometer {
    /// Moments at which the counter moved, thinned out.
    samples: VecDeque<(Time, u64)>,
    latest: (Time, u64),
}

impl Speedometer {
    pub fn note(&mut self, now: Time, total: u64) {
        if total == self.latest.1 {
            return;
        }
        self.latest = (now, total);
        if self.samples.back().is_none_or(|&(at, _)| now - at >= SAMPLE_GAP) {
            self.samples.push_back(self.latest);
        }
        while self.samples.len() > 2 && now - self.samples[0].0 > WINDOW {
            self.samples.pop_front();
        }
    }

    pub fn per_second(&self, now: Time) -> Option<f64> {
        let (&(since, before), (until, total)) = (self.samples.front()?, self.latest);
        let span = until - since;
        if span.is_zero() {
            return None;
        }
        let usual_gap = span / (self.samples.len() as u32 - 1).max(1);
        let overdue = (now - until).saturating_sub(usual_gap * 2);
        let has_stopped = overdue > WINDOW.max(usual_gap * 2);
        Some(if has_stopped {
            0.0
        } else {
            total.saturating_sub(before) as f64 / (span + overdue).as_secs_f64()
        })
    }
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
