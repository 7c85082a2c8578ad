//! `--expect` against real downstreams, whose capacity is known.
//!
//! VERDICT_ROUNDS repeats the trials that need other programs.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::http::read_request;
use crate::support::*;

/// Elsewhere a pipe's reader cannot be seen to leave.
const SEES_READERS_LEAVE: bool = cfg!(all(target_os = "linux", not(feature = "portable")));
/// The shares of a capacity that are tried. Only the first can be met.
const SHARES: [f64; 2] = [0.7, 1.3];

#[track_caller]
fn assert_says(run: &Finished, words: &str) {
    assert!(run.stderr.replace('\n', " ").contains(words), "no {words:?} in: {}", run.stderr);
}

/// Runs dripfeed with stdout a connection to a server that takes so many 10-byte lines a second.
/// It goes by the clock, so that a busy machine does not lower its capacity.
fn run_into_server(options: &str, capacity: f64) -> Finished {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut connection, _) = listener.accept().unwrap();
    std::thread::spawn(move || {
        let (mut piece, mut due) = ([0; 100], Instant::now());
        while let Ok(length @ 1..) = connection.read(&mut piece) {
            let work = Duration::from_secs_f64(length as f64 / 10.0 / capacity);
            due = due.max(Instant::now() - Duration::from_millis(100)) + work;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    });
    let sandbox = Sandbox::new().with("in", "123456789\n");
    let mut command = sandbox.dripfeed(&format!("{options} --repeat in"));
    Process::start(command.stdout(OwnedFd::from(client))).finish()
}

#[test]
fn a_servers_time_runs_until_it_closes_the_connection() {
    side_by_side(
        [(100.0, 3, "had not finished"), (3000.0, 0, "kept up")],
        |(most, exit, words)| {
            let run = run_into_server("300/s --for 3 --expect 250/s", most).exits(exit);
            assert_says(&run, words);
        },
    );
}

#[test]
fn datagrams_prove_nothing() {
    let [server, client] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    client.connect(server.local_addr().unwrap()).unwrap();
    let sandbox = Sandbox::new().with("in", "x\n");
    let mut command = sandbox.dripfeed("100/s --for 2 --repeat in --expect 50/s");
    let run = Process::start(command.stdout(OwnedFd::from(client))).finish().exits(3);
    assert_says(&run, "Cannot tell what the reader can take");
}

#[test]
fn a_readers_time_runs_until_it_leaves_the_pipe() {
    let hidden = (true, "cannot see this reader leave");
    let seen = |outcome| if SEES_READERS_LEAVE { outcome } else { hidden };
    let cases = [
        ("RUN | cat", seen((true, "lines/s. Expected"))),
        ("RUN > file", (true, "lines/s. Expected")),
        ("RUN | { cat; sleep 3; }", seen((false, "fell behind"))),
        (
            "mkfifo fifo; { cat; sleep 3; } < fifo & (exec RUN > fifo) || :",
            seen((false, "fell behind")),
        ),
        // The shell holds the pipe open, so the reader sees no end until dripfeed has exited.
        ("{ RUN; :; } | cat", hidden),
        ("RUN 2>&1 | cat >&2", hidden),
    ];
    side_by_side(cases, |(script, (is_met, words))| {
        let sandbox = Sandbox::new().with("in", "x\n");
        let command = "dripfeed 100/s --for 3 --repeat in --expect 90/s --stats s";
        let run = sandbox.sh(&script.replace("RUN", command));
        assert_eq!(sandbox.last_stats("s")["expectation_met"], is_met, "{script}: {}", run.stderr);
        assert_says(&run, words);
    });
}

