//! A batch of prompts for two models, at a server that limits the requests and tokens of each.
//!
//! A batch lasts about fifteen of the server's windows, which grow with it. `PROMPTS=3000` makes
//! them 10 s long. dripfeed then leaves the same 100 ms to spare as in a minute, so the server
//! forgives nothing, and the batch must end within 10% of the least time. The default is quick, and
//! allows for a busy machine.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::curl_to;
use crate::support::http::{Hit, Response, Server};
use crate::support::*;

const MODELS: [&str; 2] = ["big-model", "small-model"];

#[derive(Clone, Copy)]
struct Scale {
    prompts: usize,
    window: Duration,
    /// The server forgets a call this much early, since curl may have been slow to make it.
    grace: Duration,
    /// The longest that the batch may take, as a multiple of the least time.
    slowest: f64,
}

impl Scale {
    fn from_environment() -> Scale {
        let prompts = std::env::var("PROMPTS").map_or(360, |count| count.parse().unwrap());
        let window = Duration::from_millis(prompts as u64 * 10 / 3);
        match prompts {
            3000.. => Scale { prompts, window, grace: Duration::ZERO, slowest: 1.1 },
            _ => Scale { prompts, window, grace: Duration::from_millis(500), slowest: 1.5 },
        }
    }
}

/// What a model is asked for, or what it allows in a window.
#[derive(Clone, Copy, Debug)]
struct Usage {
    requests: u64,
    tokens: u64,
}

impl Usage {
    fn of(costs: impl Iterator<Item = u64>) -> Usage {
        let costs = Vec::from_iter(costs);
        Usage { requests: costs.len() as u64, tokens: costs.iter().sum() }
    }
}

struct Prompt {
    id: usize,
    /// Its place in `MODELS`.
    model: usize,
    tokens: u64,
}

impl Prompt {
    /// Costs run from 20 to 8,000 tokens, and most are small.
    fn all(count: usize) -> Vec<Prompt> {
        let mut random = fastrand::Rng::with_seed(1);
        let prompt = |id| {
            let tokens = (20.0 * 400_f64.powf(random.f64())) as u64;
            Prompt { id, model: random.usize(..MODELS.len()), tokens }
        };
        (0..count).map(prompt).collect()
    }

    fn line(&self) -> String {
        json!({"id": self.id, "model": MODELS[self.model], "tokens": self.tokens}).to_string()
            + "\n"
    }

    fn in_request(request: &Hit) -> Prompt {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        Prompt {
            id: body["id"].as_u64().unwrap() as usize,
            model: MODELS.iter().position(|&name| body["model"] == name).unwrap(),
            tokens: body["tokens"].as_u64().unwrap(),
        }
    }
}

/// Answers 429 to a call that would put more in any `window` than its model allows.
fn strict_server(limits: [Usage; 2], window: Duration) -> Server {
    let mut calls: [Vec<(Instant, u64)>; 2] = Default::default();
    Server::answering(move |request| {
        let prompt = Prompt::in_request(request);
        let (calls, limit) = (&mut calls[prompt.model], limits[prompt.model]);
        calls.retain(|&(at, _)| request.at - at < window);
        let used = Usage::of(calls.iter().map(|&(_, tokens)| tokens).chain([prompt.tokens]));
        if used.requests > limit.requests || used.tokens > limit.tokens {
            return Response::new(429, "");
        }
        calls.push((request.at, prompt.tokens));
        Response::new(200, format!("{}\n", prompt.id))
    })
}

struct Batch {
    scale: Scale,
    server: Server,
    sandbox: Sandbox,
    arguments: String,
    /// No client could be quicker, even by reordering the prompts and sending each window's at once.
    least_time: Duration,
}

