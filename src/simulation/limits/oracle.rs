//! What the manual promises, checked against what was sent. It uses none of the product's
//! arithmetic, and tries every window one by one.

use std::collections::BTreeMap;

use super::case::*;
use super::play::{Seen, Sent};
use super::timeline::{Scope, Stretch, stretch_at};
use super::{checks, fates, slots};
use crate::simulation::{millis, ms};
use crate::units::{Cost, Time, Unit};

/// The lateness that is made up, in seconds.
const CATCH_UP: f64 = 0.020;
/// How much of the rate may lie unread, in seconds.
const USUAL_BACKLOG: f64 = 0.25;
/// Sums of floating-point numbers may fall just short of a whole one.
const ROUNDING: f64 = 1e-6;

pub struct Breach {
    pub promise: &'static str,
    pub detail: String,
}

pub type Verdict = Result<(), String>;
type Promise = fn(&Case, &[Seen]) -> Verdict;
type Flow = Vec<(Time, Cost)>;

const PROMISES: &[(&str, Promise)] = &[
    ("the run ends", fates::ends),
    ("no record is lost or changed", fates::loses_nothing),
    ("a cost that cannot be paid is refused", fates::refuses),
    ("a job fails only for a reason", fates::fails_for_a_reason),
    ("a job is retried as often as asked", fates::retries),
    ("no more jobs run than -j and --jobs-per-key allow", slots::keeps_slots),
    ("a job waits only for a slot or for its own key", slots::uses_slots),
    ("a check runs a second after the last", checks::keeps_checking),
    ("nothing is sent unless the last check passed", |case, runs| checks::holds(case, runs, false)),
    ("waiting for the first check drops nothing", checks::spares_first_record),
    ("a pause sends nothing", |case, runs| pauses(case, runs, false)),
    ("no window holds more than the rate allows", keeps_rate),
    ("no window holds more than --total allows", keeps_total),
    ("no quota is exceeded", keeps_quotas),
    ("no quota is exceeded at the reader", keeps_quotas_at_reader),
    ("no more than the backlog lies unread", keeps_backlog),
    ("a replay is never ahead of its stamps", keeps_stamps),
    ("a pause holds what matches --pass too", |case, runs| pauses(case, runs, true)),
    ("a check holds what matches --pass too", |case, runs| checks::holds(case, runs, true)),
];

pub fn judge(case: &Case, runs: &[Seen]) -> Result<(), Breach> {
    PROMISES.iter().try_for_each(|&(promise, check)| {
        check(case, runs).map_err(|detail| Breach { promise, detail })
    })
}

pub fn compare(runs: &[Seen], as_given: &[Seen], given: &Case) -> Result<(), Breach> {
    let Some((one, other)) = runs.iter().zip(as_given).find(|(one, other)| one != other) else {
        return Ok(());
    };
    let same = one.sent.iter().zip(&other.sent).take_while(|(one, other)| one == other).count();
    let next = |run: &Seen| match run.sent.get(same) {
        Some(sent) => format!("{:?} at {}", sent.text, clock(sent.at)),
        None => format!("nothing, and ends with {:?}", run.exit),
    };
    let output = |run: &Seen| run.sent.iter().map(|sent| &*sent.text).collect::<String>();
    let is_same = output(one) == output(other)
        && (&one.dropped, &one.failed) == (&other.dropped, &other.failed);
    let promise = match (given.sharing, is_same) {
        (None, false) => "it sends and drops the same",
        (None, true) => "it sends at the same times",
        (Some(_), false) => "on a shared bucket it sends and drops the same",
        (Some(_), true) => "on a shared bucket it sends at the same times",
    };
    let detail = format!(
        "it sends {} and `{}` {}; after {same} alike, it sends {}, not {}",
        one.sent.len(),
        given.command_line(),
        other.sent.len(),
        next(one),
        next(other)
    );
    Err(Breach { promise, detail })
}

/// Judges either the sends that match `--pass`, or the others.
fn pauses(case: &Case, runs: &[Seen], of_free: bool) -> Verdict {
    let input = case.records();
    let is_judged = |sent: &&Sent| is_free(case, &input, sent) == of_free;
    [Scope::Process(None), Scope::Bucket].into_iter().try_for_each(|scope| {
        let timeline = case.timeline(scope);
        runs.iter().flat_map(|run| &run.sent).filter(is_judged).try_for_each(|sent| {
            let is_paused = timeline[stretch_at(&timeline, sent.at)].per_second == 0.0;
            require(!is_paused, || format!("it sends at {}", clock(sent.at)))
        })
    })
}

