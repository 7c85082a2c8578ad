//! Checks and opens everything that a run needs, before anything is sent.

use std::fs::File;
use std::io;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::host::SystemHost;
use super::pipeline::{Parts, Pipeline};
use crate::control::Control;
use crate::exit::Exit;
use crate::jobs::{Jobs, System};
use crate::os::Medium;
use crate::output::{Descriptor, Port, Purpose, Screen, SideFiles};
use crate::record::{Files, Input, Supply};
use crate::schedule::{PacerOptions, Scheduler};
use crate::settings::{Destination, Flow, Run};
use crate::shared::SharedBucket;
use crate::sink::Sink;
use crate::stream::Stream;
use crate::text;
use crate::watch::Watch;

pub fn run(Run { flow, destination }: Run) -> Result<Exit> {
    let restamper = flow.restamper();
    let preview = flow.input.replay.as_ref().and_then(|replay| replay.preview.clone());
    match (destination, preview) {
        (Destination::Stdout(options), Some(preview)) => {
            let nowhere = File::create("/dev/null").context("cannot open /dev/null")?;
            let nowhere = Box::new(Descriptor::new(nowhere));
            let exit = run_with(flow, |_, screen, _| Ok(Stream::new(options, nowhere, screen)))?;
            if exit == Exit::Done {
                super::buckets::print(preview.borrow().describe().as_bytes())?;
            }
            Ok(exit)
        }
        (Destination::Stdout(options), None) => run_with(flow, |stdout, screen, _| {
            Ok(Stream::new(options, stdout, screen).restamping(restamper))
        }),
        (Destination::Command(options), _) => run_with(flow, |stdout, screen, files| {
            Jobs::open(*options, stdout, screen.clone(), files, Box::new(System::new()?))
                .map(|jobs| jobs.restamping(restamper))
        }),
    }
}

fn run_with<S: Sink>(
    mut flow: Flow,
    open_sink: impl FnOnce(Box<dyn Port>, &Rc<Screen>, &mut SideFiles) -> Result<S>,
) -> Result<Exit> {
    let screen = Rc::new(Screen::new(flow.is_quiet));
    let inputs = Files::check(&flow.files)?;
    let limits_file = flow
        .limits_file
        .iter()
        .filter_map(|path| Some((text::path(path), rustix::fs::stat(path).ok()?)));
    let mut files =
        SideFiles::beside(inputs.identities().into_iter().chain(limits_file).collect())?;
    let PacerOptions { plan, poisson_seed, .. } = &flow.schedule.pacer;
    let join = |bucket| SharedBucket::open(bucket, plan.flow(), poisson_seed.is_some());
    let shared = flow.shared.as_ref().map(join).transpose()?;
    let dropped =
        flow.dropped.map(|path| files.open("--dropped", &path, Purpose::Keep)).transpose()?;
    let stdout = Descriptor::new(io::stdout());
    let runs_jobs = flow.schedule.batch.is_some();
    flow.input.feeds_pipe =
        stdout.medium() == Medium::Pipe && !runs_jobs && flow.schedule.key.is_none();
    let sink = open_sink(Box::new(stdout), &screen, &mut files)?;
    let stats = flow.stats.map(|path| files.open("--stats", &path, Purpose::Inform)).transpose()?;
    let repeats = flow.input.source.repeat;
    let input_size = if repeats { None } else { inputs.size() };
    let parts = Parts {
        watch: Watch::new(flow.watch, screen.clone(), stats, input_size),
        input: Input::new(Box::new(inputs), flow.input),
        scheduler: Scheduler::new(flow.schedule, shared, dropped.clone()),
        // Signals are caught only now, since opening a FIFO waits for its reader.
        host: SystemHost::start(flow.sleep, runs_jobs)?,
        control: Control::open(flow.control, runs_jobs),
        length: flow.length,
        sink,
        files,
        dropped,
        screen,
        repeats,
        runs_jobs,
    };
    Ok(Pipeline::new(parts).run())
}
