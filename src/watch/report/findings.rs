//! What a run has shown, as numbers. They are the report's part of the last line of `--stats`.

use serde::Serialize;

use super::expectation;
use super::rule::{self, Lag, Windows};
use super::timeline::{Slice, divide};
use crate::counters::ReaderEnd;
use crate::units::Hold;
use crate::watch::options::Options;

/// Where more than this share of attempts fails, the failures are not put down to chance.
pub const MANY_FAILURES: f64 = 0.05;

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
    /// The highest rate that was kept up with through a window, or 0.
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
    pub fn new(options: &Options, slices: &[Slice], windows: &Windows) -> Findings {
        let mut findings = Findings { by_rate: bands(slices), ..Findings::default() };
        if windows.reader_end == ReaderEnd::Died {
            let last = slices.iter().rfind(|it| it.seconds > 0.0 && it.asked.is_finite());
            findings.reader_died_at_rate = Some(last.unwrap_or(&windows.whole).rate());
        }
        if windows.reader_end != ReaderEnd::Datagrams {
            findings.peak_rate = windows.peak_rate(windows.all.len()).unwrap_or(0.0);
            findings.peak_speed = peak_speed(slices, &windows.all);
            findings.stalled_s = windows.all.iter().map(rule::seconds_lost).sum();
            findings.failures_began_rate = failures_began(&windows.all);
        }
        if let Some(lag) = windows.lag() {
            findings.blame_downstream(options, &windows.all, lag);
        } else if let Some((cause, rate)) = other_bottleneck(options, windows) {
            (findings.bottleneck, findings.bottleneck_rate) = (Some(cause), Some(rate));
        }
        let is_met = |&expected| expectation::check(options, expected, windows, &findings).is_ok();
        findings.expectation_met =
            (!options.expect.is_empty()).then(|| options.expect.iter().all(is_met));
        findings
    }

    fn blame_downstream(&mut self, options: &Options, windows: &[Slice], lag: Lag) {
        let behind = &windows[lag.windows.clone()];
        let sum = Slice::sum(if behind.is_empty() { windows } else { behind });
        let (for_slots, for_reader) = (sum.held_by(&[Hold::Slot]), sum.held_by(&[Hold::Reader]));
        self.bottleneck = Some(match options.has_jobs {
            true if for_slots > for_reader => Bottleneck::JobSlots,
            true if for_reader == 0.0 => Bottleneck::Command,
            _ => Bottleneck::Reader,
        });
        (self.bottleneck_rate, self.sustained_rate) = (lag.rate, lag.rate);
        // The speed at which this part of the log comes at that rate.
        let speed = lag.rate.map(|rate| rate * sum.speed() / sum.rate());
        self.sustained_speed = speed.filter(|speed| speed.is_normal());
        self.fell_behind_at_s = Some(Slice::sum(&windows[..lag.windows.start]).seconds);
        self.stalled_s =
            (self.stalled_s - behind.iter().map(rule::seconds_lost).sum::<f64>()).abs();
    }
}

/// Any speed is easy to keep in a lull, so the highest is marked down by all the time that was lost.
fn peak_speed(slices: &[Slice], windows: &[Slice]) -> Option<f64> {
    let running = Slice::sum(slices.iter().skip_while(|slice| slice.first_checkpoint.is_none()));
    let asked = windows.iter().map(Slice::speed).reduce(f64::max)?;
    let kept = running.played / running.asked_play;
    (kept > 0.0).then_some(if kept < 1.0 - rule::TOLERANCE { asked * kept } else { asked })
}

/// The rate above which every window had many failures, if a slower one did not.
fn failures_began(windows: &[Slice]) -> Option<f64> {
    let mut by_rate: Vec<&Slice> = windows.iter().filter(|window| window.attempts > 0).collect();
    by_rate.sort_by(|one, other| one.rate().total_cmp(&other.rate()));
    let last_sound = by_rate.iter().rposition(|it| it.failure_share() <= MANY_FAILURES)?;
    let (sound, failing) = (by_rate[last_sound], by_rate.get(last_sound + 1)?);
    // A server that refuses only its excess shows its limit by what it accepts once it is over it.
    let accepted = |window: &&Slice| window.rate() * (1.0 - window.failure_share());
    let limit = by_rate[last_sound + 1..].iter().take(2).map(accepted).fold(0.0, f64::max);
    let has_collapsed = limit < (1.0 - MANY_FAILURES) * accepted(&sound);
    let is_ramp = failing.rate() > (1.0 + rule::TOLERANCE) * by_rate[0].rate();
    let half_step = (failing.rate() - sound.rate()) / 2.0;
    let (bottom, top) = (failing.rate() - half_step, failing.rate() + half_step);
    is_ramp.then_some(if has_collapsed { bottom } else { limit.min(top) })
}

/// What else the flow most often waited for while it was short of the asked rate, and its rate.
fn other_bottleneck(options: &Options, windows: &Windows) -> Option<(Bottleneck, f64)> {
    let shared: &[Hold] = &[Hold::Rate, Hold::Lease, Hold::Store];
    let causes: [(Bottleneck, &[Hold]); 5] = [
        (Bottleneck::Dripfeed, &[Hold::Nothing]),
        (Bottleneck::Input, &[Hold::Input]),
        (Bottleneck::Quota, &[Hold::Quota]),
        (Bottleneck::Pause, &[Hold::Pause]),
        (Bottleneck::SharedBucket, if options.is_shared { shared } else { &[] }),
    ];
    // On a shared bucket, the chance gaps of --spacing poisson would pass for others' turns.
    let chance = |released: f64| if options.is_shared { 3.0 * released.sqrt() } else { 0.0 };
    let is_short = |it: &&Slice| it.released < 0.95 * it.asked - chance(it.released);
    let whole = Some(&windows.whole).filter(is_short)?;
    // Windows after the last release are only jobs that are finishing.
    let flowing = windows
        .all
        .iter()
        .rposition(|it| it.released > 0.0 || it.held_by(&[Hold::Nothing]) == 0.0)?;
    let short = Slice::sum(windows.all[..=flowing].iter().filter(is_short));
    let held = causes.map(|(cause, holds)| (cause, short.held_by(holds)));
    let (cause, seconds) = held.into_iter().max_by(|one, other| one.1.total_cmp(&other.1))?;
    // Limits let the flow go in spurts, which only the whole run averages out.
    let over =
        if matches!(cause, Bottleneck::Input | Bottleneck::Dripfeed) { &short } else { whole };
    (seconds > short.seconds / 3.0).then(|| (cause, over.released / over.seconds))
}

/// Up to six bands of rate. A steady run has one.
fn bands(slices: &[Slice]) -> Vec<Band> {
    let mut sixths = divide(slices, 6);
    sixths.sort_by(|one, other| one.rate().total_cmp(&other.rate()));
    let is_unlimited = |sixth: &Slice| !sixth.asked.is_finite() && sixth.played == 0.0;
    let alike = sixths.chunk_by(|one, next| next.rate() < 1.01 * one.rate() || is_unlimited(next));
    let band = |sum: Slice| {
        let [p50_s, p95_s, p99_s] = [50, 95, 99].map(|it| Some(sum.latency(it)?.as_secs_f64()));
        let (rate, attempts, failures) = (sum.rate(), sum.attempts, sum.failures);
        Some(Band { rate, attempts, failures, p50_s: p50_s?, p95_s: p95_s?, p99_s: p99_s? })
    };
    alike.map(Slice::sum).filter_map(band).collect()
}
