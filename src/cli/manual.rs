//! Help and the man page.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::{Cli, Document};
use super::completions;

const USAGE: [&str; 5] = [
    "dripfeed RATE [OPTIONS] [FILE...]",
    "dripfeed RATE [OPTIONS] [FILE...] -- COMMAND [ARG...]",
    "dripfeed take NAME RATE [OPTIONS]",
    "dripfeed status [NAME]",
    "dripfeed set NAME (RATE | --pause | --clear)",
];

const DESCRIPTION: &str = "dripfeed copies its input to stdout at an exact, even rate, or starts a \
command for each record at that rate. Nothing is lost or changed unless --drop is given. Idle input \
and a stalled reader earn no credit, so there is no flood afterwards.";

const EXAMPLES: [(&str, &str); 7] = [
    ("tail -f app.log | dripfeed 100/s", "100 lines a second, none lost"),
    ("tail -f app.log | dripfeed 100/s --drop", "shed the excess"),
    ("curl -s \"$url\" | dripfeed 2MB/s -p > file", "bytes, with a progress bar"),
    ("dripfeed 5/s urls.txt -- curl -fsO {}", "a command for each line"),
    (
        "dripfeed 1/s --key host -j8 --retries 4 urls.txt -- curl -fsO {}",
        "one request a second to each host",
    ),
    ("dripfeed take api 5/s && curl -s \"$url\"", "one limit for many scripts"),
    (
        "dripfeed 100/s --ramp 50000/s:30s --repeat app.log --report | ./consumer",
        "find what a downstream can take",
    ),
];

const EXIT_STATUSES: [(&str, &str); 7] = [
    ("0", "Done; also when records were dropped as asked, or the reader closed the pipe."),
    ("1", "An input, output or store error."),
    ("2", "A usage error, including options that make no sense together."),
    ("75", "take would have to wait longer than --max-wait."),
    ("123", "A job failed for good."),
    ("126, 127", "COMMAND cannot be run, or was not found."),
    (
        "signal",
        "On INT, TERM and HUP, dripfeed finishes its notices and files, then dies by that signal.",
    ),
];

const ENVIRONMENT: [(&str, &str); 3] = [
    ("DRIPFEED_STORE", "The default for --store."),
    ("XDG_STATE_HOME", "Shared buckets live in dripfeed/ under it; by default ~/.local/state."),
    ("TMPDIR", "Where large job outputs, and a pipe under --repeat, are kept."),
];

/// The options that `-h` has room for.
const COMMON: [&str; 10] =
    ["burst", "quota", "drop", "queue", "key", "jobs", "retries", "shared", "ramp", "progress"];

pub fn command() -> Command {
    Cli::command().override_usage(USAGE.join("\n       "))
}

pub fn short_help() -> String {
    let mut command = command();
    command.build();
    let examples = EXAMPLES[..4].iter().map(|(example, why)| format!("  {example:<42} # {why}\n"));
    let options =
        command.get_arguments().filter(|option| COMMON.contains(&option.get_id().as_str()));
    let options = options.map(|option| {
        let short = option.get_short().map_or("   ".into(), |short| format!("-{short},"));
        let help = option.get_help().map(ToString::to_string).unwrap_or_default();
        format!("  {short} {:<23} {help}\n", option.to_string())
    });
    format!(
        "Examples:\n{}\nUsage: dripfeed RATE [OPTIONS] [FILE...] [-- COMMAND [ARG...]]\n       \
         dripfeed take|status|set ...\n\
         RATE counts lines (100/s, 30/min, 5/15s) or bytes (500kB/s, 2MiB/s, 8Mbit/s).\n\n{}\n\
         See all options with --help.\n",
        examples.collect::<String>(),
        options.collect::<String>()
    )
}

pub fn long_help() -> String {
    let examples = EXAMPLES.map(|(example, why)| format!("  # {why}\n  {example}\n")).concat();
    let statuses =
        EXIT_STATUSES.map(|(status, meaning)| format!("  {status:<9} {meaning}\n")).concat();
    let after = format!("Examples:\n{examples}\nExit status:\n{statuses}");
    command().long_about(DESCRIPTION).after_long_help(after).render_long_help().to_string()
}

pub fn generate(document: Document) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    Ok(match document {
        Document::Man => man_page(&mut page).map(|()| page)?,
        Document::Bash => completions::bash(command()).into(),
        Document::Zsh => completions::zsh(command()).into(),
        Document::Fish => completions::fish(command()).into(),
    })
}

fn man_page(page: &mut Vec<u8>) -> io::Result<()> {
    let mut command = command().long_about(DESCRIPTION);
    command.build();
    let man = Man::new(command.clone());
    man.render_title(page)?;
    man.render_name_section(page)?;
    let mut synopsis = Roff::new();
    synopsis.control("nh", []).control("ad", ["l"]).control("SH", ["SYNOPSIS"]).control("nf", []);
    for usage in USAGE {
        synopsis.text([roman(usage)]);
    }
    synopsis.control("fi", []).to_writer(page)?;
    man.render_description_section(page)?;
    list(page, "EXAMPLES", &EXAMPLES)?;
    man.render_options_section(page)?;
    for action in command.get_subcommands() {
        let mut section = Vec::new();
        Man::new(action.clone().mut_arg("help", |help| help.hide(true)))
            .render_options_section(&mut section)?;
        let about = action.get_about().map(ToString::to_string).unwrap_or_default();
        let heading = format!(".SH \"DRIPFEED {}\"\n{about}.", action.get_name().to_uppercase());
        page.write_all(
            String::from_utf8_lossy(&section).replace(".SH OPTIONS", &heading).as_bytes(),
        )?;
    }
    list(page, "EXIT STATUS", &EXIT_STATUSES)?;
    list(page, "ENVIRONMENT", &ENVIRONMENT)
}

fn list(page: &mut Vec<u8>, heading: &str, entries: &[(&str, &str)]) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", [heading]);
    for &(term, meaning) in entries {
        roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    roff.to_writer(page)
}
