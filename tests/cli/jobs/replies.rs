//! What a job leaves in `$DRIPFEED_REPLY`.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_wait_in_a_reply_holds_back_the_next_job() {
    let sandbox = Sandbox::new().with("in", "a\nb\n");
    let job = r#"[ $0 = b ] || echo "Retry-After: 0.7" > "$DRIPFEED_REPLY""#;
    let run = sandbox.run(&format!("unlimited in -- sh -c '{job}'")).exits(0);
    assert!(run.elapsed >= Duration::from_millis(700));
}

#[test]
fn a_429_fails_whatever_the_exit_status_and_a_404_is_not_retried() {
    let job = r#"echo $1 >> tries; echo "HTTP/2 $1" > "$DRIPFEED_REPLY"; [ $1 = 429 ]"#;
    let sandbox = Sandbox::new().with("in", "429\n404\n").with("job", job);
    let run = sandbox.run("unlimited in --retries 2 --backoff 1ms -- sh job").exits(123);
    run.says("after 3 attempts (HTTP 429): 429").says("failed (HTTP 404, exit status 1): 404");
    assert_eq!(sorted(&sandbox.read("tries")), ["404", "429", "429", "429"]);
}

#[test]
fn no_reply_can_hang_a_run_and_none_is_left_behind() {
    let job = r#"r=$DRIPFEED_REPLY; ls -ld "${r%/*}" | cut -c 1-10 >> modes
        case $1 in
            fifo) mkfifo "$r";;
            directory) mkdir "$r"; : > "$r/file";;
            link) ln -s /dev/zero "$r";;
            noise) head -c 3000000 /dev/urandom > "$r";;
            huge) dd if=/dev/null of="$r" bs=1048576 seek=100000 2> /dev/null; printf '\nHTTP/2 201\n' >> "$r";;
            cleaned) rm -r "${r%/*}";;
            *) echo 'HTTP/1.1 202 Accepted' > "$r";;
        esac"#;
    let sandbox = Sandbox::new().with("in", "fifo\ndirectory\nlink\nnoise\nhuge\ncleaned\nplain\n");
    let sandbox = sandbox.with("job", job);
    let run = sandbox.sh("mkdir tmp; TMPDIR=tmp dripfeed unlimited in --results - -- sh job");
    let results = run.exits(0).text().to_owned();
    let status = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["status"].as_u64();
    let statuses = Vec::from_iter(results.lines().map(status));
    assert_eq!(statuses, [None, None, None, None, Some(201), None, Some(202)]);
    assert_eq!(sandbox.read("modes"), "drwx------\n".repeat(7));
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn an_absurd_wait_is_announced_and_can_be_interrupted() {
    let job = r#"echo 'Retry-After: 99999999999999999999' > "$DRIPFEED_REPLY""#;
    let sandbox = Sandbox::new().with("one", "a\n").with("two", "a\nb\n").with("job", job);
    sandbox.run("10/s one -- sh job").exits(0);

    fs::create_dir(sandbox.path("tmp")).unwrap();
    let stderr = fs::File::create(sandbox.path("said")).unwrap();
    let mut command = sandbox.dripfeed("10/s two --failed again -- sh job");
    let mut process = Process::start(command.env("TMPDIR", sandbox.path("tmp")).stderr(stderr));
    eventually("it says so", || sandbox.read("said").contains("waiting for a day"));
    process.signal(Signal::INT);
    process.wait_briefly("after INT");
    assert_eq!(sandbox.read("again"), "b\n");
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_dry_run_shows_the_dump_that_curl_is_given() {
    let sandbox = Sandbox::new().with("in", "u\n").with_script("curl", r#"echo "$@""#);
    let shown = "curl -D \"${DRIPFEED_REPLY:-/dev/null}\" -f u\n";
    sandbox.run("1/s in --dry-run -- curl -f").exits(0).prints(shown);
    sandbox.sh("dripfeed 1/s in --dry-run -- curl -f | sh").prints("-D /dev/null -f u\n");
    sandbox.run("1/s in --dry-run -- curl -D h").exits(0).prints("curl -D h u\n");
}

#[test]
fn a_success_with_a_doubtful_status_gets_one_notice() {
    let job = r#"echo "HTTP/2 $1" > "$DRIPFEED_REPLY""#;
    for (statuses, cure) in [("200\n404\n500\n", "-f"), ("304\n301\n302\n", "-L")] {
        let sandbox = Sandbox::new().with("in", statuses).with("job", job);
        let run = sandbox.run("unlimited in -- sh job").exits(0).says(cure);
        assert_eq!(run.stderr.lines().count(), 1);
    }
}

#[test]
fn a_run_that_retries_saved_says_so() {
    let sandbox = Sandbox::new().with("in", "a\nb\n").with("job", "[ -e $1 ] || ! touch $1");
    let command = "unlimited in --retries 1 --backoff 1ms -- sh job";
    sandbox.run(command).exits(0).says("retried 2 attempts; all 2 jobs succeeded");
    assert_eq!(sandbox.run(command).exits(0).stderr, "");
}

#[test]
fn a_match_of_fail_if_is_a_failure_like_any_other() {
    let job = "echo $1 >> tries; head -c 3000000 /dev/zero; echo; echo $1; echo busy >&2";
    let sandbox = Sandbox::new().with("in", "fine\nbusy\n").with("job", job);
    let command = "unlimited in --fail-if '^busy$' --retries 1 --backoff 1ms --resume done \
        --failed again --results - -- sh job";
    let run = sandbox.run(command).exits(123);
    let failure =
        r#""ok":false,"exit":0,"status":null,"error":"stdout matches --fail-if","attempts":2"#;
    assert!(run.text().lines().nth(1).unwrap().contains(failure));
    run.says("after 2 attempts (stdout matches --fail-if): busy");
    sandbox.run(command).exits(123);
    assert_eq!(sandbox.read("tries"), "fine\nbusy\nbusy\nbusy\nbusy\n");
    assert_eq!(sandbox.read("again"), "busy\n");
}

#[test]
fn fail_if_works_alone_and_needs_a_command_and_a_pattern() {
    let sandbox = Sandbox::new().with("in", "fine\nbusy\n");
    sandbox.run("unlimited in --fail-if busy -- echo").exits(123).prints("fine\nbusy\n");
    sandbox.run("unlimited in --fail-if busy").exits(2).says("needs a command");
    sandbox.run("unlimited in --fail-if '' -- echo").exits(2).says("every job");
    sandbox.run("unlimited in --fail-if '(' -- echo").exits(2).says("unclosed group");
}
