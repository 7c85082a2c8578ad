//! What the command line accepts, and what it says when it refuses.

use std::time::Duration;

use proptest::prelude::*;

use super::{conflicts, manual, number, rate, values};
use crate::exit::Exit;
use crate::settings::Task;
use crate::simulation::{fuzzed, task};
use crate::units::{Rate, Unit};

#[track_caller]
fn assert_refused(command_line: &str, parts: &[&str]) {
    let error = task(command_line).err().unwrap_or_else(|| panic!("{command_line} was accepted"));
    assert_eq!(Exit::of(&error), Exit::Usage);
    for part in parts {
        assert!(error.to_string().contains(part), "{command_line}: no {part:?} in: {error}");
    }
}

#[test]
fn rates_mean_what_they_say() {
    let counts: &[(&[&str], f64)] = &[
        (
            &[
                "100",
                "100/s",
                "100/sec",
                "100/S",
                "100lines/s",
                "100 / s",
                " 100 Lines/Second\r",
                "100rps",
            ],
            100.0,
        ),
        (&["10r/s"], 10.0),
        (&["0.5/s", ".5", "30/m", "30/M", "30/min", "1/2s", "1/2", "45/1m30s"], 0.5),
        (&["5/15s"], 1.0 / 3.0),
        (&["1/250ms", "1/0.25s", "1/.25s"], 4.0),
        (&["1000/h", "1000/hour"], 1000.0 / 3600.0),
        (&["2/day"], 2.0 / 86400.0),
        (&["1/week"], 1.0 / 604800.0),
        (&["10_000/s"], 1e4),
    ];
    let bytes: &[(&[&str], f64)] = &[
        (&["300B/s", "300 bytes/s"], 300.0),
        (&["500kB/s", "500KB/s"], 5e5),
        (&["1.5MB"], 1.5e6),
        (&["1 MB/s", "8Mbit/s", "8mbit", "8Mbps", "8000kbps", "1MBps"], 1e6),
        (&["2MiB/s"], 2097152.0),
        (&["10GB/h"], 1e10 / 3600.0),
        (&["100GB/s"], 1e11),
        (&["4bit/s"], 0.5),
    ];
    for (table, unit) in [(counts, Unit::Records), (bytes, Unit::Bytes)] {
        for (text, per_second) in
            table.iter().flat_map(|&(texts, value)| texts.iter().map(move |text| (text, value)))
        {
            let rate = rate::rate(text).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!((rate.unit, rate.per_second()), (unit, per_second), "{text}");
        }
    }
    assert_eq!(rate::limit("Unlimited").unwrap().0, None);
    assert!((rate::rate("33.333333333333336").unwrap().per_second() - 100.0 / 3.0).abs() < 1e-9);
}

#[test]
fn ambiguous_rates_are_refused_with_each_reading_ready_to_paste() {
    let table: [(&str, &[&str]); 8] = [
        ("1M", &["1MB/s", "1MiB/s", "1000000/s"]),
        ("10k/s", &["10kB/s", "10KiB/s", "10000/s"]),
        ("1mb/s", &["1MB/s", "1Mbit/s"]),
        ("8Mb/min", &["8MB/min", "8Mbit/min"]),
        ("1mbps", &["1MB/s", "1Mbit/s"]),
        ("1,5/s", &["1.5/s", "15/s"]),
        ("1,000/s", &["1.000/s", "1000/s"]),
        ("5s", &["1/5s", "5/s"]),
    ];
    for (text, readings) in table {
        assert_refused(text, readings);
        assert!(readings.iter().all(|reading| rate::rate(reading).is_ok()));
    }
}

#[test]
fn rates_out_of_range_name_the_range() {
    for text in [
        "0",
        "-1",
        "-0.5/s",
        "nan",
        "inf",
        "5/0s",
        "101GB/s",
        "1/8days",
        "0.0000000000000000001",
        &"9".repeat(60),
    ] {
        assert_refused(text, &["1/week", "100GB/s"]);
    }
    assert_refused("1e3", &["not a unit"]);
    assert_refused("5/month", &["30d"]);
}

