//! Jobs when time, processes, descriptors or disk run short.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn an_attempts_time_runs_from_its_own_start() {
    // Starting them all takes longer than the timeout.
    let sandbox = Sandbox::new().with("in", "0.05\n".repeat(1500));
    sandbox.run("unlimited in -j1500 --timeout 0.7 -- sleep").exits(0);
}

#[test]
fn a_job_that_ends_while_dripfeed_is_held_up_has_not_timed_out() {
    // The second writes more than a pipe holds, so it cannot end until dripfeed reads.
    side_by_side([1, 100_000], |lines| {
        let job = "echo >> tries; sleep 0.1; kill -STOP $PPID; : > stopped; seq $1";
        let sandbox = Sandbox::new().with("in", format!("{lines}\n")).with("job", job);
        let process = sandbox.spawn("10/s in --timeout 1 --retries 1 -- sh job");
        eventually("dripfeed is stopped", || sandbox.path("stopped").exists());
        pause(2500);
        process.signal(Signal::CONT);
        assert!(process.finish().exits(0).text() == numbers(lines));
        assert_eq!(sandbox.read("tries"), "\n");
    });
}

#[test]
fn fewer_jobs_run_at_a_time_when_descriptors_are_short() {
    let sandbox = Sandbox::new().with("in", numbers(100));
    let job = "sleep 0.1; head -c 300000 /dev/zero";
    let run = sandbox.sh(&format!("ulimit -n 64; dripfeed unlimited in -j50 -- sh -c '{job}'"));
    let run = run.exits(0).says("short of open files");
    assert_eq!((run.stdout.len(), run.stderr.lines().count()), (100 * 300_000, 1));
}

#[test]
#[ignore = "needs prlimit, and either root or the right to make namespaces"]
fn fewer_jobs_run_at_a_time_when_processes_are_short() {
    let sandbox = Sandbox::new().with("in", "0.1\n".repeat(100));
    fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    // The limit does not bind root, and counts all of a user's processes in one namespace.
    let alone = match rustix::process::geteuid().is_root() {
        true => "setpriv --reuid 54321",
        false => "unshare --map-root-user",
    };
    let limited = "prlimit --nproc=20 ./dripfeed unlimited in -j50 --results - -- /bin/sleep";
    let run = sandbox.sh(&format!("cp '{DRIPFEED}' .; {alone} {limited}"));
    let run = run.exits(0).says("short of processes");
    assert_eq!((run.text().lines().count(), run.stderr.lines().count()), (100, 1));
}

#[test]
fn a_job_whose_output_cannot_be_kept_fails_alone() {
    let job = "[ $1 = endless ] && exec yes; echo $1";
    let sandbox = Sandbox::new().with("in", "a\nendless\nb\n").with("job", job);
    for limit in ["export TMPDIR=none", "ulimit -f 40000"] {
        let options = "-j3 --retries 1 --keep-order --failed f";
        let run =
            sandbox.sh(&format!("rm -f f; {limit}; dripfeed unlimited in {options} -- sh job"));
        run.exits(123).prints("a\nb\n").says("cannot keep its output").says("set TMPDIR");
        assert_eq!(sandbox.read("f"), "endless\n");
    }
}

#[test]
fn a_daemon_can_write_to_stderr_after_its_job_has_ended() {
    let daemon = "until [ -e second ]; do sleep 0.02; done; echo late >&2; : > lived";
    let job = format!(
        "case $1 in 1) ({daemon}) > /dev/null & ;; 2) sleep 0.3; : > second; until [ -e lived ]; do sleep 0.02; done; sleep 0.1;; esac"
    );
    let sandbox = Sandbox::new().with("in", numbers(2)).with("job", job);
    sandbox.run("100/s in -j2 --timeout 20 -- sh job").exits(0).says("late");
}
