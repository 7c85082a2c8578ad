//! What a signal does to queued records and running jobs.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::SigSet;
use rustix::process::Signal;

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
    let mut process = sandbox.spawn("unlimited -l in --dropped rest --stats s");
    eventually("the pipe is full", || sandbox.read("s").contains("reader"));
    process.signal(Signal::TERM);
    assert_eq!(process.wait().signal(), Some(Signal::TERM.as_raw()));
    let all = process.finish().text().to_owned() + &sandbox.read("rest");
    assert!(all.ends_with('\n') && sandbox.read("in").starts_with(&all));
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
