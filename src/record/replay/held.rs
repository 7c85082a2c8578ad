//! Records that are held until a survey has shown where their stamps are.

use anyhow::{Error, Result, anyhow};

use super::timeline::InputState;
use crate::record::stamp::{self, Hints, StampLayout, Survey, is_indented};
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
    pub occasion: Occasion,
    pub survey: Survey,
    /// The log's layout is so unsure that one stamp at the start of a record overrules it.
    pub is_layout_tentative: bool,
    /// Where each record ends, and its text.
    records: Vec<(Cost, Vec<u8>)>,
}

impl Held {
    pub fn new(occasion: Occasion, hints: &Hints) -> Box<Held> {
        // Among unmatched records, a small number is more likely a part of a stack trace than a new style.
        let survey = Survey::new(hints, occasion == Occasion::Start);
        Box::new(Held { occasion, survey, is_layout_tentative: false, records: Vec::new() })
    }

    pub fn add(&mut self, through: Cost, text: &[u8]) {
        let counts = match self.occasion {
            Occasion::Start => !text.trim_ascii().is_empty(),
            Occasion::Unmatched => !is_indented(text),
        };
        if counts && self.survey.records() < SURVEYED_RECORDS {
            self.survey.add(text);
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
                self.survey.chosen().is_some() || seen >= SURVEYED_LIVE_RECORDS
            }
            (InputState::Quiet, Occasion::Unmatched) => self.shows_change(),
            (InputState::Full | InputState::Ended, _) => true,
        }
    }

    pub fn shows_change(&self) -> bool {
        let leads = || self.survey.chosen().is_some_and(|it| !it.layout.is_mid_line());
        self.survey.shows_change() || self.is_layout_tentative && leads()
    }

    /// The layout of the records, or why there is none to go by.
    pub fn layout(&self, hints: &Hints) -> Result<StampLayout> {
        stamp::settle(&self.survey, hints, &self.surveyed())
    }

    pub fn why_no_stamp(&self, hints: &Hints) -> Error {
        anyhow!(stamp::why_no_stamp(&self.survey, hints, &self.surveyed()))
    }

    /// Whether the records' stamps are all the same, while the times after them differ.
    pub fn only_later_time_moves(&self, layout: &mut StampLayout) -> bool {
        let split = self.surveyed().into_iter().filter_map(|text| {
            layout.find(text).map(|stamp| (&text[stamp.start..stamp.end], &text[stamp.end..]))
        });
        let (stamps, rests): (Vec<_>, Vec<_>) = split.unzip();
        let later = |rest| layout.style.find(rest, usize::MAX).map(|time| (time.day, time.nanos));
        let later: Option<Vec<_>> = rests.into_iter().map(later).collect();
        stamps.windows(2).all(|pair| pair[0] == pair[1])
            && later.is_some_and(|times| times.windows(2).any(|pair| pair[0] != pair[1]))
    }

    fn surveyed(&self) -> Vec<&[u8]> {
        let texts = self.records.iter().map(|(_, text)| text.as_slice());
        texts.filter(|text| !text.trim_ascii().is_empty()).take(SURVEYED_RECORDS).collect()
    }
}
