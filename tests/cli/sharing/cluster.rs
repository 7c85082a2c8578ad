//! Buckets in a real Redis Cluster: spread over its nodes, through a failover, and behind TLS.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use super::scenarios;
use crate::support::redis::Redis;
use crate::support::*;

/// Bucket names whose keys are on the first and on the second of three primaries.
const ON_FIRST: &str = "{b}";
const ON_SECOND: &str = "{c}";

/// The store's URL for `node`, as the user that the manual sets up on every node.
fn as_in_the_manual(nodes: &[Redis], node: usize) -> String {
    nodes.iter().for_each(|node| _ = node.command(super::redis::acl_in_the_manual()));
    format!("redis://dripfeed:PASSWORD@127.0.0.1:{}", nodes[node].port)
}

fn status_finds_a_bucket_on_every_node(sandbox: &Sandbox, nodes: &[Redis], setup: &str) {
    let run = |arguments: &str| sandbox.sh(&format!("{setup}; dripfeed {arguments}"));
    for name in 0..12 {
        run(&format!("take n{name} 1/h")).exits(0);
        run(&format!("take n{name} 1/h --max-wait 0")).exits(75);
    }
    assert!(nodes[..3].iter().all(|node| !node.command("DBSIZE").starts_with(":0")));
    assert_eq!(run("status").exits(0).text().matches("1/h").count(), 12);
    for name in 0..12 {
        assert!(run(&format!("status n{name}")).exits(0).text().contains("1/h"));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn every_name_works_through_any_node_even_a_replica() {
    let nodes: [Redis; 4] = Redis::cluster(Redis::start);
    let url = as_in_the_manual(&nodes, 3);
    let setup = format!("export DRIPFEED_STORE={url}");
    status_finds_a_bucket_on_every_node(&Sandbox::new(), &nodes, &setup);
    scenarios::all(&format!("--store {url}"));
    assert!(nodes.iter().all(|node| node.command("ACL LOG").starts_with("*0")));
}

#[test]
#[ignore = "needs redis-server"]
fn a_bucket_works_while_its_slot_is_being_moved() {
    let (sandbox, nodes) = (Sandbox::new(), Redis::cluster::<3>(Redis::start));
    let slot = nodes[0].command(&format!("CLUSTER KEYSLOT {ON_FIRST}"));
    let slot = slot.lines().next().unwrap().trim_start_matches(':');
    for (node, role, other) in [(1, "IMPORTING", 0), (0, "MIGRATING", 1)] {
        let command = format!("CLUSTER SETSLOT {slot} {role} {}", nodes[other].id());
        assert!(nodes[node].command(&command).starts_with("+OK"));
    }
    let take = format!("take {ON_FIRST} 1/h --max-wait 0 --store {}", as_in_the_manual(&nodes, 0));
    sandbox.run(&take).exits(0);
    sandbox.run(&take).exits(75);
    assert!(nodes[1].command("DBSIZE").starts_with(":1"));
}

#[test]
#[ignore = "needs redis-server and openssl"]
#[cfg(not(target_vendor = "apple"))]
fn with_tls_the_nodes_are_reached_by_the_hostnames_that_they_announce() {
    let sandbox = Sandbox::new();
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                -subj /CN=redis -addext subjectAltName=DNS:localhost \
                -addext basicConstraints=critical,CA:FALSE -keyout server.key -out server.crt";
    sandbox.sh(make).exits(0);
    let (certificate, mut port) = (sandbox.path("server.crt").display().to_string(), 0);
    let nodes: [Redis; 3] = Redis::cluster(|options| {
        let tls = ["--tls-cluster", "yes", "--tls-ca-cert-file", &certificate];
        let name = ["--cluster-announce-hostname", "localhost"];
        let by_name = ["--cluster-preferred-endpoint-type", "hostname"];
        let node;
        (node, port) =
            Redis::with_tls(&sandbox.path(""), &[options, &tls, &name, &by_name].concat());
        node
    });
    let setup = format!("export SSL_CERT_FILE=server.crt DRIPFEED_STORE=rediss://localhost:{port}");
    status_finds_a_bucket_on_every_node(&sandbox, &nodes, &setup);
}

/// The first node is the one that `--store` names, and has the bucket. Its replica is behind by ten
/// lines when it takes over.
fn a_run_keeps_its_limits_through_a_failover(fail: fn(&mut Redis)) {
    let (sandbox, mut nodes) = (Sandbox::new(), Redis::cluster::<4>(Redis::start));
    let store = as_in_the_manual(&nodes, 0);
    let arguments = format!("50/s --quota 80/day --shared {ON_FIRST} --store {store}");
    let mut command = sandbox.dripfeed(&arguments);
    command.stdin(std::process::Stdio::piped()).stdout(File::create(sandbox.path("out")).unwrap());
    let mut process = Process::start(&mut command);
    let mut input = process.child.stdin.take().unwrap();
    let mut feed = |lines: std::ops::RangeInclusive<u32>| {
        lines.for_each(|line| writeln!(input, "{line}").unwrap());
    };
    let sent = || sandbox.read("out").lines().count();
    feed(1..=10);
    eventually("it flows", || sent() == 10 && nodes[3].command("DBSIZE").starts_with(":1"));
    nodes[3].command("CONFIG SET masterauth wrong\r\nCLIENT KILL TYPE master");
    feed(11..=20);
    eventually("it flows on", || sent() == 20);

    fail(&mut nodes[0]);
    feed(21..=200);
    pause(500);
    let (since, before) = (Instant::now(), sent());
    nodes[3].take_over();
    let status = || sandbox.run(&format!("status --store {}", nodes[3].url()));
    eventually("the quota is spent", || {
        assert!(process.child.try_wait().unwrap().is_none(), "it gave up");
        // The burst, and what may be made up after a late wake-up.
        assert!((sent() - before) as f64 <= 3.0 + 50.0 * since.elapsed().as_secs_f64());
        sent() >= 70 && status().text().contains(" 0 left of 80/day")
    });
    pause(500);
    // What was booked when the node failed counts as sent.
    assert!((70..=80).contains(&sent()), "{} lines", sent());
    assert_eq!(sandbox.read("out"), numbers(sent()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_outlives_the_node_that_it_names() {
    a_run_keeps_its_limits_through_a_failover(Redis::stop);
}

#[test]
#[ignore = "needs redis-server"]
fn a_run_leaves_a_node_that_hangs() {
    a_run_keeps_its_limits_through_a_failover(Redis::hang);
}

#[test]
#[ignore = "needs redis-server"]
fn a_failover_while_runs_are_idle_drops_nothing() {
    let (sandbox, mut nodes) = (Sandbox::new(), Redis::cluster::<4>(Redis::start));
    let store = nodes[0].url();
    let runs = [ON_FIRST, ON_SECOND]
        .map(|name| sandbox.spawn(&format!("100/s --drop --shared {name} --store {store}")));
    let has_bucket = |node: &Redis| node.command("DBSIZE").starts_with(":1");
    eventually("both have started", || nodes[..2].iter().all(has_bucket));
    // The store has had the first requests, but its answers may still be on their way.
    pause(200);
    nodes[0].stop();
    nodes[3].take_over();
    let new_primary = format!("127.0.0.1:{}", nodes[3].port);
    let knows = |node: &Redis| node.command(&format!("GET {ON_FIRST}")).contains(&new_primary);
    eventually("all know of it", || {
        nodes[1..3].iter().all(knows) && nodes[3].command("CLUSTER INFO").contains("state:ok")
    });
    nodes[1].command("CLIENT KILL TYPE normal");
    for mut run in runs {
        writeln!(run.child.stdin.take().unwrap(), "1").unwrap();
        assert_eq!(run.finish().exits(0).prints("1\n").stderr, "");
    }
}
