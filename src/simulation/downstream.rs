//! What `--report` concludes, and what `--expect` decides.

use std::time::Duration;

use serde_json::Value;

use super::harness::Simulation;
use super::processes::{Behaviour, Start};
use super::support::*;
use crate::exit::Exit;
use crate::units::{Cost, Time, Unit};

pub fn reporting(options: &str) -> Simulation {
    let (rate, rest) = options.split_once(' ').unwrap_or((options, ""));
    Simulation::new(&format!("{rate} --report --stats s {rest}"))
}

/// The last line of `--stats`, and all that was printed, as one line.
pub fn conclude(simulation: Simulation) -> (Value, String) {
    let run = simulation.run();
    let printed = run.stderr.text();
    let report = printed.lines().filter(|line| !line.starts_with("dripfeed: "));
    assert!(report.into_iter().all(|line| line.chars().count() <= 72), "{printed}");
    (run.last_stats(), printed.replace('\n', " "))
}

#[track_caller]
pub fn assert_sustains(found: &Value, truth: f64, share: f64) {
    let rate = found["sustained_rate"].as_f64().unwrap_or_else(|| panic!("{found}"));
    assert_near(rate, truth, share);
}

pub fn capacity(unit: Unit, per_second: f64) -> impl FnMut(Time, Cost) -> Duration {
    move |_, taken| Duration::from_secs_f64(taken.of(unit) as f64 / per_second)
}

/// Stops for half a second after every 500 lines, so it can take 1,000 a second.
pub fn loader() -> impl FnMut(Time, Cost) -> Duration {
    let mut loaded = 0;
    move |_, taken| {
        let batches = (loaded + taken.records) / 500 - loaded / 500;
        loaded += taken.records;
        millis(500 * batches)
    }
}

/// Like `nc`: it takes all there is until the socket's buffer is full, and goes on once the server
/// has emptied a third of it.
fn behind_a_buffer(lines: f64, per_second: f64) -> impl FnMut(Time, Cost) -> Duration {
    let (mut level, mut then) = (0.0, Time::START);
    move |now, taken| {
        level = (level - (now - then).as_secs_f64() * per_second).max(0.0) + taken.records as f64;
        then = now;
        let excess = if level >= lines { level - lines * 2.0 / 3.0 } else { 0.0 };
        Duration::from_secs_f64(excess / per_second)
    }
}

/// Refuses what exceeds its rate, and a few calls at any rate.
pub fn server(per_second: f64) -> impl FnMut(&Start) -> Behaviour {
    let (mut tokens, mut then, mut random) = (3.0, Time::START, fastrand::Rng::with_seed(1));
    move |start| {
        tokens = f64::min(3.0, tokens + (start.at - then).as_secs_f64() * per_second);
        then = start.at;
        let has_token = tokens >= 1.0;
        tokens -= f64::from(has_token);
        Behaviour::new(millis(10), has_token && random.f64() > 0.02)
    }
}

#[test]
fn a_slow_readers_capacity_is_found() {
    for (options, truth, small_backlog) in [
        ("20/s --ramp 1000/s:20s --for 20", 200.0, 250),
        ("100/s --ramp 50000/s:20s --for 20", 20_000.0, 12_500),
        ("100/s --ramp 3000/s:10s --ramp 100/s:10s --for 30", 1000.0, 750),
        ("1100/s --for 20", 1000.0, 275),
        ("2/s --for 60", 1.0, 1),
    ] {
        let run = |options: &str, most| {
            let simulation = reporting(options).endless_lines();
            let simulation = simulation.with(|world| world.reader.most = most);
            let (found, report) = conclude(simulation.reader(capacity(Unit::Records, truth)));
            assert!(report.contains("The reader fell behind"), "{options}, {most}: {report}");
            found
        };
        assert_sustains(&run(options, 64), truth, 0.02);
        // A reader that takes all there is can be timed only by how often it comes back.
        assert_sustains(
            &run(&format!("{options} --backlog {small_backlog}"), u64::MAX),
            truth,
            0.02,
        );
        let found = run(options, u64::MAX);
        if !found["sustained_rate"].is_null() {
            assert_sustains(&found, truth, 0.02);
        }
    }
    for options in ["10kB/s --ramp 2MB/s:20s --for 20", "unlimited --for 20"] {
        let simulation = reporting(options).endless_lines().with(|world| world.pipe_size = 65_536);
        assert_sustains(&conclude(simulation.reader(capacity(Unit::Bytes, 5e5))).0, 5e5, 0.02);
    }
}