fn rounds() -> usize {
    std::env::var("VERDICT_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

fn gate(rate: f64, seconds: u32) -> String {
    format!("{rate:.0}/s --for {seconds} --expect {rate:.0}/s")
}

/// How many of the lines of `in` a reader gets through in a second, when it has them all at once.
fn measure(sandbox: &Sandbox, reader: &str) -> f64 {
    let seconds = sandbox.sh(&format!("{reader} < in")).exits(0).elapsed.as_secs_f64();
    sandbox.read("in").lines().count() as f64 / seconds
}

/// For each downstream and share, how many verdicts were right, and of how many.
#[derive(Default)]
struct Score(Mutex<std::collections::BTreeMap<String, (usize, usize)>>);

impl Score {
    fn add(&self, trial: String, is_right: bool, run: &Finished) {
        if !is_right {
            println!("wrong for {trial}:\n{}", run.stderr);
        }
        let mut trials = self.0.lock().unwrap();
        let (right, all) = trials.entry(trial).or_default();
        (*right, *all) = (*right + usize::from(is_right), *all + 1);
    }

    fn add_verdict(&self, name: &str, share: f64, run: &Finished) {
        let words = if share < 1.0 { ": met." } else { ": not met" };
        let is_right = run.stderr.replace('\n', " ").contains(words);
        self.add(format!("{name} at {share}"), is_right, run);
    }
}

#[test]
#[ignore = "needs PostgreSQL, python3, curl, jq, gzip and sqlite3"]
fn expect_is_right_on_either_side_of_a_real_capacity() {
    let score = Score::default();
    try_those_that_sleep(&score);
    try_those_that_compute(&score);
    let trials = score.0.into_inner().unwrap();
    for (trial, (right, all)) in &trials {
        println!("{trial}: right {right} times of {all}");
    }
    assert!(trials.values().all(|&counts| counts == (rounds(), rounds())));
}

/// Debian keeps the server off PATH, and the server refuses to run as root.
const POSTGRES: &str = r#"
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done
[ "$(id -u)" != 0 ] || set -- setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
exec "$@""#;
const PSQL: &str = r#"pg psql -qX -h "$PWD" -U shop postgres"#;
const SLOW_TABLE: &str = "
CREATE TABLE slow (line text);
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END';
CREATE TRIGGER dawdle BEFORE INSERT ON slow FOR EACH ROW EXECUTE FUNCTION dawdle();";
/// It takes 200 lines a second.
const LOADER: &str = "
import sys, time
for number, line in enumerate(sys.stdin, 1):
    if number % 100 == 0:
        time.sleep(0.5)";

/// These leave the CPU idle, so several rounds of all of them run at once.
fn try_those_that_sleep(score: &Score) {
    let sandbox = Sandbox::new()
        .with("in", format!("{:0999}\n", 0).repeat(100))
        .with("table.sql", SLOW_TABLE)
        .with("loader.py", LOADER)
        .with_script("pg", POSTGRES)
        .with_script("worker", "while read -r _; do sleep 0.2; echo; done");
    fs::set_permissions(sandbox.path("."), fs::Permissions::from_mode(0o777)).unwrap();
    sandbox.sh("pg initdb --no-sync --no-locale -A trust -U shop -D data").exits(0);
    let start = r#"exec pg postgres -F -D data -k "$PWD" -c listen_addresses= 2> log"#;
    let mut server = Process::start_group(sandbox.command("sh").args(["-c", start]));
    eventually("it is ready", || sandbox.read("log").contains("ready to accept"));
    sandbox.sh(&format!("{PSQL} -v ON_ERROR_STOP=1 < table.sql")).exits(0);
    let copy = format!("{PSQL} -c 'COPY slow FROM STDIN'");
    let downstreams = [
        ("psql", measure(&sandbox, &copy), Some(format!("| {copy}"))),
        ("a TCP server", 500.0, None),
        ("a loader", 200.0, Some("| python3 loader.py".into())),
        ("a command", 20.0, Some("-j4 -- sh -c 'sleep 0.2' > /dev/null".into())),
        ("workers", 20.0, Some("--workers 4 -- worker > /dev/null".into())),
    ];
    for together in Vec::from_iter(0..rounds()).chunks(4) {
        let trials = together.iter().flat_map(|_| &downstreams);
        let trials = trials.flat_map(|downstream| SHARES.map(|share| (downstream, share)));
        std::thread::scope(|scope| {
            together.iter().for_each(|_| drop(scope.spawn(|| try_a_known_delay(score))));
            side_by_side(trials, |((name, capacity, rest), share)| {
                let gate = gate(capacity * share, 8);
                let run = match rest {
                    Some(rest) => sandbox.sh(&format!("dripfeed {gate} --repeat in {rest}")),
                    None => run_into_server(&gate, *capacity),
                };
                score.add_verdict(name, share, &run);
            });
        });
    }
    server.signal(Signal::QUIT);
    server.wait();
}

/// One request in ten takes two seconds, and the rest a tenth of that.
fn try_a_known_delay(score: &Score) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            std::thread::spawn(move || {
                pause(if read_request(&connection)?.path == "/10" { 2000 } else { 200 });
                connection.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").ok()
            });
        }
    });
    let sandbox = Sandbox::new().with("in", numbers(10)).with_curl_to(address.port());
    let goals = "--expect p99=2.2s --expect p50=1s --stats s";
    let run = sandbox
        .run(&format!("4/s --for 8 --repeat in -j20 {goals} -- curl -fsS http://{address}/{{}}"));
    let p99 = sandbox.last_stats("s")["by_rate"][0]["p99_s"].as_f64().unwrap();
    score.add("p99 within 10%".into(), run.status.success() && (1.8..=2.2).contains(&p99), &run);
}

/// These run one at a time, each just after its capacity has been measured.
fn try_those_that_compute(score: &Score) {
    let mut random = fastrand::Rng::with_seed(1);
    let json = |id| format!("{{\"id\":{id},\"user\":{},\"tags\":[\"a\",\"b\"]}}\n", random.u64(..));
    let json: String = (0..120_000).map(json).collect();
    let sql = "INSERT INTO t VALUES (random(), 'text');\n".repeat(120_000);
    let readers = [
        ("jq", "jq -c . > /dev/null", &json),
        ("gzip", "gzip -9 > /dev/null", &json),
        ("sqlite3", "sqlite3 -cmd 'CREATE TABLE t (a, b)' :memory:", &sql),
    ];
    for (name, reader, input) in readers {
        let sandbox = Sandbox::new().with("in", input);
        let mut capacity = measure(&sandbox, reader);
        for share in SHARES.repeat(rounds()) {
            let fair_run = (0..10).find_map(|_| {
                let (rate, gate) = (capacity * share, gate(capacity * share, 2));
                let run = sandbox.sh(&format!("dripfeed {gate} --repeat in --stats s | {reader}"));
                // Other work on the machine changes a capacity. The clock, not the verdict, shows
                // whether the reader was still on the intended side of the rate.
                let lines = sandbox.last_stats("s")["passed"].as_f64().unwrap();
                let share_done = lines / run.elapsed.as_secs_f64() / rate;
                let is_fair = if share < 1.0 { share_done > 0.95 } else { share_done < 0.9 };
                if !is_fair {
                    println!("{name} at {share} did {share_done:.2} of the rate; measuring again");
                    capacity = measure(&sandbox, reader);
                }
                is_fair.then_some(run)
            });
            score.add_verdict(name, share, &fair_run.expect("the machine's speed keeps changing"));
        }
    }
}
