//! Reads each record's stamp for replay, once a survey has shown how they are written.
//!
//! The first records of each FILE are surveyed, and so is any run of records that do not fit the
//! layout but may have stamps. Only the very first survey can fail the run.

use std::time::Duration;

use anyhow::Result;

use super::doubts::{self, Doubts};
use super::held::{Held, Occasion};
use super::timeline::{InputState, Timeline};
use crate::notice;
use crate::record::csv::Header;
use crate::record::stamp::{
    Calendar, Hints, Stamp, StampLayout, Survey, is_indented, may_have_stamp,
};
use crate::units::{Cost, Time};

/// How long a live input may go without a first stamp before the notice, and before the error.
const NOTICE_AFTER: Duration = Duration::from_millis(500);
const ERROR_AFTER: Duration = Duration::from_secs(3);

pub struct Stamps {
    hints: Hints,
    /// `None` until the first survey ends.
    layout: Option<StampLayout>,
    has_changed_layout: bool,
    calendar: Calendar,
    held: Option<Box<Held>>,
    patience: Patience,
    doubts: Doubts,
    /// With a rate, stamps are only looked for, and no record waits for its own.
    sets_pace: bool,
    /// The layouts that `take_layouts` has not given yet, each with a stamp.
    new_layouts: Vec<(StampLayout, Vec<u8>)>,
    stamped: u64,
}

/// The wait for the first stamp of all.
#[derive(Clone, Copy)]
enum Patience {
    Untried,
    NoticeAt(Time),
    ErrorAt(Time),
    /// The input has been all stack frames, as when `tail -F` starts inside a trace.
    InsideTrace,
}

impl Stamps {
    pub fn new(hints: Hints, sets_pace: bool) -> Stamps {
        Stamps {
            held: Some(Held::new(Occasion::Start, &hints)),
            hints,
            layout: None,
            has_changed_layout: false,
            calendar: Calendar::default(),
            patience: Patience::Untried,
            doubts: Doubts::default(),
            sets_pace,
            new_layouts: Vec::new(),
            stamped: 0,
        }
    }

    pub fn bind(&mut self, header: &Header) -> Result<()> {
        self.hints.bind(header)?;
        if let Some(held) = &mut self.held {
            held.survey = Survey::new(&self.hints, true);
        }
        Ok(())
    }

    pub fn take_layouts(&mut self) -> Vec<(StampLayout, Vec<u8>)> {
        std::mem::take(&mut self.new_layouts)
    }

    /// How many records have had a stamp.
    pub fn stamped(&self) -> u64 {
        self.stamped
    }

    /// Whether records are held that quiet input would let go.
    pub fn awaits_quiet(&self) -> bool {
        self.held.as_ref().is_some_and(|held| {
            !held.is_empty() && (self.layout.is_some() || held.has_seen_enough(InputState::Quiet))
        })
    }

    /// When `end_survey` has something to say, even if no more input comes.
    pub fn deadline(&self) -> Option<Time> {
        match (&self.layout, self.patience) {
            (None, Patience::NoticeAt(time) | Patience::ErrorAt(time)) => Some(time),
            _ => None,
        }
    }

    /// Passes a record on to `timeline`, now or when a survey ends.
    #[inline]
    pub fn add(&mut self, through: Cost, text: &[u8], timeline: &mut Timeline) {
        if let (Some(layout), None) = (&mut self.layout, &self.held) {
            let written = layout.find(text);
            if written.is_some() || is_indented(text) || !may_have_stamp(text) {
                let stamp = written.and_then(|written| self.calendar.stamp(written));
                return self.pass_on(through, stamp, timeline);
            }
        }
        self.hold(through, text, timeline);
    }

    /// Fixes the style if enough has been seen, or says why there is none to go by.
    pub fn end_survey(
        &mut self,
        now: Time,
        input: InputState,
        timeline: &mut Timeline,
    ) -> Result<()> {
        while let Some(held) = self.held.take_if(|held| held.has_seen_enough(input)) {
            if self.layout.is_none() {
                held.layout(&self.hints)?;
            }
            self.conclude(*held, timeline);
        }
        let Some(held) = &mut self.held else { return Ok(()) };
        // Blank lines say nothing of the style, and have no time to wait for.
        if held.survey.records() == 0 || self.layout.is_some() && input != InputState::Open {
            held.take_records().iter().for_each(|(through, _)| timeline.add(*through, None));
        } else if self.layout.is_none() {
            return self.wait_for_first_stamp(now);
        }
        Ok(())
    }

