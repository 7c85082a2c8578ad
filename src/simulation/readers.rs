//! The reader gets the rate: no more after a stall, and with `--backlog` no less for working in batches.

use std::time::Duration;

use super::harness::Simulation;
use super::support::*;
use crate::units::{Cost, Time};

fn rate_between(run: &Simulation, from: u64, to: u64) -> f64 {
    let reads =
        run.reads().into_iter().filter(|(at, _)| (ms(from * 1000)..ms(to * 1000)).contains(at));
    reads.map(|(_, units)| units).sum::<u64>() as f64 / (to - from) as f64
}

/// A reader like xargs, which takes all there is and then makes a call for each line. Returns the
/// most calls that started in any second.
fn busiest_second_of_calls(
    rate: &str,
    mut call: impl FnMut(Time) -> Duration + 'static,
    seconds: u64,
) -> u64 {
    let starts = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
    let noted = starts.clone();
    let calls = move |now: Time, taken: Cost| {
        let next = |at: Time, _| {
            noted.borrow_mut().push((at, 1));
            at + call(at)
        };
        (0..taken.records).fold(now, next) - now
    };
    Simulation::new(rate).endless_lines().reader(calls).until(ms(seconds * 1000));
    busiest(&starts.take(), SECOND)
}

#[test]
fn a_stalled_reader_meets_no_flood() {
    for (rate, most) in [("5/s", 6), ("100/s", 101), ("1000/s", 1001)] {
        let mut stall = once(ms(1000), 5 * SECOND);
        let run = Simulation::new(rate).endless_lines().reader(move |now, _| stall(now));
        let reads = run.until(ms(9000)).reads();
        assert!(busiest(&reads, SECOND) <= most, "{rate}: {}", busiest(&reads, SECOND));
        assert!(reads.last().unwrap().0 > ms(8700), "{rate} did not resume");
    }
}

#[test]
fn the_backlog_can_be_set_or_turned_off() {
    for (option, piled_up) in
        [("", 25), ("--burst 60", 60), ("--backlog 7", 7), ("--backlog off", 499)]
    {
        let mut stall = once(ms(1000), 5 * SECOND);
        let simulation = Simulation::new(&format!("100/s {option}")).endless_lines();
        let reads = simulation.reader(move |now, _| stall(now)).until(ms(7000)).reads();
        assert_eq!(reads.iter().find(|read| read.0 >= ms(6000)).unwrap().1, piled_up, "{option}");
    }
}

#[test]
fn a_reader_that_starts_late_meets_no_flood() {
    for options in ["5/s", "5/s --backlog 1", "5/s --quota 5/s", "unlimited --quota 5/s"] {
        let run = Simulation::new(options).input(0, lines(40));
        let run = run.with(|world| world.reader.returns = ms(4000)).run();
        assert!(busiest(&run.reads(), SECOND) <= 6, "{options}: {:?}", run.reads());
        assert_eq!((run.output(), run.stderr.text()), (lines(40), String::new()));
    }
}

#[test]
fn a_reader_that_waits_for_the_exit_gets_an_ordinary_pipe_after_30_s() {
    let run = Simulation::new("100/s").input(0, lines(200));
    let run = run.with(|world| world.reader.returns = Time::NEVER).run();
    assert_eq!(run.times()[24], 240);
    assert!((30_000..30_100).contains(&run.times()[25]) && run.now() < ms(32_000));
    assert!(run.stderr.text().contains("nothing for 30s"), "{}", run.stderr.text());
}

#[test]
fn a_poller_gets_the_whole_rate_with_a_backlog_that_covers_a_round() {
    for (rate, gap) in [
        (100, 1000),
        (5, 1000),
        (1, 5000),
        (100, 300),
        (100, 500),
        (100_000, 100),
        (20_000, 2000),
        (100, 10_000),
    ] {
        let backlog = rate * gap / 1000 * 11 / 10 + 1;
        let run = Simulation::new(&format!("{rate}/s --backlog {backlog}"))
            .endless_lines()
            .late(jitter(1, millis(2)));
        let run = run.with(|world| world.pipe_size = if gap < 250 { 4096 } else { u64::MAX });
        let mut wobble = jitter(2, millis(gap / 50));
        // It reads on for as long as it finds the pipe full.
        let absence = move |now, taken: Cost| match taken.bytes {
            4096 => Duration::from_micros(50),
            _ => millis(gap) + wobble(now),
        };
        let rounds = |count: u64| (count * gap).div_ceil(1000);
        let run = run.reader(absence).until(ms(rounds(110) * 1000));
        let first = run.reads().into_iter().find(|read| read.0 > Time::START).unwrap().1;
        assert!(
            rate < 100 || gap < 1000 || first >= rate * gap / 1000 * 98 / 100,
            "{rate}/s: {first}"
        );
        assert_near(rate_between(&run, rounds(10), rounds(110)), rate as f64, 0.015);
        assert_eq!(run.stderr.text(), "");
    }
}

