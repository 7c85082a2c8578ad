//! Workers that die, hang and answer late never give an answer to the wrong record.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use rustix::process::Signal;
use serde_json::Value;

use super::harness::Simulation;
use super::processes::{Behaviour, Fate, Scripted, Start};
use super::support::*;
use crate::exit::Exit;

const FOREVER: Duration = Duration::from_secs(1_000_000);

fn answer(start: &Start, length: Duration) -> Behaviour {
    Behaviour::new(length, true).printing(format!("re {}\n", start.record()))
}

fn dying(fate: Fate) -> Behaviour {
    Behaviour { fate, ..Behaviour::new(millis(20), false) }
}

fn run(options: &str, script: impl FnMut(&Start) -> Behaviour + 'static) -> Simulation {
    Simulation::new(&format!("{options} -- worker")).input(0, lines(30)).command(script).run()
}

#[test]
fn no_more_workers_start_than_the_rate_needs() {
    let processes = Scripted::new(|start| answer(start, millis(25))).at_most(3);
    let run = Simulation::new("100/s --workers 8 -- worker").input(0, lines(30));
    let run = run.processes(processes).run();
    assert_eq!(run.times(), Vec::from_iter((0..300).step_by(10)));
    assert_eq!((run.exit, run.stderr.text()), (Some(Exit::Done), String::new()));
}

#[test]
fn quick_workers_get_a_rate_that_is_more_than_one_record_each_for_each_wake_up() {
    let run = Simulation::new("5000/s --workers 2 -- worker").input(0, lines(5000));
    let run = run.command(|start| answer(start, Duration::from_micros(100))).run();
    assert!((ms(990)..ms(1010)).contains(&run.now()), "{:?}", run.now());
}

#[test]
fn a_worker_that_exits_between_records_costs_no_attempt() {
    let mut asked = 0;
    let run = run("100/s --workers 1", move |start| {
        asked += 1;
        if asked % 3 == 0 { dying(Fate::ExitsUnread) } else { answer(start, millis(1)) }
    });
    assert_eq!(run.output().replace("re ", ""), lines(30));
    assert_eq!(run.exit, Some(Exit::Done));
}

#[test]
fn a_record_that_was_not_read_is_charged_once() {
    let mut asked = 0;
    let run = Simulation::new("unlimited --quota 4/h --workers 1 -- worker").input(0, lines(4));
    let run = run.late(|_| millis(1)).command(move |start| {
        asked += 1;
        if asked % 2 == 0 { dying(Fate::ExitsUnread) } else { answer(start, millis(1)) }
    });
    assert!(run.run().now() < ms(1000));
}

#[test]
fn records_that_wait_for_a_worker_to_start_do_not_arrive_on_top_of_later_ones() {
    for (limits, most) in [("10/s", 12), ("unlimited --quota 10/s", 10), ("30/s --quota 10/s", 10)]
    {
        for start_up in [300, 1500, 2000].map(millis) {
            let processes = Scripted::new(|start| answer(start, millis(5))).starting_in(start_up);
            let run = Simulation::new(&format!("{limits} --workers 16 -- worker"));
            let run = run.input(0, lines(80)).processes(processes).run();
            let mut reads = Vec::from_iter(run.starts().iter().map(|start| (start.at, 1)));
            reads.sort();
            assert!(busiest(&reads, SECOND) <= most, "{limits}, {start_up:?}: {reads:?}");
            assert!(run.now() <= ms(8500) + start_up, "{limits}, {start_up:?}: {:?}", run.now());
        }
    }
}

#[test]
fn retries_outlast_an_outage_that_kills_or_hangs_every_worker() {
    let hangs = Behaviour::new(FOREVER, true);
    for (from, trouble) in [(50, dying(Fate::Exits)), (50, dying(Fate::ExitsUnread)), (0, hangs)] {
        let run = run("100/s --workers 12 --timeout 300ms --retries 4", move |start| {
            let is_down = (ms(from)..ms(2000)).contains(&start.at);
            if is_down { trouble.clone() } else { answer(start, millis(1)) }
        });
        assert_eq!(run.exit, Some(Exit::Done), "{}", run.stderr.text());
    }
}

#[test]
fn records_that_killed_workers_in_an_earlier_run_do_not_end_the_next() {
    let directory = tempfile::tempdir().unwrap();
    let options = format!("unlimited --workers 1 --resume {}/journal", directory.path().display());
    for _ in 0..2 {
        let run = run(&options, |start| match start.record().parse::<u8>().unwrap() % 2 {
            0 => dying(Fate::Exits),
            _ => answer(start, millis(1)),
        });
        assert_eq!((run.exit, run.counters().jobs.failed), (Some(Exit::JobFailed), 15));
    }
}

