//! Settles a log's layout, or refuses with options that have been tried on its records.

use anyhow::{Result, bail};
use jiff::fmt::strtime::BrokenDownTime;
use regex::bytes::Regex;

use super::field::Field;
use super::format::TimeFormat;
use super::layout::StampLayout;
use super::style::Style;
use super::survey::{Hints, Survey};
use super::written::{Written, ends_apart, starts_apart};
use crate::record::json;
use crate::record::key::Key;
use crate::record::pattern::Pattern;
use crate::text;

/// Dates and times from which a `--time-format` is put together. A `_` is any one sign, or
/// beside the name of a month a blank.
const DATES: &str = "%Y_%m_%d %d_%m_%Y %m_%d_%Y %d_%m_%y %m_%d_%y %y_%m_%d %Y%m%d %y%m%d %d_%b_%Y \
    %d_%b_%y %Y_%b_%d %b_%d_%Y %d%b%Y %d%b%y %Y年%m月%d日 %m_%d %d_%m %d_%b %b_%d";
const TIMES: [&str; 8] =
    ["%H:%M:%S", "%I:%M:%S %p", "%H.%M.%S", "%H-%M-%S", "%H_%M_%S", "%H%M%S", "%H:%M", "%I:%M %p"];
const FRACTIONS: [&str; 3] = [".%f", ",%f", ":%f"];
const ZONES: [&str; 4] = ["%z", "%:z", " %z", " %:z"];
/// Advice is drawn from this many records, and from this much of each.
const EXAMPLES: usize = 8;
const EXAMPLE_LENGTH: usize = 200;

/// Options that read `count` of the records, and `length` bytes of the first.
struct Cure {
    options: String,
    count: usize,
    length: usize,
}

/// The layout that `survey` found in `records`, if it can be trusted.
pub fn settle(survey: &Survey, hints: &Hints, records: &[&[u8]]) -> Result<StampLayout> {
    let Some(chosen) = survey.chosen() else { bail!(why_no_stamp(survey, hints, records)) };
    let mut layout = chosen.layout.clone();
    let stamped = records.iter().filter_map(|&record| Some((record, layout.find(record)?)));
    let stamped: Vec<_> = stamped.collect();
    let Some(&(record, stamp)) = stamped.first() else { return Ok(layout) };
    let formats = || format_cures(hints, records, &[record], chosen.count);
    if survey.is_ambiguous() {
        let date = text::printable(&record[stamp.start..stamp.end]);
        bail!("the date in `{date}` can be read in more than one way{}", offer(formats()));
    }
    if layout.style == Style::TimeOfDay && hints.time.is_none() {
        let formats = formats();
        if !formats.is_empty() || stamped.iter().all(follows_year) {
            let (record, cures) = (text::excerpt(record), offer(formats));
            bail!("cannot be sure of the date beside the time in `{record}`{cures}");
        }
    }
    // Something that more records have shows the chosen time to be part of a message.
    let is_open = hints.time.is_none() && hints.format.is_none() && !survey.is_in_most(chosen);
    if is_open && cures(hints, records).iter().any(|cure| cure.count > chosen.count * 2) {
        bail!(why_no_stamp(survey, hints, records));
    }
    Ok(layout)
}

pub fn why_no_stamp(survey: &Survey, hints: &Hints, records: &[&[u8]]) -> String {
    let seen = match survey.records() {
        1 => "the first record".to_owned(),
        count => format!("the first {count} records"),
    };
    let example = text::excerpt(records.first().copied().unwrap_or_default());
    let points_at_nothing = |mut key: Key| records.iter().all(|record| key.find(record).is_none());
    let cure = match &hints.format {
        _ if hints.time.clone().is_some_and(points_at_nothing) => {
            ": --time points at nothing there; correct it".to_owned()
        }
        Some(format) => format!(": --time-format '{}' does not fit; correct it", format.as_str()),
        None => offer(cures(hints, records)),
    };
    format!("found no timestamp that keeps its place in {seen}, such as `{example}`{cure}")
}

