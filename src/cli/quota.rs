//! The grammar of `--quota`: `AMOUNT/PERIOD`, or `AMOUNT/PERIOD@ZONE` to follow the calendar.

use anyhow::{Context, Result, bail};
use jiff::tz::TimeZone;

use super::rate;
use crate::control::local_zone;
use crate::limit::{CalendarQuota, Period, Quota};
use crate::text;
use crate::units::Rate;

pub fn parse(text: &str) -> Result<Quota> {
    let Some((quota, zone_name)) = text.split_once('@') else {
        if let Some((amount, name)) = text.split_once('/')
            && period(name).is_ok_and(|period| period == Period::Month)
        {
            bail!("months vary in length; write {amount}/month@UTC, or {amount}/30d");
        }
        return rate::quota(text).map(Quota::Sliding);
    };
    let (amount, name) = quota.split_once('/').context("a quota needs a period: 1000/day@UTC")?;
    let Rate { unit, amount, .. } = rate::quota(&format!("{amount}/day"))?;
    let quota = CalendarQuota::new(unit, amount, period(name)?, zone(zone_name.trim())?);
    Ok(Quota::Calendar(quota))
}

fn period(name: &str) -> Result<Period> {
    let name = name.trim().to_lowercase();
    Ok(match name.strip_prefix('1').unwrap_or(&name).trim_start() {
        "m" | "min" | "minute" => Period::Minute,
        "h" | "hr" | "hour" => Period::Hour,
        "d" | "day" => Period::Day,
        "w" | "week" => Period::Week,
        "mo" | "month" => Period::Month,
        _ => bail!(
            "a quota with a zone is for a minute, hour, day, week or month; leave out the zone for \
             a sliding window of any length"
        ),
    })
}

fn zone(name: &str) -> Result<TimeZone> {
    if name.eq_ignore_ascii_case("local") {
        return local_zone();
    }
    // UTC must work where there is no time zone database.
    if name.eq_ignore_ascii_case("utc") {
        return Ok(TimeZone::UTC);
    }
    TimeZone::get(name).ok().with_context(|| {
        format!(
            "'{}' is not a known time zone; write UTC, local or a name such as \
             America/Los_Angeles, and check that tzdata is installed",
            text::excerpt(name.as_bytes())
        )
    })
}
