//! Busy processes get the rate, in even shares, however far away the store is.

use std::time::Duration;

use super::world::*;
use crate::limit::CATCH_UP;
use crate::shared::Change;
use crate::shared::memory::Conditions;
use crate::units::{Override, Unit};

const AT_ONCE: Duration = Duration::ZERO;

fn busy(round_trip_ms: u64, processes: usize, words: &str, load: Load) -> World {
    let conditions =
        Conditions { round_trip: span(round_trip_ms), jitter: span(1), ..Conditions::default() };
    let mut world = World::with_conditions(conditions, 1);
    for process in 0..processes {
        world.run_until(3 * process as u64).start(words, load);
    }
    world
}

#[test]
fn the_rate_does_not_depend_on_the_round_trip() {
    let loads = [
        ("20/s", 20.0, Load::Lines(10)),
        ("20/s", 20.0, Load::Jobs(AT_ONCE)),
        ("1000/s", 1e3, Load::Lines(10)),
        ("1000/s", 1e3, Load::Jobs(AT_ONCE)),
        ("1000/s --burst 500", 1e3, Load::Jobs(Duration::from_micros(500))),
        ("20MB/s", 2e7, Load::Bytes),
        ("1MB/s", 1e6, Load::Lines(130)),
    ];
    for (words, rate, load) in loads {
        for (round_trip, processes) in
            [0, 1, 20, 50].into_iter().flat_map(|ms| [(ms, 1), (ms, 4), (ms, 16)])
        {
            let mut world = busy(round_trip, processes, words, load);
            let shares = world.run_until(12_000).shares(2000, 12_000);
            let case = format!("{words} {load:?}, {round_trip} ms away: {shares:?}");
            let total = shares.iter().sum::<u64>() as f64;
            assert!(total >= 0.99 * 10.0 * rate, "{case}");
            let even = total / processes as f64;
            assert!(
                shares.iter().all(|&share| (share as f64 - even).abs() <= even / 10.0),
                "{case}"
            );
            let (limits, clump) = (limits(words), CATCH_UP.as_secs_f64() * rate);
            let excess = world.excess(limits.unit(), rate);
            assert!(excess <= limits.burst() as f64 + clump, "{excess} over in {case}");
        }
    }
}

#[test]
fn one_process_is_smooth_from_afar() {
    for round_trip in [1, 20, 50] {
        let mut world = busy(round_trip, 1, "1000/s", Load::Lines(10));
        let excess = world.run_until(5000).excess(Unit::Records, 1e3);
        assert!(excess <= 4.0, "{excess} ms' worth at {round_trip} ms");
    }
}

#[test]
fn a_process_that_is_slower_than_the_rate_is_not_slowed_further() {
    for round_trip in [0, 50] {
        let mut world = busy(round_trip, 1, "1000/s", Load::Jobs(span(5)));
        let total = world.run_until(7000).total(2000, 7000);
        assert!(total >= 950, "{total} at {round_trip} ms");
    }
}

#[test]
fn what_a_slow_process_cannot_use_goes_to_the_others() {
    let mut world = busy(0, 1, "1000/s", Load::Lines(10));
    world.start("1000/s", Load::Jobs(span(100)));
    let shares = world.run_until(7000).shares(2000, 7000);
    assert!(shares[0] >= 4800 && shares[1] >= 25, "{shares:?}");
}

#[test]
fn shares_are_even_in_bytes_whatever_the_length_of_the_lines() {
    for lengths in [&[10, 50, 200][..], &[2, 500], &[130, 333]] {
        let mut world = World::new(1);
        lengths.iter().for_each(|&length| _ = world.start("10kB/s", Load::Lines(length)));
        let shares = world.run_until(11_000).shares(1000, 11_000);
        let even = 100_000 / lengths.len() as u64;
        assert!(shares.iter().all(|share| share.abs_diff(even) <= even / 10), "{shares:?}");
        assert!(world.total(1000, 11_000) >= 98_000, "{shares:?}");
    }
}

#[test]
fn batches_are_shared_out_and_come_in_steps() {
    let mut world = busy(1, 3, "30/s --spacing batch", Load::Lines(10));
    let shares = world.run_until(10_500).shares(500, 10_500);
    assert!(shares.iter().all(|share| share.abs_diff(100) <= 10), "{shares:?}");
    assert_eq!((world.total(500, 10_500), world.total(1100, 1900)), (300, 0));
}

#[test]
fn a_quota_is_used_nearly_in_full_from_afar() {
    for (words, whole) in [("unlimited --quota 1000/s", 10_000), ("100/s --quota 50/s", 500)] {
        for (round_trip, processes) in [(0, 1), (0, 4), (50, 1), (50, 4)] {
            let mut world = busy(round_trip, processes, words, Load::Lines(10));
            let total = world.run_until(12_000).total(2000, 12_000);
            let least = whole * if round_trip == 0 { 90 } else { 78 } / 100;
            assert!(total >= least, "{words}: {total} by {processes} at {round_trip} ms");
            assert!(
                world.fullest_window(Unit::Records, span(1000))
                    <= limits(words).most_at_once().records
            );
        }
    }
}

