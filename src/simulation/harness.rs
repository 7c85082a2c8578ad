//! Builds the real loop from a command line, runs it in a `World`, and tells what came of it.

use std::cell::{Ref, RefMut};
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::processes::{Behaviour, Scripted, Start, Starts};
use super::support::{ms, task};
use super::world::*;
use crate::app::{Parts, Pipeline};
use crate::control::{Control, Listener, Reply, Request, Runner};
use crate::counters::{Counters, KeyRanking};
use crate::exit::Exit;
use crate::jobs::Jobs;
use crate::limit::Limits;
use crate::os::{Event, Ready, Waits};
use crate::output::{Purpose, Screen, SideFile, SideFiles};
use crate::record::Input;
use crate::schedule::Scheduler;
use crate::settings::{Destination, Flow, Run, Task};
use crate::shared::SharedBucket;
use crate::sink::Sink;
use crate::stream::Stream;
use crate::units::{Cost, Time, Unit};
use crate::watch::Watch;

/// A pipeline with either sink.
trait Running {
    fn turn(&mut self) -> bool;
    fn close(&mut self) -> Exit;
    fn observed(&self) -> (&Counters, &dyn KeyRanking);
}

impl<S: Sink> Running for Pipeline<S, FakeHost> {
    fn turn(&mut self) -> bool {
        Pipeline::turn(self)
    }

    fn close(&mut self) -> Exit {
        Pipeline::close(self)
    }

    fn observed(&self) -> (&Counters, &dyn KeyRanking) {
        Pipeline::observed(self)
    }
}

/// The command of `--while`.
struct ScriptedCheck {
    script: Box<dyn FnMut(Time) -> (Duration, bool)>,
    /// When the running check ends, and whether it passes.
    running: Option<(Time, bool)>,
}

impl Runner for ScriptedCheck {
    fn start(&mut self, now: Time, _command: &OsStr) -> std::io::Result<()> {
        let (length, passes) = (self.script)(now);
        self.running = Some((now + length, passes));
        Ok(())
    }

    fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        waits.until(self.running.map_or(Time::NEVER, |(ends, _)| ends));
    }

    fn advance(&mut self, now: Time, _ready: &Ready) -> Option<u8> {
        self.running.filter(|&(ends, _)| ends <= now).map(|(_, passes)| u8::from(!passes))
    }

    fn finish(&mut self) -> String {
        self.running = None;
        String::new()
    }
}

/// Those of `set --pid`, soonest first.
struct ScriptedRequests(VecDeque<(Time, Request)>);

impl Listener for ScriptedRequests {
    fn waits<'a>(&'a self, _now: Time, waits: &mut Waits<'a>) {
        waits.until(self.0.front().map_or(Time::NEVER, |&(at, _)| at));
    }

    fn serve(&mut self, now: Time, _: &Ready, reply: &dyn Fn(Request) -> Reply) -> Vec<Request> {
        let due = std::iter::from_fn(|| Some(self.0.pop_front_if(|(at, _)| *at <= now)?.1));
        due.filter(|&request| !matches!(reply(request), Reply::Refused(_))).collect()
    }
}

type Join = Box<dyn FnOnce(Limits) -> SharedBucket>;

/// Set it up with the methods that take `self`, then `run` it, or run it `until` a moment.
///
/// `--dropped` and `--stats` are given on the command line as usual, but go to the fields here.
/// Jobs always have a `--failed` file.
pub struct Simulation {
    pub stderr: FakeFile,
    pub dropped: FakeFile,
    pub failed: FakeFile,
    pub stats: FakeFile,
    /// Set once the run has ended.
    pub exit: Option<Exit>,
    pub unit: Unit,
    world: SharedWorld,
    starts: Starts,
    settings: Option<Run>,
    processes: Option<Scripted>,
    check: Option<ScriptedCheck>,
    join: Option<Join>,
    requests: VecDeque<(Time, Request)>,
    pipeline: Option<Box<dyn Running>>,
}

