//! The recent rate as a row of small bars, newest on the right.

use std::collections::VecDeque;
use std::time::Duration;

use crate::units::Time;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STEP: Duration = Duration::from_secs(1);
const LENGTH: usize = 12;

#[derive(Default)]
pub struct Sparkline {
    rates: VecDeque<f64>,
    /// When the last bar ended, and the counter's total by then.
    last: (Time, u64),
}

impl Sparkline {
    /// `limit` is per second. A slow one lengthens each bar, so that a steady flow looks steady.
    pub fn note(&mut self, now: Time, total: u64, limit: Option<f64>) {
        let seconds = (now - self.last.0).as_secs_f64();
        if now - self.last.0 < STEP || limit.is_some_and(|limit| limit * seconds < 8.0) {
            return;
        }
        if self.rates.len() == LENGTH {
            self.rates.pop_front();
        }
        self.rates.push_back(total.saturating_sub(self.last.1) as f64 / seconds);
        self.last = (now, total);
    }

    /// One bar alone would show nothing, since the highest is always full.
    pub fn draw(&self) -> Option<String> {
        let top = self.rates.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let bar = |rate: &f64| BARS[(rate / top * (BARS.len() - 1) as f64).round() as usize];
        (self.rates.len() > 1).then(|| self.rates.iter().map(bar).collect())
    }
}
