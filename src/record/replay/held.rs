//! Records that are held until a survey has shown how their stamps are written, and what to tell
//! the user if it cannot.

use anyhow::{Error, Result, anyhow, bail};

use super::locator::Locator;
use super::timeline::InputState;
use crate::record::stamp::{Scope, StampLayout, Survey, TimeFormat, is_indented};
use crate::text;
use crate::units::Cost;

/// The most records that are looked at for a stamp.
const SURVEYED_RECORDS: usize = 1000;
/// Fewer are enough when the input is slow, but `tail -F` may start inside a stack trace.
const SURVEYED_LIVE_RECORDS: usize = 50;

/// Why records are surveyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// They start the input, or a FILE.
    Start,
    /// They do not fit the log's layout, but may have stamps.
    Unmatched,
}

pub struct Held {
    occasion: Occasion,
    survey: Survey,
    format: Option<TimeFormat>,
    /// Where each record ends, and its text.
    records: Vec<(Cost, Vec<u8>)>,
}

impl Held {
    pub fn new(occasion: Occasion, format: Option<TimeFormat>, locator: &Locator) -> Box<Held> {
        // Among unmatched records, a small number is more likely a part of a stack trace than a new style.
        let scope = if occasion == Occasion::Start { locator.scope() } else { Scope::Record };
        let survey = Survey::new(format.clone(), scope);
        Box::new(Held { occasion, survey, format, records: Vec::new() })
    }

    pub fn occasion(&self) -> Occasion {
        self.occasion
    }

    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    pub fn add(&mut self, through: Cost, text: &[u8], locator: &mut Locator) {
        let has_vote = match self.occasion {
            Occasion::Start => !text.trim_ascii().is_empty(),
            Occasion::Unmatched => !is_indented(text),
        };
        if has_vote && self.survey.records() < SURVEYED_RECORDS {
            self.survey.add(&locator.within(text));
        }
        self.records.push((through, text.to_vec()));
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether all the records could be the frames of a stack trace.
    pub fn is_all_indented(&self) -> bool {
        self.records.iter().all(|(_, text)| is_indented(text))
    }

    pub fn take_records(&mut self) -> Vec<(Cost, Vec<u8>)> {
        std::mem::take(&mut self.records)
    }

    pub fn has_seen_enough(&self, input: InputState) -> bool {
        let seen = self.survey.records();
        match (input, self.occasion) {
            _ if seen == 0 => false,
            (InputState::Open, _) => seen >= SURVEYED_RECORDS,
            (InputState::Quiet, Occasion::Start) => {
                self.survey.layout().is_some() || seen >= SURVEYED_LIVE_RECORDS
            }
            (InputState::Quiet, Occasion::Unmatched) => self.survey.shows_change(),
            (InputState::Full | InputState::Ended, _) => true,
        }
    }

    /// The layout of the records, or why there is none to go by.
    pub fn layout(&self, locator: &mut Locator) -> Result<StampLayout> {
        self.refuse_ambiguous_dates()?;
        self.survey.layout().ok_or_else(|| self.why_no_stamp(locator))
    }

    /// Whether the records' first stamps are all the same, while their second ones differ.
    pub fn only_later_stamp_moves(&self, layout: &StampLayout) -> bool {
        let texts = self.records.iter().take(SURVEYED_RECORDS).map(|(_, text)| text);
        let split = texts.filter_map(|text| {
            layout.find(text).map(|stamp| (&text[stamp.start..stamp.end], &text[stamp.end..]))
        });
        let (firsts, rests): (Vec<_>, Vec<_>) = split.unzip();
        if firsts.windows(2).any(|pair| pair[0] != pair[1]) {
            return false;
        }
        let mut survey = Survey::new(self.format.clone(), Scope::Record);
        rests.iter().for_each(|rest| _ = survey.add(rest));
        let Some(later) = survey.layout() else { return false };
        let seconds =
            rests.iter().map(|rest| later.find(rest).map(|stamp| (stamp.day, stamp.nanos)));
        let seconds: Option<Vec<_>> = seconds.collect();
        seconds.is_some_and(|seconds| seconds.windows(2).any(|pair| pair[0] != pair[1]))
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
    pub fn refuse_unreadable_lines(&self, input: InputState) -> Result<()> {
        match &self.records[..] {
            [(_, text), ..] if matches!(text[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
                bail!("the log is UTF-16; convert it first with `iconv -f UTF-16 -t UTF-8`")
            }
            [(_, text)]
                if input == InputState::Ended
                    && text.trim_ascii().contains(&b'\r')
                    && !text.contains(&b'\n') =>
            {
                bail!("the log's lines end in CR alone; convert it first with `tr '\\r' '\\n'`")
            }
            _ => Ok(()),
        }
    }

    pub fn why_no_stamp(&self, locator: &mut Locator) -> Error {
        let mut texts = self.records.iter().map(|(_, text)| text.as_slice());
        let first = texts.find(|text| !text.trim_ascii().is_empty()).unwrap_or_default();
        let records = match self.survey.records() {
            1 => "the first record".to_owned(),
            count => format!("the first {count} records"),
        };
        let searched = locator.within(first);
        let example = text::excerpt(if searched.is_empty() { first } else { &searched });
        let cure = match (&self.format, locator.scope()) {
            (_, Scope::Field) if searched.is_empty() => "--time points at nothing there; correct it".into(),
            (Some(format), _) => format!("--time-format '{}' does not fit; correct it", format.as_str()),
            (None, Scope::Field) => "point --time at the stamp, or add --time-format with its strptime format".into(),
            (None, Scope::Record) => match locator.key_of_epoch(first) {
                Some(key) => format!("if its time is the long number, add --time {key}"),
                None => "say where it is, as in --time field:2, and how it is written, as in --time-format '%Y%m%d %H%M%S'\n\
                         (for an even pace, give a rate like 10/s instead)".into(),
            },
        };
        anyhow!("found no timestamp in {records}, such as `{example}`\n{cure}")
    }
}
