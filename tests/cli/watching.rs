//! Progress, stats and the report.

use std::io::Read;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

/// What a terminal shows after `bytes`: just enough of one for a progress bar.
fn screen_after(bytes: &[u8], columns: usize) -> Vec<String> {
    let (mut rows, mut row, mut column) = (vec![Vec::new(); 200], 0, 0);
    let text = String::from_utf8_lossy(bytes);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\r' => column = 0,
            '\n' => (row, column) = (row + 1, 0),
            '\x1b' => {
                let count: String =
                    letters.clone().skip(1).take_while(char::is_ascii_digit).collect();
                match (letters.nth(count.len() + 1).unwrap(), count.parse().unwrap_or(1)) {
                    ('A', up) => row -= up,
                    ('B', down) => row += down,
                    ('K', _) => rows[row].clear(),
                    (other, _) => panic!("unexpected control code {other}"),
                }
            }
            _ => {
                if column == columns {
                    (row, column) = (row + 1, 0);
                }
                let length = rows[row].len().max(column + 1);
                rows[row].resize(length, ' ');
                rows[row][column] = letter;
                column += 1;
            }
        }
    }
    rows.iter()
        .map(|row| String::from_iter(row).trim_end().to_owned())
        .filter(|row| !row.is_empty())
        .collect()
}

#[test]
fn data_and_the_bar_share_a_terminal() {
    let sandbox = Sandbox::new().with("in", numbers(20));
    for (rate, columns) in [("40/s", 120), ("100B/s", 40)] {
        let (screen, terminal) = terminal(columns);
        let shown = collect(Some(screen));
        let mut command = sandbox.dripfeed(&format!("{rate} -p in"));
        let process = Process::start(
            command.env_remove("TERM").stdout(terminal.try_clone().unwrap()).stderr(terminal),
        );
        drop(command);
        process.finish().exits(0);
        let shown = shown.join().unwrap();
        let rows = screen_after(&shown, columns.into());
        assert!(String::from_utf8_lossy(&shown).contains("ETA"), "no bar was drawn");
        assert!(rows.len() == 21 && rows[..20].join("\n") + "\n" == numbers(20), "{rows:?}");
    }
}

#[test]
fn progress_elsewhere_is_one_plain_line() {
    let run = Sandbox::new()
        .with("in", numbers(20))
        .run("100/s -p in")
        .exits(0)
        .says("dripfeed: 20 lines in ");
    assert!(run.stderr.lines().count() == 1 && !run.stderr.contains(['\x1b', '\r']));
}

#[test]
fn stats_come_each_second_and_at_the_end() {
    let sandbox = Sandbox::new().with("in", numbers(4)).with("s", "stale\n");
    sandbox.run("2/s in --stats s").exits(0);
    let lines: Vec<Value> =
        sandbox.read("s").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (last, earlier) = lines.split_last().unwrap();
    assert!(
        !earlier.is_empty()
            && earlier.iter().all(|line| line["final"].is_null() && line["rate"].is_f64())
    );
    assert_eq!([&last["passed"], &last["dropped"], &last["bytes"]], [4, 0, 8]);
    assert!(
        last["final"] == true
            && last["target_rate"] == 2.0
            && last["elapsed_s"].as_f64().unwrap() >= 1.5
    );
}

#[test]
fn the_report_is_printed_after_a_signal() {
    let sandbox = Sandbox::new().with("in", numbers(10));
    let mut process = sandbox.spawn("100/s --ramp 200/s:1h --repeat in --report --stats s");
    eventually("it has run a while", || sandbox.read("s").lines().count() >= 2);
    process.signal(Signal::TERM);
    process.wait();
    let run = process.finish().says("lines/s  █ achieved  · asked");
    assert!(!run.stderr.contains('\x1b'));
    // Nothing reads the pipe until the run has ended.
    run.says("The reader took nothing.");
    assert_eq!(sandbox.last_stats("s")["peak_rate"], 0.0);
}

#[test]
fn the_report_measures_a_slow_reader_and_expect_fails_it() {
    let sandbox = Sandbox::new().with("in", "123456789\n");
    let mut process = sandbox.spawn("1000/s --for 3 --repeat in --expect 1000/s --stats s");
    // 200 lines a second by the clock, so that a busy machine does not lower its capacity.
    let (mut stdout, mut piece) = (process.child.stdout.take().unwrap(), [0; 100]);
    let (mut due, mut length) = (None, 1);
    while length > 0 {
        length = stdout.read(&mut piece).unwrap();
        let due = due.get_or_insert_with(Instant::now);
        *due += Duration::from_micros(500) * length as u32;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    drop(stdout);
    process.finish().exits(3).says("The reader fell behind").says("Expected 1000 lines/s: not met");
    let found = sandbox.last_stats("s");
    assert!(found["bottleneck"] == "reader" && found["expectation_met"] == false, "{found}");
    assert!((150.0..250.0).contains(&found["sustained_rate"].as_f64().unwrap()), "{found}");
}

#[test]
fn expect_passes_only_what_was_asked_for_and_taken_to_the_end() {
    let sandbox = Sandbox::new().with("in", numbers(10));
    let cases = [
        ("100/s --expect 50/s", "cat", 0, "Expected 50 lines/s: met."),
        ("100/s --expect 200/s", "cat", 3, "never asked for more than 100"),
        ("100/s --expect 50/s", "head -n 150", 3, "The reader died, or closed the pipe, at 100"),
        ("20/s -j4 --expect 5/s -- true", "cat", 0, "Expected 5 jobs/s: met."),
        ("20/s -j4 --expect 5/s -- test 7 !=", "cat", 3, "not met, as runs failed"),
    ];
    side_by_side(cases, |(options, reader, status, words)| {
        let (rate, options) = options.split_once(' ').unwrap();
        let run = format!(
            "dripfeed {rate} --for 3 --repeat in {options} && s=0 || s=$?; echo status $s >&2"
        );
        let run =
            sandbox.sh(&format!("{{ {run}; }} | {reader}")).says(&format!("status {status}\n"));
        assert!(run.stderr.replace('\n', " ").contains(words), "{}", run.stderr);
    });
    sandbox.run("5/s --expect 1MB/s").exits(2).says("same unit");
}

#[test]
fn a_long_quota_that_the_next_run_will_forget_gets_a_notice() {
    let sandbox = Sandbox::new().with("in", numbers(3));
    sandbox.run("100/s --quota 10/h in").exits(0).says("add --shared NAME");
    for silent in ["--quota 10/min in", "--quota 10/h", "--quota 10/h --shared a in"] {
        assert_eq!(sandbox.run(&format!("100/s {silent}")).exits(0).stderr, "", "{silent}");
    }
}

#[test]
fn a_large_bare_rate_gets_a_notice_that_it_counts_lines() {
    let sandbox = Sandbox::new().with("in", numbers(3));
    sandbox.run("2097152 in").exits(0).says("2097152B/s");
    for silent in ["2097152/s in", "100 in", "2097152 -q in", "100/s --burst 2097152 in"] {
        assert_eq!(sandbox.run(silent).exits(0).stderr, "", "{silent}");
    }
}
