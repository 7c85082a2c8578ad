//! `--mark`.

use super::harness::Simulation;

#[test]
fn a_mark_stands_where_records_were_dropped() {
    let table = [
        ("--drop -b1", "a\n-3\n!\n-1\nf\n-1\n"),
        ("--drop --queue 2", "a\nb\n-2\n!\n-1\nf\n-1\n"),
        ("--drop=oldest --queue 2", "a\n-3\n!\ne\n-1\ng\n"),
    ];
    for (options, output) in table {
        let run = Simulation::new(&format!("1/s {options} --pass ! --mark=-{{count}}"));
        let run = run.input(0, "a\nb\nc\nd\n!\ne\n").input(1500, "f\n").input(1600, "g\n").run();
        let marked = run.output().lines().filter_map(|line| line.parse::<i64>().ok()).sum::<i64>();
        assert_eq!(-marked as u64, run.counters().dropped.records, "{options}");
        assert_eq!(run.output(), output, "{options}");
    }
}

#[test]
fn each_key_has_its_own_marks_and_a_last_one() {
    let run = Simulation::new("1/s --drop --key field:1 --mark={key}-{count}");
    let run = run.input(0, "a\na\na\nb\nb\n").input(900, "c\n").input(1000, "a\nb\nb\nd").run();
    assert_eq!(run.output(), "a\nb\nc\na-2\nb-1\na\nb\nd\nb-1\n");
}

#[test]
fn a_stream_that_goes_quiet_gets_its_mark_once_the_gap_cannot_grow() {
    for key in ["", "--key host"] {
        let run = Simulation::new(&format!("1/5s --drop --mark=-{{count}} {key}"));
        let run = run.input(0, "a\nb\nc\n").input(3000, "d\n").input(60_000, "e\n").run();
        assert_eq!((run.output().as_str(), run.times()), ("a\n-3\ne\n", vec![0, 5000, 60_000]));
    }
}
