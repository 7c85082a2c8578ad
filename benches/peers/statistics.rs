//! What is worked out from the times at which output arrived.

use crate::running::Arrival;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    assert!(!values.is_empty(), "nothing was measured");
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

pub fn percent_off(actual: f64, expected: f64) -> f64 {
    (actual / expected - 1.0).abs() * 100.0
}

/// Of the least-squares line through these (x, y).
pub fn slope(points: &[(f64, f64)]) -> f64 {
    let mean =
        |of: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (x, y) = (mean(&|point| point.0), mean(&|point| point.1));
    mean(&|point| (point.0 - x) * (point.1 - y)) / mean(&|point| (point.0 - x).powi(2))
}

/// Units per second.
pub fn rate_of(arrivals: &[Arrival]) -> f64 {
    let totals = arrivals.iter().scan(0.0, |total, arrival| {
        *total += arrival.units;
        Some((arrival.at, *total))
    });
    slope(&totals.collect::<Vec<_>>())
}

/// How far output is ahead of an even flow after each read, in milliseconds' worth.
pub fn leads(arrivals: &[Arrival], rate: f64) -> impl Iterator<Item = f64> {
    arrivals.iter().scan((0.0, 0.0), move |(last, ahead): &mut (f64, f64), arrival| {
        *ahead = (*ahead - (arrival.at - *last)).max(0.0) + arrival.units / rate;
        *last = arrival.at;
        Some(*ahead * 1e3)
    })
}

pub fn clump_ms(arrivals: &[Arrival], rate: f64) -> f64 {
    quantile(leads(arrivals, rate), 0.99)
}

/// What arrived from the second `from` on, for `seconds`.
pub fn within(arrivals: &[Arrival], from: f64, seconds: f64) -> &[Arrival] {
    let index = |time: f64| arrivals.partition_point(|arrival| arrival.at < time);
    &arrivals[index(from)..index(from + seconds)]
}

pub fn total(arrivals: &[Arrival]) -> f64 {
    arrivals.iter().fold(0.0, |total, arrival| total + arrival.units)
}

/// How far the most uneven of these shares is from their mean, in percent.
pub fn unevenness(shares: &[f64]) -> f64 {
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    quantile(shares.iter().map(|&share| percent_off(share, mean)), 1.0)
}
