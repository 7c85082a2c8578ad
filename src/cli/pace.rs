//! From the options of a paced run to its settings.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::args::{self, Cli, Spacing};
use super::limits::{self, in_unit};
use super::limits_file::LimitsFile;
use super::values::{self, Backlog};
use super::{command, replay, seeing};
use crate::control::{self, Timetable};
use crate::limit::{KeyClass, KeyRules, Limits, Plan};
use crate::os::Sleep;
use crate::record::{Format, Framing, InputOptions, Key, ReadOptions};
use crate::schedule::{Overflow, PacerOptions, ScheduleOptions};
use crate::settings::{Destination, Flow, Run};
use crate::stream::{Cap, StreamOptions};
use crate::template::Mark;
use crate::units::{Override, Rate, Unit};
use crate::watch;

pub fn settings(cli: Cli) -> Result<Run> {
    let names_hosts = matches!(cli.keys.key, Some(Key::Host));
    let file = cli.keys.limits_file.as_deref().map(|path| LimitsFile::read(path, names_hosts));
    let file = file.transpose()?.unwrap_or_default();
    let unit = cli.rate().map(|rate| rate.unit).or(file.unit());
    let unit = unit.unwrap_or_else(|| unit_without_rate(&cli));
    let (framing, format) = framing(&cli, unit);
    let fit = |key: &Option<Key>, option| {
        key.clone().map(|key| values::fit_key(key, format, cli.keys.delimiter, option)).transpose()
    };
    let (key, cost) = (fit(&cli.keys.key, "--key")?, fit(&cli.units.cost, "--cost")?);
    let overflow = overflow(&cli.overflow, unit)?;
    let plan = limits::plan(&cli, &file, unit, overflow)?;
    let limits: Vec<Rate> = plan.sizes().chain(timetabled_rates(&cli)).collect();
    let counts_tokens = unit == Unit::Tokens || limits.iter().any(|it| it.unit == Unit::Tokens);
    match cost {
        Some(Key::Host) => bail!("--cost must find a number: field:N, regex:RE or json:PATH"),
        Some(_) => ensure!(
            limits.iter().any(|limit| limit.unit == Unit::Tokens),
            "--cost needs a limit in tokens, such as --quota 200000tokens/min"
        ),
        None => {
            ensure!(!counts_tokens, "a limit in tokens needs --cost, such as --cost json:tokens")
        }
    }
    let jobs = command::options(&cli, format, key.clone(), &limits)?;
    let has_fields = cli.units.csv
        || [&key, &cost, &cli.replay.time].iter().any(|it| matches!(it, Some(Key::Field { .. })))
        || jobs.as_ref().is_some_and(|jobs| jobs.template.has_columns());
    ensure!(
        has_fields || cli.keys.delimiter.is_none(),
        "--delimiter needs --csv, --key field:N, or a command that takes {{1}}"
    );
    let columns = jobs.as_ref().map(|jobs| jobs.template.required_columns());
    let length = length(&cli.testing)?;
    let watch = seeing::options(&cli, unit, framing, length)?;
    let sleep = cli.shaping.sleep.unwrap_or_default();
    let tick = if sleep == Sleep::Spin { Duration::ZERO } else { Duration::from_millis(1) };

    let input = InputOptions {
        source: ReadOptions {
            framing,
            repeat: cli.testing.repeat,
            separates_files: jobs.is_some() || cli.units.csv,
            for_jobs: jobs.is_some(),
            assumes_lines: unit == Unit::Records && chosen_framing(&cli.units).is_none(),
            is_replay: cli.is_replay(),
            is_jsonl: cli.units.jsonl,
        },
        grouping: replay::grouping(&cli, columns)?,
        replay: replay::options(&cli, format, tick)?,
        pass: cli.overflow.pass.clone(),
        feeds_pipe: false,
    };
    let is_poisson = cli.limits.spacing == Some(Spacing::Poisson);
    let schedule = ScheduleOptions {
        unit,
        overflow,
        key,
        key_rules: file.rules,
        cost,
        batch: jobs.is_some().then(|| cli.jobs.batch.unwrap_or(1)),
        marks_gaps: cli.overflow.mark.is_some(),
        ranks_busiest_keys: cli.seeing.progress,
        pacer: PacerOptions {
            plan,
            sheds: overflow == Overflow::Drop,
            tick,
            poisson_seed: is_poisson.then(|| cli.shaping.seed.unwrap_or_else(|| fastrand::u64(..))),
        },
    };
    let destination = match jobs {
        Some(options) => Destination::Command(Box::new(options)),
        None => Destination::Stdout(stream(&cli, &watch, framing, overflow)?),
    };
    let flow = Flow {
        control: control(&cli, schedule.pacer.plan.of(KeyClass::USUAL).unit())?,
        shared: cli.sharing.shared.map(|name| cli.sharing.store.bucket(name)).transpose()?,
        files: cli.files,
        limits_file: cli.keys.limits_file,
        dropped: cli.overflow.dropped,
        stats: cli.seeing.stats,
        is_quiet: cli.seeing.quiet,
        input,
        schedule,
        sleep,
        length,
        watch,
    };
    Ok(Run { flow: if cli.jobs.dry_run { without_effects(flow) } else { flow }, destination })
}

fn chosen_framing(units: &args::Units) -> Option<Framing> {
    match units {
        args::Units { null: true, .. } => Some(Framing::Terminated(0)),
        args::Units { chunk: Some(size), .. } => Some(Framing::Chunk(*size)),
        _ => (units.lines || units.csv || units.jsonl).then_some(Framing::LINES),
    }
}

