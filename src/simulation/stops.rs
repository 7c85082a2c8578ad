//! However a run ends, every record that was read is accounted for, once and whole.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use rustix::process::Signal;

use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;
use super::world::Fault;
use crate::exit::Exit;
use crate::limit::CATCH_UP;
use crate::shared::MemoryStore;
use crate::units::{Cost, Time};

#[test]
fn a_fragment_is_counted_and_never_saved() {
    let run = Simulation::new("5/s -- job").input(0, "/d/a\n/d").input(1000, "/b\n");
    let run = run.signal(500, Signal::TERM).run();
    assert_eq!((run.sent().len(), run.failed.text()), (1, String::new()));
    assert!(run.stderr.text().contains("2 B"), "{}", run.stderr.text());
}

#[test]
fn the_unterminated_last_record_of_a_closed_pipe_is_no_fragment() {
    let run = Simulation::new("1/s --dropped rest").input(0, "a\nb\nc").signal(300, Signal::TERM);
    assert_eq!(run.run().dropped.text(), "b\nc");
    let run = Simulation::new("1/s --dropped rest").input(0, "a\nb\nc").signal(300, Signal::INT);
    assert_eq!(run.with(|world| world.input_ends = ms(300)).run().dropped.text(), "b\n");
}

#[test]
fn a_first_int_lets_jobs_finish_for_ten_seconds_and_a_second_does_not() {
    let start = |seconds: u32| {
        let run = Simulation::new("10/s -j2 -- job").input(0, lines(5)).signal(500, Signal::INT);
        run.command(move |_| Behaviour::new(seconds * SECOND, true))
    };
    let run = start(3).run();
    assert_eq!((run.now(), run.failed.text()), (ms(3100), "2\n3\n4\n".into()));
    assert_eq!(run.exit, Some(Exit::Signal(Signal::INT.as_raw())));
    assert!(run.stderr.text().contains("starting nothing new"));

    for (run, ends) in [(start(60), 10_500), (start(60).signal(900, Signal::INT), 900)] {
        let run = run.run();
        assert!((ms(ends)..ms(ends + 100)).contains(&run.now()), "{:?}", run.now());
        assert_eq!(run.failed.text(), lines(5));
    }
    let echoed = start(3).signal(501, Signal::INT).run();
    assert_eq!(echoed.now(), ms(3100), "one INT that comes twice is still the first");
}

#[test]
fn when_the_reader_goes_running_jobs_finish_and_the_rest_are_counted() {
    let run = Simulation::new("100/s -j4 -- job").input(0, lines(50));
    let run = run.command(|_| Behaviour::new(SECOND, true).printing("out\n"));
    let run = run.with(|world| world.reader.leaves = ms(500)).run();
    assert_eq!((run.starts().len(), run.now()), (4, ms(1030)));
    assert_eq!(run.exit, Some(Exit::Signal(Signal::PIPE.as_raw())));
    assert!(run.stderr.text().contains("the reader has gone"), "{}", run.stderr.text());
}

