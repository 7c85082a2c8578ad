use super::support::*;

#[test]
fn a_record_cannot_become_an_option() {
    for command in [
        "rm",
        "rm {}",
        "rm {/}.bak",
        "perl -e 1 {}",
        "ssh h rm {:sh}",
        "env -- ls",
        "ssh h -- ls",
        "sh -c 'ls {:sh}'",
        "sh -c 'a -- b; ls {:sh}'",
        "ssh h 'ls {}'",
    ] {
        lines().assert_fails_alone(command, "--version", "put -- before it");
    }
    csv("a,b").assert_fails_alone("x {a}{b}", ",-f", "{a:raw}");
    lines().assert_fails_alone("x", "-inf", "option");
    for command in ["rm --", "rm {:raw}", "sh -c : _", "env python3 -c pass", "ssh h rm -- {}"] {
        assert_eq!(lines().fill(command, "-f").last().unwrap(), "-f");
    }
    assert_eq!(lines().fill("x {} ./{} -n{}", "-1.5"), ["-1.5", "./-1.5", "-n-1.5"]);
    assert_eq!(lines().fill("x {:url} {:sh}", "-f"), ["%2Df", "''-f"]);
}

#[test]
fn a_record_cannot_become_a_remote_command() {
    for command in ["ssh host ls {}", "/usr/bin/ssh host ls", "timeout 5 ssh host 'ls {/}'"] {
        for record in ["a;b", "a b", "$(a)", "a*", "~a"] {
            lines().assert_fails_alone(command, record, ":sh}");
        }
    }
    assert_eq!(lines().fill("ssh {} uptime", "me@é.example"), ["me@é.example", "uptime"]);
    assert_eq!(lines().fill("ssh h ls {:sh} {:raw}", "a;b"), ["h", "ls", "'a;b'", "a;b"]);
    for command in ["grep ssh", "sudo rsync -e ssh"] {
        assert_eq!(lines().fill(command, "a b").last().unwrap(), "a b");
    }
    lines().assert_refused(r#"ssh h "ls '{:sh}'""#, "its own quotes");
}

#[test]
fn a_field_cannot_break_a_line_or_change_a_host() {
    csv("v").assert_fails_alone("curl -H 'X: {v}'", "\"a\nY: b\"", "{v:raw}");
    assert_eq!(csv("v").fill("x {v} a={v:raw}", "\"a\nb\""), ["a\nb", "a=a\nb"]);
    csv("v").assert_fails_alone("curl https://{v}.example/", "other.test/", "host");
    csv("v").assert_fails_alone("curl https://example{v}", "@other.test", "host");
    assert_eq!(csv("v").fill("curl https://{v}/x", "a.example:81"), ["https://a.example:81/x"]);
}

#[test]
fn what_no_argument_can_hold_fails_alone() {
    lines().assert_fails_alone("x", "a\0b", "NUL");
    assert_eq!(lines().fill("x {:json} {:url}", "\0"), [r#""\u0000""#, "%00"]);
    let template = lines().template("x {:json}").unwrap();
    let record = crate::template::Numbered { number: 1, text: b"\xff" };
    assert!(template.fill(&[record]).unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn only_a_quoted_word_may_stand_in_a_script() {
    csv("v").assert_refused("sh -c 'echo {v}'", r#"sh -c '… "$1"' _ {v}"#);
    jsonl().assert_refused("python3 -c 'print({v:sh})'", "sys.argv[1]");
    lines().assert_refused("ssh h sh -c 'echo {:sh}'", "would run as code");
    lines().record_token("%").assert_refused("sh -c 'echo %'", "_ %");
    lines().assert_refused("{/} x", "cannot be the program");
    for script in [r#"echo "{:sh}""#, "echo `x {:sh}`", r"echo \{:sh}", "cat <<E\n{:sh}\nE"] {
        lines().assert_refused(&format!("sh -c '{script}'"), "its own quotes");
    }
    assert_eq!(lines().fill(r#"sh -c 'x "a" {:sh} > {#}'"#, "$b"), ["-c", r#"x "a" '$b' > 7"#]);
    assert_eq!(csv("v").fill("python3 -c 'f(\"{x}\")' {v}", "1"), ["-c", "f(\"{x}\")", "1"]);
}

#[test]
fn a_field_needs_a_format() {
    let plain = [
        "echo fetch {1}",
        "grep {1} file",
        "curl https://h/users/{id}",
        r#"curl -d '{"a":"{name}"}'"#,
        "python3 fetch.py --id={id} {#}",
        "sh -c 'curl $api/{id}'",
        "echo x{name:url}",
    ];
    for command in plain {
        lines().assert_refused(command, "--csv");
    }
    lines().stdin().assert_refused("curl http://h/{id}", "--jsonl");
    let commands_own = [
        "awk '{print}'",
        "jq '{id}'",
        "sed '/a/{d}'",
        "grep -E ' {2}'",
        "expr 'a{2}'",
        "git show HEAD@{1}",
        "gh api repos/{owner}/{repo}",
        "python3 -c 'print(f\"{x}\")'",
        "echo {1} {}",
    ];
    for command in commands_own {
        assert_eq!(lines().fill(command, "r").last().unwrap(), "r", "{command}");
    }
}

#[test]
fn a_quoted_word_stands_only_where_the_script_is_plain() {
    let scripts = [
        "# don't\necho '{v:sh}'",
        "echo # {v:sh}",
        "echo $(( {v:sh} ))",
        "echo $[{v:sh}]",
        "[[ 1 -eq {v:sh} ]]",
        "echo ${x:1:{v:sh}}",
        r"echo $'\' {v:sh}'",
        r#"echo "$(echo "{v:sh}")""#,
        "cat <<<{v:sh}",
    ];
    for script in scripts {
        let template = csv("v").template_of(["bash", "-c", script].map(String::from).into());
        let why = template.expect_err(script).to_string();
        assert!(why.contains("might not read") && why.contains("\"$1\""), "{why}");
    }
    for script in ["[ -f ${HOME}/{v:sh} ]", "a=$(ls -- {v:sh})", "X={v:sh} y", "x \"#\" > {v:sh}"] {
        assert!(csv("v").fill(&format!("sh -c '{script}'"), "-f")[1].contains("''-f"));
    }
}

#[test]
fn a_record_cannot_be_the_program_behind_another() {
    let commands = [
        "timeout -s KILL 5 {v}",
        "env A=1 nice -n 5 {v}",
        "sudo -u me",
        "ssh -p 22 h {v}",
        "ssh h 'cd x; {v:sh}'",
        "sh -c '{v:sh} x'",
        "sh -c 'if a; then A=1 timeout 5 {v:sh}; fi'",
    ];
    for command in commands {
        csv("v").assert_refused(command, "cannot be the program");
    }
    csv("v").assert_refused("awk -F , 'BEGIN{ print {v} }'", "ARGV[1]");
    let sound = ["timeout {v} x", "sudo -u {v} x", "env A={v} x", "ssh -- {v} x", "env {v:raw}"];
    for command in sound.into_iter().chain(["awk -v a={v} 1 {v}", "awk -f x {v}", "grep awk {v}"]) {
        assert!(csv("v").fill(command, "5").concat().contains('5'), "{command}");
    }
}

#[test]
fn an_empty_field_cannot_shift_what_follows() {
    for command in ["x http://h/u/{v}", "x http://h/{v:url}/a", "x {base}/{v}?a", "x http://{v}/a"]
    {
        csv("v,base").assert_fails_alone(command, ",http://h", "empty");
    }
    let filled = csv("v,dir").fill("x http://h/{v}.a?q=/{v} http://h/{v:raw} {dir}/{v}", ",d");
    assert_eq!(filled, ["http://h/.a?q=/", "http://h/", "d/"]);
    csv("v,w").assert_fails_alone("ssh h mv {v} {w}", ",a", "{v:sh}");
}

#[test]
fn a_field_cannot_lengthen_a_host() {
    for value in [".evil.test", ":81", "ing"] {
        csv("v").assert_fails_alone("x http://x.test{v}", value, "host");
    }
    csv("v").assert_fails_alone("x http://localhost{v}/", ".evil.test", "host");
    let filled = csv("v").fill("x http://web{v}/ http://a.b{v}.test http://x.test:{v}", "81");
    assert_eq!(filled, ["http://web81/", "http://a.b81.test", "http://x.test:81"]);
}

#[test]
fn a_value_cannot_step_through_a_path() {
    for command in ["x http://h/k/{v}", "x http://h/{v:url}/a", "x http://h/k/{}", "curl h/k/{v}?a"]
    {
        for value in [".", ".."] {
            csv("v").assert_fails_alone(command, value, "names something else");
        }
    }
    lines().assert_fails_alone("x http://h/files/{.}", "../../a.png", "names something else");
    assert_eq!(lines().fill("x http://h/{//}/{/}", "a..b"), ["http://h/%2E/a..b"]);
    assert_eq!(csv("v").fill("x http://h/{v}a?p=/{v}", ".."), ["http://h/%2E%2Ea?p=/%2E%2E"]);
}

#[test]
fn a_host_is_only_a_name_or_an_address() {
    for value in ["1%2Eother%2Etest", "a[1-3]", "[1-3]", "1。other。test"] {
        csv("v").assert_fails_alone("x http://web{v}/", value, "host");
        csv("v").assert_fails_alone("x http://{v}.x.test/", value, "host");
    }
    assert_eq!(csv("v").fill("x http://{v}/", "[::1]:80"), ["http://[::1]:80/"]);
}
