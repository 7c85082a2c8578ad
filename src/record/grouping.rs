//! Divides the lines that have been read into records: CSV rows, events, or the lines as they are.
//!
//! Records of one line each stay together in one `Stretch`, so that they still move as whole slices.

use std::collections::VecDeque;

use anyhow::Result;

use super::csv::{self, Csv, Header};
use super::multiline::{EventStart, EventStarts};
use super::records::Records;
use crate::limit::Items;
use crate::units::Cost;

/// An event is cut here, or one start that never comes would hold the whole input in memory.
const LONGEST_EVENT: u64 = 16 << 20;

pub enum Grouping {
    None,
    /// With its separator, if one was given.
    Csv(Option<u8>),
    Events(EventStart),
}

/// Lines in a row that are all to be treated alike.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// Counts lines as records, as the reader does.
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
    /// A CSV header that comes again, or blank lines above the first.
    Surplus,
}

/// What comes after the lines that are shown to `Grouper::divide`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// More may be read.
    More,
    /// The input has had nothing more for a while.
    Quiet,
    FileEnd,
}

pub enum Grouper {
    None,
    Csv(Box<Csv>),
    Events(Box<Events>),
}

impl Grouper {
    pub fn new(grouping: Grouping) -> Grouper {
        match grouping {
            Grouping::None => Grouper::None,
            Grouping::Csv(separator) => Grouper::Csv(Box::new(Csv::new(separator))),
            Grouping::Events(start) => Grouper::Events(Box::new(Events {
                starts: EventStarts::new(start),
                open: Cost::ZERO,
                has_cut: false,
                has_told: false,
            })),
        }
    }

    /// Adds the leading `lines` that make whole records to `stretches`. The rest are to be shown again.
    pub fn divide(
        &mut self,
        lines: Records,
        sequel: Sequel,
        stretches: &mut VecDeque<Stretch>,
    ) -> Result<()> {
        match self {
            Grouper::None if lines.is_empty() => {}
            Grouper::None => {
                stretches.push_back(Stretch { lines: lines.cost, content: Content::Records })
            }
            Grouper::Csv(csv) => divide_rows(csv, lines.bytes(), sequel, stretches)?,
            Grouper::Events(events) => events.divide(lines, sequel, stretches),
        }
        Ok(())
    }

    pub fn start_file(&mut self, name: impl FnOnce() -> String) {
        match self {
            Grouper::None => {}
            Grouper::Csv(csv) => csv.start_file(name()),
            Grouper::Events(events) => events.starts.start_file(),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        match self {
            Grouper::Csv(csv) => csv.header(),
            _ => None,
        }
    }

    /// Whether lines are held that a spell of quiet would make a record of.
    pub fn awaits_quiet(&self) -> bool {
        matches!(self, Grouper::Events(events) if !events.open.is_zero())
    }

    pub fn take_notice(&mut self) -> Option<String> {
        let Grouper::Events(events) = self else { return None };
        let is_news = events.has_cut && !std::mem::replace(&mut events.has_told, true);
        is_news.then(|| {
            "an event of over 16 MiB was cut; say what its first line is like, as in --multiline='^\\['".into()
        })
    }
}

fn divide_rows(
    csv: &mut Csv,
    mut bytes: &[u8],
    sequel: Sequel,
    stretches: &mut VecDeque<Stretch>,
) -> Result<()> {
    while let Some(piece) = csv.next(bytes, sequel == Sequel::FileEnd)? {
        let content = match piece.kind {
            csv::Kind::Rows => Content::Records,
            csv::Kind::LongRow => Content::Group,
            csv::Kind::Blank if csv.header().is_some() => Content::EmptyRows,
            csv::Kind::Header => Content::Header,
            csv::Kind::Blank | csv::Kind::RepeatedHeader => Content::Surplus,
        };
        let lines = Cost { records: piece.lines, bytes: piece.bytes as u64 };
        stretches.push_back(Stretch { lines, content });
        bytes = &bytes[piece.bytes..];
    }
    Ok(())
}

pub struct Events {
    starts: EventStarts,
    /// The lines of the last event, which the next line may still belong to.
    open: Cost,
    has_cut: bool,
    has_told: bool,
}

impl Events {
    fn divide(&mut self, lines: Records, sequel: Sequel, stretches: &mut VecDeque<Stretch>) {
        let unseen = lines.split(self.open).1;
        self.starts.survey(unseen.records().map(|line| line.text()));
        // Events of one line that are not in `stretches` yet.
        let mut short = Cost::ZERO;
        for line in unseen.records() {
            let is_start = self.starts.is_start(line.text());
            if is_start || self.open.bytes >= LONGEST_EVENT {
                self.has_cut |= !is_start;
                self.close(&mut short, stretches);
            }
            self.open += line.cost;
        }
        if matches!(sequel, Sequel::Quiet | Sequel::FileEnd) {
            self.close(&mut short, stretches);
        }
        add_short(&mut short, stretches);
    }

    #[inline]
    fn close(&mut self, short: &mut Cost, stretches: &mut VecDeque<Stretch>) {
        let lines = std::mem::take(&mut self.open);
        if lines.records <= 1 {
            *short += lines;
        } else {
            add_short(short, stretches);
            stretches.push_back(Stretch { lines, content: Content::Group });
        }
    }
}

#[inline]
fn add_short(short: &mut Cost, stretches: &mut VecDeque<Stretch>) {
    if !short.is_zero() {
        stretches.push_back(Stretch { lines: std::mem::take(short), content: Content::Records });
    }
}
