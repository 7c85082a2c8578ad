//! Rates, bursts, catch-up, quotas and schedules.

use super::harness::Simulation;
use super::support::*;
use std::time::Duration;

use crate::units::Time;

#[test]
fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
    let times = Simulation::new("10/s --burst 20").input(0, lines(100)).run().times();
    let expected: Vec<u64> = (0..100u64).map(|line| line.saturating_sub(19) * 100).collect();
    assert_eq!(times, expected);
    assert_eq!(times.last(), Some(&8000));
}

#[test]
fn a_line_under_the_rate_goes_when_it_arrives() {
    let run = Simulation::new("10/s").input(0, "a\n").input(137, "b\n").input(5003, "c\n").run();
    assert_eq!(run.times(), [0, 137, 5003]);
}

#[test]
fn idle_input_earns_no_credit() {
    let run = Simulation::new("100/s").input(0, "first\n").input(5000, lines(500)).run();
    assert_eq!(busiest(&run.events(), SECOND), 100);
    assert_eq!(run.times().last(), Some(&(5000 + 4990)));
}

#[test]
fn being_stopped_earns_no_more_than_the_catch_up() {
    let run =
        Simulation::new("1000/s").endless_lines().late(once(ms(1000), 5 * SECOND)).until(ms(8000));
    assert_eq!(busiest(&run.events(), SECOND), 1020);
}

#[test]
fn a_late_wake_up_is_made_up() {
    let run =
        Simulation::new("1000/s").endless_lines().late(once(ms(1000), millis(15))).until(ms(3000));
    assert_eq!(run.passed(), 3001);
}

#[test]
fn slow_bytes_flow_in_small_even_pieces() {
    let events = Simulation::new("30kB/s").endless_bytes().until(ms(2000)).events();
    for tenth in 0..19 {
        let within = events
            .iter()
            .filter(|(at, _)| (ms(100 * tenth + 1)..=ms(100 * tenth + 100)).contains(at));
        assert_eq!(within.map(|(_, bytes)| bytes).sum::<u64>(), 3000);
    }
    assert!(events.iter().all(|&(_, bytes)| bytes <= 300));
    let events = Simulation::new("1MB/s").endless_bytes().until(ms(100)).events();
    assert!(events[1..].iter().all(|&(_, bytes)| bytes == 4096), "{events:?}");
}

#[test]
fn it_wakes_at_most_once_a_millisecond_unless_it_spins() {
    let run = Simulation::new("1000000/s")
        .endless_lines()
        .late(jitter(1, millis(1) / 10))
        .until(ms(1000));
    assert!(run.world().wake_ups <= 1001, "{}", run.world().wake_ups);
    let events = Simulation::new("20000/s --sleep spin").endless_lines().until(ms(10)).events();
    assert_eq!(events, (0..=200).map(|line| (Time(line * 50_000), 1)).collect::<Vec<_>>());
}

#[test]
fn awkward_rates_are_exact() {
    for (rate, seconds, lines) in [
        ("1500/s", 10, 15_000),
        ("500000/s", 2, 1_000_000),
        ("0.5/s", 600, 300),
        ("30/min", 600, 300),
    ] {
        let run = Simulation::new(rate).endless_lines().until(ms(seconds * 1000));
        assert_eq!(run.passed(), lines + 1, "{rate}");
    }
}

#[test]
fn a_line_larger_than_the_burst_passes_whole_and_is_paid_off() {
    let input = format!("{}\nnext\n", "x".repeat(4999));
    let run = Simulation::new("1kB/s --lines --burst 100B").input(0, input).run();
    assert_eq!(run.events(), [(ms(0), 5000), (ms(4905), 5)]);
    let run =
        Simulation::new("1kB/s --lines").input(0, format!("{}\nnext\n", "x".repeat(4999))).run();
    assert_eq!(run.times(), [0, 5000]);
}

#[test]
fn chunks_are_counted_and_the_last_may_be_short() {
    let run = Simulation::new("2/s --chunk 4").input(0, "abc").input(100, "defghij").run();
    let times: Vec<Time> = run.events().iter().map(|&(at, _)| at).collect();
    assert_eq!((times, run.output()), ([100, 600, 1100].map(ms).into(), "abcdefghij".into()));
}

#[test]
fn batches_come_in_steps_counted_from_the_start() {
    let run = Simulation::new("3/s --spacing batch").input(400, lines(8)).run();
    assert_eq!(run.times(), [400, 400, 400, 1000, 1000, 1000, 2000, 2000]);
    let run = Simulation::new("10/2ms --spacing batch")
        .endless_lines()
        .late(once(ms(50), millis(7)))
        .until(ms(100));
    assert_eq!(run.passed(), 510);
}

#[test]
fn a_quota_holds_where_burst_plus_refill_would_not() {
    let run = Simulation::new("10/s --burst 10 --quota 10/2s").input(0, lines(45)).run();
    assert_eq!(busiest(&run.events(), 2 * SECOND), 10);
    assert!(run.now() < ms(8200), "{:?}", run.now());
}

#[test]
fn a_large_quota_errs_under_by_at_most_two_percent() {
    let run = Simulation::new("1GB/s --quota 100MB/s").endless_bytes().until(ms(59_999));
    assert!(busiest(&run.events(), SECOND) <= 100_000_000);
    assert!(run.passed() as f64 >= 0.98 * 6e9, "{}", run.passed());
}

