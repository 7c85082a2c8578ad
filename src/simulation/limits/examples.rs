//! Mixes of limits with their exact outcomes.

use super::case::Reader;
use super::play::{absence, noon_at, set_name, share};
use crate::exit::Exit;
use crate::shared::MemoryStore;
use crate::simulation::harness::Simulation;
use crate::simulation::support::*;

fn during(options: &str, rate: &str) -> Simulation {
    Simulation::new(&format!("{options} --during 00:00-24:00={rate}"))
}

fn set_by_pid(options: &str, rate: &str) -> Simulation {
    Simulation::new(options).set(0, rate)
}

fn set_by_name(options: &str, rate: &str) -> Simulation {
    let store = MemoryStore::new(millis(0));
    set_name(&store, 0, rate);
    share(Simulation::new(&format!("{options} --shared NAME")), &store)
}

#[test]
fn each_keys_daily_quota_outlasts_an_override() {
    let sent = [during, set_by_pid].map(|overridden| {
        let run = overridden("10/s --key field:1 --quota 3/day@UTC", "unlimited");
        run.input(0, "a\nb\n".repeat(300)).until(ms(60_000)).sent().len()
    });
    assert_eq!(sent, [6, 6]);
}

#[test]
fn a_lowered_rate_lowers_the_burst_of_drop() {
    let (plain, keyed) = ("10000/s --drop", "10000/s --drop --key field:1");
    let runs = [
        during(plain, "10/s"),
        during(keyed, "10/s"),
        set_by_pid(plain, "10/s"),
        set_by_pid(keyed, "10/s"),
        set_by_name(plain, "10/s"),
    ];
    assert_eq!(runs.map(|run| run.input(0, "x\n".repeat(50_000)).run().sent().len()), [10; 5]);
}

#[test]
fn a_rate_in_place_of_unlimited_brings_the_burst_of_drop() {
    let sent = [during, set_by_pid].map(|overridden| {
        let run = overridden("unlimited --drop", "100/s");
        (0..6).fold(run, |run, clump| run.input(clump * 500, lines(40))).run().sent().len()
    });
    assert_eq!(sent, [240, 240]);
}

#[test]
fn random_gaps_use_all_of_a_calendar_quota_that_is_smaller_than_their_groups() {
    let run = Simulation::new("1MB/s --spacing poisson --quota 1000B/minute@UTC").endless_lines();
    let mut by_minute = [0; 3];
    for (at, bytes) in run.until(ms(179_000)).events() {
        by_minute[(at.0 / ms(60_000).0) as usize] += bytes;
    }
    assert_eq!(by_minute, [1000; 3]);
}

#[test]
fn a_reader_that_stalls_into_the_next_minute_reads_one_quota_in_it() {
    let run = Simulation::new("1000/s --quota 20/minute@UTC").wall_clock(noon_at(2000));
    let run = run.endless_lines().with(|world| world.reader.returns = ms(4000));
    let reads = run.until(ms(61_000)).reads();
    assert_eq!(reads.iter().map(|&(_, lines)| lines).sum::<u64>(), 20);
}

#[test]
fn a_replays_total_outlasts_an_override() {
    let run = Simulation::new("1x --total 100/s").input(0, "1700000000.000 x\n".repeat(300));
    let times = run.set(1000, "500/s").run().times();
    assert_eq!(times, (0..300).map(|line| line * 10).collect::<Vec<_>>());
}

#[test]
fn a_lowered_batch_goes_at_the_next_step() {
    let run = Simulation::new("100/s --spacing batch").endless_lines().set(100, "10/s");
    assert_eq!(run.until(ms(2500)).events(), [(ms(0), 100), (ms(1000), 10), (ms(2000), 10)]);
}

#[test]
fn batches_go_at_steps_from_the_start_however_late_the_input_begins() {
    let run = Simulation::new("100/s --spacing batch").input(900, lines(300)).run();
    assert_eq!(run.events(), [(ms(900), 100), (ms(1000), 100), (ms(2000), 100)]);
}

#[test]
fn a_reader_that_rests_regularly_is_not_flooded() {
    let reader = absence(Reader::Rests { works: 1000, rests: 2000 });
    let reads = Simulation::new("100/s").endless_lines().reader(reader).until(ms(60_000)).reads();
    let most = busiest(&reads, millis(200));
    assert!((25..=27).contains(&most), "{most} lines in 0.2 s");
}

#[test]
fn the_burst_of_drop_follows_a_ramp() {
    let falling = Simulation::new("10000/s --ramp 10/s:0.5s --drop").input(0, "x\n");
    assert_eq!(falling.input(1500, "x\n".repeat(50_000)).run().sent().len(), 11);
    let rising = Simulation::new("1/s --ramp 1000/s:0 --drop");
    let rising = (0..6).fold(rising, |run, clump| run.input(clump * 300, lines(40)));
    assert_eq!(rising.run().sent().len(), 240);
}

#[test]
fn a_queued_cost_is_judged_again_by_a_rate_that_comes_later() {
    let input = "a 1\na 1\nb 999999999\nb 1\na 1\n";
    let run = |options| {
        let limits = "unlimited --during 00:00-24:00=1000000tokens/s --cost field:2 --key field:1";
        let run = Simulation::new(&format!("{limits} {options}"));
        run.set(0, "--pause").input(100, input).set(200, "10tokens/s").until(ms(5000))
    };
    let stream = run("");
    assert_eq!((stream.exit, &*stream.output()), (Some(Exit::Error), "a 1\na 1\na 1\n"));
    let dropping = run("--drop --queue 2000000000tokens");
    assert_eq!((dropping.exit, &*dropping.dropped.text()), (Some(Exit::Done), "b 999999999\n"));
    let jobs = run("-- job");
    assert_eq!((jobs.starts().len(), &*jobs.failed.text()), (4, "b 999999999\n"));
}

#[test]
fn set_wakes_a_paused_run_in_which_only_a_free_record_waits() {
    let store = MemoryStore::new(millis(0));
    let run = share(during("10/s --pass x --shared NAME", "pause"), &store);
    let run = run.input(0, "x\n").until(ms(1000));
    set_name(&store, 1000, "10/s");
    assert_eq!(run.until(ms(1200)).output(), "x\n");
}

#[test]
fn a_pause_on_the_bucket_holds_free_records_even_after_a_lull() {
    for (options, dropped) in [("", ""), ("--drop", "a\n")] {
        let store = MemoryStore::new(millis(0));
        let run = share(Simulation::new(&format!("5/s --pass x --shared NAME {options}")), &store);
        let run = run.input(0, "x1\n").input(3000, "x2\na\nx3\n").until(ms(1000));
        set_name(&store, 1000, "--pause");
        let run = run.until(ms(5000));
        assert_eq!((&*run.output(), &*run.dropped.text()), ("x1\n", dropped), "{options}");
        set_name(&store, 5000, "--clear");
        assert_eq!(run.until(ms(5200)).output().replace("a\n", ""), "x1\nx2\nx3\n", "{options}");
    }
}

#[test]
fn nothing_is_dropped_for_a_pause_that_was_cleared_in_a_lull() {
    let store = MemoryStore::new(millis(0));
    set_name(&store, 0, "--pause");
    let run = share(Simulation::new("5/s --drop --shared NAME"), &store);
    let run = run.input(0, "a\n").input(2000, "b\n").until(ms(1000));
    set_name(&store, 1000, "--clear");
    let run = run.until(ms(3000));
    assert_eq!((&*run.output(), &*run.dropped.text()), ("b\n", "a\n"));
}
