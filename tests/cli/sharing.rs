//! Real processes on one bucket.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::redis::Redis;
use crate::support::*;

#[test]
fn in_a_directory() {
    scenarios("--store elsewhere");
}

#[test]
#[ignore = "needs redis-server"]
fn in_redis() {
    let server = Redis::start(&[]);
    scenarios(&format!("--store {}", server.url()));
}

fn scenarios(store: &str) {
    a_limit_outlasts_one_run(store);
    take_status_and_set(store);
    killed_and_stopped_processes_block_nobody(store);
    a_flow_that_drops_and_one_that_waits_both_get_turns(store);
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

#[test]
fn the_default_store_is_private() {
    let sandbox = Sandbox::new();
    sandbox.sh("unset DRIPFEED_STORE XDG_STATE_HOME; HOME=$PWD dripfeed take a 1/h").exits(0);
    let store = sandbox.path(".local/state/dripfeed");
    let bucket = fs::read_dir(&store).unwrap().next().unwrap().unwrap().path();
    assert!(
        [store, bucket]
            .iter()
            .all(|path| path.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );
}

#[test]
fn a_long_wait_for_a_quota_is_announced() {
    let sandbox = Sandbox::new().with("in", numbers(3));
    sandbox.run("take a 1000/s --quota 2/day").exits(0);
    let run = sandbox.run("1000/s --quota 2/day --shared a in --for 2").exits(0).prints("1\n");
    run.says("flow resumes in").says("2 lines read but not sent");
}

#[test]
#[ignore = "needs redis-server"]
fn a_restart_of_redis_and_flushed_scripts_lose_nothing_and_forgive_nothing() {
    let (sandbox, mut server) = (Sandbox::new().with("in", numbers(100)), Redis::start(&[]));
    let out = File::create(sandbox.path("out")).unwrap();
    let arguments = format!("50/s --burst 30 in --shared a --store {}", server.url());
    let process = Process::start(sandbox.dripfeed(&arguments).stdout(out));
    let sent = || sandbox.read("out").lines().count();
    eventually("it flows", || sent() > 30);
    let mut connection = ::redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    ::redis::cmd("SCRIPT").arg("FLUSH").exec(&mut connection).unwrap();
    eventually("it goes on", || sent() > 35);
    server.restart();
    let run = process.finish().exits(0).says("reconnecting").says("the store is back");
    assert!(sandbox.read("out") == numbers(100) && run.elapsed >= Duration::from_millis(1400));
    server.stop();
    sandbox.run(&arguments).exits(1).says("cannot use the store").prints("");
}

#[test]
#[ignore = "needs redis-server"]
fn a_password_works_and_is_never_shown() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&["--requirepass", "hunter2"]));
    let with = |password| format!("--store redis://:{password}@127.0.0.1:{}", server.port);
    sandbox.run(&format!("take a 1/h {}", with("hunter2"))).exits(0);
    assert!(
        !sandbox.run(&format!("status {}", with("hunter2"))).exits(0).text().contains("hunter")
    );
    assert!(
        !sandbox.run(&format!("take a 1/h {}", with("hunter3"))).exits(1).stderr.contains("hunter")
    );
}
