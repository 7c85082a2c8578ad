use std::time::{Duration, SystemTime};

use proptest::prelude::*;

use super::style::Style;
use super::written::Day;
use super::*;
use crate::record::Key;
use crate::record::records::{Framing, Records};
use crate::simulation::fuzzed;

/// Three lines in each style, stamped 0, 2 and 63 seconds after some start.
const SAMPLES: &[[&str; 3]] = &[
    ["2027-01-02T06:24:58Z a", "2027-01-02T06:25:00Z b", "2027-01-02T06:26:01Z c"],
    ["2027-01-02 23:59:58,250 INFO a", "2027-01-03 00:00:00,250 INFO b", "2027-01-03 00:01:01,250"],
    ["2027/01/02 06:24:58 [error] 7#7", "2027/01/02 06:25:00 [warn] 7#7", "2027/01/02 06:26:01 c"],
    ["2027-03-28T01:59:58+01:00 a", "2027-03-28T03:00:00+0200 b", "2027-03-28t01:01:01z c"],
    ["2027-03-28 01:59:58 CET a", "2027-03-28 03:00:00 CEST b", "2027-03-27 19:31:01 -05:30 c"],
    ["2027-01-02T06:24:58.5", "2027-01-02T06:25:00.500000000123", "2027-01-02T06:26:01.50"],
    ["2027-01-02T06:24:58 a", "2027-01-02T06:25 b", "2027-01-02T06:26:01 c"],
    ["2027-01-02 06:24:58,200,GET", "2027-01-02 06:25:00,404,GET", "2027-01-02 06:26:01,17"],
    [
        "\x1b[2m2027-01-02T06:24:58Z\x1b[0m a",
        "\x1b[2m2027-01-02T06:25:00Z\x1b[0m b",
        "\x1b[2m2027-01-02T06:26:01Z\x1b[0m c",
    ],
    [
        r#"{"level":"info","time":"2027-01-02T06:24:58.100Z"}"#,
        r#"{"file":"/b/2020-01-01T00:00:00.tar","time":"2027-01-02T06:25:00.100Z"}"#,
        r#"{"time":"2027-01-02T06:26:01.100Z","until":"2030-01-01T00:00:00Z"}"#,
    ],
    [
        r#"10.0.0.1 - - [31/Dec/2026:23:59:58 +0000] "GET /?at=2020-01-01T00:00:00 HTTP/1.1""#,
        r#"2001:db8::10:11:12 - jo [01/Jan/2027:01:00:00 +0100] "GET / HTTP/1.1" 200"#,
        r#"::1 - - [01/JAN/2027:00:01:01 +0000] "GET / HTTP/1.1" 200"#,
    ],
    [
        "812:C 02 Jan 2027 06:24:58.007 # a",
        "812:M 02 Jan 2027 06:25:00.007 * b",
        "812:M 02 Jan 2027 06:26:01.007 * c",
    ],
    ["Dec 31 23:59:58 web a[1]: a", "Jan  1 00:00:00 web a[1]: b", "jan 01 00:01:01 web c"],
    ["<13>Feb 28 23:59:58 a", "<13>Mar  1 00:00:00 b", "<13>Mar  1 00:01:01 c"],
    ["Feb 28 23:59:58 a", "Feb 29 00:00:00 b", "Feb 29 00:01:01 c"],
    ["Feb 29 23:59:58 a", "Mar  1 00:00:00 b", "Mar  1 00:01:01 c"],
    ["Tue Mar 07 09:12:58 2006", "Tue Mar  7 09:13:00 UTC 2006", "Tue Mar 07 09:14:01 XYZ 2006"],
    [
        "[Sun Dec 31 23:59:58.000001 2006] [core:notice]",
        "[Mon Jan 01 00:00:00.000001 2007] [core:notice]",
        "[Mon Jan 01 00:01:01.000001 2007] [core:notice]",
    ],
    ["Jan 02, 2027 11:59:58 AM a", "Jan 02, 2027 12:00:00 PM b", "January 2, 2027 12:01:01 pm"],
    ["I1231 23:59:58.000001 7 a.go:1]", "W0101 00:00:00.000001 7 b", "E0101 00:01:01.000001 7 c"],
    ["01-31 23:59:58.300  17  17 I a", "02-01 00:00:00.300  17  17 D b", "02-01 00:01:01.300 c"],
    ["31/01/2027 23:59:58 a", "01/02/2027 00:00:00 b", "01/02/2027 00:01:01 c"],
    ["01/31/2027 23:59:58 a", "02/01/2027 00:00:00 b", "02/01/2027 00:01:01 c"],
    ["01.02.2027 23:59:58 a", "02.02.2027 00:00:00 b", "02.02.2027 00:01:01 c"],
    ["1/31/27 11:59:58 PM a", "2/1/27 12:00:00 AM b", "2/1/27 12:01:01 AM c"],
    ["20270102T062458Z a", "20270102T072500.000+0100 b", "20270102T062601 c"],
    ["23:59:58.5 a", "00:00:00.5 b", "0:01:01.5 c"],
    ["00:11:22:aa:bb:cc 06:24:58", "aa:bb:cc:00:11:22 06:25:00", "fe80::10:11:12 06:26:01"],
    ["[    0.250000] a", "<6>[    2.250000] b", "[   63.250000][    T1] c"],
    [
        "Jun 03, 2026 11:59:58\u{202f}AM",
        "Jun 03, 2026 12:00:00\u{202f}PM",
        "Jun 03, 2026 12:01:01\u{202f}PM",
    ],
    ["2026-10-04 01:59:58 ACST a", "2026-10-04 03:00:00 ACDT b", "2026-10-04 03:01:01 ACDT c"],
    ["2026-03-08 01:59:58 -05 [7] a", "2026-03-08 03:00:00 -04 [7] b", "2026-03-08 03:01:01 -04"],
    [
        r#"{"h":{"ts":1},"ts":1790000000.5,"Last-Modified":"Mon, 05 Jan 2026 08:00:00 GMT"}"#,
        r#"{"ts":1790000002.5}"#,
        r#"{"msg":"\"ts\":1","ts": 1790000063.5}"#,
    ],
    [
        r#"{"log":"2026-05-01 12:00:05 up\n","time":"2026-05-01T10:00:05Z"}"#,
        r#"{"log":"2026-05-01 13:00:05 up\n","time":"2026-05-01T10:00:07Z"}"#,
        r#"{"log":"2026-05-01 14:00:05 up\n","time":"2026-05-01T10:01:08Z"}"#,
    ],
    [r#"msg="due 2030-01-01 00:00:00" ts=1798871098"#, "ts=1798871100 a=b", "a= ts=1798871161 b"],
    ["INFO [main] 06:24:58 a", "WARN  [pool 1] 06:25:00 b", " INFO [main] 06:26:01 c"],
    ["1798871098 a", "1798871100 b", "1798871161,c"],
    ["1798871098.123 a", "1798871100.123 b", "1798871161.123"],
    ["[1798871098123] a", "[1798871100123] b", "[1798871161123] c"],
    ["1798871098123456 a", "1798871100123456 b", "1798871161123456 c"],
    ["1798871098123456789 a", "1798871100123456789 b", "1798871161123456789 c"],
];

#[derive(PartialEq)]
enum Scope {
    Record,
    /// As if `--time` pointed at all of it.
    Field,
}

fn layout(lines: &[&str], format: Option<&str>, scope: Scope) -> anyhow::Result<StampLayout> {
    let hints = Hints {
        time: (scope == Scope::Field).then_some(Key::Field { index: 0, delimiter: None }),
        format: format.map(|format| TimeFormat::new(format).unwrap()),
        header: None,
    };
    let records: Vec<_> = lines.iter().map(|line| line.as_bytes()).collect();
    let mut survey = Survey::new(&hints, true);
    records.iter().for_each(|record| _ = survey.add(record));
    survey.settle(&records)
}

/// The formats that the refusal of `lines` offers.
fn advised_formats(lines: &[&str]) -> Vec<String> {
    let refusal = layout(lines, None, Scope::Record).unwrap_err().to_string();
    let formats = refusal.lines().filter_map(|line| line.strip_prefix("  --time-format '"));
    formats.map(|format| format.trim_end_matches('\'').to_owned()).collect()
}

/// The milliseconds from the first stamp to each one.
fn offsets(lines: &[&str], format: Option<&str>, scope: Scope) -> Vec<i64> {
    let Ok(mut layout) = layout(lines, format, scope) else { return Vec::new() };
    let mut calendar = Calendar::default();
    let stamps = lines.iter().filter_map(|line| calendar.stamp(layout.find(line.as_bytes())?));
    let stamps: Vec<i64> = stamps.map(|stamp| stamp.nanos).collect();
    stamps.iter().map(|nanos| (nanos - stamps[0]) / 1_000_000).collect()
}

#[test]
fn each_known_style_reads_the_same_however_the_file_was_saved() {
    for sample in SAMPLES {
        let saved = [
            sample.join("\n") + "\n",
            sample.join("\r\n") + "\r\n",
            format!("\u{feff}{}\n", sample.join("\n")),
            format!("\n{}\n\n", sample.join("\n\n")),
            sample.join("\n"),
        ];
        for file in saved {
            let records = Records::counted(file.as_bytes(), Framing::LINES).records();
            let lines: Vec<_> = records.map(|line| str::from_utf8(line.text()).unwrap()).collect();
            assert_eq!(offsets(&lines, None, Scope::Record), [0, 2000, 63_000], "{file:?}");
        }
    }
}

#[test]
fn what_only_looks_like_a_stamp_is_none() {
    let lines = [
        "1",
        "12345 items",
        "5551234567 is a telephone number",
        "1798871098-17 is an order",
        "order 1798871098",
        "/backups/2027-01-02T06:24:58.tar",
        "link aa:bb:10:11:12:cc is up",
        "scored 12:30",
        "25:00:00",
        "[12] a",
        "\tat a.B.c(B.java:12)",
    ];
    for line in lines {
        assert_eq!(layout(&[line], None, Scope::Record).ok(), None, "{line}");
    }
}

#[test]
fn a_time_in_a_message_is_no_stamp_where_stamps_lead() {
    let lines =
        ["2027-01-02 06:00:00 a", "Expired: since 2030-01-01 00:00:00", "2027-01-02 06:00:01 b"];
    assert_eq!(offsets(&lines, None, Scope::Record), [0, 1000]);
}

#[test]
fn a_time_in_another_place_is_no_stamp() {
    let lines = [
        "# Time: 2026-05-01T10:00:00.1Z",
        "SELECT 1 WHERE d < '2026-05-01 10:00:40';",
        "# Time: 2026-05-01T10:00:01.1Z",
    ];
    assert_eq!(offsets(&lines, None, Scope::Record), [0, 1000]);
    let mut lines = ["- 1117838570 node ok"; 200];
    lines[70] = "- 1117838570 node last boot Fri Jul 01 08:16:53 2005";
    let refusal = layout(&lines, None, Scope::Record).unwrap_err().to_string();
    assert!(refusal.ends_with("--time field:2"), "{refusal}");
}

#[test]
fn a_date_in_no_known_style_is_refused_with_formats_that_work() {
    const DAY: i64 = 86_400_000;
    let cases = [
        (["[10.30 10:00:00] a", "[10.31 10:00:01] b"], DAY + 1000),
        (["081109 203615 148 INFO x", "081109 203617 35 INFO y"], 2000),
        (["20171223-22:15:29:606|a", "20171224-22:15:29:607|b"], DAY + 1),
        (["- R02 2005-06-03-15.42.50.675872 a", "- R02 2005-06-03-15.42.51.675872 b"], 1000),
        (["date=2027-01-02 time=06:00:00 a=b", "date=2027-01-03 time=06:00:00 a=b"], DAY),
        (["20270102060000 a", "20270102060002 b"], 2000),
        (["2027年1月2日 06:00:00 a", "2027年1月3日 06:00:00 b"], DAY),
        (["2027-01-02 6.00.00 a", "2027-01-02 6.00.01 b"], 1000),
        (["06:00:00 30/01/2027 a", "06:00:00 31/01/2027 b"], DAY),
    ];
    for (lines, step) in cases {
        let formats = advised_formats(&lines);
        assert!(!formats.is_empty(), "{lines:?}");
        for format in formats {
            assert_eq!(offsets(&lines, Some(&format), Scope::Record), [0, step], "{format}");
        }
    }
}

#[test]
fn a_number_or_an_address_beside_a_time_of_day_is_no_date() {
    for line in ["1204 06:00:0N a", "1.5 06:00:0N a", "06:00:0N 10.1.20.4 a"] {
        let lines = ["0", "2"].map(|second| line.replace('N', second));
        assert_eq!(offsets(&[&lines[0], &lines[1]], None, Scope::Record), [0, 2000], "{line}");
    }
}

#[test]
fn a_banner_in_another_style_is_passed_over() {
    let lines = ["Log opened Tue Mar 07 09:12:30 2006", "09:12:31 a", "09:12:33 b"];
    assert_eq!(offsets(&lines, None, Scope::Record), [0, 2000]);
}

#[test]
fn days_that_do_not_exist_are_no_stamps() {
    let lines = [
        "2027-02-28 00:00:00",
        "2027-02-30 00:00:00",
        "0001-01-01 00:00:00",
        "9999-12-31 23:59:59",
        "2027-03-01 00:00:00",
    ];
    assert_eq!(offsets(&lines, None, Scope::Record), [0, 86_400_000]);
}

#[test]
fn a_straggler_from_before_midnight_or_new_year_is_a_step_back() {
    let times = ["23:59:59", "00:00:01", "23:59:58", "00:00:02", "13:00:00"];
    assert_eq!(offsets(&times, None, Scope::Record), [0, 2000, -1000, 3000, 46_801_000]);
    let dates = ["Dec 31 23:59:59", "Jan  1 00:00:01", "Dec 31 23:59:58", "Jan  1 00:00:02"];
    assert_eq!(offsets(&dates, None, Scope::Record), [0, 2000, -1000, 3000]);
}

#[test]
fn a_chosen_field_may_be_any_epoch_or_seconds() {
    assert_eq!(offsets(&["0.000", "2.5", "3600.0"], None, Scope::Field), [0, 2500, 3_600_000]);
    assert_eq!(offsets(&["893964617", "893964619"], None, Scope::Field), [0, 2000]);
    assert_eq!(offsets(&["200", "404"], None, Scope::Field), [0, 204_000]);
    assert_eq!(offsets(&["06:24", "06:25"], None, Scope::Field), [0; 0]);
    assert_eq!(offsets(&["0", "2"], Some("%s"), Scope::Field), [0, 2000]);
}

#[test]
fn a_date_that_reads_two_ways_comes_with_formats_that_read_it() {
    let examples = [
        ("01/02/2027 06:24:58", 2),
        ("1/2/2027 6:24:58 PM", 2),
        ("01-02-2027 06:24:58,123", 2),
        ("01/02/2027:06:24:58 +0100", 2),
        ("01/02/2027, 06:24", 2),
        ("11/06/09 20:10:40", 3),
        ("31/01/27 20:10:40", 2),
        ("1/2/27 6:24:10 PM", 3),
        ("1-5 06:00:00", 2),
        ("27/1/2 06:00:00", 2),
    ];
    for (example, readings) in examples {
        let formats = advised_formats(&[&format!("a {example} b")]);
        assert_eq!(formats.len(), readings, "{formats:?}");
        for format in formats {
            let found = TimeFormat::new(&format).unwrap().find(example.as_bytes(), usize::MAX);
            assert_eq!(found.map(|stamp| stamp.end), Some(example.len()), "{format} on {example}");
        }
    }
}

#[test]
fn a_given_format_is_found_anywhere_in_a_line() {
    let cases = [
        ("%d/%m/%Y %H:%M:%S", ["7 a 01/02/2027 23:59:59 b", "7 02/02/2027 00:00:01"], 2000),
        ("%Y%m%dT%H%M%S%.f", ["20270102T062458.5Z", "20270102T062459.75Z"], 1250),
        ("%y%m%d %H%M%S", ["081109 203615 148 INFO", "081109 203617 35 INFO"], 2000),
        ("[%b %d %Hh%M]", ["a[Dec 31 23h59]", "b[Jan 01 00h01]"], 120_000),
        ("%H.%M.%S", ["at 23.59.59", "at 00.00.01"], 2000),
        ("t=%s%.f", ["a t=5.25", "b t=7.5"], 2250),
        ("%F", ["2027-01-02 a", "2027-01-03 b"], 86_400_000),
    ];
    for (format, lines, step) in cases {
        assert_eq!(offsets(&lines, Some(format), Scope::Record), [0, step], "{format}");
    }
}

#[test]
fn a_format_that_cannot_work_is_refused_at_once() {
    for format in ["", "yyyy-MM-dd HH:mm:ss", "%Y", "%H:%M:%S.%L", "%T %Z", "%"] {
        assert!(TimeFormat::new(format).is_err(), "{format}");
    }
}

#[test]
fn a_stamp_is_shown_as_the_log_has_it() {
    let cases = [
        ("[02/Jan/2027:06:24:58 +0100]", "2027-01-02 06:24:58"),
        ("Jan  2 06:24:58", "01-02 06:24:58"),
        ("6:24:58.9 pm", "18:24:58"),
        ("[ 90061.500000]", "25:01:01"),
        ("1798871098123", "2027-01-02 06:24:58Z"),
    ];
    for (line, shown) in cases {
        let written = layout(&[line], None, Scope::Record).unwrap().find(line.as_bytes());
        assert_eq!(Calendar::default().stamp(written.unwrap()).unwrap().shown.to_string(), shown);
    }
}

#[test]
fn a_new_stamp_is_written_as_the_old_one_was() {
    let cases = [
        ("2020-11-12T13:14:15,678+02:00", None, "2027-01-02T08:04:05,120+02:00"),
        ("2020-11-12 13:14:15 a", None, "2027-01-02 07:04:05 a"),
        ("Nov 12 13:14:15", None, "Jan  2 07:04:05"),
        ("Thu Nov 12 13:14:15 UTC 2020", None, "Sat Jan  2 06:04:05 UTC 2027"),
        ("Thu, 12 Nov 2020 13:14:15 GMT", None, "Sat, 02 Jan 2027 06:04:05 GMT"),
        ("Nov 12, 2020 1:14:15 PM", None, "Jan 02, 2027 7:04:05 AM"),
        ("<6>[  812.500000] a", None, "<6>[    3.000000] a"),
        ("1605186855678 a", None, "1798869845120 a"),
        ("201112 131415.67 a", Some("%y%m%d %H%M%S%.f"), "270102 070405.12 a"),
    ];
    for (old, format, new) in cases {
        let zone = jiff::tz::Offset::from_seconds(3600).unwrap().to_time_zone();
        let (restamper, mut out) = (Restamper::new(zone, false), Vec::new());
        restamper.add_layout(&layout(&[old], format, Scope::Record).unwrap());
        let wall = SystemTime::UNIX_EPOCH + Duration::from_millis(1_798_869_845_120);
        restamper.set_time(Duration::from_secs(3), wall);
        restamper.append(Records::counted(old.as_bytes(), Framing::LINES), &mut out);
        assert_eq!(String::from_utf8(out).unwrap(), new);
    }
}

/// A sample line with a few bytes changed, added or cut.
fn damaged_line() -> impl Strategy<Value = Vec<u8>> {
    let byte =
        prop_oneof![4 => prop::sample::select(&b"0123456789:-/.,+ TZ[]m"[..]), 1 => any::<u8>()];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..4u8, byte), 0..5);
    (prop::sample::select(SAMPLES.as_flattened()), edits).prop_map(|(line, edits)| {
        let mut line = line.as_bytes().to_vec();
        for (place, kind, byte) in edits {
            let at = place.index(line.len() + 1);
            match kind {
                0 if at < line.len() => line[at] = byte,
                1 if at < line.len() => drop(line.remove(at)),
                2 => line.truncate(at),
                _ => line.insert(at, byte),
            }
        }
        line
    })
}

