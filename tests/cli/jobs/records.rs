//! What is kept of each record: `--results`, `--failed` and the journal, with and without batches.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Without `seconds`, which is only checked to be a number.
fn results_in(text: &str) -> Vec<Value> {
    let result = |line| {
        let mut result: Value = serde_json::from_str(line).unwrap();
        assert!(result.as_object_mut().unwrap().remove("seconds").unwrap().is_f64());
        result
    };
    text.lines().map(result).collect()
}

#[test]
fn each_finished_record_has_one_result() {
    let job = r#"printf '%s\377\n' "$1"; case $1 in bad) exit 3;; killed) kill -9 $$;; esac"#;
    let sandbox = Sandbox::new().with("in", "a \"b\"\n\nbad\r\nkilled\n-x\n").with("job", job);
    let options = "unlimited in --retries 1 --backoff 1ms --keep-order";
    let to_file = sandbox.run(&format!("{options} --results out -- sh job")).exits(123);
    assert_eq!(to_file.stdout, b"a \"b\"\xff\nbad\xff\nkilled\xff\n");
    let result = |number, record: &str, exit: Option<u8>, attempts: u8| {
        let stdout = if attempts > 0 { format!("{record}\u{fffd}\n") } else { String::new() };
        let refusal = "it would be taken for an option; put -- before it in COMMAND, or write {:raw} to allow that";
        json!({"error": (attempts == 0).then_some(refusal), "number": number, "record": record, "ok": exit == Some(0), "exit": exit,
            "status": null, "attempts": attempts, "stdout": stdout})
    };
    let expected = [
        result(1, "a \"b\"", Some(0), 1),
        result(2, "bad", Some(3), 2),
        result(3, "killed", Some(137), 2),
        result(4, "-x", None, 0),
    ];
    assert_eq!(results_in(&sandbox.read("out")), expected);
    let to_stdout = sandbox.run(&format!("{options} --results - -- sh job")).exits(123);
    assert_eq!(results_in(to_stdout.text()), expected);
}

#[test]
fn a_result_has_the_first_mebibyte_of_stdout() {
    let sandbox = Sandbox::new().with("in", "400000\n");
    let printed = sandbox.run("unlimited in --results out -- seq").exits(0);
    let instead = sandbox.run("unlimited in --results - -- seq").exits(0);
    for results in [&sandbox.read("out"), instead.text()] {
        assert!(results_in(results)[0]["stdout"] == printed.text()[..1 << 20]);
    }
    assert!(printed.text() == numbers(400_000));
}

#[test]
fn a_job_whose_result_cannot_be_written_is_not_journalled() {
    let sandbox = Sandbox::new().with("in", "a\n").with("out", "x".repeat(5000));
    let limited = "ulimit -f 1; dripfeed 10/s in --resume j --results out -- echo";
    sandbox.sh(limited).exits(1).says("cannot write to out");
    sandbox.run("10/s in --resume j -- echo").exits(0).prints("a\n");
}

#[test]
fn a_batch_is_one_job_but_its_records_are_kept_one_by_one() {
    let job = r#"echo "$@"; [ $1 != 4 ] || [ -e mended ]"#;
    let sandbox = Sandbox::new().with("in", "1\n2\n3\n4\n-x\n5\n6\n").with("job", job);
    let command = "unlimited in -n 3 --retries 1 --backoff 1ms --keep-order --resume j --failed f --results r -- sh job";
    sandbox.run(command).exits(123).prints("1 2 3\n4 5\n6\n").says("4 and 1 more record");
    assert_eq!(sorted(&sandbox.read("f")), ["-x", "4", "5"]);
    let results = results_in(&sandbox.read("r"));
    let summary = |it: &Value| format!("{}:{}:{}\n", it["number"], it["ok"], it["attempts"]);
    assert_eq!(
        sorted(&results.iter().map(summary).collect::<String>()),
        ["1:true:1", "2:true:1", "3:true:1", "4:false:2", "5:false:0", "6:false:2", "7:true:1"]
    );
    let sandbox = sandbox.with("mended", "");
    sandbox.run(command).exits(123).prints("4 5\n");
    assert_eq!(sandbox.read("f"), "-x\n");
}

