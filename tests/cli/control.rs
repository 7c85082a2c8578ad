//! `--during`, `set --pid`, `status --pid` and USR1, on real runs.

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
