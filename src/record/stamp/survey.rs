//! Works out a log's layout from its first records, by letting each vote for its first stamp.

use super::date::FirstNumber;
use super::format::TimeFormat;
use super::layout::{Scope, StampLayout};
use super::style::Style;
use super::written::{Written, leads};

/// How many records must have another style before a log is taken to have changed to it. A stamp
/// further along a line needs more, since messages mention times.
const LEADING_VOTES_FOR_CHANGE: usize = 5;
const VOTES_FOR_CHANGE: usize = 10;

pub struct Survey {
    candidates: Vec<Candidate>,
    records: usize,
}

struct Candidate {
    style: Style,
    /// The records whose first stamp this style reads, and those of them in which it leads.
    votes: usize,
    leading: usize,
    /// The first of those records, counted from 0, and its stamp.
    first: Option<(usize, String)>,
}

/// A date whose numbers could be in more than one order.
#[derive(Debug, PartialEq, Eq)]
pub struct Ambiguity {
    pub example: String,
    /// The `--time-format` for each order.
    pub formats: Vec<String>,
}

impl Survey {
    pub fn new(format: Option<TimeFormat>, scope: Scope) -> Survey {
        let styles = match format {
            Some(format) => vec![Style::Format(format)],
            None if scope == Scope::Field => [&Style::KNOWN[..], &[Style::ChosenEpoch]].concat(),
            None => Style::KNOWN.to_vec(),
        };
        let candidate = |style| Candidate { style, votes: 0, leading: 0, first: None };
        Survey { candidates: styles.into_iter().map(candidate).collect(), records: 0 }
    }

    /// Returns whether a stamp leads `text`.
    pub fn add(&mut self, text: &[u8]) -> bool {
        let find = |candidate: &Candidate| candidate.style.find(text, usize::MAX);
        let stamps: Vec<Option<Written>> = self.candidates.iter().map(find).collect();
        let earliest = stamps.iter().flatten().map(|stamp| stamp.start).min();
        let mut is_read = false;
        for (candidate, stamp) in self.candidates.iter_mut().zip(stamps) {
            if let Some(Written { start, end, .. }) = stamp
                && Some(start) == earliest
                // The 02 of `02 Jan 2027` is no number of seconds.
                && !(is_read && candidate.style == Style::ChosenEpoch)
            {
                is_read |= candidate.style != Style::Epoch;
                candidate.votes += 1;
                candidate.leading += usize::from(leads(&text[..start]));
                let example = || (self.records, String::from_utf8_lossy(&text[start..end]).into());
                candidate.first.get_or_insert_with(example);
            }
        }
        self.records += 1;
        earliest.is_some_and(|start| leads(&text[..start]))
    }

    pub fn records(&self) -> usize {
        self.records
    }

    /// `None` until a record has had a stamp.
    pub fn layout(&self) -> Option<StampLayout> {
        let winner = self.winner()?;
        Some(StampLayout::new(winner.style.clone(), winner.leading * 2 >= winner.votes))
    }

    /// Whether the log stamps its events, as against mentioning a time here and there.
    pub fn is_stamped_log(&self) -> bool {
        self.winner().is_some_and(|winner| {
            let starts_the_log = matches!(winner.first, Some((0, _)));
            let is_usual = winner.votes * if starts_the_log { 10 } else { 2 } >= self.records;
            winner.leading * 2 >= winner.votes || winner.votes >= 2 && is_usual
        })
    }

    /// Given a run of records that a log's layout did not fit: whether the log has a new one.
    pub fn shows_change(&self) -> bool {
        self.winner().is_some_and(|winner| {
            winner.leading >= LEADING_VOTES_FOR_CHANGE || winner.votes >= VOTES_FOR_CHANGE
        })
    }

    pub fn ambiguity(&self) -> Option<Ambiguity> {
        let winner = self.winner()?;
        let orders: &[(Style, [&str; 3])] = match winner.style {
            Style::DayFirst => {
                &[(Style::DayFirst, ["%d", "%m", "%Y"]), (Style::MonthFirst, ["%m", "%d", "%Y"])]
            }
            Style::ShortYear(_) => &[
                (Style::ShortYear(FirstNumber::Day), ["%d", "%m", "%y"]),
                (Style::ShortYear(FirstNumber::Month), ["%m", "%d", "%y"]),
                (Style::ShortYear(FirstNumber::Year), ["%y", "%m", "%d"]),
            ],
            _ => return None,
        };
        let is_tied = |style: &Style| {
            self.candidates.iter().any(|c| c.style == *style && c.votes == winner.votes)
        };
        let example = winner.first.as_ref()?.1.clone();
        let tied = orders.iter().filter(|(style, _)| is_tied(style));
        let formats: Vec<_> = tied.map(|(_, order)| format_like(&example, *order)).collect();
        (formats.len() > 1).then_some(Ambiguity { example, formats })
    }

    /// Of styles with equal votes, the one that was seen first, and then the earlier in the list.
    fn winner(&self) -> Option<&Candidate> {
        let seen = self.candidates.iter().filter(|candidate| candidate.votes > 0);
        seen.min_by_key(|c| (std::cmp::Reverse(c.votes), c.first.as_ref().map(|first| first.0)))
    }
}

/// The strptime format of `example`, a date of three numbers in this `order` and then a time.
fn format_like(example: &str, order: [&str; 3]) -> String {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_12_hour = ["AM", "PM"].iter().any(|half| example.to_ascii_uppercase().contains(half));
    let time = [if is_12_hour { "%I" } else { "%H" }, "%M", "%S", "%f"];
    let (mut format, mut rest) = (String::new(), example);
    for (index, specifier) in order.into_iter().chain(time).enumerate() {
        let (separator, number) = rest.split_at(rest.find(is_digit).unwrap_or(rest.len()));
        let is_past_the_time = index > 4 && !matches!(separator, ":" | "." | ",");
        if is_past_the_time {
            break;
        }
        format.extend([separator, specifier]);
        rest = number.trim_start_matches(is_digit);
    }
    if is_12_hour {
        format.push_str(if rest.starts_with(' ') { " %p" } else { "%p" });
    }
    if rest.contains(['+', '-']) && !rest.contains(['T', 'C']) {
        format.push_str(if rest.contains(':') { " %:z" } else { " %z" });
    }
    format
}
