//! Slots, timeouts, retries, a server's pauses, batches and the adaptive rate.

use std::time::Duration;

use super::harness::Simulation;
use super::processes::{Behaviour, Scripted, Start};
use super::support::*;
use crate::exit::Exit;
use crate::units::Time;

fn takes(length: u64, succeeds: bool) -> Behaviour {
    Behaviour::new(millis(length), succeeds)
}

/// What `curl -f` does with this status, and these headers.
fn answers(status: u16, headers: &str) -> Behaviour {
    let reply = format!("HTTP/1.1 {status} X\r\n{headers}\r\n");
    Behaviour { exit_code: if status < 400 { 0 } else { 22 }, ..takes(10, true).replying(&reply) }
}

fn gaps(times: &[u64]) -> Vec<u64> {
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn retries_back_off_up_to_the_cap() {
    let waits = |options| {
        let run = Simulation::new(&format!("unlimited {options} -- job")).input(0, "a\n");
        gaps(&run.command(|_| takes(0, false)).run().times())
    };
    assert_eq!(waits("--retries 4"), [400, 800, 1600, 3200]);
    assert_eq!(waits("--retries 9")[4..], [6400, 12_800, 25_600, 30_000, 30_000]);
    assert_eq!(waits("--retries 3 --backoff 10ms --max-backoff 25ms"), [10, 20, 25]);
    assert!(waits("--retries 3 --retry-on 2,7-9").is_empty());
}

#[test]
fn retries_and_parallel_jobs_obey_the_rate() {
    let run = Simulation::new("5/s -j4 --retries 2 -- job").input(0, lines(10));
    let run = run.late(jitter(5, millis(15))).command(|start| takes(330, start.retries == 2));
    let times = run.run().times();
    assert_eq!(times.len(), 30);
    assert!(gaps(&times).iter().all(|&gap| gap >= 180), "{times:?}");
}

#[test]
fn a_job_that_waits_to_retry_blocks_no_other() {
    let run = Simulation::new("10/s --retries 1 --backoff 5s -- job").input(0, lines(4));
    let run = run.command(|start| takes(1, start.number > 1)).run();
    assert_eq!(run.times(), [0, 100, 200, 300, 5001]);
}

#[test]
fn waiting_for_a_slot_earns_nothing() {
    let run = Simulation::new("100/s -j2 -- job").input(0, lines(5));
    let run = run.command(|start| Behaviour::new(ms(4000) - start.at, true)).run();
    assert_eq!(run.times(), [0, 10, 4000, 4010, 4020]);
}

#[test]
fn a_retry_is_never_dropped() {
    let run = Simulation::new("1/s --drop --retries 1 -- job").input(0, "a\nb\n");
    let run = run.command(|_| takes(1, false)).run();
    assert_eq!((run.times(), run.dropped.text()), (vec![0, 1000], "b\n".into()));
}

#[test]
fn one_hung_key_does_not_take_every_slot() {
    let hangs = |start: &Start| takes(if start.record() == "hung" { 3_600_000 } else { 5 }, true);
    for arrival in [0, 500] {
        let run = Simulation::new("100/s -j4 --key field:1 -- job").input(0, "hung\n".repeat(50));
        let run = run.input(arrival, "fine\n".repeat(20)).command(hangs).until(ms(arrival + 200));
        assert_eq!(run.times_of("fine").len(), 20);
        assert_eq!(run.until(ms(2000)).times_of("hung").len(), 4, "with no rival it gets them all");
    }
}

#[test]
fn a_timeout_is_followed_by_kill_and_can_be_retried() {
    for (ignores_signals, second_start) in [(false, 1400), (true, 3400)] {
        let run = Simulation::new("10/s --timeout 1 --retries 1 --retry-on 7 -- job");
        let script = move |_: &Start| Behaviour { ignores_signals, ..takes(60_000, true) };
        let run = run.input(0, "a\n").command(script).run();
        assert_eq!(run.times(), [0, second_start]);
        assert!(run.stderr.text().contains("after 2 attempts (timed out): a"));
    }
}

#[test]
fn a_job_is_not_timed_out_for_dripfeeds_own_lateness() {
    let run = Simulation::new("10/s --timeout 1 --retries 1 -- job").input(0, "a\n");
    let run = run.late(once(ms(1), 2 * SECOND)).command(|_| takes(300, true)).run();
    assert_eq!((run.times(), run.exit), (vec![0], Some(Exit::Done)));
}

#[test]
fn a_shortage_of_processes_costs_slots_but_no_job() {
    let run = Simulation::new("unlimited -j50 -- job").input(0, lines(200));
    let run = run.processes(Scripted::new(|_| takes(500, true)).at_most(20)).run();
    assert_eq!((run.starts().len(), run.exit), (200, Some(Exit::Done)));
    assert_eq!(run.stderr.text().matches("short of processes").count(), 1);
    assert!(run.now() <= ms(10_000), "{:?}", run.now());

    let run = Simulation::new("unlimited -j50 -- job").input(0, lines(3));
    let run = run.processes(Scripted::new(|_| takes(1, true)).at_most(0)).run();
    assert_eq!((run.exit, run.failed.text()), (Some(Exit::CannotRun), lines(3)));
}

#[test]
fn a_job_that_waited_out_a_shortage_does_not_crowd_the_next() {
    let run = Simulation::new("1/s -j8 -- job").input(0, lines(8));
    let script = |start: &Start| Behaviour::new(ms(6500) - start.at, true);
    let times = run.processes(Scripted::new(script).at_most(4)).run().times();
    assert!(times.len() == 8 && gaps(&times).iter().all(|&gap| gap >= 980), "{times:?}");
}

#[test]
fn only_statuses_that_may_change_are_retried() {
    let attempts = |options: &str, behaviour: Behaviour| {
        let run = Simulation::new(&format!("10/s --retries 1 {options} -- job")).input(0, "a\n");
        run.command(move |_| behaviour.clone()).run().times().len()
    };
    for status in 400..600 {
        let is_retried = [408, 425, 429].contains(&status) || status >= 500;
        assert_eq!(attempts("", answers(status, "")), 1 + usize::from(is_retried), "{status}");
    }
    assert_eq!(attempts("", answers(403, "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 9")), 2);
    assert_eq!(attempts("", answers(404, "Retry-After: 9")), 1);
    assert_eq!(attempts("", Behaviour { exit_code: 0, ..answers(429, "") }), 2);
    assert_eq!(attempts("", Behaviour { exit_code: 18, ..answers(200, "") }), 2);
    assert_eq!(attempts("--retry-on 7,409", answers(409, "")), 2);
    assert_eq!(attempts("--retry-on 7,409", answers(500, "")), 1);
}

#[test]
fn a_match_of_fail_if_is_retried_unless_a_status_says_otherwise() {
    let attempts = |options: &str, status: u16, stdout: &str| {
        let behaviour = Behaviour { exit_code: 0, ..answers(status, "").printing(stdout) };
        let run = Simulation::new(&format!("10/s --retries 1 --fail-if busy {options} -- job"));
        run.input(0, "a\n").command(move |_| behaviour.clone()).run().times().len()
    };
    assert_eq!(attempts("", 200, "fine"), 1);
    assert_eq!(attempts("", 200, "busy"), 2);
    assert_eq!(attempts("", 404, "busy"), 1);
    assert_eq!(attempts("--retry-on 429", 200, "busy"), 2);
    assert_eq!(attempts("--retry-on 429", 500, "busy"), 1);
}

#[test]
fn a_match_of_fail_if_slows_the_adaptive_rate() {
    let run = Simulation::new("10/s --adaptive --fail-if busy -- job").input(0, lines(4));
    let run = run.command(|start| {
        answers(200, "").printing(["busy", "fine"][start.number.min(2) as usize - 1])
    });
    let times = run.run().times();
    assert!(gaps(&times).iter().any(|&gap| gap >= 190), "{times:?}");
}

#[test]
fn dead_links_cost_one_call_each() {
    let run = Simulation::new("5/s -j8 --retries 4 --adaptive -- job").input(0, lines(100));
    let run =
        run.command(|start| answers(if start.number % 20 == 0 { 404 } else { 200 }, "")).run();
    assert_eq!((run.starts().len(), run.now()), (100, ms(19_810)));
}

#[test]
fn a_pause_holds_every_start_and_earns_no_credit() {
    let run = Simulation::new("10/s -j4 --retries 1 -- job").input(0, lines(4));
    let run = run.command(|start| match (start.number, start.retries) {
        (2, 0) => answers(429, "Retry-After: 30"),
        _ => answers(200, ""),
    });
    let run = run.run();
    assert_eq!(run.times(), [0, 100, 30_110, 30_210, 30_310]);
    assert_eq!(run.times_of("1"), [100, 30_110]);
    assert!(run.stderr.text().contains("a pause of 30s"), "{}", run.stderr.text());
}

#[test]
fn a_pause_holds_only_its_key_and_only_for_a_day() {
    let run = Simulation::new("10/s -j4 --key field:1 -- job").input(0, "a\nb\n".repeat(2));
    let spent = "RateLimit-Remaining: 0\nRateLimit-Reset: 999999s";
    let run = run.command(|start| answers(200, if start.record() == "a" { spent } else { "" }));
    let run = run.input(60_000, "b\n").run();
    assert_eq!((run.times_of("a"), run.times_of("b")), (vec![0, 86_400_010], vec![0, 100, 60_000]));
    assert_eq!(run.now(), ms(86_400_020), "a pause with nothing left to start is not waited for");
}

/// Refuses every call before `opens` ms, naming `reset` only at first. An answer takes 500 ms.
fn closed_until(opens: u64, reset: &'static str) -> impl FnMut(&Start) -> Behaviour {
    move |start| {
        let is_refused = start.at < ms(opens) && start.record() != "other";
        let headers = if start.at < ms(1000) { reset } else { "" };
        let answer = if is_refused { answers(429, headers) } else { answers(200, "") };
        Behaviour { length: millis(500), ..answer }
    }
}

#[test]
fn one_call_tests_a_bare_reset_after_a_minute() {
    let times = |opens| {
        let run = Simulation::new("unlimited -j8 --retries 2 -- job").input(0, lines(8));
        let run = run.command(closed_until(opens, "X-RateLimit-Reset: 19100")).run();
        assert!(run.stderr.text().contains("trying one call after 1m"), "{}", run.stderr.text());
        assert_eq!((&run.times()[..8], run.times()[8]), (&[0; 8][..], 60_500));
        run.times()[9..].to_vec()
    };
    let rest = times(19_100);
    assert!(rest.len() == 7 && rest.iter().all(|at| (61_000..=61_200).contains(at)), "{rest:?}");
    assert_eq!(times(19_100_000), [19_100_500; 8]);
}

#[test]
fn a_reset_with_a_sure_unit_is_not_tested() {
    for reset in ["Retry-After: 900", "X-RateLimit-Reset: 15m"] {
        let run = Simulation::new("10/s --retries 1 -- job").input(0, "a\n");
        assert_eq!(run.command(closed_until(1, reset)).run().times(), [0, 900_500]);
    }
}

#[test]
fn the_test_of_a_bare_reset_holds_no_other_key() {
    let run = Simulation::new("unlimited -j8 --retries 2 --key field:1 -- job").input(0, "a\na\n");
    let run = run.input(60_600, "other\nother\n");
    let run = run.command(closed_until(900_000, "X-RateLimit-Reset: 900")).run();
    assert_eq!(run.times_of("a"), [0, 0, 60_500, 900_500, 900_500]);
    assert_eq!(run.times_of("other"), [60_600, 60_600]);
}

#[test]
fn a_record_that_is_never_run_does_not_test_a_bare_reset() {
    let run = Simulation::new("unlimited -j8 -- job").input(0, "a\n").input(9000, "b\0\nb\nc\n");
    let run = run.command(closed_until(900_000, "X-RateLimit-Reset: 900")).run();
    assert_eq!(run.times(), [0, 60_500, 900_500]);
}

#[test]
fn a_403_slows_the_adaptive_rate_only_if_it_is_listed() {
    for (options, is_slowed) in [("--retry-on 403", true), ("", false)] {
        let run = Simulation::new(&format!("10/s --adaptive {options} -- job")).input(0, lines(4));
        let times = run.command(|_| answers(403, "")).run().times();
        assert_eq!(times[3] > 300, is_slowed, "{times:?}");
    }
}

#[test]
fn only_calls_already_started_meet_a_ban() {
    let (mut calls, mut ban_ends) = (Vec::<Time>::new(), Time::START);
    let server = move |start: &Start| {
        calls.retain(|&call| start.at - call < SECOND);
        if start.at >= ban_ends && calls.len() >= 20 {
            ban_ends = start.at + 2 * SECOND;
        }
        if start.at < ban_ends {
            return Behaviour { length: millis(60), ..answers(429, "Retry-After: 2") };
        }
        calls.push(start.at);
        answers(200, "")
    };
    let run = Simulation::new("40/s -j8 --retries 1 -- job").input(0, lines(300));
    let run = run.command(server).run();
    // Each of the 14 bans is met by the three calls that start within the 60 ms of its first reply.
    assert_eq!((run.starts().len(), run.exit), (300 + 14 * 3, Some(Exit::Done)));
}

fn batches(run: &Simulation) -> Vec<(u64, String)> {
    let batch = |start: &Start| (start.at.0 / 1_000_000, start.arguments.join(" "));
    run.starts().iter().map(batch).collect()
}

#[test]
fn a_batch_takes_what_has_arrived_when_its_turn_comes_for_one_charge() {
    let run = Simulation::new("1/s -n 3 -- job").input(0, "a\n").input(100, "b\n");
    let run = run.input(200, "c\n").input(300, "d\ne\n").input(5000, "f\n").run();
    let expected = [(0, "a"), (1000, "b c d"), (2000, "e"), (5000, "f")];
    assert_eq!(batches(&run), expected.map(|(at, records)| (at, records.to_owned())));
}

#[test]
fn a_batch_has_one_key_and_is_retried_whole() {
    let run = Simulation::new("1/s -j4 -n 2 --retries 1 --key regex:^. -- job");
    let run = run.input(0, "a1\nb1\na2\na3\n");
    let run = run.command(|start| takes(1, start.number > 1 || start.retries > 0)).run();
    let mut batches = batches(&run);
    batches.sort();
    let expected = [(0, "a1 a2"), (0, "b1"), (1000, "a1 a2"), (2000, "a3")];
    assert_eq!(batches, expected.map(|(at, records)| (at, records.to_owned())));
}

/// A server that takes `limit` requests a second, with a little tolerance, and fails 5% by chance.
/// It gives no reply.
pub fn server(limit: f64) -> impl FnMut(&Start) -> Behaviour {
    let (mut level, mut last, mut random) = (0.0, Time::START, fastrand::Rng::with_seed(9));
    move |start| {
        let elapsed: Duration = start.at - std::mem::replace(&mut last, start.at);
        level = f64::max(0.0, level - elapsed.as_secs_f64() * limit);
        let is_accepted = level <= 2.0;
        level += f64::from(u8::from(is_accepted));
        takes(8, is_accepted && random.f64() > 0.05)
    }
}

#[test]
fn the_adaptive_rate_settles_near_the_limit() {
    let run = Simulation::new("200/s -j8 --retries 9 --adaptive -- job").endless_lines();
    let run = run.command(server(50.0)).until(ms(30_000));
    assert_near(run.times().iter().filter(|&&at| at >= 10_000).count() as f64 / 20.0, 50.0, 0.15);
    assert!(run.counters().released.records * 80 < run.passed() * 100, "most attempts succeed");
    assert!(run.stderr.text().contains("--adaptive has slowed"));
}

#[test]
fn the_adaptive_rate_is_each_keys_own_and_climbs_back() {
    let run = Simulation::new("10/s -j8 --adaptive --key field:1 -- job");
    let run = run.input(0, "bad\ngood\n".repeat(60)).command(|start| {
        answers(if start.record() == "bad" && start.at <= ms(250) { 429 } else { 200 }, "")
    });
    let run = run.run();
    let (good, bad) = (gaps(&run.times_of("good")), gaps(&run.times_of("bad")));
    assert!(good.iter().all(|&gap| gap == 100));
    assert_eq!((&bad[..3], bad[58]), (&[100, 200, 400][..], 100));
}

#[test]
fn with_no_reply_records_that_always_fail_do_not_hold_the_rate_down() {
    for percent in [5, 20, 50, 100] {
        let run = Simulation::new("10/s -j8 --retries 4 --adaptive -- job").input(0, lines(300));
        let is_bad = move |number| fastrand::Rng::with_seed(number).u64(..100) < percent;
        let run = run.command(move |start| takes(1, !is_bad(start.number))).run();
        let at_full_rate = run.starts().len() as f64 / 10.0;
        // The last record's backoffs add up to 6 s.
        assert!(run.now().seconds() < 1.3 * at_full_rate + 6.0, "{percent}: {:?}", run.now());
    }
}
