//! A pipe throttler. `docs/architecture.md` follows a record through these modules.

mod app;
mod cli;
mod control;
mod counters;
mod exit;
mod jobs;
mod limit;
mod notice;
mod os;
mod output;
mod record;
mod schedule;
mod settings;
mod shared;
#[cfg(test)]
mod simulation;
mod sink;
mod stream;
mod template;
mod text;
mod units;
mod watch;

use std::ffi::OsString;

use app::buckets;
pub use exit::Exit;
pub use os::die_by;
use settings::Task;

/// Does what the command line says. The first argument is the program's name.
pub fn run(arguments: Vec<OsString>) -> anyhow::Result<Exit> {
    match cli::parse(arguments)? {
        Task::Run(run) => app::run(*run),
        Task::Take(take) => buckets::take(take),
        Task::Status { location, name, as_json } => {
            buckets::status(&location, name.as_deref(), as_json)
        }
        Task::Set { bucket, change } => bucket.set(change).and_then(|()| buckets::conclude(b"")),
        Task::Ask(query) => buckets::conclude(control::ask(query)?.as_bytes()),
        Task::Print(text) => buckets::conclude(&text),
    }
}
