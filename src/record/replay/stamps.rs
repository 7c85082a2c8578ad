//! Reads each record's stamp and adds it to the timeline, once a survey has shown the log's layout.
//!
//! Records are held while they are surveyed. The first of each FILE are, and the run fails if they
//! have no stamps. So are misfits: records in a row that do not fit the layout, but may show a new one.

use std::cmp::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::timeline::{InputState, Timeline};
use crate::record::stamp::{
    Calendar, Hints, LEADING_FOR_CHANGE, Restamper, Stamp, StampLayout, Survey, is_indented,
    may_have_stamp,
};
use crate::units::{Cost, Time};
use crate::{notice, text};

/// The most records that are looked at for a stamp.
const SURVEYED_RECORDS: usize = 1000;
/// Fewer are enough when the input is slow, but `tail -F` may start inside a stack trace.
const SURVEYED_LIVE_RECORDS: usize = 50;
/// How long a live input may go without a first stamp before the notice, and before the error.
const NOTICE_AFTER: Duration = Duration::from_millis(500);
const ERROR_AFTER: Duration = Duration::from_secs(3);
/// More than any likely stack trace, and than any likely disorder in a log that runs forwards.
const MANY_UNSTAMPED: u64 = 2000;
const MANY_STEPS_BACK: u64 = 10;

#[derive(Default)]
pub struct Stamps {
    pub hints: Hints,
    pub restamper: Option<Restamper>,
    /// With a rate, stamps are only looked for, and no record waits for its own.
    sets_pace: bool,
    pub timeline: Timeline,
    /// `None` until the first records of this FILE have been surveyed.
    layout: Option<StampLayout>,
    /// That of the FILE before.
    earlier_layout: Option<StampLayout>,
    /// Every layout so far, with a stamp in it.
    pub examples: Vec<(StampLayout, String)>,
    calendar: Calendar,
    survey: Option<Survey>,
    /// Where each held record ends, and its text.
    held: Vec<(Cost, Vec<u8>)>,
    /// How many of those the survey has been shown.
    shown: usize,
    /// Since when a live input has had no first stamp, and when there is next something to say.
    pub wait: Option<(Time, Time)>,
    pub records: u64,
    pub stamped: u64,
    /// The last stamp, and the number of its record.
    last: (i64, u64),
    steps_back: u64,
}

impl Stamps {
    pub fn new(hints: Hints, restamper: Option<Restamper>, sets_pace: bool) -> Stamps {
        Stamps { hints, restamper, sets_pace, ..Stamps::default() }
    }

    /// Passes a record on to the timeline, now or when a survey ends.
    #[inline]
    pub fn add(&mut self, through: Cost, text: &[u8]) {
        if let (Some(layout), None) = (&mut self.layout, &self.survey) {
            let written = layout.find(text);
            if written.is_some() || is_indented(text) || !may_have_stamp(text) {
                let stamp = written.and_then(|written| self.calendar.stamp(written));
                return self.pass_on(through, stamp);
            }
        }
        self.hold(through, text);
    }

    /// Whether records are held that quiet input would let go.
    pub fn awaits_quiet(&self) -> bool {
        !self.held.is_empty() && (self.layout.is_some() || self.has_seen_enough(InputState::Quiet))
    }

    /// Lets the held records go if enough has been seen, or says why there is nothing to go by.
    pub fn end_survey(&mut self, now: Time, input: InputState) -> Result<()> {
        self.show_held();
        while self.has_seen_enough(input)
            && let Some(survey) = self.survey.take()
        {
            match self.layout {
                None => self.read_with(survey.settle(&self.surveyed())?),
                Some(_) => self.end_misfits(&survey),
            }
            self.show_held();
        }
        if self.layout.is_some() && input != InputState::Open {
            self.release_unstamped();
        }
        self.wait_for_first_stamp(now)
    }

    /// Each FILE has a layout of its own.
    pub fn start_file(&mut self) {
        self.timeline.start_file();
        self.earlier_layout = self.layout.take().or(self.earlier_layout.take());
    }

    /// The log starts again, so its next stamp is not to be taken for the following day or year.
    pub fn start_pass(&mut self) {
        self.timeline.start_pass();
        self.calendar = Calendar::default();
        if self.examples.len() > 1 {
            self.layout = None;
        }
        self.earlier_layout = None;
    }

    /// Also gives a notice if the stamps cannot pace the log, since it would flood unexplained.
    #[inline]
    fn pass_on(&mut self, through: Cost, stamp: Option<Stamp>) {
        self.records += 1;
        self.stamped += u64::from(stamp.is_some());
        self.timeline.add(through, stamp.filter(|_| self.sets_pace));
        if let Some(Stamp { nanos, .. }) = stamp {
            match nanos.cmp(&self.last.0) {
                Ordering::Less => self.steps_back += 1,
                Ordering::Greater => self.steps_back = 0,
                Ordering::Equal => {}
            }
            self.last = (nanos, self.records);
            if self.steps_back == MANY_STEPS_BACK && self.sets_pace {
                notice::once(
                    || "the stamps run backwards, so records go at once; put the oldest first, as with `tac`",
                );
            }
        } else if self.records - self.last.1 == MANY_UNSTAMPED && self.sets_pace {
            notice::once(
                || "many records in a row have no stamp that can be read, so they go at once",
            );
        }
    }