fn offer(cures: Vec<Cure>) -> String {
    let lines: String = cures.iter().map(|cure| format!("\n  {}", cure.options)).collect();
    match cures.len() {
        0 => "\nsay where the stamp is with --time, and how it is written with --time-format \
              (for an even pace, give a rate like 10/s instead)"
            .to_owned(),
        1 => format!("; if this is its stamp, add:{lines}"),
        _ => format!("; add one of these:{lines}"),
    }
}

fn follows_year((record, stamp): &(&[u8], Written)) -> bool {
    let near = &record[stamp.start.saturating_sub(16)..stamp.start];
    let mut numbers = near.split(|byte| !byte.is_ascii_digit());
    numbers.any(|number| matches!(number, [b'2', b'0', _, _])) && near.len() > 8
}

fn cures(hints: &Hints, records: &[&[u8]]) -> Vec<Cure> {
    let examples: Vec<_> = records.iter().step_by(records.len() / EXAMPLES + 1).copied().collect();
    let mut cures = Vec::new();
    if hints.time.is_none() {
        let keys = examples.iter().map(|record| keys(hints, record)).find(|keys| !keys.is_empty());
        let tried = keys.into_iter().flatten().filter_map(|(spelling, key)| {
            let options = format!("--time {}", text::shell_word(spelling.as_bytes()));
            try_on(records, Hints { time: Some(key), ..hints.clone() }, options)
        });
        cures.extend(tried.filter(|cure| cure.count * 2 >= records.len()));
    }
    if cures.is_empty() {
        cures = format_cures(hints, records, &examples, records.len() / 2 + 1);
    }
    cures
}

fn try_on(records: &[&[u8]], hints: Hints, options: String) -> Option<Cure> {
    let mut survey = Survey::new(&hints, false);
    records.iter().for_each(|record| _ = survey.add(record));
    let chosen = survey.chosen().filter(|_| !survey.is_ambiguous())?;
    let mut layout = chosen.layout.clone();
    let first = records.iter().find_map(|record| layout.find(record))?;
    Some(Cure { options, count: chosen.count, length: first.end - first.start })
}

/// Each `--time` that points at a time in `record`, as it is spelled and as a key.
fn keys(hints: &Hints, record: &[u8]) -> Vec<(String, Key)> {
    let mut keys = Vec::new();
    if let Some(header) = &hints.header {
        for (index, name) in header.names().iter().enumerate() {
            let dialect = Box::new(header.dialect().clone());
            keys.push((format!("field:{name}"), Key::Column { index, dialect }));
        }
    } else if json::members(record).next().is_some() {
        add_paths("", record, &mut keys);
    } else {
        for index in 0..record.split(u8::is_ascii_whitespace).take(20).count() {
            keys.push((format!("field:{}", index + 1), Key::Field { index, delimiter: None }));
        }
        // An epoch inside a word is found by what comes before it, as in `audit(1798871010.123:4)`.
        let labelled =
            Regex::new(r"(?-u)([A-Za-z_]+[[:punct:]]+|^#)[0-9]{10}").expect("it is valid");
        for found in labelled.captures_iter(record) {
            let source = regex::escape(&String::from_utf8_lossy(&found[1])) + "([0-9.]+)";
            let key = Pattern::new(&source).ok().map(|pattern| Key::Regex(Box::new(pattern)));
            keys.extend(key.map(|key| (format!("regex:{source}"), key)));
        }
    }
    keys.retain(|(_, key)| {
        let value = Field::Given(key.clone()).within(record);
        Survey::new(&Hints::default(), false).add(&value)
    });
    keys
}

fn add_paths(parent: &str, object: &[u8], keys: &mut Vec<(String, Key)>) {
    for (name, value) in json::members(object) {
        let path = format!("{parent}{}", String::from_utf8_lossy(name));
        if path.len() < EXAMPLE_LENGTH {
            add_paths(&format!("{path}."), value, keys);
        }
        keys.push((format!("json:{path}"), Key::Json(path)));
    }
}

