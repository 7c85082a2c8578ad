//! Records that go when their own stamps say.

use std::iter::repeat_n;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;

use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;
use crate::units::Time;

/// A log with a line at each of these milliseconds.
fn log(stamps: impl IntoIterator<Item = u64>) -> String {
    let line = |at: u64| format!("{}.{:03} x\n", 1_800_000_000 + at / 1000, at % 1000);
    stamps.into_iter().map(line).collect()
}

/// A log whose stamps have no fractions.
fn coarse_log(seconds: impl IntoIterator<Item = u64>) -> String {
    seconds.into_iter().map(|second| format!("{} x\n", 1_800_000_000 + second)).collect()
}

#[track_caller]
fn times(options: &str, log: String) -> Vec<u64> {
    let run = Simulation::new(options).input(0, log.clone()).run();
    assert!(run.output() == log, "the output is not the input: {}", run.stderr.text());
    run.times()
}

#[test]
fn each_record_goes_at_its_stamp_and_long_waits_are_shortened() {
    assert_eq!(times("2x --max-gap 2", log([0, 2000, 2000, 3_600_000])), [0, 1000, 1000, 3000]);
    assert_eq!(times("0.5x", log([7000, 7001, 9000])), [0, 2, 4000]);
    assert_eq!(times("1x --max-gap 20ms", log([0, 1000, 1005, 2000, 3000])), [0, 20, 25, 45, 65]);
    assert_eq!(times("1x --max-gap 0", log([0, 1000, 9000])), [0, 0, 0]);
}

#[test]
fn a_shortened_wait_is_as_long_however_often_the_loop_wakes_in_it() {
    let run = Simulation::new("1x --max-gap 3 --stats s").input(0, log([0, 60_000, 120_000]));
    assert_eq!(run.run().times(), [0, 3000, 6000]);
}

#[test]
fn a_million_lines_show_no_drift_and_wake_the_loop_once_a_millisecond() {
    let run = Simulation::new("21x").input(0, log((0..1_000_000).map(|line| line * 7)));
    let run = run.late(jitter(1, Duration::from_micros(900))).run();
    let mut sent = 0;
    for (at, lines) in run.events() {
        let due = |line: u64| Time(line * 1_000_000 / 3);
        assert!(at - due(sent) < millis(2), "line {sent} went at {at:?}");
        sent += lines;
        assert!(at >= due(sent - 1), "line {sent} went early, at {at:?}");
    }
    assert_eq!(sent, 1_000_000);
    assert!(run.events().len() <= 333_335);
}

#[test]
fn a_fast_replay_goes_in_slices() {
    let run = Simulation::new("100x").input(0, log(0..100_000)).run();
    assert!(run.events().len() <= 1002, "{} writes", run.events().len());
    assert_eq!(run.times().last(), Some(&1000));
}

#[test]
fn records_that_share_a_second_are_spread_over_it() {
    let expected: Vec<u64> = (0..300).map(|line| line * 1000 / 300).chain([1000, 1500]).collect();
    assert_eq!(times("1x", coarse_log(repeat_n(0, 300).chain([1, 1]))), expected);
    assert_eq!(times("2x", coarse_log([0, 5, 5, 4, 5, 5])), [0, 2500, 2625, 2625, 2750, 2875]);
}

#[test]
fn a_second_is_spread_evenly_though_it_takes_many_reads() {
    let times = times("1x", coarse_log(repeat_n(0, 100_000).chain([1])));
    assert_eq!([times[25_000], times[75_000], times[100_000]], [250, 750, 1000]);
}

#[test]
fn memory_is_bounded_however_many_share_a_stamp() {
    let input = coarse_log(repeat_n(0, 1_000_000).chain([1]));
    let mut run = Simulation::new("1x").input(0, input);
    for at in (0..=1000).step_by(10) {
        run = run.until(ms(at));
        let read = run.world().consumed.len() as u64 / coarse_log([0]).len() as u64;
        assert!(read - run.passed() < 270_000, "{read} were read by {at} ms");
    }
    let run = run.run();
    assert_eq!((run.passed(), run.times().last()), (1_000_001, Some(&1000)));
}

