//! Records sent when their own timestamps say, and events of several lines.

use std::time::Duration;

use crate::support::*;

/// Two lines from each program, six seconds apart.
const LOGS: [[&str; 2]; 8] = [
    [
        r#"127.0.0.1 - - [02/Jan/2027:06:41:13 +0000] "GET /a HTTP/1.1" 404 153 "-" "curl/7.88.1""#,
        r#"127.0.0.1 - - [02/Jan/2027:06:41:19 +0000] "GET /b HTTP/1.1" 200 15 "-" "curl/7.88.1""#,
    ],
    ["2027/01/02 06:41:13 [notice] 7#7: start", "2027/01/02 06:41:19 [notice] 7#7: exit"],
    ["9:M 02 Jan 2027 06:41:13.685 * Ready", "9:M 02 Jan 2027 06:41:19.685 # Exiting"],
    ["2027-01-02 06:17:52 status unpacked a:amd64 1:2", "2027-01-02 06:17:58 status installed a"],
    ["2027-01-02 06:41:13,120 INFO start", "2027-01-02 06:41:19,120 ERROR oops"],
    [r#"{"i":0,"time":"2027-01-02T06:41:55.2Z"}"#, r#"{"i":1,"time":"2027-01-02T06:42:01.2Z"}"#],
    ["[    1.286650] eth0: link up", "[    7.286650] eth0: link down"],
    ["Dec 31 23:59:57 web cron[4]: a", "Jan  1 00:00:03 web cron[4]: b"],
];

#[test]
fn logs_replay_with_no_options_and_come_out_as_they_went_in() {
    side_by_side(LOGS, |[first, second]| {
        let log = format!("\u{feff}{first}\r\n\r\n{second}");
        let finished = Sandbox::new().with("log", &log).run("20x log").exits(0).prints(&log);
        assert!(finished.elapsed >= Duration::from_millis(300), "{first}");
        assert_eq!(finished.stderr, "");
    });
}

#[test]
fn a_stamp_that_cannot_be_read_sends_nothing_and_the_option_that_is_shown_works() {
    let cases = [
        ("01/02/2027 06:24:42 a\n01/02/2027 06:24:43 b\n", "--time-format '%d/%m/%Y %H:%M:%S'"),
        ("{\"level\":30,\"seen\":1798871082123}\n", "--time json:seen"),
        ("web GET 1798871082.5 /a\n", "--time field:3"),
        ("seen=1798871010 a\n", "--time 'regex:seen=([0-9.]+)'"),
        ("msg=audit(1798871010.123:4)\n", r#"--time "regex:audit\\(([0-9.]+)""#),
    ];
    for (log, option) in cases {
        let sandbox = Sandbox::new().with("log", log);
        sandbox.run("100x log").exits(1).says(option).prints("");
        sandbox.run(&format!("100x log {option}")).exits(0).prints(log);
    }
    let sandbox = Sandbox::new().with("log", numbers(5));
    sandbox.run("1x log -- touch ran").exits(1).says("found no timestamp").says("--time-format");
    assert!(!sandbox.path("ran").exists());
    sandbox.run("1x --time field:2 log").exits(1).says("--time points at nothing");
    sandbox.run("1x --time-format %T log").exits(1).says("does not fit");
}

#[test]
fn a_log_whose_lines_cannot_be_found_is_refused() {
    let sandbox =
        Sandbox::new().with("cr", "06:00:00 a\r06:00:01 b\r").with("wide", b"\xff\xfe0\0\n\0");
    sandbox.run("1x cr").exits(1).says("CR alone").prints("");
    sandbox.run("1x wide").exits(1).says("UTF-16").prints("");
}

#[test]
fn input_with_no_records_needs_no_stamp() {
    let sandbox = Sandbox::new().with("empty", "").with("blank", "\n\r\n");
    sandbox.run("1x empty").exits(0).prints("");
    sandbox.run("1x blank").exits(0).prints("\n\r\n");
}

#[test]
fn files_are_joined_as_cat_joins_them_and_each_keeps_its_pace() {
    let sandbox = Sandbox::new().with("a", "06:00:00.0 a\n06:00:04.0 b\n");
    let sandbox = sandbox.with("b", "06:00:00.0 c\n06:00:04.0 d");
    let finished =
        sandbox.run("20x a b").exits(0).prints(&(sandbox.read("a") + &sandbox.read("b")));
    assert!(finished.elapsed >= Duration::from_millis(400));
}

#[test]
fn each_file_has_its_own_style() {
    let sandbox = Sandbox::new().with("iso", "2027-01-02T06:00:00Z a\n").with("plain", "a\nb\n");
    let sandbox = sandbox.with("syslog", "Jan  2 06:00:00 b\nJan  2 06:00:06 c\n");
    assert!(sandbox.run("20x iso syslog").exits(0).elapsed >= Duration::from_millis(300));
    sandbox.run("1000/s --multiline iso plain -- printf '<%.1s>'").exits(0).prints("<2><a><b>");
}

#[test]
fn any_file_with_no_stamps_is_refused_once_those_before_it_are_sent() {
    let log = "06:00:00 a\n06:00:02 b\n";
    let sandbox = Sandbox::new().with("log", log).with("plain", "x\ny\n").with("blank", "\n");
    sandbox.run("20x log plain log").exits(1).says("such as `x`").prints(log);
    sandbox.run("20x plain log").exits(1).says("such as `x`").prints("");
    sandbox.run("20x log blank log").exits(0).prints(&format!("{log}\n{log}"));
}

#[test]
fn the_hour_that_local_clocks_skip_is_not_waited_for() {
    let length = |times: &[&str]| {
        let log: String = times.iter().map(|time| format!("2027-03-28 {time} a\n")).collect();
        let sandbox = Sandbox::new().with("log", log);
        let finished = sandbox.sh("TZ=CET-1CEST,M3.5.0,M10.5.0/3 dripfeed 1x --dry-run log");
        finished.exits(0).text().rsplit("  ").next().unwrap().trim().to_owned()
    };
    assert_eq!(length(&["01:59:59", "03:00:00", "01:59:58", "03:00:01"]), "2s");
    // These logs cannot be in local time.
    assert_eq!(length(&["01:59:59Z", "03:00:00Z"]), "1h 1s");
    assert_eq!(length(&["01:59:59", "02:30:00", "03:00:00"]), "1h 1s");
}

#[test]
fn a_command_runs_for_each_row_or_event_at_its_time() {
    let rows = "id,note,at\n1,\"two\nlines\",1798871082000\n\n2,b,1798871088000\n";
    let sandbox = Sandbox::new().with("rows", rows).with("log", "06:00:00 a\n\tb\n06:00:06 c\n");
    let by_row =
        sandbox.run("20x --csv --time field:at rows -- echo {id}").exits(0).prints("1\n2\n");
    let by_event = sandbox.run("20x --multiline log -- printf '<%s>'").exits(0);
    assert!(by_row.elapsed.min(by_event.elapsed) >= Duration::from_millis(300));
    by_event.prints("<06:00:00 a\n\tb><06:00:06 c>");
    sandbox.run("1x --csv --time field:when rows").exits(2).says("note");
}

#[test]
fn a_dry_run_waits_for_no_stamp() {
    let sandbox = Sandbox::new().with("log", "06:00:00 a\n09:00:00 b\n");
    assert_eq!(sandbox.run("1x --dry-run log -- echo").exits(0).text().lines().count(), 2);
}

#[test]
fn a_dry_run_with_no_command_tells_of_the_replay_and_sends_nothing() {
    let log = "{\"ts\":1798871000.5}\n{}\n{\"ts\":1798871010.5}\n{\"ts\":1798871050.5}\n";
    let sandbox = Sandbox::new().with("log", log).with("plain", "a\n");
    sandbox.run("2x --max-gap 15 --dry-run log").exits(0).prints(
        "stamp         `1798871000.5`, in the JSON member `ts`\n\
         records       3 of 4 have it\n\
         first         2027-01-02 06:23:20Z\n\
         last          2027-01-02 06:24:10Z\n\
         longest gap   40s, before 2027-01-02 06:24:10Z\n\
         replay takes  20s\n",
    );
    sandbox.run("2x --dry-run plain").exits(1).says("found no timestamp").prints("");
    sandbox.run("2/s --dry-run log").exits(2).says("needs a command");
}

#[test]
fn a_command_gets_the_new_stamp_and_a_failure_is_saved_with_the_old() {
    let sandbox = Sandbox::new().with("rows", "id,ts\na,1500000000\n").with("plain", "a\n");
    let finished = sandbox.run("9/s --restamp --csv rows -- echo {ts}").exits(0);
    let stamp = Duration::from_secs(finished.text().trim().parse().unwrap());
    assert!(std::time::UNIX_EPOCH.elapsed().unwrap() - stamp < Duration::from_secs(600));
    sandbox.run("9/s --restamp --csv rows --failed left -- false {ts}").exits(123);
    assert_eq!(sandbox.read("left"), sandbox.read("rows"));
    sandbox.run("9/s --restamp plain").exits(1).says("found no timestamp").prints("");
}

#[test]
fn a_stop_in_a_long_wait_explains_the_wait_and_keeps_what_was_not_sent() {
    let sandbox = Sandbox::new().with("log", "06:00:00 a\n07:00:00 b\n");
    let finished = sandbox.run("1x --for 1 --dropped rest log").exits(0).prints("06:00:00 a\n");
    finished.says("07:00:00").says("--max-gap");
    assert_eq!(sandbox.read("rest"), "07:00:00 b\n");
}

#[test]
fn a_stop_says_where_the_rest_of_a_file_starts() {
    let log: String = (0..100_000).map(|event| format!("event {event}\n\tat a\n")).collect();
    for options in ["", "--multiline"] {
        let sandbox = Sandbox::new().with("log", &log);
        let finished =
            sandbox.run(&format!("10/s --for 0.2 --dropped rest {options} log")).exits(0);
        let (_, command) = finished.stderr.split_once("tail -c +").expect(&finished.stderr);
        let byte: usize = command.trim_end().strip_suffix(" log").unwrap().parse().unwrap();
        assert!(format!("{}{}{}", finished.text(), sandbox.read("rest"), &log[byte - 1..]) == log);
    }
}

#[test]
fn shedding_keeps_the_traces_of_errors_and_leaves_no_orphans() {
    let frames = "\tat shop.Cart.add(Cart.java:41)\n".repeat(30);
    let event = |level| format!("web 2027-01-02 06:24:58 {level} a\njava.lang.Error: b\n{frames}");
    let (warning, error) = (event("WARN"), event("ERROR"));
    let sandbox = Sandbox::new().with("log", [&*warning, &warning, &error].concat().repeat(4));
    let finished = sandbox.run("1/h --drop --key field:1 --pass ERROR --multiline log");
    finished.exits(0).prints(&(warning + &error.repeat(4))).says("7 events");
}

#[test]
fn what_makes_no_sense_with_a_speed_or_without_one_is_a_usage_error() {
    let cases = [
        ("1x --burst 5", "--burst"),
        ("1x --spacing poisson", "--spacing"),
        ("1x --chunk 9", "--chunk"),
        ("1x --adaptive -- true", "--adaptive"),
        ("1x --ramp 50/s:1", "50x:1min"),
        ("1x --key field:1", "--quota"),
        ("1x --drop", "--total"),
        ("1x --drop -- true", "--queue N --drop"),
        ("1x --queue 5", "--drop"),
        ("0x", "0.000001x"),
        ("1x --time-format yyyy-MM-dd", "strptime"),
        ("5/s --ramp 50x:1", "from a speed"),
        ("5/s --time field:1", "1x"),
        ("5/s --time-format %T", "1x"),
        ("5/s --max-gap 1", "1x"),
        ("5/s --multiline -0", "groups lines"),
        ("5/s --multiline --csv", "--csv"),
        ("5/s --multiline --jsonl", "--jsonl"),
    ];
    let sandbox = Sandbox::new();
    for (arguments, reason) in cases {
        sandbox.run(arguments).exits(2).says(reason);
    }
}
