//! The examples in the manual run as written.

use std::fs::{self, File, Metadata};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use crate::support::http::{Hit, Response, Server};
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

/// Runs the one recipe that has these words on a log that ends, and gives what it printed.
fn recipe_output(words: &str, log: &str) -> String {
    let recipe = scripts("docs/recipes.md").into_iter().find(|script| script.contains(words));
    let sandbox = Sandbox::new().with("app.log", log);
    sandbox.sh(&recipe.unwrap().replace("tail -f", "cat")).exits(0).text().to_owned()
}

#[test]
fn the_duplicates_recipe_passes_each_message_once() {
    let log = "09:00:00 disk full\n09:00:01 ok\n09:00:02 disk full\n09:00:03 disk full\n";
    assert_eq!(
        recipe_output("1/min --drop", log),
        "09:00:00 disk full\n09:00:01 ok\n[dripfeed: dropped 2 lines from disk full]\n"
    );
}

#[test]
fn the_storm_recipe_limits_errors_apart_from_the_rest() {
    let log = "09:00:00 ERROR x\n".repeat(5000) + &"09:00:01 INFO y\n".repeat(10);
    let output = recipe_output("levels.txt", &log);
    assert!((100..2500).contains(&output.matches("ERROR x").count()));
    assert_eq!(output.matches("INFO y").count(), 10);
}

/// The README, and the pages under `docs`.
fn pages() -> impl Iterator<Item = String> {
    let files =
        fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    files.filter(|file| file.ends_with(".md")).chain(["README.md".into()])
}

/// What follows `#` in a link to this heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&letter| letter.is_alphanumeric() || letter == '-').collect()
}

#[test]
fn links_lead_to_a_page_and_a_heading() {
    for page in pages().chain(["CHANGELOG.md".into()]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone().into(),
                _ => Path::new(&page).with_file_name(file),
            };
            let target = fs::read_to_string(target).unwrap_or_else(|_| panic!("{page}: {link}"));
            let mut anchors = target.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(wanted.is_empty() || anchors.any(|found| found == wanted), "{page}: {link}");
        }
    }
}

/// An example with one of these is meant to run for long, or for ever.
const LONG: [&str; 4] = ["tail -f", "tail -F", "--repeat", "yes "];

