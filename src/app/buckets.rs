//! The commands that act on a shared bucket: `take`, `status` and `set`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::limit::{CATCH_UP, Limiter, Request};
use crate::os::{Clock, Sleep};
use crate::output::Screen;
use crate::settings::{Bucket, Take};
use crate::shared::{Override, Place, RECHECK, Shared, Summary};
use crate::text;
use crate::units::{Hold, Rate, Unit};
use crate::watch::QuotaNotice;

/// Writes to stdout. A reader that has left is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

/// Draws one item from the store, as a pipeline would, with nothing to read or write.
pub fn take(Take { bucket, limiter, cost, patience, is_quiet }: Take) -> Result<Exit> {
    let (clock, screen) = (Clock::start(Sleep::Thread), Screen::new(is_quiet));
    let mut shared = Shared::new(bucket.place.slot(&bucket.name), &bucket.name, limiter);
    let (mut quota_notice, mut first_asked) = (QuotaNotice::default(), None);
    loop {
        let now = clock.now();
        let waited = now - *first_asked.get_or_insert(now);
        // A little lateness must not turn away one whose turn was in reach.
        let patience_left = patience.saturating_sub(waited.saturating_sub(CATCH_UP));
        let grant =
            shared.draw(now, &Request { waited, ..Request::arrival(patience_left) }, cost)?;
        shared.take_notices().iter().for_each(|notice| screen.notice(notice));
        let Some(wait) = grant.wait else {
            shared.tidy(&bucket.place);
            return Ok(Exit::Done);
        };
        let is_known = wait.first < Duration::MAX;
        if wait.first > patience_left
            && patience < Duration::MAX
            && (wait.hold != Hold::Store || waited >= patience)
        {
            if is_known {
                // Whole seconds, as Retry-After wants them.
                print(format!("{}\n", wait.first.as_secs_f64().ceil()).as_bytes())?;
            }
            return Ok(Exit::TooLong);
        }
        if wait.hold == Hold::Quota {
            quota_notice
                .check(now, now + wait.first)
                .iter()
                .for_each(|notice| screen.notice(notice));
        }
        let mut waits = crate::os::Waits::new();
        waits.until(clock.now() + wait.first.min(RECHECK));
        clock.wait(waits)?;
    }
}

pub fn set(bucket: &Bucket, order: Option<Override>, length: Option<Duration>) -> Result<Exit> {
    let slot = bucket.place.slot(&bucket.name);
    let mut shared = Shared::new(slot, &bucket.name, Limiter::unlimited(Unit::Records));
    if !shared.order(order, length)? && order.is_some() {
        let name = text::excerpt(bucket.name.as_bytes());
        Screen::new(false)
            .notice(&format!("'{name}' is idle or new; this applies to whatever uses it next"));
    }
    Ok(Exit::Done)
}

/// A damaged bucket does not hide the others.
pub fn status(place: &Place, name: Option<&str>, as_json: bool) -> Result<Exit> {
    let slots = name.map_or_else(|| place.slots(), |name| place.existing_slot(name))?;
    let (mut buckets, mut exit) = (Vec::new(), Exit::Done);
    for mut slot in slots {
        match Summary::of(&mut *slot) {
            Ok(summary) => buckets.extend(summary),
            Err(error) => {
                Screen::new(false).say(&format!("{error:#}"));
                exit = Exit::Error;
            }
        }
    }
    buckets.sort_by(|a, b| a.name.cmp(&b.name));
    let text = if as_json {
        format!(
            "{}\n",
            json!({"store": place.to_string(), "buckets": buckets.iter().map(to_json).collect::<Value>()})
        )
    } else {
        format!("store: {}\n{}", text::printable(place.to_string().as_bytes()), table(&buckets))
    };
    print(text.as_bytes()).map(|()| exit)
}

fn to_json(bucket: &Summary) -> Value {
    let quotas = bucket.quotas.iter().map(|&(quota, left)| {
        json!({"unit": quota.unit, "amount": quota.amount, "period_s": quota.period().as_secs_f64(), "available": left})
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
        "paused": bucket.order == Some(Override::Pause),
        "overridden": bucket.order.is_some(),
        "override_ends_in_s": bucket.order_ends_in.map(|span| span.as_secs_f64()),
    })
}

fn table(buckets: &[Summary]) -> String {
    if buckets.is_empty() {
        return "no buckets in use (a bucket expires once it has drained)\n".into();
    }
    let heading = ["NAME", "RATE", "CAPACITY", "AVAILABLE", "EMPTY IN", ""].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(buckets.iter().map(row)).collect();
    text::table(&rows, console::Alignment::Left, "  ")
}

fn row(bucket: &Summary) -> [String; 6] {
    let amount =
        |amount| if amount == u64::MAX { "-".into() } else { text::amount(amount, bucket.unit) };
    let ends =
        bucket.order_ends_in.map_or(String::new(), |span| format!(" for {}", text::span(span)));
    let quotas = bucket.quotas.iter().map(|&(quota, left)| {
        format!("{} left of {}", text::amount(left, quota.unit), text::rate(quota))
    });
    let notes = (bucket.order.map(|order| text::overridden(order) + &ends).into_iter())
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
