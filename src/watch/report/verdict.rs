//! The findings in words. Each sentence states something that was measured, or says "cannot tell".

use std::time::Duration;

use super::capacity::TOLERANCE;
use super::findings::{Bottleneck, Findings};
use crate::text;
use crate::watch::options::Options;

/// Less time than this, lost to stalls, is not worth a mention.
const NOTABLE_STALL_SECONDS: f64 = 0.1;

/// The verdict, and then how `--expect` came out.
pub fn paragraphs(options: &Options, findings: &Findings) -> Vec<String> {
    let speed = |rate| options.noun().speed(rate);
    let died = findings.reader_died_at_rate;
    // How fast a command can fail is of no interest.
    let is_told_by_failures =
        findings.failures_began_rate.is_some() && findings.bottleneck.is_none();
    let sentences = [
        died.map(|rate| format!("The reader died, or closed the pipe, at {}.", speed(rate))),
        failures(options, findings),
        (!is_told_by_failures).then(|| throughput(options, findings)),
    ];
    let verdict = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
    std::iter::once(verdict).chain(expectation(options, findings)).collect()
}

fn failures(options: &Options, findings: &Findings) -> Option<String> {
    let attempts: u64 = findings.by_rate.iter().map(|band| band.attempts).sum();
    match (findings.failures_began_rate, findings.failures()) {
        (Some(rate), _) => Some(format!("Failures began at {}.", options.noun().speed(rate))),
        (None, 0) => None,
        (None, failures) => Some(format!("{failures} of {attempts} runs failed.")),
    }
}

fn throughput(options: &Options, findings: &Findings) -> String {
    let who = if options.has_jobs { "command" } else { "reader" };
    if findings.took_nothing {
        return if options.has_jobs { "No job finished." } else { "The reader took nothing." }
            .into();
    }
    let held_to = |cause| {
        let rate = options.noun().speed(findings.bottleneck_rate.unwrap_or(0.0));
        format!("{cause} held the flow to {rate}; cannot tell how much more the {who} can take.")
    };
    match findings.bottleneck {
        Some(Bottleneck::Reader) => fell_behind(options, findings, "The reader fell behind"),
        Some(Bottleneck::JobSlots) => {
            fell_behind(options, findings, "The job slots were full")
                + " A larger -j may go faster."
        }
        Some(Bottleneck::Input) => held_to("The input"),
        Some(Bottleneck::Quota) => held_to("A quota"),
        Some(Bottleneck::Pause) => held_to("Pauses"),
        Some(Bottleneck::SharedBucket) => held_to("The shared bucket"),
        Some(Bottleneck::Dripfeed) => held_to("dripfeed's own top speed"),
        None if findings.peak_rate == 0.0 => {
            format!("Cannot tell what the {who} can take: the run was too short.")
        }
        None => {
            let pace = pace(options, findings.peak_rate, findings.peak_speed);
            let stalls = if findings.stalled_s >= NOTABLE_STALL_SECONDS {
                format!(", apart from {} lost to stalls", seconds(findings.stalled_s))
            } else {
                String::new()
            };
            if options.has_jobs {
                format!("The command got through {pace}{stalls}.")
            } else {
                format!("The reader kept up with {pace}{stalls}.")
            }
        }
    }
}

fn fell_behind(options: &Options, findings: &Findings, what: &str) -> String {
    let when =
        findings.fell_behind_at_s.map_or(String::new(), |at| format!(" after {}", seconds(at)));
    match findings.sustained_rate {
        Some(rate) => {
            format!(
                "{what}{when}, and from then on the flow was {}.",
                pace(options, rate, findings.sustained_speed)
            )
        }
        None => format!(
            "{what}{when}. Cannot tell what it sustains: it stalled for too much of the rest, so run for longer."
        ),
    }
}

fn expectation(options: &Options, findings: &Findings) -> Option<String> {
    let (expected, is_met) = options.expect.zip(findings.expectation_met)?;
    let speed = |rate| options.noun().speed(rate);
    let is_short = |rate: f64| rate < expected * (1.0 - TOLERANCE);
    let outcome = match (findings.asked_rate, findings.proven_rate()) {
        _ if is_met => "met".into(),
        _ if findings.reader_died_at_rate.is_some() => "not met, as the reader did not last".into(),
        (Some(asked), _) if is_short(asked) => {
            format!("not met, as the run never asked for more than {} for long", speed(asked))
        }
        (_, Some(rate)) if is_short(rate) => {
            format!("not met, as only {} was sustained", speed(rate))
        }
        (_, Some(_)) => "not met, as runs failed".into(),
        (_, None) => "not met, as no rate could be measured".into(),
    };
    Some(format!("Expected {}: {outcome}.", speed(expected)))
}

fn pace(options: &Options, rate: f64, replay_speed: Option<f64>) -> String {
    let rate = options.noun().speed(rate);
    match replay_speed {
        Some(speed) => format!("{}x ({rate})", text::number(speed)),
        None => rate,
    }
}

fn seconds(seconds: f64) -> String {
    text::span(Duration::from_secs_f64(seconds))
}
