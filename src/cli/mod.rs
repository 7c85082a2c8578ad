//! From the command line to checked settings.

mod args;
mod command;
mod completions;
mod conflicts;
mod control;
mod fields;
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
mod sharing;
mod span;
mod speed;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{FromArgMatches, Subcommand};

use args::{Action, Cli};

use crate::exit::Exit;
use crate::settings::Task;
use crate::text;

pub fn parse(arguments: Vec<OsString>) -> Result<Task> {
    task(&arguments).map_err(|error| Exit::Usage.because(format!("{error:#}")))
}

fn task(arguments: &[OsString]) -> Result<Task> {
    ensure!(arguments.len() > 1, "a RATE is needed\n\n{}", manual::short_help().trim_end());
    if let Some(message) = habits::explain_stray_words(arguments).filter(|_| !is_action(arguments))
    {
        bail!(message);
    }
    let cli = match manual::command().try_get_matches_from(arguments) {
        Ok(mut matches) => Cli::from_arg_matches_mut(&mut matches)?,
        Err(error) if error.use_stderr() => {
            bail!(habits::explain(arguments).unwrap_or_else(|| complaint(error)))
        }
        Err(request) => return Ok(Task::Print(help(&request, arguments).into_bytes())),
    };
    if let Some(document) = cli.generate {
        return Ok(Task::Print(manual::generate(document)?));
    }
    match cli.action {
        None => {
            let lacks_command =
                cli.command.is_empty() && arguments.last().is_some_and(|last| last == "--");
            ensure!(!lacks_command, "-- must be followed by a COMMAND");
            habits::mention_bare_rate(&cli, arguments);
            Ok(Task::Run(Box::new(pace::settings(cli)?)))
        }
        Some(action) => sharing::task(action),
    }
}

fn is_action(arguments: &[OsString]) -> bool {
    arguments[1].to_str().is_some_and(Action::has_subcommand)
}

fn help(request: &clap::Error, arguments: &[OsString]) -> String {
    if request.kind() != ErrorKind::DisplayHelp || is_action(arguments) {
        request.to_string()
    } else if arguments.iter().any(|word| word == "--help") {
        manual::long_help()
    } else {
        manual::short_help()
    }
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