#[test]
fn a_reader_that_works_in_batches_is_measured_over_its_rests_too() {
    let simulation = reporting("100/s --ramp 5000/s:30s --for 30").endless_lines();
    let simulation = simulation.with(|world| world.reader.most = 200);
    assert_sustains(&conclude(simulation.reader(loader())).0, 1000.0, 0.05);
}

#[test]
fn a_reader_behind_a_buffer_is_seen_to_fall_behind() {
    let run = |seconds, backlog| {
        let options = format!("100/s --ramp 10000/s:10s --for {seconds} --expect 2000/s {backlog}");
        conclude(reporting(&options).endless_lines().reader(behind_a_buffer(30_000.0, 950.0)))
    };
    // The more it can take at once, the longer a run must be to hold a whole cycle of its buffer.
    let backlogs = [("--backlog 2500", 40), ("", 80)];
    let lengths = [10, 15, 19, 21, 26, 31, 33, 40, 55, 80, 120];
    for (seconds, (backlog, enough)) in
        lengths.into_iter().flat_map(|it| backlogs.map(|backlog| (it, backlog)))
    {
        let (found, report) = run(seconds, backlog);
        assert!(report.contains("The reader fell behind"), "{seconds} s: {report}");
        assert_eq!(found["expectation_met"], false, "{seconds} s: {report}");
        if found["sustained_rate"].is_null() {
            assert!(seconds < enough && report.contains("Cannot tell"), "{seconds} s: {report}");
        } else {
            assert_sustains(&found, 950.0, 0.1);
        }
    }
}

#[test]
fn a_reader_that_keeps_up_is_not_blamed_and_nor_is_a_limit_that_was_not_set() {
    let ramp = || reporting("100/s --ramp 5000/s:10s --for 10").endless_lines();
    let mut pause = once(ms(2000), 2 * SECOND);
    for simulation in [
        ramp(),
        ramp().reader(|_, _| millis(100)),
        ramp().reader(move |now, _| pause(now)),
        ramp().with(|world| world.reader.returns = ms(7000)),
        ramp().late(jitter(1, millis(10))),
        reporting("20/s --spacing poisson --seed 1 --for 10").endless_lines(),
        reporting("100/2s --spacing batch --for 10").endless_lines(),
        reporting("1/min --for 1h").endless_lines(),
        reporting("700/s --for 10").endless_lines().reader(loader()),
    ] {
        let (found, report) = conclude(simulation);
        assert!(found["sustained_rate"].is_null() && found["bottleneck"].is_null(), "{report}");
        assert!(report.contains("The reader kept up with"), "{report}");
    }
}

#[test]
fn what_cannot_be_measured_is_not_guessed() {
    let (_, report) = conclude(reporting("100/s -q").input(0, lines(30)));
    assert!(report.contains("Cannot tell what the reader can take"), "{report}");
    let idle = reporting("100/s --for 5").endless_lines();
    let (_, report) = conclude(idle.with(|world| world.reader.returns = Time::NEVER));
    assert!(report.contains("The reader took nothing."), "{report}");
}

#[test]
fn slow_input_a_quota_and_a_pause_are_named() {
    let trickle = reporting("10/s --ramp 1000/s:10s");
    let (found, _) = conclude((0..1000).fold(trickle, |run, line| run.input(line * 10, "x\n")));
    assert!(found["bottleneck"] == "input" && found["sustained_rate"].is_null(), "{found}");
    assert_near(found["bottleneck_rate"].as_f64().unwrap(), 100.0, 0.05);
    let (found, report) = conclude(reporting("1000/s --quota 100/s --for 10").endless_lines());
    assert_eq!(found["bottleneck"], "other_limit");
    assert!(report.contains("A quota held the flow to 100 lines/s; cannot tell"), "{report}");
    let (_, report) =
        conclude(reporting("10/s --during 00:00-24:00=pause --for 10").endless_lines());
    assert!(report.contains("Pauses held the flow"), "{report}");
}

#[test]
fn a_replay_is_judged_by_its_speed_as_well_as_its_rate() {
    let log: String = (0..60_000)
        .map(|line| format!("{}.{:02}0 x\n", 1_700_000_000 + line / 100, line % 100))
        .collect();
    let ramp = reporting("1x --ramp 60x:20s --for 20").input(0, log.clone());
    let (found, report) = conclude(ramp.reader(capacity(Unit::Records, 2000.0)));
    assert_sustains(&found, 2000.0, 0.02);
    assert_near(found["sustained_speed"].as_f64().unwrap(), 20.0, 0.05);
    assert!(report.contains("the flow was 20x ("), "{report}");
    let (_, report) = conclude(reporting("10x --for 20").input(0, log));
    assert!(report.contains("kept up with 10x (100"), "{report}");
}

