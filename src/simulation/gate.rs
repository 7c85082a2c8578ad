//! Runs in which the flow keeps its schedule although the downstream does not, and what `--expect`
//! makes of those and of replays.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::downstream::{assert_sustains, capacity, conclude, loader, reporting, server};
use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;
use crate::exit::Exit;
use crate::units::{Time, Unit};

/// A producer of 100 lines a second.
fn trickle(run: Simulation, seconds: u64) -> Simulation {
    (0..100 * seconds).fold(run, |run, line| run.input(line * 10, "x\n"))
}

/// A log of 80 seconds, with so many lines in each.
fn log(lines_in: fn(u64) -> u64) -> String {
    let second = |second| {
        let count = lines_in(second);
        (0..count)
            .map(move |line| format!("{}.{:03} x\n", 1_700_000_000 + second, line * 1000 / count))
    };
    (0..80).flat_map(second).collect()
}

fn flat_log() -> String {
    log(|_| 20)
}

fn bursty_log() -> String {
    log(|second| if second % 20 < 15 { 10 } else { 60 })
}

fn hanging_at(run: Simulation, millis: u64) -> Simulation {
    let mut hang = once(ms(millis), 60 * SECOND);
    run.reader(move |now, _| hang(now))
}

fn taking(run: Simulation, per_second: f64) -> Simulation {
    run.reader(capacity(Unit::Records, per_second))
}

#[track_caller]
fn assert_says(run: Simulation, is_met: bool, words: &str) {
    let (found, report) = conclude(run);
    assert!(found["expectation_met"] == is_met && report.contains(words), "{report}");
}

#[test]
fn a_reader_that_hangs_fails_however_much_the_pipe_holds() {
    for at in [2000, 4000, 5400] {
        for backlog in ["", "--backlog off", "--backlog 5000"] {
            let run = reporting(&format!("100/s --for 6 --expect 100/s {backlog}"));
            assert_says(hanging_at(run.endless_lines(), at), false, "fell behind");
        }
        let replay = reporting("10x --backlog off --expect 200/s").input(0, flat_log());
        assert_says(hanging_at(replay, at), false, "fell behind");
        let shedding = trickle(reporting("200/s --drop --expect 100/s"), 6);
        assert_says(hanging_at(shedding, at), false, "fell behind");
    }
}

#[test]
fn a_reader_that_hangs_after_falling_behind_fails() {
    let (mut work, mut hang) = (capacity(Unit::Records, 80.0), once(ms(8000), 60 * SECOND));
    let run = reporting("100/s --for 10 --expect 50/s --backlog 25").endless_lines();
    assert_says(run.reader(move |now, taken| work(now, taken) + hang(now)), false, "Cannot tell");
}

#[test]
fn a_slow_reader_is_blamed_though_the_pipe_or_a_drop_spares_the_flow() {
    for most in [u64::MAX, 16] {
        for run in [
            reporting("100/s --for 6 --backlog off").endless_lines(),
            reporting("5x --for 6 --queue 10 --drop").input(0, flat_log()),
            trickle(reporting("1000/s"), 6),
            trickle(reporting("200/s --drop"), 20),
        ] {
            let (found, report) = conclude(taking(run.with(|it| it.reader.most = most), 50.0));
            assert!(report.contains("The reader fell behind"), "{most}: {report}");
            assert_sustains(&found, 50.0, 0.05);
        }
        let run = reporting("100/s --for 6 --backlog off --expect 100/s").endless_lines();
        let run = run.with(|it| it.reader.most = most).reader(|now, taken| {
            Duration::from_secs(if now < ms(3000) { 0 } else { taken.records }) / 30
        });
        assert_says(run, false, "fell behind");
    }
}

#[test]
fn a_reader_that_starts_late_is_measured_from_its_first_take() {
    let run = reporting("100/s --for 6 --backlog off").endless_lines();
    let run = taking(run.with(|world| world.reader.returns = ms(1700)), 50.0);
    assert_sustains(&conclude(run).0, 50.0, 0.05);
}

#[test]
fn a_run_may_end_within_a_readers_usual_rest() {
    for tenths in 100..112 {
        for backlog in ["", "--backlog off"] {
            let run = || {
                let length = f64::from(tenths) / 10.0;
                reporting(&format!("700/s --for {length} --expect 700/s {backlog}")).endless_lines()
            };
            assert_says(run().reader(loader()), true, "kept up");
            assert_says(run().reader(|_, _| millis(200)), true, "kept up");
        }
    }
}

#[test]
fn jobs_that_pile_up_fail_but_uneven_ones_pass() {
    let run = || reporting("10/s --for 8 --expect 10/s -j100 -- job").endless_lines();
    let mut free_at = Time::START;
    let queueing = run().command(move |start| {
        free_at = free_at.max(start.at) + millis(if start.number < 40 { 1 } else { 200 });
        Behaviour::new(free_at - start.at, true)
    });
    assert_says(queueing, false, "5 jobs/s");
    for seed in 0..20 {
        let mut latency = jitter(seed, SECOND);
        let uneven = run().command(move |start| Behaviour::new(latency(start.at), true));
        assert_says(uneven, true, "got through");
    }
}

