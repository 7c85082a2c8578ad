//! `--during`, `--while`, `set --pid`, `status --pid` and USR1, on real runs.

use std::io::Write;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

fn status(sandbox: &Sandbox, process: &Process) -> Value {
    let run = sandbox.run(&format!("status --pid {} --json", process.pid())).exits(0);
    serde_json::from_str(run.text()).unwrap()
}

#[test]
fn a_run_with_no_home_is_paused_inspected_and_sped_up_by_its_pid() {
    let sandbox = Sandbox::new().with("in", numbers(1000));
    let mut command = sandbox.dripfeed("1/h in");
    let run = Process::start(command.env("HOME", "/dev/null").env_remove("DRIPFEED_STORE"));
    let set = |words: &str| sandbox.run(&format!("set --pid {} {words}", run.pid()));
    eventually("the first line has passed", || status(&sandbox, &run)["passed"] == 1);

    set("--pause").exits(0).prints("");
    set("1MB/s").exits(1).says("is unchanged: it counts records");
    let paused = status(&sandbox, &run);
    assert!(paused["paused"] == true && paused["override_ends_in_s"].is_null(), "{paused}");
    assert_eq!([&paused["passed"], &paused["percent"]], [1, 0]);
    let line = sandbox.run(&format!("status --pid {}", run.pid())).exits(0);
    assert!(line.text().starts_with("1 line in ") && line.text().ends_with("paused by set\n"));

    set("20/s --for 300ms").exits(0);
    eventually("the pause is back", || status(&sandbox, &run)["paused"] == true);
    assert!(status(&sandbox, &run)["passed"].as_u64().unwrap() <= 10);
    set("--clear").exits(0);
    assert_eq!(status(&sandbox, &run)["overridden"], false);
    set("unlimited").exits(0);
    run.finish().exits(0).prints(&numbers(1000));
    assert!(!sandbox.path("store").exists());
}

#[test]
fn another_process_is_left_untouched() {
    let sandbox = Sandbox::new();
    let mut other = Process::start(sandbox.command("sleep").arg("60"));
    sandbox.run(&format!("set --pid {} --pause", other.pid())).exits(1).says("is not a dripfeed");
    assert_eq!(state_of(&other.pid().to_string()), Some('S'));
    other.signal(Signal::KILL);
    other.wait();
    sandbox.run(&format!("status --pid {}", other.pid())).exits(1).says("there is no process");
    for pid in ["0", "-1", "me"] {
        sandbox.run(&format!("set --pid={pid} --pause")).exits(2).says("one process");
    }
}

#[test]
fn during_applies_until_set_overrides_it() {
    let sandbox = Sandbox::new().with("in", numbers(100));
    sandbox.run("1/h in --during 00:00-24:00=unlimited").exits(0).prints(&numbers(100));
    let run = sandbox.spawn("unlimited in --during 00:00-24:00=1000/s --during 00:00-24:00=pause");
    let paused = status(&sandbox, &run);
    assert!(paused["passed"] == 0 && paused["unit"] == "records", "{paused}");
    sandbox.run(&format!("set --pid {} 10000/s", run.pid())).exits(0);
    run.finish().exits(0).prints(&numbers(100)).says("paused by --during until");
}

#[test]
fn during_refuses_another_unit_and_an_unknown_zone() {
    let sandbox = Sandbox::new();
    sandbox.run("5/s --during 08:00-18:00=1MB/s").exits(2).says("same unit");
    sandbox
        .sh("TZ=Europe/Nowhere dripfeed 5/s --during 08:00-18:00=1/s")
        .exits(2)
        .says("TZ='Europe/Nowhere' is not a known time zone");
}

#[test]
fn usr1_prints_one_line_and_the_run_goes_on() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn("1000/s -q");
    let mut stdin = run.child.stdin.take().unwrap();
    stdin.write_all(b"a\nb\n").unwrap();
    eventually("both lines have passed", || status(&sandbox, &run)["passed"] == 2);
    run.signal(Signal::USR1);
    // The answer to this comes from a later turn of the loop than the signal's.
    status(&sandbox, &run);
    stdin.write_all(b"c\n").unwrap();
    drop(stdin);
    let run = run.finish().exits(0).prints("a\nb\nc\n").says("dripfeed: 2 lines in ");
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
}

#[test]
fn the_status_of_a_shared_run_shows_what_holds_it_and_raising_the_total_gets_a_notice() {
    let sandbox = Sandbox::new().with("in", numbers(100_000));
    let run = sandbox.spawn("10/s in --during 00:00-24:00=pause --shared a");
    let set = |words: &str| sandbox.run(&format!("set --pid {} {words}", run.pid())).exits(0);
    let comes_to_show = |end: &str, is_paused: bool| {
        eventually(end, || {
            sandbox.run(&format!("status --pid {}", run.pid())).text().contains(end)
        });
        assert_eq!(status(&sandbox, &run)["paused"], is_paused, "{end}");
    };
    comes_to_show("paused by --during", true);
    sandbox.run("set a 20/s --for 1h").exits(0);
    comes_to_show("limit 20/s shared by set for ", false);
    sandbox.run("set a --pause").exits(0);
    comes_to_show("paused by set", true);
    sandbox.run("set a 4/s").exits(0);
    comes_to_show("limit 4/s shared by set", false);
    assert_eq!(set("2/s").stderr, "");
    comes_to_show("limit 2/s shared by set", false);
    set("100/s");
    comes_to_show("limit 4/s shared by set", false);
    sandbox.run("set a --clear").exits(0);
    comes_to_show("limit 100/s shared by set", false);
    set("200/s").says("raise the total").prints("");
    set("unlimited --for 1ms").says("raise the total");
}

