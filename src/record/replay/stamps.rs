//! Reads each record's stamp for replay, once the first records have shown how they are written.

use std::borrow::Cow;

use anyhow::{Error, Result, anyhow, bail};

use super::doubts::Doubts;
use super::timeline::{Outlook, Timeline};
use crate::record::csv::Header;
use crate::record::key::Key;
use crate::record::stamp::{Calendar, Layout, Scope, Survey, TimeFormat};
use crate::text;
use crate::units::Cost;

/// The most records that are looked at for a first stamp.
const SURVEYED_RECORDS: usize = 1000;
/// Fewer are enough when the input is slow, but `tail -F` may start inside a stack trace.
const SURVEYED_LIVE_RECORDS: usize = 50;

pub struct Stamps {
    place: Place,
    stage: Stage,
    doubts: Doubts,
}

/// Where in a record its stamp is looked for.
struct Place {
    key: Option<Key>,
    csv_separator: Option<u8>,
}

enum Stage {
    Surveying(Box<FirstRecords>),
    Reading(Layout, Calendar),
}

struct FirstRecords {
    survey: Survey,
    format: Option<TimeFormat>,
    /// Where each record ends, and its text.
    records: Vec<(Cost, Vec<u8>)>,
}

impl Stamps {
    pub fn new(key: Option<Key>, format: Option<TimeFormat>) -> Stamps {
        let scope = if key.is_some() { Scope::Field } else { Scope::Record };
        let first = FirstRecords {
            survey: Survey::new(format.clone(), scope),
            format,
            records: Vec::new(),
        };
        Stamps {
            place: Place { key, csv_separator: None },
            stage: Stage::Surveying(Box::new(first)),
            doubts: Doubts::default(),
        }
    }

    pub fn bind(&mut self, header: &Header) -> Result<()> {
        self.place.csv_separator = Some(header.dialect().separator());
        self.place.key.as_mut().map_or(Ok(()), |key| key.bind(header))
    }

    /// Whether there is a survey that quiet input would end.
    pub fn can_end_survey(&self) -> bool {
        matches!(&self.stage, Stage::Surveying(first) if first.is_enough_for_slow_input())
    }

    /// Passes a record on to `timeline`, now or when the survey ends.
    #[inline]
    pub fn add(&mut self, through: Cost, text: &[u8], timeline: &mut Timeline) {
        match &mut self.stage {
            Stage::Reading(layout, calendar) => {
                let written = layout.find(&self.place.within(text));
                let stamp = written.and_then(|written| calendar.stamp(written));
                self.doubts.see(stamp);
                timeline.add(through, stamp);
            }
            Stage::Surveying(first) => {
                if first.survey.records() < SURVEYED_RECORDS && !text.trim_ascii().is_empty() {
                    first.survey.add(&self.place.within(text));
                }
                first.records.push((through, text.to_vec()));
            }
        }
    }

    /// Fixes the style if enough has been seen, or says why there is none to go by.
    pub fn end_survey(&mut self, outlook: Outlook, timeline: &mut Timeline) -> Result<()> {
        let Stage::Surveying(first) = &mut self.stage else { return Ok(()) };
        let (layout, seen) = (first.survey.layout(), first.survey.records());
        let has_seen_enough = match outlook {
            Outlook::Open => seen >= SURVEYED_RECORDS,
            Outlook::Quiet => first.is_enough_for_slow_input(),
            Outlook::Full | Outlook::Ended => true,
        };
        if seen == 0 {
            // Blank lines say nothing of the style, and have no time to wait for.
            first.records.drain(..).for_each(|(through, _)| timeline.add(through, None));
        }
        if seen == 0 || !has_seen_enough {
            return Ok(());
        }
        first.refuse_unreadable_lines(outlook)?;
        first.refuse_ambiguous_dates()?;
        let layout = layout.ok_or_else(|| first.why_no_stamp(&mut self.place))?;
        let records = std::mem::take(&mut first.records);
        self.stage = Stage::Reading(layout, Calendar::default());
        records.iter().for_each(|(through, text)| self.add(*through, text, timeline));
        Ok(())
    }

    pub fn take_notice(&mut self) -> Option<String> {
        self.doubts.take_notice()
    }

    /// The log starts again, so its next stamp is not to be taken for the following day or year.
    pub fn start_pass(&mut self) {
        if let Stage::Reading(_, calendar) = &mut self.stage {
            *calendar = Calendar::default();
        }
    }
}

