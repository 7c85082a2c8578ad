//! `--adaptive`: how far below RATE jobs start, as a factor on the gaps between them.
//!
//! A failure halves the rate. Successes bring it quickly back to just under where failures have
//! been happening, and from there it probes slowly. With one steady climb instead, a few chance
//! failures would drag the rate to the floor.
//!
//! A failure with no reply may have nothing to do with the rate. When those go on although the
//! rate is down, the full rate gets a trial, which lasts for as long as no more of them fail.

use crate::sink::Feedback;

const SLOWEST: f32 = 64.0;
const RECOVERY: f32 = 1.35;
const PROBE: f32 = 0.015;
/// Recovery stops this far short of the suspected limit.
const MARGIN: f32 = 1.05;

/// The share of attempts that fail is judged after this many unexplained failures.
const SAMPLE: u32 = 6;
/// Probing a real limit fails less often than this.
const SUSPICIOUS_SHARE: f32 = 0.2;
/// A trial expects to lose this share of the successes, so that chance does not end it.
const TRIAL_SLACK: f32 = 0.25;
/// A trial ends when this many more attempts have failed than it expects.
const MOST_EXCESS: f32 = 4.0;
/// Each success lowers a trial's expected failures, in case the bad records have run out.
const FADE: f32 = 1.0 - 1.0 / 1024.0;

#[derive(Clone, Copy, Debug)]
pub struct Slowdown {
    factor: f32,
    /// The factor at which the downstream's limit is thought to lie.
    limit: f32,
    /// Successes in a row. The probe quickens with them, in case the limit has gone.
    streak: u16,
    /// Changes whenever the rate jumps. The failure of an attempt that began before a jump says
    /// nothing about the new rate.
    pub epoch: u16,
    /// Successes and unexplained failures since the last judgement.
    successes: u32,
    failures: u32,
    trial: Option<Trial>,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    /// The share of attempts that failed at the slower rate.
    usual_share: f32,
    /// Failures beyond what that share explains.
    excess: f32,
}

impl Slowdown {
    pub const NONE: Slowdown = Slowdown {
        factor: 1.0,
        limit: 1.0,
        streak: 0,
        epoch: 0,
        successes: 0,
        failures: 0,
        trial: None,
    };

    pub fn factor(self) -> f64 {
        if self.trial.is_some() { 1.0 } else { self.factor.into() }
    }

    pub fn is_slowed(self) -> bool {
        self.factor() > 1.0
    }

    /// Learns from an attempt. Returns whether that has just ended running at the full rate.
    pub fn record(&mut self, feedback: Feedback, epoch_at_start: u16) -> bool {
        let was_slowed = self.is_slowed();
        match feedback {
            Feedback::Success => self.succeed(),
            _ if epoch_at_start != self.epoch => {}
            Feedback::Throttled => {
                if self.trial.is_some() {
                    *self = Slowdown { epoch: self.epoch, ..Slowdown::NONE };
                }
                self.halve();
            }
            Feedback::Unexplained => self.fail_unexplained(),
            Feedback::None => {}
        }
        !was_slowed && self.is_slowed()
    }

    fn succeed(&mut self) {
        self.successes = self.successes.saturating_add(1);
        if let Some(trial) = &mut self.trial {
            trial.excess = (trial.excess - trial.expected_share()).max(0.0);
            trial.usual_share *= FADE;
            return;
        }
        self.streak = self.streak.saturating_add(1);
        let safe = self.limit * MARGIN;
        self.factor = match self.factor > safe {
            true => (self.factor / RECOVERY).max(safe),
            false => (self.factor / (1.0 + PROBE * (1.0 + f32::from(self.streak) / 16.0))).max(1.0),
        };
        self.limit = self.limit.min(self.factor);
    }

    fn halve(&mut self) {
        self.limit = (self.limit * (self.factor / self.limit).powf(0.1) * 1.02).min(SLOWEST);
        self.factor = (self.factor * 2.0).min(SLOWEST);
        self.note_jump();
    }

    fn fail_unexplained(&mut self) {
        self.failures = self.failures.saturating_add(1);
        if let Some(trial) = &mut self.trial {
            trial.excess += 1.0 - trial.expected_share();
            if trial.excess > MOST_EXCESS {
                self.end_trial();
            }
            return;
        }
        self.halve();
        if self.failures >= SAMPLE {
            let usual_share = self.take_failure_share();
            if usual_share > SUSPICIOUS_SHARE {
                self.trial = Some(Trial { usual_share, excess: 0.0 });
            }
        }
    }

    /// The rate does matter, and what succeeded at the full rate shows roughly where the limit is.
    fn end_trial(&mut self) {
        self.trial = None;
        self.factor = self.factor.min(1.0 / (1.0 - self.take_failure_share()));
        self.limit = self.factor;
        self.note_jump();
    }

    fn take_failure_share(&mut self) -> f32 {
        let failures = std::mem::take(&mut self.failures) as f32;
        failures / (failures + std::mem::take(&mut self.successes) as f32)
    }

    fn note_jump(&mut self) {
        (self.streak, self.epoch) = (0, self.epoch.wrapping_add(1));
    }
}

impl Trial {
    fn expected_share(self) -> f32 {
        self.usual_share + TRIAL_SLACK * (1.0 - self.usual_share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean gap between 2,000 attempts, against a server that takes one in each `limit` gaps
    /// and gives no reply, with a share of the records bad at any rate.
    fn mean_gap(limit: f64, bad_share: f64) -> f64 {
        let (mut slowdown, mut random) = (Slowdown::NONE, fastrand::Rng::with_seed(1));
        let (mut level, mut total) = (0.0, 0.0);
        for _ in 0..2000 {
            total += slowdown.factor();
            level = f64::max(0.0, level - slowdown.factor() / limit);
            let is_accepted = level <= 2.0;
            level += f64::from(u8::from(is_accepted));
            let succeeds = is_accepted && random.f64() >= bad_share;
            let feedback = if succeeds { Feedback::Success } else { Feedback::Unexplained };
            slowdown.record(feedback, slowdown.epoch);
        }
        total / 2000.0
    }

    #[test]
    fn records_that_fail_at_any_rate_do_not_hold_it_down() {
        for bad_share in [0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1.0] {
            let gap = mean_gap(1.0, bad_share);
            assert!(gap < if bad_share < 0.5 { 1.25 } else { 1.75 }, "{bad_share}: {gap}");
        }
    }

    #[test]
    fn a_limit_is_found_with_no_reply_to_go_by() {
        for limit in [1.5, 2.0, 4.0, 16.0, 40.0] {
            let ratio = mean_gap(limit, 0.05) / limit;
            assert!((0.8..1.1).contains(&ratio), "{limit}: {ratio}");
        }
    }

    #[test]
    fn a_server_that_keeps_refusing_holds_it_at_the_floor() {
        let mut slowdown = Slowdown::NONE;
        assert!(slowdown.record(Feedback::Throttled, 0));
        assert!(!slowdown.record(Feedback::Throttled, 0) && slowdown.factor() == 2.0);
        for _ in 0..100 {
            slowdown.record(Feedback::Throttled, slowdown.epoch);
        }
        assert_eq!(slowdown.factor(), 64.0);
    }
}