    #[cold]
    fn hold(&mut self, through: Cost, text: &[u8]) {
        let fits = self.layout.as_mut().is_some_and(|layout| layout.find(text).is_some());
        // Most runs of misfits are too short to show anything, and so are never looked at.
        let seen = self.survey.as_ref().map_or(0, |survey| survey.records);
        if fits && seen + self.held.len() >= LEADING_FOR_CHANGE {
            self.show_held();
        }
        if let Some(survey) = self.survey.take_if(|_| fits) {
            self.end_misfits(&survey);
            return self.add(through, text);
        } else if self.survey.is_none() && text.trim_ascii().is_empty() {
            return self.pass_on(through, None);
        }
        // Among misfits, a small number is more likely a part of a stack trace than a new style.
        self.survey.get_or_insert_with(|| Survey::new(&self.hints, self.layout.is_none()));
        self.held.push((through, text.to_vec()));
    }

    fn show_held(&mut self) {
        let Some(survey) = &mut self.survey else { return };
        for (_, text) in &self.held[std::mem::replace(&mut self.shown, self.held.len())..] {
            let is_frame = self.layout.is_some() && is_indented(text);
            if survey.records < SURVEYED_RECORDS && !is_frame && !text.trim_ascii().is_empty() {
                survey.add(text);
            }
        }
    }

    fn take_held(&mut self) -> Vec<(Cost, Vec<u8>)> {
        self.shown = 0;
        std::mem::take(&mut self.held)
    }

    fn has_seen_enough(&self, input: InputState) -> bool {
        self.survey.as_ref().is_some_and(|survey| match input {
            InputState::Open => survey.records >= SURVEYED_RECORDS,
            InputState::Quiet if self.layout.is_some() => survey.shows_change(),
            InputState::Quiet => {
                survey.chosen().is_some() || survey.records >= SURVEYED_LIVE_RECORDS
            }
            InputState::Full | InputState::Ended => true,
        })
    }

    fn surveyed(&self) -> Vec<&[u8]> {
        let texts = self.held.iter().map(|(_, text)| text.as_slice());
        texts.filter(|text| !text.trim_ascii().is_empty()).take(SURVEYED_RECORDS).collect()
    }

    fn end_misfits(&mut self, survey: &Survey) {
        match survey.shows_change().then(|| survey.settle(&self.surveyed())) {
            Some(Ok(layout)) => return self.read_with(layout),
            Some(Err(why)) => notice::once(|| format!("some records count as unstamped: {why}")),
            None => {}
        }
        self.release_unstamped();
    }

    fn release_unstamped(&mut self) {
        for (through, _) in self.take_held() {
            self.pass_on(through, None);
        }
    }

    fn read_with(&mut self, mut layout: StampLayout) {
        // Stamps of two styles may differ in zone or in what they count from, and a change within
        // a FILE may be from a banner that only mentions a time. So the clock restarts.
        let is_other_style = self.earlier_layout.take().is_some_and(|it| it.style != layout.style);
        if is_other_style || self.layout.is_some() {
            self.calendar = Calendar::default();
            self.timeline.start_log();
        }
        let held = self.take_held();
        if !self.examples.iter().any(|(known, _)| *known == layout) {
            let example = held.iter().find_map(|(_, record)| {
                layout.find(record).map(|stamp| text::excerpt(&record[stamp.start..stamp.end]))
            });
            self.examples.push((layout.clone(), example.unwrap_or_default()));
            self.restamper.iter().for_each(|restamper| restamper.add_layout(&layout));
        }
        self.layout = Some(layout);
        held.iter().for_each(|(through, text)| self.add(*through, text));
    }

    /// There is no hurry while all that has come could be the frames of a stack trace.
    fn wait_for_first_stamp(&mut self, now: Time) -> Result<()> {
        let since = self.wait.take().map_or(now, |(since, _)| since);
        let (None, Some(survey)) = (&self.layout, &self.survey) else { return Ok(()) };
        if survey.chosen().is_some() || self.held.iter().all(|(_, text)| is_indented(text)) {
            return Ok(());
        }
        let why = || survey.why_no_stamp(&self.surveyed());
        ensure!(now < since + ERROR_AFTER, why());
        let is_late = now >= since + NOTICE_AFTER;
        if is_late {
            notice::once(|| format!("waiting for a stamp: {}", why()));
        }
        self.wait = Some((since, since + if is_late { ERROR_AFTER } else { NOTICE_AFTER }));
        Ok(())
    }
}
