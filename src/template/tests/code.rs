use super::support::*;

#[test]
fn in_code_only_a_plain_value_passes() {
    let commands = [
        r#"psql -c "SELECT '{}'""#,
        r#"sqlite3 db "SELECT N'{}'""#,
        "sqlite3 db 'DELETE FROM t WHERE id IN ({})'",
        "sqlite3 db 'DELETE FROM t WHERE id = {}'",
        "sqlite3 db 'delete from t where t.id>={}'",
        "sqlite3 db 'UPDATE t SET a=1, b={}'",
        "sqlite3 db 'DELETE FROM t WHERE id BETWEEN 1 AND {}'",
        "sqlite3 db 'BEGIN; SELECT a FROM t LIMIT {}'",
        "sqlite3 db 'DROP TABLE {}'",
        "sed -e s/a/{}/",
        "mysql -Ne 'SELECT {}'",
        "mysql '-eSELECT {}'",
        "gawk '--source=$1 > {}'",
        r#"lang -e 'get("http://h/{}")'"#,
    ];
    for command in commands {
        for value in ["a'b", "a\"b", "1);x", "$x", "a\\", "a\nb"] {
            lines().assert_fails_alone(command, value, "{:sql}");
        }
        assert!(lines().fill(command, "zoë@x.test").concat().contains("zoë@x.test"));
    }
    for value in ["1 OR 1", "1--", ""] {
        lines().assert_fails_alone("psql -c 'SELECT {}'", value, "code");
        lines().assert_fails_alone("sqlite3 db 'DELETE FROM t WHERE id = {}'", value, "code");
    }
    assert_eq!(lines().fill("echo 'got file={}'", "O'Neil's cv"), ["got file=O'Neil's cv"]);
    csv("a,b").assert_fails_alone("lang -e {a}/{b}", "1,f()", "code");
    assert_eq!(lines().fill(r#"x "f('{}')""#, "Doe, Jo"), ["f('Doe, Jo')"]);
    lines().assert_fails_alone(r#"x 'f("{:json}")'"#, "+g()+", "code");
}

#[test]
fn a_script_is_known_however_its_option_is_spelled() {
    for start in ["python3 -Ic", "perl -We", "script -qc", "su app -lc", "node --require fs -e"] {
        lines().assert_refused(&format!("unheard-of {start} 'f(\"{{}}\")'"), "as an argument");
        lines().assert_refused(&format!("{start} {{}}"), "as an argument");
    }
}

#[test]
fn prose_urls_and_json_are_not_code() {
    let arguments = [
        "'Dear {v}'",
        "'total = {v}'",
        "'id={v} name={v}'",
        "'Cookie: name={v}'",
        "'moved it -> {v} or it => {v}'",
        "'My dear <b>{v}</b>, see http://h/?q=1 for {v}'",
        r#""It's {v}'s turn, {v}, isn't it""#,
        r#"'a 5" nail (new) for {v}'"#,
        r#""https://h/Users('{v}')""#,
        r#"-c '{"a":["{v}"]}'"#,
        "-e {v}",
        "-e {v}.done",
        "-c ./dir/{v}",
        "-name {v}.txt",
    ];
    for argument in arguments {
        assert!(csv("v").fill(&format!("x {argument}"), "Zoë O'Neil").concat().contains("Neil"));
    }
}

#[test]
fn one_layer_of_quotes_does_not_pass_two_shells() {
    let commands = [
        "sh -c 'ssh host echo {:sh}'",
        "ssh a ssh b echo {:sh}",
        "ssh a 'ssh b echo {:sh}'",
        "unheard-of ssh a ssh b echo {:sh}",
        r#"sh -c 'su app -c "echo "{:sh}'"#,
    ];
    for command in commands {
        lines().assert_fails_alone(command, "a; b", "only one shell");
        assert!(lines().fill(command, "a.txt").concat().ends_with("a.txt"));
    }
    lines().assert_fails_alone("unheard-of ssh a echo {}", "a; b", "{:sh}");
}

#[test]
fn sql_is_a_literal_and_in_a_batch_a_list() {
    assert_eq!(lines().fill("x 'n = {:sql}'", "O'Neil"), ["n = 'O''Neil'"]);
    assert_eq!(jsonl().fill("x {a:sql},{b:sql}", r#"{"a":7,"b":null}"#), ["'7',NULL"]);
    assert_eq!(lines().fill(r#"x '{"q":"{:sql}"}'"#, "\""), [r#"{"q":"'\"'"}"#]);
    assert_eq!(csv("id").batched().batch("x 'IN ({id:sql})'", &["1", "'"]), ["IN ('1','''')"]);
    lines().assert_fails_alone("x {:sql}", "a\\", "backslash");
    lines().assert_refused(r#"x "n = '{:sql}'""#, "its own quotes");
    lines().batched().assert_refused("sqlite3 k.db 'DELETE FROM t WHERE id NOT IN ({})'", "{:sql}");
    lines().batched().assert_refused("sqlite3 k.db 'DELETE FROM t WHERE id != {}'", "{:sql}");
}