    /// Ends the survey of one FILE, unless no stamp has been found yet, and starts the next one's.
    pub fn start_file(&mut self, now: Time, timeline: &mut Timeline) -> Result<()> {
        if self.layout.is_some() {
            self.end_survey(now, InputState::Ended, timeline)?;
            self.held = Some(Held::new(Occasion::Start, &self.hints));
        }
        Ok(())
    }

    /// The log starts again, so its next stamp is not to be taken for the following day or year.
    pub fn start_pass(&mut self) {
        self.calendar = Calendar::default();
        if self.has_changed_layout {
            self.held = Some(Held::new(Occasion::Start, &self.hints));
        }
    }

    #[inline]
    fn pass_on(&mut self, through: Cost, stamp: Option<Stamp>, timeline: &mut Timeline) {
        self.stamped += u64::from(stamp.is_some());
        if self.sets_pace {
            self.doubts.see(stamp);
        }
        timeline.add(through, stamp.filter(|_| self.sets_pace));
    }

    #[cold]
    fn hold(&mut self, through: Cost, text: &[u8], timeline: &mut Timeline) {
        let ends_unmatched = |held: &mut Box<Held>| {
            let fits = |layout: &mut StampLayout| layout.find(text).is_some();
            held.occasion == Occasion::Unmatched && self.layout.as_mut().is_some_and(fits)
        };
        if let Some(unmatched) = self.held.take_if(ends_unmatched) {
            self.conclude(*unmatched, timeline);
            return self.add(through, text, timeline);
        }
        let unmatched = || Held::new(Occasion::Unmatched, &self.hints);
        let held = self.held.get_or_insert_with(unmatched);
        // A live log may open with a banner that only mentions a time.
        held.is_layout_tentative =
            self.stamped == 1 && self.layout.as_ref().is_some_and(StampLayout::is_mid_line);
        held.add(through, text);
    }

    /// Takes the layout that a survey has found, if any, and lets its records go.
    fn conclude(&mut self, mut held: Held, timeline: &mut Timeline) {
        if held.occasion == Occasion::Start || held.shows_change() {
            match held.layout(&self.hints) {
                Ok(layout) => return self.read_with(layout, held, timeline),
                Err(why) if self.sets_pace => {
                    doubts::raise(|| format!("some records go at once: {why}"))
                }
                Err(why) => doubts::raise(|| format!("some records are not restamped: {why}")),
            }
        }
        for (through, _) in held.take_records() {
            self.pass_on(through, None, timeline);
        }
    }

    fn read_with(&mut self, mut layout: StampLayout, mut held: Held, timeline: &mut Timeline) {
        if self.hints.time.is_none() && held.only_later_time_moves(&mut layout) {
            doubts::raise(|| {
                "the first records all start with the same stamp; to go by their later one, point --time at it, as in --time field:3".into()
            });
        }
        if self.layout.as_ref().is_some_and(|old| old.style != layout.style)
            || held.is_layout_tentative
        {
            // Stamps of two styles may differ in zone, or in what they count from.
            if self.sets_pace {
                timeline.start_log();
            }
            self.calendar = Calendar::default();
        }
        self.has_changed_layout |= self.layout.as_ref().is_some_and(|old| *old != layout);
        let records = held.take_records();
        let example = records.iter().find_map(|(_, text)| {
            layout.find(text).map(|stamp| text[stamp.start..stamp.end].to_vec())
        });
        self.new_layouts.push((layout.clone(), example.unwrap_or_default()));
        self.layout = Some(layout);
        records.iter().for_each(|(through, text)| self.add(*through, text, timeline));
    }

    fn wait_for_first_stamp(&mut self, now: Time) -> Result<()> {
        let Some(held) = &self.held else { return Ok(()) };
        self.patience = match self.patience {
            _ if held.survey.chosen().is_some() => Patience::Untried,
            Patience::Untried => Patience::NoticeAt(now + NOTICE_AFTER),
            Patience::NoticeAt(time) if now >= time => {
                let why = held.why_no_stamp(&self.hints);
                notice::post(format!("waiting for a stamp: {why}"));
                Patience::ErrorAt(time + (ERROR_AFTER - NOTICE_AFTER))
            }
            Patience::ErrorAt(time) if now >= time && held.is_all_indented() => {
                Patience::InsideTrace
            }
            Patience::ErrorAt(time) if now >= time => {
                return Err(held.why_no_stamp(&self.hints));
            }
            Patience::InsideTrace if !held.is_all_indented() => {
                Patience::ErrorAt(now + ERROR_AFTER)
            }
            unchanged => unchanged,
        };
        Ok(())
    }
}
