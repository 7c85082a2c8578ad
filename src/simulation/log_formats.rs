//! Logs as many programs write them. Each replays at its true times, or is refused with advice
//! that makes it do so.

mod writing;

use std::time::Duration;

use regex::Regex;

use self::writing::{Format, Log, Moments, formats};
use super::harness::Simulation;
use super::support::task;
use crate::exit::Exit;

/// Five minutes before the end of a month, on a day that cannot be taken for a month.
const MONTH_END: &str = "2026-05-31T23:55:00Z";
/// Its day and month could be swapped.
const EARLY_IN_MARCH: &str = "2026-03-04T23:55:00Z";
/// About ten minutes' worth.
const EVENTS: usize = 60;

const STRAY_DATES: [&str; 9] = [
    "2031-07-01T08:16:53Z",
    "2026-06-01 00:20:40.123",
    "Fri Jul 01 08:16:53 2005",
    "Mon, 05 Jan 2026 08:00:00 GMT",
    "[01/Jul/2031:08:16:53 +0000]",
    "Jul  1 08:16:53",
    "03/04/2031 08:16:53",
    "08:16:53",
    "1940000000.250",
];

enum Outcome {
    OnTime,
    /// Nothing was sent, and this was said.
    Refused(String),
    Wrong(String),
}

fn replay(format: &Format, log: &Log, advice: &str) -> Outcome {
    let command_line = format!("1x {} {advice}", format.options);
    if let Err(error) = task(&command_line) {
        return Outcome::Wrong(format!("is a usage error: {error}"));
    }
    let run = Simulation::new(&command_line).input(0, log.text.clone()).run();
    let (said, sent) = (run.stderr.text(), run.sent());
    if run.exit != Some(Exit::Done) {
        let header_lines = usize::from(format.options == "--csv");
        return match sent.len() <= header_lines {
            true => Outcome::Refused(said),
            false => Outcome::Wrong(format!("failed after {} lines: {said}", sent.len())),
        };
    }
    if run.output() != log.text {
        return Outcome::Wrong("changed the log".into());
    }
    let tolerance = format.tolerance();
    let times = sent.iter().map(|(at, line)| (Duration::from_nanos(at.0), line));
    match times.zip(&log.true_times).find(|((at, _), due)| at.abs_diff(**due) > tolerance) {
        Some(((at, line), due)) => {
            Outcome::Wrong(format!("sent {line:?} at {at:?}, not {due:?}, and said {said:?}"))
        }
        None => Outcome::OnTime,
    }
}

/// The options that each line of a refusal offers, as a user would paste them.
fn advice_in(refusal: &str) -> Vec<String> {
    let option = r#"--csv|--time(-format)? ('[^']*'|"[^"]*"|(field|json|regex):[^\s,;`]+)"#;
    let option = Regex::new(option).unwrap();
    let offer = |line| option.find_iter(line).map(|it| it.as_str()).collect::<Vec<_>>().join(" ");
    refusal.lines().map(offer).filter(|offer| !offer.is_empty()).collect()
}

/// Where a refusal offers a choice, the user knows which is right; but none may be refused in turn.
fn fault(format: &Format, log: &Log) -> Option<String> {
    let refusal = match replay(format, log, "") {
        Outcome::OnTime => return None,
        Outcome::Wrong(how) => return Some(how),
        Outcome::Refused(refusal) => refusal,
    };
    if !format.may_be_refused {
        return Some(format!("should need no option: {refusal}"));
    }
    let (mut is_cured, mut failures) = (false, String::new());
    for advice in advice_in(&refusal) {
        match replay(format, log, &advice) {
            Outcome::OnTime => is_cured = true,
            Outcome::Wrong(how) => failures += &format!("`{advice}` {how}\n"),
            Outcome::Refused(again) => return Some(format!("`{advice}` is refused too: {again}")),
        }
    }
    (!is_cured).then(|| format!("has no advice that works: {refusal}{failures}"))
}

#[track_caller]
fn check_each(formats: impl Iterator<Item = Format>, check: impl Fn(&Format) -> Option<String>) {
    let named = |format| Some((check(&format)?, format.name));
    let faults: Vec<String> =
        formats.filter_map(named).map(|(how, name)| format!("* {name}: {}", how.trim())).collect();
    assert!(faults.is_empty(), "{} formats:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn every_format_keeps_its_times_across_midnight() {
    assert!(formats().filter(|format| !format.may_be_refused).count() >= 40);
    let logs = [MONTH_END, EARLY_IN_MARCH].map(|start| Moments::from(start, EVENTS));
    check_each(formats(), |format| logs.iter().find_map(|at| fault(format, &format.log(at, None))));
}

/// Were only the time of day read, this gap would shrink to five hours.
#[test]
fn a_gap_of_days_is_kept_where_the_stamp_has_a_date() {
    let moments = Moments::from("2026-05-15T09:00:00Z", EVENTS).with_gap_halfway(53);
    let dated = formats().filter(|format| format.has_date);
    check_each(dated, |format| fault(format, &format.log(&moments, None)));
}

/// Puts each stray date at the start and at the end of each of these events' messages, in turn.
fn check_stray_dates(events: usize, places: &[usize]) {
    let moments = Moments::from(MONTH_END, events);
    let messages = STRAY_DATES.map(|date| [format!("{date} is due"), format!("last seen {date}")]);
    check_each(formats().filter(Format::has_message), |format| {
        let clean = replay(format, &format.log(&moments, None), "");
        let fault_with = |place, message: &String| {
            let log = format.log(&moments, Some((place, message)));
            let how = match (&clean, replay(format, &log, "")) {
                (_, Outcome::OnTime) => None,
                (Outcome::OnTime, Outcome::Refused(said)) => Some(format!("is refused: {said}")),
                _ => fault(format, &log),
            };
            Some(format!("with {message:?} in event {place} of {events}, {}", how?))
        };
        let mut messages = messages.as_flattened().iter();
        messages.find_map(|message| places.iter().find_map(|&place| fault_with(place, message)))
    });
}

#[test]
fn one_stray_date_changes_nothing() {
    check_stray_dates(EVENTS, &[0, 1, EVENTS / 2, EVENTS - 1]);
}

#[test]
fn one_stray_date_changes_nothing_in_a_short_log() {
    check_stray_dates(3, &[0, 1, 2]);
}
