//! Better errors for what people type out of habit with other tools.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;

use clap::error::ContextKind;

use super::args::Cli;
use super::number::{Fraction, split_number};
use super::{rate, speed};
use crate::text;

/// To pv a bare number is bytes, and as lines a large one throttles nothing.
pub fn mention_bare_rate(cli: &Cli, arguments: &[OsString]) {
    let is_rate = |word: &&str| speed::tempo(word).ok() == cli.rate;
    let typed = arguments.iter().filter_map(|word| word.to_str()).find(is_rate);
    let number = typed.and_then(|word| word.parse::<u64>().ok());
    if let Some(number @ 10_000..) = number.filter(|_| cli.command.is_empty()) {
        crate::notice::post(format!(
            "the rate counts lines; write {number}/s for that, or a byte rate like {number}B/s"
        ));
    }
}

/// A message for a command line that clap refused, if it shows a known habit.
pub fn explain(arguments: &[OsString]) -> Option<String> {
    let words: Vec<String> =
        arguments.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let (options, _) =
        words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let first = options.first()?;
    let is_negative = first.strip_prefix('-').is_some_and(|rest| {
        rest.starts_with(|digit| matches!(digit, '1'..='9' | '.')) || rest.starts_with("0.")
    });
    if is_negative {
        return Some(format!(
            "'{}' is out of range: {}",
            text::printable(first.as_bytes()),
            rate::RANGE
        ));
    }
    let (at, option, attached) = options.iter().enumerate().find_map(|(at, word)| {
        rate_option(word).map(|(option, attached)| (at, option, attached))
    })?;
    if at > 0 && speed::tempo(first).is_ok() {
        // The rate is already in its place, so moving another there would make it a FILE.
        return (option == "--speed").then(|| {
            "a replay's speed takes the place of the rate, as in: dripfeed 10x access.log".into()
        });
    }
    let mut rest = words.clone();
    let word = rest.remove(at);
    let value =
        if attached.is_empty() && at < rest.len() { rest.remove(at) } else { attached.to_owned() };
    let rate = if matches!(option, "--rate" | "-r") {
        // To xargs and pv, -r takes no value.
        if option == "-r" && speed::tempo(&value).is_err() {
            return None;
        }
        value
    } else if option == "--speed" {
        if Fraction::parse(&value).is_ok() { format!("{value}x") } else { value }
    } else {
        // pv lets -L end a cluster, as in -qlL.
        let cluster = word.split('L').next().filter(|cluster| option == "-L" && cluster.len() > 1);
        rest.splice(..0, cluster.map(String::from));
        let is_cluster = |word: &String| word.starts_with('-') && !word.starts_with("--");
        let counts_lines =
            rest.iter().any(|word| word == "--line-mode" || is_cluster(word) && word.contains('l'));
        rest.retain(|word| word != "--line-mode");
        from_pv(&value, counts_lines)
    };
    let rate = if rate.is_empty() { "RATE".into() } else { rate };
    let command: Vec<_> =
        std::iter::once(&rate).chain(&rest).map(|word| text::shell_word(word.as_bytes())).collect();
    let what = if option == "--speed" { "a replay's speed" } else { "the rate" };
    Some(format!("{what} comes first, with no {option}:\n  dripfeed {}", command.join(" ")))
}

/// What to type instead of the word that clap refused.
pub fn cure(error: &clap::Error) -> Option<&'static str> {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    match (&*context(ContextKind::InvalidArg), &*context(ContextKind::InvalidValue)) {
        ("-P" | "--max-procs", _) => Some("-j N runs N commands at a time"),
        ("--delay" | "--interval", _) => {
            Some("a delay is written as the rate: 1/2s is one every 2 seconds")
        }
        ("--colsep" | "-C" | "--header", _) => Some(
            "--delimiter C splits lines into {1} and {2}; --csv reads rows under a header, for {name}",
        ),
        ("--joblog", _) => Some(
            "--results FILE logs each finished record, and --resume FILE skips those already done",
        ),
        ("--max-args" | "-N", _) => Some("-n N, or --batch N, gives each job up to N records"),
        ("--halt", _) => Some("--max-failures N starts nothing new after N jobs have failed"),
        ("-L" | "--rate" | "--rate-limit" | "--limit-rate", _) => Some(
            "the rate is the first word, with no option; a second limit is a --quota, as in --quota 1MB/s",
        ),
        ("-r" | "--no-run-if-empty", _) => Some(
            "the rate comes first, with no option: dripfeed 100/s; and empty input never runs a COMMAND",
        ),
        ("[RATE]", "take" | "status" | "set") => Some("that word comes before any option"),
        ("[RATE]", word) if Path::new(word).is_file() => {
            Some("the rate comes before any FILE, as in: dripfeed 100/s app.log")
        }
        _ => None,
    }
}

/// A message for words that clap would take for FILEs, but that were plainly meant otherwise.
pub fn explain_stray_words(arguments: &[OsString]) -> Option<String> {
    let words: Vec<_> = arguments.iter().skip(1).map(|word| word.to_string_lossy()).collect();
    let is_stray = |word: &str| !Path::new(word).exists();
    if words.iter().any(|word| word == "{}" && is_stray(word))
        && !words.iter().any(|word| word == "--" || word == "-I")
    {
        return Some(
            "a command goes at the end, after --, as in: dripfeed 5/s urls.txt -- curl -fsSLg {} -o {:url}"
                .into(),
        );
    }
    let is_detached = |pair: &[Cow<str>]| {
        matches!((&*pair[0], &*pair[1]), ("--drop" | "-d", "oldest")) && is_stray("oldest")
    };
    if words.split(|word| word == "--").next()?.windows(2).any(is_detached) {
        return Some("write --drop=oldest, with the =".into());
    }
    let (amount, unit) = match &words[..] {
        [amount, slash, period, ..] if slash == "/" => (amount, format!("/{period}")),
        [amount, unit, ..] => (amount, unit.to_string()),
        _ => return None,
    };
    let joined = format!("{amount}{unit}");
    let is_split =
        !unit.starts_with(|first: char| first.is_ascii_digit()) && rate::rate(&joined).is_ok();
    (is_split && !amount.contains('/') && is_stray(&unit))
        .then(|| format!("write the rate as one word: {}", text::printable(joined.as_bytes())))
}

/// Another tool's option for a rate, and any value attached to it.
fn rate_option(word: &str) -> Option<(&'static str, &str)> {
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    let long_options = ["--rate", "--rate-limit", "--limit-rate", "--speed"];
    if let Some(option) = long_options.into_iter().find(|&option| option == name) {
        return Some((option, value));
    }
    if let Some(value) =
        word.strip_prefix("-r").filter(|value| !value.starts_with(char::is_alphabetic))
    {
        return Some(("-r", value));
    }
    let (cluster, value) = word.strip_prefix('-')?.split_once('L')?;
    cluster.chars().all(|letter| letter.is_ascii_lowercase()).then_some(("-L", value))
}

/// pv counts bytes unless told otherwise, and its k, m and g are powers of 1024.
fn from_pv(value: &str, counts_lines: bool) -> String {
    let (number, suffix) = split_number(value);
    let suffix = suffix.to_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == suffix);
    match (Fraction::parse(number), power) {
        (Ok(count), Some(power)) if counts_lines => {
            format!("{}/s", count.times(1 << (10 * power), 1).floor())
        }
        (Ok(_), Some(0)) => format!("{number}B/s"),
        (Ok(_), Some(_)) => format!("{number}{suffix}iB/s"),
        _ => value.to_owned(),
    }
}
