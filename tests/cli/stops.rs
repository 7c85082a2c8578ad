//! What a run leaves behind when it ends early, or when one of its files fails.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn half_a_record_is_counted_but_never_sent_run_or_saved() {
    let sinks = ["--dropped saved", "--failed saved -- echo"];
    side_by_side(
        sinks.into_iter().flat_map(|sink| [("", sink), ("--for 2", sink)]),
        |(end, sink)| {
            let sandbox = Sandbox::new();
            let mut process = sandbox.spawn(&format!("5/s {end} {sink}"));
            process.child.stdin.as_ref().unwrap().write_all(b"/d/a\n/d").unwrap();
            let mut first = [0; 5];
            process.child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
            if end.is_empty() {
                // The job has printed, but may not have ended.
                pause(500);
                process.signal(Signal::TERM);
            }
            let run = process.finish().prints("");
            assert_eq!(&first, b"/d/a\n");
            assert_eq!(sandbox.read("saved").replace("/d/a\n", ""), "", "{end} {sink}");
            assert_ne!(run.stderr, "", "{end} {sink}");
        },
    );
}

#[test]
fn what_was_queued_when_the_reader_left_is_counted_and_saved() {
    for saving in ["", "--dropped rest"] {
        let sandbox = Sandbox::new().with("in", numbers(1000));
        let script = format!("cat in | dripfeed 100/s --queue 5000 --stats s {saving} | head -n 5");
        let run = sandbox.sh(&script).exits(0).prints(&numbers(5));
        let stats = sandbox.last_stats("s");
        let [passed, unsent] = ["passed", "unsent"].map(|name| stats[name].as_u64().unwrap());
        assert!(passed + unsent == 1000 && unsent > 900, "{stats}");
        run.says(&unsent.to_string());
        if !saving.is_empty() {
            assert_eq!(numbers(passed as usize) + &sandbox.read("rest"), numbers(1000));
        }
    }
}

#[test]
fn an_early_end_says_whether_unread_input_remains() {
    let sandbox = Sandbox::new().with("short", numbers(9)).with("long", numbers(1_000_000));
    let [all_read, some_unread] = ["short", "long"].map(|file| {
        let run = sandbox.run(&format!("1/h --queue 50 --for 0.3 {file}")).exits(0).prints("1\n");
        run.stderr.replace(|letter: char| letter.is_ascii_digit(), "")
    });
    assert_ne!(all_read, some_unread);
}

/// The two ends of a loopback connection.
fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

