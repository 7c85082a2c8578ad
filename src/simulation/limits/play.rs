//! Runs a case on the real loop, and notes what could be seen from outside.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::case::*;
use crate::control::local_zone;
use crate::exit::Exit;
use crate::settings::Task;
use crate::shared::MemoryStore;
use crate::simulation::harness::Simulation;
use crate::simulation::processes::Behaviour;
use crate::simulation::support::*;
use crate::units::{Cost, Time};

/// No case has a reason to do nothing for this long, once its input and its changes are over. The
/// longest wait is for a minute's quota, and then another that a late reader was charged to.
const STUCK_AFTER: Duration = Duration::from_secs(130);

/// How long a check that hangs would take to pass.
const HANG: Duration = Duration::from_secs(25);

/// What one process did.
#[derive(PartialEq)]
pub struct Seen {
    pub sent: Vec<Sent>,
    pub reads: Vec<(Time, Cost)>,
    pub dropped: String,
    pub failed: String,
    pub checks: Vec<CheckRun>,
    /// `None` if it was stuck.
    pub exit: Option<Exit>,
}

/// A line, an attempt at a job, or a piece of a stream that is cut anywhere.
#[derive(Debug, PartialEq)]
pub struct Sent {
    pub at: Time,
    pub text: String,
    pub is_retry: bool,
}

impl Sent {
    /// The places in the input of its records, which must be whole.
    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        self.text.lines().map(|line| Record::number_in(line).expect("a whole record was sent"))
    }

    pub fn first_number(&self) -> usize {
        self.numbers().next().expect("a record was sent")
    }
}

/// A run of the `--while` command, as it would go if left alone.
#[derive(Clone, Copy, PartialEq)]
pub struct CheckRun {
    pub at: Time,
    pub length: Duration,
    pub passes: bool,
}

type CheckLog = Rc<RefCell<Vec<CheckRun>>>;

pub fn play(case: &Case) -> Vec<Seen> {
    let Sharing { processes, round_trip } =
        case.sharing.unwrap_or(Sharing { processes: 1, round_trip: 0 });
    let store = MemoryStore::new(millis(round_trip));
    let checks: Vec<_> = (0..processes).map(|_| CheckLog::default()).collect();
    let mut runs: Vec<_> = checks.iter().map(|log| prepare(case, &store, log.clone())).collect();
    let mut sets = case.sets.iter().filter(|set| set.target == Target::Name).peekable();
    let last_input = case.clumps.last().map_or(0, |clump| clump.at);
    let mut gives_up = ms(case.last_change().max(last_input)) + STUCK_AFTER;
    // The run that is furthest behind goes next, so that the store's clock never goes back.
    while let Some(next) =
        (0..processes).filter(|&it| runs[it].exit.is_none()).min_by_key(|&it| runs[it].now())
        && runs[next].now() <= gives_up
    {
        let (now, before) = (runs[next].now(), progress(&runs[next]));
        while let Some(set) = sets.next_if(|set| ms(set.at) <= now) {
            set_name(&store, set.at, &set.words());
        }
        let run = runs.remove(next).until_with_horizon(now, gives_up);
        if progress(&run) != before {
            gives_up = gives_up.max(now + STUCK_AFTER);
        }
        runs.insert(next, run);
    }
    runs.iter().zip(checks).map(|(run, log)| seen(case, run, log.take())).collect()
}

/// Puts a run on the bucket NAME.
pub fn share(simulation: Simulation, store: &MemoryStore) -> Simulation {
    let store = store.clone();
    simulation.shared(move |limits| store.open("NAME", limits))
}

/// Runs `dripfeed set NAME WORDS`.
pub fn set_name(store: &MemoryStore, millis: u64, words: &str) {
    let Task::Set { change, .. } = task(&format!("set NAME {words}")).unwrap() else {
        panic!("{words} is no change to a bucket")
    };
    store.set(ms(millis), "NAME", change);
}

