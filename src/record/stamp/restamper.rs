//! `--restamp`: gives records the time at which they are sent, in their own style, zone and precision.
//!
//! The input finds where the stamps are, and the sink rewrites a record only as it goes out. So
//! limits, `--dropped`, `--failed` and `--resume` all see the record as it was read.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};

use super::layout::StampLayout;
use super::number;
use super::shape::Shape;
use super::style::Style;
use super::written::{Day, LEAST_EPOCH, SECOND, Written, offset};
use crate::notice;
use crate::record::records::{Framing, Records};

/// The `Shape` of a stamp from its time of day on. Its zone is not a field, so it stays as it is.
const TIME: &str = r"(%-H:%M(:%S)?|%H%M%S)([.,:]%f)?(\W*%p)?(.* %Y$)?.*";

/// A handle that the input and the sink share.
#[derive(Clone)]
pub struct Restamper(Rc<RefCell<State>>);

struct State {
    now: Moment,
    /// One for each layout so far, since records may wait in a queue while the layout changes.
    rewriters: Vec<Rewriter>,
    /// An event's stamp is in its first line, but a CSV row's may be in any.
    has_rows: bool,
}

struct Moment {
    wall: Timestamp,
    /// For a stamp that names no zone.
    local_zone: TimeZone,
    /// For a stamp that counts from a start of its own.
    since_start: Duration,
}

struct Rewriter {
    layout: StampLayout,
    shape: Shape,
    /// The last stamp, its zone, and its new text. Most stamps of a turn look alike, and get that too.
    last: Option<(Vec<u8>, Option<i32>, String)>,
}

impl Restamper {
    pub fn new(local_zone: TimeZone, has_rows: bool) -> Restamper {
        let now = Moment { wall: Timestamp::UNIX_EPOCH, local_zone, since_start: Duration::ZERO };
        Restamper(Rc::new(RefCell::new(State { now, rewriters: Vec::new(), has_rows })))
    }

    pub fn add_layout(&self, layout: &StampLayout) {
        let date = if let Style::Dated(date) = &layout.style { date.shape() } else { "" };
        let shape = Shape::new(&format!("{date}{TIME}"));
        self.0.borrow_mut().rewriters.push(Rewriter { layout: layout.clone(), shape, last: None });
    }

    pub fn set_time(&self, since_start: Duration, wall: SystemTime) {
        let State { now, rewriters, .. } = &mut *self.0.borrow_mut();
        (now.since_start, now.wall) = (since_start, wall.try_into().unwrap_or(now.wall));
        rewriters.iter_mut().for_each(|rewriter| rewriter.last = None);
    }

    /// Appends `records` to `out`, with new stamps.
    pub fn append(&self, records: Records, out: &mut Vec<u8>) {
        let State { now, rewriters, has_rows } = &mut *self.0.borrow_mut();
        for record in records.records() {
            let (bytes, mut text) = (record.bytes(), record.text());
            if record.framing == Framing::Grouped && !*has_rows {
                text = Framing::LINES.text(&text[..Framing::LINES.first_length(text)]);
            }
            let found = rewriters.iter_mut().find_map(|it| Some((it.layout.find(text)?, it)));
            let Some((stamp, rewriter)) = found else {
                out.extend_from_slice(bytes);
                continue;
            };
            let (old, skipped) = (&text[stamp.start..stamp.end], offset(bytes, text));
            out.extend_from_slice(&bytes[..skipped + stamp.start]);
            out.extend_from_slice(rewriter.renewed(old, stamp, now).unwrap_or_else(|| {
                notice::once(|| "a stamp that is written with escapes cannot be rewritten, and stays as it is");
                old
            }));
            out.extend_from_slice(&bytes[skipped + stamp.end..]);
        }
    }
}

impl Rewriter {
    #[inline]
    fn renewed(&mut self, old: &[u8], stamp: Written, now: &Moment) -> Option<&[u8]> {
        let differs = |(a, b): (&u8, &u8)| (a != b) & !(a.is_ascii_digit() & b.is_ascii_digit());
        let is_alike = self.last.as_ref().is_some_and(|(last, zone, _)| {
            (last.len(), *zone) == (old.len(), stamp.offset)
                && !last.iter().zip(old).fold(false, |any, pair| any | differs(pair))
        });
        if !is_alike {
            self.last = Some((old.to_vec(), stamp.offset, self.rewrite(old, stamp, now)?));
        }
        self.last.as_ref().map(|(.., new)| new.as_bytes())
    }

    /// `now`, written like `old`, which is the text of `stamp`.
    fn rewrite(&self, old: &[u8], stamp: Written, now: &Moment) -> Option<String> {
        let old = str::from_utf8(old).ok().filter(|old| !old.is_empty())?;
        let moment = match stamp.day == Day::Counted && stamp.nanos < LEAST_EPOCH * SECOND {
            true => Timestamp::UNIX_EPOCH.checked_add(now.since_start).ok()?,
            false => now.wall,
        };
        let format = match &self.layout.style {
            Style::Epoch | Style::ChosenEpoch | Style::Dmesg => {
                return Some(count_like(old, moment));
            }
            Style::Format(format) => format.as_precise_as(old),
            Style::Dated(_) | Style::TimeOfDay => self.shape.find(old.as_bytes())?.format(true),
        };
        let mut zoned = moment.to_zoned_datetime(now.local_zone.clone());
        // In a `--time-format`, the Z of UTC is only a letter. A name such as CST means different
        // zones, and the local one is the likeliest.
        if let Some(east) = stamp.offset.or(old.ends_with('Z').then_some(0))
            && !strtime::format(" %Z", &zoned).is_ok_and(|name| old.ends_with(&name))
        {
            zoned = moment.to_zoned_datetime(Offset::from_seconds(east).ok()?.to_time_zone());
        }
        strtime::format(format, &zoned).ok()
    }
}

/// `moment` as a count, in the unit of `old` and with as many decimals.
fn count_like(old: &str, moment: Timestamp) -> String {
    // dmesg's bracket is followed by blanks that keep the column straight.
    let (opening, number) = old.split_at(old.find('[').map_or(0, |bracket| bracket + 1));
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let unit = i128::from(number::unit(whole.trim().len()));
    let (count, rest) = (moment.as_nanosecond() / unit, moment.as_nanosecond() % unit);
    let width = if opening.is_empty() { 0 } else { whole.len() };
    let fraction = format!("{:09}", rest * i128::from(SECOND) / unit);
    let (point, places) = (if decimals.is_empty() { "" } else { "." }, decimals.len());
    format!("{opening}{count:width$}{point}{fraction:0<places$.places$}")
}
