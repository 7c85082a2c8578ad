//! Whatever happens, no window holds more than the rate's bound or a quota.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;

use super::world::*;
use crate::limit::CATCH_UP;
use crate::shared::memory::Conditions;
use crate::units::{Unit, WallTime};

fn any_load(random: &mut Rng) -> Load {
    match random.u8(..5) {
        0 => Load::Lines(random.u64(1..200)),
        1 => Load::Jobs(Duration::from_micros(random.u64(..30_000))),
        2 => Load::Few(random.u64(1..50)),
        3 => Load::Dropping(random.u64(1..30), span(random.u64(1..200))),
        _ => Load::Take(1, random.bool().then(|| span(random.u64(..2000)))),
    }
}

/// Processes come, die and sleep; calls are lost; the store goes down, and comes back with all that
/// it had. A calendar minute ends halfway.
fn storm(seed: u64, processes: usize) {
    let mut random = Rng::with_seed(seed);
    let conditions = Conditions {
        round_trip: span(random.choice([0, 1, 20, 50, 120]).unwrap()),
        jitter: span(random.choice([0, 2, 30]).unwrap()),
        ..Conditions::default()
    };
    let rate = random.choice([3, 20, 150, 2000]).unwrap();
    let burst = random.choice([1, 1, 7, rate]).unwrap();
    let (sliding, calendar) = (random.u64(1..=2 * rate), random.u64(1..=6 * rate));
    let bytes = random.u64(200..=200 * rate);
    let quotas =
        format!("--quota {sliding}/s --quota {calendar}/minute@UTC --quota {bytes}B/700ms");
    let has_quotas = random.bool();
    let words = format!("{rate}/s --burst {burst} {}", if has_quotas { &quotas } else { "-q" });

    let mut world = World::with_conditions(conditions, seed);
    world.store.set_epoch(WallTime(1_800_000_055 * 1_000_000_000));
    world.store.set_loss(random.choice([0.0, 0.02, 0.2]).unwrap());
    let mut may_be_late = span(0);
    let mut start = |world: &mut World, random: &mut Rng| {
        let load = any_load(random);
        if matches!(load, Load::Take(..)) && !has_quotas {
            may_be_late = span(250);
        }
        world.start(&words, load);
    };
    (0..processes).for_each(|_| start(&mut world, &mut random));
    let mut has_slept = false;
    for step in 1..=100 {
        world.run_until(100 * step - random.u64(..100)).store.set_down(false);
        let process = random.usize(..world.processes.len());
        match random.u8(..12) {
            0 => world.kill(process),
            1 => {
                world.suspend(process, span(random.u64(..1500)));
                has_slept = true;
            }
            2 => world.store.set_down(true),
            3..6 => start(&mut world, &mut random),
            _ => {}
        }
    }

    let case = format!("seed {seed}: {words}, {conditions:?}");
    // A lease starts when its response is read, which is never later than a holder expects.
    let longest_response = conditions.round_trip + 2 * conditions.jitter;
    let lateness = CATCH_UP
        + may_be_late
        + longest_response
        + if has_slept { 2 * longest_response + span(10) } else { span(0) };
    let excess = world.excess(Unit::Records, rate as f64);
    assert!(
        excess <= burst as f64 + rate as f64 * lateness.as_secs_f64() + 0.01,
        "{excess} over in {case}"
    );
    assert!(world.total(0, 10_000) > 0, "{case}");
    if has_quotas {
        assert!(world.fullest_window(Unit::Records, span(1000)) <= sliding, "{case}");
        assert!(world.fullest_window(Unit::Bytes, span(700)) <= bytes, "{case}");
        assert!(world.total(0, 5000).max(world.total(5000, 10_000)) <= calendar, "{case}");
    }
}

fn cases(usual: u64) -> u64 {
    std::env::var("SHARING_CASES").map_or(usual, |times| usual * times.parse::<u64>().unwrap())
}

#[test]
fn no_storm_breaks_the_rate_or_a_quota() {
    (0..cases(60)).for_each(|seed| storm(seed, 1 + seed as usize % 12));
}

#[test]
fn nor_with_a_thousand_processes() {
    (0..cases(3)).for_each(|seed| storm(seed, 1000));
}

#[test]
fn nor_does_a_store_that_keeps_losing_everything_break_a_quota() {
    for seed in 0..cases(40) {
        let mut random = Rng::with_seed(seed);
        let round_trip = span(random.choice([0, 20, 50]).unwrap());
        let mut world = World::with_conditions(
            Conditions { round_trip, jitter: span(3), ..Conditions::default() },
            seed,
        );
        world.start("200/s --quota 100/s --quota 500/day", Load::Lines(10));
        let mut backup = HashMap::new();
        for step in 1..=30 {
            let now = world.run_until(300 * step + random.u64(..300)).now;
            match random.u8(..4) {
                0 => backup = world.store.backup(now),
                1 => world.store.roll_back(now, backup.clone()),
                2 => world.store.roll_back(now, HashMap::new()),
                _ => {}
            }
        }
        assert!(world.fullest_window(Unit::Records, span(1000)) <= 100, "seed {seed}");
        assert!(
            (250..=500).contains(&world.total(0, 10_000)),
            "seed {seed}: {}",
            world.total(0, 10_000)
        );
    }
}