proptest! {
    #![proptest_config(fuzzed(5000))]

    #[test]
    fn damaged_stamps_are_refused_or_sound(lines in prop::collection::vec(damaged_line(), 1..6)) {
        let formats = ["%s%.f", "%F %T%.f%z", "%b %e %T"].map(|f| Style::Format(TimeFormat::new(f).unwrap()));
        for style in Style::known().chain(formats).chain([Style::ChosenEpoch]) {
            let mut calendar = Calendar::default();
            for line in &lines {
                let Some(written) = style.find(line, usize::MAX) else { continue };
                prop_assert!(written.start < written.end && written.end <= line.len());
                prop_assert!(calendar.stamp(written).is_none_or(|stamp| stamp.shown.to_string().len() >= 8));
            }
        }
        let mut survey = Survey::new(&Hints::default(), true);
        lines.iter().for_each(|line| _ = survey.add(line));
        let records: Vec<_> = lines.iter().map(Vec::as_slice).collect();
        if let Ok(mut layout) = survey.settle(&records) {
            prop_assert!(lines.iter().any(|line| layout.find(line).is_some()));
        }
    }

    #[test]
    fn restamping_changes_only_the_stamp_and_the_result_replays_again(
        sample in prop::sample::select(SAMPLES),
        // Dates whose numbers can be in only one order.
        (year, month, day) in (2032..2068, 1..=12, 13..=27),
        (second, nanosecond) in (0..86_400u64, 0..1_000_000_000u32),
        ending in prop::sample::select(&["\n", "\r\n", ""][..]),
    ) {
        let midnight: jiff::Timestamp = format!("{year}-{month:02}-{day}T00:00:00Z").parse().unwrap();
        let start = SystemTime::try_from(midnight).unwrap() + Duration::new(second, nanosecond);
        let mut old_layout = layout(&sample, None, Scope::Record).unwrap();
        let restamper = Restamper::new(jiff::tz::TimeZone::UTC, false);
        restamper.add_layout(&old_layout);
        let mut lines = Vec::new();
        // Whole minutes, since a stamp may have no seconds.
        for (line, since) in sample.iter().zip([0, 60, 180].map(Duration::from_secs)) {
            let mut out = Vec::new();
            restamper.set_time(since, start + since);
            restamper.append(Records::counted(format!("{line}{ending}").as_bytes(), Framing::LINES), &mut out);
            let out = String::from_utf8(out).unwrap();
            let new_line = out.strip_suffix(ending).unwrap();
            let (old, new) = (old_layout.find(line.as_bytes()).unwrap(), old_layout.find(new_line.as_bytes()).expect(new_line));
            prop_assert_eq!((&line[..old.start], &line[old.end..]), (&new_line[..new.start], &new_line[new.end..]));
            prop_assert_eq!((old.offset, old.is_whole_second), (new.offset, new.is_whole_second));
            if matches!(new.day, Day::Dated(_)) || old_layout.style == Style::Epoch {
                let stamp = SystemTime::UNIX_EPOCH + Duration::from_nanos(Calendar::default().stamp(new).unwrap().nanos as u64);
                let age = (start + since).duration_since(stamp).expect(new_line);
                let unit = if new.is_whole_second { 60_000 } else { 100 };
                prop_assert!(age.as_millis() < unit, "{}", new_line);
            }
            lines.push(new_line.to_owned());
        }
        let again = offsets(&Vec::from_iter(lines.iter().map(String::as_str)), None, Scope::Record);
        prop_assert_eq!(again.len(), 3, "{:?}", lines);
        // The lines of a sample may differ in precision.
        let slack = if sample[1].contains("06:25 b") { 60_000 } else { 1000 };
        prop_assert!(again.iter().zip([0, 60_000, 180_000]).all(|(at, due)| (at - due).abs() < slack), "{:?}", lines);
    }

    #[test]
    fn any_moment_that_jiff_writes_is_read_back(
        second in 0..4_000_000_000i64,
        nanosecond in 0..1_000_000_000i32,
        half_hours in -24..=28i32,
        format in prop::sample::select(&[
            "%FT%T%.f%:z", "x %F %T,%9f %z y", "[%d/%b/%Y:%T%.f %z]", "%a, %-d %B %Y %T%.f %z",
            "%a %b %e %T%.f %z %Y", "%b %d, %Y %-I:%M:%S%.f %p %:z", "%d.%m.%Y %T%.f%z",
        ][..]),
    ) {
        let moment = jiff::Timestamp::new(second, nanosecond).unwrap();
        let zone = jiff::tz::Offset::from_seconds(half_hours * 1800).unwrap().to_time_zone();
        let line = moment.to_zoned_datetime(zone).strftime(format).to_string();
        let written = layout(&[&line], None, Scope::Record).ok().and_then(|mut layout| layout.find(line.as_bytes()));
        let stamp = written.and_then(|written| Calendar::default().stamp(written));
        prop_assert_eq!(stamp.map(|stamp| i128::from(stamp.nanos)), Some(moment.as_nanosecond()), "{}", line);
    }
}
