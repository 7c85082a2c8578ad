//! Buckets in a real Redis: near and far, full, restarted and locked down.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;

use super::scenarios;
use crate::support::proxy::Proxy;
use crate::support::redis::Redis;
use crate::support::*;

pub fn acl_in_the_manual() -> &'static str {
    let manual = include_str!("../../../docs/sharing.md");
    manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap()
}

#[test]
#[ignore = "needs redis-server"]
fn nearby() {
    let server = Redis::start(&[]);
    scenarios::all(&format!("--store {}", server.url()));
}

#[test]
#[ignore = "needs redis-server"]
fn twenty_milliseconds_away() {
    let server = Redis::start(&[]);
    let proxy = Proxy::start(server.port, Duration::from_millis(20));
    scenarios::all(&format!("--store {}", proxy.redis_url()));
}

#[test]
#[ignore = "needs redis-server"]
fn jobs_that_end_and_replies_that_are_lost_cost_nothing() {
    let (sandbox, server) = (Sandbox::new().with("in", numbers(200)), Redis::start(&[]));
    let proxy = Proxy::start(server.port, Duration::from_millis(1));
    let out = File::create(sandbox.path("out")).unwrap();
    let arguments =
        format!("100/s -j32 --quota 1000/day --shared a --store {} in -- echo", proxy.redis_url());
    let process = Process::start(sandbox.dripfeed(&arguments).stdout(out));
    for sent in [20, 60, 100] {
        eventually("jobs run", || sandbox.read("out").lines().count() > sent);
        proxy.lose_next_reply();
    }
    assert!(process.finish().exits(0).elapsed >= Duration::from_millis(1970));
    assert_eq!(sorted(&sandbox.read("out")), sorted(&numbers(200)));
    let status = sandbox.run(&format!("status --store {}", server.url()));
    assert!(status.text().contains("800 left of 1000/day"), "{}", status.text());
}

#[test]
#[ignore = "needs redis-server"]
fn a_job_that_ends_during_a_call_does_not_break_the_connection() {
    let (sandbox, server) = (Sandbox::new().with("in", numbers(200)), Redis::start(&[]));
    let proxy = Proxy::start(server.port, Duration::from_millis(50));
    let before = server.statistic("total_connections_received");
    let run =
        sandbox.run(&format!("100/s -j32 --shared a --store {} in -- true", proxy.redis_url()));
    assert_eq!(run.exits(0).stderr, "");
    // The second is this question's own.
    assert_eq!(server.statistic("total_connections_received") - before, 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_connection_that_was_closed_while_idle_drops_nothing() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&[]));
    let mut process = sandbox.spawn(&format!("100/s --drop --shared a --store {}", server.url()));
    let mut input = process.child.stdin.take().unwrap();
    for line in 1..=4 {
        eventually("it is connected", || server.command("CLIENT LIST").contains("cmd=eval"));
        pause(200);
        server.command("CLIENT KILL TYPE normal");
        writeln!(input, "{line}").unwrap();
    }
    drop(input);
    assert_eq!(process.finish().exits(0).prints(&numbers(4)).stderr, "");
}

#[test]
#[ignore = "needs redis-server"]
fn a_crash_back_to_an_older_snapshot_reopens_no_quota_and_the_wait_is_cheap() {
    let (sandbox, mut server) = (Sandbox::new().with("in", numbers(100)), Redis::start(&[]));
    let (limits, store) = ("50/s --quota 30/day", format!("--store {}", server.url()));
    sandbox.run(&format!("take a {limits} --cost 6 {store}")).exits(0);
    server.command("SAVE");
    let out = File::create(sandbox.path("out")).unwrap();
    let _process =
        Process::start(sandbox.dripfeed(&format!("{limits} in --shared a {store}")).stdout(out));
    eventually("the quota is spent", || sandbox.read("out") == numbers(24));
    server.restart();
    eventually("it is put back", || {
        sandbox.run(&format!("status {store}")).text().contains(" 0 left")
    });

    let (before, start) = (server.statistic("total_commands_processed"), std::time::Instant::now());
    pause(4000);
    let commands = server.statistic("total_commands_processed") - before;
    assert!(commands as f64 <= 10.0 * start.elapsed().as_secs_f64(), "{commands} commands");
    assert_eq!(sandbox.read("out"), numbers(24));
}

