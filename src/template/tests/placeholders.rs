use super::support::*;
use crate::record::Format;

#[test]
fn a_record_has_the_parts_of_a_path_and_a_number() {
    let parts = |record| lines().fill("x {/} {//} {.} {/.} {#}", record);
    assert_eq!(parts("a/b.c/d.tar.gz"), ["d.tar.gz", "a/b.c", "a/b.c/d.tar", "d.tar", "7"]);
    assert_eq!(parts(".profile"), [".profile", ".", ".profile", ".profile", "7"]);
    assert_eq!(parts("/a.d/b/"), ["b", "/a.d", "/a.d/b/", "b", "7"]);
    assert_eq!(parts("/"), ["/", "/", "/", "/", "7"]);
}

#[test]
fn the_record_is_appended_only_without_a_placeholder() {
    assert_eq!(lines().fill("x -v", "r"), ["-v", "r"]);
    assert_eq!(lines().fill("x {#}", "r"), ["7"]);
    assert_eq!(csv("a,b").fill("x", "1,2"), ["1,2"]);
    assert_eq!(csv("a,b").fill("x {b}", "1,2"), ["2"]);
}

#[test]
fn other_braces_belong_to_the_command() {
    let own = [
        "%{http_code}",
        "${id}",
        "${#}",
        "{{.Id}}",
        "{{id}}",
        "{a,b}",
        "{print}",
        "{id: .id}",
        "{ id }",
    ];
    let command = format!("x '{}'", own.join("' '"));
    for (setup, record) in [(lines(), "r"), (csv("id"), "r"), (jsonl(), "{\"id\":1}")] {
        assert_eq!(setup.fill(&command, record), [&own[..], &[record]].concat());
    }
}

#[test]
fn a_field_in_a_like_pattern_is_filled() {
    assert_eq!(csv("id").fill("x %{id}% %{id:url}", "7"), ["%7%", "%7"]);
    assert_eq!(csv("id").fill("x %{id}%{id}", "7"), ["%{id}%{id}", "7"]);
}

