//! Running a command for each record.

mod records;
mod replies;
mod resuming;
mod shortage;
mod workers;

use std::collections::HashSet;
use std::fs::File;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn each_record_is_one_argument_whatever_is_in_it() {
    let first = b"\xef\xbb\xbfa b\r\n\r\n \t\n\"q\" 'r'\n$(touch ran) `x`;\n{}\n\xff\xfe\n-n\n *";
    let sandbox = Sandbox::new().with("a", first).with("b", "\u{feff}last");
    let run = sandbox.run("1000/s a b -- printf -- '[%s]'").exits(0);
    assert_eq!(run.stdout, b"[a b][\"q\" 'r'][$(touch ran) `x`;][{}][\xff\xfe][-n][ *][last]");
    assert!(!sandbox.path("ran").exists());
    sandbox.run("1000/s b -I @ -- echo @.@ {}").exits(0).prints("last.last {}\n");
    sandbox.sh(r"printf 'a\r\n\0\0' | dripfeed 1000/s -0 -- printf '[%s]'").prints("[a\r\n][]");
    sandbox.sh(r"printf '\377\376a\0' | dripfeed 1000/s -- echo").exits(0).prints("a\n");
    sandbox.sh(r"printf 'a\rb\r' | dripfeed 1000/s -- echo").exits(0).prints("a\nb\n");
}

#[test]
fn a_record_that_cannot_be_an_argument_fails_alone_but_can_be_stdin() {
    let sandbox = Sandbox::new().with("in", format!("a\nb\0c\n{}\nd\n", "x".repeat(3_000_000)));
    let run =
        sandbox.run("1000/s in --retries 3 --failed again -- echo").exits(123).prints("a\nd\n");
    run.says("holds a NUL").says("too long");
    assert!(
        sandbox.run("1000/s again --stdin -j2 --keep-order -- cat").exits(0).stdout
            == sandbox.bytes("again")
    );
}

#[test]
fn a_command_that_drains_stdin_eats_no_records() {
    let sandbox = Sandbox::new().with("in", numbers(100));
    sandbox.sh("cat in | dripfeed 1000/s -- sh -c 'cat; echo $0'").exits(0).prints(&numbers(100));
}

#[test]
fn outputs_never_interleave_and_can_keep_their_order() {
    let job = "sleep 0.0$((9 - $1)); yes $1 | head -n 700000; echo $1 > /dev/stderr; echo $1 >&2";
    let sandbox = Sandbox::new().with("in", numbers(8)).with("job", job);
    for order in ["", "--keep-order"] {
        let run = sandbox.run(&format!("unlimited in -j8 {order} -- sh job")).exits(0);
        let mut blocks: Vec<&str> = run.text().lines().collect();
        assert_eq!((blocks.len(), run.stderr.lines().count()), (8 * 700_000, 16));
        blocks.dedup();
        assert!(blocks.len() == 8 && (order.is_empty() || blocks.is_sorted()), "{blocks:?}");
    }
}

#[test]
fn many_outputs_can_wait_behind_a_slow_job() {
    let job = "[ $1 != 1 ] || until [ -e done.100 ]; do sleep 0.05; done; yes $1 | head -n 60000; : > done.$1";
    let sandbox = Sandbox::new().with("in", numbers(100)).with("job", job);
    let expected: String =
        numbers(100).split_inclusive('\n').map(|line| line.repeat(60_000)).collect();
    assert!(sandbox.run("unlimited in -j3 --keep-order -- sh job").exits(0).text() == expected);
}

#[test]
fn huge_outputs_do_not_interleave_and_leave_no_file() {
    let sandbox = Sandbox::new()
        .with("in", "a\nb\n")
        .with("job", "yes $(printf %01000d 0)$1 | head -n 300000");
    let counts =
        sandbox.sh("mkdir tmp; TMPDIR=tmp dripfeed 100/s in -j2 -- sh job | uniq -c; rmdir tmp");
    let counts = counts.exits(0);
    assert_eq!(counts.text().split_whitespace().step_by(2).collect::<Vec<_>>(), ["300000"; 2]);
}

#[test]
fn a_lone_job_prints_as_it_goes() {
    Sandbox::new().sh("echo a | dripfeed 100/s -- yes | head -n 1").exits(0).prints("a\n");
}