#[test]
fn a_batchs_stdout_is_on_its_first_record_only() {
    let sandbox = Sandbox::new().with("in", numbers(20_000));
    let run = sandbox.run("unlimited in -n 10000 --stdin --results - -- seq 1000").exits(0);
    let results = results_in(run.text());
    assert_eq!(results.len(), 20_000);
    for (index, result) in results.iter().enumerate() {
        assert_eq!(result["batch"], index / 10_000 * 10_000 + 1);
        assert_eq!(result["stdout"], json!((index % 10_000 == 0).then(|| numbers(1000))));
    }
}

#[test]
fn term_ends_a_run_that_is_writing_the_results_of_a_large_batch() {
    let sandbox = Sandbox::new().with("in", numbers(10_000));
    let mut command =
        sandbox.dripfeed("unlimited in - -n 10000 --stdin --results r -- sh -c 'seq 150000'");
    command.stdin(Stdio::piped()).stdout(Stdio::null());
    let mut process = Process::start(&mut command);
    let size = || sandbox.path("r").metadata().map_or(0, |about| about.len());
    eventually("results are being written", || size() > 0);
    process.signal(Signal::TERM);
    process.wait_briefly("after TERM");
    assert!(size() < 10_000_000);
    assert_eq!(results_in(&sandbox.read("r")).len(), 10_000);
}

#[test]
fn no_record_is_given_the_status_of_anothers_call() {
    let reply = r#"echo 'HTTP/2 404' > "$DRIPFEED_REPLY"; exit 22"#;
    let sandbox =
        Sandbox::new().with("in", numbers(3)).with("job", reply).with_script("curl", reply);
    let cases = [
        ("-- curl -f --fail-early {}", "null null 404"),
        ("-- sh job", "null null 404"),
        ("--stdin -- sh job", "null null 404"),
        ("-- curl -f --json {:json} http://api.test", "404 404 404"),
        ("-- sh job {:json}", "404 404 404"),
        ("--stdin -- curl -f --data-binary @- http://api.test", "404 404 404"),
    ];
    for (command, expected) in cases {
        let run = sandbox.run(&format!("unlimited in -n2 --results - {command}")).exits(123);
        let statuses =
            Vec::from_iter(results_in(run.text()).iter().map(|it| it["status"].to_string()));
        assert_eq!(statuses.join(" "), expected, "{command}");
    }
}

#[test]
fn a_huge_record_is_whole_in_its_job_its_result_and_the_failed_file() {
    let text = "é\"李😀\\ x".repeat(1_400_000);
    for (option, record) in [("", text.clone()), ("--jsonl", json!(text).to_string())] {
        let sandbox = Sandbox::new().with("in", format!("{record}\n7\n"));
        let options = "--stdin --results r --failed f --resume j";
        let command = format!("unlimited in {option} {options} -- sh -c 'cat >> got; false'");
        sandbox.run(&command).exits(123);
        assert!(sandbox.bytes("got") == sandbox.bytes("in"));
        sandbox.run(&command).exits(123);
        assert!(sandbox.bytes("f") == sandbox.bytes("in"));
        let results = results_in(&sandbox.read("r"));
        assert!(results.len() == 4 && results[0]["record"] == text);
    }
}

#[test]
fn a_batch_takes_fewer_records_if_they_would_not_fit() {
    let record = "x".repeat(50_000) + "\n";
    let sandbox = Sandbox::new().with("in", record.repeat(100));
    let sizes = sandbox.run("unlimited in -n 1000 -- sh -c 'echo $#' _").exits(0);
    let sizes = Vec::from_iter(sizes.text().lines().map(|size| size.parse::<u32>().unwrap()));
    assert_eq!((sizes.iter().sum::<u32>(), sizes.iter().max()), (100, Some(&2)));
    sandbox.run("100MB/s in -n 2 --stdin -- cat").exits(0).prints(&record.repeat(100));
}