#[test]
fn habits_from_other_tools_are_told_the_form_that_works_here() {
    assert_refused("-L 1m -p 'my file'", &["dripfeed 1MiB/s"]);
    assert_refused("5/s urls curl -s {}", &["after --"]);
    assert_refused("5/s --queue 9 --drop oldest", &["--drop=oldest"]);
    assert_refused("5 MB/s", &["one word: 5MB/s"]);
    assert_refused("100 / s", &["one word: 100/s"]);
    assert_refused("'5 per second'", &["after a slash"]);
    assert_refused("Cargo.toml 5/s", &["before any FILE"]);
    assert_refused("-q take api 5/s", &["before any option"]);
    assert_refused("5/s -P4 -- curl", &["-j N"]);
    assert_refused("--delay 2 -- curl", &["1/2s"]);
    assert_refused("-r 100/s app.log", &["dripfeed 100/s"]);
    assert_refused("-r5 app.log", &["the rate comes first"]);
    assert_refused("5/s -r -- curl", &["the rate comes first", "empty input"]);
    assert_refused("--speed 10 access.log", &["dripfeed 10x access.log"]);
    assert_refused("5/s --speed=2 access.log", &["dripfeed 10x access.log"]);
    assert_refused("5/s --colsep , -- curl {1}", &["--csv", "--delimiter"]);
    assert_refused("5/s --joblog log -- curl", &["--results", "--resume"]);
    for habit in ["5/s --colsep , -- curl", "5/s --joblog log -- curl"] {
        assert!(task(habit).is_err_and(|error| !error.to_string().contains("similar")), "{habit}");
    }
    for habit in ["10/s -L 1M", "10/s --rate 5"] {
        assert_refused(habit, &["the rate is the first word", "--quota"]);
    }
    assert_refused("-qlL100", &["the rate is the first word"]);
    assert_refused("--rate 5/s urls -- curl -L", &["the rate is the first word"]);
}

#[test]
fn durations_and_amounts() {
    for (text, millis) in [
        ("0", 0),
        ("2", 2000),
        (".5s", 500),
        ("0.001h", 3600),
        ("1M", 60_000),
        ("1h 30m", 5_400_000),
    ] {
        assert_eq!(number::duration(text).unwrap(), Duration::from_millis(millis), "{text}");
    }
    for text in ["", "s", "1 5s", "1s5", "-1", "1,5", "11years", "4000d"] {
        assert!(number::duration(text).is_err(), "{text}");
    }
    assert_eq!(rate::amount("64KiB").unwrap().value, 65536);
    for text in ["0", "0.5", "0.5B", "1k", "1Mb", "1e", "5/s", "8Mbps"] {
        assert!(rate::amount(text).is_err(), "{text}");
    }
    assert_refused("10/s --burst 1kB", &["--burst is a size"]);
}

