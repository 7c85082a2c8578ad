//! What a run says of itself off a terminal: `-p`, USR1 and `--stats`.

use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;
use super::world::Fault;
use crate::exit::Exit;
use crate::os::Event;

/// What USR1 prints after `seconds`.
fn line_at(simulation: Simulation, seconds: u64) -> String {
    let asked =
        simulation.with(|world| world.signals.push_back((ms(seconds * 1000), Event::Progress)));
    asked.until(ms(seconds * 1000 + 100)).stderr.text().lines().last().unwrap().to_owned()
}

#[test]
fn off_a_terminal_there_is_a_plain_line_every_ten_seconds() {
    let run = Simulation::new("10/s -p --size 250").input(0, lines(250)).run();
    assert_eq!(
        run.stderr.text(),
        "dripfeed: 101 lines in 10s, 40%, ETA 15s, 10/s, limit 10/s\n\
         dripfeed: 201 lines in 20s, 80%, ETA 5s, 10/s, limit 10/s\n\
         dripfeed: 250 lines in 24.9s, 10/s\n"
    );
}

#[test]
fn the_line_names_the_limit_that_binds_now() {
    let keyed = || "a\nb\nb\nc\n".repeat(1000);
    let slow_jobs = |_: &_| Behaviour::new(SECOND, true);
    for (simulation, expected) in [
        (
            Simulation::new("10/s --key field:1 --total 100/s").input(0, keyed()),
            "limit 10/s per key",
        ),
        (
            Simulation::new("10/s --key field:1 --total 12/s").input(0, keyed()),
            "limit 12/s in total",
        ),
        (Simulation::new("10/s --quota 20/min").endless_lines(), "waiting 56s for a quota"),
        (Simulation::new("1000/s --quota 20/s").endless_lines(), "held by a quota"),
        (Simulation::new("10/s").input(0, "a\n").input(9000, "b\n"), "waiting for input"),
        (Simulation::new("10/s -- job").endless_lines().command(slow_jobs), "for a job slot"),
        (Simulation::new("10/s --during 00:00-24:00=2/s").endless_lines(), "limit 2/s by --during"),
        (
            Simulation::new("100/s").endless_lines().reader(|_, taken| millis(50 * taken.records)),
            "waiting for the reader",
        ),
    ] {
        let line = line_at(simulation, 5);
        assert!(line.contains(expected), "no {expected:?} in: {line}");
    }
}

#[test]
fn the_eta_is_no_shorter_than_a_wait_for_a_quota() {
    let line = line_at(Simulation::new("10/s --quota 20/min -p --size 25").input(0, lines(25)), 3);
    assert!(line.contains("ETA 58s"), "{line}");
}

#[test]
fn jobs_that_never_began_are_not_called_unfinished() {
    let run = Simulation::new("10/s --for 1 -- job").input(0, lines(50)).run();
    assert!(run.stderr.text().contains("40 jobs read but not started"), "{}", run.stderr.text());
}

#[test]
fn a_replay_shows_the_logs_own_time() {
    let log: String =
        (0..60).map(|second| format!("2027-01-02 03:04:{second:02}.000 x\n")).collect();
    let line = line_at(Simulation::new("2.5x").input(0, log), 5);
    assert!(line.contains("speed 2.5x, log at 2027-01-02 03:04:12"), "{line}");
}

#[test]
fn the_busiest_key_comes_first_and_stays_text() {
    let shedding = Simulation::new("1000/s --drop --key field:1 -p");
    let run =
        (0..900).fold(shedding, |run, step| run.input(step * 10, "a\n\x1b[2J\n\x1b[2J\n\x1b[2J\n"));
    let line = line_at(run, 8);
    assert!(line.ends_with(r"busiest: \u{1b}[2J, a"), "{line}");
}

#[test]
fn jobs_that_still_run_are_not_done_and_nothing_reads_100_percent_early() {
    let run = Simulation::new("100/s -j10 -p --size 10 -- job").input(0, lines(10));
    let run =
        run.command(|start| Behaviour::new(SECOND * if start.number > 5 { 15 } else { 1 }, true));
    let line = line_at(run, 5);
    assert!(line.contains(", 50%, ") || line.contains(", 60%, "), "{line}");
    let line = line_at(Simulation::new("100/s -p --size 10").endless_lines(), 5);
    assert!(line.contains(", 99%, "), "{line}");
}

#[test]
fn stats_that_fail_do_not_stop_the_data() {
    let mut simulation = Simulation::new("10/s --stats s").input(0, lines(50));
    simulation.stats.fault = Fault::FullAt(250);
    let run = simulation.run();
    assert_eq!((run.output(), run.exit), (lines(50), Some(Exit::Error)));
    assert_eq!(run.stderr.text().lines().count(), 1, "{}", run.stderr.text());
    assert_eq!(run.last_stats()["passed"], 11);
}
