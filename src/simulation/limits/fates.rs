//! The oracle's promises on what becomes of each record: it is sent, dropped, or refused.

use std::collections::BTreeMap;

use super::case::*;
use super::oracle::{Verdict, clock, require};
use super::play::Seen;
use super::timeline::{Scope, stretch_at};
use crate::exit::Exit;
use crate::units::Time;

/// In seconds.
const DAY: f64 = 86_400.0;

pub fn ends(case: &Case, runs: &[Seen]) -> Verdict {
    runs.iter().try_for_each(|run| {
        let last = run.sent.last().map_or(Time::START, |sent| sent.at);
        let expected = match ending_record(case, run) {
            Some(_) => Exit::Error,
            None if run.failed.is_empty() => Exit::Done,
            None => Exit::JobFailed,
        };
        match run.exit {
            None => {
                Err(format!("it is stuck after {} sends, since {}", run.sent.len(), clock(last)))
            }
            Some(exit) => require(exit == expected, || format!("it ends with {exit:?}")),
        }
    })
}

/// An error ends a stream, but not before all that came ahead of the bad record has gone.
pub fn loses_nothing(case: &Case, runs: &[Seen]) -> Verdict {
    let input = case.records();
    runs.iter().try_for_each(|run| {
        require(case.drop.is_some() || run.dropped.is_empty(), || "it drops unasked".into())?;
        if let Some(number) = numbers(&run.dropped).find(|&number| input[number].is_free) {
            return Err(format!("line {number} matches --pass, and is dropped"));
        }
        let (output, refused) = (first_tries(run), never_tried(run));
        let mut all: Vec<_> = [&output, &run.dropped, &refused]
            .iter()
            .flat_map(|it| it.split_inclusive('\n'))
            .collect();
        all.sort_by_key(|line| Record::number_in(line));
        let due = &input[..ending_record(case, run).unwrap_or(input.len())];
        // A record that has waited for its key may have been overtaken before it is refused.
        if let Some(ending) = input.get(due.len()).filter(|it| !can_never_go(case, it)) {
            let has_overtaken =
                |number: usize| number > due.len() && input[number].key != ending.key;
            all.retain(|line| !Record::number_in(line).is_some_and(has_overtaken));
        }
        require(all.iter().eq(due.iter().map(|record| &record.text)), || {
            format!("{} lines are accounted for, and differ from the {} due", all.len(), due.len())
        })?;
        let mut latest = BTreeMap::new();
        numbers(&output).try_for_each(|number| {
            let before = latest.insert(input[number].key, number);
            require(before < Some(number), || format!("line {number} is out of order"))
        })
    })
}

pub fn refuses(case: &Case, runs: &[Seen]) -> Verdict {
    if !case.has_costs() {
        return Ok(());
    }
    let input = case.records();
    let mut timelines = BTreeMap::new();
    // A job that was accepted is retried even if the rate has fallen since.
    let first_tries = runs.iter().flat_map(|run| &run.sent).filter(|sent| !sent.is_retry);
    for (at, number) in first_tries.flat_map(|sent| sent.numbers().map(|it| (sent.at, it))) {
        let record = &input[number];
        let timeline = timelines
            .entry(record.key)
            .or_insert_with(|| case.timeline(Scope::Process(record.key)));
        let a_day = timeline[stretch_at(timeline, at)].per_second * DAY;
        // What goes in a pause breaks another promise.
        let is_absurd = (a_day > 0.0 && record.cost().of(case.unit) as f64 > a_day)
            || case.total.is_some_and(|total| outlasts_a_day(record, total));
        require(!is_absurd && !can_never_go(case, record), || {
            format!("{:?} goes at {}", record.text, clock(at))
        })?;
    }
    Ok(())
}

/// A job is in `--failed` if its last attempt failed, and else only if its cost was refused.
pub fn fails_for_a_reason(case: &Case, runs: &[Seen]) -> Verdict {
    let Some(jobs) = case.jobs else { return Ok(()) };
    let input = case.records();
    runs.iter().try_for_each(|run| {
        let refused = never_tried(run);
        if let Some(number) = numbers(&refused).find(|&it| !may_be_refused(case, &input[it])) {
            return Err(format!("{:?} is never tried", input[number].text));
        }
        let failed: Vec<_> = numbers(&run.failed).collect();
        run.sent.iter().try_for_each(|job| {
            let expected = usize::from(Jobs::failures(job.first_number()) > jobs.retries);
            job.numbers().try_for_each(|number| {
                let times = failed.iter().filter(|&&it| it == number).count();
                require(times == expected, || format!("line {number} has failed {times} times"))
            })
        })
    })
}

pub fn retries(case: &Case, runs: &[Seen]) -> Verdict {
    let Some(jobs) = case.jobs else { return Ok(()) };
    runs.iter().try_for_each(|run| {
        run.sent.iter().try_for_each(|job| {
            let attempts = run.sent.iter().filter(|sent| sent.text == job.text).count() as u32;
            let expected = 1 + Jobs::failures(job.first_number()).min(jobs.retries);
            require(attempts == expected, || format!("{:?} is tried {attempts} times", job.text))
        })
    })
}

/// The record whose cost ended a stream that may not drop it.
fn ending_record(case: &Case, run: &Seen) -> Option<usize> {
    if case.jobs.is_some() || case.drop.is_some() || !case.has_costs() {
        return None;
    }
    let sent: Vec<_> = numbers(&first_tries(run)).collect();
    let mut input = case.records().into_iter().enumerate();
    let found = input.find(|(number, it)| may_be_refused(case, it) && !sent.contains(number));
    found.map(|(number, _)| number)
}

/// Whether a rate is too slow for a record depends on which is in force when it is judged.
pub fn may_be_refused(case: &Case, record: &Record) -> bool {
    can_never_go(case, record)
        || case.rates_for(record.key).into_iter().any(|rate| outlasts_a_day(record, rate))
}

fn can_never_go(case: &Case, record: &Record) -> bool {
    let outgrows = |quota: &Quota| record.cost().of(quota.unit()) > quota.amount();
    (record.tokens.is_none() && !record.is_free) || case.quotas_for(record.key).iter().any(outgrows)
}

fn outlasts_a_day(record: &Record, rate: Rate) -> bool {
    record.cost().of(rate.unit) as f64 > Limit::Rate(rate).per_second() * DAY
}

fn first_tries(run: &Seen) -> String {
    run.sent.iter().filter(|sent| !sent.is_retry).map(|sent| &*sent.text).collect()
}

/// The lines in `--failed` for which no job was started.
fn never_tried(run: &Seen) -> String {
    let tried = first_tries(run);
    run.failed.split_inclusive('\n').filter(|line| !tried.contains(line)).collect()
}

fn numbers(text: &str) -> impl Iterator<Item = usize> {
    text.lines().filter_map(Record::number_in)
}
