//! Help and the man page: the options as declared in `args`, with the examples and lists here.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::{Cli, Document};
use super::completions;
use crate::text;

const USAGE: [&str; 5] = [
    "dripfeed RATE [OPTIONS] [FILE...]",
    "dripfeed RATE [OPTIONS] [FILE...] -- COMMAND [ARG...]",
    "dripfeed take NAME RATE [OPTIONS]",
    "dripfeed status [NAME | --pid PID]",
    "dripfeed set (NAME | --pid PID) (RATE | --pause | --clear)",
];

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
    ("dripfeed take api 5/s && curl -fsSLg \"$url\"", "one limit for many scripts"),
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

const EXIT_STATUSES: [(&str, &str); 10] = [
    ("0", "Done; also when records were dropped as asked, or a stream's reader closed the pipe."),
    ("1", "An input, output or store error, or --pid names none of your dripfeeds."),
    ("2", "A usage error, including options that make no sense together."),
    ("3", "The downstream was not seen to sustain the rate of --expect."),
    ("75", "take would have to wait longer than --max-wait."),
    ("123", "A job failed for good."),
    ("126, 127", "COMMAND cannot be run, or was not found."),
    (
        "INT",
        "Starts nothing new, gives running jobs up to 10 s to finish, then dies by INT. A second INT stops them at once.",
    ),
    ("TERM, HUP", "Stops running jobs, finishes its notices and files, then dies by that signal."),
    (
        "PIPE",
        "stdout's reader left while jobs remained: running jobs finish, then it dies by SIGPIPE.",
    ),
];

const ENVIRONMENT: [(&str, &str); 5] = [
    ("DRIPFEED_STORE", "The default for --store."),
    (
        "DRIPFEED_REPLY",
        "Set for each job: a file to which it may write HTTP response headers, such as Retry-After.",
    ),
    ("TZ", "The local time zone, for --during and a quota @local."),
    ("XDG_STATE_HOME", "Shared buckets live in dripfeed/ under it; by default ~/.local/state."),
    ("TMPDIR", "Where large job outputs, and a pipe under --repeat, are kept."),
];

/// The options that `-h` has room for.
const COMMON: [&str; 10] =
    ["burst", "quota", "drop", "queue", "key", "jobs", "retries", "shared", "ramp", "progress"];
const HELP_WIDTH: usize = 100;

pub fn command() -> Command {
    Cli::command().override_usage(USAGE.join("\n       "))
}

pub fn short_help() -> String {
    let mut command = command();
    command.build();
    let examples = EXAMPLES[..SHORT_EXAMPLES].iter();
    let examples = examples.map(|(example, why)| format!("  {example:<49} # {why}\n"));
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
        examples.collect::<String>(),
        options.collect::<String>()
    )
}

pub fn long_help() -> String {
    let examples = EXAMPLES.map(|(example, why)| format!("  # {why}\n  {example}\n")).concat();
    let (statuses, variables) = (columns(&EXIT_STATUSES), columns(&ENVIRONMENT));
    let after =
        format!("Examples:\n{examples}\nExit status:\n{statuses}\nEnvironment:\n{variables}");
    command().long_about(DESCRIPTION).after_long_help(after).render_long_help().to_string()
}

/// Terms, with their meanings wrapped beside them.
fn columns(entries: &[(&str, &str)]) -> String {
    let width = entries.iter().map(|(term, _)| term.len()).max().unwrap_or(0);
    let entry = |(term, meaning): &(&str, &str)| {
        let indent = " ".repeat(width + 4);
        let meaning = text::wrap(meaning.split(' '), " ", HELP_WIDTH - 1 - indent.len());
        format!("  {term:<width$}  {}\n", meaning.replace('\n', &format!("\n{indent}")))
    };
    entries.iter().map(entry).collect()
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
