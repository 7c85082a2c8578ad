//! What a server said to a job: the HTTP response headers that the job left in `$DRIPFEED_REPLY`.
//!
//! A reply comes from a stranger, so reading one never fails. A line that makes no sense is
//! skipped, and no wait is longer than a day.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

pub const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// A reset this large (the year 2001) is a moment since 1970, not a number of seconds to wait.
const FIRST_EPOCH: f64 = 1e9;
/// A `Date` is rounded down and takes time to arrive, so a smaller gap is no sign of a wrong clock.
const TOLERATED_SKEW: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub status: Option<u16>,
    /// The latest `Retry-After`, reset of a count that is spent, and reset of any kind.
    retry_after: Option<Wait>,
    spent_reset: Option<Wait>,
    any_reset: Option<Wait>,
    has_count: bool,
    is_spent: bool,
    is_cached: bool,
}

/// How long a server wants no calls. Zero if it names a time that has passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub length: Duration,
    /// As much of it as does not rest on taking a bare number for seconds.
    pub sure: Duration,
}

impl Reply {
    /// Redirects and `100 Continue` put several responses in one dump; the last one counts.
    pub fn parse(dump: &[u8], now: Timestamp) -> Reply {
        let (mut status, mut headers) = (None, Vec::new());
        let dump = dump.strip_prefix("\u{feff}".as_bytes()).unwrap_or(dump);
        for line in String::from_utf8_lossy(dump).split(['\r', '\n']).map(str::trim) {
            if let Some(code) = status_in(line) {
                (status, headers) = (Some(code), Vec::new());
            } else if let Some((name, value)) = line.split_once(':') {
                let name = name.to_ascii_lowercase().replace("rate-limit", "ratelimit");
                headers.push((name, value.trim().to_owned()));
            }
        }
        Reply::from_headers(status, &headers, epoch_of(now))
    }

    fn from_headers(status: Option<u16>, headers: &[(String, String)], our_time: f64) -> Reply {
        let get = |wanted| headers.iter().find(|(name, _)| name == wanted).map(|(_, it)| &**it);
        // The moments that a server names are on its own clock.
        let their_time = get("date").and_then(date);
        let now =
            their_time.filter(|it| (it - our_time).abs() > TOLERATED_SKEW).unwrap_or(our_time);

        let (mut retry_after, mut limits) = (None, HashMap::<String, Limit>::new());
        for (name, value) in headers {
            let wait = || wait_in(value, name.ends_with("-ms"), now);
            if name.contains("retry-after") {
                retry_after = latest([retry_after, wait().map(Wait::in_standard_unit)]);
            } else if name == "ratelimit" {
                limits.extend(limits_in_one_header(value, now));
            } else if name.contains("ratelimit") {
                let limit = limits.entry(limit_name(name)).or_default();
                if name.contains("reset") {
                    limit.reset = latest([limit.reset, wait()]);
                } else if name.contains("remaining") {
                    limit.remaining = number(value);
                }
            }
        }
        let spent = || limits.values().filter(|limit| limit.remaining == Some(0.0));
        Reply {
            status,
            retry_after,
            spent_reset: latest(spent().map(|limit| limit.reset)),
            any_reset: latest(limits.values().map(|limit| limit.reset)),
            has_count: limits.values().any(|limit| limit.remaining.is_some()),
            is_spent: spent().next().is_some(),
            is_cached: get("age").and_then(number).is_some_and(|age| age > 0.0),
        }
    }

    /// The status, if it is one that reports a failure.
    pub fn error_status(self) -> Option<u16> {
        self.status.filter(|&status| status >= 400)
    }

    /// The wait that is to be obeyed. Some servers put `Retry-After` on every reply, so unless the
    /// call was refused it needs a count that is spent, or an error with no count to deny it.
    pub fn wait(self, is_error: bool) -> Option<Wait> {
        let asked = self.retry_after.or(self.spent_reset);
        match self.status {
            Some(429) => asked.or(self.any_reset),
            Some(403 | 503) | None => asked,
            _ if self.is_cached => None,
            _ => asked.filter(|_| self.is_spent || is_error && !self.has_count),
        }
    }
}