fn framing(cli: &Cli, unit: Unit) -> (Framing, Format) {
    let needs_lines = unit == Unit::Records || needs_records(cli);
    let usual = if needs_lines { Framing::LINES } else { Framing::Stream };
    let framing = chosen_framing(&cli.units).unwrap_or(usual);
    let format = match framing {
        _ if cli.units.csv => Format::Csv,
        _ if cli.units.jsonl => Format::JsonLines,
        Framing::Terminated(0) => Format::NulEnded,
        Framing::Chunk(_) => Format::Chunks,
        _ => Format::Lines,
    };
    (framing, format)
}

fn needs_records(cli: &Cli) -> bool {
    cli.is_replay()
        || cli.replay.restamp
        || cli.overflow.drop.is_some()
        || cli.overflow.pass.is_some()
        || cli.keys.key.is_some()
        || cli.units.cost.is_some()
        || cli.replay.multiline.is_some()
        || cli.has_command()
        || cli.limits.quota.iter().any(|quota| quota.size().unit == Unit::Records)
}

/// With no rate to say, the other options do. Bytes is the default, since it takes any input.
fn unit_without_rate(cli: &Cli) -> Unit {
    let rates = timetabled_rates(cli).chain(cli.seeing.expect.iter().filter_map(|it| it.rate()));
    if let Some(unit) = rates.map(|rate| rate.unit).next() {
        return unit;
    }
    let backlog = match cli.shaping.backlog {
        Some(Backlog::Amount(amount)) => Some(amount),
        _ => None,
    };
    if let Some(amount) = cli.overflow.queue.or(backlog).or(cli.seeing.size) {
        return amount.unit.unwrap_or(Unit::Records);
    }
    let counts_records = needs_records(cli)
        || chosen_framing(&cli.units).is_some()
        || cli.sharing.shared.is_some() && cli.limits.quota.is_empty();
    if counts_records { Unit::Records } else { Unit::Bytes }
}

fn timetabled_rates(cli: &Cli) -> impl Iterator<Item = Rate> {
    cli.shaping.during.iter().filter_map(|span| match span.rate {
        Override::Rate(rate) => rate,
        Override::Pause => None,
    })
}

fn control(cli: &Cli, unit: Unit) -> Result<control::Options> {
    ensure!(
        timetabled_rates(cli).all(|rate| rate.unit == unit),
        "--during must be in the same unit as RATE: both counts, both bytes or both tokens"
    );
    let (spans, check) = (cli.shaping.during.clone(), cli.shaping.check.clone());
    ensure!(
        check.as_ref().is_none_or(|command| !command.as_encoded_bytes().trim_ascii().is_empty()),
        "--while needs a command, such as --while 'test ! -e stop'; an empty one would always pass"
    );
    let zone = (!spans.is_empty()).then(control::local_zone).transpose()?;
    let timetable = zone.map(|zone| Timetable { spans, zone });
    Ok(control::Options { unit, is_shared: cli.sharing.shared.is_some(), timetable, check })
}

fn overflow(options: &args::Overflow, unit: Unit) -> Result<Overflow> {
    let queue = options.queue.map(|queue| in_unit(queue, unit, "--queue")).transpose()?;
    Ok(match (queue, options.drop) {
        (None, None) => Overflow::Wait,
        (None, Some(_)) => Overflow::Drop,
        (Some(size), None) => Overflow::Queue(size),
        (Some(size), Some(victim)) => Overflow::DropQueue(size, victim),
    })
}

fn length(options: &args::Testing) -> Result<Option<Duration>> {
    let stages = options.ramp.iter().map(|&(_, length)| length).reduce(Duration::saturating_add);
    let stages = if options.repeat { stages } else { None };
    ensure!(
        stages != Some(Duration::ZERO),
        "under --repeat the run ends with the last stage of --ramp; give a stage a duration"
    );
    Ok(stages.into_iter().chain(options.length).min())
}

fn stream(
    cli: &Cli,
    watch: &watch::Options,
    framing: Framing,
    overflow: Overflow,
) -> Result<StreamOptions> {
    let backlog = match cli.shaping.backlog {
        Some(Backlog::Amount(amount)) => {
            Some(Cap::Amount(watch.unit, in_unit(amount, watch.unit, "--backlog")?))
        }
        // With no queue, a cap would hold up the producer sooner.
        _ if overflow == Overflow::Drop => None,
        Some(Backlog::Off) => Some(Cap::Off),
        None if watch.report => Some(Cap::LOAD_TEST),
        None => Some(Cap::USUAL),
    };
    let mark = cli.overflow.mark.as_ref().map(|template| {
        let template = template.as_ref().map(|text| text.as_encoded_bytes());
        Mark::new(template, watch.record.unwrap_or("record"))
    });
    Ok(StreamOptions {
        backlog,
        measures_reader: watch.report,
        mark: mark.transpose()?,
        terminator: framing.terminator().unwrap_or(b'\n'),
    })
}

/// A dry run is checked like the real one, but waits for nothing and changes no file or bucket.
fn without_effects(flow: Flow) -> Flow {
    let ScheduleOptions { unit, key, pacer, .. } = &flow.schedule;
    // Keys still divide the batches.
    let key = if flow.schedule.batch > Some(1) { key.clone() } else { None };
    let open = || Limits::unlimited(*unit);
    let plan =
        if key.is_some() { Plan::for_keys(vec![open()], open()) } else { Plan::for_flow(open()) };
    let pacer = PacerOptions { plan, sheds: false, poisson_seed: None, ..*pacer };
    Flow {
        control: control::Options { unit: *unit, is_shared: false, timetable: None, check: None },
        shared: None,
        dropped: None,
        stats: None,
        length: None,
        schedule: ScheduleOptions {
            overflow: Overflow::Wait,
            key,
            key_rules: KeyRules::default(),
            pacer,
            ..flow.schedule
        },
        ..flow
    }
}
