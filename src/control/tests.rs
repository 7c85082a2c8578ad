//! `Control` on fake clocks, woken only when it asks to be.

use std::cell::Cell;
use std::io::{Read, Write};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::server::{Request, encode};
use super::{Control, Days, Options, Span, SystemRunner, Timetable};
use crate::counters::Counters;
use crate::os::{Clock, ControlSocket, Ready, Sleep, Waits};
use crate::units::{Override, Rate, Time, Unit};

const HOUR: Duration = Duration::from_secs(3600);
/// Written out, so that the tests need no time zone database.
const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";

fn per_second(amount: u64) -> Override {
    Override::Rate(Some(Rate { unit: Unit::Records, amount, parts: 1, period_ns: 1_000_000_000 }))
}

/// `start` and `end` are written as 2230 for 22:30.
fn span(days: Days, start: u16, end: u16, rate: Override) -> Span {
    let minutes = |time| time / 100 * 60 + time % 100;
    Span { days, start: minutes(start), end: minutes(end), rate }
}

const EVERY_DAY: Days = [true; 7];

fn only(days: &[Weekday]) -> Days {
    std::array::from_fn(|day| days.contains(&Weekday::Monday.wrapping_add(day as i64)))
}

fn options(timetable: Option<Timetable>) -> Options {
    Options { unit: Unit::Records, is_shared: false, timetable, check: None }
}

struct Run {
    control: Control,
    counters: Counters,
    now: Time,
    /// The time of day at which the run began, as the wall clock now has it.
    began: Timestamp,
    suspended: Rc<Cell<Duration>>,
}

impl Run {
    fn new(began: &str, spans: &[Span]) -> Run {
        let timetable =
            Timetable { spans: spans.to_vec(), zone: TimeZone::posix(NEW_YORK).unwrap() };
        let runner = Box::new(SystemRunner { running: None, runs_jobs: false });
        let suspended = Rc::new(Cell::new(Duration::ZERO));
        let asleep = suspended.clone();
        let control = Control {
            uptime: Box::new(move |now| now + asleep.get()),
            ..Control::new(options(Some(timetable)), runner, None)
        };
        let (counters, now) = Default::default();
        Run { control, counters, now, began: began.parse().unwrap(), suspended }
    }

    /// Runs for `length`, and lists the changes: after how many seconds each came, and to what.
    fn changes(&mut self, length: Duration) -> Vec<(u64, Option<Override>)> {
        let (start, mut changes) = (self.now, Vec::new());
        loop {
            let mut waits = Waits::new();
            self.control.waits(self.now, &mut waits);
            let wake = waits.deadline().max(self.now);
            self.now = wake.min(start + length);
            if wake > start + length {
                return changes;
            }
            if self.advance(&Ready::default()) {
                changes.push(((self.now - start).as_secs(), self.counters.current_override()));
            }
        }
    }

    fn advance(&mut self, ready: &Ready) -> bool {
        let wall = SystemTime::try_from(self.began).unwrap() + (self.now - Time::START);
        let before = self.counters.current_override();
        self.counters.overridden =
            self.control.advance(self.now, wall, ready, &self.counters, |_| Default::default());
        self.counters.current_override() != before
    }

    fn step_clock(&mut self, hours: i64) {
        self.began += SignedDuration::from_hours(hours);
    }

    fn suspend(&mut self, hours: u32) {
        self.step_clock(hours.into());
        self.suspended.update(|so_far| so_far + hours * HOUR);
    }

    fn set(&mut self, to: Override, length: Option<Duration>) {
        self.control.obey(self.now, Request::Set { to, length });
    }
}

#[test]
fn a_span_over_midnight_belongs_to_the_day_on_which_it_starts() {
    let night = per_second(9);
    // A Thursday noon.
    let mut run =
        Run::new("2027-01-07T12:00-05", &[span(only(&[Weekday::Friday]), 2200, 600, night)]);
    assert_eq!(run.changes(72 * HOUR), [(34 * 3600, Some(night)), (42 * 3600, None)]);
}

#[test]
fn a_whole_day_at_the_end_of_a_month_runs_from_midnight_to_midnight() {
    let weekend = only(&[Weekday::Sunday, Weekday::Monday]);
    let mut run = Run::new("2027-01-30T23:00-05", &[span(weekend, 0, 2400, Override::Pause)]);
    assert_eq!(run.changes(60 * HOUR), [(3600, Some(Override::Pause)), (49 * 3600, None)]);
    assert_eq!(crate::notice::take(), ["paused by --during until Tue 00:00"]);
}

#[test]
fn the_last_span_that_matches_wins() {
    let (day, lunch) = (per_second(1), Override::Rate(None));
    let spans = [span(EVERY_DAY, 800, 1800, day), span(EVERY_DAY, 1200, 1230, lunch)];
    assert_eq!(
        Run::new("2027-01-07T11:00-05", &spans).changes(8 * HOUR),
        [(0, Some(day)), (3600, Some(lunch)), (5400, Some(day)), (7 * 3600, None)]
    );
}

