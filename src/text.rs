//! Numbers and untrusted bytes, as people read them.

use std::time::Duration;

use bytesize::ByteSize;

use crate::units::{Override, Rate, Unit};

/// How amounts are named: as sizes, or as a count of something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noun {
    Bytes,
    Count(&'static str),
}

impl Noun {
    pub fn amount(self, amount: u64) -> String {
        match self {
            Noun::Bytes => size(amount),
            Noun::Count(name) => count(amount, name),
        }
    }

    pub fn speed(self, per_second: f64) -> String {
        match self {
            Noun::Bytes => speed(per_second, Unit::Bytes),
            Noun::Count(name) => {
                speed(per_second, Unit::Records).replace('/', &format!(" {name}s/"))
            }
        }
    }
}

pub fn count(amount: u64, name: &str) -> String {
    format!("{amount} {name}{}", if amount == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub fn amount(amount: u64, unit: Unit) -> String {
    match unit {
        Unit::Bytes => size(amount),
        Unit::Records => amount.to_string(),
        Unit::Tokens => count(amount, "token"),
    }
}

/// About three significant digits, with no trailing zeros.
pub fn number(value: f64) -> String {
    let decimals = if value >= 99.95 { 0 } else { 1 + usize::from(value < 9.995) };
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// A measured rate, over the shortest period in which a whole unit passes.
pub fn speed(per_second: f64, unit: Unit) -> String {
    let periods = [(1.0, "s"), (60.0, "min"), (3600.0, "h"), (86400.0, "day")];
    let (seconds, period) = periods
        .into_iter()
        .find(|(seconds, _)| per_second == 0.0 || per_second * seconds >= 0.95)
        .unwrap_or((604800.0, "week"));
    let value = per_second * seconds;
    match unit {
        Unit::Bytes => format!("{}/{period}", size(value.round() as u64)),
        Unit::Records => format!("{}/{period}", number(value)),
        Unit::Tokens => format!("{} tokens/{period}", number(value)),
    }
}

/// A limit, over the period that it was given with.
pub fn rate(rate: Rate) -> String {
    let period = humantime::format_duration(rate.period()).to_string().replace(' ', "");
    let period = match period.as_str() {
        "1m" => "min",
        "1s" | "1h" | "1ms" | "1day" => &period[1..],
        other => other,
    };
    match (rate.unit, rate.amount as f64 / rate.parts as f64) {
        (Unit::Bytes, bytes) if bytes >= 1000.0 => format!("{}/{period}", size(bytes as u64)),
        (Unit::Bytes, bytes) => format!("{bytes} B/{period}"),
        (Unit::Records, records) => format!("{records}/{period}"),
        (Unit::Tokens, tokens) => format!("{tokens} tokens/{period}"),
    }
}

/// What a limit in `unit` counts, and an example of such a rate.
pub fn unit(unit: Unit) -> (&'static str, &'static str) {
    match unit {
        Unit::Records => ("records", "100/s"),
        Unit::Bytes => ("bytes", "500kB/s"),
        Unit::Tokens => ("tokens", "5000tokens/min"),
    }
}

pub fn overridden(by: Override) -> String {
    match by {
        Override::Pause => "paused".into(),
        Override::Rate(to) => format!("overridden to {}", to.map_or("unlimited".into(), rate)),
    }
}

/// A span, to the millisecond when it is short and to the second otherwise.
pub fn span(span: Duration) -> String {
    match span.as_secs_f64() {
        seconds if seconds < 0.9995 => format!("{}ms", number(seconds * 1e3)),
        seconds if seconds < 59.5 => format!("{}s", number(seconds)),
        seconds => {
            humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string()
        }
    }
}

/// Time on a stopwatch: `0:07`, or `1:02:07`.
pub fn clock(span: Duration) -> String {
    let (minutes, seconds) = (span.as_secs() / 60, span.as_secs() % 60);
    match minutes / 60 {
        0 => format!("{minutes}:{seconds:02}"),
        hours => format!("{hours}:{:02}:{seconds:02}", minutes % 60),
    }
}

/// Rows of cells, in columns with `gap` between them.
pub fn table<const N: usize>(
    rows: &[[String; N]],
    alignment: console::Alignment,
    gap: &str,
) -> String {
    let width =
        |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width, alignment, None));
        cells.collect::<Vec<_>>().join(gap).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Joins `parts` with `gap`, breaking lines between them to stay within `width`.
pub fn wrap<'a>(parts: impl IntoIterator<Item = &'a str>, gap: &str, width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for part in parts {
        match lines.last_mut() {
            Some(line) if console::measure_text_width(&format!("{line}{gap}{part}")) <= width => {
                line.extend([gap, part]);
            }
            _ => lines.push(part.to_owned()),
        }
    }
    lines.join("\n")
}

pub fn path(path: &std::path::Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// Bytes that cannot act on a terminal: control codes and invalid UTF-8 are escaped.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '\'' | '"' | '\\' => text.push(letter),
                _ => text.extend(letter.escape_debug()),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// The printable start of a record or key, for a message.
pub fn excerpt(bytes: &[u8]) -> String {
    const LONGEST: usize = 200;
    let more = if bytes.len() > LONGEST { "..." } else { "" };
    printable(&bytes[..bytes.len().min(LONGEST)]) + more
}

/// One word that a shell reads back as exactly `bytes`.
pub fn shell_word(bytes: &[u8]) -> String {
    let text = printable(bytes);
    match shlex::try_quote(&text) {
        Ok(quoted) if text.as_bytes() == bytes => quoted.into_owned(),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_rates_read_per_minute_or_hour() {
        assert_eq!(speed(1500.0, Unit::Records), "1500/s");
        assert_eq!(speed(0.5, Unit::Records), "30/min");
        assert_eq!(speed(2.0 / 3600.0, Unit::Records), "2/h");
        assert_eq!(speed(2e6, Unit::Bytes), "2.0 MB/s");
        assert_eq!(Noun::Count("line").speed(2.5), "2.5 lines/s");
    }

    #[test]
    fn control_codes_are_escaped() {
        assert_eq!(printable("é\x1b[2J\u{9b}\u{202e}".as_bytes()), r"é\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(printable(b"a\xff\r"), r"a\xff\r");
        assert_eq!(shell_word(b"a b"), "'a b'");
        assert_eq!(shell_word(b"it's\x1b"), r"$'it\'s\x1b'");
    }
}
