//! Which records a full queue or a full key table keeps.

use std::io::Write;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn dropping_the_oldest_always_keeps_the_newest() {
    side_by_side(["", "--key regex:^v", "--shared name"], |options| {
        let sandbox = Sandbox::new();
        let mut process = sandbox.spawn(&format!("1/s --queue 1 --drop=oldest {options}"));
        let mut stdin = process.child.stdin.take().unwrap();
        for version in 1..=10 {
            stdin.write_all(format!("v{version}\n").as_bytes()).unwrap();
            pause(20);
        }
        drop(stdin);
        let run = process.finish().exits(0);
        assert!(run.text().ends_with("v10\n"), "{options}: {:?}", run.text());
        assert!(run.text().lines().count() < 10, "{options}: {:?}", run.text());
    });
}

#[test]
fn more_keys_than_the_table_holds_wait_for_room() {
    let sandbox = Sandbox::new().with("in", numbers(1_200_000));
    // The period is long enough for the table to fill on a slow machine.
    let run = sandbox.run("1/3s --key field:1 in").exits(0);
    assert!(sorted(run.text()) == sorted(&sandbox.read("in")));
}

#[test]
fn a_quiet_key_that_is_stuck_behind_a_hot_one_gets_a_notice() {
    let hot = format!("hot {}\n", "x".repeat(1000)).repeat(70_000);
    let sandbox = Sandbox::new().with("in", hot + "quiet\n");
    let script = "exec dripfeed 1/h --key field:1 in 2> notices";
    let process = Process::start(sandbox.command("sh").args(["-c", script]));
    eventually("a notice names the cures", || {
        ["--queue", "--drop"].iter().all(|option| sandbox.read("notices").contains(option))
    });
    process.signal(Signal::KILL);
}

#[test]
fn a_json_key_may_have_a_dot_in_its_name() {
    let event = |id| format!("{{\"user\":\"anon\",\"user.id\":\"{id}\"}}\n");
    let sandbox = Sandbox::new().with("in", ["e", "f", "e"].map(event).concat());
    sandbox.run("1/h --drop --key json:user.id in").exits(0).prints(&(event("e") + &event("f")));
}
