//! The grammar of RATE and AMOUNT, and of a replay's speed, which may stand for RATE.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;

use super::number::{self, Fraction, split_number};
use crate::units::{Rate, Unit, nanos};

pub const RANGE: &str = "a rate is from 1/week to 100_000_000_000/s (100GB/s), or 'unlimited'";
const QUOTA_RANGE: &str =
    "a quota is from 1 to 2^60 in a period, as in 1000/day; for no quota, leave the option out";
const LARGEST_AMOUNT: u128 = 1 << 60;
/// Speeds are kept to this many parts of one, which leaves the arithmetic room for the fastest.
const FINEST_PART: u128 = 1_000_000_000;
const SPEEDS: std::ops::RangeInclusive<f64> = 1e-6..=1e9;
const COUNT_WORDS: &[&str] = &[
    "l", "line", "r", "req", "request", "rec", "record", "job", "chunk", "msg", "message", "event",
];

/// An amount in another option. A bare number takes the rate's unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    pub value: u64,
    pub unit: Option<Unit>,
}

/// RATE as typed: `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(pub Option<Rate>);

/// What sets the pace: a rate, or the records' own stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tempo {
    Limit(Limit),
    /// In nanoseconds of the log's time.
    Speed(Rate),
}

impl Tempo {
    /// `None` if it is unlimited, or a speed.
    pub fn rate(self) -> Option<Rate> {
        match self {
            Tempo::Limit(limit) => limit.0,
            Tempo::Speed(_) => None,
        }
    }

    pub fn speed(self) -> Option<Rate> {
        match self {
            Tempo::Speed(speed) => Some(speed),
            Tempo::Limit(_) => None,
        }
    }
}

struct Quantity {
    value: Fraction,
    unit: Option<Unit>,
    /// Spelled like `Mbps`, which includes its period.
    is_per_second: bool,
}

pub fn limit(text: &str) -> Result<Limit> {
    if text.trim().eq_ignore_ascii_case("unlimited") {
        Ok(Limit(None))
    } else {
        rate(text).map(|rate| Limit(Some(rate)))
    }
}

pub fn rate(text: &str) -> Result<Rate> {
    let rate = any_rate(text, RANGE)?;
    let is_in_range = rate.worth(Duration::from_secs(7 * 86400)) >= 1
        && u128::from(rate.amount) <= 100 * u128::from(rate.denominator());
    ensure!(is_in_range, "it is out of range: {RANGE}");
    Ok(rate)
}

/// A quota over a sliding window.
pub fn quota(text: &str) -> Result<Rate> {
    ensure!(text.contains('/'), "a quota needs a period, as in 1000/day or 1GB/h");
    let quota = any_rate(text, QUOTA_RANGE)?;
    ensure!(quota.parts == 1, "a quota is a whole amount; write 1/2s and not 0.5/s");
    Ok(quota)
}

pub fn amount(text: &str) -> Result<Amount> {
    let Quantity { value, unit, is_per_second } = quantity(text.trim(), None)?;
    ensure!(
        !is_per_second,
        "this is an amount, not a rate; write a count, or a size such as 64KiB"
    );
    ensure!(value.bottom == 1 || unit == Some(Unit::Bytes), "it must be a whole number");
    ensure!((1..=LARGEST_AMOUNT).contains(&value.floor()), "it must be from 1 to 2^60");
    Ok(Amount { value: value.floor() as u64, unit })
}

/// `range` tells the user what is allowed.
fn any_rate(text: &str, range: &str) -> Result<Rate> {
    let (amount, period) =
        text.split_once('/').map_or((text, None), |(amount, period)| (amount, Some(period.trim())));
    let amount = amount.trim();
    ensure!(amount.starts_with(|first: char| first.is_ascii_digit() || first == '.'), "{range}");
    let Quantity { value, unit, is_per_second } = quantity(amount, Some(period.unwrap_or("s")))?;
    ensure!(
        !(is_per_second && period.is_some()),
        "'{amount}' is already per second; leave out the period"
    );
    let period = match period {
        None => Duration::from_secs(1),
        Some("") => bail!("the period is missing; write {amount}/s"),
        Some(unit) if unit.starts_with(char::is_alphabetic) => {
            number::duration(&format!("1{unit}"))?
        }
        Some(period) => number::duration(period)?,
    };
    let period_ns = nanos(period);
    let out_of_range = || anyhow!("it is out of range: {range}");
    ensure!(period_ns > 0 && value.top > 0 && value.floor() <= LARGEST_AMOUNT, out_of_range());
    // A long tail of decimals, as from a script's division, is cut to what the arithmetic holds.
    let (mut top, mut bottom) = (value.top, value.bottom);
    while bottom > 1
        && (top > LARGEST_AMOUNT || bottom * u128::from(period_ns) > u128::from(u64::MAX))
    {
        let coarser = bottom / 2;
        let whole = top / bottom * coarser;
        (top, bottom) = (whole + (top % bottom * coarser + bottom / 2) / bottom, coarser);
    }
    let rate = Rate {
        unit: unit.unwrap_or(Unit::Records),
        amount: top as u64,
        parts: bottom as u64,
        period_ns,
    };
    Some(rate).filter(|rate| rate.is_sound()).ok_or_else(out_of_range)
}