#[test]
fn what_lies_in_the_hour_that_spring_skips_does_not_happen() {
    let rate = per_second(1);
    let changes = |start, end| {
        Run::new("2027-03-14T00:00-05", &[span(EVERY_DAY, start, end, rate)]).changes(12 * HOUR)
    };
    assert_eq!(changes(100, 400), [(3600, Some(rate)), (3 * 3600, None)]);
    assert_eq!(changes(230, 400), [(2 * 3600, Some(rate)), (3 * 3600, None)]);
    assert_eq!(changes(210, 250), []);
}

#[test]
fn what_lies_in_the_hour_that_autumn_repeats_happens_twice() {
    let rate = per_second(1);
    let changes = |start, end| {
        Run::new("2027-11-07T00:00-04", &[span(EVERY_DAY, start, end, rate)]).changes(12 * HOUR)
    };
    assert_eq!(changes(30, 400), [(1800, Some(rate)), (5 * 3600, None)]);
    assert_eq!(
        changes(100, 130),
        [(3600, Some(rate)), (5400, None), (7200, Some(rate)), (9000, None)]
    );
}

#[test]
fn a_clock_step_or_a_suspend_is_noticed_within_a_second() {
    let day = per_second(1);
    let mut run = Run::new("2027-01-07T05:00-05", &[span(EVERY_DAY, 800, 1800, day)]);
    assert_eq!(run.changes(HOUR), []);
    run.step_clock(3);
    assert_eq!(run.changes(HOUR), [(1, Some(day))]);
    run.step_clock(-3);
    assert_eq!(run.changes(2 * HOUR), [(1, None), (3600, Some(day))]);
    run.suspend(10);
    assert_eq!(run.changes(HOUR), [(1, None)]);
}

#[test]
fn set_overrides_the_timetable_and_a_timed_one_gives_way_to_the_one_before() {
    let [day, lasting, longer] = [1, 2, 3].map(per_second);
    let mut run = Run::new("2027-01-07T09:00-05", &[span(EVERY_DAY, 800, 1800, day)]);
    run.set(lasting, None);
    run.set(per_second(4), Some(HOUR));
    run.set(longer, Some(2 * HOUR));
    run.set(Override::Pause, Some(HOUR / 2));
    assert_eq!(
        run.changes(24 * HOUR),
        [(0, Some(Override::Pause)), (1800, Some(longer)), (7200, Some(lasting))]
    );
    run.control.obey(run.now, Request::Clear);
    assert_eq!(run.changes(HOUR), [(0, Some(day))]);
}

#[test]
fn a_timed_override_counts_a_suspend_but_not_a_clock_step() {
    let mut run = Run::new("2027-01-07T09:00-05", &[]);
    run.set(Override::Pause, Some(5 * HOUR));
    assert_eq!(run.changes(HOUR), [(0, Some(Override::Pause))]);
    run.step_clock(48);
    run.suspend(3);
    assert_eq!(run.changes(2 * HOUR), [(3600, None)]);
    let mut waits = Waits::new();
    run.control.waits(run.now, &mut waits);
    assert_eq!(waits.deadline(), Time::NEVER);
}

/// The socket is named for the process, so only one test can have it.
#[test]
fn only_a_whole_request_from_a_client_that_still_waits_is_obeyed() {
    let mut run = Run::new("2027-01-07T09:00-05", &[]);
    run.control = Control::open(options(None), false);
    let connect = || ControlSocket::connect(rustix::process::getpid(), 60 * HOUR).unwrap();
    // One clock throughout: a new one skips its poll, as if it had just made one.
    let clock = Clock::start(Sleep::Thread);
    let mut serve = || loop {
        let mut waits = Waits::new();
        run.control.waits(run.now, &mut waits);
        waits.until(Time::START);
        let is_idle = rustix::event::poll(waits.fds(), Some(&Default::default())) == Ok(0);
        let ready = clock.wait(waits).unwrap();
        run.advance(&ready);
        if is_idle {
            return run.counters.current_override();
        }
    };
    let set = |to| encode(&Request::Set { to, length: None });

    let silent: Vec<_> = (0..40).map(|_| connect()).collect();
    let gave_up = connect();
    (&gave_up).write_all(&set(Override::Pause)).unwrap();
    gave_up.shutdown(std::net::Shutdown::Both).unwrap();
    assert_eq!(serve(), None);

    let zero = Rate { unit: Unit::Records, amount: 0, parts: 0, period_ns: 0 };
    let in_bytes = Rate { unit: Unit::Bytes, amount: 1, parts: 1, period_ns: 1 };
    let [zero, in_bytes] = [zero, in_bytes].map(|rate| set(Override::Rate(Some(rate))));
    for request in [b"pause\n".to_vec(), zero, in_bytes] {
        let (mut client, mut reply) = (connect(), String::new());
        client.write_all(&request).unwrap();
        assert_eq!(serve(), None);
        client.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("refused"), "{reply}");
    }

    let (mut slow, request) = (connect(), set(per_second(5)));
    slow.write_all(&request[..10]).unwrap();
    assert_eq!(serve(), None);
    slow.write_all(&request[10..]).unwrap();
    assert_eq!(serve(), Some(per_second(5)));
    drop(silent);
}
