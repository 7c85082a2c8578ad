//! `--workers`, with real processes and pipes.

use serde_json::Value;

use crate::support::*;

#[test]
fn a_worker_keeps_running_and_each_format_is_one_line() {
    let sandbox = Sandbox::new().with("users.csv", "\u{feff}id,name\r\n7,\"A\nB\"\r\n\r\n8,C\r\n");
    let counter = r#"sh -c 'n=0; while read line; do n=$((n + 1)); echo $n $line; done'"#;
    sandbox
        .sh(&format!(r"printf 'a\r\n\nb' | dripfeed 100/s --workers 1 -- {counter}"))
        .prints("1 a\n2 b\n");
    let rows = [r#"{"id":"7","name":"A\nB"}"#, r#"{"id":"8","name":"C"}"#];
    sandbox
        .run("100/s --csv users.csv --workers 1 -- cat")
        .exits(0)
        .prints(&(rows.join("\n") + "\n"));
    let array = format!("[{}]\n", rows.join(","));
    sandbox.run("100/s --csv users.csv -n 5 --workers 1 -- cat").exits(0).prints(&array);
    let run = sandbox.sh(r"printf 'a\nb\0c\0d\re\0' | dripfeed 100/s -0 --workers 1 -- cat");
    run.exits(123).prints("c\n").says("--batch 1");
}

#[test]
fn records_and_answers_may_be_larger_than_a_pipe() {
    let input = format!("{}\nshort\n", "x".repeat(3_000_000)).repeat(3);
    let sandbox = Sandbox::new().with("in", &input);
    let run = sandbox.run("unlimited in --workers 3 --keep-order -- cat").exits(0);
    assert!(run.text() == input);
}

#[test]
fn a_crash_or_a_hang_costs_one_attempt() {
    let worker =
        "while read n; do case $n in 2) printf half; exit 9;; 4) sleep 60;; esac; echo re $n; done";
    let sandbox = Sandbox::new().with("in", "1\n2\n3\n4\n5\n").with_script("worker", worker);
    let run = sandbox.run("unlimited in --workers 1 --timeout 2 --results out -- worker");
    run.exits(123)
        .prints("re 1\nre 3\nre 5\n")
        .says("exit status 9 with no answer")
        .says("timed out");
    let second: Value = serde_json::from_str(sandbox.read("out").lines().nth(1).unwrap()).unwrap();
    assert_eq!((&second["ok"], &second["exit"]), (&false.into(), &9.into()));
}

#[test]
fn a_worker_that_closes_its_stdout_has_not_timed_out() {
    let worker = "read n; mkdir once 2> /dev/null && exec sleep 60 >&-; echo re $n";
    side_by_side([0, 1], |retries| {
        let sandbox = Sandbox::new().with("in", "a\n").with_script("worker", worker);
        let run = sandbox.run(&format!("unlimited in --workers 1 --retries {retries} -- worker"));
        match retries {
            0 => run.exits(123).says("job failed (the worker closed its stdout): a"),
            _ => run.exits(0).prints("re a\n"),
        };
    });
}

#[test]
fn a_worker_may_exit_after_any_answer() {
    let sandbox = Sandbox::new().with("in", numbers(30));
    let run = sandbox.run("unlimited in --workers 1 -- sh -c 'read n; echo $n'");
    run.exits(0).prints(&numbers(30));
}

#[test]
fn a_line_that_answers_nothing_ends_the_run() {
    let sandbox = Sandbox::new().with("in", numbers(3));
    for (worker, printed) in
        [("echo ready; sleep 60", ""), ("yes", ""), ("cat; echo bye", &numbers(3))]
    {
        let run = sandbox.run(&format!("unlimited in --workers 1 -- sh -c '{worker}'"));
        run.exits(1).prints(printed).says("more than one line for each record");
    }
}

#[test]
fn a_command_that_cannot_start_leaves_every_record() {
    let sandbox = Sandbox::new().with("in", numbers(50));
    sandbox.run("unlimited in --workers 4 --failed left -- false").exits(1).says("in a row");
    assert_eq!(sandbox.read("left"), numbers(50));
    sandbox.run("unlimited in --workers 4 -- no-such-program").exits(127);
}

#[test]
fn the_run_waits_for_workers_to_exit_and_passes_their_stderr_on() {
    let sandbox = Sandbox::new().with("in", "a\n");
    for progress in ["", "-p"] {
        let worker = "sh -c 'echo hello >&2; cat; sleep 0.2; echo goodbye >&2; exit 4'";
        let run = sandbox.run(&format!("10/s in {progress} --workers 2 -- {worker}"));
        run.exits(0).prints("a\n").says("hello\ngoodbye\n").says("exit status 4");
    }
}

#[test]
fn a_reply_counts_for_one_answer() {
    let worker =
        r#"while read n; do [ $n != 2 ] || echo 'HTTP/1.1 404' > "$DRIPFEED_REPLY"; echo $n; done"#;
    let sandbox = Sandbox::new().with("in", "1\n2\n3\n").with_script("worker", worker);
    sandbox
        .run("unlimited in --workers 1 --retries 3 --failed left -- worker")
        .exits(123)
        .says("(HTTP 404)");
    assert_eq!(sandbox.read("left"), "2\n");
}

#[test]
fn placeholders_are_refused() {
    let sandbox = Sandbox::new().with("in", "id\n1\n");
    for words in ["-- echo {}", "-- echo {#}", "--csv -- echo {id}", "--jsonl -- echo {id}"] {
        sandbox.run(&format!("1/s in --workers 1 {words}")).exits(2).says("cannot be filled in");
    }
}