fn keeps_rate(case: &Case, runs: &[Seen]) -> Verdict {
    if case.spacing == Spacing::Poisson {
        return Ok(());
    }
    for (key, flow) in runs.chunks(1).flat_map(|run| flows(case, run, case.has_keys)) {
        within_rate(case, &flow, case.unit, &case.timeline(Scope::Process(key)))?;
    }
    if case.sharing.is_none() {
        return Ok(());
    }
    let timeline = case.timeline(Scope::Bucket);
    let together = flows(case, runs, false);
    together.values().try_for_each(|flow| within_rate(case, flow, case.unit, &timeline))
}

fn keeps_total(case: &Case, runs: &[Seen]) -> Verdict {
    let Some(total) = case.total else { return Ok(()) };
    let timeline = [Stretch::of(case, Limit::Rate(total), None, Spacing::Even)];
    flows(case, runs, false)
        .values()
        .try_for_each(|flow| within_rate(case, flow, total.unit, &timeline))
}

fn keeps_quotas(case: &Case, runs: &[Seen]) -> Verdict {
    flows(case, runs, case.has_keys)
        .iter()
        .try_for_each(|(&key, flow)| within_quotas(case, key, flow))
}

/// "A quota counts records from when dripfeed sees that the reader has taken them." That is the
/// time of the read, unless dripfeed or its store hears of it late.
fn keeps_quotas_at_reader(case: &Case, runs: &[Seen]) -> Verdict {
    let delay = case.lateness.max(case.sharing.map_or(0, |it| it.round_trip));
    if !has_usual_backlog(case) || millis(delay).as_secs_f64() > CATCH_UP {
        return Ok(());
    }
    runs.iter().try_for_each(|run| within_quotas(case, None, &reads(case, run)))
}

/// Sending stops once a quarter of a second's worth lies unread, or the burst if that is more.
fn keeps_backlog(case: &Case, runs: &[Seen]) -> Verdict {
    if !has_usual_backlog(case) || case.is_replay() {
        return Ok(());
    }
    let (timeline, input) = (case.timeline(Scope::Process(None)), case.records());
    runs.iter().try_for_each(|run| {
        let output: String = run.sent.iter().map(|sent| &*sent.text).collect();
        let sent = output.lines().filter_map(Record::number_in).map(|number| &input[number]);
        let one_record = sent.map(|it| it.cost().of(case.unit)).max().unwrap_or(0) as f64;
        let mut since = Time::START;
        reads(case, run).iter().try_for_each(|&(at, taken)| {
            let stretches = &timeline[stretch_at(&timeline, since)..=stretch_at(&timeline, at)];
            let backlogs = stretches.iter().map(|it| it.burst.max(it.per_second * USUAL_BACKLOG));
            let (taken, most) = (taken.of(case.unit), backlogs.fold(0.0, f64::max) + one_record);
            since = at;
            require(taken as f64 <= most, || {
                format!("the reader finds {taken} at {}, over {most}", clock(at))
            })
        })
    })
}

fn keeps_stamps(case: &Case, runs: &[Seen]) -> Verdict {
    let Pace::Replay { speed } = case.pace else { return Ok(()) };
    let input = case.records();
    runs.iter().flat_map(|run| &run.sent).try_for_each(|sent| {
        sent.text.lines().filter_map(Record::number_in).try_for_each(|number| {
            let due = Time(ms(input[number].at - input[0].at).0 / speed);
            require(sent.at >= due, || {
                format!("line {number} goes at {}, before {}", clock(sent.at), clock(due))
            })
        })
    })
}

fn has_usual_backlog(case: &Case) -> bool {
    case.jobs.is_none() && case.backlog.is_none() && !case.has_keys && !case.drops_at_once()
}

/// "No stretch of time holds more than the rate allows for it, plus the burst, plus 20 ms' worth."
fn within_rate(case: &Case, flow: &Flow, unit: Unit, timeline: &[Stretch]) -> Verdict {
    // On a shared bucket, "add the time by which a reply from the store is late".
    let reply = case.sharing.map_or(0, |sharing| sharing.round_trip + case.lateness);
    let slack = CATCH_UP + millis(reply).as_secs_f64();
    // "And under a byte or token rate one record for each process."
    let carriers = case.sharing.filter(|_| unit != Unit::Records);
    let carried = carriers.map_or(0, |it| it.processes) as f64
        * flow.iter().map(|(_, cost)| cost.of(unit)).max().unwrap_or(0) as f64;
    for (first, &(start, _)) in flow.iter().enumerate() {
        let (mut sum, mut whole) = (0, 0);
        for &(end, cost) in &flow[first..] {
            sum += cost.of(unit);
            // A record that is larger than the burst still goes whole.
            whole = if case.cuts_anywhere() { 1 } else { cost.of(unit).max(whole) };
            let most = allowed(timeline, start, end, slack, whole as f64) + carried;
            require(sum as f64 <= most + ROUNDING, || {
                format!("{sum} go from {} to {}, over {most:.2}", clock(start), clock(end))
            })?;
        }
    }
    Ok(())
}

