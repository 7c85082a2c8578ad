use super::*;
use crate::simulation::traces::TRACES;

/// The events in `log`, whose lines arrive in batches of `at_once`.
fn events(log: &str, start: EventStart, at_once: usize) -> Vec<String> {
    let mut starts = EventStarts::new(start);
    let mut events: Vec<String> = Vec::new();
    for batch in log.lines().collect::<Vec<_>>().chunks(at_once) {
        starts.survey(batch.iter().map(|line| line.as_bytes()));
        for line in batch {
            match (starts.is_start(line.as_bytes()), events.last_mut()) {
                (false, Some(event)) => event.extend([line, "\n"]),
                _ => events.push(format!("{line}\n")),
            }
        }
    }
    events
}

#[track_caller]
fn assert_kept_whole(expected: &[impl AsRef<str>]) {
    let expected: Vec<&str> = expected.iter().map(AsRef::as_ref).collect();
    for at_once in [1, 1000] {
        assert_eq!(events(&expected.concat(), EventStart::Stamp(None), at_once), expected);
    }
}

#[test]
fn traces_stay_whole_wherever_the_stamp_is_and_without_one() {
    let heads = [
        "2027-01-02 06:24:58,120 ERROR failed",
        "ERROR [main] 2027-01-02 06:24:58 failed",
        "Jan 02, 2027 6:24:58 AM shop.Cart add\nSEVERE: failed",
        "E0102 06:24:58.000001 7 cart.go:4] failed",
        "[    1.250000] failed",
        "ERROR:root:failed",
    ];
    for head in heads {
        let log: Vec<_> = TRACES.iter().chain(&TRACES).map(|t| format!("{head}\n{t}")).collect();
        assert_kept_whole(&log);
    }
}

#[test]
fn traces_stay_whole_behind_what_a_container_runtime_puts_on_each_line() {
    for prefix in ["2026-05-01T10:00:00.1Z stdout F ", "web-1  | "] {
        for head in ["2027-01-02 06:24:58,120 ERROR failed", "ERROR:root:failed"] {
            let wrap = |trace| -> String {
                format!("{head}\n{trace}").lines().map(|line| format!("{prefix}{line}\n")).collect()
            };
            assert_kept_whole(&TRACES.map(wrap));
        }
    }
}

#[test]
fn dates_in_statements_are_no_stamps() {
    let insert = "INSERT INTO t VALUES (1, '2026-05-01 10:00:00');\n";
    assert_kept_whole(&[insert, insert, "DELETE FROM t;\n", "DELETE FROM u;\n"]);
}

#[test]
fn a_closing_bracket_at_the_margin_ends_the_event_before_it() {
    let sql = "INSERT INTO t VALUES(\n  1,'x'\n);\n";
    assert_kept_whole(&[sql, sql, "{\n  \"a\": 1\n}\n", "[\n  2\n]\n", "done\n"]);
}

#[test]
fn a_crash_in_a_log_with_no_stamps_is_an_event() {
    assert_kept_whole(&[
        "starting\n",
        "panic: runtime error: invalid memory address\n\tpanic: again\n\
         [signal SIGSEGV: segmentation violation code=0x1]\n\n\
         goroutine 6 [running]:\nmain.main()\n\t/shop/main.go:6 +0x85\n",
        "restarted (attempt 2)\n",
        "Exception in thread \"main\" java.lang.Error: two\nlines\n\tat Shop.main(Shop.java:2)\n",
        "TypeError: logged with no trace\n",
        "restarted\n",
    ]);
}

#[test]
fn a_cause_whose_frames_are_all_left_out_ends_its_trace() {
    assert_kept_whole(&[
        "Exception in thread \"main\" java.lang.X: y\n\tat a\nCaused by: z\n\t... 3 more\n",
        "ERROR failed\njava.lang.IllegalStateException: q\n\tat b\n",
        "end\n",
    ]);
}

#[test]
fn events_stay_apart_when_the_style_of_stamp_changes() {
    let iso = ["2027-01-02T06:00:00Z a\nmore\n"; 200];
    assert_kept_whole(&[iso, ["Jan  2 06:00:00 b\nmore\n"; 200], iso].concat());
    let log = iso.concat() + &"::1 - - [02/Jan/2027:06:00:00 +0000] c\n".repeat(200);
    assert_eq!(events(&log, EventStart::Stamp(None), 1000).len(), 391);
}

#[test]
fn in_a_stamped_log_any_line_without_a_stamp_goes_on() {
    assert_kept_whole(&["06:24:58 query\nSELECT 1\nFROM t\n", "06:24:59 done\n"]);
}

#[test]
fn a_time_that_is_only_mentioned_does_not_make_a_log_stamped() {
    assert_kept_whole(&["started at 06:24:58\n", "a\n", "b\n  more\n", "c\n"]);
    let mut log = vec!["a\n"; 20];
    (log[7], log[12]) = ("due 2027-01-02 06:24:58\n", "due 2027-01-03 06:24:58\n");
    assert_kept_whole(&log);
}

#[test]
fn a_log_that_is_joined_inside_a_trace_still_goes_by_its_stamps() {
    assert_kept_whole(&["\tat a.B.c(B.java:1)\n\t... 2 more\n", "06:24:58 a\nb\n", "06:24:59 c\n"]);
}

#[test]
fn a_pattern_or_a_format_says_what_starts_an_event() {
    let pattern = EventStart::Matching(Box::new(Pattern::new("^BEGIN").unwrap()));
    assert_eq!(
        events("a\nBEGIN\nb\n BEGIN\nBEGIN", pattern, 9),
        ["a\n", "BEGIN\nb\n BEGIN\n", "BEGIN\n"]
    );
    let format = EventStart::Stamp(Some(TimeFormat::new("%H%M%S").unwrap()));
    assert_eq!(events("062458 a\nb\n062459 c", format, 9), ["062458 a\nb\n", "062459 c\n"]);
}