#[test]
fn a_record_with_no_stamp_goes_with_the_one_before() {
    let input = format!("title\n{}\tat a\n\n{}end", log([0, 500]), log([900]));
    assert_eq!(times("1x", input), [0, 0, 500, 500, 500, 900, 900]);
}

#[test]
fn records_out_of_order_go_at_once_and_move_no_clock() {
    const DAY: u64 = 86_400_000;
    let after_a_day = |stamps: &[i64]| log(stamps.iter().map(|&at| DAY.strict_add_signed(at)));
    let table: [(&[i64], &[u64]); 4] = [
        (&[0, 2000, 1000, 3000], &[0, 2000, 2000, 3000]),
        (&[0, 1000, -600_000, 2000], &[0, 1000, 1000, 2000]),
        (&[0, 1000, -600_000, -590_000, -580_000, 2000], &[0, 1000, 1000, 1000, 1000, 2000]),
        (&[0, 1000, 9_000_000, 2000, 3000], &[0, 1000, 1000, 2000, 3000]),
    ];
    for (stamps, expected) in table {
        assert_eq!(times("1x", after_a_day(stamps)), expected, "{stamps:?}");
    }
}

#[test]
fn two_logs_joined_end_to_end_both_keep_their_pace() {
    let joined = log([100_000, 101_000, 103_000, 0, 500, 2000]);
    assert_eq!(times("1x", joined), [0, 1000, 3000, 3000, 3500, 5000]);
    let sparse = log([0, 300_000, 600_000]).repeat(2);
    assert_eq!(times("100x", sparse), [0, 3000, 6000, 6000, 9000, 12_000]);
    let coarse = coarse_log([100, 101, 101, 0, 0, 1]);
    assert_eq!(times("1x", coarse), [0, 1000, 1500, 1500, 2000, 2500]);
}

#[test]
fn midnight_and_new_year_are_steps_forward() {
    assert_eq!(times("1x", "23:59:59 a\n00:00:01 b\n".into()), [0, 2000]);
    assert_eq!(times("1x", "Dec 31 23:59:59 a\nJan  1 00:00:01 b\n".into()), [0, 2000]);
}

#[test]
fn with_no_date_or_year_only_a_long_step_back_is_midnight_or_new_year() {
    assert_eq!(times("3600x", "21:00:00\n08:00:00\n09:00:00\n".into()), [0, 11_000, 12_000]);
    assert_eq!(times("3600x", "17:00:00\n08:00:00\n09:00:00\n".into()), [0, 0, 1000]);
    let days =
        |days: [&str; 3]| times("86400x", days.map(|day| format!("{day} 00:00:00\n")).concat());
    assert_eq!(days(["Dec  1", "Feb  1", "Feb  2"]), [0, 62_000, 63_000]);
    assert_eq!(days(["Nov  1", "Jun  1", "Jun  2"]), [0, 0, 1000]);
}

/// A line for each second, whose stamp starts with `date`.
fn dated_log(date: &str, seconds: u64) -> String {
    (0..seconds).map(|at| format!("{date}06:{:02}:{:02}.0 x\n", at / 60, at % 60)).collect()
}

#[test]
fn a_log_keeps_its_pace_when_its_style_changes() {
    for (first, second) in [(20, 30), (30, 20), (1500, 1500)] {
        let iso = dated_log("2027-01-02T", first);
        let log = format!("{iso}{}{iso}", dated_log("Jan  2 ", second));
        let (third, end) = (first + second - 2, 2 * first + second - 2);
        let seconds = (0..first).chain(first - 1..=third).chain(third..end);
        assert!(times("1x", log).into_iter().map(|at| at / 1000).eq(seconds), "{first}, {second}");
    }
}

#[test]
fn a_banner_that_comes_alone_does_not_fix_the_style() {
    let run = Simulation::new("1x").input(0, "Server built Jan  2 05:00:00 2027\n");
    let times = run.input(300, dated_log("2027-01-02T", 9)).run().times();
    assert_eq!(times[9] - times[1], 8000);
}

