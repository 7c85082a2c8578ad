//! The findings in words. Each sentence states something that was measured, or says "cannot tell".

use std::time::Duration;

use super::expectation::Shortfall;
use super::findings::{Bottleneck, Findings, NOTABLE_STALL_SECONDS};
use crate::text;
use crate::watch::options::{Expected, Options};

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
        Some(Bottleneck::Command) => fell_behind(options, findings, "The command fell behind"),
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
            let span = if findings.stayed_behind { "from then on" } else { "while it was behind" };
            format!(
                "{what}{when}, and {span} the flow was {}.",
                pace(options, rate, findings.sustained_speed)
            )
        }
        None => format!(
            "{what}{when}. Cannot tell what it sustains: it stalled for too much of the rest, so run for longer, or with a smaller --backlog."
        ),
    }
}

fn expectation(options: &Options, findings: &Findings) -> Option<String> {
    let expected = options.expect?;
    let (Expected::Rate(wanted) | Expected::Speed(wanted)) = expected;
    let (figure, asker): (&dyn Fn(f64) -> String, _) = match expected {
        Expected::Speed(_) => (&|speed| format!("{}x", text::number(speed)), "run"),
        Expected::Rate(_) => {
            let asker = if findings.peak_speed.is_some() { "log" } else { "run" };
            (&|rate| options.noun().speed(rate), asker)
        }
    };
    let reason = |shortfall| match shortfall {
        Shortfall::ReaderDied => "the reader did not last".into(),
        Shortfall::NeverAsked(most) => {
            format!("the {asker} never asked for more than {} for long", figure(most))
        }
        Shortfall::HeldTo(most) => format!("the flow was held to {}", figure(most)),
        Shortfall::Sustained(most) => format!("only {} was sustained", figure(most)),
        Shortfall::Unmeasured => "no rate could be measured".into(),
        Shortfall::Failures => "runs failed".into(),
        Shortfall::Drops => "records were dropped".into(),
    };
    let outcome =
        findings.shortfall.map_or("met".into(), |it| format!("not met, as {}", reason(it)));
    Some(format!("Expected {}: {outcome}.", figure(wanted)))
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
