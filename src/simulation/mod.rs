//! The gate on a fake clock, between a scripted producer and a modelled reader or command.

mod downstream;
mod jobs;
mod keys;
mod overflow;
mod pacing;
mod properties;

use std::collections::VecDeque;
use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

pub use properties::seeded;

use crate::counters::{Counters, Outcome};
use crate::gate::{Gate, Outlet, Receipt, Room};
use crate::jobs::{self as sink_jobs, Backoffs, Fault, Job};
use crate::record::{Feed, Finished, Records, Tag};
use crate::settings::{Pace, Task};
use crate::shared::Store;
use crate::units::{Cost, Hold, Time, Unit};
use crate::watch::Report;

pub fn ms(millis: u64) -> Time {
    Time(millis * 1_000_000)
}

pub fn task(command_line: &str) -> Result<Task> {
    let words = shlex::split(command_line).expect("the quotes are balanced");
    crate::cli::parse(
        std::iter::once("dripfeed".into()).chain(words.into_iter().map(Into::into)).collect(),
    )
}

pub fn pace(command_line: &str) -> Pace {
    match task(command_line).unwrap() {
        Task::Pace(pace) => *pace,
        _ => panic!("{command_line} does not pace"),
    }
}

/// The most units in any window of `length` that starts with an event.
pub fn busiest(events: &[(Time, u64)], length: Duration) -> u64 {
    let (mut first, mut sum, mut most) = (0, 0, 0);
    for &(at, units) in events {
        sum += units;
        while at - events[first].0 >= length {
            (sum, first) = (sum - events[first].1, first + 1);
        }
        most = most.max(sum);
    }
    most
}

fn lines(count: usize) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

struct Sent {
    at: Time,
    cost: Cost,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Log {
    sent: Vec<Sent>,
    dropped: Vec<u8>,
    pipe: VecDeque<Cost>,
    started: Vec<(Job, Receipt)>,
}

impl Outlet for Log {
    fn release(&mut self, run: Records, tag: Tag, receipt: Receipt) -> Result<()> {
        self.sent.push(Sent { at: receipt.released, cost: run.cost, bytes: run.bytes().to_vec() });
        self.pipe.push_back(run.cost);
        if let Some(attempt) = tag.job {
            let job = Job {
                record: run.bytes().to_vec(),
                framing: run.framing,
                is_free: tag.is_free,
                attempt,
            };
            self.started.push((job, receipt));
        }
        Ok(())
    }

    fn discard(&mut self, run: Records, _: Tag) -> Result<()> {
        self.dropped.extend(run.bytes());
        Ok(())
    }
}

/// How long an attempt takes, and whether it succeeds.
type Command = Box<dyn FnMut(Time, &Job) -> (Duration, bool)>;

struct Simulation {
    gate: Gate,
    feed: Feed,
    counters: Counters,
    log: Log,
    unit: Unit,
    now: Time,
    arrivals: VecDeque<(Time, Vec<u8>)>,
    /// Arrives again and again, after the rest.
    endless: Option<Vec<u8>>,
    is_idle: bool,
    /// How late the wake-up that was planned for a moment is.
    lateness: Box<dyn FnMut(Time) -> Duration>,
    /// The reader empties the pipe, and then works on what it took for this long.
    reader: Box<dyn FnMut(Time, Cost) -> Duration>,
    reader_returns: Time,
    reads: Vec<(Time, u64)>,
    jobs: Option<sink_jobs::Options>,
    command: Command,
    running: Vec<(Time, bool, Job, Receipt)>,
    backoffs: Backoffs,
    report: Option<Report>,
    wake_ups: u64,
}

impl Simulation {
    fn new(command_line: &str) -> Simulation {
        // Keys are hashed with a random seed.
        fastrand::seed(0);
        let pace = pace(command_line);
        let jobs = pace.command.map(|command| command.options);
        Simulation {
            feed: Feed::new(
                pace.gate.framing,
                pace.pass,
                jobs.as_ref().map(|_| Finished::default()),
            ),
            unit: pace.gate.unit,
            gate: Gate::new(pace.gate, Store::memory(pace.limiter)),
            counters: Counters::default(),
            log: Log::default(),
            now: Time::START,
            arrivals: VecDeque::new(),
            endless: None,
            is_idle: false,
            lateness: Box::new(|_| Duration::ZERO),
            reader: Box::new(|_, _| Duration::ZERO),
            reader_returns: Time::START,
            reads: Vec::new(),
            jobs,
            command: Box::new(|_, _| (Duration::ZERO, true)),
            running: Vec::new(),
            backoffs: Backoffs::default(),
            report: pace.watch.report.then(|| Report::new(pace.watch)),
            wake_ups: 0,
        }
    }