impl Batch {
    fn new() -> Batch {
        let scale = Scale::from_environment();
        let prompts = Prompt::all(scale.prompts);
        let needs @ [big, small] = [0, 1].map(|model| {
            Usage::of(prompts.iter().filter(|it| it.model == model).map(|it| it.tokens))
        });
        // The big model runs short of tokens, and the small one of requests.
        let limits = [
            Usage { requests: big.requests / 4, tokens: big.tokens * 2 / 29 },
            Usage { requests: small.requests.div_ceil(15), tokens: small.tokens / 5 },
        ];
        let windows = needs.iter().zip(limits).map(|(need, limit)| {
            need.requests.div_ceil(limit.requests).max(need.tokens.div_ceil(limit.tokens))
        });
        let least_time = scale.window * (windows.max().unwrap() as u32 - 1);

        let period = format!("{}ms", scale.window.as_millis());
        let [for_big, for_small] = limits.map(|Usage { requests, tokens }| {
            format!(
                "{requests}/{period} --quota {requests}/{period} --quota {tokens}tokens/{period}"
            )
        });
        println!("big-model {for_big}; small-model {for_small}");
        let server = strict_server(limits, scale.window - scale.grace);
        let arguments = format!(
            "{for_small} --cost json:tokens --key json:model --limits models.txt \
             --jsonl prompts.jsonl -j16 --retries 4 --resume done \
             -- {} http://api.test/ask --json {{:json}}",
            curl_to(server.port())
        );
        let sandbox = Sandbox::new()
            .with("prompts.jsonl", String::from_iter(prompts.iter().map(Prompt::line)))
            .with("models.txt", format!("big-model {for_big}\n"));
        Batch { scale, server, sandbox, arguments, least_time }
    }

    /// Starts a run, and waits until the server has had so many `calls` in all, or the run is over.
    fn run_until(&self, calls: usize) -> Process {
        let mut process = Process::start(&mut self.sandbox.dripfeed(&self.arguments));
        // The whole may take longer than one wait is allowed to.
        for step in (0..calls).step_by(100).chain([calls]) {
            eventually("prompts arrive", || {
                pause(50);
                self.server.hits().len() >= step || process.child.try_wait().unwrap().is_some()
            });
        }
        process
    }

    fn assert_each_was_paid_for_once(&self, answers: &str) {
        let hits = self.server.hits();
        assert_eq!(hits.iter().filter(|hit| hit.status == 429).count(), 0, "calls were refused");
        let mut paid = Vec::from_iter(hits.iter().map(|hit| Prompt::in_request(hit).id));
        let mut answered = Vec::from_iter(answers.lines().map(|id| id.parse::<usize>().unwrap()));
        paid.sort();
        answered.sort();
        assert_eq!(paid, Vec::from_iter(0..self.scale.prompts));
        assert_eq!(answered, paid);
    }
}

#[test]
#[ignore = "needs curl"]
fn prompts_draw_no_429_and_take_little_more_than_the_least_time() {
    let batch = Batch::new();
    let run = batch.run_until(batch.scale.prompts).finish().exits(0);
    let times = run.elapsed.div_duration_f64(batch.least_time);
    println!("{:.1?} is {times:.3} times the least, {:?}", run.elapsed, batch.least_time);
    batch.assert_each_was_paid_for_once(run.text());
    assert!(times <= batch.scale.slowest, "{times}");
}

#[test]
#[ignore = "needs curl"]
fn no_prompt_is_paid_for_twice_across_ctrl_c() {
    let batch = Batch::new();
    let process = batch.run_until(batch.scale.prompts / 3);
    process.signal(Signal::INT);
    let first = process.finish();
    assert_eq!(first.status.signal(), Some(Signal::INT.as_raw()), "{}", first.stderr);
    // A key's quota starts afresh with each run, but the server still remembers the last window.
    std::thread::sleep(batch.scale.window);
    let second = batch.run_until(batch.scale.prompts).finish().exits(0);
    batch.assert_each_was_paid_for_once(&[first.text(), second.text()].concat());
}
