//! The oracle's promises on `--while`.

use std::time::Duration;

use super::case::*;
use super::fates::may_be_refused;
use super::oracle::{Verdict, clock, is_free, require};
use super::play::{CheckRun, Seen};
use crate::simulation::{SECOND, millis};
use crate::units::Time;

/// "One that takes over 10 s is ended, and counts as failed."
const LONGEST: Duration = Duration::from_secs(10);

impl CheckRun {
    fn end(&self) -> Time {
        self.at + self.length.min(LONGEST)
    }

    fn has_passed(&self) -> bool {
        self.passes && self.length <= LONGEST
    }
}

/// "A check runs before the first record, and again a second after each run ends."
pub fn keeps_checking(case: &Case, runs: &[Seen]) -> Verdict {
    // Both the end of one and the time for the next can be noticed late.
    let delay = millis(2 * case.lateness);
    runs.iter().try_for_each(|run| {
        run.checks.iter().enumerate().try_for_each(|(index, check)| {
            let due = check.end() + SECOND;
            let next = run.checks.get(index + 1).map(|next| next.at);
            let is_on_time = match next {
                Some(next) => (due..=due + delay).contains(&next),
                None => run.sent.last().is_none_or(|sent| sent.at <= due + delay),
            };
            require(is_on_time, || {
                format!("a check is due at {}, and starts at {:?}", clock(due), next.map(clock))
            })
        })
    })
}

/// Judges either the sends that match `--pass`, or the others.
pub fn holds(case: &Case, runs: &[Seen], of_free: bool) -> Verdict {
    if case.check.is_none() {
        return Ok(());
    }
    let input = case.records();
    runs.iter().try_for_each(|run| {
        run.sent.iter().filter(|sent| is_free(case, &input, sent) == of_free).try_for_each(|sent| {
            // A pass counts from its end, and a failure once it must have been noticed.
            let last = run.checks.iter().rfind(|check| match check.has_passed() {
                true => check.end() <= sent.at,
                false => check.end() + millis(case.lateness) < sent.at,
            });
            require(last.is_some_and(CheckRun::has_passed), || {
                format!("{:?} goes at {}", sent.text, clock(sent.at))
            })
        })
    })
}

/// A pause drops records under `--drop`, but a check that has not yet answered is no pause.
pub fn spares_first_record(case: &Case, runs: &[Seen]) -> Verdict {
    if !case.drops_at_once() || case.may_pause() || case.sharing.is_some() {
        return Ok(());
    }
    runs.iter().filter(|run| !run.checks.is_empty()).try_for_each(|run| {
        let Some(first) = case.records().into_iter().next() else { return Ok(()) };
        let has_reason =
            !run.checks.iter().all(CheckRun::has_passed) || may_be_refused(case, &first);
        require(has_reason || !run.dropped.contains(&first.text), || {
            "every check passes, and the first record is dropped".into()
        })
    })
}
