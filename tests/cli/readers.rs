//! Readers that start late, poll or stall get the rate and no flood. `src/simulation` covers every
//! kind on a fake clock; these show that real pipes and real programs behave as it supposes.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

use crate::support::*;

#[test]
fn a_late_reader_finds_only_the_backlog_waiting() {
    side_by_side([("", 6), ("--backlog 1", 1), ("--quota 3/100ms", 6)], |(options, most)| {
        let sandbox = Sandbox::new().with("in", "x\n".repeat(1000));
        let process = sandbox.spawn(&format!("20/s in {options}"));
        let unread = || rustix::io::ioctl_fionread(process.child.stdout.as_ref().unwrap()).unwrap();
        eventually("the first line is sent", || unread() > 0);
        pause(1200);
        assert!(unread() / 2 <= most, "{options}: {} lines", unread() / 2);
    });
}

#[test]
fn a_reader_that_polls_gets_the_whole_rate_with_a_backlog() {
    let sandbox = Sandbox::new().with("in", "x\n".repeat(10_000));
    let mut process = sandbox.spawn("100/s in --backlog 200");
    let (mut stdout, mut last) = (process.child.stdout.take().unwrap(), Instant::now());
    let mut shares = Vec::new();
    // A busy machine can spoil a round, so the reader has many.
    while !shares.ends_with(&[true, true]) {
        assert!(shares.len() < 40, "the reader never got 100 lines a second");
        pause(500);
        let lines = stdout.read(&mut [0; 65_536]).unwrap() / 2;
        let seconds = std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64();
        shares.push(lines as f64 >= 90.0 * seconds);
    }
}

/// Feeds six seconds' worth of `line` to `reader`, which prints the time as it handles each.
/// It does so twice: as the reader starts by itself, and three seconds late.
fn assert_gets_the_rate(rate: usize, line: &str, reader: &str) {
    side_by_side(["", "sleep 3;"], |delay| {
        let sandbox = Sandbox::new().with("in", format!("{line}\n").repeat(6 * rate));
        let script = format!("export HOME=$PWD; dripfeed {rate}/s in | ({delay} {reader})");
        let run = sandbox.sh(&script).exits(0);
        let mut times: Vec<f64> = run.text().lines().map(|time| time.parse().unwrap()).collect();
        times.sort_by(f64::total_cmp);
        assert_eq!(times.len(), 6 * rate, "{script}");

        let in_a_second_from = |first: usize| {
            times[first..].iter().take_while(|&&time| time < times[first] + 1.0).count()
        };
        let most = (0..times.len()).map(in_a_second_from).max().unwrap();
        // The backlog is a quarter of a second's worth, and the reader may hold as much again.
        assert!(most <= rate * 3 / 2 + 2, "{script}: {most} in one second");
        let settled = &times[2 * rate..];
        let achieved = (settled.len() - 1) as f64 / (settled[settled.len() - 1] - settled[0]);
        assert!((0.85..1.15).contains(&(achieved / rate as f64)), "{script}: {achieved}/s");
    });
}

#[test]
#[ignore = "needs GNU xargs and date"]
fn xargs_gets_the_rate() {
    assert_gets_the_rate(10, "+%s.%N", "xargs -n1 date");
}

#[test]
#[ignore = "needs GNU parallel"]
fn gnu_parallel_gets_the_rate() {
    assert_gets_the_rate(10, "+%s.%N", "parallel --will-cite -j4 date");
}

#[test]
#[ignore = "needs sqlite3"]
fn sqlite_gets_the_rate() {
    let insert = "INSERT INTO times VALUES (julianday('now') * 86400) RETURNING at;";
    let sqlite = "sqlite3 -cmd 'PRAGMA synchronous = OFF; CREATE TABLE times (at)' db";
    assert_gets_the_rate(100, insert, sqlite);
}

#[test]
#[ignore = "needs python3"]
fn a_python_script_with_a_slow_start_gets_the_rate() {
    let script = "import sys, time\ntime.sleep(3)\nfor line in sys.stdin: print(time.time())";
    assert_gets_the_rate(50, "x", &format!("python3 -c '{script}'"));
}

/// Allows 5 requests a second and 3 early ones. `/slow` takes about three seconds to arrive.
const NGINX: &str = "
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    limit_req_zone $binary_remote_addr zone=api:1m rate=5r/s;
    server {
        listen 127.0.0.1:PORT;
        root .;
        limit_req zone=api burst=3 nodelay;
        limit_req_status 429;
        location /slow { limit_rate 1k; }
    }
}";

#[test]
#[ignore = "needs nginx, curl and xargs"]
fn curl_under_xargs_draws_no_429_from_nginx_when_calls_stall() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = |call| {
        format!("http://127.0.0.1:{port}/{}\n", if call % 12 == 0 { "slow" } else { "quick" })
    };
    let sandbox = Sandbox::new()
        .with("nginx.conf", NGINX.replace("PORT", &port.to_string()))
        .with("quick", "ok")
        .with("slow", [b'x'; 3000])
        .with("urls", (0..24).map(url).collect::<String>())
        .with_curl_to(port);
    let start_nginx = r#"PATH=$PATH:/usr/sbin exec nginx -e stderr -p "$PWD" -c nginx.conf"#;
    let _nginx = Process::start(sandbox.command("sh").args(["-c", start_nginx]));
    eventually("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let fetch = r"xargs -n1 curl -so /dev/null -w '%{http_code}\n'";
    sandbox.sh(&format!("dripfeed 5/s urls | {fetch}")).exits(0).prints(&"200\n".repeat(24));
    // Without pacing the same server does refuse.
    assert!(sandbox.sh(&format!("grep quick urls | {fetch}")).text().contains("429"));
}