#[test]
fn a_few_times_in_a_message_do_not_change_the_style() {
    let input = format!("{}09:00:00 a\n10:00:00 b\n{}", log([0]), log([1000, 2000, 3000]));
    assert_eq!(times("1x", input), [0, 0, 0, 1000, 2000, 3000]);
}

#[test]
fn a_number_that_time_points_at_is_seconds() {
    let json = "{\"t\":0.5}\n{\"t\":3}\n{\"t\":6.5}\n";
    assert_eq!(times("10x --time json:t", json.into()), [0, 250, 600]);
    assert_eq!(times("10x --time field:1", "0 a\n2.5 a\n6 a\n9 a\n".into()), [0, 250, 600, 900]);
    let clock = "06:00:00 a\n3 more\n06:00:02 b\n";
    assert_eq!(times("1x --time field:1", clock.into()), [0, 0, 2000]);
}

#[test]
fn live_input_with_no_stamp_gets_a_notice_and_then_an_error() {
    let run = Simulation::new("10x").input(0, "{\"seen\":1798871080}\n").input(60_000, "{}\n");
    let run = run.until(ms(1000));
    assert!(run.stderr.text().contains("--time json:seen"), "{}", run.stderr.text());
    assert_eq!(run.run().now(), ms(3000));
    let trickle = (0..45).fold(Simulation::new("10x"), |run, line| run.input(line * 100, "hi\n"));
    assert_eq!(trickle.run().now(), ms(3000));
    let inside_a_trace = Simulation::new("1x").input(0, "\tat a\n").input(60_000, log([0]));
    assert_eq!(inside_a_trace.run().passed(), 2);
}

#[test]
fn a_date_in_a_banner_gives_way_to_the_stamps_that_follow_a_pause() {
    let banner = Simulation::new("1x").input(0, "built 2019-05-05 10:00:00\n");
    let run = banner.input(300, dated_log("2027-01-02 ", 5)).run();
    let times = run.times();
    assert!(times[1] < 2000 && times[5] - times[1] == 4000, "{times:?}");
}

#[test]
fn a_repeated_log_keeps_its_rate_however_short_it_is() {
    let table = [
        (log([0, 500, 1000]), vec![0, 500, 1000, 1500, 2000, 2500, 3000]),
        (log([0]), vec![0, 1000, 2000, 3000]),
        (coarse_log([0, 0]), vec![0, 500, 1000, 1500, 2000, 2500, 3000]),
        ("23:59:59.5 a\n00:00:00.5 b".into(), vec![0, 1000, 2000, 3000]),
    ];
    for (input, expected) in table {
        let run = Simulation::new("1x --repeat --for 3.1").input(0, input.clone()).run();
        assert_eq!(run.times(), expected, "{input}");
    }
}

#[test]
fn a_ramp_changes_the_speed() {
    // By t seconds, t + t² of the log have gone by; after 2 s the speed holds at 5x.
    let times = times("1x --ramp 5x:2", log([0, 2000, 6000, 11_000]));
    assert_eq!(times, [0, 1000, 2000, 3000]);
}

#[test]
fn a_stalled_reader_shifts_the_schedule() {
    let mut stall = once(ms(1000), 5 * SECOND);
    let run = Simulation::new("1x").input(0, log((0..400).map(|line| line * 10)));
    let run = run.reader(move |now, _| stall(now)).run();
    // What lay in the pipe, a quarter of a second's worth, comes on top of the usual hundred.
    assert!(busiest(&run.reads(), SECOND) <= 130, "{}", busiest(&run.reads(), SECOND));
    assert_near(*run.times().last().unwrap() as f64, 8750.0, 0.01);
}

#[test]
fn a_late_producer_or_a_held_up_process_earns_no_flood() {
    let run = Simulation::new("1x").input(0, log(0..1000));
    let run = run.input(5000, log((10..40).map(|line| line * 100))).run();
    assert_eq!(run.times()[1000..1003], [5000, 5100, 5200]);

    let run = Simulation::new("1x").input(0, log((0..300).map(|line| line * 10)));
    let run = run.late(once(ms(1000), SECOND)).run();
    assert!(busiest(&run.events(), SECOND) <= 103);
}