#[test]
fn failures_at_a_steady_rate_are_not_excused() {
    for rate in ["12/s", "100/s", "5/s --ramp 12/s:0.5"] {
        let run = reporting(&format!("{rate} --for 8 --expect 10/s -q -- job")).endless_lines();
        let run = run.command(|start| Behaviour::new(millis(1), start.at < ms(2400)));
        assert_says(run, false, "runs failed");
    }
}

#[test]
fn the_gate_goes_by_the_figure_in_the_verdict() {
    let late = reporting("100/s --expect 100/s").input(0, lines(200)).input(6000, "x\n");
    assert_says(late, false, "the flow was held to");
    let quota = reporting("100/s --for 6 --quota 200/min --expect 100/s").endless_lines();
    assert_says(quota, false, "the flow was held to");
    assert_says(trickle(reporting("200/s --expect 100/s"), 6), true, "The input held");
}

#[test]
fn a_replay_proves_no_more_than_its_log_asks_for() {
    for seed in 0..5 {
        let run = |expected| {
            let run = reporting(&format!("10x --expect {expected}")).input(0, flat_log());
            taking(run.late(jitter(seed, millis(15))), 400.0)
        };
        assert_says(run("205/s"), false, "the run never asked for more than 20");
        assert_says(run("200/s"), true, "kept up with 10x (20");
    }
}

#[test]
fn a_replays_rate_is_met_by_its_busiest_window() {
    let run = |expected| reporting(&format!("10x --expect {expected}")).input(0, bursty_log());
    assert_says(taking(run("300/s"), 700.0), true, "kept up with 10x");
    assert_says(taking(run("300/s"), 150.0), false, "fell behind");
}

#[test]
fn a_speed_is_met_only_if_the_bursts_kept_it_too() {
    let run = |options: &str| reporting(options).input(0, bursty_log());
    assert_says(taking(run("10x --expect 10x"), 700.0), true, "Expected 10x: met.");
    // The reader is 0.5 s behind after each burst, which the usual backlog of a load test absorbs.
    assert_says(taking(run("10x --expect 10x"), 300.0), true, "Expected 10x: met.");
    assert_says(taking(run("10x --expect 10x --backlog 75"), 300.0), false, "x was sustained");
    assert_says(taking(run("10x --expect 10x"), 150.0), false, "x was sustained");
    assert_says(taking(run("10x --expect 10x --backlog off"), 150.0), false, "x was sustained");
    assert_says(taking(run("10x --expect 3x"), 300.0), true, "Expected 3x: met.");
    assert_says(run("5x --expect 10x"), false, "never asked for more than 5x");
    assert_says(run("10x --expect 10x --total 300/s"), false, "not met");
    assert_says(run("10x --expect 10x --total 100/s --drop"), false, "dropped");
    let failing = run("10x --expect 5x -j9 -q -- job");
    let failing = failing.command(|start| Behaviour::new(millis(1), start.at < ms(6000)));
    assert_says(failing, false, "runs failed");
    assert!(task("10/s --expect 10x").is_err_and(|error| error.to_string().contains("replay")));
}

/// Takes everything at once, as `psql` does into a socket, and works it off at its own pace.
fn buffering(run: Simulation, per_second: f64) -> Simulation {
    let done = Rc::new(Cell::new(Time::START));
    let finishes = done.clone();
    let mut work = capacity(Unit::Records, per_second);
    run.with(|world| world.reader.finishes = Box::new(move || finishes.get())).reader(
        move |now, taken| {
            done.set(done.get().max(now) + work(now, taken));
            Duration::ZERO
        },
    )
}

#[test]
fn work_left_in_a_readers_buffer_counts() {
    let run = |most| buffering(reporting("1000/s --for 30 --expect 1000/s").endless_lines(), most);
    assert_says(run(478.0), false, "had not finished and closed its input 30s after the run");
    assert_eq!(run(478.0).run().now(), ms(60_000));
    assert_says(run(800.0), false, "It finished 7.5s after the run");
    assert_sustains(&conclude(run(800.0)).0, 800.0, 0.03);
    assert_says(run(1010.0), true, "kept up with 1000");
    let ramp = reporting("100/s --ramp 2000/s:30s --for 30").endless_lines();
    assert_sustains(&conclude(buffering(ramp, 1000.0)).0, 1000.0, 0.05);
}

#[test]
fn a_reader_has_a_second_to_exit() {
    let run = |exits| {
        let run = reporting("100/s --for 5 --expect 100/s").endless_lines();
        run.with(|world| world.reader.finishes = Box::new(move || ms(exits)))
    };
    assert_says(run(5990), true, "kept up");
    assert_says(run(6500), false, "It finished 1.5s after");
    let interrupted = run(9000).signal(5500, rustix::process::Signal::INT).run();
    assert_eq!(interrupted.now(), ms(5500));
}