/// Each row has two limits, and the least and most that each may get in ten seconds.
#[test]
fn mixed_limits_starve_nobody() {
    let table = [
        ([("5/s", 40..=51), ("200/s", 1900..=2000)], 2001),
        ([("100/s", 950..=1002), ("unlimited --quota 5000/h", 3000..=5000)], 6002),
        ([("100/s", 400..=1001), ("100/s --burst 50", 450..=1100)], 1050),
        ([("100/s", 400..=1001), ("20/200ms --spacing batch", 400..=800)], 1020),
        ([("10/s --quota 1/h", 1..=1), ("10/s", 95..=100)], 101),
    ];
    for (rivals, most) in table {
        let mut world = World::new(0);
        rivals.iter().for_each(|(words, _)| _ = world.start(words, Load::Lines(10)));
        let got = world.run_until(10_000).shares(0, 10_000);
        let are_fair = rivals.iter().zip(&got).all(|((_, range), got)| range.contains(got));
        assert!(are_fair && got.iter().sum::<u64>() <= most, "{rivals:?}: {got:?}");
        for process in &world.processes {
            assert!(matches!(&process.notices[..], [notice] if notice.contains("differ")));
        }
    }
}

#[test]
fn a_process_that_slows_itself_leaves_the_others_their_share() {
    let mut world = busy(1, 2, "15/s", Load::Jobs(AT_ONCE));
    world.processes[0].stretch = 64.0;
    let shares = world.run_until(10_000).shares(0, 10_000);
    assert!(shares[0] <= 4 && shares[1] >= 140, "{shares:?}");
}

#[test]
fn a_change_of_rate_reaches_everyone_soon_and_never_floods() {
    for round_trip in [0, 50] {
        let mut world = busy(round_trip, 4, "1000/s", Load::Lines(10));
        world.run_until(1000).set(Change::Override(to_rate("10/s"), None));
        world.run_until(3000).set(Change::Override(Override::Pause, Some(span(1000))));
        world.run_until(6000).set(Change::Clear);
        world.run_until(8000);
        let lag = 100 + 5 * round_trip;
        let slow = [world.total(1000 + lag, 2000 + lag), world.total(4000 + lag, 5000 + lag)];
        assert!(slow.iter().all(|total| (9..=11).contains(total)), "{slow:?}");
        assert_eq!(world.total(3000 + lag, 4000), 0);
        assert!(world.total(7000, 8000) >= 990);
        assert!(world.excess(Unit::Records, 1e3) <= 21.0);
    }
}

#[test]
fn a_rate_that_every_process_has_lowered_is_soon_gone() {
    let mut world = busy(0, 4, "10000/s", Load::Lines(10));
    world.run_until(1000);
    (0..4).for_each(|process| world.set_pid(process, Some(to_rate("1000/s"))));
    let total = world.run_until(2200).total(1200, 2200);
    assert!((990..=1021).contains(&total), "{total}");
}

#[test]
fn set_wakes_an_hours_sleep_within_a_tenth_of_a_second() {
    for stretch in [1.0, 2.0] {
        let mut world = World::new(0);
        world.start("1/h", Load::Lines(10));
        world.processes[0].stretch = stretch;
        world.run_until(1234).set(Change::Override(to_rate("1000/s"), None));
        assert!(world.run_until(1340).total(1234, 1340) > 0);
    }
}

#[test]
fn a_process_keeps_to_its_own_override_and_others_do_not() {
    let mut world = busy(1, 2, "100/s", Load::Lines(10));
    world.run_until(1000).set_pid(0, Some(to_rate("5/s")));
    world.run_until(3000).set_pid(0, Some(Override::Pause));
    world.run_until(5000).set_pid(0, None);
    world.run_until(7000);
    let [slowed, paused, back] = [2000, 4000, 6000].map(|at| world.shares(at, at + 1000));
    assert!((4..=6).contains(&slowed[0]) && slowed[1] >= 85, "{slowed:?}");
    assert!(paused[0] == 0 && paused[1] >= 99, "{paused:?}");
    assert!(back.iter().all(|share| share.abs_diff(50) <= 5), "{back:?}");
}

#[test]
fn a_servers_pause_stops_every_process_and_earns_nothing() {
    let mut world = busy(20, 4, "100/s", Load::Jobs(AT_ONCE));
    world.run_until(1000).tell(0, |shared, now| shared.share_pause(now + span(20_000)));
    assert!(!world.run_until(2000).summary().unwrap().server_pause.is_zero());
    assert!(world.try_take_later("100/s").is_some_and(|wait| wait > span(18_000)));
    world.run_until(24_000);
    assert_eq!(world.total(1200, 21_000), 0);
    assert!(world.total(22_000, 24_000) >= 198 && world.excess(Unit::Records, 100.0) <= 3.0);
    assert!(world.processes[1].notices.iter().any(|notice| notice.contains("a server asked")));
}

#[test]
fn a_short_run_is_charged_only_what_it_used() {
    for (round_trip, count) in [(0, 1), (50, 1), (0, 7), (50, 300)] {
        let mut world = World::new(round_trip);
        world.start("1000/s --quota 1000/day --quota 5000/month@UTC", Load::Few(count));
        assert!(world.run_until(2000).processes[0].has_exited());
        let quotas = world.summary().unwrap().quotas;
        assert_eq!(quotas.iter().map(|quota| quota.used).collect::<Vec<_>>(), [count; 2]);

        let mut world = World::new(round_trip);
        world.start("1/h --burst 500", Load::Few(count));
        assert_eq!(world.run_until(2000).summary().unwrap().available, 500 - count);
    }
}
