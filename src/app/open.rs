//! Checks and opens everything that a run needs, before anything is sent.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::Stat;

use super::Pipeline;
use crate::counters::Counters;
use crate::gate::{Cap, Gate, Overflow};
use crate::jobs::{Jobs, Journal};
use crate::os::{self, Clock, Signals, Sleep};
use crate::output::{Output, Sink, Spill, Target};
use crate::record::{self as input, Feed, Files, Finished, Framing, Reader};
use crate::screen::Screen;
use crate::settings::{Command, Pace};
use crate::shared::{Shared, Store};
use crate::text;
use crate::units::Time;
use crate::watch::Watch;

/// Small enough to stay in the processor's cache between the read and the write.
const READ_SIZE: usize = 128 * 1024;
/// Each read costs a step in a shared store, so those are fewer and larger.
const SHARED_READ_SIZE: usize = 1024 * 1024;
/// Often enough for a cap of 250 ms' worth.
const LOOK_GAP: Duration = Duration::from_millis(10);

impl Pipeline {
    pub fn open(mut pace: Pace) -> Result<Pipeline> {
        let screen = Rc::new(Screen::new(pace.is_quiet));
        let files = Files::check(&pace.files)?;
        let mut outputs = Outputs::new(&files)?;
        let output = Output::open(&screen)?;
        let is_limited =
            !pace.limiter.is_unlimited() || pace.gate.keys.is_some() || pace.shared.is_some();
        let store = match &pace.shared {
            Some(bucket) => {
                let mut shared =
                    Shared::new(bucket.place.slot(&bucket.name), &bucket.name, pace.limiter);
                shared.join(Time::START)?;
                shared.tidy(&bucket.place);
                if pace.sleep == Sleep::Thread {
                    pace.gate.tick = shared.turn();
                }
                Store::Shared(Box::new(shared))
            }
            None => Store::memory(pace.limiter),
        };

        let dropped = pace.dropped.map(|path| outputs.spill("--dropped", &path)).transpose()?;
        let failed = pace.command.as_ref().and_then(|command| command.failed.as_ref());
        let failed = failed.map(|path| outputs.spill("--failed", path)).transpose()?;
        let (target, finished) = match pace.command {
            Some(command) => {
                outputs.command(command, &screen).map(|(target, done)| (target, Some(done)))?
            }
            None => (Target::Stdout, None),
        };
        let stats = pace.stats.map(|path| outputs.afresh("--stats", &path)).transpose()?;

        let is_stdout = matches!(target, Target::Stdout);
        if matches!(pace.gate.backlog, Some(Cap::Amount(_))) && !output.is_pipe() {
            screen.notice("stdout is not a pipe, so --backlog has no effect");
        }
        pace.gate.backlog = match pace.gate.backlog.filter(|_| is_stdout) {
            Some(cap @ Cap::Amount(_)) if output.is_pipe() => Some(cap),
            Some(cap) if is_limited && output.is_pipe() => Some(cap),
            // Quotas must still hear of writes that were held up.
            Some(_) if is_limited && output.may_block() => Some(Cap::Off),
            _ => (pace.watch.report && is_stdout).then_some(Cap::Off),
        };
        let framing = pace.gate.framing;
        let options = input::Options {
            read_size: if pace.shared.is_some() { SHARED_READ_SIZE } else { READ_SIZE },
            repeat: pace.repeat,
            for_jobs: !is_stdout,
            may_splice: os::CAN_SPLICE
                && output.is_pipe()
                && (framing, pace.gate.overflow) == (Framing::Stream, Overflow::Wait)
                && pace.gate.poisson_seed.is_none()
                && !pace.repeat,
            doubts_framing: pace.doubts_framing,
        };
        let look_gap = match pace.gate.backlog {
            None => Duration::MAX,
            Some(Cap::Automatic) if !pace.watch.report => LOOK_GAP,
            Some(_) => Duration::ZERO,
        };
        let sink = Sink { output, target, dropped, failed, look_gap, next_look: Time::START };
        let input_size = files.size().filter(|_| !pace.repeat);
        Ok(Pipeline {
            signals: Signals::catch(sink.jobs().is_some()).context("cannot catch signals")?,
            watch: Watch::new(pace.watch, screen.clone(), stats, input_size),
            reader: Reader::new(files, framing, options),
            feed: Feed::new(framing, pace.pass, finished),
            gate: Gate::new(pace.gate, store),
            sink,
            screen,
            counters: Counters::default(),
            ends_at: pace.length.map_or(Time::NEVER, |length| Time::START + length),
            repeats: pace.repeat,
            input_is_ready: false,
            input_error: None,
            clock: Clock::start(pace.sleep),
        })
    }
}

