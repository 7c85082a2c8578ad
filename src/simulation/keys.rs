//! A bucket per key.

use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;

#[test]
fn a_noisy_source_costs_a_quiet_one_nothing() {
    let arrive =
        |run: Simulation, tenth: u64| run.input(tenth * 100, "noisy\n".repeat(500) + "quiet\n");
    let run = (0..50).fold(Simulation::new("10/s --drop --key field:1"), arrive).run();
    assert_eq!((run.times_of("quiet").len(), run.times_of("noisy").len()), (50, 59));
    assert_eq!(run.keys().most_dropped(5), [("noisy".into(), 25_000 - 59)]);
    assert_eq!(run.dropped.text().as_str().lines().count(), 25_000 - 59);
}

#[test]
fn a_waiting_key_holds_up_no_other() {
    let run = Simulation::new("1/s --key field:1").input(0, "a 1\na 2\na 3\nb 1\nc 1\nb 2\n").run();
    assert_eq!((run.times_of("a"), run.times_of("b")), (vec![0, 1000, 2000], vec![0, 1000]));
    assert!(run.output().starts_with("a 1\nb 1\nc 1\n"));
}

#[test]
fn an_unterminated_last_record_goes_last() {
    let run = Simulation::new("1/s --key field:1").input(0, "a 1\na 2\nb 1").run();
    assert_eq!(run.output(), "a 1\na 2\nb 1");
}

#[test]
fn the_total_is_shared_in_turns_and_is_exact() {
    let input = "big\n".repeat(3000) + &"small\n".repeat(10);
    let run = Simulation::new("unlimited --key field:1 --total 3000/s").input(0, input);
    let run = run.late(jitter(3, millis(2))).run();
    assert!(run.times_of("small")[9] <= 10, "{:?}", run.times_of("small"));
    assert!((1003..=1006).contains(run.times().last().unwrap()));
}

#[test]
fn a_total_that_drops_starves_no_key() {
    for (limits, noisy_keys) in [("100/s", 1), ("100/s", 5), ("100/s", 30), ("600B/s", 5)] {
        let arrive = |run: Simulation, step: u64| {
            let noise: String = (0..noisy_keys).map(|key| format!("n{key:04}\n")).collect();
            let quiet = if step % 50 == 49 { "quiet\n" } else { "" };
            run.input(step * 10, "n0000\n".repeat(20) + &noise + quiet)
        };
        let run = Simulation::new(&format!("5000/s --drop --key field:1 --total {limits}"));
        let run = (0..1000).fold(run, arrive).run();
        let (all, heaviest) = (run.output().lines().count(), run.times_of("n0000").len());
        assert!(run.times_of("quiet").len() >= 19, "{limits}, {noisy_keys} keys");
        assert!((1070..=1100).contains(&all), "{all}");
        assert!(heaviest <= 150 + all / noisy_keys, "{heaviest} of {all}");
    }
}

#[test]
fn quotas_and_dropping_queues_apply_to_each_key() {
    let input = "a\n".repeat(5) + &"b\n".repeat(5);
    let run =
        Simulation::new("100/s --quota 2/min --drop --key field:1").input(0, input.clone()).run();
    assert_eq!(run.output(), "a\na\nb\nb\n");
    let run = Simulation::new("1/s --queue 3 --drop --key field:1").input(0, input).run();
    assert_eq!((run.times_of("a"), run.times_of("b")), (vec![0, 1000, 2000], vec![0, 1000, 2000]));
}

#[test]
fn a_stalled_reader_meets_no_flood_of_any_key() {
    let mut stall = once(ms(1000), 4 * SECOND);
    let run = Simulation::new("5/s --key field:1").input(0, "a\nb\n".repeat(40));
    let run = run.reader(move |now, _| stall(now)).run();
    assert!(busiest(&run.reads(), SECOND) <= 2 * 6, "{}", busiest(&run.reads(), SECOND));
}

#[test]
fn drained_buckets_are_forgotten() {
    let keys = |batch: u64| (0..1000).map(|key| format!("{batch}-{key}\n")).collect::<String>();
    let arrive = |run: Simulation, batch| run.input(batch * 100, keys(batch));
    let run = (0..200).fold(Simulation::new("10/s --drop --key field:1"), arrive).run();
    assert_eq!(run.passed(), 200_000);
    assert!(run.counters().keys.live <= 11_000, "{}", run.counters().keys.live);
}

#[test]
fn five_million_keys_neither_grow_the_table_nor_free_the_hot_key() {
    let run = Simulation::new("1/h --drop --key field:1");
    for batch in 0..500 {
        let keys: String = (0..10_000).map(|key| format!("{batch}.{key}\n")).collect();
        run.world().arrivals.push_back((ms(batch * 10), (keys + "hot\n").into()));
    }
    let run = run.run();
    assert_eq!((run.counters().keys.live, run.times_of("hot").len()), (1_000_000, 1));
    assert_eq!(run.passed(), 1_000_001, "the rest share one bucket");
    assert_eq!(run.stderr.text().matches("keys are live").count(), 1);
    assert_eq!(run.keys().most_dropped(2)[1], ("hot".into(), 499));
}

#[test]
fn read_ahead_stops_at_its_budget() {
    let hot = format!("a {}\n", "x".repeat(1021)).repeat(128);
    let run = Simulation::new("1/s --key field:1").endless(hot).until(ms(10));
    let queued = run.counters().queued.bytes;
    assert!((62 << 20..=64 << 20).contains(&queued), "{queued}");
    let told = run.until(ms(60_000)).stderr.text();
    assert!(
        told.contains("--queue") && told.contains("--drop") && told.lines().count() == 1,
        "{told}"
    );
}

#[test]
fn without_drops_a_full_table_waits_for_room() {
    let keys: String = (0..1_200_000).map(|key| format!("{key}\n")).collect();
    let run = Simulation::new("1/s --key field:1").input(0, keys).run();
    assert_eq!(run.passed(), 1_200_000);
    assert!(run.now() <= ms(3000), "{:?}", run.now());
}

#[test]
fn a_total_in_bytes_is_shared_evenly_whatever_the_lines_lengths() {
    let input = format!("short{}\nlong{}\n", " ".repeat(15), " ".repeat(995));
    let run = Simulation::new("unlimited --key field:1 --total 10kB/s");
    let run = run.input(0, input.repeat(5000)).until(ms(10_000));
    assert_near(run.times_of("short").len() as f64 * 21.0, 50_000.0, 0.05);
    assert_near(run.times_of("long").len() as f64 * 1000.0, 50_000.0, 0.05);
}

#[test]
fn a_slowed_key_is_forgotten_once_long_idle() {
    let run = Simulation::new("10/s -j2 --adaptive --key field:1 -- job").input(0, "bad\n");
    let run = run.input(60_000, "good\n").input(120_000, "good\n").input(600_000, "good\n");
    let run = run.command(|start| {
        let is_good = start.record() == "good";
        Behaviour::new(millis(1), is_good).replying(if is_good {
            ""
        } else {
            "HTTP/1.1 429\r\n\r\n"
        })
    });
    let run = run.until(ms(120_000));
    assert_eq!(run.counters().keys.live, 2);
    assert_eq!(run.run().counters().keys.live, 1);
}
