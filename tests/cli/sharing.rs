//! Real processes on one bucket. Rates and shares are tested on a fake clock, in `src/shared`.

#[cfg(feature = "redis")]
mod cluster;
#[cfg(feature = "redis")]
mod redis;
mod scenarios;
mod stored;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn in_a_directory() {
    scenarios::all("--store elsewhere");
}

#[test]
fn a_crowd_of_takes_all_get_a_turn_and_leave_nothing_behind() {
    let (sandbox, start) = (Sandbox::new(), Instant::now());
    let take = "(dripfeed take crowd 200/s && echo ok) &";
    let run = sandbox.sh(&format!("for n in $(seq 300); do {take} done; wait"));
    assert_eq!(run.exits(0).prints(&"ok\n".repeat(300)).stderr, "");
    assert!(start.elapsed() >= Duration::from_millis(299 * 5));
    let is_empty = || fs::read_dir(sandbox.path("store")).unwrap().count() == 0;
    eventually("it expires", || sandbox.run("status").status.success() && is_empty());
}

#[test]
fn a_store_that_looks_like_an_address_is_refused_without_its_secret() {
    for store in ["127.0.0.1:6379", ":secret@127.0.0.1:6379"] {
        let run = Sandbox::new().run(&format!("status --store {store}")).exits(2).says("redis://");
        assert!(!run.stderr.contains("secret") && run.stdout.is_empty());
    }
}

#[test]
fn a_mistake_in_a_calendar_quota_or_in_set_names_its_cure() {
    let table = [
        ("1/s --quota 0/day@UTC", "a quota is from 1"),
        ("1/s --quota 0/day", "a quota is from 1"),
        ("1/s --quota 5/month", "5/month@UTC"),
        ("1/s --quota 5/2h@UTC", "minute, hour, day, week or month"),
        ("1/s --quota 5/day@Nowhere/Else", "America/Los_Angeles"),
        ("set a", "a RATE, --pause, --clear or --reset"),
        ("set a 1/s --reset", "only one"),
        ("set --pause", "NAME"),
        ("set --pid 1 a 1/s", "not both"),
    ];
    for (arguments, cure) in table {
        Sandbox::new().run(arguments).exits(2).says(cure);
    }
}

#[test]
fn a_calendar_quota_holds_for_a_flow_and_for_each_key() {
    let sandbox = Sandbox::new().with("in", "a\na\nb\na\nb\nb\n");
    sandbox.run("unlimited in --drop --quota 2/Month@utc").exits(0).prints("a\na\n");
    sandbox.run("unlimited in --drop --quota 2/month@local --key field:1").prints("a\na\nb\nb\n");
}

#[test]
fn set_on_the_bucket_comes_before_during_and_set_on_the_process_before_both() {
    let sandbox = Sandbox::new().with("in", numbers(5));
    let out = fs::File::create(sandbox.path("out")).unwrap();
    let always = "--during 00:00-12:00=pause --during 12:00-00:00=pause";
    let arguments = format!("1/h in --repeat --shared a {always}");
    let process = Process::start(sandbox.dripfeed(&arguments).stdout(out));
    let sent = || sandbox.read("out").lines().count();
    pause(300);
    assert_eq!(sent(), 0);
    sandbox.run("set a 100/s").exits(0);
    eventually("it flows", || sent() > 10);
    sandbox.run(&format!("set --pid {} --pause", process.child.id())).exits(0);
    pause(300);
    let before = sent();
    pause(400);
    assert_eq!(sent(), before);
}

#[test]
fn the_help_of_take_speaks_only_of_take() {
    let help = Sandbox::new().run("take --help").exits(0);
    assert!(help.text().contains("--max-wait"));
    assert!(["--drop", "--queue", "poisson"].iter().all(|word| !help.text().contains(word)));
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
fn a_mistyped_name_is_pointed_out_and_a_spent_quota_says_when_it_is_back() {
    let sandbox = Sandbox::new();
    sandbox.run("take a 1000/s --quota 1/h").exits(0);
    assert!(sandbox.run("status b").exits(0).text().contains("no bucket named 'b'"));
    sandbox.run("set b --clear").exits(0).says("nothing to clear");
    let status = sandbox.run("status a");
    assert!(status.text().contains("0 left of 1/h (all back in "), "{}", status.text());
    let run = sandbox.run("take a 1000/s --quota 5/h").exits(0).says("differ");
    assert!(!run.says("the quotas that it names").stderr.contains("higher rate"));
}

#[test]
fn usr1_leaves_a_waiting_take_alone() {
    let sandbox = Sandbox::new();
    sandbox.run("take a 1/h").exits(0);
    let take = sandbox.spawn("take a 1/h");
    eventually("it waits", || sandbox.run("status").text().contains("1 waiting"));
    take.signal(rustix::process::Signal::USR1);
    sandbox.run("set a --reset").exits(0);
    take.finish().exits(0);
}

#[test]
fn an_idle_run_puts_back_a_deleted_bucket() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn("1000/s --quota 20/h --shared a");
    let mut input = run.child.stdin.take().unwrap();
    input.write_all(numbers(20).as_bytes()).unwrap();
    let is_spent = || sandbox.run("status").text().contains(" 0 left");
    eventually("the quota is spent", is_spent);
    pause(300);
    fs::remove_dir_all(sandbox.path("store")).unwrap();
    eventually("it is put back", is_spent);
}