#[test]
fn a_connection_that_is_reset_is_an_error() {
    side_by_side(["1/h", "1000/s", "1MB/s", "unlimited", "unlimited -l"], |rate| {
        let (sandbox, (stdout, peer)) = (Sandbox::new().with("in", numbers(50_000)), connection());
        let arguments = format!("{rate} in --repeat");
        let process = Process::start(sandbox.dripfeed(&arguments).stdout(OwnedFd::from(stdout)));
        // Closing a socket that has unread data resets the connection.
        peer.peek(&mut [0]).unwrap();
        drop(peer);
        process.finish().exits(1).says("reset");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_connection_that_times_out_is_an_error() {
    let (sandbox, (stdout, _never_read)) = (Sandbox::new(), connection());
    rustix::net::sockopt::set_tcp_user_timeout(&stdout, 300).unwrap();
    let mut dripfeed = sandbox.dripfeed("unlimited /dev/zero");
    Process::start(dripfeed.stdout(OwnedFd::from(stdout))).finish().exits(1).says("timed out");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_last_line_without_a_newline_is_sent_or_counted_when_the_next_file_fails() {
    let sandbox = Sandbox::new().with("in", "one\ntwo");
    // This file opens, but its first page cannot be read.
    let run = sandbox.run("100/s in /proc/self/mem").exits(1).says("/proc/self/mem");
    let is_counted = run.text() == "one\n" && run.stderr.lines().count() > 1;
    assert!(run.text() == "one\ntwo" || is_counted, "{:?}\n{}", run.text(), run.stderr);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn records_are_not_called_saved_when_the_disk_is_full() {
    let sandbox = Sandbox::new().with("in", numbers(20));
    let runs = [
        "1/h in --for 0.2 --dropped /dev/full",
        "1/h in --drop --dropped /dev/full",
        "1/h in --for 0.2 --failed /dev/full -- true",
        "100/s in --max-failures 1 --failed /dev/full -- false",
    ];
    side_by_side(runs, |arguments| {
        let run = sandbox.run(arguments).exits(1).says("/dev/full").says("No space left");
        let claims = run.stderr.to_lowercase().replace("not saved", "").replace("not be saved", "");
        assert!(!claims.contains("saved in"), "{arguments}: {}", run.stderr);
    });
}

#[test]
fn a_file_that_cannot_grow_is_left_with_whole_records() {
    let input: String = (0..5000).map(|number| format!("{number:06}\n")).collect();
    let sandbox = Sandbox::new().with("in", &input);
    // A limit on file size cuts a write short, as a full disk does.
    sandbox.sh("ulimit -f 2; dripfeed 1/h --drop --dropped d in").exits(1);
    let saved = sandbox.read("d");
    assert!(input[7..].starts_with(&saved) && saved.len().is_multiple_of(7), "{saved:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn the_data_goes_on_when_stats_cannot_be_written() {
    // These take long enough for two lines of stats to fail before the last.
    let scripts = [
        ("dripfeed 20/s in --stats /dev/full", "No space left"),
        ("mkfifo s.fifo; : < s.fifo & dripfeed 20/s in --stats s.fifo", "s.fifo"),
    ];
    side_by_side(scripts, |(script, cause)| {
        let run = Sandbox::new().with("in", numbers(45)).sh(script).exits(1).prints(&numbers(45));
        assert_eq!(run.stderr.matches(cause).count(), 1, "{}", run.stderr);
    });
}

#[test]
fn records_that_two_runs_drop_into_one_file_stay_apart() {
    for (framing, end) in [("", '\n'), ("-0", '\0')] {
        let sandbox =
            Sandbox::new().with("first", format!("a{end}c")).with("second", format!("a{end}b"));
        for input in ["first", "second"] {
            sandbox.run(&format!("1/h {framing} --drop --dropped d {input}")).exits(0);
        }
        assert_eq!(sandbox.read("d").split_terminator(end).collect::<Vec<_>>(), ["c", "b"]);
    }
}

#[test]
fn a_dry_run_writes_no_file() {
    for option in ["--stats", "--dropped", "--failed", "--resume"] {
        let sandbox = Sandbox::new().with("in", "a\n");
        sandbox.run(&format!("1/s in --dry-run {option} new -- echo")).exits(0).prints("echo a\n");
        assert!(!sandbox.path("new").exists(), "{option}");
    }
    let sandbox = Sandbox::new().with("in", "a\n").with("old.json", "{}\n");
    sandbox.run("1/s in --dry-run --stats old.json -- echo").exits(0);
    assert_eq!(sandbox.read("old.json"), "{}\n");
}

#[test]
fn a_stop_leaves_a_long_record_of_a_file_unread_and_keeps_the_last_of_a_closed_pipe() {
    let sandbox = Sandbox::new().with("in", format!("1\n2\n{}\n3\n", "x".repeat(600_000)));
    sandbox.sh("{ dripfeed 1/h --for 0.3 --dropped rest > out; cat >> rest; } < in").exits(0);
    assert!(sandbox.read("out") + &sandbox.read("rest") == sandbox.read("in"));
    sandbox.sh(r"printf 'a\nb\nc' | dripfeed 1/h --for 2 --dropped last").exits(0);
    assert_eq!(sandbox.read("last"), "b\nc");
}
