//! Reads `06:24:42.123 +01:00` and its kin.
//!
//! Nearly every style of stamp has such a time in it, and its colon can be searched for quickly.
//! So the search starts here, and the date is then looked for just before the time.

use super::written::{Day, SECOND, Written, ends_apart, fraction, leading_digits, value};

/// Each time whose first colon is within `reach` bytes.
#[inline(always)]
pub fn all(text: &[u8], reach: usize) -> impl Iterator<Item = Written> {
    memchr::memchr_iter(b':', &text[..text.len().min(reach)]).filter_map(|at| around(text, at))
}

#[inline(always)]
fn around(text: &[u8], colon: usize) -> Option<Written> {
    let (before, after) = text.split_at(colon);
    let hour = match before {
        [.., b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] => return None,
        [.., b'0'..=b'9', b'0'..=b'9'] => &before[colon - 2..],
        [.., b'0'..=b'9'] => &before[colon - 1..],
        _ => return None,
    };
    let (minute, after) = sixtieths(after)?;
    let (second, subsecond, after) = match sixtieths(after) {
        Some((second, after)) => {
            let (subsecond, after) = subsecond(after);
            (second, subsecond, after)
        }
        None => (0, None, after),
    };
    let start = colon - hour.len();
    let (hour, after) = on_24_hour_clock(value(hour), after)?;
    with_zone(text, start, [hour, minute, second], subsecond, after)
}

/// Each time with no colons behind a `T`, as in `T062442.123Z`.
pub fn compact(text: &[u8], reach: usize) -> impl Iterator<Item = Written> {
    memchr::memchr_iter(b'T', &text[..text.len().min(reach)]).filter_map(|at| {
        let (digits, after) = Some(leading_digits(&text[at + 1..])).filter(|it| it.0.len() == 6)?;
        let time @ [..24, ..60, ..=60] = [0, 2, 4].map(|at| value(&digits[at..at + 2])) else {
            return None;
        };
        let (subsecond, after) = subsecond(after);
        with_zone(text, at + 1, time, subsecond, after)
    })
}

/// Completes the time that began at `start`, with any zone that stands `after` it.
#[inline]
fn with_zone(
    text: &[u8],
    start: usize,
    [hour, minute, second]: [i64; 3],
    subsecond: Option<i64>,
    after: &[u8],
) -> Option<Written> {
    let (offset, after) = zone(after).map_or((None, after), |(east, after)| (Some(east), after));
    ends_apart(after).then(|| Written {
        start,
        end: text.len() - after.len(),
        day: Day::Unnamed,
        nanos: (hour * 3600 + minute * 60 + second) * SECOND + subsecond.unwrap_or(0),
        offset,
        is_whole_second: subsecond.is_none(),
    })
}

/// A colon and two digits. A leap second is the 60th.
#[inline]
fn sixtieths(text: &[u8]) -> Option<(i64, &[u8])> {
    match text {
        [b':', b'0'..=b'5', b'0'..=b'9', rest @ ..] | [b':', b'6', b'0', rest @ ..] => {
            Some((value(&text[1..3]), rest))
        }
        _ => None,
    }
}

#[inline]
fn subsecond(text: &[u8]) -> (Option<i64>, &[u8]) {
    let [mark @ (b'.' | b',' | b':'), rest @ ..] = text else { return (None, text) };
    let (digits, after) = leading_digits(rest);
    let is_fraction = match mark {
        b'.' => !digits.is_empty(),
        // In `06:24:42,200,GET` and `06:24:42,17` the comma divides fields.
        _ => matches!(digits.len(), 3 | 6 | 9) && !matches!(after, [b',' | b'.', ..]),
    };
    if is_fraction { (Some(fraction(digits)), after) } else { (None, text) }
}

#[inline]
fn on_24_hour_clock(hour: i64, text: &[u8]) -> Option<(i64, &[u8])> {
    // Java puts a narrow no-break space here.
    let ([b' ', rest @ ..] | [0xe2, 0x80, 0xaf, rest @ ..] | [0xc2, 0xa0, rest @ ..] | rest) = text;
    match rest {
        [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', after @ ..]
            if (1..=12).contains(&hour) && ends_apart(after) =>
        {
            Some((hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 }, after))
        }
        _ => (hour < 24).then_some((hour, text)),
    }
}

/// Seconds east of UTC, and the text after the zone.
#[inline]
fn zone(text: &[u8]) -> Option<(i32, &[u8])> {
    match text {
        [b'Z' | b'z', after @ ..] => Some((0, after)),
        [b'+' | b'-', ..] => numeric_zone(text),
        // After a blank, two digits are more likely a number than a zone, unless the first is 0.
        [b' ', b'+' | b'-', _, _, b':' | b'0'..=b'9', ..]
        | [b' ', b'+' | b'-', b'0', _]
        | [b' ', b'+' | b'-', b'0', _, b' ' | b']' | b',' | b'"', ..] => numeric_zone(&text[1..]),
        _ => named_zone(text.strip_prefix(b" ").unwrap_or(text)),
    }
}

#[inline]
fn numeric_zone(text: &[u8]) -> Option<(i32, &[u8])> {
    let (hours, minutes, after) = match leading_digits(&text[1..]) {
        (digits @ [_, _, _, _], after) => (value(&digits[..2]), value(&digits[2..]), after),
        (digits @ [_, _], after) => {
            let (minutes, after) = sixtieths(after).unwrap_or((0, after));
            (value(digits), minutes, after)
        }
        _ => return None,
    };
    let east = (hours * 3600 + minutes * 60) as i32;
    let is_real = hours <= 14 && matches!(minutes, 0 | 30 | 45);
    is_real.then_some((if text[0] == b'-' { -east } else { east }, after))
}

/// Only a change of zone within a log affects its pace, so the zones that matter here are those
/// with summer time. Any other name is left as text after the stamp.
#[inline]
fn named_zone(text: &[u8]) -> Option<(i32, &[u8])> {
    let length = match text {
        [b'U', b'T', b'C', ..] | [_, _, b'T', ..] => 3,
        [_, _, _, b'T', ..] => 4,
        _ => return None,
    };
    let (name, after) = text.split_at(length);
    if let (b"UTC" | b"GMT", [b'+' | b'-', ..]) = (name, after) {
        return numeric_zone(after);
    }
    let minutes = if matches!(name, b"NST" | b"NDT" | b"ACST" | b"ACDT") { 30 } else { 0 };
    let hours = match name {
        b"HST" => -10,
        b"HDT" | b"AKST" => -9,
        b"PST" | b"AKDT" => -8,
        b"PDT" | b"MST" => -7,
        b"MDT" | b"CST" => -6,
        b"CDT" | b"EST" => -5,
        b"EDT" | b"AST" | b"NST" => -4,
        b"ADT" | b"NDT" => -3,
        b"UTC" | b"GMT" | b"WET" => 0,
        b"BST" | b"WEST" | b"CET" | b"MET" => 1,
        b"CEST" | b"EET" | b"MEST" | b"SAST" => 2,
        b"EEST" => 3,
        b"AWST" | b"HKT" => 8,
        b"ACST" | b"JST" | b"KST" => 9,
        b"AEST" | b"ACDT" => 10,
        b"AEDT" => 11,
        b"NZST" => 12,
        b"NZDT" => 13,
        _ => return None,
    };
    ends_apart(after).then_some((hours * 3600 + minutes * 60, after))
}