#[test]
fn a_live_log_is_not_held_back_for_long() {
    let lines = (0..50).map(|line| (line * 200, coarse_log([line / 5])));
    let run = lines.fold(Simulation::new("1x"), |run, (at, line)| run.input(at, line)).run();
    for (line, at) in run.times().into_iter().enumerate() {
        assert!(at - line as u64 * 200 <= 50, "line {line} went at {at}");
    }
}

#[test]
fn a_total_or_a_quota_caps_the_bursts() {
    let burst = || log([0, 0, 0, 0, 1000]);
    assert_eq!(times("1x --total 10/s", burst()), [0, 100, 200, 300, 1300]);
    assert_eq!(times("1x --quota 3/s", burst())[..4], [0, 0, 0, 1010]);
    let shed = Simulation::new("1x --total 2/s --drop").input(0, burst()).run();
    assert_eq!(shed.times(), [0, 0, 1000]);

    let run = Simulation::new("100x --total 20000/s").input(0, log(0..100_000));
    let run = run.late(jitter(2, Duration::from_micros(500))).run();
    assert_near(run.now().seconds(), 5.0, 0.01);
}

#[test]
fn jobs_start_at_their_stamps_and_a_wait_for_a_slot_shifts_the_rest() {
    let starts = |options| {
        let run = Simulation::new(options).input(0, log([0, 100, 200, 2000]).replace('\n', "\n\n"));
        run.command(|_| Behaviour::new(millis(500), true)).run().times()
    };
    assert_eq!(starts("1x -j4 -- job"), [0, 100, 200, 2000]);
    assert_eq!(starts("1x -- job"), [0, 500, 1000, 2800]);
}

#[test]
fn rows_and_events_go_whole_at_their_stamps() {
    let rows = "note,at,status\n\"a\nb\",2027-01-02 06:00:00,404\nc,2027-01-02 06:00:02,200\n";
    assert_eq!(times("1x --csv", rows.into()), [0, 0, 0, 2000]);
    let events = "a 06:00:00.0\n\tuntil 09:00:00.0\nb 06:00:02.0\n\tat c\n";
    assert_eq!(times("1x --multiline", events.into()), [0, 0, 2000, 2000]);
}

#[test]
fn a_stamp_with_blanks_is_found_from_its_first_field() {
    let input = "01:00:00 2027-01-02 06:00:00 a\n01:00:00 2027-01-03 06:00:00 b\n";
    assert_eq!(times("86400x --time field:2", input.into()), [0, 1000]);
}

#[test]
fn what_would_look_like_a_hang_or_a_flood_is_explained() {
    let notices = |input| Simulation::new("1x").input(0, input).run().stderr.text();
    assert_eq!(notices(log([0, 9000])), "");
    assert_eq!(notices(log([0, 50_000, 100_000])).matches("--max-gap").count(), 1);
    assert!(notices(log((0..20).rev())).contains("tac"));
    assert!(notices(log([0]) + &lines(3000)).contains("no stamp"));
}

#[test]
fn the_counters_follow_the_log() {
    let run = Simulation::new("10x --max-gap 1 --stats s");
    let run = run.input(0, "06:00:00 a\n06:00:05 b\n07:00:00 c\n07:00:09 d\n").until(ms(2000));
    let replay = run.counters().replay.as_ref().unwrap();
    assert_eq!((replay.speed, replay.played), (10.0, 20 * SECOND));
    assert_eq!(replay.log_time, "07:00:00");
}

/// Its wall clock starts where `log` counts from.
fn restamping(options: &str) -> Simulation {
    let start = SystemTime::UNIX_EPOCH + 1_800_000_000 * SECOND;
    Simulation::new(&format!("--restamp {options}"))
        .wall_clock(move |now| start + (now - Time::START))
}