#[test]
#[ignore = "needs redis-server"]
fn a_full_server_keeps_quotas_and_pauses_or_there_is_a_notice() {
    let server = Redis::start(&["--maxmemory", "3mb", "--maxmemory-policy", "volatile-lru"]);
    let sandbox = Sandbox::new();
    let run = |arguments: &str| sandbox.run(&format!("{arguments} --store {}", server.url()));
    assert_eq!(run("take quota 100/s --quota 1/day").exits(0).stderr, "");
    run("set paused --pause").exits(0);
    for name in ["quota", "paused"] {
        run(&format!("take {name} 100/s --max-wait 0"));
    }
    let fill =
        |key| format!("EVAL \"redis.call('SET', {key}, string.rep('x', 2e4), 'EX', 9999)\" 0");
    server.command(&(0..400).map(fill).collect::<Vec<_>>().join("\r\n"));
    assert!(server.statistic("evicted_keys") > 100);
    run("take quota 100/s --quota 1/day --max-wait 0").exits(75);
    run("take paused 100/s --max-wait 0").exits(75);

    server.command("CONFIG SET maxmemory-policy allkeys-lru");
    run("take other 100/s --quota 5/day").exits(0).says("allkeys-lru").says("noeviction");
}

#[test]
#[ignore = "needs redis-server"]
fn status_needs_few_calls_among_many_keys_and_deletes_what_has_expired() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&[]));
    let run =
        |arguments: &str| sandbox.run(&format!("{arguments} --store {}", server.url())).exits(0);
    server.command("EVAL \"for n = 1, 100000 do redis.call('SET', n, n) end\" 0");
    run("take kept 1/h");
    run("take gone 1000/s --quota 1/10ms");
    pause(200);
    let before = server.statistic("total_commands_processed");
    assert_eq!(run("status").text().lines().count(), 3);
    assert!(server.statistic("total_commands_processed") - before < 30);
    assert!(server.command("DBSIZE").starts_with(":100001"));
}

#[test]
#[ignore = "needs redis-server"]
fn other_forms_of_url_reach_the_right_database() {
    let sandbox = Sandbox::new();
    let socket = sandbox.path("redis.sock").display().to_string();
    let server = Redis::start(&["--unixsocket", &socket]);
    let take = |url: String| sandbox.run(&format!("take a 1/h --max-wait 0 --store {url}"));
    take(format!("valkey://127.0.0.1:{}?db=3", server.port)).exits(0);
    take(format!("unix://{socket}?db=3")).exits(75);
    take(format!("{}/3", server.url())).exits(75);
    take(server.url()).exits(0);
}

#[test]
#[ignore = "needs redis-server"]
fn the_acl_in_the_manual_is_enough_and_a_lesser_one_gets_its_cure() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&[]));
    server.command(acl_in_the_manual());
    let store = format!("--store redis://dripfeed:PASSWORD@127.0.0.1:{}", server.port);
    scenarios::all(&store);
    assert!(server.command("ACL LOG").starts_with("*0"), "{}", server.command("ACL LOG"));
    server.command("ACL SETUSER dripfeed -time");
    sandbox.run(&format!("take a 1/s {store}")).exits(1).says("+time");
}

/// What `openssl req -x509` makes unasked is an authority's certificate, which no server may use.
#[test]
#[ignore = "needs redis-server and openssl"]
#[cfg(not(target_vendor = "apple"))]
fn tls_with_a_password_works_and_a_bad_certificate_gets_its_cure() {
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let server_files =
        "-subj /CN=redis -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt";
    let for_server = "-addext basicConstraints=critical,CA:FALSE";
    let table = [
        (format!("{for_server} -CA ca.crt -CAkey ca.key"), "ca.crt", None),
        (for_server.into(), "server.crt", None),
        (for_server.into(), "ca.crt", Some("SSL_CERT_FILE")),
        ("-addext basicConstraints=critical,CA:TRUE".into(), "server.crt", Some("CA:FALSE")),
    ];
    for (options, trusted, cure) in table {
        let sandbox = Sandbox::new();
        sandbox
            .sh(&format!(
                "{make} -subj /CN=ca -keyout ca.key -out ca.crt; {make} {server_files} {options}"
            ))
            .exits(0);
        let (_server, port) = Redis::with_tls(&sandbox.path(""), &["--requirepass", "hunter2"]);
        let run = sandbox.sh(&format!(
            "export SSL_CERT_FILE={trusted} DRIPFEED_STORE=rediss://:hunter2@127.0.0.1:{port}
             seq 20 | dripfeed 100/s --quota 21/day --shared a
             dripfeed take a 100/s --quota 21/day
             dripfeed status"
        ));
        assert!(!run.stderr.contains("hunter") && !run.text().contains("hunter"));
        match cure {
            Some(cure) => drop(run.exits(1).says(cure)),
            None => assert!(run.exits(0).text().contains(" 0 left of 21/day")),
        }
    }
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
    server.command("SCRIPT FLUSH");
    eventually("it goes on", || sent() > 35);
    server.stop();
    pause(500);
    server.restart();
    let run = process.finish().exits(0).says("reconnecting").says("the store is back");
    assert!(sandbox.read("out") == numbers(100) && run.elapsed >= Duration::from_millis(1400));
    server.stop();
    sandbox.run(&arguments).exits(1).says("cannot use the store").prints("");
}