/// Opens the files that are written, and keeps each from being an input or another of them.
struct Outputs<'a> {
    inputs: &'a Files,
    opened: Vec<(&'static str, Stat)>,
}

impl Outputs<'_> {
    fn new(inputs: &Files) -> Result<Outputs<'_>> {
        let mut outputs = Outputs { inputs, opened: Vec::new() };
        outputs
            .claim("stdout", rustix::fs::fstat(std::io::stdout()).context("cannot use stdout")?)?;
        Ok(outputs)
    }

    fn claim(&mut self, role: &'static str, stat: Stat) -> Result<()> {
        if let Some(input) = self.inputs.same_as(&stat) {
            bail!("{input} is both an input and {role}; write to another file");
        }
        if let Some((other, _)) =
            self.opened.iter().find(|(_, other)| os::is_same_file(other, &stat))
        {
            bail!("{other} and {role} are the same file; give each its own");
        }
        self.opened.push((role, stat));
        Ok(())
    }

    fn open(
        &mut self,
        role: &'static str,
        path: &Path,
        options: &mut OpenOptions,
    ) -> Result<(File, String)> {
        let name = text::path(path);
        let failed = || format!("cannot write to {name}");
        let file = options.append(true).create(true).open(path).with_context(failed)?;
        self.claim(role, rustix::fs::fstat(&file).with_context(failed)?)?;
        Ok((file, name))
    }

    fn spill(&mut self, role: &'static str, path: &Path) -> Result<Spill> {
        self.open(role, path, &mut File::options()).map(|(file, name)| Spill::new(file, name))
    }

    /// Empties the file only once it is known not to be an input.
    fn afresh(&mut self, role: &'static str, path: &Path) -> Result<(File, String)> {
        let (file, name) = self.open(role, path, &mut File::options())?;
        let stat = rustix::fs::fstat(&file)?;
        let is_stderr =
            rustix::fs::fstat(std::io::stderr()).is_ok_and(|other| os::is_same_file(&stat, &other));
        if os::Medium::of(&stat) == os::Medium::File && !is_stderr {
            file.set_len(0).with_context(|| format!("cannot write to {name}"))?;
        }
        Ok((file, name))
    }

    fn command(&mut self, command: Command, screen: &Rc<Screen>) -> Result<(Target, Finished)> {
        let identity = command.options.template.fingerprint();
        if command.is_dry_run {
            let finished = command.journal.map(|path| peek_journal(&path, identity)).transpose()?;
            return Ok((Target::DryRun(command.options.template), finished.unwrap_or_default()));
        }
        let open = |path: std::path::PathBuf| {
            let (file, name) = self.open("--resume", &path, File::options().read(true))?;
            Journal::open(file, name, identity)
        };
        let (journal, finished) = command.journal.map(open).transpose()?.unzip();
        let jobs = Jobs::new(command.options, journal, screen.clone())?;
        Ok((Target::Jobs(Box::new(jobs)), finished.unwrap_or_default()))
    }
}

fn peek_journal(path: &Path, command: u128) -> Result<Finished> {
    let name = text::path(path);
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Finished::default()),
        file => Ok(Journal::read(
            &file.with_context(|| format!("cannot read {name}"))?,
            &name,
            command,
        )?
        .0),
    }
}
