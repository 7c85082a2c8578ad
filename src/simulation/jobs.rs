//! Slots, retries and the adaptive rate.

use super::*;

#[test]
fn retries_back_off_up_to_the_cap() {
    let waits = |options| {
        let run = Simulation::new(&format!("unlimited {options} -- job")).input(0, "a\n");
        let times = run.command(|_, _| (Duration::ZERO, false)).run().times();
        times.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()
    };
    assert_eq!(waits("--retries 4"), [400, 800, 1600, 3200]);
    assert_eq!(waits("--retries 9")[4..], [6400, 12_800, 25_600, 30_000, 30_000]);
    assert_eq!(waits("--retries 3 --backoff 10ms --max-backoff 25ms"), [10, 20, 25]);
    assert!(waits("--retries 3 --retry-on 2,7-9").is_empty());
}

#[test]
fn retries_and_parallel_jobs_obey_the_rate() {
    let run = Simulation::new("5/s -j4 --retries 2 -- job")
        .input(0, lines(10))
        .late(jitter(5, millis(15)));
    let times = run.command(|_, job| (millis(330), job.attempt.retries == 2)).run().times();
    assert_eq!(times.len(), 30);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 180), "{times:?}");
}

#[test]
fn a_job_that_waits_to_retry_blocks_no_other() {
    let run = Simulation::new("10/s --retries 1 --backoff 5s -- job").input(0, lines(4));
    let run = run.command(|_, job| (millis(1), job.attempt.place > 0)).run();
    assert_eq!(run.times(), [0, 100, 200, 300, 5001]);
}

#[test]
fn waiting_for_a_slot_earns_nothing() {
    let run = Simulation::new("100/s -j2 -- job").input(0, lines(5));
    let run = run.command(|now, _| (ms(4000) - now, true)).run();
    assert_eq!(run.times(), [0, 10, 4000, 4010, 4020]);
}

#[test]
fn a_retry_is_never_dropped() {
    let run = Simulation::new("1/s --drop --retries 1 -- job").input(0, "a\nb\n");
    let run = run.command(|_, _| (millis(1), false)).run();
    assert_eq!((run.times(), run.dropped()), (vec![0, 1000], "b\n"));
}

#[test]
fn one_hung_key_does_not_take_every_slot() {
    let hangs = |_, job: &Job| {
        (if job.record.starts_with(b"hung") { 3600 * SECOND } else { millis(5) }, true)
    };
    for arrival in [0, 500] {
        let run = Simulation::new("100/s -j4 --key field:1 -- job").input(0, "hung\n".repeat(50));
        let run = run.input(arrival, "fine\n".repeat(20)).command(hangs).until(ms(arrival + 200));
        assert_eq!(run.times_of("fine").len(), 20);
        assert_eq!(run.until(ms(2000)).times_of("hung").len(), 4, "with no rival it gets them all");
    }
}

/// A server that takes `limit` requests a second, with a little tolerance, and fails 5% by chance.
pub fn server(limit: f64) -> impl FnMut(Time, &Job) -> (Duration, bool) {
    let (mut level, mut last, mut random) = (0.0, Time::START, fastrand::Rng::with_seed(9));
    move |now, _| {
        (level, last) = (f64::max(0.0, level - (now - last).as_secs_f64() * limit), now);
        let is_accepted = level <= 2.0;
        level += f64::from(u8::from(is_accepted));
        (millis(8), is_accepted && random.f64() > 0.05)
    }
}

#[test]
fn the_adaptive_rate_settles_near_the_limit() {
    let run = Simulation::new("200/s -j8 --retries 9 --adaptive -- job")
        .endless_lines()
        .command(server(50.0));
    let run = run.until(ms(30_000));
    assert_near(run.times().iter().filter(|&&at| at >= 10_000).count() as f64 / 20.0, 50.0, 0.15);
    assert!(run.counters.released.records * 80 < run.passed() * 100, "most attempts succeed");
}

#[test]
fn the_adaptive_rate_is_each_keys_own_and_climbs_back() {
    let run = Simulation::new("10/s -j8 --adaptive --key field:1 -- job")
        .input(0, "bad\ngood\n".repeat(60));
    let run = run.command(|now, job| (millis(1), job.record != b"bad\n" || now > ms(250))).run();
    let gaps = |key| run.times_of(key).windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>();
    assert!(gaps("good").iter().all(|&gap| gap == 100));
    assert_eq!((&gaps("bad")[..3], gaps("bad")[58]), (&[100, 200, 400][..], 100));
}
