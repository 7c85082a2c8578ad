//! The grammar of `--during`: `[DAYS,]HH:MM-HH:MM=RATE`.

use anyhow::{Context, Result, anyhow, ensure};

use super::rate;
use crate::control::{Days, MINUTES_PER_DAY, Span};
use crate::units::Override;

const SHAPE: &str = "write [DAYS,]HH:MM-HH:MM=RATE, as in mon-fri,08:00-18:00=1MB/s; a whole day \
is sat,00:00-24:00";
const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn span(text: &str) -> Result<Span> {
    let (when, rate) = text.split_once('=').context(SHAPE)?;
    let (days, times) =
        when.rsplit_once(',').map_or((None, when), |(days, times)| (Some(days), times));
    ensure!(times.trim_start().starts_with(|first: char| first.is_ascii_digit()), SHAPE);
    let (start, end) = times.split_once('-').context(SHAPE)?;
    let (start, end) = (minute_of_day(start)?, minute_of_day(end)?);
    ensure!(start < MINUTES_PER_DAY, "a span cannot start at 24:00; write 00:00");
    ensure!(start != end, "the span ends when it starts; for a whole day, write 00:00-24:00");
    let days = days.map_or(Ok([true; 7]), self::days)?;
    Ok(Span { days, start, end, rate: replacement(rate)? })
}

/// Days and ranges of days, with commas between.
fn days(text: &str) -> Result<Days> {
    let mut days = [false; 7];
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        // A range may run over the weekend.
        let last = if last < first { last + 7 } else { last };
        (first..=last).for_each(|day| days[day % 7] = true);
    }
    Ok(days)
}

fn day(text: &str) -> Result<usize> {
    let name = text.trim().to_ascii_lowercase();
    let found =
        DAY_NAMES.iter().position(|full_name| name.len() >= 3 && full_name.starts_with(&name));
    found.with_context(|| {
        format!("'{name}' is not a day; write days as in sat, sat,sun or mon-fri, and give each span of time its own --during")
    })
}

fn minute_of_day(text: &str) -> Result<u16> {
    let text = text.trim();
    let number = |digits: &str| match digits.as_bytes() {
        [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9'] => digits.parse::<u16>().ok(),
        _ => None,
    };
    let (hours, minutes) = text.split_once(':').unwrap_or((text, ""));
    match (number(hours), number(minutes), minutes.len()) {
        (Some(hours @ ..24), Some(minutes @ ..60), 2) => Ok(hours * 60 + minutes),
        (Some(24), Some(0), 2) => Ok(MINUTES_PER_DAY),
        _ => Err(anyhow!("'{text}' is not a time of day; write HH:MM, from 00:00 to 24:00")),
    }
}

fn replacement(text: &str) -> Result<Override> {
    if text.trim().eq_ignore_ascii_case("pause") {
        return Ok(Override::Pause);
    }
    let limit = rate::limit(text).map_err(|error| anyhow!("after the =, {error}; or 'pause'"))?;
    Ok(Override::Rate(limit.0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simulation::fuzzed;

    #[test]
    fn spans_mean_what_they_say() {
        let weekend = [false, false, false, false, false, true, true];
        let expected = Span { days: weekend, start: 8 * 60 + 5, end: 1440, rate: Override::Pause };
        for text in [
            "sat-sun,08:05-24:00=pause",
            "sun,sat,8:05-24:00=pause",
            " Saturday - SUN , 08:05 - 24:00 = Pause\r",
        ] {
            assert_eq!(span(text).unwrap(), expected, "{text}");
        }
        let night = span("22:00-06:00=Unlimited").unwrap();
        assert_eq!(
            night,
            Span { days: [true; 7], start: 1320, end: 360, rate: Override::Rate(None) }
        );
        assert_eq!(span("thu-wed,00:00-01:00=5/s").unwrap().days, [true; 7]);
        assert_eq!(span("0:00-1:00=1MB/s").unwrap().rate, Override::Rate(rate::rate("1MB").ok()));
    }

    #[test]
    fn a_bad_span_is_refused_with_its_cause() {
        for (text, cause) in [
            ("08:00-18:00", "HH:MM=RATE"),
            ("sat=pause", "sat,00:00-24:00"),
            ("mon-fri 08:00-18:00=1/s", "mon-fri,08:00"),
            ("8-18=1/s", "'8' is not a time"),
            ("08:00-18:60=1/s", "'18:60' is not a time"),
            ("08:00-6:00pm=1/s", "to 24:00"),
            ("08:00-08:00=1/s", "00:00-24:00"),
            ("24:00-06:00=1/s", "write 00:00"),
            ("weekdays,08:00-18:00=1/s", "mon-fri"),
            ("08:00-09:00,17:00-18:00=1/s", "its own --during"),
            ("08:00-18:00=0", "'pause'"),
            ("08:00-18:00=1M", "1MB/s"),
        ] {
            let error = span(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(fuzzed(5000))]

        #[test]
        fn whatever_is_typed_is_refused_or_sound(text in prop_oneof![
            r"((mon|Tues|sun|é|)(-(fri|SAT|s))?,){0,2}[0-2]?[0-9]:[0-6][0-9]-[0-2]?[0-9]:[0-6]0=(pause|unlimited|[0-9]{1,21}(MB)?(/[0-9]{0,2}[sh])?)",
            r"[a-z,+ 0-9:=é-]{0,24}",
            r"\PC{0,6},[0-9]\PC{0,3}:\PC{0,3}-\PC{0,6}=\PC{0,6}",
        ]) {
            if let Ok(Span { days, start, end, rate }) = span(&text) {
                prop_assert!(days.contains(&true) && start != end);
                prop_assert!(start < MINUTES_PER_DAY && end <= MINUTES_PER_DAY);
                prop_assert!(!matches!(rate, Override::Rate(Some(rate)) if !rate.is_sound()));
            }
        }
    }
}
