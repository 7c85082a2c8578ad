//! `--cost`: the number of tokens that a record says it costs.

use std::fmt;

/// Why a record has no cost that can be charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadCost {
    Unreadable,
    TooHigh,
}

impl fmt::Display for BadCost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            BadCost::Unreadable => "--cost finds no plain number of 0 or more in it",
            BadCost::TooHigh => {
                "it costs more tokens than a quota holds, or than a rate allows in a day"
            }
        })
    }
}

/// A number, rounded up.
#[inline]
pub fn tokens_in(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let fraction = || text.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0);
    text.parse().ok().or_else(|| Some(fraction()?.ceil() as u64))
}
