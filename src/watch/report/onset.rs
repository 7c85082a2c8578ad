//! The rate at which failures begin, told apart from those that happen at any rate.
//!
//! Each rate is tried as the limit, and the one that explains the failures best wins. Above it, a
//! downstream either fails some steady share, or sheds just what exceeds its limit.

use super::timeline::Slice;

/// The evidence, as a log-likelihood, below which a rise could be chance.
const SIGNIFICANT: f64 = 6.0;

/// `by_rate` is in order of rate.
pub fn find(by_rate: &[&Slice]) -> Option<f64> {
    let tried: Vec<&Slice> = by_rate.iter().copied().filter(|slice| slice.attempts > 0).collect();
    let overall = failure_share(&tried);
    let mut best = (likelihood(&tried, |_| overall) + SIGNIFICANT, None);
    for split in 1..tried.len() {
        let (below, above) = tried.split_at(split);
        let (limit, usual, raised) = (above[0].rate(), failure_share(below), failure_share(above));
        let shedding = |slice: &Slice| 1.0 - (1.0 - usual) * (limit / slice.rate()).min(1.0);
        let fit_above = likelihood(above, |_| raised).max(likelihood(above, shedding));
        let fit = likelihood(below, |_| usual) + fit_above;
        if raised > usual && fit > best.0 {
            best = (fit, Some(limit));
        }
    }
    best.1
}

fn failure_share(slices: &[&Slice]) -> f64 {
    let sum =
        |count: fn(&Slice) -> u64| slices.iter().map(|slice| count(slice)).sum::<u64>() as f64;
    sum(|slice| slice.failures) / sum(|slice| slice.attempts)
}

/// How well a `chance` of failure explains what happened.
fn likelihood(slices: &[&Slice], chance: impl Fn(&Slice) -> f64) -> f64 {
    let of_slice = |slice: &&Slice| {
        let chance = chance(slice).clamp(1e-6, 1.0 - 1e-6);
        slice.failures as f64 * chance.ln()
            + (slice.attempts - slice.failures) as f64 * (1.0 - chance).ln()
    };
    slices.iter().map(of_slice).sum()
}
