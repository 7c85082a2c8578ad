//! Real curl against a local server.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::http::{Hit, Response, Server};
use crate::support::*;

#[test]
#[ignore = "needs curl"]
fn a_download_is_paced() {
    let server = Server::start(|_| (200, vec![7; 2_000_000]));
    let sandbox = Sandbox::new().with_curl_to(server.port());
    let run =
        sandbox.sh(&format!("curl -s {} | dripfeed 2MB/s -p", server.url())).says("2.0 MB in");
    assert!(run.stdout == [7; 2_000_000] && run.elapsed >= Duration::from_millis(999));
}

#[test]
#[ignore = "needs curl"]
fn every_url_is_fetched_once_with_no_429_at_the_servers_limit() {
    // The burst is the server's tolerance for curls that start slowly on a busy machine.
    let server = Server::limited(100.0, 30.0, 0.1);
    let sandbox = Sandbox::new().with_curl_to(server.port()).with("urls", server.urls(500));
    let run = sandbox.run("100/s urls -j8 --retries 20 --backoff 10ms -- curl -fs {}").exits(0);
    let hits = server.hits();
    let fetched: String =
        hits.iter().filter(|hit| hit.status == 200).map(|hit| format!("{}\n", hit.path)).collect();
    let pages = sandbox.read("urls").replace(&server.url(), "");
    assert!(sorted(&fetched) == sorted(&pages) && sorted(run.text()) == sorted(&pages));
    assert!(hits.len() > 500 && hits.iter().all(|hit| hit.status != 429));
    assert!(hits[hits.len() - 1].at - hits[0].at >= Duration::from_secs(4));
}

#[test]
#[ignore = "needs curl"]
fn the_last_response_decides_whether_a_call_is_retried() {
    let server = Server::answering(|request| match request.path.split_once("/to") {
        Some((_, path)) => Response::new(301, "").with(&format!("Location: {path}")),
        None if request.path == "/wait" => Response::new(403, "").with("Retry-After: 0"),
        None => Response::new(request.path[1..].parse().unwrap(), "body\n"),
    });
    let attempts = |options: &str, curl: &str, paths: &str| {
        let urls: String =
            paths.split(' ').map(|path| format!("http://api.test{path}\n")).collect();
        let sandbox = Sandbox::new().with_curl_to(server.port()).with("urls", urls);
        let options = format!("--retries 1 --backoff 1ms --keep-order --results - {options}");
        let run = sandbox.run(&format!("100/s urls {options} -- curl {curl}"));
        let results = json_lines(run.text());
        let summary = |it: &Value| format!("{}:{}:{}", it["status"], it["ok"], it["attempts"]);
        results.iter().map(summary).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        attempts("", "-fsL", "/200 /to/404 /to/503 /403 /wait /408"),
        "200:true:1 404:false:1 503:false:2 403:false:1 403:false:2 408:false:2"
    );
    assert_eq!(attempts("", "-s", "/429 /404"), "429:false:2 404:true:1");
    assert_eq!(attempts("--retry-on 404", "-fs", "/404 /500"), "404:false:2 500:false:1");
    assert_eq!(attempts("--retry-on 22", "-fs", "/404"), "404:false:2");
    assert_eq!(attempts("", "-fsD own", "/404"), "null:false:2");
}

/// A server whose first answer has this status and these headers, and a sandbox with two URLs.
fn first_answer(status: u16, headers: &'static str) -> (Server, Sandbox) {
    let mut first = Some(Response::new(status, "").with(headers));
    let server = Server::answering(move |_| first.take().unwrap_or(Response::new(200, "")));
    let sandbox = Sandbox::new().with_curl_to(server.port()).with("urls", server.urls(2));
    (server, sandbox)
}

#[test]
#[ignore = "needs curl"]
fn a_reply_that_refuses_nothing_causes_no_pause() {
    let replies = [
        (200, "X-RateLimit-Remaining: 999\r\nRetry-After: 6"),
        (404, "X-RateLimit-Remaining: 999\r\nRetry-After: 6"),
        (202, "Retry-After: 6"),
        (200, "Age: 500\r\nRateLimit: remaining=0, reset=6"),
    ];
    side_by_side(replies, |(status, headers)| {
        let (_server, sandbox) = first_answer(status, headers);
        let run = sandbox.run("100/s urls -- curl -s").exits(0);
        assert!(!run.stderr.contains("pause"), "{status} {headers}");
    });
}

#[test]
#[ignore = "needs curl"]
fn a_429_is_retried_at_the_time_named() {
    let replies = [
        "retry-after-ms: 2000",
        "X-RateLimit-Reset-After: 2",
        "X-RateLimit-Reset: 2",
        "anthropic-ratelimit-tokens-remaining: 0\r\nanthropic-ratelimit-tokens-reset: 2020-01-01T00:00:02Z\r\nDate: Wed, 01 Jan 2020 00:00:00 GMT",
        "x-ratelimit-remaining-tokens: 37\r\nx-ratelimit-reset-tokens: 2s",
    ];
    side_by_side(replies, |headers| {
        let (server, sandbox) = first_answer(429, headers);
        sandbox.run("100/s urls --retries 1 -- curl -fs").exits(0);
        let hits = server.hits();
        assert!(hits[1].at - hits[0].at >= Duration::from_secs(2), "{headers}");
    });
}