#[test]
fn a_torn_record_is_saved_whole() {
    let long = format!("{}\n", "x".repeat(99_999));
    let run = Simulation::new("100/s --for 1 --dropped rest").input(0, long.repeat(3));
    let run =
        run.with(|world| (world.pipe_size, world.reader.returns) = (65_536, Time::NEVER)).run();
    assert!(run.now() <= ms(3000) && run.output().len() == 65_536);
    assert!(
        run.dropped.text().starts_with(&long) && run.dropped.text().len().is_multiple_of(100_000)
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Prompt,
    Late,
    Polling,
    Batching,
    Slow,
    Stalling,
    Dying,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    None,
    For,
    Signal(Signal),
    InputError,
}

const LINE: usize = 24;

fn with_reader(run: Simulation, reader: Habit, seed: u64) -> Simulation {
    let (mut random, mut loaded) = (fastrand::Rng::with_seed(seed), 0);
    let moment = ms(random.u64(..4000));
    match reader {
        Habit::Prompt => run,
        Habit::Late => run.with(|world| world.reader.returns = moment),
        Habit::Polling => run.reader(move |_, _| millis(300 + seed % 900)),
        Habit::Batching => run.reader(move |_, taken: Cost| {
            loaded += taken.records;
            millis(400 * (loaded / 30 - (loaded - taken.records) / 30))
        }),
        Habit::Slow => run.reader(|_, _| millis(70)).with(|world| world.reader.most = 17),
        Habit::Stalling => run.reader(move |_, _| {
            millis(if random.u8(..20) == 0 { random.u64(..20_000) } else { 0 })
        }),
        Habit::Dying => run.with(|world| world.reader.leaves = moment),
    }
}

/// Numbered lines with one of three keys, which arrive in pieces that end anywhere.
fn with_input(mut run: Simulation, seed: u64) -> Simulation {
    let mut random = fastrand::Rng::with_seed(seed);
    let line = |number| format!("{} {number:021}\n", random.char('a'..='c'));
    let input: String = (0..seed % 300).map(line).collect();
    let (mut rest, mut now) = (input.as_bytes(), 0);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(random.usize(1..=rest.len().min(1500)));
        (run, rest) = (run.input(now, piece), after);
        now += random.choice([0, 3, 700]).unwrap();
    }
    run
}

fn faults() -> impl Strategy<Value = Fault> {
    let stall =
        (0..500usize, 0..9000u64).prop_map(|(size, until)| Fault::StallsAt(size, ms(until)));
    prop_oneof![4 => Just(Fault::None), 1 => (0..900usize).prop_map(Fault::FullAt), 1 => stall]
}

proptest! {
    #![proptest_config(seeded(std::env::var("LOOP_CASES").map_or(1500, |cases| cases.parse().unwrap())))]

    #[test]
    fn every_record_is_accounted_for_no_window_is_exceeded_and_the_run_ends(
        (rate, burst) in (select(&[20u64, 90, 3000][..]), select(&[1u64, 1, 9][..])),
        overflow in select(&["", "", "--drop", "--queue 40", "--queue 40 --drop", "--queue 40 --drop=oldest"][..]),
        sharing in select(&["", "", "--key field:1", "--key field:1 --total 50/s", "--shared name"][..]),
        quota in select(&["", "", "--quota 15/s"][..]),
        command in select(&["", "", "", "-- job", "-j3 --retries 2 -- job", "-j3 --keep-order -- job"][..]),
        reader in select(&[Habit::Prompt, Habit::Late, Habit::Polling, Habit::Batching, Habit::Slow, Habit::Stalling, Habit::Dying][..]),
        stop in select(&[Stop::None, Stop::For, Stop::Signal(Signal::TERM), Stop::Signal(Signal::INT), Stop::InputError][..]),
        (dropped_fault, failed_fault, stderr_fault, stats_fault) in (faults(), faults(), faults(), faults()),
        (stops_at, pipe_size, seed) in (1..5000u64, select(&[100, 65_536][..]), any::<u64>()),
    ) {
        let length = if stop == Stop::For { format!("--for {stops_at}ms") } else { String::new() };
        let options = format!("{rate}/s -b{burst} {overflow} {sharing} {quota} {length} --dropped d --stats s {command}");
        let run = Simulation::new(&options).late(jitter(seed, millis(seed % 25)));
        let mut run = with_input(with_reader(run, reader, seed), seed).with(|world| {
            (world.pipe_size, world.input_fails) = (pipe_size, stop == Stop::InputError);
        });
        (run.dropped.fault, run.failed.fault) = (dropped_fault, failed_fault);
        (run.stderr.fault, run.stats.fault) = (stderr_fault, stats_fault);
        if let Stop::Signal(signal) = stop {
            run = run.signal(stops_at, signal);
        }
        if sharing.contains("shared") {
            run = run.shared(move |limits| MemoryStore::new(millis(seed % 30)).join("name", limits));
        }
        let mut random = fastrand::Rng::with_seed(seed);
        let run = run.command(move |_| Behaviour::new(millis(random.u64(..120)), random.u8(..5) > 0)).run();

        check_ending(&run, stop, stops_at, &options)?;
        let files_are_sound = [dropped_fault, failed_fault].iter().all(|fault| *fault == Fault::None);
        check_accounts(&run, !command.is_empty(), files_are_sound, &options)?;
        if stats_fault == Fault::None && command.is_empty() {
            let counted = ["passed", "dropped", "unsent"].map(|field| run.last_stats()[field].as_u64().unwrap());
            prop_assert_eq!(counted.iter().sum::<u64>() as usize, run.world().consumed.len() / LINE, "{}", options);
        }
        if files_are_sound && !overflow.contains("drop") && stop == Stop::None && reader != Habit::Dying {
            prop_assert_eq!(run.passed(), seed % 300, "{}", options);
        }

        // Output that waited for room in the pipe was sent, and charged, before it was written.
        let held_back = if pipe_size < 65_536 && command.is_empty() { u64::MAX } else { 0 };
        let mut lanes: BTreeMap<u8, Vec<(Time, u64)>> = BTreeMap::new();
        for (at, record) in run.sent().into_iter().filter(|_| held_back == 0) {
            lanes.entry(if sharing.contains("key") { record.as_bytes()[0] } else { 0 }).or_default().push((at, 1));
        }
        for events in lanes.values() {
            for window in [1, 100, 1000].map(millis) {
                let bound = rate as f64 * (window + CATCH_UP).as_secs_f64() + burst as f64;
                prop_assert!(busiest(events, window) as f64 <= bound, "{options}, in {window:?}");
            }
            prop_assert!(quota.is_empty() || busiest(events, SECOND) <= 15, "{options}");
        }
    }
}

