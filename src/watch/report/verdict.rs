//! The findings in words. Each sentence states something that was measured, or says "cannot tell".

use std::time::Duration;

use super::expectation;
use super::findings::{Bottleneck, Findings, MANY_FAILURES};
use super::rule::Windows;
use crate::counters::ReaderEnd;
use crate::text;
use crate::watch::options::Options;

/// Less time than this, lost to stalls, is not worth a mention.
const NOTABLE_STALL_SECONDS: f64 = 0.1;

/// The verdict, and then how each `--expect` came out.
pub fn paragraphs(options: &Options, windows: &Windows, found: &Findings) -> Vec<String> {
    let (whole, speed) = (&windows.whole, |rate| options.noun().speed(rate));
    let failed = (whole.failures > 0).then(|| {
        let share = expectation::percent(whole.failure_share());
        format!("{} of {} runs failed ({share}).", whole.failures, whole.attempts)
    });
    let began = found.failures_began_rate.map(|it| format!("Failures began at {}.", speed(it)));
    // How fast a command can fail is of no interest.
    let is_failing = began.is_some() || whole.failure_share() > MANY_FAILURES;
    let needs_slots = found.bottleneck == Some(Bottleneck::JobSlots) && !is_failing;
    let more_slots = if options.has_workers { "More --workers" } else { "A larger -j" };
    let sentences = [
        began.or(failed),
        (!is_failing || found.bottleneck.is_some()).then(|| throughput(options, windows, found)),
        needs_slots.then(|| format!("{more_slots} may go faster.")),
        ending(options, windows, found),
    ];
    let outcomes = options.expect.iter().map(|&expected| {
        let outcome = match expectation::check(options, expected, windows, found) {
            Ok(()) => "met".into(),
            Err(reason) => format!("not met, as {reason}"),
        };
        format!("Expected {}: {outcome}.", expectation::describe(options, expected))
    });
    let verdict = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
    std::iter::once(verdict).chain(outcomes).collect()
}

fn throughput(options: &Options, windows: &Windows, found: &Findings) -> String {
    let who = if options.has_jobs { "command" } else { "reader" };
    let pace = |rate, replay_speed: Option<f64>| match replay_speed {
        Some(speed) => format!("{}x ({})", text::number(speed), options.noun().speed(rate)),
        None => options.noun().speed(rate),
    };
    let behind = |what: &str| {
        let at = found.fell_behind_at_s.filter(|&at| at > 0.0 && at < 0.99 * windows.whole.seconds);
        let when = at.map_or(String::new(), |at| format!(" after {}", seconds(at)));
        match found.sustained_rate.map(|rate| pace(rate, found.sustained_speed)) {
            Some(pace) => format!("{what}{when}, and the flow was {pace}."),
            None => format!("{what}{when}. Cannot tell what it sustains."),
        }
    };
    let held_to = |cause: &str| {
        let rate = options.noun().speed(found.bottleneck_rate.unwrap_or(0.0));
        format!("{cause} held the flow to {rate}; cannot tell how much more the {who} can take.")
    };
    let took_nothing =
        !windows.all.is_empty() && windows.whole.waits.is_none() && windows.whole.released > 0.0;
    match found.bottleneck {
        _ if windows.reader_end == ReaderEnd::Datagrams => {
            "Cannot tell what the reader can take: nothing shows whether datagrams are read.".into()
        }
        _ if took_nothing && options.has_jobs => "No job finished.".into(),
        _ if took_nothing => "The reader took nothing.".into(),
        Some(Bottleneck::Reader) => behind("The reader fell behind"),
        Some(Bottleneck::JobSlots) => behind("The job slots were full"),
        Some(Bottleneck::Command) => behind("The command fell behind"),
        Some(Bottleneck::Input) => held_to("The input"),
        Some(Bottleneck::Quota) => held_to("A quota"),
        Some(Bottleneck::Pause) => held_to("Pauses"),
        Some(Bottleneck::SharedBucket) => held_to("The shared bucket"),
        Some(Bottleneck::Dripfeed) => held_to("dripfeed's own top speed"),
        None if found.peak_rate == 0.0 => {
            format!("Cannot tell what the {who} can take: the run was too short.")
        }
        None => {
            let did = if options.has_jobs { "got through" } else { "kept up with" };
            let stalls = match found.stalled_s >= NOTABLE_STALL_SECONDS {
                true => format!(", apart from {} lost to stalls", seconds(found.stalled_s)),
                false => String::new(),
            };
            format!("The {who} {did} {}{stalls}.", pace(found.peak_rate, found.peak_speed))
        }
    }
}

fn ending(options: &Options, windows: &Windows, found: &Findings) -> Option<String> {
    let overtime = text::span(windows.overtime);
    Some(match windows.reader_end {
        ReaderEnd::Died => {
            let rate = options.noun().speed(found.reader_died_at_rate?);
            format!("The reader died, or closed the pipe, at {rate}.")
        }
        _ if windows.all.is_empty() => return None,
        ReaderEnd::Working => {
            format!(
                "It had not finished and closed its input {overtime} after the run. If it is slow, \
                 give a smaller --backlog; if it is done, its parent must close the pipe too."
            )
        }
        ReaderEnd::Hidden => {
            "dripfeed cannot see this reader leave, so work left in its buffers is not counted."
                .into()
        }
        _ if windows.is_finished_late() => format!("It finished {overtime} after the run."),
        _ => return None,
    })
}

fn seconds(seconds: f64) -> String {
    text::span(Duration::from_secs_f64(seconds))
}