impl Wait {
    /// For a header whose unit a standard fixes.
    fn in_standard_unit(self) -> Wait {
        Wait { sure: self.length, ..self }
    }
}

fn latest(waits: impl IntoIterator<Item = Option<Wait>>) -> Option<Wait> {
    let later =
        |a: Wait, b: Wait| Wait { length: a.length.max(b.length), sure: a.sure.max(b.sure) };
    waits.into_iter().flatten().reduce(later)
}

fn status_in(line: &str) -> Option<u16> {
    let mut words = line.split_ascii_whitespace();
    if !words.next()?.get(..5)?.eq_ignore_ascii_case("HTTP/") {
        return None;
    }
    words.next()?.parse().ok().filter(|status| (100..1000).contains(status))
}

/// One of a server's limits, such as that on requests or that on tokens.
#[derive(Default)]
struct Limit {
    remaining: Option<f64>,
    reset: Option<Wait>,
}

/// What the names of a count and its reset have in common: `ratelimittokens`, for both
/// `x-ratelimit-remaining-tokens` and `x-ratelimit-tokens-reset-after`.
fn limit_name(header: &str) -> String {
    let header = header.trim_start_matches("x-").trim_end_matches("-ms");
    ["remaining", "reset", "after", "-"].iter().fold(header.into(), |name, it| name.replace(it, ""))
}

/// The IETF's drafts write `remaining=0, reset=5`, or `"policy";r=0;t=5` for each policy.
fn limits_in_one_header(value: &str, now: f64) -> impl Iterator<Item = (String, Limit)> {
    let limits = if value.contains(';') { value.split(',').collect() } else { vec![value] };
    limits.into_iter().map(move |text| {
        let parameter = |names: [&str; 2]| {
            let mut pairs = text.split([',', ';']).filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value.trim())
        };
        let remaining = parameter(["r", "remaining"]).and_then(number);
        let reset = parameter(["t", "reset"]).and_then(|it| wait_in(it, false, now));
        (text.to_owned(), Limit { remaining, reset: reset.map(Wait::in_standard_unit) })
    })
}

/// A reset is a number, an epoch in seconds or milliseconds, a date, or a span such as `6m0s`.
fn wait_in(reset: &str, is_millis: bool, now: f64) -> Option<Wait> {
    let (seconds, is_sure) = match number(reset) {
        Some(millis) if millis >= FIRST_EPOCH * 1000.0 => (millis / 1000.0 - now, true),
        Some(millis) if is_millis => (millis / 1000.0, true),
        Some(epoch) if epoch >= FIRST_EPOCH => (epoch - now, true),
        Some(bare) => (bare, false),
        None => {
            let span = || reset.parse().ok().map(|span: jiff::SignedDuration| span.as_secs_f64());
            (date(reset).map(|epoch| epoch - now).or_else(span)?, true)
        }
    };
    let length = Duration::from_secs_f64(seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64()));
    Some(Wait { length, sure: if is_sure { length } else { Duration::ZERO } })
}

/// Digits only: Rust would also read `inf` and `NaN`.
fn number(text: &str) -> Option<f64> {
    if text.starts_with(|first: char| first.is_ascii_digit()) { text.parse().ok() } else { None }
}

/// Seconds since 1970, from an HTTP date in any of its three forms, or an RFC 3339 one.
fn date(text: &str) -> Option<f64> {
    // These also read the last day of 9999, which is past the range of a `Timestamp`.
    const IN_UTC: [&str; 4] = [
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %d-%b-%y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ];
    let in_utc = |format| {
        let civil = jiff::fmt::strtime::parse(format, text).ok()?.to_datetime().ok()?;
        Some(civil.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs_f64())
    };
    let moment = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok();
    let moment = moment.or_else(|| text.parse().ok());
    moment.map(epoch_of).or_else(|| IN_UTC.into_iter().find_map(in_utc))
}