#[test]
#[ignore = "needs curl"]
fn a_bare_reset_pauses_for_a_minute_at_first() {
    let (_server, sandbox) =
        first_answer(200, "X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 19100");
    sandbox.sh("head -1 urls | dripfeed 100/s -- curl -fs").exits(0).says("one call after 1m");
}

#[test]
#[ignore = "needs curl"]
fn a_listed_403_slows_the_adaptive_rate() {
    let (_server, sandbox) = first_answer(403, "X-RateLimit-Remaining: 4000");
    let command = "100/s urls --retries 1 --retry-on 403 --adaptive -- curl -fs";
    sandbox.run(command).exits(0).says("--adaptive has slowed");
}

#[test]
#[ignore = "needs curl"]
fn a_value_that_looks_like_an_option_does_not_hide_the_reply() {
    let (server, sandbox) = first_answer(429, "Retry-After: 0");
    let command = "100/s --csv in -- curl -sS http://api.test/ --data-raw {m}";
    sandbox.with("in", "m\n-Done\n").run(command).exits(123).says("HTTP 429");
    assert_eq!(server.hits()[0].body, b"-Done");
}

#[test]
#[ignore = "needs curl"]
fn a_curl_that_dumps_nothing_under_fail_gets_a_notice() {
    let server = Server::start(|_| (404, Vec::new()));
    let sandbox = Sandbox::new().with_curl_to(server.port()).with("urls", server.urls(2));
    assert!(!sandbox.run("100/s urls -- curl -fs").stderr.contains("7.75"));
    assert!(!sandbox.run("100/s urls -- curl -fs -D own").stderr.contains("7.75"));

    std::fs::rename(sandbox.path("curl"), sandbox.path("new-curl")).unwrap();
    let old = r#"new-curl "$@"; code=$?; [ $code = 22 ] && : > "$DRIPFEED_REPLY"; exit $code"#;
    let sandbox = sandbox.with_script("curl", old);
    let run = sandbox.run("100/s urls -- curl -fs").exits(123);
    assert_eq!(run.stderr.matches("use curl 7.75 or later").count(), 1);
    let cure = "100/s urls --retries 2 --fail-if '^[45]..$' -- curl -s -o page -w %{http_code}";
    sandbox.run(cure).exits(123).says("job failed (HTTP 404, stdout matches --fail-if)");
}

const ROWS: usize = 300;
const SLOTS: usize = 8;
const NAMES: [&str; 6] = ["Ann", "Doe, Jo", "say \"hi\"", "a&b=c/d?e#f", "two\nlines", "-Žofie 李"];

/// Filling an API from a spreadsheet. The server allows each host 20 calls a second, fails 5% of
/// them by chance, and has no user whose number ends in 07.
struct Backfill {
    server: Server,
    sandbox: Sandbox,
    hosts: usize,
}

impl Backfill {
    fn new(hosts: usize) -> Backfill {
        let mut random = fastrand::Rng::with_seed(1);
        let server = Server::banning(20, move |request| match id_of(request) {
            id if is_missing(id) && !request.path.contains("mended") => Response::new(404, ""),
            _ if random.f64() < 0.05 => Response::new(500, "oops\n"),
            id => Response::new(200, format!("saved {id}\n")),
        });
        let backfill =
            Backfill { sandbox: Sandbox::new().with_curl_to(server.port()), server, hosts };
        backfill.save("users.csv", 1..=ROWS);
        backfill
    }

    fn row(&self, id: usize) -> Value {
        let url = format!("http://api{}.test/users/{id}", id % self.hosts);
        json!({"id": id.to_string(), "name": NAMES[id % NAMES.len()], "url": url})
    }

    fn save(&self, file: &str, ids: impl Iterator<Item = usize>) {
        let line = |id| {
            let row = self.row(id);
            let name = row["name"].as_str().unwrap().replace('"', "\"\"");
            format!("{id},\"{name}\",{}\n", row["url"].as_str().unwrap())
        };
        let text = "id,name,url\n".to_owned() + &ids.map(line).collect::<String>();
        std::fs::write(self.sandbox.path(file), text).unwrap();
    }

    fn start(&self, options: &str) -> Process {
        let url = if self.hosts == 1 { "http://api0.test/users/{id}" } else { "{url}" };
        let always = format!("--csv -j{SLOTS} --retries 6 --results out.jsonl --failed again.csv");
        let command = format!("curl -fsS {url} --json {{:json}}");
        Process::start(&mut self.sandbox.dripfeed(&format!("{options} {always} -- {command}")))
    }