#[test]
fn retries_discard_their_stdout_and_failures_are_named_and_saved() {
    let job = "echo $1 >> tries; n=$(grep -c $1 tries); echo $1 try $n; case $1$n in flaky3|good1) ;; fatal1) exit 9;; *) exit 7;; esac";
    let sandbox = Sandbox::new().with("in", "flaky\nbad\r\nfatal\ngood").with("job", job);
    let run = sandbox.run(
        "1000/s in -q --retries 2 --backoff 1ms --retry-on 7 --failed again --keep-order -- sh job",
    );
    let run = run.exits(123).prints("flaky try 3\nbad try 3\nfatal try 1\ngood try 1\n");
    run.says("job failed after 3 attempts (exit status 7): bad")
        .says("job failed (exit status 9): fatal");
    assert!(["bad\r\nfatal\n", "fatal\nbad\r\n"].contains(&sandbox.read("again").as_str()));
}

#[test]
fn too_many_failures_start_nothing_new() {
    let sandbox = Sandbox::new().with("in", numbers(9));
    let run = sandbox.run("1000/s in --max-failures 2 --failed again -- sh -c 'echo $0; false'");
    run.exits(123).prints("1\n2\n").says("7 jobs read but not started");
    assert_eq!(sandbox.read("again"), numbers(9));
}

#[test]
fn a_command_that_cannot_start_stops_the_run() {
    let sandbox = Sandbox::new().with("in", numbers(3));
    let run = sandbox.run("1/h in -- no-such-program").exits(127);
    assert_eq!(run.says("3 jobs read but not finished").stderr.matches("not found").count(), 1);
    sandbox.run("1/h in -- ./in").exits(126).says("cannot run ./in");
}

#[test]
fn a_dry_run_prints_what_a_shell_would_run_and_touches_nothing() {
    let sandbox = Sandbox::new().with("in", "a b\nit's $x\n");
    sandbox
        .sh("dripfeed 1/week in --dry-run --shared s --failed f --resume j -- echo | sh")
        .prints("a b\nit's $x\n");
    sandbox.sh("dripfeed 1/week in --dry-run --stdin -- cat | sh").prints("a b\nit's $x\n");
    assert!(["store", "f", "j"].iter().all(|name| !sandbox.path(name).exists()));
}

#[test]
fn resume_matches_by_content_and_count_and_only_its_own_command() {
    let sandbox =
        Sandbox::new().with("first", "a\nb\na\n").with("second", "c\r\na\r\na\r\nb\r\na\r\n");
    sandbox.run("1000/s first --resume j -- echo").exits(0).prints("a\nb\na\n");
    let torn = sandbox.read("j") + "0123abc";
    let sandbox = sandbox.with("j", torn);
    sandbox
        .run("1000/s second --resume j -- echo {}")
        .exits(0)
        .prints("c\na\n")
        .says("skipped 3 jobs");
    sandbox.run("1000/s second --resume j -- echo").exits(0).prints("").says("skipped 5 jobs");
    sandbox.run("1000/s second --resume j -- echo x").exits(2).says("another COMMAND");
    sandbox.run("1000/s second --resume first -- echo").exits(2).says("not a dripfeed journal");
    assert_eq!(sandbox.read("first"), "a\nb\na\n");
}

#[test]
fn journal_format_1_opens_whole() {
    let sandbox = Sandbox::new().with("in", "a\nb\nc\n").with("j", include_str!("journal-v1.txt"));
    sandbox.run("1000/s in --resume j -- echo").exits(0).prints("c\n");
}

#[test]
fn killing_and_resuming_loses_no_job_and_repeats_few() {
    let sandbox = Sandbox::new().with("in", numbers(1000));
    let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
    loop {
        let out = File::options().append(true).create(true).open(sandbox.path("out")).unwrap();
        let arguments = "unlimited in -j4 --resume j -- sh -c 'echo $0 >> ran; echo $0'";
        let mut process = Process::start(
            // A run that is killed cannot remove its directory of replies.
            sandbox.dripfeed(arguments).env("TMPDIR", sandbox.path("")).stdout(out),
        );
        pause(random.u64(..80));
        process.signal(Signal::KILL);
        if process.wait().success() {
            break;
        }
        kills += 1;
        assert!(kills < 2000, "it makes no progress");
    }
    let (printed, ran) = (sandbox.read("out"), sandbox.read("ran"));
    assert_eq!(printed.lines().collect::<HashSet<_>>().len(), 1000);
    // A kill can fall between one job's output and its entry in the journal.
    assert!(printed.lines().count() <= 1000 + kills && ran.lines().count() <= 1000 + 8 * kills);
}

#[test]
fn a_load_test_shows_each_kind_of_failure_once() {
    let sandbox = Sandbox::new().with("in", numbers(40));
    let run =
        sandbox.run("unlimited in --report -- sh -c 'echo refused >&2; exit $(($0 % 2 + 1))'");
    let run = run.exits(123).says("19 more jobs failed (exit status 2)");
    assert_eq!(
        [run.stderr.matches("refused").count(), run.stderr.matches("job failed").count()],
        [2, 2]
    );
}