#[test]
fn too_few_slots_are_named_and_do_not_hide_latency() {
    let simulation = reporting("2/s --ramp 200/s:10s --for 10 -j2 -- job").endless_lines();
    let (found, report) = conclude(simulation.command(|_| Behaviour::new(millis(100), true)));
    assert_eq!(found["bottleneck"], "job_slots");
    assert_sustains(&found, 20.0, 0.05);
    assert!(found["by_rate"][5]["p95_s"].as_f64().unwrap() > 0.13, "{report}");
}

#[test]
fn the_rate_at_which_failures_begin_is_found_among_chance_ones() {
    let run = |ramp, limit| {
        let simulation = reporting(&format!("{ramp} --for 30 -j8 -q -- job")).endless_lines();
        conclude(simulation.command(server(limit)))
    };
    for ramp in ["10/s --ramp 200/s:30s", "200/s --ramp 10/s:30s"] {
        let (found, report) = run(ramp, 80.0);
        assert_near(found["failures_began_rate"].as_f64().unwrap(), 80.0, 0.1);
        assert!(report.contains("Failures began at") && report.contains("p99"), "{report}");
    }
    for limit in [55.0, 60.0, 65.0, 70.0, 75.0] {
        let (found, _) = run("10/s --ramp 200/s:30s", limit);
        assert_near(found["failures_began_rate"].as_f64().unwrap(), limit, 0.05);
    }
    assert!(run("10/s --ramp 200/s:30s", 1000.0).0["failures_began_rate"].is_null());
}

#[test]
fn expect_passes_below_a_capacity_and_fails_above_it() {
    type Downstream = fn(Simulation) -> Simulation;
    let downstreams: [(&str, f64, Downstream); 5] = [
        ("", 1000.0, |run| run.reader(capacity(Unit::Records, 1000.0))),
        ("", 3.0, |run| run.reader(capacity(Unit::Records, 3.0))),
        ("", 1000.0, |run| run.reader(loader())),
        ("-j2 -- job", 20.0, |run| run.command(|_| Behaviour::new(millis(100), true))),
        // This server queues what it cannot serve yet, so the slots never run out.
        ("-j1000 -- job", 20.0, |run| {
            let mut free_at = Time::START;
            run.command(move |start| {
                free_at = free_at.max(start.at) + millis(50);
                Behaviour::new(free_at - start.at, true)
            })
        }),
    ];
    for (index, (options, most, downstream)) in downstreams.into_iter().enumerate() {
        for (share, exit) in [
            (0.7, Exit::Done),
            (0.9, Exit::Done),
            (1.1, Exit::BelowExpected),
            (1.4, Exit::BelowExpected),
        ] {
            for seed in [0, 2] {
                let rate = format!("{:.1}/s", most * share);
                let run = Simulation::new(&format!("{rate} --expect {rate} --for 20 {options}"));
                let run = downstream(run.endless_lines().late(jitter(seed, millis(seed)))).run();
                assert_eq!(run.exit, Some(exit), "{index} at {share}: {}", run.stderr.text());
            }
        }
    }
}

#[test]
fn expect_needs_the_rate_to_be_asked_for_and_the_reader_to_last() {
    let exit = |simulation: Simulation| simulation.endless_lines().run().exit.unwrap();
    assert_eq!(exit(Simulation::new("992/s --expect 1000/s --for 10")), Exit::Done);
    for short in ["985/s --for 10", "985/s --burst 5000 --for 10", "2000/s --for 0.5"] {
        let run = Simulation::new(&format!("{short} --expect 1000/s"));
        assert_eq!(exit(run), Exit::BelowExpected, "{short}");
    }
    let run = Simulation::new("1000/s --expect 1000/s --for 10");
    assert_eq!(exit(run.with(|world| world.reader.leaves = ms(9000))), Exit::BelowExpected);
    let mut hang = once(ms(9000), 60 * SECOND);
    let run = Simulation::new("1000/s --expect 1000/s --for 10");
    assert_eq!(exit(run.reader(move |now, _| hang(now))), Exit::BelowExpected);
}

#[test]
fn expect_allows_failures_only_at_higher_rates() {
    let exit = |options: &str, fails_from| {
        let run = Simulation::new(&format!("{options} --for 20 -j8 -q -- job")).endless_lines();
        let run = run.command(move |start| Behaviour::new(millis(10), start.at < ms(fails_from)));
        run.run().exit.unwrap()
    };
    assert_eq!(exit("50/s --expect 50/s", 19_900), Exit::BelowExpected);
    assert_eq!(exit("10/s --ramp 100/s:20s --expect 50/s", 8_000), Exit::BelowExpected);
    assert_eq!(exit("10/s --ramp 100/s:20s --expect 50/s", 15_000), Exit::JobFailed);
}
