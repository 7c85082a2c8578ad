//! Rows of `take`s, and exactly what each is told.

use jiff::Timestamp;

use super::world::*;
use crate::shared::Change;
use crate::units::{Override, WallTime};

/// When each of a row of `take`s, `(start, cost)`, gets its turn.
fn released(words: &str, requests: &[(u64, u64)]) -> Vec<u64> {
    let (mut world, mut now) = (World::new(0), 0);
    let take = |&(start, cost): &(u64, u64)| {
        now = now.max(start);
        while let Err(wait) = world.run_until(now).try_take(words, cost) {
            now += wait.max(1);
        }
        now
    };
    requests.iter().map(take).collect()
}

/// What is available, and the milliseconds until the bucket is empty.
fn status(world: &World) -> (u64, u64) {
    let summary = world.summary().unwrap();
    (summary.available, (summary.empty_in.as_secs_f64() * 1e3).round() as u64)
}

#[test]
fn waiting() {
    let times = released("10/s --burst 20", &[(0, 1); 100]);
    assert_eq!(times, (0..100u64).map(|take| take.saturating_sub(19) * 100).collect::<Vec<_>>());
    assert_eq!(released("10/s --burst 2", &[(0, 2), (0, 2), (300, 2)]), [0, 200, 400]);
    assert_eq!(released("1/s", &[(0, 1); 5]), [0, 1000, 2000, 3000, 4000]);
    assert_eq!(released("10/s --burst 2", &[(0, 1), (0, 5), (0, 1)]), [0, 100, 500]);
}

#[test]
fn refusing() {
    let table = [
        ("10/s", "0:1Y 0:1N 0:1N 100:1Y 100:1N 100:1N 200:1Y 200:1N"),
        ("10/s --burst 3", "0:2Y 0:2N 0:1Y 0:1N 200:1Y 300:1Y 400:1Y 400:1Y 400:1N 400:1N 900:3Y"),
    ];
    for (words, timeline) in table {
        let mut world = World::new(0);
        for request in timeline.split(' ') {
            let (at, cost) = request[..request.len() - 1].split_once(':').unwrap();
            let passes =
                world.run_until(at.parse().unwrap()).try_take(words, cost.parse().unwrap());
            assert_eq!(passes.is_ok(), request.ends_with('Y'), "{words}: {request}");
        }
    }
}

#[test]
fn retry_after() {
    let mut world = World::new(0);
    let first_five = (1..=5).map(|taken| (0, 1, Ok(()), 5 - taken, taken * 1000));
    let rest = [
        (0, 1, Err(1000), 0, 5000),
        (3000, 1, Ok(()), 2, 3000),
        (3100, 1, Ok(()), 1, 3900),
        (4000, 1, Ok(()), 1, 4000),
        (8000, 1, Ok(()), 4, 1000),
        (9500, 1, Ok(()), 4, 1000),
        (9500, 2, Ok(()), 2, 3000),
        (9500, 5, Err(3000), 2, 3000),
    ];
    for (at, cost, result, available, empty_in) in first_five.chain(rest) {
        let taken = world.run_until(at).try_take("1/s --burst 5", cost);
        assert_eq!((taken, status(&world)), (result, (available, empty_in)), "{at}:{cost}");
    }
}

#[test]
fn refilling_in_steps() {
    let (mut world, words) = (World::new(0), "1/min --burst 10 --spacing batch");
    assert_eq!(world.try_take(words, 10), Ok(()));
    let available = [59_999, 60_000, 210_000, 420_000].map(|at| status(world.run_until(at)).0);
    assert_eq!(available, [0, 1, 3, 7]);
    assert_eq!(world.try_take(words, 10), Err(180_000));
}

/// A turn is charged to a quota as of the latest that it may be used, which is 30 ms on.
#[test]
fn sliding_quotas() {
    let requests = [(0, 1), (400, 2), (500, 1), (500, 1)];
    assert_eq!(released("100/s --burst 10 --quota 3/s", &requests), [0, 400, 1040, 1440]);
}