/// A wall clock that reads 12:00, local time, so many milliseconds into the run.
pub fn noon_at(noon: u64) -> impl Fn(Time) -> SystemTime {
    let local = jiff::civil::date(2027, 1, 7).at(12, 0, 0, 0);
    let wall = SystemTime::try_from(local_zone().unwrap().to_timestamp(local).unwrap()).unwrap();
    move |now| wall - millis(noon) + (now - Time::START)
}

/// How long a reader is away after a read.
pub fn absence(reader: Reader) -> Box<dyn FnMut(Time, Cost) -> Duration> {
    match reader {
        Reader::Prompt => Box::new(|_, _| Duration::ZERO),
        Reader::Stalls { at, length } => {
            let mut stall = once(ms(at), millis(length));
            Box::new(move |now, _| stall(now))
        }
        Reader::Rests { works, rests } => Box::new(move |now, _| {
            let round = ms(works + rests);
            let within = Time(now.0 % round.0);
            if within < ms(works) { Duration::ZERO } else { round - within }
        }),
    }
}

fn prepare(case: &Case, store: &MemoryStore, log: CheckLog) -> Simulation {
    let mut run = case
        .with_command_line(Simulation::new)
        .wall_clock(noon_at(case.noon))
        .late(jitter(1, millis(case.lateness)))
        .reader(absence(case.reader));
    for clump in case.records().chunk_by(|one, next| case.is_replay() || one.at == next.at) {
        let text: String = clump.iter().map(|record| &*record.text).collect();
        run = run.input(if case.is_replay() { 0 } else { clump[0].at }, text);
    }
    for set in case.sets.iter().filter(|set| set.target == Target::Pid) {
        run = run.set(set.at, &set.words());
    }
    if let Some(Jobs { length, has_fail_if, .. }) = case.jobs {
        run = run.command(move |start| {
            let failures = Jobs::failures(Record::number_in(&start.arguments[0]).unwrap());
            match start.retries >= failures {
                true => Behaviour::new(millis(length), true).printing("done\n"),
                false if has_fail_if && start.retries == 0 => {
                    Behaviour::new(millis(length), true).printing("it was refused\n")
                }
                false => Behaviour::new(millis(length), false),
            }
        });
    }
    if let Some(Check { length, bad_from, bad_until, hangs }) = case.check {
        run = run.check(move |at: Time| {
            let is_bad = (ms(bad_from)..ms(bad_until)).contains(&at);
            let (length, passes) =
                if is_bad && hangs { (HANG, true) } else { (millis(length), !is_bad) };
            log.borrow_mut().push(CheckRun { at, length, passes });
            (length, passes)
        });
    }
    if case.sharing.is_some() { share(run, store) } else { run }
}

fn progress(run: &Simulation) -> [usize; 4] {
    let [dropped, failed] = [&run.dropped, &run.failed].map(|file| file.contents.borrow().len());
    [run.world().writes.len(), run.starts().len(), dropped, failed]
}

fn seen(case: &Case, run: &Simulation, checks: Vec<CheckRun>) -> Seen {
    let first_try = |(at, text)| Sent { at, text, is_retry: false };
    let sent = if case.jobs.is_some() {
        let attempts = run.starts().clone().into_iter().map(|start| Sent {
            at: start.at,
            text: start.arguments.iter().map(|record| format!("{record}\n")).collect(),
            is_retry: start.retries > 0,
        });
        attempts.collect()
    } else if case.cuts_anywhere() {
        let writes = &run.world().writes;
        let pieces = writes.iter().map(|it| (it.at, String::from_utf8_lossy(&it.bytes).into()));
        pieces.map(first_try).collect()
    } else {
        run.sent().into_iter().map(first_try).collect()
    };
    let (dropped, failed) = (run.dropped.text(), run.failed.text());
    Seen { sent, reads: run.world().reads.clone(), dropped, failed, checks, exit: run.exit }
}
