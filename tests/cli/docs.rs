//! The examples in the manual run as written.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::http::Server;
use crate::support::redis::Redis;
use crate::support::*;

/// The blocks of a page that are fenced as `sh`.
fn scripts(page: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned())
        .collect()
}

#[test]
fn the_http_recipe_answers_429_to_one_user_and_not_to_another() {
    let handler = scripts("docs/sharing.md")
        .into_iter()
        .find(|script| script.contains("Retry-After"))
        .unwrap();
    let sandbox = Sandbox::new().with("handler", handler);
    let ask =
        |user| sandbox.sh(&format!("REMOTE_USER={user} sh handler")).exits(0).text().to_owned();
    let answers = ["alice", "alice", "alice", "bob"].map(ask);
    assert_eq!(
        answers.each_ref().map(|answer| &answer[..11]),
        ["Status: 200", "Status: 200", "Status: 429", "Status: 200"]
    );
    let seconds = answers[2].lines().find_map(|line| line.strip_prefix("Retry-After: ")).unwrap();
    assert!((1..=60).contains(&seconds.parse::<u32>().unwrap()));
}

/// An example passes if it succeeds, or is still running without complaint after a while.
fn try_example(example: &str, server: &Server, redis: &Redis) {
    let log = "web1 INFO user=ann ok\nweb2 ERROR user=bob failed\n".repeat(20);
    let sandbox = Sandbox::new().with("app.log", &log).with("urls.txt", server.urls(3));
    let sandbox = sandbox
        .with("events.json", "{\"user\":{\"id\":7}}\n")
        .with("consumer", "#!/bin/sh\ncat > /dev/null\n");
    // Stands in for a remote machine: it runs the command here, as ssh would there.
    let sandbox = sandbox.with("ssh", "#!/bin/sh\nshift\nexec sh -c \"$*\"\n");
    for program in ["consumer", "ssh"] {
        fs::set_permissions(sandbox.path(program), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::create_dir(sandbox.path("data")).unwrap();
    let sandbox = sandbox.with("data/a.txt", &log);
    let mut shell = sandbox.command("bash");
    shell
        .args(["-e", "-o", "pipefail", "-c", example])
        .process_group(0)
        .env("HOME", sandbox.path(""));
    shell
        .env("url", server.url() + "/page")
        .env("REMOTE_USER", "ann")
        .env("redis_url", redis.url());
    let (mut process, start) = (Process::start(&mut shell), Instant::now());
    let mut has_ended = || process.child.try_wait().unwrap().is_some();
    eventually("it ends or has run a while", || {
        has_ended() || start.elapsed() > Duration::from_secs(2)
    });
    let was_running = !has_ended();
    let _ = rustix::process::kill_process_group(process.pid(), Signal::KILL);
    let run = process.finish();
    assert!(
        if was_running { run.stderr.is_empty() } else { run.status.success() },
        "{example}\n{}",
        run.stderr
    );
}

#[test]
#[ignore = "needs bash, curl and redis-server"]
fn examples_run() {
    let pages =
        fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let blocks = pages
        .filter(|page| page.ends_with(".md"))
        .chain(["README.md".into()])
        .flat_map(|page| scripts(&page));
    // A blank line divides examples, except in a whole script.
    let mut examples: Vec<String> = blocks
        .flat_map(|block| {
            if block.starts_with("#!") {
                vec![block]
            } else {
                block.split("\n\n").map(String::from).collect()
            }
        })
        .collect();
    let help = Sandbox::new().run("--help").exits(0);
    let from_help = help
        .text()
        .split("Examples:\n")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| !line.is_empty());
    examples.extend(from_help.filter(|line| !line.contains("# ")).map(String::from));
    assert!(examples.len() > 30);
    let (server, redis) = (Server::limited(1e6, 1e6, 0.0), Redis::start(&[]));
    std::thread::scope(|scope| {
        for share in examples.chunks(examples.len().div_ceil(4)) {
            scope.spawn(|| share.iter().for_each(|example| try_example(example, &server, &redis)));
        }
    });
}
