//! The notice for a flow that stays well under RATE: when it comes, and whether its cure works.

use std::time::Duration;

use super::harness::Simulation;
use super::limits::{Reader, absence, set_name, share};
use super::processes::Behaviour;
use super::support::*;
use crate::shared::MemoryStore;

const RESTS: Reader = Reader::Rests { works: 1000, rests: 2000 };

/// Runs a minute of endless input. Returns what it got each second, and its notice of a slow flow.
fn minute(simulation: Simulation) -> (f64, Option<String>) {
    let run = simulation.endless_lines().until(ms(60_000));
    let stderr = run.stderr.text();
    let mut notices = stderr.lines().filter(|line| line.starts_with("dripfeed: the flow is "));
    let notice = notices.next().map(String::from);
    assert_eq!(notices.next(), None, "it is said once");
    (run.passed() as f64 / 60.0, notice)
}

/// The option that a notice suggests, with its figure.
fn advice(notice: &str, option: &str) -> String {
    let (_, rest) = notice.split_once(&format!("{option} ")).expect(notice);
    format!("{option} {}", rest.split(' ').next().unwrap())
}

fn jobs(options: &str, length: Duration) -> Simulation {
    Simulation::new(&format!("{options} -- job")).command(move |_| Behaviour::new(length, true))
}

#[test]
fn a_reader_that_rests_is_told_a_backlog_that_gets_it_the_whole_rate() {
    // The figure covers a rest, and the time that dripfeed takes to start again after it.
    for (rate, per_second, figures) in [("100/s", 100.0, 200..=300), ("200B/s", 200.0, 400..=600)] {
        let resting = |options: &str| minute(Simulation::new(options).reader(absence(RESTS)));
        let advice = advice(&resting(rate).1.unwrap(), "--backlog");
        let figure = advice.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
        assert!(figures.contains(&figure), "{rate}: {advice}");
        let (got, notice) = resting(&format!("{rate} {advice}"));
        assert_near(got, per_second, 0.01);
        assert_eq!(notice, None);
    }
}

#[test]
fn a_slower_reader_is_told_what_it_gets_and_no_backlog() {
    for options in ["100/s", "100/s --backlog 200", "100/s --burst 100"] {
        for (each, at_once) in [(20, 2), (100, 2), (16, 4096), (25, 4096), (50, 4096)] {
            let run = Simulation::new(options).with(|world| world.reader.most = at_once);
            let notice = minute(run.reader(move |_, taken| millis(each * taken.records))).1;
            let notice = notice.unwrap_or_else(|| panic!("{options}, {each} ms for {at_once}"));
            assert!(
                notice.contains("not 100/s: it waits for the reader, which is slower"),
                "{notice}"
            );
            assert!(!notice.contains("--backlog"), "{options}, {each} ms: {notice}");
        }
    }
}

#[test]
fn full_slots_are_told_a_j_that_gets_the_whole_rate() {
    assert_eq!(
        minute(jobs("10/s -j2", millis(1500))).1.unwrap(),
        "dripfeed: the flow is 1.33 jobs/s, not 10/s: it waits for a job slot; jobs take 1.5s, so \
         that rate needs -j 15"
    );
    let (got, notice) = minute(jobs("10/s -j15", millis(1500)));
    assert_near(got, 10.0, 0.01);
    assert_eq!(notice, None);
}

#[test]
fn a_full_cpu_is_not_told_to_raise_j() {
    let cores = std::thread::available_parallelism().unwrap();
    let short_jobs_on_every_core = jobs(&format!("1000000/s -j{cores}"), millis(9));
    let late_with_free_slots = jobs("200/s -j500", millis(1)).late(|_| millis(60));
    for simulation in [short_jobs_on_every_core, late_with_free_slots] {
        let stderr = simulation.endless_lines().until(ms(11_000)).stderr.text();
        assert!(stderr.contains("filled the CPU, so a larger -j would not help"), "{stderr}");
    }
}

#[test]
fn a_flow_that_is_slow_for_another_reason_gets_no_such_notice() {
    let resting = |options| Simulation::new(options).reader(absence(RESTS));
    let trickle =
        (0..100).fold(jobs("100/s", millis(20)), |run, step| run.input(step * 610, lines(5)));
    let store = MemoryStore::new(millis(0));
    set_name(&store, 0, "60/s");
    for (why, simulation) in [
        ("it keeps up", Simulation::new("100/s")),
        (
            "no rate",
            Simulation::new("unlimited -l")
                .with(|world| world.pipe_size = 64)
                .reader(|_, _| SECOND),
        ),
        ("a report", resting("100/s --report")),
        ("input", trickle),
        ("a quota", resting("100/s --quota 100/10s")),
        ("a pause", jobs("100/s -j9", millis(20)).set(2000, "--pause --for 15s")),
        ("its share", share(jobs("200/s --shared NAME -j9", millis(20)), &store)),
        (
            "one stall",
            Simulation::new("100/s").reader(absence(Reader::Stalls { at: 1000, length: 20_000 })),
        ),
        ("Ctrl-Z", jobs("200/s -j9", millis(20)).late(once(ms(3000), 20 * SECOND))),
        ("random gaps", jobs("1/s --spacing poisson --seed 1 -j9", millis(20))),
    ] {
        assert_eq!(minute(simulation).1, None, "{why}");
    }
}
