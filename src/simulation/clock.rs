//! `--during` and `--while` through the whole loop: the flow follows them, and no change floods.

use std::time::{Duration, SystemTime};

use jiff::civil::date;

use super::harness::Simulation;
use super::limits::{set_name, share};
use super::processes::Behaviour;
use super::support::*;
use crate::control::local_zone;
use crate::exit::Exit;
use crate::shared::MemoryStore;
use crate::units::Time;

/// A run that starts ten seconds before noon, local time, and whose clock then jumps by `step`
/// at 100 s.
fn near_noon(options: &str, step: Duration) -> Simulation {
    let local = date(2027, 1, 7).at(11, 59, 50, 0);
    let start = SystemTime::try_from(local_zone().unwrap().to_timestamp(local).unwrap()).unwrap();
    let wall = move |now: Time| {
        start + (now - Time::START) + if now >= ms(100_000) { step } else { Duration::ZERO }
    };
    Simulation::new(options).wall_clock(wall)
}

fn count(times: &[u64], from_second: u64, to_second: u64) -> usize {
    times.iter().filter(|&&at| (from_second * 1000..to_second * 1000).contains(&at)).count()
}

#[test]
fn a_change_of_rate_never_floods() {
    let flows = [("", 1), ("--key field:1", 1), ("--burst 5", 5), ("-j4 -- job", 1)];
    for (options, burst) in flows {
        for (during, per_second) in [("pause", 0), ("1/h", 0), ("2/s", 2), ("50/s", 50)] {
            let options = format!("20/s --during 12:00-12:01={during} {options}");
            let run = near_noon(&options, Duration::ZERO).input(0, "x\n".repeat(7000));
            let run = run.command(|_| Behaviour::new(millis(1), true)).until(ms(80_000));
            let times = run.times();
            for (from, to, rate) in [(0, 10, 20), (10, 70, per_second), (70, 80, 20)] {
                let expected = rate * (to - from) as usize;
                let sent = count(&times, from, to);
                assert!(sent.abs_diff(expected) <= burst, "{options}: {sent} from {from} s");
                let first_tenth = times.iter().filter(|&&at| at / 100 == from * 10).count();
                assert!(first_tenth <= rate / 10 + burst, "{options}: {first_tenth} at {from} s");
            }
        }
    }
}

#[test]
fn the_end_of_an_unlimited_span_brings_the_rate_back_at_once() {
    let run = near_noon("10kB/s --during 11:00-12:00=unlimited", Duration::ZERO).endless_lines();
    let run = run.with(|world| world.pipe_size = 8192).reader(|_, _| millis(10));
    let events = run.until(ms(12_000)).events();
    let sent = |from, to| {
        let within = events.iter().filter(|(at, _)| (ms(from)..ms(to)).contains(at));
        within.map(|(_, bytes)| bytes).sum::<u64>() as f64
    };
    assert!(sent(9000, 10_000) > 5e5);
    assert_near(sent(10_100, 11_900), 1.8e4, 0.05);
}

#[test]
fn a_clock_that_jumps_out_of_a_pause_earns_nothing() {
    let run = near_noon("20/s --during 12:00-18:00=pause", Duration::from_secs(7 * 3600));
    let run = run.endless_lines().until(ms(110_000));
    let times = run.times();
    assert_eq!([count(&times, 10, 100), count(&times, 101, 110)], [0, 180]);
    assert!(count(&times, 100, 101) <= 21);
    assert_eq!(run.stderr.text(), "dripfeed: paused by --during until Thu 18:00\n");
}

#[test]
fn a_pause_drops_under_drop_and_holds_a_replay() {
    let shedding = near_noon("20/s --drop --during 12:00-12:01=pause", Duration::ZERO);
    let run = shedding.input(0, "a\n").input(30_000, "b\n").input(71_000, "c\n").run();
    assert_eq!((run.output(), run.dropped.text()), ("a\nc\n".into(), "b\n".into()));

    let log: String = (0..30).map(|second| format!("{}.000 x\n", 1_700_000_000 + second)).collect();
    let replay = near_noon("1x --during 12:00-12:01=pause", Duration::ZERO).input(0, log).run();
    let times = replay.times();
    assert_eq!([count(&times, 0, 10), count(&times, 10, 70), count(&times, 70, 80)], [10, 0, 10]);
}

/// Each check takes 100 ms, so they start every 1.1 s. Those that start from 5 s to 20 s fail,
/// which pauses the flow from 5.6 s to 21 s.
fn with_lag(options: &str) -> Simulation {
    Simulation::new(&format!("--while fresh {options}"))
        .check(|now| (millis(100), !(ms(5000)..ms(20_000)).contains(&now)))
}

fn between(times: &[u64], from: u64, to: u64) -> usize {
    times.iter().filter(|at| (from..to).contains(at)).count()
}