/// The formats, drawn from `examples`, that read the most of at `least` so many records.
fn format_cures(hints: &Hints, records: &[&[u8]], examples: &[&[u8]], least: usize) -> Vec<Cure> {
    let mut formats: Vec<String> = Vec::new();
    for example in examples {
        let text = hints.time.clone().map_or(Field::Whole, Field::Given).within(example);
        let starts = (0..text.len().min(EXAMPLE_LENGTH))
            .filter(|&at| text[at].is_ascii_alphanumeric() && starts_apart(&text[..at]));
        let first = starts.map(|at| formats_at(&text[at..])).find(|found| !found.is_empty());
        for format in first.into_iter().flatten() {
            if !formats.contains(&format) {
                formats.push(format);
            }
        }
    }
    let tried = formats.iter().filter_map(|format| {
        let hints = Hints { format: Some(TimeFormat::new(format).ok()?), ..hints.clone() };
        try_on(records, hints, format!("--time-format '{}'", format.replace('\'', r"'\''")))
    });
    let mut cures: Vec<_> = tried.filter(|cure| cure.count >= least).collect();
    let best = cures.iter().map(|cure| (cure.count, cure.length)).max();
    cures.retain(|cure| Some((cure.count, cure.length)) == best);
    cures
}

/// The formats of a date and a time, in either order, that `text` starts with.
fn formats_at(text: &[u8]) -> Vec<String> {
    let dates = || {
        let with_signs = |date: &'static str| {
            let signs: &[&str] = match (date.contains('_'), date.contains('b')) {
                (false, _) => &[""],
                (true, false) => &["-", "/", ".", "_"],
                (true, true) => &["-", "/", ".", " "],
            };
            signs.iter().map(move |sign| date.replace('_', sign))
        };
        DATES.split(' ').flat_map(with_signs)
    };
    let mut formats = Vec::new();
    for date in dates() {
        let Some(rest) = read(&date, text) else { continue };
        let Some((joint, rest)) = joint(rest).filter(|it| !it.0.is_empty() || date == "%Y%m%d")
        else {
            continue;
        };
        formats.extend(time_at(rest).map(|(time, _)| format!("{date}{joint}{time}")));
    }
    if let Some((time, rest)) = time_at(text).filter(|(time, _)| time.contains(":%S")) {
        let gap = rest.iter().take(3).take_while(|byte| b" ,-".contains(byte)).count();
        let joint = String::from_utf8_lossy(&rest[..gap]);
        let whole = dates().filter(|date| date.contains(['y', 'Y']) && date.len() > 6);
        let fitting = whole.filter(|date| read(date, &rest[gap..]).is_some_and(ends_apart));
        formats.extend(fitting.map(|date| format!("{time}{joint}{date}")));
    }
    formats
}

/// What stands between a date and its time, as part of a format, and the text after it.
fn joint(text: &[u8]) -> Option<(String, &[u8])> {
    let (joint, rest) = text.split_at(text.iter().take(12).position(u8::is_ascii_digit)?);
    Some((str::from_utf8(joint).ok()?.replace('%', "%%"), rest))
}

/// The format of the time that `text` starts with, and the text after it.
fn time_at(text: &[u8]) -> Option<(String, &[u8])> {
    let longest = |formats: &[&'static str], text| {
        let fitting = formats.iter().filter_map(|&format| Some((format, read(format, text)?)));
        fitting.min_by_key(|(_, rest): &(_, &[u8])| rest.len())
    };
    let (time, rest) = longest(&TIMES, text)?;
    let (fraction, rest) = longest(&FRACTIONS, rest).unwrap_or(("", rest));
    let (zone, rest) = longest(&ZONES, rest).unwrap_or(("", rest));
    Some(([time, fraction, zone].concat(), rest))
}

/// The text after what `format` reads. jiff would also take short years, and short numbers that
/// nothing divides, and so find dates in any number.
fn read<'a>(format: &str, text: &'a [u8]) -> Option<&'a [u8]> {
    let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let is_compact = format.len() > 2 && format.bytes().step_by(2).all(|byte| byte == b'%');
    let is_full = !is_compact || parts.to_string(format).is_ok_and(|full| full.len() == length);
    let has_its_blanks = !format.contains(' ') || text[..length].contains(&b' ');
    let is_decimal = matches!(format, "%m.%d" | "%d.%m") && length < "10.30".len();
    let is_recent = parts.year().is_none_or(|year| (1969..2100).contains(&year));
    (is_full && has_its_blanks && is_recent && !is_decimal).then(|| &text[length..])
}
