//! From the command line to checked settings.

mod actions;
mod args;
mod command;
mod completions;
mod conflicts;
mod habits;
mod limits;
mod limits_file;
mod manual;
mod number;
mod pace;
mod quota;
mod rate;
mod replay;
mod seeing;
mod span;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, FromArgMatches, Subcommand};

use actions::Action;
use args::Cli;

use crate::exit::Exit;
use crate::settings::Task;
use crate::text;

pub fn parse(arguments: Vec<OsString>) -> Result<Task> {
    task(&arguments).map_err(|error| Exit::Usage.because(format!("{error:#}")))
}

fn task(arguments: &[OsString]) -> Result<Task> {
    ensure!(arguments.len() > 1, "a RATE is needed\n\n{}", manual::short_help().trim_end());
    let is_action = arguments[1].to_str().is_some_and(Action::has_subcommand);
    if !is_action && let Some(message) = habits::explain_stray_words(arguments) {
        bail!(message);
    }
    let mut command = manual::command();
    let matches = match command.try_get_matches_from_mut(arguments) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => bail!(complaint(error)),
        Err(request) if is_action || request.kind() != ErrorKind::DisplayHelp => {
            return Ok(Task::Print(request.to_string().into()));
        }
        Err(_) if arguments.iter().any(|word| word == "--help") => {
            return Ok(Task::Print(manual::long_help().into()));
        }
        Err(_) => return Ok(Task::Print(manual::short_help().into())),
    };
    let cli = Cli::from_arg_matches(&matches)?;
    if let Some(document) = cli.generate {
        return Ok(Task::Print(manual::generate(document)?));
    }
    if let Some(action) = cli.action {
        return actions::task(action);
    }
    if !cli.has_command() {
        ensure!(arguments[arguments.len() - 1] != "--", "-- must be followed by a COMMAND");
        matches.get_raw("rate").into_iter().flatten().for_each(habits::mention_bare_rate);
    }
    let is_given =
        |it: &&Arg| matches.value_source(it.get_id().as_str()) == Some(ValueSource::CommandLine);
    let given: Vec<_> = command.get_arguments().filter(is_given).map(manual::name).collect();
    conflicts::check(&cli, &given)?;
    Ok(Task::Run(Box::new(pace::settings(cli)?)))
}

fn complaint(mut error: clap::Error) -> String {
    // clap's own tip, to put -- before a word, would make it a COMMAND here.
    let cure = habits::cure(&error);
    if cure.is_some() {
        error.remove(ContextKind::SuggestedArg);
    }
    let cures = cure.map(Into::into).into_iter().collect();
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(cures));
    error.remove(ContextKind::Usage);
    if let Some(ContextValue::String(value)) = error.get(ContextKind::InvalidValue) {
        let value = text::excerpt(hide_password(value).as_bytes());
        error.insert(ContextKind::InvalidValue, ContextValue::String(value));
    }
    let message =
        hide_password(&error.to_string()).replace("'[RATE]'", "RATE").replace("'<RATE>'", "RATE");
    let lines = message.trim_start_matches("error: ").lines().filter(|line| !line.is_empty());
    lines.map(|line| text::printable(line.as_bytes())).collect::<Vec<_>>().join("\n")
}

/// A store's URL in the wrong place must not be echoed whole.
fn hide_password(text: &str) -> String {
    match text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((before, after)) => format!("{before}://***@{after}"),
        None => text.to_owned(),
    }
}
