//! Settles a log's layout, or refuses with options that have been tried on its records.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::bytes::Regex;

use super::field::Field;
use super::format::TimeFormat;
use super::layout::StampLayout;
use super::shape::Shape;
use super::style::Style;
use super::survey::{Hints, Survey};
use super::written::{Written, starts_apart};
use crate::record::json;
use crate::record::key::Key;
use crate::record::pattern::Pattern;
use crate::text;

/// The dates and the time, each as a `Shape`, from which a `--time-format` is put together.
const FULL_DATES: &str = r"%Y\D{1,4}%-m\D{1,4}%-d %-d_%-m_%Y %-m_%-d_%Y %-d_%-m_%-y %-m_%-d_%-y
    %-y_%-m_%-d %-d\W?%b\W?(%Y|%y) %Y\W%b\W%-d %b\W%-d\W%Y";
/// These are too like other numbers to be looked for after a time.
const SHORT_DATES: &str = r"(%Y|%y)%m%d (%m_%d|%-m[-/]%-d) (%d_%m|%-d[-/]%-m) %-d\W%b %b\W%-d";
const TIME: &str = "(%-H:%M(:%S)?|%-H_%M_%S|%H%M%S)([.,:]%f)?( %p)?( ?%z)?";
static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let (full, short) = (FULL_DATES.split_whitespace(), SHORT_DATES.split(' '));
    let date_first = full.clone().chain(short).map(|date| format!(r"{date}\D{{1,12}}{TIME}"));
    let time_first = full.map(|date| format!("%-H:%M:%S([.,]%f)?( %p)?[ ,-]{{1,3}}{date}"));
    let one_number = "%Y%m%d%H%M%S([.,]%f)?".to_owned();
    date_first.chain(time_first).chain([one_number]).map(|shape| Shape::new(&shape)).collect()
});
/// Advice is drawn from this many records, and from this much of each.
const EXAMPLES: usize = 8;
const EXAMPLE_LENGTH: usize = 200;

/// Options that read `count` of the records, and `length` bytes of the first.
struct Cure {
    options: String,
    count: usize,
    length: usize,
}

impl Survey {
    /// The layout that was found in `records`, if it can be trusted.
    pub fn settle(&self, records: &[&[u8]]) -> Result<StampLayout> {
        let Some(chosen) = self.chosen() else { bail!(self.why_no_stamp(records)) };
        let (hints, mut layout) = (&self.hints, chosen.layout.clone());
        let stamped = records.iter().filter_map(|&record| Some((record, layout.find(record)?)));
        let stamped: Vec<_> = stamped.collect();
        let Some(&(record, stamp)) = stamped.first() else { return Ok(layout) };
        let formats = || format_cures(hints, records, &[record], chosen.count);
        if self.is_ambiguous() {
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
        let is_open = hints.time.is_none() && hints.format.is_none() && !self.is_in_most(chosen);
        if is_open && cures(hints, records).iter().any(|cure| cure.count > chosen.count * 2) {
            bail!(self.why_no_stamp(records));
        }
        Ok(layout)
    }

    pub fn why_no_stamp(&self, records: &[&[u8]]) -> String {
        let seen = match self.records {
            1 => "the first record".to_owned(),
            count => format!("the first {count} records"),
        };
        let example = text::excerpt(records.first().copied().unwrap_or_default());
        let points_at_nothing = |mut key: Key| records.iter().all(|it| key.find(it).is_none());
        let cure = match &self.hints.format {
            _ if self.hints.time.clone().is_some_and(points_at_nothing) => {
                ": --time points at nothing there; correct it".to_owned()
            }
            Some(given) => format!(": --time-format '{}' does not fit; correct it", given.format),
            None => offer(cures(&self.hints, records)),
        };
        format!("found no timestamp that keeps its place in {seen}, such as `{example}`{cure}")
    }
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
    let mut formats = Vec::new();
    for example in examples {
        let text = hints.time.clone().map_or(Field::Whole, Field::Given).within(example);
        let text = &text[..text.len().min(EXAMPLE_LENGTH)];
        for found in SHAPES.iter().filter_map(|shape| shape.find(text)) {
            let (before, after) = (&text[..found.whole.start()], &text[found.whole.end()..]);
            let is_apart = starts_apart(before) && !matches!(after, [b'.', b'0'..=b'9', ..]);
            let Ok(format) = TimeFormat::new(&found.format(false)) else { continue };
            let reads_it = format.find(found.whole.as_bytes(), 1).is_some();
            if is_apart && reads_it && !formats.contains(&format) {
                formats.push(format);
            }
        }
    }
    let tried = formats.into_iter().filter_map(|format| {
        let options = format!("--time-format '{}'", format.format.replace('\'', r"'\''"));
        try_on(records, Hints { format: Some(format), ..hints.clone() }, options)
    });
    let mut cures: Vec<_> = tried.filter(|cure| cure.count >= least).collect();
    let best = cures.iter().map(|cure| (cure.count, cure.length)).max();
    cures.retain(|cure| Some((cure.count, cure.length)) == best);
    cures
}
