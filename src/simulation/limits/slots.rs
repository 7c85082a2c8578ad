//! The oracle's promises on how many jobs run at a time.

use std::ops::Range;

use super::case::*;
use super::oracle::{Verdict, clock, require};
use super::play::Seen;
use crate::simulation::{millis, ms};
use crate::units::Time;

/// When each slot of `-j` was held, and each of `--jobs-per-key`.
struct Held {
    attempts: Vec<(Key, Range<Time>)>,
    /// From a job's first start until its last attempt ends.
    jobs: Vec<(Key, Range<Time>)>,
}

impl Held {
    fn of(input: &[Record], jobs: Jobs, run: &Seen) -> Held {
        let attempts = run
            .sent
            .iter()
            .map(|sent| (input[sent.first_number()].key, sent.at..sent.at + millis(jobs.length)));
        let whole = run.sent.iter().filter(|sent| !sent.is_retry).map(|first| {
            let last = run.sent.iter().rfind(|sent| sent.text == first.text).unwrap();
            (input[first.first_number()].key, first.at..last.at + millis(jobs.length))
        });
        Held { attempts: attempts.collect(), jobs: whole.collect() }
    }

    fn running(&self, at: Time) -> u64 {
        self.attempts.iter().filter(|(_, span)| span.contains(&at)).count() as u64
    }

    fn open(&self, key: Key, at: Time) -> u64 {
        self.jobs.iter().filter(|(own, span)| span.contains(&at) && *own == key).count() as u64
    }
}

pub fn keeps_slots(case: &Case, runs: &[Seen]) -> Verdict {
    let Some(jobs) = case.jobs else { return Ok(()) };
    let input = case.records();
    runs.iter().try_for_each(|run| {
        let held = Held::of(&input, jobs, run);
        run.sent.iter().try_for_each(|sent| {
            let (key, at) = (input[sent.first_number()].key, sent.at);
            let (running, open) = (held.running(at), held.open(key, at));
            require(sent.numbers().all(|number| input[number].key == key), || {
                format!("{:?} mixes keys", sent.text)
            })?;
            require(running <= jobs.slots, || format!("{running} run at {}", clock(at)))?;
            require(case.jobs_for(key).is_none_or(|most| open <= most), || {
                format!("{open} jobs of {key:?} are unfinished at {}", clock(at))
            })
        })
    })
}

/// "The rest hold no slot." This is judged for each key that has no other limit to wait for.
pub fn uses_slots(case: &Case, runs: &[Seen]) -> Verdict {
    let Some(jobs) = case.jobs else { return Ok(()) };
    let is_held_otherwise = case.is_replay()
        || case.total.is_some()
        || case.sharing.is_some()
        || case.check.is_some()
        || case.queue.is_some()
        || case.may_pause();
    if is_held_otherwise || case.lateness > 0 {
        return Ok(());
    }
    let input = case.records();
    runs.iter().try_for_each(|run| {
        let held = Held::of(&input, jobs, run);
        run.sent.iter().filter(|sent| !sent.is_retry).try_for_each(|sent| {
            let Record { key, at: arrival, ref text, .. } = input[sent.first_number()];
            if !(case.rates_for(key).is_empty() && case.quotas_for(key).is_empty()) {
                return Ok(());
            }
            let chances = held.attempts.iter().map(|(_, span)| span.end).chain([ms(arrival)]);
            chances.filter(|at| (ms(arrival)..sent.at).contains(at)).try_for_each(|at| {
                let is_key_full = case.jobs_for(key).is_some_and(|most| held.open(key, at) >= most);
                // "The last free slot is kept for a key with nothing running."
                let is_running =
                    |(own, span): &(Key, Range<Time>)| *own == key && span.contains(&at);
                let kept = u64::from(case.has_keys && held.attempts.iter().any(is_running));
                require(is_key_full || held.running(at) + kept >= jobs.slots, || {
                    format!(
                        "{text:?} could start at {}, and waits until {}",
                        clock(at),
                        clock(sent.at)
                    )
                })
            })
        })
    })
}