#[test]
fn workers_that_keep_dying_end_the_run_and_leave_the_input() {
    for (fate, failed) in [(Fate::ExitsUnread, 0), (Fate::Exits, 10)] {
        let run = run("unlimited --workers 1", move |_| dying(fate));
        assert_eq!((run.exit, run.counters().jobs.failed), (Some(Exit::Error), failed));
        assert!(run.stderr.text().contains("10 workers in a row"), "{}", run.stderr.text());
    }
}

#[test]
fn one_record_that_kills_every_worker_fails_alone() {
    let run = run("unlimited --workers 1 --retries 20", |start| match start.record() {
        "29" => dying(Fate::Exits),
        _ => answer(start, millis(1)),
    });
    assert_eq!((run.exit, run.failed.text()), (Some(Exit::JobFailed), "29\n".into()));
}

#[test]
fn a_second_line_ends_the_run_and_is_no_answer() {
    let run = run("100/s --workers 1", |start| match start.record() {
        "2" => Behaviour::new(millis(1), true).printing("debug\nre 2\n"),
        _ => answer(start, millis(1)),
    });
    assert_eq!((run.exit, run.output()), (Some(Exit::Error), "re 0\nre 1\n".into()));
    assert!(run.failed.text().starts_with("2\n") && run.stderr.text().contains("debug"));
}

#[test]
fn silence_gets_a_notice_about_flushing() {
    for (length, is_told) in [(millis(2900), false), (FOREVER, true)] {
        let run = run("1/s --workers 1 --timeout 5", move |start| answer(start, length));
        assert_eq!(run.stderr.text().contains("no worker has answered"), is_told);
    }
}

#[test]
fn a_refusal_in_the_reply_fails_the_attempt_and_pauses() {
    for reply in ["Retry-After: 2", "HTTP/1.1 503\nRetry-After: 2"] {
        let run = run("100/s --workers 2 --retries 1 --keep-order", move |start| {
            let is_refused = start.at == ms(0);
            answer(start, millis(1)).replying(if is_refused { reply } else { "HTTP/1.1 200" })
        });
        assert_eq!((run.times().len(), run.times()[1]), (31, 2001));
        assert_eq!(run.output().replace("re ", ""), lines(30));
    }
}

/// A worker that does any of the things that workers do.
fn unreliable(random: &mut fastrand::Rng, start: &Start) -> Behaviour {
    let ignores_signals = random.bool();
    match random.u8(..30) {
        0 => dying(Fate::Exits).printing("half an ans"),
        1 => dying(Fate::ExitsUnread),
        2 => Behaviour { fate: Fate::Exits, ..answer(start, millis(5)) },
        3 => Behaviour { ignores_signals, ..answer(start, FOREVER) },
        4..7 => Behaviour { ignores_signals, ..answer(start, millis(random.u64(290..2500))) },
        _ => answer(start, millis(random.u64(..40))),
    }
}

proptest! {
    #![proptest_config(seeded(std::env::var("LOOP_CASES").map_or(200, |cases| cases.parse().unwrap())))]

    #[test]
    fn across_stops_and_resumes_each_record_gets_its_own_answer_once(
        rate in select(&["30/s", "500/s", "unlimited"][..]),
        options in select(&["", "--retries 3", "--keep-order --retries 9", "--key regex:.$ --jobs-per-key 1"][..]),
        (workers, seed) in (1..6, any::<u64>()),
    ) {
        let directory = tempfile::tempdir().unwrap();
        let journal = directory.path().join("journal");
        let line = format!(
            "{rate} --workers {workers} --timeout 300ms {options} --resume {} --results - -- worker",
            journal.display()
        );
        let (mut random, mut finished) = (fastrand::Rng::with_seed(seed), Vec::new());
        for round in 0.. {
            prop_assert!(round < 100, "{line} never finishes");
            let mut run = Simulation::new(&line).input(0, lines(80)).late(jitter(seed, millis(seed % 20)));
            if let Some(signal) = random.choice([None, Some(Signal::INT), Some(Signal::TERM)]).flatten() {
                run = run.signal(random.u64(..3000), signal);
            }
            let mut random = random.fork();
            let run = run.command(move |start| unreliable(&mut random, start)).run();
            prop_assert_ne!(run.exit, Some(Exit::Error), "{}", run.stderr.text());
            for result in run.output().lines().map(|it| serde_json::from_str::<Value>(it).unwrap()) {
                let record: u32 = result["record"].as_str().unwrap().parse().unwrap();
                let is_ok = result["ok"] == true;
                let expected = if is_ok { format!("re {record}\n") } else { String::new() };
                prop_assert_eq!(&result["stdout"], &expected);
                finished.extend(is_ok.then_some(record));
            }
            if run.exit == Some(Exit::Done) {
                break;
            }
        }
        finished.sort();
        prop_assert_eq!(finished, Vec::from_iter(0..80), "{}", line);
    }
}