fn epoch_of(moment: Timestamp) -> f64 {
    moment.as_duration().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simulation::fuzzed;

    /// Sat, 02 Jan 2027 00:00:00 GMT.
    const NOW: i64 = 1_798_848_000;

    fn parse(dump: impl AsRef<[u8]>) -> Reply {
        Reply::parse(dump.as_ref(), Timestamp::from_second(NOW).unwrap())
    }

    fn wait(dump: &str) -> Option<f64> {
        let reply = parse(dump);
        reply.wait(reply.error_status().is_some()).map(|wait| wait.length.as_secs_f64())
    }

    #[test]
    fn the_last_response_counts() {
        let dump = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 301 Moved\r\nRetry-After: 9\r\n\r\nHTTP/2 404 \r\n\r\n";
        assert_eq!(parse(dump), Reply { status: Some(404), ..Reply::default() });
        assert_eq!(parse(""), Reply::default());
    }

    #[test]
    fn the_last_date_of_all_is_a_wait_of_a_day() {
        for date in ["Fri, 31 Dec 9999 23:59:59 GMT", "9999-12-31T23:59:59Z"] {
            assert_eq!(wait(&format!("Retry-After: {date}")), Some(86_400.0));
        }
    }

    #[test]
    fn every_way_to_name_a_wait_is_understood() {
        for dump in [
            "Retry-After: 30",
            "HTTP/1.1 429 No\rRetry-After: 30\r",
            "\u{feff}retry-after:30\r\n\r\n",
            "  HTTP/1.1 429 Too Many Requests\n  RETRY-AFTER: 30.0\n",
            "not a header\n\0\nRetry-After: 30",
            "Retry-After: Sat, 02 Jan 2027 00:00:30 GMT",
            "Retry-After: Saturday, 02-Jan-27 00:00:30 GMT",
            "Retry-After: Sat Jan  2 00:00:30 2027",
            "Date: Sat, 02 Jan 2027 05:00:00 GMT\nRetry-After: Sat, 02 Jan 2027 05:00:30 GMT",
            "Date: Fri, 01 Jan 2027 23:59:59 GMT\nRetry-After: Sat, 02 Jan 2027 00:00:30 GMT",
            "RateLimit-Remaining: 0\nRateLimit-Reset: 30",
            "X-RateLimit-Reset: 1798848030\nX-RateLimit-Remaining: 0",
            "X-Rate-Limit-Remaining: 0.0\nX-Rate-Limit-Reset: 1798848030000",
            "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 2027-01-02T00:00:30Z",
            "x-ratelimit-remaining-tokens: 5\nx-ratelimit-reset-tokens: 6m0s\nx-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 30s",
            "RateLimit: limit=10, remaining=0, reset=30",
            "RateLimit: \"day\";r=7;t=999, \"minute\";r=0;t=30",
            "RateLimit-Remaining: 0\nRateLimit-Reset: 900\nRetry-After: 30",
            "Retry-After: soon\nRateLimit-Remaining: 0\nRateLimit-Reset: 30",
        ] {
            assert_eq!(wait(dump), Some(30.0), "{dump}");
        }
    }

    #[test]
    fn the_status_decides_which_reset_is_obeyed() {
        let left = "X-RateLimit-Remaining: 9\nX-RateLimit-Reset: 30";
        let spent = "a-ratelimit-tokens-remaining: 0\na-ratelimit-tokens-reset: 30s\na-ratelimit-calls-reset: 1h";
        for (headers, obeyed_on) in [
            ("Retry-After: 30", &[403, 404, 429, 500, 503][..]),
            ("retry-after-ms: 30000", &[403, 404, 429, 500, 503]),
            ("X-RateLimit-Remaining: 9\nRetry-After: 30", &[403, 429, 503]),
            ("X-RateLimit-Remaining: 0\nRetry-After: 30", &[200, 403, 404, 429, 500, 503]),
            (left, &[429]),
            ("X-RateLimit-Reset-After: 30\nX-RateLimit-Reset-Tokens: 5ms", &[429]),
            (spent, &[200, 403, 404, 429, 500, 503]),
            (
                "Age: 0\nRateLimit-Remaining: 0\nX-RateLimit-Reset-Ms: 30000",
                &[200, 403, 404, 429, 500, 503],
            ),
            ("Age: 500\nRateLimit: remaining=0, reset=30", &[403, 429, 503]),
        ] {
            for status in [200, 403, 404, 429, 500, 503] {
                let dump = format!("HTTP/2 {status}\n{headers}");
                assert_eq!(wait(&dump), obeyed_on.contains(&status).then_some(30.0), "{dump}");
            }
        }
    }

    #[test]
    fn only_a_bare_number_in_a_header_with_no_standard_is_unsure() {
        let sure =
            |headers| parse(format!("HTTP/2 429\n{headers}")).wait(true).unwrap().sure.as_secs();
        assert_eq!(sure("X-RateLimit-Reset: 900"), 0);
        assert_eq!(sure("X-RateLimit-Reset: 900\nX-RateLimit-Reset-Tokens: 2m"), 120);
        for headers in [
            "Retry-After: 900",
            "RateLimit: a;r=0;t=900",
            "RateLimit-Reset: 1798848900",
            "RateLimit-Reset-Ms: 900000",
        ] {
            assert_eq!(sure(headers), 900, "{headers}");
        }
    }

    #[test]
    fn nonsense_is_no_wait_and_an_absurd_wait_is_a_day() {
        for value in ["", "-5", "NaN", "inf", "soon", "1 2"] {
            assert_eq!(wait(&format!("Retry-After: {value}")), None, "{value}");
        }
        for value in ["86401", "1e999", &"9".repeat(999), "Mon, 01 Jan 9900 00:00:00 GMT"] {
            assert_eq!(wait(&format!("Retry-After: {value}")), Some(86_400.0), "{value}");
        }
        assert_eq!(wait("Retry-After: Thu, 01 Jan 1970 00:00:00 GMT"), Some(0.0));
        assert_eq!(wait("RateLimit-Remaining: 1\nRateLimit-Reset: 30"), None);
        assert_eq!(wait("RateLimit-Remaining: 0"), None);
    }

    fn line() -> impl Strategy<Value = Vec<u8>> {
        let name = "(Retry-After|Date|RateLimit|(X-)?RateLimit-(Remaining|Reset)(-a|-ms)?): ?";
        let value = prop_oneof![
            "0|-?[0-9]{1,25}([.e][0-9]{0,4})?",
            "(Sat|Saturday|Xyz),? [0-9]{1,2}[ -](Jan|Feb|Dec)[ -][0-9]{2,5} [0-9]{2}:[0-6][0-9]:[0-6][0-9] (GMT|[+-][0-9]{4})",
            "-?[0-9]{4,6}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-6][0-9](Z|[+-][0-9]{2}:[0-9]{2})",
            "-?([0-9]{1,20}(h|m|s|ms|d)){1,3}( ago)?",
            "((r|t|remaining|reset)=(0|[0-9]{0,20})[,;] ?){1,4}",
            r"\PC{0,12}",
        ];
        prop_oneof![
            4 => (name, value).prop_map(|(name, value)| (name + &value).into_bytes()),
            1 => r"HTT?P/[0-9.é]{0,3} {0,2}[0-9]{0,6}\PC{0,4}".prop_map(String::into_bytes),
            1 => prop::collection::vec(any::<u8>(), 0..40),
        ]
    }

    proptest! {
        #![proptest_config(fuzzed(2000))]

        #[test]
        fn any_reply_is_sound_and_cannot_hide_a_later_one(lines in prop::collection::vec(line(), 0..8)) {
            let dump = lines.join(&b"\r\n"[..]);
            let reply = parse(&dump);
            prop_assert!(reply.wait(true).is_none_or(|it| it.sure <= it.length && it.length <= LONGEST_WAIT));
            prop_assert!(reply.status.is_none_or(|status| (100..1000).contains(&status)));
            let later = parse([&dump[..], b"\nHTTP/2 429\nretry-after: 2\n"].concat());
            prop_assert_eq!(later, parse("HTTP/2 429\nretry-after: 2"));
            prop_assert_eq!(later.wait(true).map(|it| it.length), Some(Duration::from_secs(2)));
        }
    }
}
