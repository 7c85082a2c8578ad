//! Divides the lines that have been read into records: CSV rows, events, or the lines as they are.
//!
//! Records of one line each stay together in one `Stretch`, so that they still move as whole slices.

use std::collections::VecDeque;

use anyhow::Result;

use super::csv::{Csv, Header};
use super::multiline::{EventStart, EventStarts};
use super::records::Records;
use crate::limit::Items;
use crate::notice;
use crate::units::Cost;

/// An event is cut here, or one start that never comes would hold the whole input in memory.
const LONGEST_EVENT: u64 = 16 << 20;

pub enum Grouping {
    None,
    Csv(Box<Csv>),
    Events(Box<Events>),
}

/// Lines in a row that are all to be treated alike.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// Counts lines as records, as the buffer does.
    pub lines: Cost,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Each line is a record.
    Records,
    /// All the lines are one record.
    Group,
    /// CSV rows with nothing in them.
    EmptyRows,
    Header,
    /// A CSV header that comes again, or lines above one.
    Surplus,
}

/// What comes after the lines that are shown to `Grouper::divide`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Following {
    /// More may be read.
    More,
    /// The input has had nothing more for a while.
    Quiet,
    FileEnd,
}

/// Knows where the records at the front of the buffer end. Their bytes stay in the buffer.
pub struct Grouper {
    grouping: Grouping,
    pub stretches: VecDeque<Stretch>,
    /// The sum of `stretches`.
    pub grouped: Cost,
}

impl Grouper {
    pub fn new(grouping: Grouping) -> Grouper {
        Grouper { grouping, stretches: VecDeque::new(), grouped: Cost::ZERO }
    }

    /// Is shown all the lines in the buffer, and adds stretches for the new ones that make whole
    /// records.
    pub fn divide(&mut self, lines: Records, following: Following) -> Result<()> {
        let (new, stretches) = (lines.split(self.grouped).1, &mut self.stretches);
        let mut add = |stretch: Stretch| {
            self.grouped += stretch.lines;
            stretches.push_back(stretch);
        };
        match &mut self.grouping {
            Grouping::None if new.is_empty() => {}
            Grouping::None => add(Stretch { lines: new.cost, content: Content::Records }),
            Grouping::Csv(csv) => {
                let mut rest = new.bytes();
                while let Some(stretch) = csv.next(rest, following)? {
                    rest = &rest[stretch.lines.bytes as usize..];
                    add(stretch);
                }
            }
            Grouping::Events(events) => events.divide(new, following, &mut add),
        }
        Ok(())
    }

    #[inline]
    pub fn front(&self) -> Option<Stretch> {
        self.stretches.front().copied()
    }

    /// Removes leading `lines` of the front stretch.
    #[inline]
    pub fn consume(&mut self, lines: Cost) {
        self.grouped -= lines;
        match self.stretches.front_mut() {
            Some(front) if front.lines != lines => front.lines -= lines,
            _ => drop(self.stretches.pop_front()),
        }
    }

    pub fn forget_stretches(&mut self) {
        self.stretches.clear();
        self.grouped = Cost::ZERO;
    }

    pub fn start_file(&mut self, name: impl FnOnce() -> String) {
        match &mut self.grouping {
            Grouping::None => {}
            Grouping::Csv(csv) => csv.start_file(name()),
            Grouping::Events(events) => events.starts.start_file(),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        match &self.grouping {
            Grouping::Csv(csv) => csv.header.as_ref(),
            _ => None,
        }
    }

    /// Whether lines are held that a spell of quiet would make a record of.
    pub fn awaits_quiet(&self) -> bool {
        match &self.grouping {
            Grouping::Events(events) => !events.open.is_zero(),
            Grouping::Csv(csv) => csv.is_seeking_header,
            Grouping::None => false,
        }
    }
}

pub struct Events {
    starts: EventStarts,
    /// The lines of the last event, which the next line may still belong to.
    open: Cost,
}

impl Events {
    pub fn new(start: EventStart) -> Events {
        Events { starts: EventStarts::new(start), open: Cost::ZERO }
    }

    fn divide(&mut self, lines: Records, following: Following, add: &mut impl FnMut(Stretch)) {
        let unseen = lines.split(self.open).1;
        self.starts.survey(unseen.records().map(|line| line.text()));
        // Events of one line that are not in `stretches` yet.
        let mut short = Cost::ZERO;
        for line in unseen.records() {
            if self.starts.is_start(line.text()) {
                self.close(&mut short, add);
            } else if self.open.bytes >= LONGEST_EVENT {
                notice::once(
                    || "an event of over 16 MiB was cut; say what its first line is like, as in --multiline='^\\['",
                );
                self.close(&mut short, add);
            }
            self.open += line.cost;
        }
        if matches!(following, Following::Quiet | Following::FileEnd) {
            self.close(&mut short, add);
        }
        add_short(&mut short, add);
    }

    #[inline]
    fn close(&mut self, short: &mut Cost, add: &mut impl FnMut(Stretch)) {
        let lines = std::mem::take(&mut self.open);
        if lines.records <= 1 {
            *short += lines;
        } else {
            add_short(short, add);
            add(Stretch { lines, content: Content::Group });
        }
    }
}

#[inline]
fn add_short(short: &mut Cost, add: &mut impl FnMut(Stretch)) {
    if !short.is_zero() {
        add(Stretch { lines: std::mem::take(short), content: Content::Records });
    }
}
