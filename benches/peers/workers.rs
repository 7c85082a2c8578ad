//! Commands that stay running, against a process for each record.

use std::fs;
use std::net::TcpStream;

use crate::floor;
use crate::inputs;
use crate::jobs::fastest_starts_per_second;
use crate::race::Race;
use crate::redis::free_port;
use crate::running::*;
use crate::settings::{duration, rounds, scaled};
use crate::statistics::{median, percent_off, rate_of};
use crate::table::{Target::*, *};

const NGINX: &str = "
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 100000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:PORT; return 200 'ok'; }
}";

/// It speaks HTTP by hand, so that the row shows dripfeed and not a client library.
const BY_SOCKET: &str = r#"
import socket, sys
server: socket.socket = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
for line in sys.stdin.buffer:
    server.sendall(b"GET /%s HTTP/1.1\r\nHost: a\r\n\r\n" % line.strip())
    reply: bytes = server.recv(4096)
    assert reply.endswith(b"\r\n\r\nok")
    print("ok", flush=True)
"#;

const BY_LIBRARY: &str = r#"
import http.client, sys
server: http.client.HTTPConnection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
for line in sys.stdin:
    server.request("GET", "/" + line.strip())
    print(server.getresponse().read().decode(), flush=True)
"#;

pub fn run() {
    heading("Workers");
    let count = scaled(100_000);
    let input = inputs::numbers("records.txt", count);
    let cat = |options| format!("dripfeed unlimited {input} --workers 2 {options} -- cat");
    Race::new("100,000 records through `--workers 2 -- cat`", cat(""))
        .against("the floor", format!("{} < {input}", floor::two_cats()), AtLeast(0.5))
        .with_equal_output()
        .run();
    attempt("Workers against a process for each record", || {
        let peer = fastest_starts_per_second();
        let plain = per_second(count, || seconds(&cat("")));
        times_row(
            "The same, against the fastest peer that starts a process",
            plain,
            peer,
            AtLeast(15.0),
        );
        let kept = per_second(count, || {
            let _ = fs::remove_file("done");
            seconds(&cat("--results results --resume done"))
        });
        times_row("The same with `--results --resume`", kept, peer, AtLeast(10.0));
    });
    attempt("Memory", || {
        let million = inputs::numbers("million.txt", 10 * count);
        let [few, many] = [input, million].map(|input| {
            megabytes(&format!("dripfeed unlimited {input} --workers 2 --results - -- cat"))
        });
        let against = format!("{} MB and {} MB", figure(many), figure(few));
        row(
            "1 M records: memory over that for 100,000",
            Both::only(many / few),
            "x",
            &against,
            AtMost(1.1),
        );
    });
    if has("nginx") && has("python3") && has("curl") {
        attempt("Python workers", python_and_nginx);
    }
}

fn python_and_nginx() {
    let port = free_port();
    fs::write("nginx.conf", NGINX.replace("PORT", &port.to_string())).unwrap();
    fs::write("by_socket.py", BY_SOCKET).unwrap();
    fs::write("by_library.py", BY_LIBRARY).unwrap();
    let _nginx = Running::start("nginx -e stderr -p . -c nginx.conf");
    let listens = |_| TcpStream::connect(("127.0.0.1", port)).inspect_err(|_| pause(0.01)).is_ok();
    assert!((0..500).any(listens), "nginx does not listen");

    let (server, calls) = (format!("http://127.0.0.1:{port}"), scaled(400));
    let pages = inputs::numbers("pages.txt", calls);
    let xargs = format!("xargs -P2 -I@ {} {server}/@ < {pages}", curl_to(&server));
    let peer = per_second(calls, || seconds(&xargs));
    let calls = scaled(30_000);
    let input = inputs::numbers("calls.txt", calls);
    let fetch =
        |rate, script| format!("dripfeed {rate} {input} --workers 2 -- python3 {script} {port}");
    let [by_socket, by_library] = ["by_socket.py", "by_library.py"]
        .map(|script| per_second(calls, || seconds(&fetch("unlimited", script))));
    let work = "Two Python workers that keep a socket to nginx, against `xargs curl`";
    times_row(work, by_socket, peer, AtLeast(25.0));
    times_row("The same with `http.client`", by_library, peer, Unset);
    let trace = Running::start(&fetch("5000/s", "by_socket.py")).trace(duration(5.0), Unit::Lines);
    let error = percent_off(rate_of(&trace), 5000.0);
    row("The first at 5,000/s: rate error", Both::only(error), "%", "", Within(1.0));
}

pub fn per_second(count: usize, seconds: impl Fn() -> f64) -> f64 {
    count as f64 / median((0..rounds(3)).map(|_| seconds()))
}

fn times_row(work: &str, ours: f64, peer: f64, target: Target) {
    let against = format!("{}/s and {}/s", figure(ours), figure(peer));
    row(work, Both::only(ours / peer), "x", &against, target);
}