#[test]
fn the_bare_record_goes_in_as_it_is_wherever_it_stands() {
    let filled = lines().fill(r#"x http://h/{} '{"a":{}}' %{}%"#, "a/b?c");
    assert_eq!(filled, ["http://h/a/b?c", r#"{"a":a/b?c}"#, "%a/b?c%"]);
    assert_eq!(lines().fill("x {{}}", "a"), ["{a}"]);
}

#[test]
fn another_token_gives_the_plain_braces_back_but_keeps_fields() {
    assert_eq!(
        lines().record_token("@").fill("x {} {/} {1} @ {:url}", "a/b"),
        ["{}", "{/}", "{1}", "a/b", "a%2Fb"]
    );
    assert_eq!(
        csv("id").record_token("@").fill(r#"x '{"a":{},"id":"{id}"}'"#, "5"),
        [r#"{"a":{},"id":"5"}"#]
    );
}

#[test]
fn columns_go_by_name_or_number() {
    let setup = csv("id, First Name ,og:url,Price ($)");
    let filled =
        setup.fill("x {ID} '{first name}' {3} {og:url} '{price ($)}' {id}", "1,\"Doe, Jo\",u,9");
    assert_eq!(filled, ["1", "Doe, Jo", "u", "u", "9", "1"]);
    setup.assert_refused("x /users/{mail}", r#""id", "First Name", "og:url", "Price ($)""#);
    setup.assert_refused("x {5}", "no column 5");
    setup.assert_refused("x {id:uri}", ":url, :json, :sh, :sql or :raw");
    lines().assert_refused("x {:uri}", ":url, :json, :sh, :sql or :raw");
}

#[test]
fn a_placeholder_takes_one_suffix() {
    for setup in [lines(), lines().delimiter(','), csv("id"), jsonl()] {
        for braces in ["{:json:sql}", "{/:url:sh}", "{:json:sq}", "{1:json:sql}", "{id:json:sql}"] {
            setup.assert_refused(&format!("x {braces}"), "just one of");
        }
        setup.assert_refused("sh -c 'x {:json:sh}'", "just one of");
    }
    assert_eq!(csv("og:url").fill("x {og:url:json}", "a"), ["\"a\""]);
    let record = r#"{"og:url":1,"dc:title":2}"#;
    assert_eq!(jsonl().fill("x {.og:url:raw} {dc:title:json}", record), ["1", "2"]);
}

#[test]
fn a_row_as_json_loses_no_column() {
    assert_eq!(
        csv("id,name").fill("x {:json}", "007,\"a \"\"b\"\"\""),
        [r#"{"id":"007","name":"a \"b\""}"#]
    );
    assert_eq!(csv(",a,a,").fill("x {:json}", "0,1,2,"), [r#"{"1":"0","a":"1","3":"2"}"#]);
}

#[test]
fn json_lines_have_paths() {
    let record = r#"{"user":{"id":7,"name":"J\u00f6 \"x\""},"tags":["a"],"no":null}"#;
    assert_eq!(
        jsonl().fill("x {user.id} {.user.name} {tags.0} {tags}", record),
        ["7", "Jö \"x\"", "a", "[\"a\"]"]
    );
    assert_eq!(jsonl().fill("x {:json} {no:json} {user.id:json}", record), [record, "null", "7"]);
    assert_eq!(
        jsonl().fill(r#"x '[{user.id},{tags},{no},"{tags}"]'"#, record),
        [r#"[7,["a"],null,"[\"a\"]"]"#]
    );
    jsonl().assert_fails_alone("x {user.mail}", record, "its {user.mail} is missing");
    jsonl().assert_fails_alone("x /{no}", record, "null");
    jsonl().stdin().assert_fails_alone("x", "{", "jq -c");
}

#[test]
fn a_field_is_encoded_after_the_host_of_a_url() {
    let fill =
        |argument| csv("v,base").fill(&format!("x '{argument}'"), "a b/c&d,http://b").remove(0);
    assert_eq!(fill("https://h/{v}?q={v}"), "https://h/a%20b%2Fc%26d?q=a%20b%2Fc%26d");
    assert_eq!(fill("--url=HTTP://h?{v:url}"), "--url=HTTP://h?a%20b%2Fc%26d");
    assert_eq!(fill("http://me:{v}@h/"), "http://me:a%20b%2Fc%26d@h/");
    assert_eq!(fill("{base}/x/{v}"), "http://b/x/a%20b%2Fc%26d");
    assert_eq!(fill("{v}/x/{v}"), "a b/c&d/x/a b/c&d");
    assert_eq!(fill("http://h/ {v}"), "http://h/ a b/c&d");
    assert_eq!(fill("http://h/{v:raw}"), "http://h/a b/c&d");
    assert_eq!(fill(r#"http://h/?q={"v":{v}}"#), r#"http://h/?q={"v":%22a%20b%2Fc%26d%22}"#);
    assert_eq!(lines().fill("x http://h/{.}.html", "a b/c.md"), ["http://h/a%20b/c.html"]);
}

#[test]
fn a_field_in_json_is_escaped_or_made_a_value() {
    let fill = |argument, row| csv("v").fill(&format!("x '{argument}'"), row).remove(0);
    assert_eq!(fill(r#"{"a":"\"{v}","b":{v}}"#, r"x\"), r#"{"a":"\"x\\","b":"x\\"}"#);
    assert_eq!(fill(r#"payload={"a":"http://h/{v}"}"#, "a b"), r#"payload={"a":"http://h/a b"}"#);
    assert_eq!(fill(r#"[{v},"{v}",{v:json},{v:url}]"#, "-1.5"), r#"[-1.5,"-1.5","-1.5","-1.5"]"#);
    let typed = ["true", "007", "null", "1 ", ""].map(|cell| fill("[{v}]", cell));
    assert_eq!(typed, ["[true]", r#"["007"]"#, r#"["null"]"#, r#"["1 "]"#, r#"[""]"#]);
    assert_eq!(fill("list[{v}]", "a"), "list[a]");
}

#[test]
fn stdin_gives_a_row_with_its_header_beside_fields() {
    let job = csv("a,b\r\n").stdin().invocation("x {b} {}", &["1,2"]).unwrap();
    assert_eq!(job.describe(), "printf '%s\\n' 'a,b' '1,2' | x 2 '{}'\n");
}

#[test]
fn a_dry_run_shows_stdin_exactly() {
    let describe =
        |setup: Setup, records| setup.stdin().invocation("x", records).unwrap().describe();
    assert_eq!(describe(lines(), &["a b"]), "printf '%s\\n' 'a b' | x\n");
    assert_eq!(describe(of(Format::NulEnded), &["a"]), "printf %s a | x\n");
    assert_eq!(
        describe(of(Format::NulEnded).batched(), &["a", "b"]),
        "printf '%s\\0%s\\0%s' a b '' | x\n"
    );
}

/// These are from journals that version 0.1.0 wrote.
#[test]
fn fingerprints_stay_the_same() {
    let table = [
        (lines(), "echo", 0x20bae84610210a7454410d65931acc32),
        (lines(), "echo {}", 0x20bae84610210a7454410d65931acc32),
        (lines().record_token("%"), "echo a%b {}", 0x7715b3d6fcf9e064bb3823b946d02f5e),
        (lines().stdin(), "cat {}", 0x1d1f2c8e8fa438147f943cc75b5bf23b),
        (lines(), "echo {/} '{#}'", 0x06d79110b05bbc546e59e9750a1ae454),
        (lines(), "echo {{}} %{}", 0x41c5dde59d950425730c58067a9c73bf),
    ];
    for (setup, command, fingerprint) in table {
        assert_eq!(setup.template(command).unwrap().fingerprint(), fingerprint, "{command}");
    }
}

#[test]
fn bare_braces_cannot_spoil_a_json_body() {
    let body = r#"x '{"id":{id},"meta":{}}'"#;
    csv("id").assert_refused(body, "{ }");
    jsonl().assert_refused(body, "{:json}");
    assert_eq!(jsonl().fill(r#"x '{"event":{}}'"#, "[1]"), [r#"{"event":[1]}"#]);
    assert_eq!(csv("id").fill(r#"x '[{id},{ }]'"#, "TRUE"), ["[true,{ }]"]);
    assert_eq!(lines().fill(r#"x '{"name":"{}"}'"#, r#"x","a":1"#), [r#"{"name":"x\",\"a\":1"}"#]);
}

#[test]
fn a_name_with_signs_in_it_is_not_left_unfilled() {
    assert_eq!(jsonl().fill("x {_id.$oid}", r#"{"_id":{"$oid":"a"}}"#), ["a"]);
    csv("Price ($)").assert_refused("x '{Prize ($)}'", "no column Prize ($)");
}

#[test]
fn a_row_has_no_parts_of_a_path() {
    csv("a").assert_refused("x {.}", "whole row");
    jsonl().assert_refused("x {/:url}", "whole row");
}

#[test]
fn a_message_names_the_likely_cause() {
    let why = |command| csv("id").template(command).unwrap_err().to_string();
    assert!(why("x {name}").contains("title"));
    assert!(why("x {name} {id}").contains("{ name }"));
    for line in ["[", r#"[{"id":1}]"#] {
        jsonl().assert_fails_alone("x {id}", line, "jq -c '.[]'");
    }
    jsonl().assert_fails_alone("x {id}", r#"{"id":"\ud83d"}"#, "surrogate");
}

#[test]
fn the_columns_that_a_command_needs_are_known_before_the_header() {
    let command = r#"sh -c 'f {x} {a:sh}' _ {id} {2} {#} {:json} '{"n":"{First Name}"}' '{ b }'"#;
    let template = of(Format::Csv).template(command).unwrap();
    assert_eq!(template.required_columns(), ["a", "id", "First Name"]);
}

#[test]
fn a_delimiter_alone_gives_plain_columns() {
    let tabs = lines().delimiter('\t');
    assert_eq!(
        tabs.fill("x {2} {1} http://h/{1}", "\"a b\tadmin"),
        ["admin", "\"a b", "http://h/%22a%20b"]
    );
    tabs.assert_fails_alone("x {3}", "a\tb", "its {3} is missing: the line has too few columns");
    tabs.assert_refused("x {0}", "from {1}");
    tabs.assert_refused("x {1} {name}", "--csv");
    lines().assert_refused("echo {1} {2}", "--delimiter C alone");
}