#[test]
#[ignore = "needs redis-server"]
fn an_outage_before_the_first_record_is_waited_out() {
    let (sandbox, mut server) = (Sandbox::new(), Redis::start(&[]));
    let mut process = sandbox.spawn(&format!("50/s --shared a --store {}", server.url()));
    // It listens only once it has reached the store.
    let status = format!("status --pid {}", process.child.id());
    eventually("it has started", || sandbox.run(&status).status.success());
    server.stop();
    process.child.stdin.take().unwrap().write_all(b"x\n").unwrap();
    pause(1000);
    server.restart();
    process.finish().exits(0).prints("x\n");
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

#[test]
#[ignore = "needs redis-server"]
fn a_key_of_another_type_is_named_and_hides_no_other_bucket() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&[]));
    let run = |arguments: &str| sandbox.run(&format!("{arguments} --store {}", server.url()));
    run("take sound 1/h").exits(0);
    server.command("LPUSH dripfeed:bucket:list x");
    for arguments in ["take list 1/s", "set list --pause", "1/s --shared list", "status list"] {
        run(arguments).exits(1).says("the key dripfeed:bucket:list").says("delete it");
    }
    assert!(run("status").exits(1).says("dripfeed:bucket:list").text().contains("sound"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_connection_that_closes_at_the_start_is_made_again() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&[]));
    let proxy = Proxy::start(server.port, Duration::from_millis(1));
    for arguments in ["take a 1/s", "set a 2/s", "1/s --shared a", "status"] {
        proxy.lose_next_reply();
        sandbox.run(&format!("{arguments} --store {}", proxy.redis_url())).exits(0);
    }
}

fn stop(process: &Process) {
    process.signal(Signal::STOP);
    eventually("it has stopped", || {
        state_of(&process.child.id().to_string()).is_none_or(|state| state == 'T')
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_process_that_is_stopped_while_it_awaits_a_reply_carries_on() {
    let (sandbox, server) = (Sandbox::new().with("in", "x\n"), Redis::start(&[]));
    let commands = [
        ("take a 1/h --burst 2 --quota 5/day", [1, 3, 4]),
        ("set b 2/s", [1, 3, 4]),
        ("status", [1, 3, 4]),
        ("1/s in --shared c", [1, 3, 4]),
        // These calls are made in the background, and two failures in a row would be an outage.
        ("1/s in --shared d", [3, 4, 5]),
    ];
    side_by_side(commands, |(arguments, replies)| {
        let proxy = Proxy::start(server.port, Duration::from_millis(400));
        let process = sandbox.spawn(&format!("{arguments} --store {}", proxy.redis_url()));
        let has_ended = || state_of(&process.child.id().to_string()).is_none();
        for reply in replies {
            eventually("a reply is on its way", || proxy.replies() >= reply || has_ended());
            if !has_ended() {
                stop(&process);
                process.signal(Signal::CONT);
            }
        }
        let stderr = process.finish().exits(0).stderr;
        assert!(!stderr.contains("store"), "{stderr}");
    });
    let status = sandbox.run(&format!("status a --store {}", server.url()));
    assert!(status.text().contains("4 left of 5/day"), "{}", status.text());
}

/// Linux leaves a connection pending while its listener's backlog is full.
#[test]
#[ignore = "needs redis-server"]
#[cfg(target_os = "linux")]
fn time_spent_stopped_does_not_count_against_a_connection() {
    let (sandbox, server) = (Sandbox::new(), Redis::start(&[]));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    rustix::net::listen(&listener, 0).unwrap();
    let _fills_backlog = std::net::TcpStream::connect(address).unwrap();
    let process = sandbox.spawn(&format!("take a 1/s --store redis://{address}"));
    pause(300);
    stop(&process);
    let _proxy = Proxy::on(listener, server.port, Duration::ZERO);
    pause(2500);
    process.signal(Signal::CONT);
    process.finish().exits(0);
}
