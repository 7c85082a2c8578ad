//! No stalled reader, of stdout, stderr or a side file, keeps dripfeed from ending when it should.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use rustix::fs::OFlags;
use rustix::process::Signal;
use rustix::termios::{self, Action};

use crate::support::*;

/// Writes until the next write would block.
fn fill(pipe: impl AsFd) {
    let flags = rustix::fs::fcntl_getfl(&pipe).unwrap();
    rustix::fs::fcntl_setfl(&pipe, flags | OFlags::NONBLOCK).unwrap();
    while rustix::io::write(&pipe, &[b'\n'; 4096]).is_ok() {}
    rustix::fs::fcntl_setfl(&pipe, flags).unwrap();
}

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, writer) = io::pipe().unwrap();
    fill(&writer);
    (reader, writer)
}

/// Makes a FIFO, and holds it open without reading.
fn stalled_fifo(sandbox: &Sandbox, name: &str) -> File {
    sandbox.sh(&format!("mkfifo {name}")).exits(0);
    File::options().read(true).write(true).open(sandbox.path(name)).unwrap()
}

fn await_first_line(process: &mut Process) {
    process.child.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
}

#[track_caller]
fn assert_term_ends(mut process: Process, context: &str) {
    process.signal(Signal::TERM);
    assert_eq!(process.wait_briefly(context).signal(), Some(Signal::TERM.as_raw()), "{context}");
}

#[test]
fn term_ends_a_run_whose_stderr_is_stalled() {
    side_by_side(["--queue 50", "--queue 50 -p --report", "--stats /dev/stderr"], |options| {
        let (sandbox, (_unread, stderr)) = (Sandbox::new().with("in", numbers(100)), full_pipe());
        let mut process =
            Process::start(sandbox.dripfeed(&format!("1/h in {options}")).stderr(stderr));
        await_first_line(&mut process);
        assert_term_ends(process, options);
    });
}

#[test]
fn term_ends_a_run_whose_side_file_is_stalled() {
    let runs = [
        "--drop --dropped fifo",
        "--queue 50 --dropped fifo",
        "--stats fifo",
        "--failed fifo -- echo",
    ];
    side_by_side(runs, |options| {
        let sandbox = Sandbox::new().with("in", numbers(300_000));
        let fifo = stalled_fifo(&sandbox, "fifo");
        fill(&fifo);
        let process = sandbox.spawn(&format!("1/h in {options}"));
        // By now it has tried the first line of stats.
        pause(1300);
        assert_term_ends(process, options);
    });
}

#[test]
fn term_ends_a_run_on_a_terminal_after_ctrl_s() {
    side_by_side(["1000/s", "1000/s -p", "unlimited", "100/s -j2 -- echo"], |options| {
        let (sandbox, (mut screen, tty)) =
            (Sandbox::new().with("in", numbers(300_000)), terminal(80));
        let (rate, options) = options.split_once(' ').unwrap_or((options, ""));
        let mut dripfeed = sandbox.dripfeed(&format!("{rate} in {options}"));
        dripfeed.stdout(tty.try_clone().unwrap()).stderr(tty.try_clone().unwrap());
        let process = Process::start(dripfeed.env("TERM", "xterm"));
        screen.read_exact(&mut [0]).unwrap();
        termios::tcflow(&tty, Action::OOff).unwrap();
        pause(400);
        assert_term_ends(process, &format!("{rate} {options}"));
    });
}

#[test]
fn data_flows_while_a_notice_or_stats_cannot_be_written() {
    let sandbox = Sandbox::new().with("in", numbers(30));
    let (fifo, (_unread, stderr)) = (stalled_fifo(&sandbox, "fifo"), full_pipe());
    fill(&fifo);
    let mut dripfeed = sandbox.dripfeed("20/s in --stats fifo -p");
    let mut process = Process::start(dripfeed.stderr(stderr));
    let stdout = process.child.stdout.take().unwrap();
    let output = collect(Some(stdout.take(numbers(30).len() as u64)));
    eventually("every line has come", || output.is_finished());
    assert_eq!(output.join().unwrap(), numbers(30).as_bytes());
}

#[test]
fn a_slow_reader_of_dropped_records_gets_them_all() {
    let sandbox = Sandbox::new().with("in", numbers(1_000_000));
    let script = "mkfifo fifo; (sleep 1; cat) < fifo > rest & \
                  dripfeed 1/h in --drop --dropped fifo; wait";
    let run = sandbox.sh(script).exits(0);
    assert!(run.text().to_owned() + &sandbox.read("rest") == numbers(1_000_000));
}

#[test]
fn for_ends_a_run_whose_reader_has_stalled_in_the_middle_of_a_record() {
    side_by_side(["100/s", "unlimited -l", "10MB/s"], |rate| {
        let sandbox = Sandbox::new().with("in", ("x".repeat(99_999) + "\n").repeat(100));
        let mut process = sandbox.spawn(&format!("{rate} in --for 0.5"));
        await_first_line(&mut process);
        assert!(process.wait_briefly(rate).code().is_some());
    });
}

#[test]
fn side_files_can_be_stderr_when_that_is_a_socket() {
    let sandbox = Sandbox::new().with("in", "kept\nshed\n");
    let cases = [
        ("--stats /dev/stderr", r#""final":true"#),
        ("--stats /dev/fd/2", r#""final":true"#),
        ("--dropped /dev/stderr", "shed\n"),
    ];
    for (option, expected) in cases {
        let (stderr, journal) = UnixStream::pair().unwrap();
        let arguments = format!("1/h in --drop -q {option}");
        let process = Process::start(sandbox.dripfeed(&arguments).stderr(OwnedFd::from(stderr)));
        let (run, logged) = (process.finish(), io::read_to_string(journal).unwrap());
        assert!(logged.contains(expected), "{option}: {logged}");
        run.exits(0).prints("kept\n");
    }
}

#[test]
fn stats_on_stderr_do_not_wipe_the_file_that_stderr_appends_to() {
    let sandbox = Sandbox::new().with("in", "a\n").with("log", "earlier\n");
    sandbox.sh("dripfeed 10/s in --stats /dev/stderr 2>> log").exits(0);
    assert!(sandbox.read("log").starts_with("earlier\n{"), "{}", sandbox.read("log"));
}

#[test]
fn a_dropping_queue_never_holds_up_the_producer_of_slow_jobs() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.spawn("10/s --queue 5 --drop --keep-order -- sh -c 'exec sleep 100'");
    let mut stdin = process.child.stdin.take().unwrap();
    let producer = std::thread::spawn(move || stdin.write_all(numbers(1_000_000).as_bytes()));
    eventually("the producer is done", || producer.is_finished());
    assert_term_ends(process, "slow jobs");
    producer.join().unwrap().unwrap();
}