impl Simulation {
    pub fn new(command_line: &str) -> Simulation {
        // Keys are hashed with a random seed.
        fastrand::seed(0);
        let Task::Run(run) = task(command_line).unwrap() else {
            panic!("{command_line} does not pace")
        };
        let world = World::new();
        let [stderr, dropped, failed, stats] = [(); 4].map(|()| FakeFile::new(&world));
        let simulation = Simulation {
            stderr,
            dropped,
            failed,
            stats,
            exit: None,
            unit: run.flow.schedule.unit,
            world,
            starts: Starts::default(),
            settings: Some(*run),
            processes: None,
            check: None,
            join: None,
            requests: VecDeque::new(),
            pipeline: None,
        };
        simulation
            .command(|_| Behaviour::new(Duration::ZERO, true))
            .check(|_| (Duration::ZERO, true))
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// Changes anything about the world that has no method of its own.
    pub fn with(self, change: impl FnOnce(&mut World)) -> Simulation {
        change(&mut self.world());
        self
    }

    pub fn input(self, millis: u64, bytes: impl Into<Vec<u8>>) -> Simulation {
        let arrival = Some((ms(millis), bytes.into())).filter(|(_, bytes)| !bytes.is_empty());
        self.with(|world| world.arrivals.extend(arrival))
    }

    pub fn endless(self, bytes: impl Into<Vec<u8>>) -> Simulation {
        self.with(|world| world.endless = Some(Endless::Bytes(bytes.into())))
    }

    pub fn endless_lines(self) -> Simulation {
        self.endless(b"x\n".repeat(4096))
    }

    pub fn endless_bytes(self) -> Simulation {
        self.with(|world| world.endless = Some(World::endless_bytes()))
    }

    pub fn late(self, lateness: impl FnMut(Time) -> Duration + 'static) -> Simulation {
        self.with(|world| world.lateness = Box::new(lateness))
    }

    /// The reader empties the pipe, and then works on what it took for this long.
    pub fn reader(self, absence: impl FnMut(Time, Cost) -> Duration + 'static) -> Simulation {
        self.with(|world| world.reader.absence = Box::new(absence))
    }

    pub fn wall_clock(self, wall: impl Fn(Time) -> SystemTime + 'static) -> Simulation {
        self.with(|world| world.wall = Box::new(wall))
    }

    pub fn signal(self, millis: u64, signal: rustix::process::Signal) -> Simulation {
        self.with(|world| world.signals.push_back((ms(millis), Event::End(signal.as_raw()))))
    }

    /// Runs `dripfeed set --pid PID WORDS` at that time. Give these in order of time.
    pub fn set(mut self, millis: u64, words: &str) -> Simulation {
        let Task::Ask(query) = task(&format!("set --pid 1 {words}")).unwrap() else {
            panic!("{words} is no request to a run")
        };
        self.requests.push_back((ms(millis), query.request));
        self
    }

    /// For `--while`: how long a check that starts now takes, and whether it passes.
    pub fn check(self, script: impl FnMut(Time) -> (Duration, bool) + 'static) -> Simulation {
        Simulation {
            check: Some(ScriptedCheck { script: Box::new(script), running: None }),
            ..self
        }
    }

    pub fn command(self, script: impl FnMut(&Start) -> Behaviour + 'static) -> Simulation {
        self.processes(Scripted::new(script))
    }

    pub fn processes(self, processes: Scripted) -> Simulation {
        Simulation { starts: processes.starts(), processes: Some(processes), ..self }
    }

    /// Puts the whole flow on the shared bucket that `join` gives.
    pub fn shared(self, join: impl FnOnce(Limits) -> SharedBucket + 'static) -> Simulation {
        Simulation { join: Some(Box::new(join)), ..self }
    }

    pub fn run(self) -> Simulation {
        self.until(Time::NEVER)
    }

    /// Runs every turn that begins by `end`. It can be run on afterwards.
    pub fn until(self, end: Time) -> Simulation {
        self.until_with_horizon(end, end)
    }

    /// As `until`, but a sleep with no end lasts until `horizon`. Runs that share a store take
    /// turns this way.
    pub fn until_with_horizon(mut self, end: Time, horizon: Time) -> Simulation {
        self.world().horizon = horizon;
        let mut pipeline = self.pipeline.take().unwrap_or_else(|| self.build());
        let mut idle_turns = 0;
        while self.exit.is_none() && self.now() <= end {
            let progress = |pipeline: &dyn Running| {
                let (counters, world) = (pipeline.observed().0, self.world.borrow());
                let outside = (world.now, world.consumed.len(), world.writes.len());
                (outside, counters.moved(), counters.released, counters.jobs.running)
            };
            let before = progress(&*pipeline);
            let goes_on = pipeline.turn();
            idle_turns = if before == progress(&*pipeline) { idle_turns + 1 } else { 0 };
            assert!(idle_turns < 5000, "it spins at {:?}", self.now());
            if !goes_on {
                self.exit = Some(pipeline.close());
                let ended = self.now();
                // The reader goes on to empty the pipe.
                self.world().pass_until(Time::NEVER);
                self.world().now = ended;
            }
        }
        Simulation { pipeline: Some(pipeline), ..self }
    }

    fn build(&mut self) -> Box<dyn Running> {
        crate::notice::start_run();
        let Run { flow, destination } = self.settings.take().unwrap();
        let screen = Rc::new(Screen::on(Box::new(self.stderr.clone()), flow.is_quiet));
        let (stdout, mut files) = (Box::new(StdoutPipe(self.world.clone())), SideFiles::default());
        let restamper = flow.restamper();
        match destination {
            Destination::Stdout(options) => self.assemble(
                flow,
                Stream::new(options, stdout, &screen).restamping(restamper),
                screen,
                files,
            ),
            Destination::Command(options) => {
                let processes = Box::new(self.processes.take().unwrap());
                let jobs =
                    Jobs::open(*options, stdout, screen.clone(), &mut files, processes).unwrap();
                let failed = side_file(&mut files, "failed", &self.failed, Purpose::Keep);
                self.assemble(flow, jobs.with_failed(failed).restamping(restamper), screen, files)
            }
        }
    }

    fn assemble(
        &mut self,
        flow: Flow,
        sink: impl Sink + 'static,
        screen: Rc<Screen>,
        mut files: SideFiles,
    ) -> Box<dyn Running> {
        let may_drop = flow.dropped.is_some() || flow.schedule.overflow.drops();
        let dropped =
            may_drop.then(|| side_file(&mut files, "dropped", &self.dropped, Purpose::Keep));
        let stats =
            flow.stats.map(|_| side_file(&mut files, "stats", &self.stats, Purpose::Inform));
        let shared = self.join.take().map(|join| join(flow.schedule.pacer.plan.flow().clone()));
        let requests = Box::new(ScriptedRequests(std::mem::take(&mut self.requests)));
        let control =
            Control::new(flow.control, Box::new(self.check.take().unwrap()), Some(requests));
        Box::new(Pipeline::new(Parts {
            host: FakeHost(self.world.clone()),
            runs_jobs: flow.schedule.batch.is_some(),
            repeats: flow.input.source.repeat,
            input: Input::new(
                Box::new(Producer { world: self.world.clone(), has_closed: false }),
                flow.input,
            ),
            scheduler: Scheduler::new(flow.schedule, shared, dropped.clone()),
            control,
            watch: Watch::new(flow.watch, screen.clone(), stats, None),
            length: flow.length,
            sink,
            files,
            dropped,
            screen,
        }))
    }

    pub fn now(&self) -> Time {
        self.world.borrow().now
    }

    pub fn counters(&self) -> &Counters {
        self.pipeline.as_ref().expect("it has been run").observed().0
    }

    pub fn keys(&self) -> &dyn KeyRanking {
        self.pipeline.as_ref().expect("it has been run").observed().1
    }

    pub fn passed(&self) -> u64 {
        self.counters().passed.of(self.unit)
    }

    pub fn starts(&self) -> Ref<'_, Vec<Start>> {
        self.starts.borrow()
    }

