//! A thousand processes on one bucket.

use super::world::*;
use crate::shared::Change;
use crate::shared::memory::Conditions;
use crate::units::{Override, Unit};

fn takes(round_trip_ms: u64, count: u64, words: &str) -> World {
    let mut world = World::new(round_trip_ms);
    for take in 0..count {
        world.run_until(take).start(words, Load::Take(1, None));
    }
    world
}

#[test]
fn a_thousand_takes_go_in_order_at_the_rate_for_a_few_calls_each() {
    for round_trip in [0, 50] {
        let mut world = takes(round_trip, 1000, "100/s");
        world.run_until(10_000 + round_trip);
        let times: Vec<_> = world.processes.iter().map(|take| take.sent[0].0).collect();
        assert!(times.is_sorted());
        assert!(world.excess(Unit::Records, 100.0) <= 1.2);
        assert!(world.store.calls() <= 2800, "{} calls", world.store.calls());
    }
}

#[test]
fn waiters_that_came_together_do_not_call_together() {
    let mut world = World::new(1);
    world.set(Change::Override(Override::Pause, None));
    (0..1000).for_each(|_| _ = world.start("100/s", Load::Take(1, None)));
    let mut calls = world.run_until(50).store.calls();
    for tenth in 1..200 {
        let before = std::mem::replace(&mut calls, world.run_until(100 * tenth).store.calls());
        assert!(calls - before <= 150, "{} calls in a tenth of a second", calls - before);
    }
    assert!(calls <= 1000 + 20 * 400, "{calls} calls");
}

#[test]
fn takes_that_are_killed_while_they_wait_are_charged_nothing() {
    let mut world = takes(0, 6, "1/h --quota 10/day");
    (1..5).for_each(|take| world.kill(take));
    assert_eq!(world.run_until(300).summary().unwrap().waiting, 1);
    world.run_until(3_600_100);
    assert!(world.processes[5].has_exited());
    assert_eq!(world.summary().unwrap().quotas[0].used, 2);
}

#[test]
fn a_thousand_busy_processes_share_the_rate_evenly() {
    for (round_trip, words, rate) in [(50, "10000/s", 1e4)] {
        let conditions =
            Conditions { round_trip: span(round_trip), jitter: span(5), ..Conditions::default() };
        let mut world = World::with_conditions(conditions, 7);
        for process in 0..1000 {
            world.run_until(process).start(words, Load::Lines(10));
        }
        let calls_before = world.run_until(4000).store.calls();
        let shares = world.run_until(28_000).shares(4000, 28_000);
        let (total, calls) = (world.total(4000, 28_000) as f64, world.store.calls() - calls_before);
        let (least, most) =
            (*shares.iter().min().unwrap() as f64, *shares.iter().max().unwrap() as f64);
        let case =
            format!("{words} at {round_trip} ms: {total} in {calls} calls, {least} to {most} each");

        assert!(total >= 0.98 * 24.0 * rate && calls <= 24 * 1500, "{case}");
        assert!(least >= 0.85 * total / 1000.0 && most <= 1.15 * total / 1000.0, "{case}");
        assert!(world.excess(Unit::Records, rate) <= 1.0 + 0.03 * rate, "{case}");
    }
}

#[test]
fn a_wait_for_a_spent_quota_costs_about_one_call_a_second() {
    let mut world = World::new(1);
    world.start("1000/s --quota 30/day", Load::Lines(10));
    let calls = world.run_until(1000).store.calls();
    assert!(world.run_until(61_000).store.calls() - calls <= 75);
    assert_eq!(world.total(0, 61_000), 30);
    world.set(Change::Reset);
    assert_eq!(world.run_until(62_200).total(61_000, 62_200), 30);
}
