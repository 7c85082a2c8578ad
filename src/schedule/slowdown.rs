//! `--adaptive`: how far below RATE a lane runs, as a factor on its gaps.
//!
//! A failure halves the rate. Successes bring it quickly back to just under where failures have
//! been happening, and from there it probes slowly. With one steady climb instead, a few chance
//! failures would drag the rate to the floor.

const SLOWEST: f32 = 64.0;
const RECOVERY: f32 = 1.35;
const PROBE: f32 = 0.015;
/// Recovery stops this far short of the suspected limit.
const MARGIN: f32 = 1.05;

#[derive(Clone, Copy, Debug)]
pub struct Slowdown {
    factor: f32,
    /// The factor at which the downstream's limit is thought to lie.
    limit: f32,
    /// Successes in a row. The probe quickens with them, in case the limit has gone.
    streak: u16,
    /// Attempts that began before a halving cannot cause another.
    pub halvings: u16,
}

impl Default for Slowdown {
    fn default() -> Slowdown {
        Slowdown { factor: 1.0, limit: 1.0, streak: 0, halvings: 0 }
    }
}

impl Slowdown {
    pub fn factor(self) -> f64 {
        self.factor.into()
    }

    pub fn is_slowed(self) -> bool {
        self.factor > 1.0
    }

    pub fn succeed(&mut self) {
        self.streak = self.streak.saturating_add(1);
        let safe = self.limit * MARGIN;
        self.factor = match self.factor > safe {
            true => (self.factor / RECOVERY).max(safe),
            false => (self.factor / (1.0 + PROBE * (1.0 + f32::from(self.streak) / 16.0))).max(1.0),
        };
        self.limit = self.limit.min(self.factor);
    }

    pub fn fail(&mut self, halvings_at_start: u16) {
        if halvings_at_start == self.halvings {
            self.limit = (self.limit * (self.factor / self.limit).powf(0.1) * 1.02).min(SLOWEST);
            self.factor = (self.factor * 2.0).min(SLOWEST);
            (self.streak, self.halvings) = (0, self.halvings.wrapping_add(1));
        }
    }
}
