use super::support::*;

fn last(command: &str, value: &str) -> String {
    csv("v").fill(command, &quoted(value)).pop().unwrap()
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('"', "\"\""))
}

#[test]
fn a_field_in_a_form_body_is_percent_encoded() {
    for option in ["-d", "-fsSd", "--data", "--data-raw", "--data-binary"] {
        let command = format!("timeout 5 curl u {option} 'a[]={{v}}&b={{v:url}}'");
        assert_eq!(last(&command, "@x&\n"), "a[]=%40x%26%0A&b=%40x%26%0A");
    }
    assert_eq!(last("curl -da={v}", "x y"), "-da=x%20y");
    assert_eq!(last(r#"curl -d 'p={"a":"{v}"}'"#, "&\""), r#"p={"a":"%26%5C%22"}"#);
    assert_eq!(last(r#"curl -d '{"a":"b={v}"}'"#, "&"), r#"{"a":"b=&"}"#);
    assert_eq!(last("curl -d 'cpu,host={v} load=1'", "a/b"), "cpu,host=a/b load=1");
    assert_eq!(last("cut -d a={v}", "&"), "a=&");
}

#[test]
fn a_bare_record_cannot_add_or_change_a_parameter() {
    for command in
        ["x http://h/?q={}", "curl h/?a=1&q=x{}&b=2", "curl -d q={}", r#"curl -d 'p={"a":"{}"}'"#]
    {
        for value in ["a&admin=1", "a#b", "a+b"] {
            lines().assert_fails_alone(command, value, "{:url} to encode it, or {:raw}");
        }
        assert!(lines().fill(command, "a%26b/c=d").concat().contains("a%26b/c=d"));
    }
    let as_it_is = [
        "curl {}",
        "curl http://h/{}?a=1",
        "curl http://h/?{}",
        "curl -d a=1&{}",
        "curl -d {}",
        "curl -d q={:raw}",
        "curl --data-urlencode q={}",
        "x why?q={}",
    ];
    for command in as_it_is {
        assert!(lines().fill(command, "a+b&c=d").concat().contains("a+b&c=d"), "{command}");
    }
}

#[test]
fn a_value_cannot_name_a_file_or_be_form_syntax() {
    for command in ["curl -d {v}", "curl -d{v}", "curl --json {v}", "curl --data-binary {}"] {
        csv("v").assert_fails_alone(command, "@secret", "--data-raw");
    }
    csv("v").assert_fails_alone("curl -H {v}", "@secret", "file");
    csv("v").assert_fails_alone("curl --data-urlencode {v}", "a@secret", "name={v}");
    for value in ["@secret", "<secret", "x;type=a/b", "\"x\"", " x", "x ", "(x"] {
        csv("v").assert_fails_alone("curl -F n={v}", &quoted(value), "--form-string");
    }
    csv("v").assert_fails_alone("curl -F {v}", "n=@secret", "--form-string");
    csv("v").assert_fails_alone("curl -F n=@{v}", "\"a,secret\"", "--form-string");
    assert_eq!(last("curl -F n={v}", "a@b, <c>"), "n=a@b, <c>");
    assert_eq!(last("curl -F n=@{v}", "a.png"), "n=@a.png");
    assert_eq!(last("curl -d @{v}", "a.json"), "@a.json");
    assert_eq!(last("curl -d {v:raw}", "@a.json"), "@a.json");
}

#[test]
fn a_literal_value_goes_as_it_is() {
    for option in ["--data-urlencode n=", "--form-string n=", "--data-raw ", "--json "] {
        let start = option.split(' ').nth(1).unwrap();
        let filled = last(&format!("curl {option}{{v}}."), "- a\n@b;c=");
        assert_eq!(filled, format!("{start}- a\n@b;c=."));
    }
}

#[test]
fn a_batch_cannot_hide_a_failed_call() {
    for command in ["curl http://h/{id}", "wget http://h/?q={:url}", "curl {id}", "curl -d {} u"] {
        csv("id").batched().assert_refused(command, ":json}");
    }
    for command in ["curl -f", "env curl -fsS http://h/{}", "curl --fail-early -of {}"] {
        lines().batched().assert_refused(command, "-f --fail-early");
    }
    assert_eq!(lines().batched().batch("curl -sf --fail-early", &["a", "b"])[2..], ["a", "b"]);
    assert_eq!(csv("a,b").batched().batch("rm {a}/{b}", &["1,2", "3,4"]), ["1/2", "3/4"]);
}

#[test]
fn an_option_is_known_however_it_is_spelled() {
    for option in
        ["--json={v}", "--form=f={v}", "--data-bin {v}", "-s {v}", "--url={v}", "--head {}"]
    {
        csv("v").assert_fails_alone(&format!("unheard-of curl {option}"), "@secret.txt", "file");
    }
    for option in ["--data=name={v}", "--expand-data a={v}", "-d cm:title={v}"] {
        assert!(last(&format!("curl {option}"), "A&admin=1").ends_with("=A%26admin%3D1"));
    }
    csv("v").assert_fails_alone("curl --expand-json {v}", "{{key}}", "variable");
}

#[test]
fn a_url_needs_no_scheme() {
    for url in ["localhost:8080/u/", "--silent x.test/u/", "--tcp-nodelay h:80/u/", "ftp://h/u/"] {
        assert!(last(&format!("curl {url}{{v}}"), "../admin").ends_with("/u/..%2Fadmin"), "{url}");
    }
    for option in ["-o", "-sSo", "--output"] {
        assert_eq!(last(&format!("curl u {option} out.d/{{v}}"), "a b"), "out.d/a b");
    }
}

#[test]
fn an_empty_value_cannot_drop_a_header() {
    for value in ["", " "] {
        csv("v").assert_fails_alone("curl -H 'If-Match: {v}'", &quoted(value), "header out");
    }
    assert_eq!(last("curl -H 'Note: {v}'", "see:"), "Note: see:");
}