fn check_ending(run: &Simulation, stop: Stop, at: u64, options: &str) -> Result<(), TestCaseError> {
    prop_assert!(run.exit.is_some());
    let limit = match stop {
        Stop::Signal(Signal::TERM) => 3 * SECOND,
        Stop::Signal(_) => 13 * SECOND,
        _ => Duration::MAX,
    };
    prop_assert!(run.now() <= ms(at) + limit, "{options} ended at {:?}", run.now());
    Ok(())
}

/// Each whole record that was read is in exactly one place, unless a file failed, and then the run
/// does not claim success.
fn check_accounts(
    run: &Simulation,
    has_jobs: bool,
    files_are_sound: bool,
    options: &str,
) -> Result<(), TestCaseError> {
    let consumed = String::from_utf8(run.world().consumed.clone()).unwrap();
    let read: Vec<&str> = consumed[..consumed.len() / LINE * LINE].lines().collect();
    let (dropped, failed, output) = (run.dropped.text(), run.failed.text(), run.output());
    prop_assert!(
        dropped.len().is_multiple_of(LINE) && failed.len().is_multiple_of(LINE),
        "{options}"
    );
    // The start of a torn record is not a record that was sent.
    let mut found: Vec<&str> = output[..output.len() / LINE * LINE].lines().collect();
    found.extend(dropped.lines().chain(failed.lines()));
    let succeeded = run.counters().jobs.succeeded as usize;
    let accounted = found.len() + succeeded;
    found.sort_by_key(|record| &record[2..]);
    prop_assert!(
        found.windows(2).all(|pair| pair[0] != pair[1]),
        "{options}: a record is there twice"
    );
    prop_assert!(found.iter().all(|record| read.contains(record)), "{options}");
    if has_jobs {
        let started = run.sent();
        let is_known =
            |record: &&str| found.contains(record) || started.iter().any(|(_, it)| it == record);
        prop_assert!(!files_are_sound || read.iter().all(is_known), "{options}");
    }
    let is_complete = accounted == read.len();
    let admits_loss = !matches!(run.exit, Some(Exit::Done | Exit::JobFailed));
    prop_assert!(
        is_complete || !files_are_sound && admits_loss,
        "{options}: {accounted} of {}",
        read.len()
    );
    Ok(())
}