/// A change of rate frees only what it adds to the burst. A pause has none, so like any quiet
/// spell it can be followed by a whole one.
fn allowed(timeline: &[Stretch], start: Time, end: Time, slack: f64, whole: f64) -> f64 {
    let stretches = &timeline[stretch_at(timeline, start)..=stretch_at(timeline, end)];
    let (mut sum, mut burst, mut fastest) = (0.0, 0.0, 0.0_f64);
    for (index, stretch) in stretches.iter().enumerate() {
        if stretch.per_second.is_infinite() {
            return f64::INFINITY;
        }
        let until = stretches.get(index + 1).map_or(end, |next| next.start);
        let new_burst = if stretch.per_second > 0.0 { stretch.burst.max(whole) } else { 0.0 };
        sum += stretch.per_second * (until - stretch.start.max(start)).as_secs_f64();
        sum += (new_burst - burst).max(0.0) + stretch.step;
        (burst, fastest) = (new_burst, fastest.max(stretch.per_second));
    }
    sum + fastest * slack
}

fn within_quotas(case: &Case, key: Key, flow: &Flow) -> Verdict {
    // A shared bucket goes by the store's clock, on which a minute starts with the run.
    let a_minute_starts = if case.sharing.is_some() { 0 } else { case.noon };
    let minute = |at: Time| (at.0 + ms(60_000 - a_minute_starts).0) / ms(60_000).0;
    for quota in case.quotas_for(key) {
        for (first, &(start, _)) in flow.iter().enumerate() {
            let window = flow[first..].iter().take_while(|&&(at, _)| match quota {
                Quota::Sliding(rate) => at - start < millis(rate.period),
                Quota::EachMinute(..) => minute(at) == minute(start),
            });
            let sum: u64 = window.map(|(_, cost)| cost.of(quota.unit())).sum();
            require(sum <= quota.amount(), || {
                format!("{quota} lets {sum} through from {}", clock(start))
            })?;
        }
    }
    Ok(())
}

/// What these runs sent together, in order of time, as one flow or one for each key.
fn flows(case: &Case, runs: &[Seen], by_key: bool) -> BTreeMap<Key, Flow> {
    let input = case.records();
    let mut flows: BTreeMap<_, Flow> = BTreeMap::new();
    for sent in runs.iter().flat_map(|run| &run.sent) {
        let key = if by_key { input[sent.first_number()].key } else { None };
        flows.entry(key).or_default().push((sent.at, charge(case, &input, sent)));
    }
    flows.values_mut().for_each(|flow| flow.sort_by_key(|&(at, _)| at));
    flows
}

/// "A batch is one call and the sum of its tokens or bytes."
fn charge(case: &Case, input: &[Record], sent: &Sent) -> Cost {
    if case.cuts_anywhere() {
        return Cost { records: 1, bytes: sent.text.len() as u64, tokens: 0 };
    }
    let all = sum(sent.numbers().map(|number| input[number].cost()));
    Cost { records: all.records.min(1), ..all }
}

pub fn is_free(case: &Case, input: &[Record], sent: &Sent) -> bool {
    charge(case, input, sent).records == 0
}

/// What the reader took each time. The pipe knows nothing of tokens or of `--pass`.
fn reads(case: &Case, run: &Seen) -> Flow {
    if case.cuts_anywhere() {
        return run.reads.clone();
    }
    let input = case.records();
    let mut costs = run.sent.iter().map(|sent| charge(case, &input, sent));
    let each = run.reads.iter();
    each.map(|&(at, taken)| (at, sum(costs.by_ref().take(taken.records as usize)))).collect()
}

fn sum(costs: impl Iterator<Item = Cost>) -> Cost {
    costs.fold(Cost::ZERO, |all, one| Cost {
        records: all.records + one.records,
        bytes: all.bytes + one.bytes,
        tokens: all.tokens + one.tokens,
    })
}

pub fn require(holds: bool, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(detail()) }
}

pub fn clock(time: Time) -> String {
    format!("{} ms", time.0 as f64 / 1e6)
}
