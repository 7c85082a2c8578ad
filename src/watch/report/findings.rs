//! What a run has shown: its bottleneck, and how jobs fared at each rate.

use serde::Serialize;

use super::onset;
use super::timeline::{Slice, Timeline, divide};
use crate::units::Hold;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bottleneck {
    Reader,
    Input,
    JobSlots,
    /// A quota, or a shared bucket.
    OtherLimit,
    Dripfeed,
}

#[derive(Debug, Serialize)]
pub struct Findings {
    pub bottleneck: Option<Bottleneck>,
    /// The rate that the bottleneck allowed.
    pub bottleneck_rate: Option<f64>,
    /// The same, if the bottleneck was the downstream.
    pub sustained_rate: Option<f64>,
    pub peak_rate: f64,
    pub reader_died_at_rate: Option<f64>,
    pub failures_began_rate: Option<f64>,
    pub by_rate: Vec<Band>,
}

/// The attempts that started within a range of rates.
#[derive(Debug, Serialize)]
pub struct Band {
    pub rate: f64,
    pub attempts: u64,
    pub failures: u64,
    pub p50_s: f64,
    pub p95_s: f64,
    pub p99_s: f64,
}

impl Findings {
    pub fn new(
        timeline: &Timeline,
        reader_rate: Option<f64>,
        reader_died_at_rate: Option<f64>,
    ) -> Findings {
        let parts = timeline.parts(24);
        let limit =
            reader_rate.map(|rate| (Bottleneck::Reader, rate)).or_else(|| shortfall(&parts));
        let is_downstream =
            |&(cause, _): &(_, f64)| matches!(cause, Bottleneck::Reader | Bottleneck::JobSlots);
        let mut by_rate: Vec<&Slice> =
            timeline.slices.iter().filter(|slice| slice.seconds > 0.0).collect();
        by_rate.sort_by_key(|slice| (slice.asked_rate().ln() * 1e4) as i64);
        Findings {
            bottleneck: limit.map(|(cause, _)| cause),
            bottleneck_rate: limit.map(|(_, rate)| rate),
            sustained_rate: limit.filter(is_downstream).map(|(_, rate)| rate),
            peak_rate: parts
                .iter()
                .map(|part| part.achieved_rate().min(part.rate()))
                .fold(0.0, f64::max),
            reader_died_at_rate,
            failures_began_rate: onset::find(&by_rate),
            by_rate: bands(&by_rate),
        }
    }
}

/// What most often kept the flow below the asked rate, and the rate in those parts of the run.
fn shortfall(parts: &[Slice]) -> Option<(Bottleneck, f64)> {
    let causes: [(Bottleneck, &[Hold]); 5] = [
        (Bottleneck::Dripfeed, &[Hold::Nothing]),
        (Bottleneck::OtherLimit, &[Hold::Quota, Hold::Pause, Hold::Store]),
        (Bottleneck::Reader, &[Hold::Reader]),
        (Bottleneck::Input, &[Hold::Input]),
        (Bottleneck::JobSlots, &[Hold::Slot]),
    ];
    let held = |part: &Slice, holds: &[Hold]| {
        holds.iter().map(|&hold| part.held[hold as usize]).sum::<f64>()
    };
    let main_cause = |part: &Slice| {
        let by_time = causes.iter().max_by(|a, b| held(part, a.1).total_cmp(&held(part, b.1)));
        let waits_for_rate = held(part, &[Hold::Rate]) > part.seconds / 2.0;
        by_time.map(|&(cause, _)| if waits_for_rate { Bottleneck::OtherLimit } else { cause })
    };
    let short = causes.iter().map(|&(cause, _)| {
        let is_short =
            |part: &&Slice| part.achieved < 0.95 * part.asked && main_cause(part) == Some(cause);
        (cause, Slice::sum(parts.iter().filter(is_short)))
    });
    let whole = Slice::sum(parts);
    // Chance gaps, and a moment's delay, are not a bottleneck.
    let is_real = |(cause, sum): &(_, Slice)| {
        let is_plain = whole.achieved < 0.95 * whole.asked - 3.0 * whole.achieved.sqrt();
        // A reader that has caught up again had only paused.
        let has_recovered =
            *cause == Bottleneck::Reader && parts.last().and_then(main_cause) != Some(*cause);
        !has_recovered
            && sum.seconds >= (whole.seconds / 10.0).max(0.1)
            && sum.asked - sum.achieved >= 2.0
            && (is_plain || *cause != Bottleneck::OtherLimit)
    };
    let (cause, sum) = short.filter(is_real).max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
    Some((
        cause,
        if cause == Bottleneck::OtherLimit { whole.achieved_rate() } else { sum.achieved_rate() },
    ))
}

fn bands(by_rate: &[&Slice]) -> Vec<Band> {
    let mut groups: Vec<Slice> = Vec::new();
    for group in divide(by_rate, 6) {
        match groups.last_mut() {
            Some(last)
                if !group.asked.is_finite() || group.asked_rate() < 1.01 * last.asked_rate() =>
            {
                *last = Slice::sum([&*last, &group]);
            }
            _ => groups.push(group),
        }
    }
    let band = |group: &Slice| {
        let latency = group.latency.as_ref()?;
        let [p50_s, p95_s, p99_s] =
            [0.5, 0.95, 0.99].map(|share| latency.value_at_quantile(share) as f64 / 1e6);
        Some(Band {
            rate: group.rate(),
            attempts: group.attempts,
            failures: group.failures,
            p50_s,
            p95_s,
            p99_s,
        })
    };
    groups.iter().filter_map(band).collect()
}
