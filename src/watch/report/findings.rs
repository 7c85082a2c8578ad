//! What a run has shown, as numbers. They are the report's part of the last line of `--stats`.

use serde::Serialize;

use super::capacity::{self, Capacity, Lag};
use super::expectation::{self, Evidence, Shortfall};
use super::onset;
use super::timeline::{Slice, Timeline, divide};
use crate::units::Hold;
use crate::watch::options::{Expected, Options};

/// Less time than this, lost to stalls, is not worth a mention.
pub const NOTABLE_STALL_SECONDS: f64 = 0.1;

/// What kept the flow below the asked rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bottleneck {
    Reader,
    JobSlots,
    /// Jobs ended more slowly than they started, though slots were free.
    Command,
    Input,
    #[serde(rename = "other_limit")]
    Quota,
    #[serde(rename = "other_limit")]
    Pause,
    #[serde(rename = "other_limit")]
    SharedBucket,
    Dripfeed,
}

impl Bottleneck {
    pub fn is_downstream(self) -> bool {
        matches!(self, Bottleneck::Reader | Bottleneck::JobSlots | Bottleneck::Command)
    }
}

/// Rates are per second, and speeds are those of a replay. What could not be measured is `None`.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub bottleneck: Option<Bottleneck>,
    /// The rate that the bottleneck allowed.
    pub bottleneck_rate: Option<f64>,
    /// The same, if the bottleneck was the downstream.
    pub sustained_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_speed: Option<f64>,
    /// The highest rate that was kept up for a good part of the run, or 0.
    pub peak_rate: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_speed: Option<f64>,
    /// How far into the run the downstream fell behind.
    pub fell_behind_at_s: Option<f64>,
    /// The time lost to stalls from which the downstream recovered.
    pub stalled_s: f64,
    pub reader_died_at_rate: Option<f64>,
    pub failures_began_rate: Option<f64>,
    pub by_rate: Vec<Band>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expectation_met: Option<bool>,
    #[serde(skip)]
    pub shortfall: Option<Shortfall>,
    /// Whether the downstream, once behind, stayed so to the end.
    #[serde(skip)]
    pub stayed_behind: bool,
    #[serde(skip)]
    pub took_nothing: bool,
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
    pub fn new(options: &Options, timeline: &Timeline, reader_is_gone: bool) -> Findings {
        let slices = timeline.slices();
        let whole = Slice::sum(slices);
        let mut by_rate: Vec<&Slice> = slices.iter().collect();
        by_rate.sort_by_key(|slice| (slice.rate().ln() * 1e4) as i64);
        let capacity = Capacity::of(timeline, options.has_jobs);
        let last_rate = || match slices.last() {
            Some(last) if last.asked.is_finite() => last.asked_rate(),
            Some(_) => whole.achieved_rate(),
            None => 0.0,
        };
        let mut findings = Findings {
            peak_rate: capacity::best_rate(slices, 0..slices.len()).unwrap_or(0.0),
            peak_speed: peak_speed(slices),
            stalled_s: capacity.stalled,
            reader_died_at_rate: reader_is_gone.then(last_rate),
            failures_began_rate: onset::find(&by_rate),
            by_rate: bands(&by_rate),
            took_nothing: timeline.first_take().is_none() && whole.held_by_downstream() > 0.0,
            ..Findings::default()
        };
        if let Some(lag) = capacity.limit {
            findings.blame_downstream(timeline, lag, options.has_jobs);
        } else if let Some((cause, rate)) = other_bottleneck(options, timeline) {
            (findings.bottleneck, findings.bottleneck_rate) = (Some(cause), Some(rate));
        }
        if let Some(expected) = options.expect {
            let evidence = findings.evidence(expected, timeline);
            findings.shortfall = expectation::shortfall(expected, &evidence, slices);
            findings.expectation_met = Some(findings.shortfall.is_none());
        }
        findings
    }

    pub fn failures(&self) -> u64 {
        self.by_rate.iter().map(|band| band.failures).sum()
    }

    fn evidence(&self, expected: Expected, timeline: &Timeline) -> Evidence {
        let slices = timeline.slices();
        let has_fallen_behind = self.bottleneck.is_some_and(Bottleneck::is_downstream);
        let is_measured = self.peak_rate > 0.0;
        let (asked, held_to, sustained) = match expected {
            Expected::Rate(_) if has_fallen_behind => {
                (capacity::best_asked_rate(slices), None, self.sustained_rate)
            }
            Expected::Rate(_) => {
                let peak = is_measured.then_some(self.peak_rate);
                // A replay that nothing held up went as fast as its log asked.
                let is_all_of_log = self.peak_speed.is_some()
                    && self.bottleneck.is_none()
                    && self.stalled_s < NOTABLE_STALL_SECONDS;
                let asked = if is_all_of_log { peak } else { capacity::best_asked_rate(slices) };
                (asked, self.bottleneck_rate, peak)
            }
            // A speed is easy to keep in a lull, so it is marked down by all the time that was lost.
            Expected::Speed(_) => {
                let asked = capacity::best_average(slices, |slice| slice.asked_play);
                let from = timeline.first_take().map_or(slices.len(), |at| timeline.index_of(at));
                let running = Slice::sum(slices.iter().skip(from + 1));
                let kept = asked.map(|speed| speed * running.played / running.asked_play);
                let kept = kept.filter(|speed| speed.is_finite());
                if has_fallen_behind {
                    (asked, None, self.sustained_speed.zip(kept).map(|(a, b)| a.min(b)))
                } else {
                    let is_held = self.bottleneck.is_some() || running.held_by_downstream() == 0.0;
                    (
                        asked,
                        if is_held { kept } else { None },
                        if is_measured { kept } else { None },
                    )
                }
            }
        };
        let has_reader_died = self.reader_died_at_rate.is_some();
        Evidence { has_reader_died, has_fallen_behind, asked, held_to, sustained }
    }

    fn blame_downstream(&mut self, timeline: &Timeline, lag: Lag, has_jobs: bool) {
        let behind = Slice::sum(&timeline.slices()[lag.slices.clone()]);
        let is_slots = behind.held_by(Hold::Slot) > behind.held_by(Hold::Reader);
        self.bottleneck = Some(match (is_slots, has_jobs && behind.held_by_downstream() == 0.0) {
            (true, _) => Bottleneck::JobSlots,
            (_, true) => Bottleneck::Command,
            _ => Bottleneck::Reader,
        });
        (self.bottleneck_rate, self.sustained_rate) = (lag.rate, lag.rate);
        self.fell_behind_at_s = Some(timeline.start_of(lag.slices.start).seconds());
        self.stayed_behind = lag.is_lasting(timeline.slices());
        // The speed at which this part of the log comes at that rate.
        let part = Slice::sum(&timeline.slices()[lag.measured]);
        let speed = lag.rate.map(|rate| rate * part.played / (part.released + part.dropped));
        self.sustained_speed = speed.filter(|speed| speed.is_normal());
    }
}

