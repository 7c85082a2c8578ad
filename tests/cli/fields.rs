//! CSV, JSON lines and placeholders, through the binary and into real programs.

mod programs;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::support::http::{Response, Server};
use crate::support::*;

/// Awkward values, and then seeded mixtures of the characters that make them so.
fn awkward_values() -> Vec<String> {
    let known =
        ["-rf", "..", "", "a\nb", "a\r\nb", "'\"", "$(touch ran)", "a&b=c/d?e#f", "日本 é", "007"];
    let letters: Vec<char> = "-\"'&/?#%+=\\$`;*~!{}[]^, \t\r\n.a1é日🙂".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mixture = |_| (0..random.usize(1..12)).map(|_| random.choice(&letters).unwrap()).collect();
    known.map(String::from).into_iter().chain((0..50).map(mixture)).collect()
}

/// `in.csv` and `in.jsonl`, each with the fields `id` and `v`.
fn sandbox_with(values: &[String]) -> Sandbox {
    let rows: String =
        values.iter().map(|v| format!("1,\"{}\"\n", v.replace('"', "\"\""))).collect();
    let lines: String =
        values.iter().map(|v| format!("{}\n", json!({"id": "1", "v": v}))).collect();
    Sandbox::new().with("in.csv", format!("id,v\n{rows}")).with("in.jsonl", lines)
}

const INPUTS: [&str; 2] = ["--csv in.csv", "--jsonl in.jsonl"];

