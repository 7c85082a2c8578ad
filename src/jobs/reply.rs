//! What a server said to a job: the HTTP response headers that the job left in `$DRIPFEED_REPLY`.
//!
//! A reply comes from a stranger, so reading one never fails. A line that makes no sense is
//! skipped, and no wait is longer than a day.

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
    /// How long the server wants no calls. Zero if it names a time that has passed.
    pub wait: Option<Duration>,
}

impl Reply {
    /// Redirects and `100 Continue` put several responses in one dump; the last one counts.
    pub fn parse(dump: &[u8], now: Timestamp) -> Reply {
        let mut status = None;
        let mut headers = Headers::default();
        let dump = dump.strip_prefix("\u{feff}".as_bytes()).unwrap_or(dump);
        for line in dump.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii) {
            match status_in(line) {
                Some(code) => (status, headers) = (Some(code), Headers::default()),
                None => headers.add(line),
            }
        }
        Reply { status, wait: headers.wait(now) }
    }

    /// The status, if it is one that reports a failure.
    pub fn error_status(self) -> Option<u16> {
        self.status.filter(|&status| status >= 400)
    }
}

/// httparse knows only HTTP/1, while curl also writes `HTTP/2 200`.
fn status_in(line: &[u8]) -> Option<u16> {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    if !words.next()?.get(..5)?.eq_ignore_ascii_case(b"HTTP/") {
        return None;
    }
    str::from_utf8(words.next()?).ok()?.parse().ok().filter(|status| (100..1000).contains(status))
}

/// The headers of one response that bear on waiting, with their names in lower case.
#[derive(Default)]
struct Headers(Vec<(String, String)>);

impl Headers {
    /// No real response has more, and matching them up takes the square of their number.
    const MOST: usize = 64;

    /// Each line is parsed alone, so that a malformed one does not hide the others.
    fn add(&mut self, line: &[u8]) {
        let block = [line, b"\n\n"].concat();
        let mut parsed = [httparse::EMPTY_HEADER];
        let Ok(httparse::Status::Complete((_, [header]))) =
            httparse::parse_headers(&block, &mut parsed)
        else {
            return;
        };
        let name = header.name.to_ascii_lowercase().replace("rate-limit", "ratelimit");
        let name = name.strip_prefix("x-").unwrap_or(&name);
        let matters = name.starts_with("ratelimit") || matches!(name, "retry-after" | "date");
        if matters && self.0.len() < Headers::MOST {
            self.0.push((name.to_owned(), String::from_utf8_lossy(header.value).into_owned()));
        }
    }

    fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    /// `Retry-After` is the server's direct answer, so it outranks any reset.
    fn wait(&self, now: Timestamp) -> Option<Duration> {
        let now = self.servers_time(epoch_of(now));
        let retry_after = self.get("retry-after");
        let seconds = retry_after
            .and_then(|value| number(value).or_else(|| Some(date(value)? - now)))
            .or_else(|| self.resets().filter_map(|at| seconds_until(at, now)).reduce(f64::max))?;
        Some(Duration::from_secs_f64(seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64())))
    }

    /// The moments that a server names are on its own clock.
    fn servers_time(&self, ours: f64) -> f64 {
        match self.get("date").and_then(date) {
            Some(theirs) if (theirs - ours).abs() > TOLERATED_SKEW => theirs,
            _ => ours,
        }
    }

    /// The reset of each limit that has nothing remaining.
    fn resets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(name, value)| match name.strip_prefix("ratelimit-remaining") {
            Some(limit) if number(value) == Some(0.0) => {
                Vec::from_iter(self.get(&format!("ratelimit-reset{limit}")))
            }
            None if name == "ratelimit" => resets_in_one_header(value),
            _ => Vec::new(),
        })
    }
}

/// The IETF's drafts write `remaining=0, reset=5`, or `"policy";r=0;t=5` for each policy.
fn resets_in_one_header(value: &str) -> Vec<&str> {
    fn reset_of(limit: &str) -> Option<&str> {
        let parameter = |names: [&str; 2]| {
            let mut pairs = limit.split([',', ';']).filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value.trim())
        };
        let is_spent = number(parameter(["r", "remaining"])?) == Some(0.0);
        if is_spent { parameter(["t", "reset"]) } else { None }
    }
    let limits = if value.contains(';') { value.split(',').collect() } else { vec![value] };
    limits.into_iter().filter_map(reset_of).collect()
}

/// A reset is seconds, an epoch in seconds or milliseconds, a date, or a span such as `6m0s`.
fn seconds_until(reset: &str, now: f64) -> Option<f64> {
    match number(reset) {
        Some(millis) if millis >= FIRST_EPOCH * 1000.0 => Some(millis / 1000.0 - now),
        Some(epoch) if epoch >= FIRST_EPOCH => Some(epoch - now),
        Some(seconds) => Some(seconds),
        None => date(reset)
            .map(|epoch| epoch - now)
            .or_else(|| reset.parse().ok().map(|span: jiff::SignedDuration| span.as_secs_f64())),
    }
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
        parse(dump).wait.map(|wait| wait.as_secs_f64())
    }

    #[test]
    fn the_last_response_counts() {
        let dump = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 301 Moved\r\nRetry-After: 9\r\n\r\nHTTP/2 404 \r\n\r\n";
        assert_eq!(parse(dump), Reply { status: Some(404), wait: None });
        assert_eq!(parse(""), Reply::default());
    }

    #[test]
    fn the_last_date_of_all_is_a_wait_of_a_day() {
        for date in ["Fri, 31 Dec 9999 23:59:59 GMT", "9999-12-31T23:59:59Z"] {
            assert_eq!(parse(format!("Retry-After: {date}")).wait, Some(LONGEST_WAIT));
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
        let name = "(Retry-After|Date|RateLimit|(X-)?RateLimit-(Remaining|Reset)(-a)?): ?";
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
            prop_assert!(reply.wait.is_none_or(|wait| wait <= LONGEST_WAIT));
            prop_assert!(reply.status.is_none_or(|status| (100..1000).contains(&status)));
            let later = parse([&dump[..], b"\nHTTP/2 429\nretry-after: 2\n"].concat());
            prop_assert_eq!(later, Reply { status: Some(429), wait: Some(Duration::from_secs(2)) });
        }
    }
}
