//! Writes another moment the way a given stamp is written: in its style, zone and precision.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};

use super::date::FirstNumber;
use super::style::Style;
use super::written::{Day, SECOND, Written, leading_digits};

/// A count below this is since a machine or a test started, and not since 1970.
const LEAST_EPOCH: i64 = 100_000_000 * SECOND;

#[derive(Clone)]
pub struct Moment {
    pub wall: Timestamp,
    /// For a stamp that names no zone.
    pub local_zone: TimeZone,
    /// For a stamp that counts from a start of its own.
    pub since_start: Duration,
}

/// `now`, written like `old`, which is the text of `stamp`.
pub fn rewrite(style: &Style, old: &[u8], stamp: Written, now: &Moment) -> Option<String> {
    let old = str::from_utf8(old).ok()?;
    let moment = match stamp.day == Day::Counted && stamp.nanos < LEAST_EPOCH {
        true => Timestamp::constant(
            now.since_start.as_secs() as i64,
            now.since_start.subsec_nanos() as i32,
        ),
        false => now.wall,
    };
    let local = moment.to_zoned_datetime(now.local_zone.clone());
    // A name such as CST means different zones, and the local one is the likeliest.
    let names_local_zone = strtime::format(" %Z", &local).is_ok_and(|name| old.ends_with(&name));
    // In a `--time-format`, the Z of UTC is only a letter.
    let zoned = match stamp.offset.or(old.ends_with('Z').then_some(0)) {
        Some(east) if !names_local_zone => {
            moment.to_zoned_datetime(Offset::from_seconds(east).ok()?.to_time_zone())
        }
        _ => local,
    };
    let parts = match style {
        Style::Epoch | Style::ChosenEpoch | Style::Dmesg => return count_like(old, moment),
        Style::Format(format) => return strtime::format(format.as_precise_as(old), &zoned).ok(),
        Style::Iso => "Y m d H M S f",
        Style::BasicIso => "Y%m%d H%M%S f",
        Style::Access => "d b Y H M S f",
        Style::Ctime | Style::Syslog => "b e H M S f",
        Style::MonthNameFirst => "b d Y H M S f",
        Style::Klog => "m%d H M S f",
        Style::Android => "m d H M S f",
        Style::DayFirst => "d m Y H M S f",
        Style::MonthFirst => "m d Y H M S f",
        Style::ShortYear(FirstNumber::Day) => "d m y H M S f",
        Style::ShortYear(FirstNumber::Month) => "m d y H M S f",
        Style::ShortYear(FirstNumber::Year) => "y m d H M S f",
        Style::TimeOfDay => "H M S f",
    };
    let format = match style {
        Style::Ctime => format_like(&old[..old.len() - 4], parts) + "%Y",
        _ => format_like(old, parts),
    };
    strtime::format(format, &zoned).ok()
}

/// The strftime format of `stamp`, whose numbers and month are these `parts`, in order. Whatever
/// else it has, such as its zone, stays as it is.
fn format_like(stamp: &str, parts: &str) -> String {
    let is_alike = |a: &u8, b: &u8| {
        (a.is_ascii_digit(), a.is_ascii_alphabetic())
            == (b.is_ascii_digit(), b.is_ascii_alphabetic())
    };
    let runs: Vec<_> = stamp.as_bytes().chunk_by(is_alike).flat_map(str::from_utf8).collect();
    let is_half = |run: &str| run.eq_ignore_ascii_case("am") || run.eq_ignore_ascii_case("pm");
    let hour = if runs.iter().any(|run| is_half(run)) { "I" } else { "H" };
    let is_word = |run: &str| run.starts_with(|first: char| first.is_ascii_alphabetic());
    let (mut format, mut parts) = (String::new(), parts.split(' ').peekable());
    for (index, &run) in runs.iter().enumerate() {
        if is_half(run) {
            format.push_str(if run.starts_with(['A', 'P']) { "%p" } else { "%P" });
        } else if is_word(run) && run.len() >= 3 && matches!(parts.peek(), Some(&"b" | &"d")) {
            let is_month_next = runs.get(index + 2).is_some_and(|next| is_word(next));
            let is_month = parts.next_if(|&part| part == "b" && !is_month_next).is_some();
            let (short, long) = if is_month { ("b", "B") } else { ("a", "A") };
            let is_upper = run.bytes().all(|letter| letter.is_ascii_uppercase());
            format.extend([
                if is_upper { "%^" } else { "%" },
                if run.len() > 4 { long } else { short },
            ]);
        } else if run.starts_with(|first: char| first.is_ascii_digit()) {
            // Seconds and fractions may be left out, and then the number is the zone's.
            let is_in_time = format.ends_with([':', '.', ',']);
            let part = parts.next().filter(|part| is_in_time || !matches!(*part, "S" | "f"));
            match part.map(|part| if part == "H" { hour } else { part }) {
                None => {
                    parts.by_ref().for_each(drop);
                    format.push_str(run);
                }
                Some("f") => {
                    let digits = run.len().min(9);
                    format += &format!("%{digits}f{}", "0".repeat(run.len() - digits));
                }
                Some("e") if run.starts_with('0') => format.push_str("%d"),
                Some("e") if format.ends_with("  ") => {
                    format.replace_range(format.len() - 1.., "%e")
                }
                Some(part) => format.extend([if run.len() == 1 { "%-" } else { "%" }, part]),
            }
        } else {
            format.push_str(run);
        }
    }
    format
}

/// `moment` as a count, in the unit of `old` and with as many decimals.
fn count_like(old: &str, moment: Timestamp) -> Option<String> {
    // dmesg's bracket is followed by blanks that keep the column straight.
    let (opening, number) = old.split_at(old.find('[').map_or(0, |bracket| bracket + 1));
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let unit = i128::from(super::number::unit(leading_digits(whole.trim().as_bytes()).0.len()));
    let (count, rest) = (moment.as_nanosecond() / unit, moment.as_nanosecond() % unit);
    let width = if opening.is_empty() { 0 } else { whole.len() };
    let fraction = format!("{:09}", rest * i128::from(SECOND) / unit);
    let (point, places) = (if decimals.is_empty() { "" } else { "." }, decimals.len());
    Some(format!("{opening}{count:width$}{point}{fraction:0<places$.places$}"))
}