/// The files and programs that examples may use. Each is small, so that a slow rate soon ends.
fn sandbox_for(server: &Server) -> Sandbox {
    let lines = |count, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let app = lines(6, &|number| {
        let stamp = format!("2027-01-02T09:00:00.{number}00Z");
        match number % 3 {
            2 => format!("{stamp} web2 ERROR user=bob failed\n\tat Orders.place(Orders.java:7)\n"),
            _ => format!("{stamp} web1 INFO user=ann ok\n"),
        }
    });
    let access = lines(4, &|number| {
        let stamp = format!("[02/Jan/2027:09:00:0{} +0000]", number / 2);
        format!("10.0.0.{number} - - {stamp} \"GET /page/{number} HTTP/1.1\" 200 512\n")
    });
    let events = lines(3, &|number| {
        let stamp = format!("2027-01-02T09:00:00.{number}00Z");
        format!(r#"{{"ts":"{stamp}","id":{number},"level":"info","user":{{"id":7}}}}"#) + "\n"
    });
    let users = "id,name,email\n1,\"Doe, Jo\",jo@example.com\n2,Ann,ann@example.com\n";
    let prompts = lines(4, &|number| {
        let (model, tokens) = (["big-model", "small-model"][number % 2], 40 + 300 * number);
        format!(r#"{{"model":"{model}","tokens":{tokens},"prompt":"Summarise part {number}."}}"#)
            + "\n"
    });
    let models = "big-model 50/min --quota 30000tokens/min\nsmall-model 1000/min\n";
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("data")).unwrap();
    sandbox
        .with("app.log", &app)
        .with("data/a.txt", &app)
        .with("access.log", access)
        .with("events.json", events)
        .with("users.csv", users)
        .with("urls.txt", server.urls(3))
        .with("prompts.jsonl", prompts)
        .with("models.txt", models)
        .with("hosts.txt", "*.slow.example 1/3s --jobs-per-key 1\n")
        .with_script("replica-is-fresh", "exit 0")
        .with_script("consumer", "exec cat >> consumed")
        // Stands in for a remote machine: it runs the command here, as ssh would there.
        .with_script("ssh", "shift\nexec sh -c \"$*\"")
        .with_curl_to(server.port())
}

/// Any path is found. The list of users has two pages, and the first names the second.
fn answer(request: &Hit) -> Response {
    let body = match request.path.strip_prefix("/users?page=") {
        Some("1") => {
            json!({"users": [1, 2], "next": format!("http://{}/users?page=2", request.host)})
        }
        Some(_) => json!({"users": [3], "next": null}),
        None => return Response::new(200, format!("{}\n", request.path)),
    };
    Response::new(200, format!("{body}\n"))
}

/// A zone in which it is now between 19:00 and 20:00, when no example's timetable pauses.
fn evening_zone() -> String {
    let hour = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
    format!("XXX{}", (hour as i64 - 19 + 36) % 24 - 12)
}

/// The bytes in the files at the top of the sandbox, complaints aside.
fn bytes_in(sandbox: &Sandbox) -> u64 {
    let entries = fs::read_dir(sandbox.path("")).unwrap().flatten();
    let files = entries.filter(|entry| entry.file_name() != "stderr");
    files
        .filter_map(|entry| entry.metadata().ok())
        .filter(Metadata::is_file)
        .map(|file| file.len())
        .sum()
}

/// An example must succeed. One that is meant to be long may instead write something or call the
/// server, and then keep running with no job failing.
fn try_example(example: &str) -> Result<(), String> {
    let server = Server::answering(answer);
    let sandbox = sandbox_for(&server);
    let mut shell = sandbox.command("bash");
    shell.args(["-e", "-o", "pipefail", "-c", example]);
    shell.env("HOME", sandbox.path("")).env("TZ", evening_zone()).env("REMOTE_USER", "ann");
    shell.env("url", server.url() + "/page").env("api", server.url());
    let redis = example.contains("redis_url").then(|| Redis::start(&[]));
    shell.envs(redis.iter().map(|redis| ("redis_url", redis.url())));
    let [stdout, stderr] =
        ["stdout", "stderr"].map(|name| File::create(sandbox.path(name)).unwrap());
    let bytes_before = bytes_in(&sandbox);
    let mut process = Process::start_group(shell.stdout(stdout).stderr(stderr));

    let (is_long, start) = (LONG.iter().any(|sign| example.contains(sign)), Instant::now());
    let fault = |what: &str| Err(format!("{example}\n{what}: {}", sandbox.read("stderr")));
    loop {
        if let Some(status) = process.child.try_wait().unwrap() {
            return if status.success() { Ok(()) } else { fault(&status.to_string()) };
        }
        let shows_progress = bytes_in(&sandbox) > bytes_before || !server.hits().is_empty();
        if is_long && shows_progress && start.elapsed() > Duration::from_secs(1) {
            let has_failed = sandbox.read("stderr").contains("job failed");
            return if has_failed { fault("a job failed") } else { Ok(()) };
        }
        if start.elapsed() > PATIENCE / 2 {
            return fault(if is_long { "it showed no progress" } else { "it did not end" });
        }
        pause(20);
    }
}

#[test]
#[ignore = "needs bash, curl, jq, python3, sqlite3 and redis-server"]
fn examples_run() {
    let blocks = pages().flat_map(|page| scripts(&page));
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
    examples.extend(from_help.filter(|line| !line.starts_with("  # ")).map(String::from));
    assert!(examples.len() > 30);
    check_all(examples.iter(), |example| try_example(example).err());
}