#[test]
fn a_batch_is_full_across_the_reads_of_a_large_file() {
    let sandbox = Sandbox::new().with("in", numbers(100_000));
    let run = sandbox.run("unlimited in -n 40000 --stdin -- sh -c 'wc -l | tr -d \" \"'");
    run.exits(0).prints("40000\n40000\n20000\n");
}

#[test]
fn force_hands_a_journal_to_a_new_command() {
    let sandbox = Sandbox::new().with("first", "a\n").with("second", "a\nb\n");
    sandbox.run("100/s first --resume j -- echo old").exits(0);
    sandbox.run("100/s second --resume j -- echo new").exits(2).says("--force");
    let before = sandbox.read("j");
    sandbox.run("100/s second --resume j --force --dry-run -- echo new").prints("echo new b\n");
    assert_eq!(sandbox.read("j"), before);
    sandbox.run("100/s second --resume j --force -- echo new").exits(0).prints("new b\n");
    sandbox.run("100/s second --resume j -- echo new").exits(0).prints("");
    sandbox.run("100/s second --resume first --force -- echo").exits(2).says("not a dripfeed");
}

#[test]
fn a_resumed_run_lists_each_record_that_still_fails_once() {
    // In each, `flaky` succeeds the second time, `bad` never does, and `other` is not in the input.
    let cases = [
        ("", "", ["flaky\r\n", "bad\n", "other\n"]),
        ("-0", "", ["flaky\n1\0", "bad\n1\0", "other\n1\0"]),
        ("--csv", "a;b\n", ["flaky;\"1\nx\n2\"\n", "bad;\"1\nx\n2\"\n", "other;\"1\nx\n2\"\n"]),
        ("--multiline", "", ["flaky\n at x\n", "bad\n at x\n", "other\n at x\n"]),
    ];
    for (option, header, [flaky, bad, other]) in cases {
        let sandbox = Sandbox::new().with("in", [header, flaky, bad].concat());
        let sandbox = sandbox.with("f", [header, other].concat());
        let job = "grep -q flaky && test -e mended";
        let command =
            format!("unlimited in {option} --stdin --resume j --failed f -- sh -c '{job}'");
        sandbox.run(&command).exits(123);
        sandbox.run(&command).exits(123);
        assert_eq!(sandbox.read("f"), [header, other, flaky, bad].concat(), "{option}");
        let sandbox = sandbox.with("mended", "");
        sandbox.run(&command).exits(123);
        assert_eq!(sandbox.read("f"), [header, other, bad].concat(), "{option}");
    }
}

#[test]
fn failed_rows_are_never_put_under_another_header() {
    let sandbox = Sandbox::new().with("in", "id,name\n1,a\n").with("f", "name,id\nb,2\n");
    sandbox.run("10/s --csv in --failed f -- false").exits(1).says("give --failed another file");
    assert_eq!(sandbox.read("f"), "name,id\nb,2\n");
}

#[test]
fn a_row_is_known_by_its_columns_however_it_is_saved() {
    let run = |file: &str, sandbox: Sandbox, printed| {
        let sandbox = sandbox.with("in", file);
        sandbox.run("unlimited --csv in --resume j -- echo {to}").exits(0).prints(printed);
        sandbox
    };
    let sandbox = run("from,to\n\"a\nb\",c\n1,2\n", Sandbox::new(), "c\n2\n");
    let sandbox = run("From;To\r\n\"a\r\nb\";\"c\"\r\n\"1\";2\r\n", sandbox, "");
    let sandbox = run("to,from\nc,\"a\r\nb\"\n", sandbox, "");
    run("to,from\n1,2\n", sandbox, "1\n");
}

#[test]
fn failed_rows_are_pruned_however_they_were_saved() {
    let command = "unlimited --csv in --resume j --failed f -- test -e {id}";
    let sandbox = Sandbox::new().with("in", "id,n\na,1\nb,2\n");
    sandbox.run(command).exits(123);
    let sandbox = sandbox.with("a", "").with("in", "id,n\n\"a\",1\n\"b\",2\n");
    sandbox.run(command).exits(123);
    assert_eq!(sandbox.read("f"), "id,n\n\"b\",2\n");
}