#[test]
fn several_quotas_hold_at_once_in_either_unit() {
    let run = Simulation::new("100/s --quota 5/s --quota 24B/min").input(0, "x\n".repeat(13)).run();
    assert_eq!(busiest(&run.events(), SECOND), 5);
    assert_eq!(run.times()[11..], [2030, 60_100]);
}

#[test]
fn a_quota_is_judged_by_when_a_held_up_reader_gets_the_records() {
    let mut stall = once(ms(0), 5 * SECOND);
    let run = Simulation::new("100/s --quota 30/2s")
        .endless_lines()
        .reader(move |now, _| stall(now))
        .until(ms(12_000));
    assert_eq!(busiest(&run.reads(), 2 * SECOND), 30);
}

#[test]
fn a_record_that_can_never_fit_a_quota_is_an_error_or_a_drop() {
    let input = "ok\nfar too long a line\nok\n";
    let waiting = Simulation::new("100/s --quota 10B/h").input(0, input).run();
    let error = waiting.stderr.text();
    assert_eq!(waiting.exit, Some(crate::exit::Exit::Error));
    assert!(error.contains("can never fit --quota 10 B/h"), "{error}");
    assert_eq!(waiting.output(), "ok\n");
    for options in ["--drop", "--drop --queue 5", "--drop --queue 5 --key host"] {
        let run = Simulation::new(&format!("100/s --quota 10B/h {options}")).input(0, input).run();
        assert_eq!(
            (run.output().as_str(), run.dropped.text().as_str()),
            ("ok\nok\n", "far too long a line\n")
        );
        assert!(run.now() < ms(100));
    }
}

#[test]
fn ramps_send_the_integral_of_their_schedule() {
    let ramps = [
        ("10/s --ramp 100/s:10s", 10, 550),
        ("100/s --ramp 10/s:10s", 10, 550),
        ("10/s --ramp 10/s:2s --ramp 500/s:0 --ramp 500/s:2s --ramp 20/s:0", 6, 20 + 1000 + 40),
        ("100/s --ramp 50000/s:30s", 30, 751_500),
        ("1/min --ramp 1/s:1h", 7200, 1830 + 3600),
    ];
    for (ramp, seconds, integral) in ramps {
        let run = Simulation::new(ramp).endless_lines().until(ms(seconds * 1000));
        // The first line goes at once, and the last may be up to a wake-up behind.
        let last = run.events().last().unwrap().0;
        let unsent = (run.counters().target_rate.unwrap()
            * (ms(seconds * 1000) - last).as_secs_f64()) as u64;
        assert!((run.passed() - 1 + unsent).abs_diff(integral) <= 1, "{ramp}: {}", run.passed());
    }
    let bytes =
        Simulation::new("1MB/s --ramp 9GB/s:2s --sleep thread").endless_bytes().until(ms(1000));
    let seconds = bytes.events().last().unwrap().0.seconds();
    let integral = 1e6 * seconds + (9e9 - 1e6) / 4.0 * seconds * seconds;
    assert!((bytes.passed() as f64 - 1.0 - integral).abs() <= 1.0);
}

#[test]
fn a_ramp_has_no_spike() {
    let events =
        Simulation::new("10/s --ramp 100/s:10s").endless_lines().until(ms(10_000)).events();
    let gaps: Vec<Duration> = events.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    assert!(events.iter().all(|&(_, lines)| lines == 1));
    assert!(gaps.windows(2).all(|pair| pair[1] <= pair[0]) && gaps[gaps.len() - 1] >= millis(10));
}

#[test]
fn poisson_gaps_are_exponential_and_repeat_with_their_seed() {
    let times = |seed| {
        let simulation =
            Simulation::new(&format!("10/s --spacing poisson --sleep spin --seed {seed}"));
        simulation.input(0, lines(5001)).run().events()
    };
    let events = times(7);
    assert!(events == times(7) && events != times(8));
    let mut gaps: Vec<f64> =
        events.windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs_f64()).collect();
    gaps.sort_by(f64::total_cmp);
    // Kolmogorov-Smirnov, at the 1% level.
    let distance =
        |(rank, gap): (usize, &f64)| (1.0 - (-10.0 * gap).exp() - rank as f64 / 5000.0).abs();
    assert!(gaps.iter().enumerate().map(distance).fold(0.0, f64::max) < 1.63 / 5000f64.sqrt());
}

#[test]
fn poisson_keeps_the_mean_at_high_rates_and_for_bytes() {
    let lines =
        Simulation::new("1000000/s --spacing poisson --seed 1").endless_lines().until(ms(1000));
    assert_near(lines.passed() as f64, 1e6, 0.004);
    // In a Poisson process, the variance of a count is its mean.
    let mut counts = [0.0; 100];
    lines.events().iter().for_each(|&(at, lines)| {
        counts[(at.0.saturating_sub(1) / 10_000_000) as usize] += lines as f64
    });
    let variance = counts[1..99].iter().map(|count| (count - 1e4).powi(2)).sum::<f64>() / 98.0;
    assert!((5e3..3e4).contains(&variance), "{variance}");
    let bytes =
        Simulation::new("10kB/s --spacing poisson --seed 1").endless_lines().until(ms(1_000_000));
    assert_near(bytes.passed() as f64, 1e7, 0.015);
}