#[test]
fn what_was_never_written_is_not_counted_as_taken() {
    let run = reporting("2000/s --for 10").endless_lines().with(|world| world.pipe_size = 2000);
    assert_sustains(&conclude(taking(run, 1000.0)).0, 1000.0, 0.02);
}

#[test]
fn a_reader_a_tenth_too_slow_falls_behind_in_five_seconds() {
    for most in [2, 400, u64::MAX] {
        let run = reporting("2200/s --for 5").endless_lines().with(|it| it.reader.most = most);
        let (found, report) = conclude(taking(run, 2000.0));
        assert_eq!(found["bottleneck"], "reader", "{most}: {report}");
        assert_sustains(&found, 2000.0, 0.01);
    }
}

#[test]
fn one_stall_is_forgiven_and_a_second_is_not() {
    let run = |second| {
        let (mut one, mut two) = (once(ms(6000), 4 * SECOND), once(second, 4 * SECOND));
        let run = reporting("100/s --for 20 --expect 100/s").endless_lines();
        run.reader(move |now, _| one(now) + two(now))
    };
    assert_says(run(Time::NEVER), true, "lost to stalls");
    assert_says(run(ms(13_000)), false, "fell behind");
}

#[test]
fn failures_at_a_constant_rate_are_given_as_a_share() {
    for slots in ["-j1", "-j8"] {
        let mut answer = server(40.0);
        let run = reporting(&format!("80/s --for 10 {slots} -q -- job")).endless_lines();
        // The first calls find the server rested.
        let run = run.command(move |start| match start.number {
            0..40 => Behaviour::new(millis(20), true),
            _ if slots == "-j1" => Behaviour::new(millis(20), start.number % 2 == 0),
            _ => answer(start),
        });
        let (found, report) = conclude(run);
        assert!(found["failures_began_rate"].is_null(), "{report}");
        assert!(report.contains("runs failed (4") && !report.contains("-j"), "{report}");
    }
}

#[test]
fn ceilings_hold_latency_and_failures() {
    // Of each 100 jobs, 3 are slow, and `failing` fail.
    let exit = |goals: &str, failing| {
        let run = Simulation::new(&format!("100/s --for 10 -j99 {goals} -- job")).endless_lines();
        let run = run.command(move |start| {
            let length = if start.number % 100 < 3 { 200 } else { 20 };
            Behaviour::new(millis(length), start.number % 100 >= failing)
        });
        run.run().exit.unwrap()
    };
    for (goals, failing, right) in [
        ("--expect 100/s --expect p50=21ms --expect P95=21ms --expect p99=0.21s", 0, Exit::Done),
        ("--expect 100/s --expect p99=190ms", 0, Exit::BelowExpected),
        ("--expect p50=19ms --expect p99=1s", 0, Exit::BelowExpected),
        ("--expect 200/s --expect p99=1s", 0, Exit::BelowExpected),
        ("--expect p99=1s", 1, Exit::BelowExpected),
        ("--expect 100/s --expect failures=1%", 1, Exit::Done),
        ("--expect 100/s --expect failures=1.5%", 2, Exit::BelowExpected),
        ("--expect failures=0", 0, Exit::Done),
    ] {
        assert_eq!(exit(goals, failing), right, "{goals}");
    }
    for (goal, cure) in [
        ("p99=50ms", "--workers 1"),
        ("p99=50 -- job", "p99=50ms"),
        ("p90=1s -- job", "p95="),
        ("p99 -- job", "p99=50ms"),
        ("failures=5 -- job", "failures=1%"),
        ("failures=101% -- job", "100%"),
    ] {
        let error = task(&format!("1/s --expect {goal}")).err().expect(goal);
        assert!(format!("{error:#}").contains(cure), "{goal}: {error:#}");
    }
}

#[test]
fn a_slow_rate_hides_neither_a_quota_nor_full_slots() {
    let run = reporting("1/s --quota 5/min --for 12 --expect 1/s").endless_lines();
    assert_says(run, false, "A quota held");
    for (length, is_met, words) in [(1300, false, "slots were full"), (900, true, "got through")] {
        let run = reporting("1/s --for 6 --expect 1/s -- job").endless_lines();
        assert_says(run.command(move |_| Behaviour::new(millis(length), true)), is_met, words);
    }
}

#[test]
fn a_falling_ramp_shows_the_capacity_too() {
    for length in [5, 10] {
        let run = reporting(&format!("1000/s --ramp 100/s:{length}s --for {length}"));
        let run = taking(run.endless_lines(), 500.0).with(|world| world.reader.most = 64);
        assert_sustains(&conclude(run).0, 500.0, 0.05);
    }
}

#[test]
fn a_reader_that_is_late_for_a_short_run_is_not_said_to_take_nothing() {
    let run = reporting("1000/s --expect 1000/s").input(0, lines(100));
    assert_says(run.with(|world| world.reader.returns = ms(500)), false, "too short");
}
