//! How fast the reader is, measured from what it takes out of the pipe while more is waiting.
//!
//! A reader takes a piece, works on it, and comes back. A piece counts as done only then, and only
//! stretches in which data was mostly waiting for the reader count at all. So neither the pipe's
//! buffer nor the reader's own can flatter the figure.

use crate::units::Time;

const WINDOW_SECONDS: f64 = 0.5;

#[derive(Clone, Copy, Default)]
struct Work {
    units: f64,
    seconds: f64,
}

impl Work {
    fn add(&mut self, units: f64, seconds: f64) {
        *self = Work { units: self.units + units, seconds: self.seconds + seconds };
    }

    fn rate(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.units / self.seconds)
    }
}

#[derive(Default)]
struct Window {
    taken: Work,
    done: Work,
    seconds_behind: f64,
    asked: f64,
}

#[derive(Default)]
pub struct Capacity {
    /// When the reader last took something, and how much.
    last_take: Option<(Time, f64)>,
    asked_since_take: f64,
    window: Window,
    /// Its work in the windows in which it fell behind.
    saturated: Work,
}

impl Capacity {
    pub fn ask(&mut self, units: f64) {
        self.asked_since_take += units;
    }

    pub fn take(&mut self, now: Time, units: f64, was_behind: bool) {
        let asked = std::mem::take(&mut self.asked_since_take);
        let Some((then, piece)) = self.last_take.replace((now, units)) else { return };
        let seconds = (now - then).as_secs_f64();
        self.window.asked += asked;
        self.window.taken.add(units, seconds);
        self.window.done.add(piece, seconds);
        if was_behind {
            self.window.seconds_behind += seconds;
        }
        if self.window.taken.seconds >= WINDOW_SECONDS {
            self.close_window();
        }
    }

    /// `is_behind` if data is waiting for the reader as the run ends.
    pub fn stop(&mut self, now: Time, is_behind: bool) {
        if self.window.taken.seconds >= WINDOW_SECONDS / 2.0 {
            self.close_window();
        }
        // A reader that never came back is no faster than this.
        if let Some((then, piece)) = self.last_take.filter(|_| is_behind && self.rate().is_none()) {
            let seconds = (now - then).as_secs_f64();
            if seconds >= 2.0 * WINDOW_SECONDS {
                self.saturated.add(piece, seconds);
            }
        }
    }

    /// `None` if the reader never fell behind for good.
    pub fn rate(&self) -> Option<f64> {
        self.saturated.rate()
    }

    fn close_window(&mut self) {
        let Window { taken, done, seconds_behind, asked } = std::mem::take(&mut self.window);
        // A reader that collects in batches keeps data waiting too, but gets all that was asked.
        let fell_behind = seconds_behind >= taken.seconds / 2.0 && taken.units < 0.98 * asked;
        let pace = if fell_behind { done.rate() } else { taken.rate() };
        let margin = if fell_behind { 2.0 } else { 1.1 };
        if self.rate().zip(pace).is_some_and(|(limit, pace)| pace > margin * limit) {
            // It has since gone faster, so that was a pause and not its limit.
            self.saturated = Work::default();
        }
        if fell_behind {
            self.saturated.add(done.units, done.seconds);
        }
    }
}
