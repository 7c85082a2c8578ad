//! What `--report` concludes.

use serde_json::{Value, json};

use super::*;

/// The findings as `--stats` carries them, and the report as it is printed.
fn conclude(simulation: Simulation, seconds: u64) -> (Value, String) {
    let mut run = simulation.until(ms(seconds * 1000));
    let mut report = run.report.take().unwrap();
    report.stop(run.now, &run.counters);
    let findings = report.findings(false);
    (json!(findings), report.render(&findings, Some(40)))
}

fn capacity(unit: Unit, per_second: f64) -> impl FnMut(Time, Cost) -> Duration {
    move |_, taken| Duration::from_secs_f64(taken.of(unit) as f64 / per_second)
}

#[test]
fn a_slow_readers_capacity_is_found() {
    for (ramp, truth) in [("20/s --ramp 1000/s:20s", 200.0), ("100/s --ramp 50000/s:20s", 20_000.0)]
    {
        let simulation = Simulation::new(&format!("{ramp} --report")).endless_lines();
        let (found, report) = conclude(simulation.reader(capacity(Unit::Records, truth)), 20);
        assert_near(found["sustained_rate"].as_f64().unwrap(), truth, 0.02);
        assert!(
            report.contains("The reader kept up with") && report.contains("lines/s  █ achieved"),
            "{report}"
        );
        assert!(report.lines().all(|line| line.chars().count() < 40), "{report}");
    }
    let simulation = Simulation::new("1MB/s --ramp 200MB/s:20s --report").endless_bytes();
    let (found, _) = conclude(simulation.reader(capacity(Unit::Bytes, 50e6)), 20);
    assert_near(found["sustained_rate"].as_f64().unwrap(), 50e6, 0.02);
}

#[test]
fn a_reader_that_works_in_spurts_is_measured_over_its_rests_too() {
    let mut since_rest = 0;
    let rests = move |now: Time, taken: Cost| {
        since_rest += taken.records;
        // It takes 100 lines as fast as they come, and then rests until the next tenth of a second.
        let tenths = since_rest / 100;
        since_rest %= 100;
        Time((now.0 / 100_000_000 + tenths) * 100_000_000) - now
    };
    let simulation = Simulation::new("100/s --ramp 5000/s:20s --report").endless_lines();
    assert_near(
        conclude(simulation.reader(rests), 20).0["sustained_rate"].as_f64().unwrap(),
        1000.0,
        0.05,
    );
}

#[test]
fn a_reader_that_keeps_up_is_not_blamed() {
    let ramp = || Simulation::new("100/s --ramp 5000/s:10s --report").endless_lines();
    let mut pause = once(ms(2000), 2 * SECOND);
    let poisson = Simulation::new("20/s --spacing poisson --seed 1 --report").endless_lines();
    let in_batches = ramp().reader(|_, _| millis(100));
    for simulation in [ramp(), in_batches, poisson, ramp().reader(move |now, _| pause(now))] {
        let (found, report) = conclude(simulation, 10);
        assert!(found["sustained_rate"].is_null() && found["bottleneck"].is_null(), "{found}");
        assert!(report.contains("The reader never fell behind"), "{report}");
    }
}

#[test]
fn slow_input_and_a_quota_are_named() {
    let simulation = Simulation::new("10/s --ramp 1000/s:10s --report");
    let (found, _) =
        conclude((0..1000).fold(simulation, |run, line| run.input(line * 10, "x\n")), 10);
    assert_eq!((&found["bottleneck"], &found["sustained_rate"]), (&json!("input"), &Value::Null));
    assert_near(found["bottleneck_rate"].as_f64().unwrap(), 100.0, 0.05);
    let (found, _) = conclude(Simulation::new("1000/s --quota 100/s --report").endless_lines(), 10);
    assert_eq!(found["bottleneck"], "other_limit");
}

#[test]
fn too_few_slots_are_named_and_do_not_hide_latency() {
    let simulation = Simulation::new("2/s --ramp 200/s:10s -j2 --report -- job").endless_lines();
    let (found, report) = conclude(simulation.command(|_, _| (millis(100), true)), 10);
    assert_eq!(found["bottleneck"], "job_slots");
    assert_near(found["sustained_rate"].as_f64().unwrap(), 20.0, 0.05);
    assert!(found["by_rate"][5]["p95_s"].as_f64().unwrap() > 0.13, "{report}");
}

#[test]
fn the_rate_at_which_failures_begin_is_found_among_chance_ones() {
    for ramp in ["10/s --ramp 200/s:30s", "200/s --ramp 10/s:30s"] {
        let simulation = Simulation::new(&format!("{ramp} -j8 --report -- job")).endless_lines();
        let (found, report) = conclude(simulation.command(jobs::server(80.0)), 30);
        assert_near(found["failures_began_rate"].as_f64().unwrap(), 80.0, 0.1);
        assert!(report.contains("Failures began at") && report.contains("p99"), "{report}");
    }
    let simulation = Simulation::new("10/s --ramp 200/s:30s -j8 --report -- job").endless_lines();
    assert!(
        conclude(simulation.command(jobs::server(1000.0)), 30).0["failures_began_rate"].is_null()
    );
}

#[test]
fn the_report_stays_the_same_size_for_a_day() {
    let mut report = Report::new(pace("1/s --report -- job").watch);
    let mut counters = Counters { target_rate: Some(1.0), ..Counters::default() };
    for second in 0..86_400 {
        let started = ms(second * 1000);
        counters.released.records += 1;
        counters.jobs.ended =
            vec![Outcome { started, latency: millis(second % 900), failed: false }];
        report.observe(started, &counters);
        assert!(report.slices() <= 512);
    }
    assert_eq!(
        report.findings(false).by_rate.iter().map(|band| band.attempts).sum::<u64>(),
        86_400
    );
}
