//! What must hold on every kind of store.

use std::fs::File;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

pub fn all(store: &str) {
    a_limit_outlasts_one_run(store);
    take_status_and_set(store);
    killed_and_stopped_processes_block_nobody(store);
    a_flow_that_drops_and_one_that_waits_both_get_turns(store);
    a_trickle_beside_a_busy_flow_drops_nothing(store);
    quotas_are_exact_and_shown_until_reset(store);
    a_servers_pause_reaches_another_process(store);
}

fn a_limit_outlasts_one_run(store: &str) {
    let script =
        format!("for n in 1 2 3 4 5; do echo $n | dripfeed 5/s --shared runs {store}; done");
    assert!(
        Sandbox::new().sh(&script).exits(0).prints(&numbers(5)).elapsed
            >= Duration::from_millis(800)
    );
}

fn take_status_and_set(store: &str) {
    let sandbox = Sandbox::new();
    let run = |arguments: &str| sandbox.run(&format!("{arguments} {store}"));
    let status = || {
        serde_json::from_str::<Value>(run("status '../a *' --json").text()).unwrap()["buckets"][0]
            .clone()
    };
    run("take '../a *' 1/h --burst 3 --cost 2").exits(0);
    let wait: u64 = run("take '../a *' 1/h --burst 3 --cost 2 --max-wait 5")
        .exits(75)
        .text()
        .trim()
        .parse()
        .unwrap();
    assert!((3500..=3600).contains(&wait));
    assert_eq!((&status()["capacity"], &status()["available"]), (&3.into(), &1.into()));
    assert!(
        run("status").text().lines().any(|line| line.starts_with("../a *") && line.contains("1/h"))
    );
    run("take '../a *' 1MB/s").exits(2).says("cannot be mixed");

    let sleeper = sandbox.spawn(&format!("take '../a *' 1/h --burst 3 --cost 3 {store}"));
    eventually("it waits", || status()["waiting"] == 1);
    run("set '../a *' --pause").exits(0);
    run("take '../a *' 1/h --burst 3 --max-wait 1h").exits(75).prints("").says("paused");
    run("set '../a *' 100/s --for 1h").exits(0);
    sleeper.finish().exits(0).says("overridden to 100/s");
    run("set '../a *' --clear").exits(0);
    assert_ne!(status()["overridden"], true);
}

fn killed_and_stopped_processes_block_nobody(store: &str) {
    let (sandbox, start) = (Sandbox::new().with("in", numbers(250)), Instant::now());
    let begin = |index: usize| {
        let out = File::create(sandbox.path(&index.to_string())).unwrap();
        Process::start(sandbox.dripfeed(&format!("1000/s in --shared many {store}")).stdout(out))
    };
    let mut processes: Vec<Process> = (0..8).map(begin).collect();
    for (victim, signal) in [Signal::KILL, Signal::STOP, Signal::STOP].into_iter().enumerate() {
        pause(fastrand::u64(..200));
        processes[victim].signal(signal);
    }
    assert!(processes[3..].iter_mut().all(|process| process.wait().success()));
    processes[1..3].iter().for_each(|process| process.signal(Signal::CONT));
    assert!(processes[1..3].iter_mut().all(|process| process.wait().success()));
    assert!((1..8).all(|index| sandbox.read(&index.to_string()) == numbers(250)));
    assert!(start.elapsed() >= Duration::from_millis(7 * 250 - 1));
}

fn a_flow_that_drops_and_one_that_waits_both_get_turns(store: &str) {
    let sandbox = Sandbox::new().with("in", numbers(10));
    let flood = |name: &str, options: &str| {
        let out = File::create(sandbox.path(name)).unwrap();
        let arguments = format!("100/s in --repeat --shared mixed {options} {store}");
        Process::start(sandbox.dripfeed(&arguments).stdout(out))
    };
    let sent = |name| sandbox.read(name).lines().count();
    let _waiting = flood("waits", "");
    eventually("one flows", || sent("waits") > 0);
    let _dropping = flood("drops", "--drop --burst 5");
    eventually("both flow", || sent("drops") > 20);
    let before = sent("waits");
    eventually("the first still flows", || sent("waits") > before + 20);

    sandbox.run(&format!("1/h in --drop --shared left {store}")).exits(0).prints("1\n");
    assert!(!sandbox.run(&format!("status left {store}")).exits(0).text().contains("waiting"));
}

fn a_trickle_beside_a_busy_flow_drops_nothing(store: &str) {
    let sandbox = Sandbox::new().with("in", numbers(10));
    let out = File::create(sandbox.path("out")).unwrap();
    let arguments = format!("100/s -b 100 --shared trickle {store}");
    let _busy = Process::start(sandbox.dripfeed(&format!("{arguments} in --repeat")).stdout(out));
    eventually("its burst is spent", || sandbox.read("out").lines().count() > 110);
    let trickle = "for n in 1 2 3 4 5; do echo $n; sleep 0.3; done";
    sandbox.sh(&format!("{trickle} | dripfeed --drop {arguments}")).exits(0).prints(&numbers(5));
}

fn quotas_are_exact_and_shown_until_reset(store: &str) {
    let sandbox = Sandbox::new();
    let run = |arguments: &str| sandbox.run(&format!("{arguments} {store}"));
    let limits = "1000/s --quota 50/day --quota 900/month@UTC";
    sandbox.sh(&format!("echo x | dripfeed {limits} --shared quota {store}")).exits(0);
    sandbox.sh(&format!("seq 20 | dripfeed {limits} --shared quota {store} -j4 -- true")).exits(0);
    run("take quota 1000/s").exits(0);
    let status = run("status quota");
    assert!(status.text().contains("28 left of 50/day"), "{}", status.text());
    assert!(status.text().contains("left of 900/month@UTC"), "{}", status.text());
    run(&format!("take quota {limits} --cost 29 --max-wait 1h")).exits(75);
    run("set quota --reset").exits(0);
    run(&format!("take quota {limits} --cost 50 --max-wait 1")).exits(0);
}

fn a_servers_pause_reaches_another_process(store: &str) {
    let job = "echo 'Retry-After: 600' > \"$DRIPFEED_REPLY\"; exit 1";
    let sandbox = Sandbox::new().with("in", "1\n").with_script("job", job);
    sandbox.run(&format!("100/s in --shared pause {store} -- ./job")).exits(123);
    let take = format!("take pause 100/s --max-wait 1 {store}");
    let wait: u64 = sandbox.run(&take).exits(75).text().trim().parse().unwrap();
    assert!((500..=600).contains(&wait), "{wait}");
    sandbox.run(&format!("set pause --clear {store}")).exits(0);
    sandbox.run(&take).exits(0);
}
