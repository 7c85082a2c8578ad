//! The options of `take`, `status` and `set`, and the tasks that they make.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum, ValueHint};
use rustix::process::Pid;

use super::args::{Limits, Spacing};
use super::number::{duration, positive_duration};
use super::rate::{self, Amount, Limit};
use super::{limits, quota, values};
use crate::control::{Query, Request};
use crate::limit::{Quota, Shape};
use crate::settings::{self, Task};
use crate::shared::{Change, Location, NamedBucket};
use crate::units::{Cost, Override, Unit};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Wait for a turn in a shared bucket
    Take(Take),
    /// Show shared buckets, or a running dripfeed
    Status(Status),
    /// Change the rate of a shared bucket, or of a running dripfeed
    Set(Set),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TurnSpacing {
    /// At equal intervals
    Even,
    /// The rate's AMOUNT in one step each PERIOD
    Batch,
}

#[derive(Args)]
pub struct Take {
    /// The bucket; any text
    #[arg(value_parser = values::name)]
    pub name: String,
    /// Its rate, such as 5/s
    #[arg(value_parser = rate::limit)]
    pub rate: Limit,
    /// How much may be taken at once, after a lull [default: 1]
    #[arg(short, long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub burst: Option<Amount>,
    /// Spread turns 'even' (the default), or by 'batch'
    #[arg(long, value_name = "HOW", ignore_case = true, hide_possible_values = true)]
    pub spacing: Option<TurnSpacing>,
    /// Also never exceed this in any window
    #[arg(long, value_name = "AMOUNT/PERIOD", value_parser = quota::parse)]
    pub quota: Vec<Quota>,
    /// How much to take: tokens if a limit counts them, and else in the rate's unit [default: 1]
    #[arg(long, value_name = "AMOUNT", value_parser = rate::amount)]
    pub cost: Option<Amount>,
    /// If the turn is further off, print the seconds to wait, and exit 75
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_wait: Option<Duration>,
    #[command(flatten)]
    pub store: Store,
    /// Turn notices off, but not errors
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Status {
    /// Show only this bucket
    #[arg(value_parser = values::name)]
    pub name: Option<String>,
    /// Show one of your running dripfeeds instead of a bucket
    #[arg(long, value_name = "PID", value_parser = values::pid, conflicts_with_all = ["name", "store"])]
    pub pid: Option<Pid>,
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub store: Store,
}

#[derive(Args)]
#[command(override_usage = "dripfeed set <NAME> <RATE|--pause|--clear|--reset> [OPTIONS]\n       \
                            dripfeed set --pid <PID> <RATE|--pause|--clear> [OPTIONS]")]
pub struct Set {
    /// The bucket; left out with --pid
    #[arg(value_parser = values::name)]
    pub name: Option<String>,
    /// The rate for everything on it
    #[arg(value_parser = rate::limit)]
    pub rate: Option<Limit>,
    /// Act on one of your running dripfeeds instead of a bucket
    #[arg(long, value_name = "PID", value_parser = values::pid, conflicts_with_all = ["store", "reset"])]
    pub pid: Option<Pid>,
    /// Let nothing pass
    #[arg(long)]
    pub pause: bool,
    /// Go back to each process's own rate
    #[arg(long)]
    pub clear: bool,
    /// Forget the bucket's level and quota history
    #[arg(long)]
    pub reset: bool,
    /// After this long, go back to what was in force before
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    #[arg(conflicts_with_all = ["clear", "reset"])]
    pub length: Option<Duration>,
    #[command(flatten)]
    pub store: Store,
}

#[derive(Args)]
pub struct Store {
    /// Where buckets live: a directory, or a redis:// or rediss:// URL
    #[arg(long, value_name = "PLACE", value_hint = ValueHint::DirPath)]
    pub store: Option<OsString>,
}

impl Store {
    pub fn bucket(self, name: String) -> Result<NamedBucket> {
        Ok(NamedBucket { location: self.location()?, name })
    }