    fn input(mut self, millis: u64, bytes: impl Into<Vec<u8>>) -> Simulation {
        self.arrivals.push_back((ms(millis), bytes.into()));
        self
    }

    fn endless_lines(self) -> Simulation {
        Simulation { endless: Some(b"x\n".repeat(4096)), ..self }
    }

    /// Bytes that are never materialised, as when they are spliced.
    fn endless_bytes(mut self) -> Simulation {
        self.feed.buffer.point_at(Rc::new(File::open("/dev/null").unwrap()), 1 << 62);
        self
    }

    fn late(self, lateness: impl FnMut(Time) -> Duration + 'static) -> Simulation {
        Simulation { lateness: Box::new(lateness), ..self }
    }

    fn reader(self, reader: impl FnMut(Time, Cost) -> Duration + 'static) -> Simulation {
        Simulation { reader: Box::new(reader), ..self }
    }

    fn command(self, command: impl FnMut(Time, &Job) -> (Duration, bool) + 'static) -> Simulation {
        Simulation { command: Box::new(command), ..self }
    }

    fn run(self) -> Simulation {
        self.until(Time::NEVER)
    }

    fn until(mut self, end: Time) -> Simulation {
        self.try_until(end).unwrap();
        self
    }

    fn try_until(&mut self, end: Time) -> Result<()> {
        let mut idle_steps = 0;
        while self.now <= end {
            let before =
                (self.now, self.counters.moved(), self.counters.released, self.arrivals.len());
            let wake = self.step()?;
            if self.feed.is_exhausted()
                && self.gate.is_empty()
                && self.running.len() + self.backoffs.count() == 0
            {
                break;
            }
            assert!(wake < Time::NEVER || end < Time::NEVER, "it hangs at {:?}", self.now);
            if wake > self.now {
                self.now = wake + (self.lateness)(wake);
                self.wake_ups += 1;
            }
            let after =
                (self.now, self.counters.moved(), self.counters.released, self.arrivals.len());
            idle_steps = if before == after { idle_steps + 1 } else { 0 };
            assert!(idle_steps < 8, "it spins at {:?}", self.now);
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Time> {
        self.end_jobs();
        self.produce();
        self.read();
        let room = match &self.jobs {
            Some(jobs) => {
                Room::Jobs { is_blocked: false, free_slots: jobs.slots - self.running.len() as u64 }
            }
            None => Room::Stream {
                is_blocked: false,
                unread_bytes: Some(self.log.pipe.iter().map(|cost| cost.bytes).sum()),
            },
        };
        let mut wake =
            self.gate.step(self.now, &mut self.feed, room, &mut self.log, &mut self.counters)?;
        self.read();
        for (job, receipt) in std::mem::take(&mut self.log.started) {
            let (length, succeeds) = (self.command)(self.now, &job);
            self.running.push((self.now + length, succeeds, job, receipt));
        }
        if self.feed.wants_input() {
            wake = wake.min(self.arrivals.front().map_or(self.now, |&(at, _)| at));
            self.is_idle = self.arrivals.front().is_some_and(|&(at, _)| at > self.now);
        }
        if self.counters.hold == Hold::Input && !self.is_idle {
            self.counters.hold = Hold::Nothing;
        }
        if let Some(report) = &mut self.report {
            report.observe(self.now, &self.counters);
            self.counters.jobs.ended.clear();
            wake = wake.min(report.wake());
        }
        if !self.log.pipe.is_empty() {
            wake = wake.min(self.reader_returns);
        }
        Ok(self
            .running
            .iter()
            .map(|attempt| attempt.0)
            .fold(wake.min(self.backoffs.next_due()), Time::min))
    }

    fn produce(&mut self) {
        if !self.feed.wants_input() || self.arrivals.front().is_some_and(|&(at, _)| at > self.now) {
            return;
        }
        match self.arrivals.pop_front().map(|(_, bytes)| bytes).or_else(|| self.endless.clone()) {
            Some(bytes) => {
                self.feed.buffer.spare(bytes.len()).copy_from_slice(&bytes);
                self.feed.buffer.commit(bytes.len());
            }
            None => self.feed.buffer.finish(),
        }
        if std::mem::take(&mut self.is_idle) {
            self.gate.input_resumes();
        }
    }

    fn read(&mut self) {
        if self.now >= self.reader_returns && !self.log.pipe.is_empty() {
            let taken = self.log.pipe.drain(..).fold(Cost::ZERO, |sum, cost| sum + cost);
            self.reads.push((self.now, taken.of(self.unit)));
            self.reader_returns = self.now + (self.reader)(self.now, taken);
        }
    }

    fn end_jobs(&mut self) {
        let (now, Some(options)) = (self.now, &self.jobs) else { return };
        for (_, succeeded, job, receipt) in self.running.extract_if(.., |attempt| attempt.0 <= now)
        {
            let outcome = if succeeded { Ok(()) } else { Err(Fault::Status(1)) };
            self.gate.complete(receipt, options.feedback(outcome));
            let latency = now - receipt.due;
            self.counters.jobs.ended.push(Outcome {
                started: receipt.released,
                latency,
                failed: !succeeded,
            });
            if let Some(wait) =
                outcome.err().and_then(|fault| options.retry.wait(job.attempt.retries, fault))
            {
                self.backoffs.add(job, now + wait);
            }
        }
        while let Some(job) = self.backoffs.take_due(now) {
            self.gate.retry(now, job.run(), job.tag(), &mut self.counters);
        }
    }

    /// When each record was released, in milliseconds.
    fn times(&self) -> Vec<u64> {
        self.times_of("")
    }

    fn times_of(&self, prefix: &str) -> Vec<u64> {
        let sent = self.log.sent.iter().filter(|sent| sent.bytes.starts_with(prefix.as_bytes()));
        sent.flat_map(|sent| vec![sent.at.0 / 1_000_000; sent.cost.records as usize]).collect()
    }

    fn events(&self) -> Vec<(Time, u64)> {
        self.log.sent.iter().map(|sent| (sent.at, sent.cost.of(self.unit))).collect()
    }

    fn output(&self) -> String {
        String::from_utf8(self.log.sent.iter().flat_map(|sent| sent.bytes.clone()).collect())
            .unwrap()
    }

    fn dropped(&self) -> &str {
        str::from_utf8(&self.log.dropped).unwrap()
    }

    fn passed(&self) -> u64 {
        self.counters.passed.of(self.unit)
    }
}

const SECOND: Duration = Duration::from_secs(1);

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A pause of `length` that strikes once, the first time it is asked at or after `at`.
fn once(at: Time, length: Duration) -> impl FnMut(Time) -> Duration {
    let mut pause = Some(length);
    move |now| pause.take_if(|_| now >= at).unwrap_or_default()
}

/// Up to `most` of lateness, at random but repeatably.
fn jitter(seed: u64, most: Duration) -> impl FnMut(Time) -> Duration {
    let mut random = fastrand::Rng::with_seed(seed);
    move |_| most.mul_f64(random.f64())
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!(
        (actual - expected).abs() <= expected * share,
        "{actual} is not within {share} of {expected}"
    );
}