/// `period` is given for a rate, so that each reading of something ambiguous is ready to paste.
fn quantity(text: &str, period: Option<&str>) -> Result<Quantity> {
    let (number, word) = split_number(text);
    let per = period.map_or(String::new(), |period| format!("/{period}"));
    ensure!(!number.is_empty(), "expected a count, or a size such as 64KiB");
    number::refuse_comma(&format!("{text}{}", if word.ends_with("ps") { "" } else { &per }))?;
    let value = Fraction::parse(number)?;
    let lower = word.to_ascii_lowercase();
    let count = |unit, is_per_second| Ok(Quantity { value, unit, is_per_second });
    match lower.as_str() {
        "" => return count(None, false),
        "rps" | "qps" => return count(Some(Unit::Records), true),
        "token" | "tokens" | "point" | "points" => return count(Some(Unit::Tokens), false),
        _ if COUNT_WORDS.contains(&lower.strip_suffix('s').unwrap_or(&lower)) => {
            return count(Some(Unit::Records), false);
        }
        _ => {}
    }
    if let Some(scale @ ("k" | "m")) = lower.strip_suffix("tokens").map(str::trim_end) {
        let count = value.times(if scale == "k" { 1000 } else { 1_000_000 }, 1).floor();
        bail!("write the number in full: {count}tokens{per}");
    }
    let (prefix, multiplier, rest) = split_prefix(word);
    let size = |bits_in_unit, is_per_second| {
        Ok(Quantity {
            value: value.times(multiplier, bits_in_unit),
            unit: Some(Unit::Bytes),
            is_per_second,
        })
    };
    let (bytes, bits) = (format!("{number}{prefix}B{per}"), format!("{number}{prefix}bit{per}"));
    match (rest, rest.to_ascii_lowercase().as_str()) {
        ("B", _) | (_, "byte" | "bytes") => size(1, false),
        ("Bps", _) => size(1, true),
        (_, "bit" | "bits") => size(8, false),
        // To tc, "mbps" is megabytes.
        ("bps", _) if !word.starts_with(['m', 'g', 't']) => size(8, true),
        (_, "b" | "bps") => {
            bail!("'{word}' is ambiguous; write {bytes} for bytes, or {bits} for bits")
        }
        ("", _) => {
            let binary = format!("{number}{}iB{per}", prefix[..1].to_uppercase());
            let sizes = if prefix.len() == 2 { bytes } else { format!("{bytes} or {binary}") };
            let minutes = if word == "m" && period.is_some() {
                format!(", or {number}/min")
            } else {
                String::new()
            };
            let count = value.times(multiplier, 1).floor();
            bail!(
                "'{word}' is ambiguous; write {sizes} for bytes, or {count}{per} for a count{minutes}"
            )
        }
        _ if period.is_some() && number::duration(text).is_ok() => {
            bail!(
                "that is a duration; write 1/{number}{word} for one each time, or {number}/{word}"
            )
        }
        _ => {
            let period_tip =
                if period.is_some() { ", and any period after a slash: 30/min" } else { "" };
            bail!(
                "'{word}' is not a unit; write a plain count, tokens, or a size in B, kB, MB, GB, KiB, MiB, GiB or bit{period_tip}"
            )
        }
    }
}

/// The prefix of a size in its usual spelling, what it multiplies by, and the rest.
fn split_prefix(word: &str) -> (String, u64, &str) {
    let prefix = match word.to_ascii_uppercase().as_bytes() {
        [letter @ (b'K' | b'M' | b'G' | b'T' | b'P'), b'I', ..] => format!("{}i", *letter as char),
        [b'K', ..] => "k".into(),
        [letter @ (b'M' | b'G' | b'T' | b'P'), ..] => (*letter as char).into(),
        _ => String::new(),
    };
    let multiplier = format!("1{prefix}B").parse::<ByteSize>().map_or(1, |size| size.as_u64());
    let rest = &word[prefix.len()..];
    (prefix, multiplier, rest)
}

pub fn tempo(text: &str) -> Result<Tempo> {
    match split_number(text.trim()) {
        (number, "x" | "X" | "×") if !number.is_empty() => speed(number).map(Tempo::Speed),
        _ => limit(text).map(Tempo::Limit),
    }
}

/// One stage of `--ramp`.
pub fn stage(text: &str) -> Result<(Tempo, Duration)> {
    let (target, length) =
        text.rsplit_once(':').context("a stage is RATE:DURATION, as in 500/s:30s")?;
    let target = tempo(target)?;
    ensure!(target != Tempo::Limit(Limit(None)), "a ramp cannot go to 'unlimited'; give a rate");
    Ok((target, number::duration(length)?))
}

fn speed(number: &str) -> Result<Rate> {
    number::refuse_comma(&format!("{number}x"))?;
    let Fraction { top, bottom } = Fraction::parse(number)?;
    ensure!(
        SPEEDS.contains(&(top as f64 / bottom as f64)),
        "a speed is from 0.000001x to 1_000_000_000x"
    );
    let parts = bottom.min(FINEST_PART);
    let amount = top * parts / bottom;
    Ok(Rate { unit: Unit::Records, amount: amount as u64, parts: parts as u64, period_ns: 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_speed_is_exact_and_in_range() {
        let speed = |text| tempo(text).ok()?.speed().map(|speed| (speed.amount, speed.parts));
        assert_eq!(speed("10x"), Some((10, 1)));
        assert_eq!(speed(" 0.5 X"), Some((1, 2)));
        assert_eq!(speed("1_000_000_000x"), Some((1_000_000_000, 1)));
        assert_eq!(speed("0.333333333333333333333x"), Some((333_333_333, 1_000_000_000)));
        for refused in ["0x", "x", "1,5x", "-1x", "2000000000x", "1.2.3x", "10x/s"] {
            assert!(tempo(refused).is_err(), "{refused}");
        }
    }
}