    /// The variable is read here and not by clap, whose help would show its password.
    fn location(self) -> Result<Location> {
        Location::parse(self.store.or_else(|| std::env::var_os("DRIPFEED_STORE")).as_deref())
    }
}

pub fn task(action: Action) -> Result<Task> {
    match action {
        Action::Take(given) => take(given).map(Task::Take),
        Action::Status(Status { pid: Some(pid), json, .. }) => {
            Ok(Task::Ask(Query { pid, request: Request::Status, as_json: json }))
        }
        Action::Status(Status { name, json, store, .. }) => {
            Ok(Task::Status { location: store.location()?, name, as_json: json })
        }
        Action::Set(given) => set(given),
    }
}

fn take(given: Take) -> Result<settings::Take> {
    let Take { rate: Limit(rate), burst, spacing, quota, cost, .. } = given;
    ensure!(
        rate.is_some() || (burst.is_none() && spacing.is_none()),
        "--burst and --spacing need a rate to act on; give one instead of 'unlimited'"
    );
    let unit = rate.map(|rate| rate.unit).or(cost.and_then(|cost| cost.unit));
    let unit = unit.or(quota.first().map(|quota| quota.size().unit)).unwrap_or(Unit::Records);
    let spacing = (spacing == Some(TurnSpacing::Batch)).then_some(Spacing::Batch);
    let limits = limits::limits(rate, unit, &Limits { burst, spacing, quota }, Shape::default())?;
    let counts = |unit| limits.sizes().any(|limit| limit.unit == unit);
    let cost = if counts(Unit::Tokens) || unit == Unit::Tokens {
        let amount = cost.filter(|cost| cost.unit.is_none_or(|unit| unit == Unit::Tokens));
        let tokens = amount.context("a limit in tokens needs --cost N, the tokens to take")?.value;
        ensure!(counts(Unit::Tokens), "a --cost in tokens needs a limit in tokens");
        ensure!(
            limits.can_afford(tokens),
            "--cost is more tokens than a quota holds, or than the rate allows in a day"
        );
        Cost { tokens, ..Cost::record(0) }
    } else {
        let amount = cost.map_or(Ok(1), |cost| limits::in_unit(cost, unit, "--cost"))?;
        if unit == Unit::Bytes { Cost::record(amount) } else { Cost::only(unit, amount) }
    };
    ensure!(
        cost.bytes > 0 || !counts(Unit::Bytes),
        "with a count rate or tokens, take has no bytes to charge to a byte limit; use a bucket for each"
    );
    if let Some(quota) = limits.too_small_for(cost) {
        bail!("--cost can never fit --quota {quota}; raise the quota");
    }
    let bucket = given.store.bucket(given.name)?;
    Ok(settings::Take { bucket, limits, cost, patience: given.max_wait, is_quiet: given.quiet })
}

fn set(mut given: Set) -> Result<Task> {
    let Some(pid) = given.pid else {
        let name = given.name.take().context("set needs the NAME of a bucket, or --pid PID")?;
        return Ok(Task::Set { change: change(&given)?, bucket: given.store.bucket(name)? });
    };
    ensure!(given.rate.is_none(), "set takes a NAME or --pid, but not both");
    // With no NAME, the RATE stands in its place.
    let rate = given.name.as_deref().map(rate::limit).transpose();
    given.rate = rate.context("with --pid, set takes no NAME, and that is not a RATE")?;
    let request = match change(&given)? {
        Change::Override(to, length) => Request::Set { to, length },
        Change::Clear | Change::Reset => Request::Clear,
    };
    Ok(Task::Ask(Query { pid, request, as_json: false }))
}

fn change(given: &Set) -> Result<Change> {
    let changes = [
        given.rate.map(|Limit(rate)| Change::Override(Override::Rate(rate), given.length)),
        given.pause.then_some(Change::Override(Override::Pause, given.length)),
        given.clear.then_some(Change::Clear),
        given.reset.then_some(Change::Reset),
    ];
    let choices =
        if given.pid.is_some() { "--pause or --clear" } else { "--pause, --clear or --reset" };
    match changes.into_iter().flatten().collect::<Vec<_>>()[..] {
        [change] => Ok(change),
        [] => bail!("set needs a RATE, {choices}"),
        _ => bail!("set takes only one of a RATE, {choices}"),
    }
}