#[test]
fn a_failing_check_pauses_every_kind_of_flow_and_earns_nothing() {
    let flows = [
        ("20/s", 1),
        ("40B/s --lines", 1),
        ("20/s --key field:1", 1),
        ("20/s --burst 5", 5),
        ("20/s --queue 50", 1),
        ("20/s -j4 -- job", 1),
        ("1/s --during 00:00-24:00=20/s", 1),
        ("500/s --during 00:00-24:00=20/s", 1),
    ];
    for (options, burst) in flows {
        let run = with_lag(options).input(0, "x\n".repeat(7000)).until(ms(31_000));
        let times = run.times();
        assert_eq!((times[0], between(&times, 100, 101)), (100, burst), "{options}");
        assert_eq!(between(&times, 5600, 21_000), 0, "{options}");
        assert!((1..=1 + burst).contains(&between(&times, 21_000, 21_100)), "{options}");
        assert!(between(&times, 21_000, 31_000).abs_diff(200) <= burst, "{options}");
        assert_eq!(
            run.stderr.text(),
            "dripfeed: paused by --while: the check exited with 1\n\
             dripfeed: the check of --while passes after 15.4s\n",
            "{options}"
        );
    }
}

#[test]
fn a_retry_waits_for_the_check_and_is_not_spent() {
    let run = with_lag("1/s --retries 1 -- job").input(5000, "a\n");
    let is_lagging = |at| (ms(5000)..ms(20_000)).contains(&at);
    let run = run.command(move |start| Behaviour::new(millis(700), !is_lagging(start.at))).run();
    assert_eq!((run.times(), run.exit), (vec![5000, 21_000], Some(Exit::Done)));
}

#[test]
fn drop_drops_in_a_pause_but_not_in_the_wait_for_the_first_check() {
    let run = with_lag("20/s --drop").input(0, "a\n").input(9000, "b\n").input(22_000, "c\n").run();
    assert_eq!((run.output(), run.dropped.text()), ("a\nc\n".into(), "b\n".into()));

    let slow = Simulation::new("20/s --drop --while fresh").check(|_| (9 * SECOND, true));
    let run = slow.input(0, "a\n").until(ms(8000));
    assert!(run.world().consumed.is_empty());
    let run = run.run();
    assert_eq!((run.times(), run.stderr.text()), (vec![9000], String::new()));
}

#[test]
fn a_replay_goes_on_from_where_the_check_paused_it() {
    let log: String = (0..30).map(|second| format!("{}.000 x\n", 1_700_000_000 + second)).collect();
    let times = with_lag("1x").input(0, log).run().times();
    assert_eq!(times[..8], [100, 1100, 2100, 3100, 4100, 5100, 21_000, 22_000]);
}

#[test]
fn no_set_lifts_the_pause_and_the_rate_that_was_set_follows_it() {
    let by_pid = with_lag("20/s --stats s").set(8000, "50/s");
    let store = MemoryStore::new(millis(2));
    let by_name = share(with_lag("20/s --stats s --shared NAME"), &store);
    let runs = [by_pid, by_name].map(|run| run.endless_lines().until(ms(3000)));
    set_name(&store, 3000, "50/s");
    for run in runs {
        let run = run.until(ms(15_000));
        assert_eq!(run.last_stats()["paused_by"], "while");
        assert_eq!(run.last_stats()["waiting_for"], "pause");
        let run = run.until(ms(31_000));
        assert!(run.last_stats()["paused_by"].is_null());
        assert_eq!(between(&run.times(), 5600, 21_000), 0);
        assert!(between(&run.times(), 21_000, 21_100) <= 6);
        assert_near(between(&run.times(), 21_000, 31_000) as f64, 500.0, 0.02);
    }
}

#[test]
fn a_check_that_hangs_fails_after_ten_seconds() {
    let hangs_once = |now| (if now == ms(1000) { 3600 * SECOND } else { Duration::ZERO }, true);
    let run = Simulation::new("10/s --while fresh").check(hangs_once).endless_lines();
    let run = run.until(ms(13_000));
    let counts = [(0, 11), (11, 12), (12, 13)].map(|(from, to)| count(&run.times(), from, to));
    assert_eq!(counts, [110, 0, 10]);
    assert!(run.stderr.text().contains("the check took over 10s, and was ended"));
}

#[test]
fn a_check_that_flaps_gets_few_notices() {
    let flaps = |now: Time| (Duration::ZERO, (now - Time::START).as_secs().is_multiple_of(2));
    let run = Simulation::new("10/s --while fresh").check(flaps).endless_lines().until(ms(150_000));
    let notices = run.stderr.text();
    assert_eq!(["paused by", "passes after"].map(|words| notices.matches(words).count()), [5, 5]);
}

#[test]
fn a_run_that_was_stopped_sends_nothing_on_an_old_verdict() {
    let run = with_lag("20/s").late(once(ms(3000), 6 * SECOND)).endless_lines().until(ms(25_000));
    assert_eq!(between(&run.times(), 3100, 20_000), 0);
    assert_eq!(count(&run.times(), 23, 25), 40);
}

#[test]
fn a_check_that_flaps_does_not_lift_a_lower_rate() {
    let flaps = |now: Time| (Duration::ZERO, (now - Time::START).as_secs().is_multiple_of(2));
    let flows = ["100/s", "100/s --key field:1", "unlimited --lines", "100/s --shared NAME"];
    let sent = flows.map(|flow| {
        let run = Simulation::new(&format!("{flow} --during 00:00-24:00=1/10s --while fresh"));
        let run =
            if flow.contains("NAME") { share(run, &MemoryStore::new(millis(2))) } else { run };
        run.check(flaps).input(0, "x\n".repeat(100)).until(ms(59_000)).times().len()
    });
    assert!(sent.iter().all(|sent| (5..=6).contains(sent)), "{sent:?}");
}