#[test]
fn any_value_comes_back_from_a_shell() {
    let values = awkward_values();
    let expected: String = values.iter().map(|value| format!("<{value}>")).collect();
    let sandbox = sandbox_with(&values);
    for input in INPUTS {
        sandbox
            .run(&format!(r#"unlimited {input} -- sh -c 'printf -- "<%s>" {{v:sh}}'"#))
            .exits(0)
            .prints(&expected);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs curl"]
fn any_value_reaches_a_server_in_a_url_and_a_body() {
    let mut values = awkward_values();
    values.retain(|value| !matches!(value.as_str(), "" | "." | ".."));
    for input in INPUTS {
        let server = Server::start(|_| (200, Vec::new()));
        let command = r#"curl -fsS http://api.test/users/{v}?q={v} -d '{"v":"{v}","row":{:json}}'"#;
        sandbox_with(&values)
            .with_curl_to(server.port())
            .run(&format!("unlimited {input} -- {command}"))
            .exits(0);
        assert_eq!(server.hits().len(), values.len());
        for (hit, value) in server.hits().iter().zip(&values) {
            let parts = hit.path.split(['/', '?', '=', '&', '+']);
            let parts: Vec<_> =
                parts.map(|part| percent_decode_str(part).decode_utf8().unwrap()).collect();
            assert_eq!(parts, ["", "users", value, "q", value]);
            let body: Value = serde_json::from_slice(&hit.body).unwrap();
            assert_eq!(body, json!({"v": value, "row": {"id": "1", "v": value}}));
        }
    }
}

#[test]
#[ignore = "needs curl"]
fn the_download_recipe_fetches_each_url_once_into_its_own_file() {
    const RECIPE: &str = "-- curl -fsSLg {} -o {:url}";
    assert!(include_str!("../../docs/recipes.md").contains(RECIPE));
    let server = Server::answering(|request| match request.path.as_str() {
        "/old" => Response::new(301, "").with("Location: /new"),
        path => Response::new(200, path),
    });
    let paths = ["/1/profile", "/2/profile", "/old", "/dir/", "/q?f[a]=1", "/q?id={1,2}"];
    let urls = paths.map(|path| format!("http://site.test{path}"));
    let sandbox = Sandbox::new().with("urls", urls.join("\n")).with_curl_to(server.port());
    sandbox.run(&format!("unlimited urls {RECIPE}")).exits(0);
    let names = sandbox.run("unlimited urls -- echo {:url}").exits(0);
    let saved: Vec<_> = names.text().lines().map(|name| sandbox.read(name)).collect();
    assert_eq!(saved, paths.map(|path| path.replace("/old", "/new")));
    assert_eq!(server.hits().len(), paths.len() + 1);
}

#[test]
fn files_as_people_save_them_give_the_same_jobs() {
    let files = [
        ("--csv", "id,name\n1,\"Doe, Jo\"\n2,\"two\nlines\"\n"),
        ("--csv", "\u{feff}ID; Name\r\n1;Doe, Jo\r\n;\r\n\r\n2;\"two\r\nlines\""),
        ("--csv --delimiter '|'", "\nid|name\n1|Doe, Jo\n2|\"two\nlines\"\n\n"),
        (
            "--jsonl",
            "\u{feff}{\"id\":1,\"name\":\"Doe, Jo\"}\r\n\r\n{\"name\":\"two\\nlines\",\"id\":\"2\"}",
        ),
    ];
    for (format, file) in files {
        let run = Sandbox::new()
            .with("in", file)
            .run(&format!("unlimited {format} in -- echo {{#}} {{id}} {{name}}"));
        run.exits(0).prints("1 1 Doe, Jo\n2 2 two\nlines\n");
    }
}

#[test]
fn a_delimiter_alone_gives_columns_and_takes_no_header() {
    let sandbox = Sandbox::new().with("in", "\u{feff}alice\tadmin\r\nbob\tdev\n");
    sandbox.run("unlimited in -- echo {1} {2}").exits(2).says("--delimiter C alone");
    sandbox
        .run("unlimited in --delimiter '\t' -- echo {2} {1}")
        .exits(0)
        .prints("admin alice\ndev bob\n");
    sandbox.run("unlimited in --delimiter , -- echo {}").exits(2).says("--delimiter needs");
}

#[test]
fn each_file_has_its_header() {
    let sandbox = Sandbox::new().with("a", "id\n1").with("b", "ID\r\n2\r\n").with("c", "name\nx\n");
    sandbox.run("unlimited --csv a b -- echo {id}").exits(0).prints("1\n2\n");
    sandbox.run("unlimited --csv a c -- echo {id}").exits(1).prints("1\n").says("line 1 of c");
}

#[test]
fn nothing_runs_on_a_misread_row() {
    let files: [(&[u8], _, _); 4] = [
        (b"Users\n\nid,name\n1,a\n", "", "title"),
        (b"id,name\n1,a\n2,Doe, Jo\n3,c\n", "1\n", "line 3 of in has 3 fields"),
        (b"id,name\n1,a\n2,\"b\n3,c\n", "1\n", "line 3 of in opens a quote"),
        (b"id,name\n1,a\n2,Jos\xe9\n", "1\n", "line 3 of in is not UTF-8"),
    ];
    for (file, output, message) in files {
        Sandbox::new()
            .with("in", file)
            .run("unlimited --csv in -- echo {1}")
            .exits(1)
            .prints(output)
            .says(message);
    }
}

#[test]
fn failed_rows_feed_back_under_their_header() {
    let sandbox = Sandbox::new().with("in", "id;note\n1;a\n2;\"b\nc\"\n");
    for _ in 0..2 {
        sandbox.run("unlimited --csv in --failed again -- test {id} = 1").exits(123);
    }
    assert_eq!(sandbox.read("again"), "id;note\n2;\"b\nc\"\n2;\"b\nc\"\n");
    sandbox
        .run("unlimited --csv again --stdin -- cat")
        .exits(0)
        .prints(&"id;note\n2;\"b\nc\"\n".repeat(2));
}

#[test]
fn a_column_is_a_key_and_the_header_is_never_dropped() {
    let sandbox =
        Sandbox::new().with("in", "name,org\n\"Doe, Jo\",acme\n\"Roe,\nAl\",acme\nEd,zeta\n");
    for key in ["2", "ORG"] {
        let run = sandbox.run(&format!("1/h --csv in --drop --key field:{key} --dropped {key}"));
        run.exits(0).prints("name,org\n\"Doe, Jo\",acme\nEd,zeta\n");
        assert_eq!(sandbox.read(key), "name,org\n\"Roe,\nAl\",acme\n");
    }
    sandbox.run("1/h --csv in --key field:team").exits(2).prints("").says(r#""name", "org""#);
}

#[test]
fn a_record_that_would_be_syntax_fails_alone() {
    let sandbox =
        Sandbox::new().with("in", "--version\na;b\nc\n").with_script("ssh", "shift; sh -c \"$*\"");
    sandbox.run("unlimited in --failed f -- echo").exits(123).prints("a;b\nc\n").says("{:raw}");
    assert_eq!(sandbox.read("f"), "--version\n");
    sandbox
        .run("unlimited in -- ssh host echo x{}")
        .exits(123)
        .prints("x--version\nxc\n")
        .says("{:sh}");
    sandbox.run("unlimited in -- ssh host echo x{:sh}").exits(0).prints("x--version\nxa;b\nxc\n");
    let sandbox = sandbox.with("lines", "{\"a\":1}\n{}\nnot json\n{\"a\":4}\n");
    sandbox
        .run("unlimited --jsonl lines -- echo {a}")
        .exits(123)
        .prints("1\n4\n")
        .says("its {a} is missing");
}

#[test]
fn a_command_that_cannot_work_runs_nothing() {
    let sandbox = Sandbox::new().with("in", "url,title\nu,t\n");
    let table = [
        ("5/s in --resume j -- echo fetch {1}", "--csv"),
        ("5/s --csv in -- echo {link}", r#""url", "title""#),
        ("5/s in --key field:url", "--csv"),
        ("2MB/s in -- echo", "--shared"),
        ("5/s --quota 1GB/day in -- echo", "--shared"),
        ("5/s --key host --total 1MB/s in -- echo", "--shared"),
    ];
    for (arguments, cure) in table {
        sandbox.run(arguments).exits(2).prints("").says(cure);
    }
    assert!(!sandbox.path("j").exists());
    sandbox.run("2MB/s --csv -l in -- echo {url}").exits(0).prints("u\n");
    sandbox.run("2MB/s in --stdin -- cat").exits(0).prints("url,title\nu,t\n");
}

#[test]
fn a_dry_run_prints_commands_that_do_the_same() {
    let sandbox = Sandbox::new().with("in", "id,name\n1,it's\n2,\"a \"\"b\"\"\"\n");
    for job in ["-- echo {name} {#}", "--stdin -n 2 -- sh -c 'cat; echo $1' _ {#}"] {
        let script = sandbox.run(&format!("1/h --csv in --dry-run {job}")).exits(0);
        let real = sandbox.run(&format!("unlimited --csv in {job}")).exits(0);
        sandbox.sh(script.text()).exits(0).prints(real.text());
    }
}

#[test]
fn a_bare_column_name_as_a_key_is_told_its_spelling() {
    Sandbox::new().run("1/s --csv --key name").exits(2).says("field:name");
}

#[test]
#[ignore = "needs curl"]
fn any_value_reaches_a_server_in_a_form() {
    let values = [awkward_values(), vec!["@in.csv".into(), "<in.csv".into()]].concat();
    for option in ["-d", "--data-urlencode"] {
        let server = Server::start(|_| (200, Vec::new()));
        let command = format!("unlimited --csv in.csv -- curl -fsS api.test {option} v={{v}}");
        sandbox_with(&values).with_curl_to(server.port()).run(&command).exits(0);
        let sent = |body: &[u8]| {
            let pair = str::from_utf8(body).unwrap().split('&').next().unwrap().replace('+', " ");
            // curl leaves out the `=` before an empty value.
            percent_decode_str(pair.get(2..).unwrap_or("")).decode_utf8().unwrap().into_owned()
        };
        assert_eq!(Vec::from_iter(server.hits().iter().map(|hit| sent(&hit.body))), values);
    }
}

#[test]
#[ignore = "needs curl"]
fn a_failed_url_fails_its_batch() {
    let server = Server::start(|path| (if path == "/2" { 404 } else { 200 }, Vec::new()));
    let sandbox = Sandbox::new().with("in", "1\n2\n3\n").with_curl_to(server.port());
    sandbox.run("unlimited in -n3 -- curl -fsS http://api.test/{}").exits(2).says("--fail-early");
    let run = sandbox.run("unlimited in -n3 -- curl -fsS --fail-early http://api.test/{}");
    run.exits(123).says("HTTP 404");
}
