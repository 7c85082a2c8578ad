//! Decimal numbers as exact fractions, and durations made of them.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::units::NANOS_PER_SECOND;

const LONGEST: Duration = Duration::from_secs(10 * 365 * 86400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fraction {
    pub top: u128,
    pub bottom: u128,
}

impl Fraction {
    /// Digits with an optional point. Underscores may group them.
    pub fn parse(text: &str) -> Result<Fraction> {
        let digits = text.replace('_', "");
        let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
        let is_number = !(whole.is_empty() && decimals.is_empty())
            && whole.bytes().chain(decimals.bytes()).all(|byte| byte.is_ascii_digit());
        ensure!(is_number, "'{text}' is not a number");
        let decimals = &decimals[..decimals.len().min(18)];
        // What does not fit is far past every range, and is refused there.
        let top = format!("0{whole}{decimals}").parse().unwrap_or(u128::MAX);
        Ok(Fraction { top, bottom: 10u128.pow(decimals.len() as u32) }.times(1, 1))
    }

    pub fn times(self, top: u64, bottom: u64) -> Fraction {
        let (top, bottom) = (self.top.saturating_mul(top.into()), self.bottom * u128::from(bottom));
        let (mut divisor, mut rest) = (bottom, top % bottom);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Fraction { top: top / divisor, bottom: bottom / divisor }
    }

    pub fn floor(self) -> u128 {
        self.top / self.bottom
    }
}

/// Splits off the digits, points, commas and underscores at the start.
pub fn split_number(text: &str) -> (&str, &str) {
    let end = text.find(|letter: char| !letter.is_ascii_digit() && !".,_".contains(letter));
    let (number, rest) = text.split_at(end.unwrap_or(text.len()));
    (number, rest.trim_start())
}

/// A comma may be a decimal point or may group digits, so each reading is offered.
pub fn refuse_comma(text: &str) -> Result<()> {
    let (pointed, grouped) = (text.replace(',', "."), text.replace(',', ""));
    ensure!(
        !text.contains(',') || pointed.matches('.').count() == 1,
        "commas are ambiguous; write {grouped}"
    );
    ensure!(!text.contains(','), "a comma is ambiguous; write {pointed} or {grouped}");
    Ok(())
}

/// `90`, `1.5s`, `1h30m`. humantime knows the units; it cannot read all these numbers.
pub fn duration(text: &str) -> Result<Duration> {
    refuse_comma(text)?;
    let mut rest = text.trim();
    let mut nanos: u128 = 0;
    for part in 0.. {
        let (number, after) = split_number(rest);
        let (unit, after) = after
            .split_at(after.find(|letter: char| !letter.is_alphabetic()).unwrap_or(after.len()));
        let is_bare = unit.is_empty() && part == 0 && after.is_empty();
        ensure!(
            !number.is_empty() && (is_bare || !unit.is_empty()),
            "expected a duration such as 30, 1.5s, 250ms or 1h30m"
        );
        let length = if is_bare { NANOS_PER_SECOND } else { unit_length(unit)? };
        nanos = nanos.saturating_add(Fraction::parse(number)?.times(length, 1).floor());
        rest = after.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    ensure!(nanos <= LONGEST.as_nanos(), "a duration can be 10 years at most");
    Ok(Duration::from_nanos(nanos as u64))
}

pub fn positive_duration(text: &str) -> Result<Duration> {
    Some(duration(text)?).filter(|span| !span.is_zero()).context("it must be longer than 0")
}

fn unit_length(unit: &str) -> Result<u64> {
    // In lower case, M is minutes here and not months.
    let unit = unit.to_lowercase();
    if unit.starts_with("mo") || unit.starts_with('y') {
        bail!("months and years vary in length; write days, such as 30d");
    }
    match humantime::parse_duration(&format!("1{unit}")) {
        Ok(length) => Ok(length.as_nanos() as u64),
        Err(_) => bail!("'{unit}' is not a unit of time; use ms, s, min, h, day or week"),
    }
}
