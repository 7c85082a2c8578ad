//! Bad input gets a clear message and the right status, with nothing lost.

use crate::support::*;

#[test]
fn bad_usage_is_status_2_before_any_input_is_read() {
    let sandbox = Sandbox::new();
    let table = [
        ("", "RATE"),
        ("1M", "1MB/s"),
        ("1/s -k 'regex:('", "unclosed group"),
        ("1/s -k field:0", "from 1"),
        ("1/s -j2", "needs a command"),
        ("1/s --", "COMMAND"),
    ];
    for (arguments, part) in table {
        sandbox.spawn(arguments).finish().exits(2).says(part).prints("");
    }
}

#[test]
fn every_file_is_checked_before_anything_is_sent() {
    let sandbox = Sandbox::new().with("in", "1\n");
    sandbox.run("1/s in missing").exits(1).says("cannot read missing: No such file").prints("");
    sandbox.run("1/s in .").exits(1).says("it is a directory").prints("");
    sandbox.run("1/s in --stats no/such").exits(1).says("cannot write to no/such").prints("");
}

#[test]
fn an_input_is_never_written_to() {
    let sandbox = Sandbox::new().with("in", "1\n");
    for output in [
        "in >> in",
        "--dropped in < in",
        "in --stats ./in",
        "in --failed in -- true",
        "in --resume in -- true",
    ] {
        sandbox.sh(&format!("dripfeed 1/s {output}")).exits(1).says("is both an input and");
        assert_eq!(sandbox.read("in"), "1\n");
    }
    sandbox.run("1/s in --dropped x --stats x").exits(1).says("the same file");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn a_full_disk_is_named() {
    let sandbox = Sandbox::new().with("in", numbers(100_000));
    for rate in ["10/s", "unlimited", "10/s -j2"] {
        let command = if rate.contains("-j") { "-- echo" } else { "" };
        sandbox
            .sh(&format!("dripfeed {rate} in {command} > /dev/full"))
            .exits(1)
            .says("stdout: No space left");
    }
    sandbox.run("1/s in --drop --dropped /dev/full").exits(1).says("/dev/full: No space left");
}

#[test]
fn an_endless_line_is_refused_after_what_came_before_it() {
    let sandbox = Sandbox::new().with("in", numbers(3));
    let run = sandbox.run("10/s --queue 5 in /dev/zero").exits(1).prints("1\n2\n3\n");
    run.says("/dev/zero has a record of over 256 MiB").says("--chunk");
}

#[test]
fn doubtful_input_gets_one_notice() {
    let sandbox = Sandbox::new().with("in", "a\0b\0");
    assert_eq!(sandbox.run("10/s in in").exits(0).says("use -0").stderr.lines().count(), 1);
    assert_eq!(sandbox.run("1000/s -0 in").exits(0).stderr, "");
    sandbox.run("1000/s -0 -k host in").exits(0).says("no record has had a key");
}