#[test]
fn a_poller_of_keys_gets_the_rate_of_each() {
    let run = Simulation::new("50/s --key field:1 --backlog 110").input(0, "a\nb\n".repeat(5000));
    let run = run.reader(|_, _| SECOND).until(ms(50_000));
    assert_near(rate_between(&run, 10, 50), 100.0, 0.03);
}

#[test]
fn a_bulk_loader_gets_the_whole_rate() {
    for (rate, pipe_size) in [("700/s --backlog 500", u64::MAX), ("700/s --backlog 500", 256)] {
        let mut loaded = 0;
        let loader = move |_, taken: Cost| {
            let batches = (loaded + taken.records) / 500 - loaded / 500;
            loaded += taken.records;
            millis(500 * batches)
        };
        let run = Simulation::new(rate).input(0, "x\n".repeat(7000)).reader(loader);
        let run = run.with(|world| world.pipe_size = pipe_size).run();
        assert_eq!(run.stderr.text(), "");
        assert!(run.now() <= ms(12_000), "{:?} with a pipe of {pipe_size}", run.now());
    }
}

#[test]
fn a_poller_gets_all_that_a_quota_allows_if_it_polls_once_a_window() {
    let run = Simulation::new("100/s --quota 100/s --backlog 110").endless_lines();
    let run = run.reader(|_, _| millis(1005)).until(ms(60_000));
    assert_near(rate_between(&run, 10, 60), 100.0, 0.03);
    assert!(busiest(&run.reads(), SECOND) <= 100);
}

#[test]
fn a_backlog_that_was_asked_for_may_be_larger_than_the_pipe() {
    let run = Simulation::new("1000/s --backlog 2000").endless_lines();
    let run = run.reader(|_, taken: Cost| millis(if taken.bytes == 256 { 1 } else { 1000 }));
    let run = run.with(|world| world.pipe_size = 256).until(ms(60_000));
    assert_near(rate_between(&run, 0, 60), 1000.0, 0.03);
}

#[test]
fn a_poller_never_finds_more_than_a_quota_allows() {
    let run = Simulation::new("100/s --quota 60/2s --backlog 300").endless_lines();
    let reads = run.reader(|_, _| 3 * SECOND).until(ms(60_000)).reads();
    assert_eq!(busiest(&reads, 2 * SECOND), 60);
}

#[test]
fn a_reader_that_is_slow_for_each_record_earns_nothing() {
    for call in [250, 500, 700, 1000] {
        for slow_until in (3000..16_000).step_by(250) {
            let calls = move |at| if at < ms(slow_until) { millis(call) } else { Duration::ZERO };
            let most = busiest_second_of_calls("5/s", calls, 20);
            assert!(most <= 9, "{most} after calls of {call} ms until {slow_until}");
        }
    }
}

#[test]
fn a_reader_that_takes_a_little_at_a_time_earns_nothing() {
    let run = Simulation::new("100/s").endless_lines().reader(|_, _| millis(400));
    let run = run.with(|world| world.reader.most = 40).until(ms(60_000));
    assert!(run.world().in_pipe <= 2 * 25, "{}", run.world().in_pipe);
}

#[test]
fn slow_calls_at_random_earn_nothing() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (share, length) =
            ([0.1, 0.3, 0.5][seed as usize % 3], [500, 1000, 2000, 4000][seed as usize % 4]);
        let calls = move |_| if random.f64() < share { millis(length) } else { Duration::ZERO };
        let most = busiest_second_of_calls("5/s", calls, 120);
        assert!(most <= 9, "{most} with seed {seed}");
    }
}

#[test]
fn slow_calls_at_random_earn_nothing_at_a_higher_rate() {
    let floods = |&seed: &u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (share, length) = ([0.002, 0.01, 0.04][seed as usize % 3], 500 << (seed % 4));
        let calls = move |_| if random.f64() < share { millis(length) } else { Duration::ZERO };
        busiest_second_of_calls("100/s", calls, 120) > 100 + 50
    };
    assert_eq!((0..24).filter(floods).count(), 0);
}
