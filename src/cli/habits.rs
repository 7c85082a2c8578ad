//! Better errors for what people type out of habit with other tools.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::error::ContextKind;

use super::rate;
use crate::{notice, text};

/// To pv a bare number is bytes, and as lines a large one throttles nothing.
pub fn mention_bare_rate(typed: &OsStr) {
    if let Ok(number @ 10_000..) = typed.to_string_lossy().parse::<u64>() {
        notice::post(format!(
            "the rate counts lines; write {number}/s for that, or a byte rate like {number}B/s"
        ));
    }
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
            "the rate is the first word, with no option, and names its unit: pv -L 1m is dripfeed 1MiB/s; a second limit is a --quota",
        ),
        ("--speed", _) => Some("a speed takes the place of the rate: dripfeed 10x access.log"),
        ("-r" | "--no-run-if-empty", _) => Some(
            "the rate comes first, with no option: dripfeed 100/s; and empty input never runs a COMMAND",
        ),
        ("[RATE]", "take" | "status" | "set") => Some("that word comes before any option"),
        ("[RATE]", word) if Path::new(word).is_file() => {
            Some("the rate comes before any FILE, as in: dripfeed 100/s app.log")
        }
        // clap takes a negative number for options.
        (option, _) if matches!(option.as_bytes(), [b'-', b'.' | b'1'..=b'9', ..]) => {
            Some(rate::RANGE)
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