#[test]
fn records_get_the_time_at_which_they_are_sent() {
    let output = |options| restamping(options).input(0, log([7000, 9000, 8000])).run().output();
    assert_eq!(output("2x"), log([0, 1000, 1000]));
    assert_eq!(output("10/s"), log([0, 100, 200]));
    assert_eq!(output("10/s --repeat --for 0.45"), log([0, 100, 200, 300, 400]));
    assert_eq!(output("10/s --queue 5"), log([0, 100, 200]));
}

#[test]
fn only_the_stamp_of_a_row_or_an_event_is_rewritten() {
    let rows = |ts| format!("note,ts\n\"a\n1700000000\",{ts}\n");
    assert_eq!(
        restamping("1x --csv").input(0, rows(1_700_000_000)).run().output(),
        rows(1_800_000_000)
    );
    let event = |ts| format!("{ts} a\n 1700000000 b\n");
    let run = restamping("5/s --multiline").input(0, event(1_700_000_000)).run();
    assert_eq!(run.output(), event(1_800_000_000));
}

#[test]
fn a_stop_saves_records_as_they_were_read() {
    let line = |at| format!("{}.5 {at:0100}\n", 100_000 + at);
    let input: String = (0..5000).map(line).collect();
    let run = restamping("unlimited --time field:1 --for 1 --dropped d").input(0, input.clone());
    let run = run.with(|world| world.pipe_size = 42_000).reader(|_, _| 2 * SECOND).run();
    let (sent, saved) = (run.output().lines().count(), run.dropped.text());
    assert!(sent > 0 && !saved.is_empty() && run.output().starts_with("0.0 "));
    assert!(input[sent * line(0).len()..].starts_with(&saved));
}

#[test]
fn stamps_that_change_in_length_do_not_upset_the_count_of_what_is_unread() {
    let input = |start: u64| (0..400).map(|at| format!("{}.5 x\n", start + at)).collect::<String>();
    let reads = |start| {
        let mut stall = once(ms(1000), 3 * SECOND);
        let run = restamping("100/s --time field:1").input(0, input(start));
        busiest(&run.reader(move |now, _| stall(now)).run().reads(), SECOND)
    };
    assert_eq!(reads(1_000_000), reads(1_700_000_000));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn shuffled_neighbours_do_not_lengthen_the_run(
        gaps in prop::collection::vec((0..3000u64, 0..20_000u64), 1..200),
        is_coarse: bool,
    ) {
        let in_order = gaps.iter().scan(20_000, |at, (gap, _)| { *at += gap; Some(*at) });
        let stamps: Vec<u64> = in_order.zip(&gaps).map(|(at, (_, early))| at - early).collect();
        let (newest, first) = (*stamps.iter().max().unwrap(), stamps[0]);
        if is_coarse {
            let end = *times("1x", coarse_log(stamps.iter().map(|at| at / 1000))).last().unwrap();
            prop_assert_eq!(end / 1000, newest / 1000 - first / 1000);
        } else {
            let latest = stamps.iter().scan(0, |most, &at| { *most = at.max(*most); Some(*most - first) });
            prop_assert_eq!(times("1x", log(stamps.clone())), latest.collect::<Vec<_>>());
        }
    }

    #[test]
    fn any_stamps_in_any_pieces_come_out_as_they_went_in(
        stamps in prop::collection::vec(prop_oneof![0..3u64, 0..200u64, 0..2_000_000_000u64], 1..60),
        cuts in prop::collection::vec((1..200usize, 0..120u64), 0..20),
        options in prop::sample::select(&["1000000000x", "1x --max-gap 1", "0.000001x --max-gap 5ms --multiline", "3x --ramp 9x:1 --max-gap 1 --total 50/s --pass 7"][..]),
    ) {
        let input = coarse_log(stamps).replace("1 x", "1.5 x\n\tmore");
        let (mut run, mut rest, mut at) = (Simulation::new(options), input.as_bytes(), 0);
        for (length, pause) in cuts {
            let (piece, after) = rest.split_at(length.min(rest.len()));
            (run, rest, at) = (run.input(at, piece), after, at + pause);
        }
        prop_assert_eq!(run.input(at, rest).run().output(), input);
    }
}
