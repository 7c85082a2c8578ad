//! `--multiline`, by itself and while records are shed.

use proptest::prelude::*;
use rustix::process::Signal;

use super::harness::Simulation;
use super::support::*;
use super::traces::TRACES;

#[test]
fn an_event_is_complete_when_the_next_starts_or_after_50_ms_of_quiet() {
    let run = Simulation::new("unlimited --multiline").input(0, "a\n").input(30, " 1\nb\n");
    let run = run.input(70, " 2\n").input(500, "c\n").input(510, " 3").run();
    assert_eq!(run.times(), [30, 30, 120, 120, 510, 510]);
    assert_eq!(run.passed(), 3);
}

#[test]
fn time_in_which_dripfeed_was_held_up_is_not_quiet() {
    let run = Simulation::new("unlimited --multiline").input(0, "a\n").input(60, " 1\n");
    assert_eq!(run.late(once(ms(50), millis(200))).run().passed(), 1);
}

#[test]
fn an_event_costs_one_record_or_its_bytes() {
    let times = |rate| Simulation::new(rate).input(0, "a\n 12\nb\nc\n").run().times();
    assert_eq!(times("10/s --multiline"), [0, 0, 100, 200]);
    assert_eq!(times("10B/s --multiline"), [0, 0, 600, 800]);
}

#[test]
fn pass_sees_every_line_and_key_only_the_first() {
    let run = Simulation::new("1/h --drop --multiline --key regex:k=(.) --pass '^ !$'");
    let run = run.input(0, "a\n k=1\nb\n k=2\nc\n !\n z\nd k=1\n").run();
    assert_eq!(run.output(), "a\n k=1\nc\n !\n z\nd k=1\n");
}

#[test]
fn an_event_with_no_end_is_cut_with_a_notice() {
    let line = "x".repeat(1023) + "\n";
    let run = Simulation::new("unlimited --multiline=^never").input(0, line.repeat(20_000)).run();
    assert_eq!((run.passed(), run.output().len()), (2, 20_000 * 1024));
    assert_eq!(run.stderr.text().matches("16 MiB").count(), 1);
}

#[test]
fn an_event_that_a_stop_may_have_cut_is_never_saved_as_a_job() {
    let run = Simulation::new("1/h --multiline -- job").input(0, "a\n").input(100, "b\n 1\n");
    let run = run.input(9000, " 2\n").signal(120, Signal::TERM).run();
    assert_eq!(run.failed.text(), "");
    assert!(run.stderr.text().contains("fragment"), "{}", run.stderr.text());
}

struct Event {
    key: u8,
    must_pass: bool,
    text: String,
}

/// Checks that `output` is whole events and marks, and returns the numbers of those left out.
fn missing_events(events: &[Event], mut output: &str) -> Vec<usize> {
    let mut missing = Vec::new();
    // For each key: the first event that is not accounted for, and the count in a mark just seen.
    let mut keys = [(0, None); 3];
    let mut account_for = |key: u8, (from, marked): (usize, Option<usize>), until: usize| {
        let gap: Vec<_> = (from..until).filter(|&number| events[number].key == key).collect();
        assert_eq!(marked.unwrap_or(0), gap.len(), "the mark of key {key} before event {until}");
        missing.extend(gap);
    };
    while let Some((line, rest)) = output.split_once('\n') {
        if let Some((key, count)) = line.strip_prefix("mark ").and_then(|it| it.split_once(' ')) {
            let earlier = keys[key.parse::<usize>().unwrap()].1.replace(count.parse().unwrap());
            assert_eq!(earlier, None, "one gap has two marks");
            output = rest;
            continue;
        }
        let number: usize =
            line.rsplit_once(" #").expect("an event starts here").1.parse().unwrap();
        let Event { key, text, .. } = &events[number];
        output = output.strip_prefix(text).expect("the event is whole");
        let before = std::mem::replace(&mut keys[usize::from(*key)], (number + 1, None));
        assert!(before.0 <= number, "event {number} is out of order");
        account_for(*key, before, number);
    }
    assert_eq!(output, "");
    (0..).zip(keys).for_each(|(key, state)| account_for(key, state, events.len()));
    missing
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn each_event_is_whole_or_absent_and_marks_stand_where_the_drops_were(
        plan in prop::collection::vec((0..3u8, 0..5u8, 0..TRACES.len(), prop_oneof![Just(0), 0..400u64], any::<prop::sample::Index>()), 1..60),
        stamp in prop::sample::select(&["2027-01-02 06:24:58,120 ", "[main] Jan  2 06:24:58 ", ""][..]),
        overflow in prop::sample::select(&["--drop", "--drop -b1", "--drop --queue 3", "--drop=oldest --queue 2", "--drop --total 4/s", "--drop --queue 4 --total 3/s"][..]),
    ) {
        let options = format!("3/s {overflow} --key regex:key=(.) --pass 'FATAL|KeyError' --multiline '--mark=mark {{key}} {{count}}'");
        let (mut run, mut events, mut at) = (Simulation::new(&options), Vec::new(), 0);
        for (number, (key, level, trace, pause, cut)) in plan.into_iter().enumerate() {
            let level = if level == 0 { "FATAL" } else { "WARN" };
            let text = format!("{stamp}{level} key={key} #{number}\n{}", TRACES[trace]);
            // A producer may be cut short anywhere for a moment, but less than the quiet.
            let (first, second) = text.split_at(cut.index(text.len()));
            run = run.input(at, first).input(at + 20, second);
            at += 20 + pause;
            let must_pass = text.contains("FATAL") || text.contains("KeyError");
            events.push(Event { key, must_pass, text });
        }
        let run = run.run();
        let missing = missing_events(&events, &run.output());
        prop_assert_eq!(missing.len() as u64, run.counters().dropped.records);
        let dropped = run.dropped.text();
        prop_assert_eq!(dropped.len(), missing.iter().map(|&number| events[number].text.len()).sum::<usize>());
        for number in missing {
            prop_assert!(!events[number].must_pass && dropped.contains(&events[number].text));
        }
    }
}