#[test]
fn a_check_pauses_a_run_says_why_and_touches_no_data() {
    let check = "cat; echo out; printf 'noise\\nlag \\033[31m9\\n\\n' >&2; test -e fresh";
    side_by_side(["", "-j1 -- echo"], |command| {
        let sandbox = Sandbox::new().with_script("check", check);
        let mut run = sandbox.spawn(&format!("1/h --while check {command}"));
        run.child.stdin.take().unwrap().write_all(numbers(20).as_bytes()).unwrap();
        let set = || sandbox.run(&format!("set --pid {} 1000/s", run.pid())).exits(0);
        eventually("set says that the check holds", || set().stderr.contains("stays paused"));
        let paused = status(&sandbox, &run);
        assert!(paused["paused_by"] == "while" && paused["passed"] == 0, "{paused}");
        let line = sandbox.run(&format!("status --pid {}", run.pid()));
        assert!(line.text().contains("paused by --while"), "{}", line.text());
        std::fs::write(sandbox.path("fresh"), "").unwrap();
        let run = run.finish().exits(0).prints(&numbers(20)).says("exited with 1 (lag ");
        assert!(!run.stderr.contains("noise") && !run.stderr.contains('\x1b'), "{}", run.stderr);
    });
}

#[test]
fn a_check_that_cannot_run_is_an_error_that_leaves_the_input_unread() {
    let sandbox = Sandbox::new();
    for (check, status, words) in
        [("./absent", 127, "was not found"), ("/", 126, "cannot be run"), (" ", 2, "needs a")]
    {
        let script =
            format!("echo a | {{ dripfeed 5/s --drop --while '{check}' || echo $?; cat; }}");
        sandbox.sh(&script).prints(&format!("{status}\na\n")).says(words);
    }
    sandbox.sh("echo a | dripfeed 5/s --dry-run --while ./absent -- echo").exits(0);
}

#[test]
fn no_check_outlives_its_run() {
    let signals = [Signal::INT, Signal::TERM, Signal::KILL];
    side_by_side(
        signals.into_iter().flat_map(|it| [(it, ""), (it, "-- echo")]),
        |(signal, job)| {
            let sandbox = Sandbox::new().with_script("hang", "sleep 100 & echo $! > pid; wait");
            let mut run = sandbox.spawn(&format!("5/s --while hang {job}"));
            eventually("the check has begun", || sandbox.read("pid").ends_with('\n'));
            run.signal(signal);
            run.wait();
            eventually("the check has gone", || state_of(sandbox.read("pid").trim()).is_none());
        },
    );
}

#[test]
#[ignore = "needs sqlite3"]
fn batched_deletes_yield_to_lag() {
    const NOW: &str = "((julianday('now') - 2440587.5) * 86400)";
    let sandbox = Sandbox::new()
        .with("ids", numbers(600))
        .with_script("sql", r#"exec sqlite3 -cmd '.timeout 30000' -cmd 'PRAGMA synchronous=OFF' db "$1""#)
        .with_script("fresh", r#"test "$(sql 'SELECT lag FROM replica')" -lt 5"#)
        .with_script(
            "delete",
            &format!(
                r#"IFS=,; sql "INSERT INTO starts VALUES ({NOW}); DELETE FROM rows WHERE id IN ($*)""#
            ),
        );
    let sql = |query: &str| sandbox.sh(&format!("sql \"{query}\"")).exits(0).text().to_owned();
    let figure = |query: &str| sql(query).trim().parse::<f64>().unwrap();
    sql(
        "CREATE TABLE replica AS SELECT 0 AS lag; CREATE TABLE starts (at); CREATE TABLE rows (id)",
    );
    sql(&format!("INSERT INTO rows VALUES ({})", sandbox.read("ids").trim().replace('\n', "),(")));

    let run = sandbox.spawn("10/s ids --batch 10 --retries 3 --while fresh -- delete");
    eventually("deletes have begun", || figure("SELECT count(*) FROM starts") >= 5.0);
    let lag_began = figure(&format!("UPDATE replica SET lag = 60; SELECT {NOW}"));
    eventually("it has paused", || {
        let status = status(&sandbox, &run);
        status["paused_by"] == "while" && status["jobs"]["running"] == 0
    });
    let before = figure("SELECT count(*) FROM starts");
    pause(3000);
    assert_eq!(figure("SELECT count(*) FROM starts"), before);
    let latest = figure("SELECT max(at) FROM starts") - lag_began;
    let lag_ended = figure(&format!("UPDATE replica SET lag = 0; SELECT {NOW}"));
    run.finish().exits(0);

    assert_eq!(figure("SELECT count(*) FROM rows"), 0.0);
    assert_eq!(figure("SELECT count(*) FROM starts"), 60.0, "no batch was tried twice");
    // Load can only delay a start, so none may be ahead of a schedule that begins as the lag ends.
    let starts =
        sql(&format!("SELECT at - {lag_ended} FROM starts WHERE at > {lag_ended} ORDER BY at"));
    let starts = Vec::from_iter(starts.lines().map(|at| at.parse::<f64>().unwrap()));
    assert!(starts.iter().enumerate().all(|(n, &at)| at >= n as f64 / 10.0 - 0.1), "{starts:?}");
    let span = starts[starts.len() - 1] - starts[0];
    println!("last start {latest:.2} s into the lag; then {} in {span:.2} s", starts.len());
    // The fake clock holds the exact time. This leaves room for a busy machine.
    assert!(latest < 4.0, "{latest}");
}
