//! Reads stamps that are one number: an epoch, or the seconds since a machine started.

use std::ops::Range;

use super::written::{Day, SECOND, Written, ends_apart, fraction, leading_digits};

/// From 2001 to 2100. A number outside this is not taken for an epoch unless `--time` says so.
const LIKELY_EPOCHS: Range<i64> = 1_000_000_000 * SECOND..4_102_444_800 * SECOND;

/// An epoch at the start of `text`, or behind a bracket or quote there.
#[inline]
pub fn leading_epoch(text: &[u8]) -> Option<Written> {
    epoch(text).filter(|epoch| LIKELY_EPOCHS.contains(&epoch.nanos))
}

/// An epoch of any year, or a number of seconds, but not the hour of a time of day.
#[inline]
pub fn chosen_epoch(text: &[u8]) -> Option<Written> {
    epoch(text).filter(|epoch| {
        epoch.end - epoch.start > 2 || !matches!(text[epoch.end..], [b':', b'0'..=b'9', ..])
    })
}

#[inline]
fn epoch(text: &[u8]) -> Option<Written> {
    let start = usize::from(matches!(text, [b'[' | b'(' | b'"' | b'@', ..]));
    count(text, start, unit(leading_digits(&text[start..]).0.len()))
        .filter(|epoch| !matches!(text[epoch.end..], [b'-', b'0'..=b'9', ..]))
}

/// The nanoseconds that an epoch of so many digits counts in, for any year from 1973 on.
#[inline]
pub fn unit(digits: usize) -> i64 {
    match digits {
        0..=11 => SECOND,
        12..=14 => 1_000_000,
        15..=17 => 1_000,
        _ => 1,
    }
}

/// `[   12.345678]`, perhaps behind the `<6>` that `dmesg --raw` prints.
#[inline]
pub fn uptime(text: &[u8]) -> Option<Written> {
    let rest = match text {
        [b'<', priority @ ..] => leading_digits(priority).1.strip_prefix(b">")?,
        _ => text,
    };
    let digits = rest.strip_prefix(b"[")?.trim_ascii_start();
    let uptime = count(text, text.len() - digits.len(), SECOND)?;
    let is_closed = matches!(text[uptime.end..], [b']', ..] | [b' ', b'<', ..]);
    (is_closed && !uptime.is_whole_second).then_some(Written { start: 0, ..uptime })
}

/// The number at `start`, which counts in `unit` nanoseconds.
#[inline]
fn count(text: &[u8], start: usize, unit: i64) -> Option<Written> {
    let (digits, after) = leading_digits(&text[start..]);
    let (decimals, after) = match after {
        [b'.', decimals @ ..] if matches!(decimals, [b'0'..=b'9', ..]) => leading_digits(decimals),
        _ => (&[][..], after),
    };
    if digits.is_empty() || digits.len() > 19 || !ends_apart(after) {
        return None;
    }
    let whole = digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    let nanos = i64::try_from(whole).ok()?.checked_mul(unit)?;
    Some(Written {
        start,
        end: text.len() - after.len(),
        day: Day::Counted,
        nanos: nanos.checked_add(fraction(decimals) * unit / SECOND)?,
        offset: None,
        is_whole_second: unit == SECOND && decimals.is_empty(),
    })
}
