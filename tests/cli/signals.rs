//! What a signal does to queued records and running jobs.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::SigSet;
use rustix::process::{Pid, Signal};

use crate::support::*;

/// Leaves three descendants, one deaf to signals, and lists them in `pids`.
const FAMILY: &str = "sleep 100 & echo $! >> pids; (trap '' TERM INT HUP; exec sleep 100) & echo $! >> pids; echo $$ >> pids; wait";

#[track_caller]
fn assert_all_gone(sandbox: &Sandbox) {
    // KILL has been sent, but takes a moment.
    eventually("no descendant is left", || {
        sandbox.read("pids").lines().all(|pid| state_of(pid).is_none())
    });
}

#[test]
fn queued_records_are_counted_and_saved() {
    for signal in [Signal::TERM, Signal::HUP] {
        let sandbox = Sandbox::new();
        let process = sandbox.spawn("1/h --queue 50 --dropped rest --stats s");
        process.child.stdin.as_ref().unwrap().write_all(numbers(100).as_bytes()).unwrap();
        eventually("they are queued", || sandbox.read("s").contains(r#""queued":50"#));
        process.signal(signal);
        let run = process.finish().prints("1\n").says("99 lines read but not sent, saved in rest");
        assert_eq!(run.status.signal(), Some(signal.as_raw()));
        assert_eq!(run.text().to_owned() + &sandbox.read("rest"), numbers(100));
        assert_eq!(sandbox.last_stats("s")["final"], true);
    }
}

#[test]
fn a_signal_ends_a_blocked_write_with_nothing_lost() {
    let sandbox = Sandbox::new().with("in", numbers(1_000_000));
    // dripfeed shares this file's offset, which so shows how much it has read.
    let mut input = File::open(sandbox.path("in")).unwrap();
    let mut command = sandbox.dripfeed("unlimited -l --dropped rest --stats s");
    let mut process = Process::start(command.stdin(input.try_clone().unwrap()));
    eventually("the pipe is full", || sandbox.read("s").contains("reader"));
    process.signal(Signal::TERM);
    assert_eq!(process.wait().signal(), Some(Signal::TERM.as_raw()));
    let (run, rest) = (process.finish(), sandbox.read("rest"));
    let all = sandbox.read("in");
    let read = &all[..input.stream_position().unwrap() as usize];
    let whole_lines = &read[..=read.rfind('\n').unwrap()];
    // A line that the reader has only the start of is saved whole.
    let printed = &run.text()[..=run.text().rfind('\n').unwrap()];
    assert!(!rest.is_empty() && read.len() < all.len());
    assert!(printed.to_owned() + &rest == whole_lines && all.starts_with(run.text()));
    run.says(&format!("{} lines read but not sent", rest.lines().count()));
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let script =
        "trap '' HUP; echo a | dripfeed 10/s -- sh -c 'kill -HUP $PPID; sleep 0.2; echo $0'";
    Sandbox::new().sh(script).exits(0).prints("a\n");
}

#[test]
fn a_timeout_leaves_no_descendant() {
    let sandbox = Sandbox::new().with("in", "a\n").with("job", FAMILY);
    sandbox.run("10/s in --timeout 1 -- sh job").exits(123).says("timed out");
    assert_all_gone(&sandbox);
}

#[test]
fn a_signal_leaves_no_descendant_and_saves_the_unfinished() {
    let sandbox = Sandbox::new().with("in", numbers(5)).with("job", FAMILY);
    let process = sandbox.spawn("100/s in -j2 --failed again -- sh job");
    eventually("two jobs run", || sandbox.read("pids").lines().count() == 6);
    process.signal(Signal::TERM);
    assert_eq!(process.finish().says("5 jobs read but not finished").status.signal(), Some(15));
    assert_eq!(sandbox.read("again"), numbers(5));
    assert_all_gone(&sandbox);
}

#[test]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), ignore = "needs the Linux path")]
fn descendants_that_leave_the_process_group_are_found() {
    let job = "(setsid sleep 100 > /dev/null 2>&1 & echo $! >> pids); timeout 100 sleep 100 & echo $! >> pids; wait";
    let sandbox = Sandbox::new().with("in", "a\n").with("job", job);
    let process = sandbox.spawn("10/s in -- sh job");
    eventually("both run", || sandbox.read("pids").lines().count() == 2);
    process.signal(Signal::TERM);
    process.finish();
    assert_all_gone(&sandbox);
}

#[test]
fn the_first_int_lets_running_jobs_finish() {
    let job = "echo $1 >> started; until [ -e go ]; do sleep 0.02; done; echo done $1";
    let sandbox = Sandbox::new().with("in", numbers(4)).with("job", job);
    let arguments = "100/s in -j2 --resume j --failed again -- sh job";
    let said = File::create(sandbox.path("said")).unwrap();
    let process = Process::start(sandbox.dripfeed(arguments).stderr(said));
    eventually("two jobs run", || sandbox.read("started").lines().count() == 2);
    process.signal(Signal::INT);
    eventually("it says that it waits", || !sandbox.read("said").is_empty());
    let sandbox = sandbox.with("go", "");
    let run = process.finish();
    assert_eq!((sorted(run.text()), run.status.signal()), (vec!["done 1", "done 2"], Some(2)));
    assert_eq!(sandbox.read("again"), "3\n4\n");

    sandbox.run(arguments).exits(0);
    assert_eq!(sorted(&sandbox.read("started")), ["1", "2", "3", "4"]);
    assert_eq!(sandbox.read("again"), "");
}

#[test]
fn a_second_int_or_ten_seconds_end_the_jobs() {
    side_by_side([true, false], |is_repeated| {
        let sandbox = Sandbox::new().with("in", "a\n").with("job", FAMILY);
        let said = File::create(sandbox.path("said")).unwrap();
        let mut process =
            Process::start(sandbox.dripfeed("10/s in --failed again -- sh job").stderr(said));
        eventually("the job runs", || sandbox.read("pids").lines().count() == 3);
        process.signal(Signal::INT);
        eventually("it says that it waits", || !sandbox.read("said").is_empty());
        if is_repeated {
            // Two in quick succession count as one, since `timeout` sends each signal twice.
            pause(200);
            process.signal(Signal::INT);
            process.wait_briefly("after a second INT");
        }
        let run = process.finish();
        assert!(is_repeated || run.elapsed.as_secs() >= 10);
        assert_eq!((run.status.signal(), sandbox.read("again").as_str()), (Some(2), "a\n"));
        assert_all_gone(&sandbox);
    });
}

#[test]
fn half_a_line_of_an_unfinished_job_is_not_glued_to_the_next_runs() {
    let job = "printf 'start '; [ -e mended ] || { : > began; exec sleep 100; }; echo end";
    for timeout in ["", "--timeout 0.5"] {
        let sandbox = Sandbox::new().with("in", "a\n").with("job", job);
        let process = sandbox.spawn(&format!("10/s in --resume j {timeout} -- sh job"));
        if timeout.is_empty() {
            eventually("the job has printed", || sandbox.path("began").exists());
            process.signal(Signal::TERM);
        }
        process.finish().prints("");
        sandbox.with("mended", "").run("10/s in --resume j -- sh job").prints("start end\n");
    }
}

/// Ends a daemon that must have outlived the run.
#[track_caller]
fn assert_daemon_lives(sandbox: &Sandbox) {
    let pid = sandbox.read("daemon");
    assert!(state_of(pid.trim()).is_some());
    let pid = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
}

#[test]
fn when_the_reader_goes_running_jobs_finish_and_the_rest_are_counted() {
    let job = "echo $1 >> started
        if [ $1 = 1 ]; then sleep 100 > /dev/null 2>&1 & echo $! > daemon
        else until [ -e go ]; do sleep 0.02; done; fi
        echo $1 >> finished";
    let sandbox = Sandbox::new().with("in", numbers(50)).with("job", job);
    let mut process = sandbox.spawn("100/s in -j4 --failed again -- sh job");
    eventually("every slot is in use", || sandbox.read("started").lines().count() == 5);
    drop(process.child.stdout.take());
    pause(200);
    let sandbox = sandbox.with("go", "");
    let run = process.finish().says("45 jobs read but not started");
    assert_eq!(run.status.signal(), Some(Signal::PIPE.as_raw()));
    assert_eq!(sorted(&sandbox.read("finished")), ["1", "2", "3", "4", "5"]);
    assert_eq!(numbers(5) + &sandbox.read("again"), numbers(50));
    assert_daemon_lives(&sandbox);
}

#[test]
fn a_signal_spares_the_daemon_of_a_finished_job() {
    let job = "[ $1 = 1 ] || { : > second; exec sleep 100; }; sleep 100 > /dev/null 2>&1 & echo $! > daemon";
    let sandbox = Sandbox::new().with("in", numbers(2)).with("job", job);
    let process = sandbox.spawn("100/s in -- sh job");
    eventually("the second job runs", || sandbox.path("second").exists());
    process.signal(Signal::TERM);
    process.finish();
    assert_daemon_lives(&sandbox);
}

#[test]
fn suspending_dripfeed_suspends_its_jobs() {
    let sandbox = Sandbox::new().with("in", "a\n");
    let process = sandbox.spawn("10/s in -- sh -c 'echo $$ > pids; exec sleep 100'");
    eventually("the job runs", || sandbox.read("pids").ends_with('\n'));
    let is_stopped = |pid: &str| state_of(pid.trim()) == Some('T');
    process.signal(Signal::TSTP);
    eventually("both stop", || {
        is_stopped(&sandbox.read("pids")) && is_stopped(&process.child.id().to_string())
    });
    process.signal(Signal::CONT);
    eventually("the job goes on", || !is_stopped(&sandbox.read("pids")));
    process.signal(Signal::TERM);
    process.finish();
    assert_all_gone(&sandbox);
}

#[test]
fn the_end_of_a_job_is_heard_though_the_parent_blocked_that_signal() {
    SigSet::from(nix::sys::signal::SIGCHLD).thread_block().unwrap();
    Sandbox::new().with("in", "0.05\n0.05\n").run("100/s in -- sleep").exits(0);
}
