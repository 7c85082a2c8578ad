//! Progress, stats and the report.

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
fn the_report_is_printed_after_a_signal_and_when_the_reader_dies() {
    let sandbox = Sandbox::new().with("in", numbers(10));
    let process = sandbox.spawn("100/s --ramp 200/s:1h --repeat in --report --stats s");
    eventually("it has run a while", || !sandbox.read("s").is_empty());
    process.signal(Signal::TERM);
    assert!(!process.finish().says("lines/s  █ achieved  · asked").stderr.contains('\x1b'));
    assert!(sandbox.last_stats("s").get("sustained_rate").is_some());
    sandbox
        .sh("dripfeed 100/s --repeat in --report | head -n 30")
        .says("The reader died, or closed the pipe, at 100 lines/s.");
}
