//! `take` and `status`, and how a command that paces nothing prints its result.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::limit::{Admission, Meter, QuotaUse, State, Terms, Wait, admit};
use crate::os::{self, Clock, Ready, Sleep, Waits};
use crate::output::Screen;
use crate::settings::Take;
use crate::shared::{Location, SharedBucket, Summary};
use crate::units::{Hold, Now, Override, Rate, Time};
use crate::watch::QuotaNotice;
use crate::{notice, text};

/// Ends a command that has no loop: shows its notices, and prints its output.
pub fn conclude(output: &[u8]) -> Result<Exit> {
    show_notices(false);
    print(output).map(|()| Exit::Done)
}

/// Writes to stdout. A reader that has left is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

/// Opening stderr for polling takes time, so it is done only when there is something to show.
fn show_notices(is_quiet: bool) {
    for notice in notice::take() {
        let screen = Screen::new(is_quiet);
        screen.notice(&notice);
        screen.drain();
    }
}

/// Admits one item, as a pipeline would, with nothing to read or write.
pub fn take(Take { bucket, limits, cost, patience, is_quiet }: Take) -> Result<Exit> {
    os::ignore_progress_requests()?;
    let mut shared = SharedBucket::for_one_item(&bucket, &limits, patience)?;
    let gives_up = patience.map_or(Time::NEVER, |patience| Time::START + patience);
    let (clock, mut ready) = (Clock::start(Sleep::Thread), Ready::default());
    let (mut private, mut quota_notice) = (State::default(), QuotaNotice::default());
    loop {
        let clocks = Now { time: clock.now(), wall: SystemTime::now().into() };
        let now = clocks.time;
        shared.advance(clocks, &ready, &mut private)?;
        show_notices(is_quiet);
        if let Some(wait) = shared.refusal() {
            return too_long(wait);
        }
        let meter = Meter::of_rate(&limits, &mut private, clocks, Duration::ZERO, cost);
        let admission = admit(cost, shared.beside(meter), Terms::PATIENT, Admission::all);
        if admission.taken == cost {
            return Ok(Exit::Done);
        }
        let wait = admission.wait.unwrap_or(Wait::new(Duration::ZERO, Hold::Lease));
        match wait.hold {
            Hold::Store if now >= gives_up => return too_long(wait),
            Hold::Quota => quota_notice.check(now, now + wait.first),
            _ => {}
        }
        show_notices(is_quiet);
        shared.end_turn(true);
        let mut waits = Waits::new();
        waits.until(now + wait.first);
        shared.waits(now, &mut waits);
        ready = clock.wait(waits)?;
    }
}

fn too_long(wait: Wait) -> Result<Exit> {
    if wait.first < Duration::MAX {
        // Whole seconds, as Retry-After wants them.
        print(format!("{}\n", wait.first.as_secs_f64().ceil()).as_bytes())?;
    }
    Ok(Exit::TooLong)
}

/// A damaged bucket does not hide the others.
pub fn status(location: &Location, name: Option<&str>, as_json: bool) -> Result<Exit> {
    let (mut buckets, mut exit) = (Vec::new(), Exit::Done);
    for summary in location.survey(name)? {
        match summary {
            Ok(summary) => buckets.push(summary),
            Err(error) => {
                notice::post(format!("{error:#}"));
                exit = Exit::Error;
            }
        }
    }
    buckets.sort_by(|a, b| a.name.cmp(&b.name));
    let store = location.to_string();
    let text = if as_json {
        let buckets: Value = buckets.iter().map(to_json).collect();
        format!("{}\n", json!({"store": store, "buckets": buckets}))
    } else {
        format!("store: {}\n{}", text::printable(store.as_bytes()), table(&buckets, name))
    };
    conclude(text.as_bytes()).and(Ok(exit))
}

fn to_json(bucket: &Summary) -> Value {
    let quotas = bucket.quotas.iter().map(|QuotaUse { quota, available, empty_in, .. }| {
        let (calendar, quota) = (quota.calendar(), quota.size());
        json!({
            "unit": quota.unit,
            "amount": quota.amount,
            "period_s": quota.period().as_secs_f64(),
            "available": available,
            "zone": calendar.map(|calendar| &calendar.zone),
            "empty_in_s": empty_in.as_secs_f64(),
        })
    });
    json!({
        "name": bucket.name,
        "unit": bucket.unit,
        "rate": bucket.rate.map(Rate::per_second),
        "capacity": bucket.rate.map(|_| bucket.capacity),
        "available": (bucket.available < u64::MAX).then_some(bucket.available),
        "empty_in_s": bucket.empty_in.as_secs_f64(),
        "waiting": bucket.waiting,
        "quotas": quotas.collect::<Value>(),
        "paused": bucket.overridden == Some(Override::Pause) || !bucket.server_pause.is_zero(),
        "overridden": bucket.overridden.is_some(),
        "override_ends_in_s": bucket.override_ends_in.map(|span| span.as_secs_f64()),
    })
}

fn table(buckets: &[Summary], name: Option<&str>) -> String {
    if buckets.is_empty() {
        let none = match name {
            Some(name) => format!("no bucket named '{}' is", text::excerpt(name.as_bytes())),
            None => "no buckets".into(),
        };
        return format!("{none} in use (a bucket expires once it has drained)\n");
    }
    let heading = ["NAME", "RATE", "CAPACITY", "AVAILABLE", "EMPTY IN", ""].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(buckets.iter().map(row)).collect();
    text::table(&rows, console::Alignment::Left, "  ")
}

fn row(bucket: &Summary) -> [String; 6] {
    let amount =
        |amount| if amount == u64::MAX { "-".into() } else { text::amount(amount, bucket.unit) };
    let ends =
        bucket.override_ends_in.map_or(String::new(), |span| format!(" for {}", text::span(span)));
    let quotas = bucket.quotas.iter().map(|QuotaUse { quota, used, available, empty_in }| {
        let left = format!("{} left of {quota}", text::amount(*available, quota.size().unit));
        if *used == 0 { left } else { format!("{left} (all back in {})", text::span(*empty_in)) }
    });
    let server_pause = (!bucket.server_pause.is_zero())
        .then(|| format!("paused by a server for {}", text::span(bucket.server_pause)));
    let notes = (bucket.overridden.map(|by| text::overridden(by) + &ends).into_iter())
        .chain(server_pause)
        .chain(quotas)
        .chain((bucket.waiting > 0).then(|| format!("{} waiting", bucket.waiting)));
    [
        text::excerpt(bucket.name.as_bytes()),
        bucket.rate.map_or("unlimited".into(), text::rate),
        amount(bucket.rate.map_or(u64::MAX, |_| bucket.capacity)),
        amount(bucket.available),
        text::span(bucket.empty_in),
        notes.collect::<Vec<_>>().join(", "),
    ]
}
