//! What `--expect` decides. It goes by the figures of the verdict, and passes nothing unmeasured.

use anyhow::{Context, Result, ensure};

use super::findings::Findings;
use super::rule::{TOLERANCE, Windows};
use super::timeline::Slice;
use crate::counters::ReaderEnd;
use crate::text;
use crate::watch::options::{Expected, Options};

/// The error says why `expected` was not met.
pub fn check(
    options: &Options,
    expected: Expected,
    windows: &Windows,
    found: &Findings,
) -> Result<()> {
    ensure!(windows.reader_end != ReaderEnd::Died, "the reader did not last");
    ensure!(windows.reader_end != ReaderEnd::Working, "the reader did not finish");
    ensure!(windows.reader_end != ReaderEnd::Datagrams, "no rate could be measured");
    let whole = &windows.whole;
    match expected {
        Expected::Rate(_) | Expected::Speed(_) => check_pace(options, expected, windows, found)?,
        Expected::Latency { percentile, most } => {
            let latency = whole.latency(percentile).context("no job finished")?;
            ensure!(latency <= most, "it was {}", text::span(latency));
        }
        Expected::Failures(most) => {
            ensure!(whole.attempts > 0, "no job finished");
            ensure!(whole.failure_share() <= most, "{} failed", percent(whole.failure_share()));
        }
    }
    let is_excused = |&expected| are_failures_higher_up(expected, windows);
    let may_fail = options.allows_failures() || options.expect.iter().any(is_excused);
    ensure!(whole.failures == 0 || may_fail, "runs failed");
    Ok(())
}

pub fn describe(options: &Options, expected: Expected) -> String {
    match expected {
        Expected::Rate(rate) => options.noun().speed(rate),
        Expected::Speed(speed) => format!("{}x", text::number(speed)),
        Expected::Latency { percentile, most } => format!("p{percentile}={}", text::span(most)),
        Expected::Failures(most) => format!("failures={}", percent(most)),
    }
}

pub fn percent(share: f64) -> String {
    format!("{}%", text::number(100.0 * share))
}

fn check_pace(
    options: &Options,
    expected: Expected,
    windows: &Windows,
    found: &Findings,
) -> Result<()> {
    let is_behind = found.fell_behind_at_s.is_some();
    let (wanted, figure) = match expected {
        Expected::Speed(speed) => {
            // Drops keep a replay at its speed whatever the downstream does.
            ensure!(windows.whole.dropped == 0.0, "records were dropped");
            (speed, if is_behind { found.sustained_speed } else { found.peak_speed })
        }
        Expected::Rate(rate) => {
            let peak = Some(found.peak_rate).filter(|&peak| peak > 0.0 && !is_behind);
            (rate, found.bottleneck_rate.or(peak))
        }
        _ => return Ok(()),
    };
    let figure = figure.context("no rate could be measured")?;
    let is_speed = matches!(expected, Expected::Speed(_));
    let kind = if is_speed { Expected::Speed } else { Expected::Rate };
    let asked = if is_speed { Slice::speed } else { Slice::rate };
    let most_asked = windows.all.iter().map(asked).fold(0.0, f64::max);
    let is_enough = |figure: f64| figure >= wanted * (1.0 - TOLERANCE);
    let [shown, shown_most] = [figure, most_asked].map(|it| describe(options, kind(it)));
    ensure!(
        is_enough(figure) || is_behind || found.bottleneck.is_none(),
        "the flow was held to {shown}"
    );
    ensure!(
        is_enough(most_asked) || is_behind,
        "the run never asked for more than {shown_most} for long"
    );
    ensure!(is_enough(figure), "only {shown} was sustained");
    Ok(())
}

/// Whether jobs failed only higher up a ramp than where `expected` had been kept up with.
fn are_failures_higher_up(expected: Expected, windows: &Windows) -> bool {
    let failing = windows.all.iter().filter(|window| window.failures > 0);
    let lowest = failing.map(|window| window.top).fold(f64::INFINITY, f64::min);
    let below = windows.all.iter().take_while(|it| it.top * (1.0 + TOLERANCE) < lowest).count();
    let speeds = windows.all[..below].iter().map(|window| window.played / window.seconds);
    match expected {
        Expected::Rate(rate) => windows.peak_rate(below) >= Some(rate * (1.0 - TOLERANCE)),
        Expected::Speed(speed) => speeds.reduce(f64::max) >= Some(speed * (1.0 - TOLERANCE)),
        _ => false,
    }
}