/// Making up for a moment's lateness does not make a replay faster than it was asked to be.
fn peak_speed(slices: &[Slice]) -> Option<f64> {
    let played = capacity::best_average(slices, |slice| slice.played)?;
    let asked = capacity::best_average(slices, |slice| slice.asked_play)?;
    (played > 0.0).then(|| played.min(asked))
}

/// What else most often kept the flow below the asked rate, and the rate that it allowed. A cause is
/// named only if the flow was seen to wait for it.
fn other_bottleneck(options: &Options, timeline: &Timeline) -> Option<(Bottleneck, f64)> {
    let mut causes: Vec<(Bottleneck, &[Hold])> = vec![
        (Bottleneck::Dripfeed, &[Hold::Nothing]),
        (Bottleneck::Input, &[Hold::Input]),
        (Bottleneck::Quota, &[Hold::Quota]),
        (Bottleneck::Pause, &[Hold::Pause]),
    ];
    if options.is_shared {
        causes.push((Bottleneck::SharedBucket, &[Hold::Rate, Hold::Lease, Hold::Store]));
    }
    let parts = timeline.parts(24);
    let whole = Slice::sum(&parts);
    // Chance gaps, as of --spacing poisson, and a moment's delay are not a bottleneck.
    if whole.released >= 0.95 * whole.asked - 3.0 * whole.released.sqrt() {
        return None;
    }
    let held_back = |&(cause, holds): &(Bottleneck, &[Hold])| {
        let is_held = |part: &&Slice| {
            let held: f64 = holds.iter().map(|&hold| part.held_by(hold)).sum();
            // With nothing released and nothing in the way, the input has ended and jobs are finishing.
            let is_winding_down = cause == Bottleneck::Dripfeed && part.released == 0.0;
            part.released < 0.95 * part.asked && held > part.seconds / 2.0 && !is_winding_down
        };
        (cause, Slice::sum(parts.iter().filter(is_held)))
    };
    let (cause, held) =
        causes.iter().map(held_back).max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
    // Limits let the flow go in spurts, which only the whole run averages out.
    let over =
        if matches!(cause, Bottleneck::Input | Bottleneck::Dripfeed) { &held } else { &whole };
    (held.seconds >= (whole.seconds / 10.0).max(0.1)).then(|| (cause, over.released / over.seconds))
}

fn bands(by_rate: &[&Slice]) -> Vec<Band> {
    let mut groups: Vec<Slice> = Vec::new();
    for group in divide(by_rate, 6) {
        match groups.last_mut() {
            Some(last)
                if group.rate() < 1.01 * last.rate()
                    || !(group.asked.is_finite() || group.played > 0.0) =>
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