#[test]
fn a_quota_is_shown_and_fed_whoever_came_last() {
    let mut world = World::new(0);
    assert_eq!(world.try_take("unlimited --quota 2/day", 2), Ok(()));
    assert_eq!(world.run_until(1000).try_take("unlimited", 1), Ok(()));
    let summary = world.summary().unwrap();
    assert_eq!((summary.available, summary.quotas[0].used), (0, 3));
}

#[test]
fn takes_go_in_order_whatever_they_cost_and_the_refused_hold_no_place() {
    let (mut world, words) = (World::new(0), "10/s --burst 5");
    assert_eq!(world.try_take(words, 5), Ok(()));
    let takes = [(3, None), (1, Some(span(350))), (5, None), (1, Some(span(900))), (2, None)];
    let takes = takes.map(|(cost, patience)| world.start(words, Load::Take(cost, patience)));
    world.run_until(2000);
    let times = takes
        .map(|take| world.processes[take].sent.first().map(|(at, _)| at.0.div_ceil(1_000_000)));
    assert_eq!(times, [Some(300), None, Some(800), Some(900), Some(1100)]);
}

#[test]
fn when_a_timed_override_ends_the_one_before_it_is_back() {
    let to = |words| Override::Rate(limits(words).rate());
    let mut world = World::new(0);
    world.set(Change::Override(to("1/min"), None));
    world.set(Change::Override(to("1/s"), Some(span(100_000))));
    world.set(Change::Override(Override::Pause, Some(span(10_000))));
    assert_eq!(world.run_until(9000).try_take("1/h", 1), Err(u64::MAX));
    for (at, wait) in [(10_000, 1000), (100_000, 60_000)] {
        world.run_until(at);
        assert_eq!((world.try_take("1/h", 1), world.try_take("1/h", 1)), (Ok(()), Err(wait)));
    }
    world.set(Change::Clear);
    assert_eq!(world.try_take("1/h", 1), Err(3_600_000));
}

#[test]
fn a_reset_forgets_the_level_and_the_quotas_but_not_an_override() {
    let (mut world, words) = (World::new(0), "1/h --quota 1/day --quota 1/week@UTC");
    assert!(world.try_take(words, 1).is_ok() && world.try_take(words, 1).is_err());
    world.set(Change::Reset);
    assert!(world.try_take(words, 1).is_ok() && world.try_take(words, 1).is_err());
    world.set(Change::Override(Override::Pause, None));
    world.set(Change::Reset);
    assert_eq!(world.try_take(words, 1), Err(u64::MAX));
}

#[test]
fn bytes_and_counts_cannot_be_mixed_until_the_bucket_has_drained() {
    let mut world = World::new(0);
    assert_eq!(world.try_take("1/s", 1), Ok(()));
    let bytes = world.start("1MB/s", Load::Bytes);
    assert!(
        world.run_until(1).processes[bytes].error.as_ref().unwrap().1.contains("cannot be mixed")
    );
    assert_eq!(world.run_until(1000).try_take("1MB/s", 1), Ok(()));
}

#[test]
fn a_calendar_quota_starts_afresh_for_everyone_at_midnight() {
    let before_midnight: Timestamp = "2027-01-31T23:59:55Z".parse().unwrap();
    for (round_trip, period) in [(0, "day"), (50, "month"), (20, "week")] {
        let mut world = World::new(round_trip);
        world.store.set_epoch(WallTime(before_midnight.as_nanosecond() as u64));
        let words = format!("1000/s --quota 300/{period}@UTC");
        (0..4).for_each(|_| _ = world.start(&words, Load::Lines(10)));
        world.run_until(20_000);
        assert_eq!(
            [world.total(0, 5000), world.total(5000, 6000), world.total(6000, 20_000)],
            [300, 300, 0]
        );
    }
}
