//! Dropping, queues and `--pass`.

use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;
use crate::units::Time;

fn spaced(command_line: &str, count: u64, gap: u64) -> Simulation {
    let arrive = |simulation: Simulation, line| simulation.input(line * gap, format!("{line}\n"));
    (0..count).fold(Simulation::new(command_line), arrive).run()
}

#[test]
fn a_bounded_queue_accepts_what_the_bucket_holds() {
    let table = [
        ("10/s --queue 5", 5, 50, 5),
        ("10/s --queue 5", 7, 10, 5),
        ("10/s --queue 5", 7, 0, 5),
        ("10/s --queue 5", 6, 150, 6),
        ("20/s --queue 2", 2, 10, 2),
        ("20/s --queue 2", 3, 10, 2),
        ("20/s --queue 2", 3, 150, 3),
    ];
    for (limit, arrivals, gap, accepted) in table {
        let run = spaced(&format!("{limit} --drop"), arrivals, gap);
        assert_eq!(run.output(), lines(accepted), "{limit}: {arrivals} lines, {gap} ms apart");
    }
    assert_eq!(spaced("10/s --queue 5 --drop", 7, 10).times(), [0, 100, 200, 300, 400]);
}

#[test]
fn dropping_follows_the_bucket() {
    let run =
        Simulation::new("10/s --burst 1 --drop").input(0, "a\nb\nc\n").input(100, "d\ne\nf\n");
    let run = run.input(200, "g\nh\n").run();
    assert_eq!(
        (run.output().as_str(), run.dropped.text().as_str()),
        ("a\nd\ng\n", "b\nc\ne\nf\nh\n")
    );
}

#[test]
fn the_dropping_burst_is_the_amount_up_to_a_minutes_worth() {
    for (rate, burst) in [("100/s", 100), ("5/15s", 5), ("600/h", 10), ("2/day", 1), ("2.5/s", 2)] {
        assert_eq!(spaced(&format!("{rate} --drop"), 200, 0).passed(), burst, "{rate}");
    }
}

#[test]
fn with_a_byte_rate_a_short_line_fits_after_a_long_one_is_dropped() {
    let run = Simulation::new("10B/s --drop").input(0, "1234\n123456789\n12\n123\n1\n").run();
    assert_eq!(
        (run.output().as_str(), run.dropped.text().as_str()),
        ("1234\n12\n1\n", "123456789\n123\n")
    );
}

#[test]
fn dropping_the_oldest_keeps_the_latest() {
    for gap in [0, 10] {
        let run = spaced("10/s --queue 3 --drop=oldest", 7, gap);
        assert_eq!(
            (run.output().as_str(), run.dropped.text().as_str()),
            ("0\n5\n6\n", "1\n2\n3\n4\n")
        );
    }
    assert_eq!(spaced("1/s --queue 1 --drop=oldest", 10, 50).output(), "0\n9\n");
}

#[test]
fn a_poisson_gap_takes_no_places_in_a_dropping_queue() {
    for seed in 0..20 {
        let run = spaced(&format!("1/5ms --spacing poisson --seed {seed} --queue 3 --drop"), 6, 0);
        assert!(run.passed() >= 3, "seed {seed}");
    }
}

#[test]
fn under_drop_at_most_the_burst_waits_for_a_job_slot() {
    let run = Simulation::new("10/s --drop -- job").command(|_| Behaviour::new(millis(600), true));
    let run = (0..300).fold(run, |run, event| run.input(event * 200, format!("{event}\n"))).run();
    let lag = |(at, event): &(Time, String)| *at - ms(event.parse::<u64>().unwrap() * 200);
    assert!(run.sent().iter().all(|start| lag(start) <= millis(10 * 600)));
    assert_eq!(run.sent().len() + run.dropped.text().lines().count(), 300);
    assert!((100..=111).contains(&run.sent().len()));
}

#[test]
fn a_waiting_queue_reads_ahead_by_its_size_and_loses_nothing() {
    let run = Simulation::new("10/s --queue 5").input(0, lines(20)).until(ms(50));
    assert_eq!(run.counters().queued.records, 5);
    let run = run.run();
    assert_eq!((run.output(), run.now()), (lines(20), ms(1900)));
    let bytes = Simulation::new("1kB/s --queue 300").input(0, "x".repeat(1001)).until(ms(5));
    assert_eq!(bytes.counters().queued.bytes, 300);
    assert_eq!(bytes.run().now(), ms(1000));
}

#[test]
fn a_small_queue_does_not_cap_a_high_rate() {
    assert_eq!(
        Simulation::new("1000000/s --queue 10").endless_lines().until(ms(100)).passed(),
        100_001
    );
}

#[test]
fn a_small_dropping_queue_drops_nothing_under_a_high_rate() {
    let simulation = Simulation::new("100000/s --queue 5 --drop");
    simulation
        .world()
        .arrivals
        .extend((0..1000).map(|pair| (Time(pair * 50_000), b"a\nb\n".to_vec())));
    let run = simulation.run();
    assert_eq!((run.passed(), run.dropped.text().as_str()), (2000, ""));
}

#[test]
fn a_stalled_reader_does_not_hold_up_a_dropping_queue() {
    let simulation = Simulation::new("100/s --queue 50 --drop").reader(|_, _| 3600 * SECOND);
    let run =
        (0..1000).fold(simulation, |run, at| run.input(at * 10, lines(100))).until(ms(10_000));
    assert!(run.world().arrivals.is_empty());
    assert_eq!((run.counters().queued.records, run.counters().moved().records), (50, 100_000));
}

#[test]
fn passed_records_are_not_held_to_the_backlog_cap() {
    let run =
        Simulation::new("1/s --pass E").input(0, "a\n").input(5, "E\n".repeat(999) + "b\n").run();
    assert_eq!((run.times_of("E"), run.times_of("b")), (vec![5; 999], vec![1000]));
}

#[test]
fn passed_records_are_free_and_keep_their_order() {
    let input = "a\nERROR 1\nb\nc\nERROR 2\r\nd\n";
    let table = [
        ("--drop", "a\nERROR 1\nERROR 2\r\n", vec![0, 0, 0]),
        ("--queue 2 --drop", "a\nERROR 1\nb\nERROR 2\r\n", vec![0, 0, 1000, 1000]),
        ("--queue 2 --drop=oldest", "a\nERROR 1\nERROR 2\r\nd\n", vec![0, 0, 0, 1000]),
        ("", input, vec![0, 0, 1000, 2000, 2000, 3000]),
    ];
    for (options, output, times) in table {
        let run =
            Simulation::new(&format!(r"1/s --pass '^ERROR \d$' {options}")).input(0, input).run();
        assert_eq!((run.output().as_str(), run.times()), (output, times), "{options}");
    }
}