impl Place {
    #[inline]
    fn within<'a>(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let runs_on = matches!(self.key, Some(Key::Field { delimiter: None, .. }));
        match self.key.as_mut().map(|key| key.find(text)) {
            None if self.csv_separator == Some(b',') => without_last_number(text).into(),
            None => text.into(),
            // A stamp with blanks in it starts in the field that was named, and goes on.
            Some(Some(Cow::Borrowed(field))) if runs_on => {
                text[field.as_ptr().addr() - text.as_ptr().addr()..].into()
            }
            Some(field) => field.unwrap_or_default(),
        }
    }
}

/// In a row that ends `06:24:42,200`, the 200 is a column, though in a log it would be milliseconds.
fn without_last_number(row: &[u8]) -> &[u8] {
    let digits = row.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    row[..row.len() - digits].strip_suffix(b",").unwrap_or(row)
}

impl FirstRecords {
    fn is_enough_for_slow_input(&self) -> bool {
        self.survey.layout().is_some() || self.survey.records() >= SURVEYED_LIVE_RECORDS
    }

    fn refuse_ambiguous_dates(&self) -> Result<()> {
        let Some(ambiguity) = self.survey.ambiguity() else { return Ok(()) };
        let option = |format| format!("\n  --time-format '{format}'");
        bail!(
            "the date in `{}` can be read in more than one way; add one of these:{}",
            text::printable(ambiguity.example.as_bytes()),
            ambiguity.formats.iter().map(option).collect::<String>()
        )
    }

    /// A file whose lines end in CR is one long record, which would go at once.
    fn refuse_unreadable_lines(&self, outlook: Outlook) -> Result<()> {
        match &self.records[..] {
            [(_, text), ..] if matches!(text[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
                bail!("the log is UTF-16; convert it first with `iconv -f UTF-16 -t UTF-8`")
            }
            [(_, text)]
                if outlook == Outlook::Ended
                    && text.trim_ascii().contains(&b'\r')
                    && !text.contains(&b'\n') =>
            {
                bail!("the log's lines end in CR alone; convert it first with `tr '\\r' '\\n'`")
            }
            _ => Ok(()),
        }
    }

    fn why_no_stamp(&self, place: &mut Place) -> Error {
        let mut texts = self.records.iter().map(|(_, text)| text.as_slice());
        let first = texts.find(|text| !text.trim_ascii().is_empty()).unwrap_or_default();
        let records = match self.survey.records() {
            1 => "the first record".to_owned(),
            count => format!("the first {count} records"),
        };
        let searched = place.within(first);
        let example = text::excerpt(if searched.is_empty() { first } else { &searched });
        let cure = match (&self.format, &place.key) {
            (_, Some(_)) if searched.is_empty() => "--time points at nothing there; correct it".into(),
            (Some(format), _) => format!("--time-format '{}' does not fit; correct it", format.as_str()),
            (None, Some(_)) if searched.first().is_some_and(u8::is_ascii_digit) => {
                "add --time-format with its strptime format, which is %s for a count of seconds".into()
            }
            (None, Some(_)) => "point --time at the stamp, or add --time-format with its strptime format".into(),
            (None, None) => match key_of_epoch(first, place.csv_separator) {
                Some(key) => format!("if its time is the long number, add --time {key}"),
                None => "say where it is, as in --time field:2, and how it is written, as in --time-format '%Y%m%d %H%M%S'\n\
                         (for an even pace, give a rate like 10/s instead)".into(),
            },
        };
        anyhow!("found no timestamp in {records}, such as `{example}`\n{cure}")
    }
}

/// The `--time` that points at the first value in `record` that looks like an epoch.
fn key_of_epoch(record: &[u8], csv_separator: Option<u8>) -> Option<String> {
    let is_epoch = |value: &[u8]| {
        let mut survey = Survey::new(None, Scope::Record);
        survey.add(value);
        survey.layout().is_some()
    };
    if let Ok(serde_json::Value::Object(members)) = serde_json::from_slice(record) {
        let (name, _) = members.iter().find(|(_, value)| is_epoch(value.to_string().as_bytes()))?;
        return Some(text::shell_word(format!("json:{name}").as_bytes()));
    }
    let divides = |byte: &u8| csv_separator.map_or(byte.is_ascii_whitespace(), |at| at == *byte);
    let mut fields =
        record.split(divides).filter(|field| csv_separator.is_some() || !field.is_empty());
    fields.position(is_epoch).map(|index| format!("field:{}", index + 1))
}
