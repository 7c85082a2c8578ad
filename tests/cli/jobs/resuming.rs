//! Carrying on after a stop: outputs in order, no job paid for twice, and no failure forgotten.

use std::fs::{self, File};

use rustix::process::Signal;

use crate::support::*;

/// Prints its records. The job of record 1 first waits for the file `go`.
const FIRST_IS_SLOW: &str = r#"[ $1 != 1 ] || until [ -e go ] || [ ! -e in ]; do sleep 0.02; done
    printf '%s\n' "$@"; printf '%s\n' "$@" >> ran"#;

fn start_appending(sandbox: &Sandbox, arguments: &str) -> Process {
    let out = File::options().append(true).create(true).open(sandbox.path("out")).unwrap();
    Process::start(sandbox.dripfeed(arguments).env("TMPDIR", sandbox.path("")).stdout(out))
}

fn finished_jobs(sandbox: &Sandbox) -> usize {
    let files = fs::read_dir(sandbox.path("j.unprinted")).into_iter().flatten().flatten();
    let is_whole = |text: String| text.contains("\ndripfeed-unprinted 1 ");
    files.filter(|file| fs::read_to_string(file.path()).is_ok_and(is_whole)).count()
}

#[test]
fn the_outputs_of_stopped_runs_join_in_order_and_no_finished_job_runs_again() {
    let cases = [(Signal::INT, 1), (Signal::TERM, 4), (Signal::KILL, 1), (Signal::KILL, 4)];
    side_by_side(cases, |(signal, batch)| {
        let sandbox = Sandbox::new().with("in", numbers(100)).with("job", FIRST_IS_SLOW);
        let options = format!("-j2 -n{batch} --keep-order --resume j --results r --failed f");
        let arguments = format!("unlimited in {options} --stats s -- sh job");
        let mut process = start_appending(&sandbox, &arguments);
        let succeeded = format!(r#""succeeded":{}"#, 100 - batch);
        eventually("the others have finished", || sandbox.read("s").contains(&succeeded));
        process.signal(signal);
        if signal == Signal::INT {
            pause(200);
            process.signal(signal);
        }
        process.wait();
        let sandbox = sandbox.with("go", "");
        start_appending(&sandbox, &arguments).finish().exits(0);

        assert_eq!(sandbox.read("out"), numbers(100));
        let ran = sandbox.read("ran");
        let others = ran.lines().filter(|line| line.parse::<usize>().unwrap() > batch);
        assert_eq!(others.count(), 100 - batch);
        let record =
            |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["number"].take();
        let results = sandbox.read("r");
        assert_eq!(
            String::from_iter(results.lines().map(|it| format!("{}\n", record(it)))),
            numbers(100)
        );
        assert!(sandbox.read("f").is_empty() && !sandbox.path("j.unprinted").exists());
        sandbox.run(&arguments).exits(0).prints("");
    });
}

/// A run in which 2 and 3 have finished, and 1 has not.
fn stopped_behind_the_first() -> Sandbox {
    let sandbox = Sandbox::new().with("in", numbers(3)).with("job", FIRST_IS_SLOW);
    let process = sandbox.spawn("unlimited in -j2 --keep-order --resume j -- sh job");
    eventually("two jobs have finished", || finished_jobs(&sandbox) == 2);
    process.signal(Signal::TERM);
    process.finish().prints("").says("j.unprinted");
    sandbox.with("go", "").with("ran", "")
}

#[test]
fn unprinted_jobs_belong_to_their_journal() {
    let sandbox = stopped_behind_the_first();
    sandbox.run("unlimited in --resume j --dry-run -- sh job").exits(0).prints("sh job 1\n");
    let without_order = sandbox.run("unlimited in --resume j -- sh job").exits(0);
    assert_eq!((sorted(without_order.text()), &*sandbox.read("ran")), (vec!["1", "2", "3"], "1\n"));

    let sandbox = stopped_behind_the_first();
    fs::remove_file(sandbox.path("j")).unwrap();
    sandbox.run("unlimited in --keep-order --resume j -- sh job").exits(0).prints(&numbers(3));
    assert_eq!(sandbox.read("ran"), numbers(3));
}

#[test]
fn an_unprinted_job_of_format_1_counts_once_wherever_a_crash_fell() {
    let (journal, saved) = (include_str!("../journal-v1.txt"), include_str!("../unprinted-v1.txt"));
    // The journal has a and b. The saved job is another b, unless its mark says that it is that one.
    let cases = [
        ("x".to_owned(), saved, "saved b\n"),
        (format!("x.{}", journal.len()), saved, "saved b\n"),
        (format!("x.{}", journal.len() - 33), saved, "b\n"),
        ("x".to_owned(), &saved[..saved.len() - 5], "b\n"),
    ];
    for (name, contents, printed) in cases {
        let sandbox = Sandbox::new().with("in", "a\nb\nb\n").with("j", journal);
        fs::create_dir(sandbox.path("j.unprinted")).unwrap();
        let sandbox = sandbox.with(&format!("j.unprinted/dripfeed-output-{name}"), contents);
        sandbox.run("unlimited in --keep-order --resume j -- echo").exits(0).prints(printed);
        assert!(!sandbox.path("j.unprinted").exists());
    }
}

#[test]
fn a_journal_of_rows_in_format_1_opens_whole() {
    let sandbox = Sandbox::new().with("in", "id,Name\n1,Ann\n2,\"Doe, Jo\"\n3,Bo\n");
    let sandbox = sandbox.with("j", include_str!("../journal-v1-csv.txt"));
    sandbox.run("unlimited --csv in --resume j -- echo {id}").exits(0).prints("3\n");
}

#[test]
fn a_failure_stays_listed_though_its_twin_has_succeeded() {
    let job = "[ $1 = x ] && { mkdir once 2> /dev/null || [ -e mended ]; }";
    let sandbox = Sandbox::new().with("in", "x\nx\n").with("first", "x\n").with("job", job);
    let run = |input| format!("unlimited {input} --resume j --failed f -- sh job");
    sandbox.run(&run("in")).exits(123);
    assert_eq!(sandbox.read("f"), "x\n");

    let process = sandbox.spawn(&run("first - --stats s"));
    eventually("the first x is skipped", || !sandbox.read("s").is_empty());
    process.signal(Signal::TERM);
    process.finish();
    assert_eq!(sandbox.read("f"), "x\n");

    let sandbox = sandbox.with("mended", "");
    sandbox.run(&run("in")).exits(0);
    assert_eq!(sandbox.read("f"), "");
}

#[test]
fn runs_that_share_a_failed_file_lose_none_of_each_others_records() {
    let records = |run: usize, kind: &str, count| {
        String::from_iter((0..count).map(|number| format!("{kind}-{run}-{number}\n")))
    };
    let (mut sandbox, mut old, mut expected) = (Sandbox::new(), String::new(), String::new());
    for run in 0..6 {
        // A record that looks like an option fails with no process, so appends come thick and fast.
        let (mended, bad) = (records(run, "ok", 1), records(run, "-bad", 4000 * (run + 1)));
        let elsewhere = records(run, "elsewhere", 10_000);
        sandbox = sandbox.with(&format!("in{run}"), format!("{mended}{}", bad.trim_end()));
        old += &format!("{mended}{elsewhere}{}", records(run, "-bad", 100));
        expected += &(bad + &elsewhere);
    }
    let sandbox = sandbox.with("f", old);
    side_by_side(0..6, |run| {
        sandbox.run(&format!("unlimited in{run} --resume j{run} --failed f -- true")).exits(123);
    });
    let failed = sandbox.read("f");
    assert!(sorted(&failed) == sorted(&expected), "{} lines", failed.lines().count());
}
