//! A crawl of 200 hosts, of which three ask for delays of their own and one hangs.

use std::collections::HashMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::curl_to;
use crate::support::http::read_request;
use crate::support::*;

const ORDINARY_HOSTS: usize = 196;
const PAGES_EACH: usize = 4;
const HANGING_HOST: &str = "hangs.test";
/// Enough to take every slot, were they allowed to.
const HANGING_PAGES: usize = 40;

/// Each delay is longer than the 2 s in which `--total` would come round to a host again.
const DELAYS: [(&str, u64); 3] = [("a.test", 3), ("b.test", 4), ("www.slow.test", 5)];
const LIMITS: &str = "# host rate\na.test 1/3s\nb.test 15/min\n*.slow.test 1/5s --jobs-per-key 1\n";
/// How much longer one curl may take to start than the next, on a busy machine.
const JITTER: Duration = Duration::from_millis(700);

/// What the server has seen of one host.
#[derive(Default)]
struct Host {
    connections: usize,
    most_connections: usize,
    arrivals: Vec<Instant>,
}

type Hosts = HashMap<String, Host>;

fn ordinary_arrivals(hosts: &Hosts) -> impl Iterator<Item = Instant> {
    let ordinary = hosts.iter().filter(|(name, _)| name.starts_with("site"));
    ordinary.flat_map(|(_, host)| host.arrivals.iter().copied())
}

/// A page takes 100 ms. With `hangs`, one host answers nothing until the ordinary ones are done.
fn serve(mut stream: TcpStream, hosts: &Mutex<Hosts>, hangs: bool) {
    let Some(request) = read_request(&stream) else { return };
    {
        let mut hosts = hosts.lock().unwrap();
        let host = hosts.entry(request.host.clone()).or_default();
        host.connections += 1;
        host.most_connections = host.most_connections.max(host.connections);
        host.arrivals.push(request.at);
    }
    pause(100);
    if hangs && request.host == HANGING_HOST {
        eventually("the other hosts are crawled", || {
            ordinary_arrivals(&hosts.lock().unwrap()).count() >= ORDINARY_HOSTS * PAGES_EACH
        });
    }
    // Once the answer is written, the next call could arrive before this one was counted out.
    hosts.lock().unwrap().get_mut(&request.host).unwrap().connections -= 1;
    writeln!(stream, "HTTP/1.0 200 OK\r\n\r\nhttp://{}{}", request.host, request.path).unwrap();
}

/// Each host's pages stand together, and the hanging host's come first.
fn urls() -> String {
    let named = DELAYS.iter().map(|(name, _)| name.to_string());
    let others = named.chain((0..ORDINARY_HOSTS).map(|number| format!("site{number}.test")));
    std::iter::once((HANGING_HOST.to_owned(), HANGING_PAGES))
        .chain(others.map(|host| (host, PAGES_EACH)))
        .flat_map(|(host, pages)| (0..pages).map(move |page| format!("http://{host}/{page}\n")))
        .collect()
}

/// Crawls, checks that it was polite, and returns how long the ordinary hosts took.
fn crawl(hangs: bool) -> Duration {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let sandbox = Sandbox::new().with("urls.txt", urls()).with("hosts.txt", LIMITS);
    let arguments = format!(
        "50/s --key host --jobs-per-key 2 --limits hosts.txt --total 100/s -j32 urls.txt -- {} {{}}",
        curl_to(address.port())
    );
    let (hosts, is_over) = (Mutex::default(), AtomicBool::new(false));
    let start = Instant::now();
    let run = std::thread::scope(|scope| {
        scope.spawn(|| {
            for stream in listener.incoming().flatten().take_while(|_| !is_over.load(Relaxed)) {
                scope.spawn(|| serve(stream, &hosts, hangs));
            }
        });
        // The server must be stopped even if the run panics.
        let run = scope.spawn(|| sandbox.run(&arguments)).join();
        is_over.store(true, Relaxed);
        TcpStream::connect(address).unwrap();
        run.unwrap().exits(0)
    });

    let hosts = hosts.into_inner().unwrap();
    assert!(hosts.len() == 200 && sorted(run.text()) == sorted(&urls()));
    assert_eq!(hosts.values().map(|host| host.most_connections).max(), Some(2));
    for (name, seconds) in DELAYS {
        let gap = hosts[name].arrivals.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap();
        println!("{name} asks for {seconds} s, and got at least {gap:.3?}");
        assert!(gap + JITTER >= Duration::from_secs(seconds), "{name}: {gap:?}");
    }
    ordinary_arrivals(&hosts).max().unwrap() - start
}

#[test]
#[ignore = "needs curl"]
fn a_crawl_is_polite_to_each_host_and_not_slowed_by_one_that_hangs() {
    // The two run together, so that a busy machine slows them alike.
    let control = std::thread::spawn(|| crawl(false));
    let (with_hang, without) = (crawl(true), control.join().unwrap());
    println!("the ordinary hosts took {with_hang:.2?} beside a hang, and {without:.2?} without");
    assert!(with_hang <= without.mul_f64(1.25));
}