    /// Each line that was written, or the record of each attempt, and when.
    pub fn sent(&self) -> Vec<(Time, String)> {
        if !self.starts().is_empty() {
            return self
                .starts()
                .iter()
                .map(|start| (start.at, start.record().to_owned()))
                .collect();
        }
        let mut lines: Vec<(Time, String)> = Vec::new();
        for write in &self.world.borrow().writes {
            for piece in String::from_utf8_lossy(&write.bytes).split_inclusive('\n') {
                match lines.last_mut() {
                    Some((_, line)) if !line.ends_with('\n') => line.push_str(piece),
                    _ => lines.push((write.at, piece.to_owned())),
                }
            }
        }
        lines
    }

    /// When each line was written or attempt started, in milliseconds.
    pub fn times(&self) -> Vec<u64> {
        self.times_of("")
    }

    pub fn times_of(&self, prefix: &str) -> Vec<u64> {
        let sent = self.sent().into_iter().filter(|(_, record)| record.starts_with(prefix));
        sent.map(|(at, _)| at.0 / 1_000_000).collect()
    }

    /// What was written at each moment, in the rate's unit.
    pub fn events(&self) -> Vec<(Time, u64)> {
        let world = self.world.borrow();
        let cost = |write: &Write| Cost {
            records: lines_in(&write.bytes),
            bytes: write.length,
            tokens: 0,
        };
        let moments = world.writes.chunk_by(|one, next| one.at == next.at);
        moments.map(|all| (all[0].at, all.iter().map(|it| cost(it).of(self.unit)).sum())).collect()
    }

    /// What the reader took each time, in the rate's unit.
    pub fn reads(&self) -> Vec<(Time, u64)> {
        self.world.borrow().reads.iter().map(|&(at, cost)| (at, cost.of(self.unit))).collect()
    }

    pub fn output(&self) -> String {
        let writes = &self.world.borrow().writes;
        String::from_utf8(writes.iter().flat_map(|write| &write.bytes).copied().collect()).unwrap()
    }

    pub fn last_stats(&self) -> Value {
        serde_json::from_str(self.stats.text().lines().last().expect("--stats was given")).unwrap()
    }
}

fn side_file(files: &mut SideFiles, name: &str, file: &FakeFile, purpose: Purpose) -> SideFile {
    files.add(SideFile::new(name.into(), Box::new(file.clone()), None), purpose)
}
