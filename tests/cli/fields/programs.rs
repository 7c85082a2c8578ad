//! Awkward values through real programs: each arrives as data, or fails alone.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{awkward_values, sandbox_with};
use crate::support::http::{Response, Server};
use crate::support::*;

const ORDINARY: [&str; 3] = ["Zoë O'Neil", "Doe, Jo", "R&D (50%)"];
const PLAIN: &str = "zoë_7";
/// Each would end a string or a command in one of the languages.
const SYNTAX: [&str; 9] =
    ["a'+'b", "a'.'b", "a'||'b", "a\"+\"b", "a; echo b", "a\\", "`echo b`", "@in.csv", "."];

/// The values that a command must let through.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Plain,
    Ordinary,
}

fn values() -> Vec<String> {
    let known = ORDINARY.into_iter().chain([PLAIN]).chain(SYNTAX).map(String::from);
    known.chain(awkward_values().into_iter().take(22)).collect()
}

/// Under the names `shell`, `snake` and `camel`, dripfeed knows nothing of the interpreters.
fn sandbox() -> Sandbox {
    let sandbox = sandbox_with(&values());
    // A version manager's stand-in for python3 can be slow to start.
    let python = sandbox.sh("python3 -c 'import sys; print(sys.executable)'").exits(0);
    sandbox
        .with_script("python3", &format!(r#"exec '{}' -S -Xutf8 "$@""#, python.text().trim()))
        .with_script("unheard-of", r#"shift; exec "$@""#)
        .with_script("ssh", r#"shift; exec sh -c "$*""#)
        .with_script("shell", r#"exec sh "$@""#)
        .with_script("snake", r#"exec python3 "$@""#)
        .with_script("camel", r#"exec perl "$@""#)
}

/// `command` must print the value that it got, with any newline after it.
fn check(sandbox: &Sandbox, command: &str, takes: Takes) {
    for wrapper in ["", "unheard-of --quietly"] {
        let options = "unlimited --jsonl in.jsonl -j2 --keep-order --results -";
        let run = sandbox.run(&format!("{options} -- {wrapper} {command}"));
        assert_eq!(run.text().lines().count(), values().len(), "{command}: {}", run.stderr);
        for (line, value) in run.text().lines().zip(values()) {
            let result: Value = serde_json::from_str(line).unwrap();
            let has_arrived = result["ok"] == true
                && [json!(value), json!(format!("{value}\n"))].contains(&result["stdout"]);
            let never_ran = result["ok"] == false && result["exit"].is_null();
            let must_arrive =
                value == PLAIN || takes == Takes::Ordinary && ORDINARY.contains(&&*value);
            assert!(has_arrived || never_ran && !must_arrive, "{wrapper} {command}: {result}");
        }
    }
    assert!(!sandbox.path("ran").exists(), "{command}");
}

#[test]
#[ignore = "needs python3, perl and sqlite3"]
fn a_value_reaches_an_interpreter_as_data_or_fails_alone() {
    let commands = [
        (r#"sh -c 'printf %s "$1"' _ {v}"#, Takes::Ordinary),
        ("sh -c 'printf %s {v:sh}'", Takes::Ordinary),
        (r#"sh -c 'printf %s "${1#Dear }"' _ 'Dear {v}'"#, Takes::Ordinary),
        ("shell -c 'printf %s {v:sh}'", Takes::Ordinary),
        ("shell -c 'printf %s {v}'", Takes::Plain),
        (r#"shell -ec 'printf %s "{v}"'"#, Takes::Plain),
        ("ssh a printf %s {v:sh}", Takes::Ordinary),
        ("ssh a ssh b printf %s {v:sh}", Takes::Plain),
        ("sh -c 'ssh a printf %s {v:sh}'", Takes::Plain),
        ("python3 -Ic 'import sys; print(sys.argv[1])' {v}", Takes::Ordinary),
        ("snake -Ic 'print({v:json})'", Takes::Ordinary),
        (r#"snake -Ic 'print("{v}")'"#, Takes::Plain),
        ("perl -We 'print $ARGV[0]' {v}", Takes::Ordinary),
        (r#"camel -We "print '{v}'""#, Takes::Plain),
        ("sqlite3 :memory: 'SELECT {v:sql}'", Takes::Ordinary),
        (r#"sqlite3 :memory: "SELECT '{v}'""#, Takes::Plain),
    ];
    let sandbox = sandbox();
    for (command, takes) in commands {
        check(&sandbox, command, takes);
    }
}

#[test]
#[ignore = "needs curl and python3"]
fn a_value_reaches_a_server_as_data_or_fails_alone() {
    let server = Server::answering(|request| {
        let body = String::from_utf8_lossy(&request.body);
        let decoded = |text: &str| {
            let component = text.split(['/', '?', '&']).next().unwrap();
            percent_decode_str(component).collect::<Vec<u8>>()
        };
        let value = match request.path.as_str() {
            "/form" => decoded(body.split_once('=').unwrap_or_default().1),
            "/json" => {
                serde_json::from_str::<Value>(&body).unwrap()["v"].as_str().unwrap_or("?").into()
            }
            "/body" => request.body.clone(),
            path => decoded(path.strip_prefix("/keys/").unwrap_or("elsewhere")),
        };
        Response::new(200, value)
    });
    let sandbox = sandbox().with_curl_to(server.port());
    let mut requests = vec![
        "-X DELETE http://api.test/keys/{v}",
        "api.test:8080/keys/{v}",
        "api.test/form -d cm:title={v}",
        r#"api.test/json --json '{"v":"{v}"}'"#,
        "api.test/body --data-binary {v}",
    ];
    // Each of these spellings is known only to some versions of curl.
    for request in [
        "api.test/body --data-bin {v}",
        "api.test/form --expand-data a={v}",
        "api.test/form --data=a={v}",
    ] {
        if sandbox.sh(&format!("curl -s {request}")).status.success() {
            requests.push(request);
        } else {
            eprintln!("this curl does not know: {request}");
        }
    }
    for request in requests {
        check(&sandbox, &format!("curl -fsS {request}"), Takes::Ordinary);
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_batch_runs_its_statement_once() {
    let sandbox = Sandbox::new().with("keep", "1\n3\n");
    sandbox.sh("sqlite3 db 'CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2), (3)'").exits(0);
    let delete = |list| {
        sandbox
            .run(&format!("5/s keep -n 100 -- sqlite3 db 'DELETE FROM t WHERE id NOT IN ({list})'"))
    };
    delete("{}").exits(2).says("{:sql}");
    delete("{:sql}").exits(0);
    sandbox.sh("sqlite3 db 'SELECT id FROM t'").prints("1\n3\n");
}