#[test]
fn a_record_is_never_run() {
    let refused = [
        "{}",
        "./{}.sh",
        "sh -c 'echo {}'",
        "sh -c",
        "/bin/bash -euo pipefail -c 'x {}'",
        "zsh -lc {}",
        "env A=1 timeout 5 dash -c -- 'x {}'",
        "su root -c 'x {}'",
        "fish --command='x {}'",
        "python3.11 -u -c 'print({})'",
        "perl -e 1 -e 'print {}'",
        "node --eval {}",
    ];
    for command in refused {
        assert_refused(&format!("1/s -- {command}"), &["pass it as an argument"]);
    }
    assert_refused("1/s -- sh -c 'echo {}'", &[r#"sh -c '… "$1"' _ {}"#]);
    let accepted = [
        r#"-- sh -c 'echo "$1"' _ {}"#,
        r#"-- bash -euo pipefail -c 'echo "$0"'"#,
        "-- sh script.sh -c {}",
        "-- wc -c {}",
        "-- python3 -m tool -c {}",
        "-- perl -Mstrict script.pl {}",
        "-I % -- sh -c 'jq {} \"$1\"' _ %",
        "--stdin -- sh -c 'jq {}'",
    ];
    for command in accepted {
        assert!(task(&format!("1/s {command}")).is_ok(), "{command}");
    }
}

#[test]
fn no_message_shows_a_password() {
    for line in [
        "1/s --shared a --store redis://:hunter2@host:port",
        "1/s --shared a --store tcp://:hunter2@host",
        "take a 1/s redis://:hunter2@host",
        "take a redis://:hunter2@host",
    ] {
        assert!(!task(line).err().unwrap().to_string().contains("hunter2"), "{line}");
    }
}

#[test]
fn short_help_fits_one_screen_and_starts_with_examples() {
    let help = manual::short_help();
    assert!(help.starts_with("Examples:") && help.lines().count() < 24, "{help}");
    assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    assert_eq!(help.lines().filter(|line| line.trim_start().starts_with('-')).count(), 10);
    manual::command().debug_assert();
}

#[test]
fn long_help_gives_each_option_a_line_or_two() {
    for (words, most) in [("", 135), ("take", 22), ("status", 16), ("set", 22)] {
        let Ok(Task::Print(help)) = task(&format!("{words} --help")) else { panic!("{words}") };
        let help = String::from_utf8(help).unwrap();
        assert!(help.lines().count() <= most, "{help}");
        assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
    }
}

#[test]
fn each_heading_of_the_manual_names_a_real_option_and_reaches_the_page() {
    let mut command = manual::command();
    command.build();
    let mut names: Vec<_> = command.get_arguments().map(manual::name).collect();
    for action in command.get_subcommands() {
        names.push(action.to_string());
        names.extend(action.get_arguments().map(|it| format!("{action} {}", manual::name(it))));
    }
    for (heading, _) in manual::entries("OPTIONS") {
        assert!(names.iter().any(|name| name == heading), "{heading}");
    }

    let Ok(Task::Print(page)) = task("--generate man") else { panic!("no man page") };
    let page = String::from_utf8(page).unwrap().replace(r"\*(Aq", "'");
    let page = page.replace(r"\-", "-").replace(r"\&", "");
    let lines = include_str!("manual.txt").lines().skip_while(|line| !line.starts_with('#'));
    for line in lines.filter(|line| !line.starts_with("# ") && !line.starts_with("## ")) {
        assert!(page.contains(line), "{line}");
    }
}

#[test]
fn the_tables_of_conflicts_name_real_options() {
    let names: Vec<_> = manual::command().get_arguments().map(manual::name).collect();
    let conflicts =
        conflicts::CONFLICTS.iter().flat_map(|(all, other, _)| all.iter().chain([other]));
    let needs = conflicts::NEEDS.iter().flat_map(|(all, needed, _)| all.iter().chain(*needed));
    for rule in conflicts.chain(needs).filter(|name| name.starts_with('-')) {
        let option = rule.split([' ', '=']).next().unwrap();
        assert!(names.iter().any(|name| name == option), "{rule}");
    }
}

#[test]
fn workers_with_no_command_are_shown_one_that_they_accept() {
    let error = task("1/s --workers 2").err().unwrap().to_string();
    let example = error.split_once("as in ").unwrap().1;
    assert!(task(&format!("1/s --workers 2 {example}")).is_ok(), "{error}");
}

proptest! {
    #![proptest_config(fuzzed(5000))]

    #[test]
    fn whatever_is_typed_is_refused_or_sound(text in prop_oneof![
        r"[0-9]{0,42}([.,_][0-9]{0,24})? ?([kKmMgGtPé]i?)?(B|b|bit|bps|lines|x)?(/ ?[0-9.]{0,21}(ns|µs|ms|s|M|h|d|w|y){0,2})?(:[0-9]{1,3})?",
        r"(field|json|regex|host)?:?\PC{0,12}",
    ]) {
        if let Ok(rate) = rate::rate(&text) {
            prop_assert!(rate.is_sound() && (1.6e-6..=1e11).contains(&rate.per_second()));
        }
        prop_assert!(rate::quota(&text).ok().is_none_or(|quota| quota.is_sound()));
        prop_assert!(rate::amount(&text).ok().is_none_or(|amount| amount.value > 0));
        prop_assert!(number::duration(&text).ok().is_none_or(|span| span.as_secs() <= 3650 * 86400));
        prop_assert!(rate::stage(&text).ok().is_none_or(|(to, _)| to.rate().or(to.speed()).is_some_and(Rate::is_sound)));
        prop_assert!(values::key(&text).is_err() || text.contains(':') || text.eq_ignore_ascii_case("host"));
    }
}