    /// Each step has its own time limit, as bans make the whole take long.
    fn await_saved(&self, rows: usize) {
        let saved = || self.server.hits().iter().filter(|hit| hit.status == 200).count();
        (0..=rows).step_by(50).for_each(|step| eventually("rows are saved", || saved() >= step));
    }

    /// `runs` is how often a missing user may be asked for: each resumed run tries it again.
    fn check(&self, runs: usize, processes: usize) {
        let hits = self.server.hits();
        for id in 1..=ROWS {
            let own = Vec::from_iter(hits.iter().filter(|hit| id_of(hit) == id));
            let count = |status| own.iter().filter(|hit| hit.status == status).count();
            assert_eq!(count(200), usize::from(!is_missing(id)), "row {id}");
            assert!(!is_missing(id) || (1..=runs).contains(&count(404)), "row {id}");
            for hit in own {
                assert_eq!(serde_json::from_slice::<Value>(&hit.body).unwrap(), self.row(id));
            }
        }
        assert!(hits.iter().any(|hit| hit.status == 500));
        // A new run knows nothing of a ban, so it may meet one that the last run met.
        assert!(most_calls_in_a_ban(&hits) <= SLOTS * processes * runs + 2);

        let results = json_lines(&self.sandbox.read("out.jsonl"));
        let id = |result: &Value| result["record"]["id"].as_str().unwrap().parse().unwrap();
        let last: BTreeMap<usize, &Value> = results.iter().map(|it| (id(it), it)).collect();
        assert!(last.keys().copied().eq(1..=ROWS));
        assert_eq!(results.iter().filter(|result| result["ok"] == true).count(), ROWS - 3);
        for (&id, result) in &last {
            let (status, stdout) =
                if is_missing(id) { (404, String::new()) } else { (200, format!("saved {id}\n")) };
            assert_eq!(result["record"], self.row(id));
            assert_eq!((&result["status"], &result["stdout"]), (&json!(status), &json!(stdout)));
            assert!(processes > 1 || result["number"] == id);
        }

        let again = "5/s --csv again.csv --retries 6 -- curl -fsS {url}?mended --json {:json}";
        let fed_back = self.sandbox.run(again).exits(0);
        assert_eq!(sorted(fed_back.text()), ["saved 107", "saved 207", "saved 7"]);
    }
}

fn id_of(request: &Hit) -> usize {
    request.path.rsplit('/').next().unwrap().trim_end_matches("?mended").parse().unwrap()
}

fn is_missing(id: usize) -> bool {
    id % 100 == 7
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn most_calls_in_a_ban(hits: &[Hit]) -> usize {
    let mut in_a_row: HashMap<&str, usize> = HashMap::new();
    let counts = hits.iter().map(|hit| {
        let count = in_a_row.entry(&hit.host).or_default();
        *count = if hit.status == 429 { *count + 1 } else { 0 };
        *count
    });
    counts.max().unwrap()
}

#[test]
#[ignore = "needs curl"]
fn a_backfill_saves_each_row_once_at_the_limit_and_at_twice_it() {
    side_by_side([20, 40], |rate| {
        let backfill = Backfill::new(1);
        let process = backfill.start(&format!("{rate}/s users.csv --resume done"));
        backfill.await_saved(ROWS - 3);
        let run = process.finish().exits(123).says("(HTTP 404, exit status 22): 107,");
        assert_eq!(run.text().lines().count(), ROWS - 3);
        assert!(rate == 20 || backfill.server.hits().iter().any(|hit| hit.status == 429));
        backfill.check(1, 1);
    });
}

#[test]
#[ignore = "needs curl"]
fn a_backfill_saves_each_row_once_across_ctrl_c() {
    side_by_side([20, 40], |rate| {
        let backfill = Backfill::new(1);
        let options = format!("{rate}/s users.csv --resume done");
        for rows in [50, 200] {
            let process = backfill.start(&options);
            backfill.await_saved(rows);
            process.signal(Signal::INT);
            assert_eq!(process.finish().status.signal(), Some(Signal::INT.as_raw()));
        }
        backfill.start(&options).finish().exits(123);
        backfill.check(3, 1);
    });
}

#[test]
#[ignore = "needs curl"]
fn a_backfill_saves_each_row_once_with_a_bucket_for_each_host() {
    side_by_side([20, 40], |rate| {
        let backfill = Backfill::new(3);
        backfill.start(&format!("{rate}/s users.csv --key host")).finish().exits(123);
        backfill.check(1, 1);
    });
}

#[test]
#[ignore = "needs curl"]
fn a_backfill_saves_each_row_once_from_two_processes() {
    side_by_side([20, 40], |rate| {
        let backfill = Backfill::new(1);
        backfill.save("a.csv", 1..=ROWS / 2);
        backfill.save("b.csv", ROWS / 2 + 1..=ROWS);
        let processes = ["a", "b"].map(|half| {
            backfill.start(&format!("{rate}/s {half}.csv --shared api --resume {half}.done"))
        });
        backfill.await_saved(ROWS - 3);
        processes.into_iter().for_each(|process| _ = process.finish().exits(123));
        backfill.check(1, 2);
    });
}
