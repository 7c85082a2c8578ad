//! Help and the man page: the options as declared in `args`, the examples here, and `manual.txt`.

use std::io::{self, Write};

use clap::builder::StyledStr;
use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::{Cli, Document};
use super::completions;

const USAGE: &str = "dripfeed RATE [OPTIONS] [FILE...]
       dripfeed RATE [OPTIONS] [FILE...] -- COMMAND [ARG...]
       dripfeed take NAME RATE [OPTIONS]
       dripfeed status [NAME | --pid PID]
       dripfeed set (NAME | --pid PID) (RATE | --pause | --clear)";

const DESCRIPTION: &str = "dripfeed copies its input to stdout at an exact, even rate, or starts a \
command for each record at that rate, or replays a log by its own timestamps. Nothing is lost or \
changed unless --drop is given. Idle input and a stalled reader earn no credit, so there is no flood \
afterwards.";

/// `-h` shows the first `SHORT_EXAMPLES` of these.
const EXAMPLES: [(&str, &str); 12] = [
    ("tail -f app.log | dripfeed 100/s", "100 lines/s, none lost"),
    ("tail -f app.log | dripfeed 100/s --drop", "shed the excess"),
    ("curl -fsSLg \"$url\" | dripfeed 2MB/s -p > file", "bytes, with a progress bar"),
    ("dripfeed 5/s urls.txt -- curl -fsSLg {} -o {:url}", "a command for each line"),
    ("dripfeed 10x access.log | ./consumer", "replay a log, 10x as fast"),
    ("dripfeed take api 5/s && curl -fsSLg \"$url\"", "one limit for many scripts"),
    (
        "tail -F app.log | dripfeed 10/s --drop --multiline --pass ERROR --mark",
        "shed whole events, keep the errors, and mark the gaps",
    ),
    (
        "dripfeed 1/s --key host -j8 --retries 4 urls.txt -- curl -fsSLg {} -o {:url}",
        "one request a second to each host",
    ),
    (
        "dripfeed 20/s --csv users.csv -j8 -- curl -fsS \"$api/users/{id}\" --json {:json}",
        "an API call for each row",
    ),
    (
        "tar -c data | dripfeed 50MB/s --during mon-fri,08:00-18:00=1MB/s > data.tar",
        "slower in office hours",
    ),
    (
        "dripfeed 100/s --ramp 50000/s:30s --repeat app.log --report | ./consumer",
        "find what a downstream can take",
    ),
    (
        "dripfeed 5000/s --for 10 --repeat app.log --expect 5000/s | ./consumer",
        "exit 3 if it cannot take that much",
    ),
];
const SHORT_EXAMPLES: usize = 5;

const HELP_ENDING: &str = "\
Exit status: 1 error, 2 usage, 3 --expect not met, 75 past --max-wait, 123 a job failed.
The fine print is in the man page: man dripfeed, or dripfeed --generate man | man -l -
";

/// Sections (`# NAME`) of entries (`## TERM`), for the man page alone.
const DETAILS: &str = include_str!("manual.txt");

/// The options that `-h` has room for.
const COMMON: [&str; 10] =
    ["burst", "quota", "drop", "queue", "key", "jobs", "retries", "shared", "ramp", "progress"];

pub fn command() -> Command {
    Cli::command().override_usage(USAGE)
}

pub fn short_help() -> String {
    let mut command = command();
    command.build();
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
         RATE counts lines (100/s, 5/15s) or bytes (500kB/s, 8Mbit/s), or replays (10x).\n\n{}\n\
         See all options with --help.\n",
        examples(&EXAMPLES[..SHORT_EXAMPLES]),
        options.collect::<String>()
    )
}

pub fn long_help() -> String {
    format!("{}\nExamples:\n{}\n{HELP_ENDING}", command().render_help(), examples(&EXAMPLES))
}

fn examples(examples: &[(&str, &str)]) -> String {
    let lines = examples.iter().map(|(example, why)| match example.len() {
        ..50 => format!("  {example:<49} # {why}\n"),
        _ => format!("  # {why}\n  {example}\n"),
    });
    lines.collect()
}

pub fn generate(document: Document) -> io::Result<Vec<u8>> {
    Ok(match document {
        Document::Man => man_page()?,
        Document::Bash => completions::bash(command()).into(),
        Document::Zsh => completions::zsh(command()).into(),
        Document::Fish => completions::fish(command()).into(),
    })
}

fn man_page() -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    let mut command = command().long_about(DESCRIPTION);
    command.build();
    let man = Man::new(with_details(&command, ""));
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    // Hyphens and stretched blanks would make options and examples hard to read.
    page.write_all(b".nh\n.ad l\n")?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    list(&mut page, "EXAMPLES", EXAMPLES)?;
    man.render_options_section(&mut page)?;
    for action in command.get_subcommands() {
        let (name, mut section) = (action.get_name(), Vec::new());
        let options = with_details(action, name).mut_arg("help", |help| help.hide(true));
        Man::new(options).render_options_section(&mut section)?;
        let about = in_full(action.get_about(), name);
        let mut heading = Roff::new();
        heading.control("SH", ["DRIPFEED", &name.to_uppercase()]).text([roman(about)]);
        let section =
            String::from_utf8_lossy(&section).replace(".SH OPTIONS\n", &heading.to_roff());
        page.write_all(section.as_bytes())?;
    }
    list(&mut page, "EXIT STATUS", entries("EXIT STATUS"))?;
    list(&mut page, "ENVIRONMENT", entries("ENVIRONMENT"))?;
    Ok(page)
}

/// `action` is the name of `command` if it is a subcommand, and otherwise empty.
fn with_details(command: &Command, action: &str) -> Command {
    command.clone().mut_args(|argument| {
        let heading = format!("{action} {}", name(&argument));
        let text = in_full(argument.get_help(), heading.trim_start());
        argument.long_help(text).hide_possible_values(false)
    })
}

/// A line of `--help`, and then what `manual.txt` has under `heading`.
fn in_full(line: Option<&StyledStr>, heading: &str) -> String {
    let details = entries("OPTIONS").filter(|&(term, _)| term == heading);
    let line = line.map(ToString::to_string).unwrap_or_default();
    details.fold(line + ".", |line, (_, text)| format!("{line}\n{text}"))
}

/// As it is typed: `--burst`, `-I` or `RATE`.
pub fn name(argument: &Arg) -> String {
    match (argument.get_long(), argument.get_short()) {
        (Some(long), _) => format!("--{long}"),
        (None, Some(short)) => format!("-{short}"),
        (None, None) => argument.get_id().as_str().to_uppercase(),
    }
}

/// The terms in one section of `manual.txt`, each with its text.
pub fn entries(section: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let body = DETAILS.split("\n# ").find_map(|body| body.strip_prefix(section));
    let entries = body.unwrap_or_default().split("\n## ").skip(1);
    entries.filter_map(|entry| entry.trim_end().split_once('\n'))
}

fn list<'a>(
    page: &mut Vec<u8>,
    heading: &str,
    entries: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", [heading]);
    for (term, meaning) in entries {
        roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    roff.to_writer(page)
}
