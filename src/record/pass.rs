//! `--pass`: divides records into stretches that match and stretches that do not.
//!
//! Most lines do not match, and one search of a whole slice shows that far sooner than a search of
//! each line. That search only proposes lines: the answer for a line is always the `Pattern`'s.

use regex::bytes::{Regex, RegexBuilder};

use super::pattern::Pattern;
use super::records::{Framing, Records};
use crate::limit::Items;
use crate::units::Cost;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Where matches are closer together than this many records, a search of the slice only adds work.
const SHORT_STRETCH: u64 = 4;

pub struct Pass {
    pattern: Pattern,
    /// The pattern for text of many lines. Missing if it could overlook a line that matches.
    across_lines: Option<Regex>,
    /// How many bytes at the front of the input are known to suit `across_lines`, or not to.
    checked: (u64, bool),
    /// The record that ended the last stretch: the bytes before it, and whether it matches.
    next_verdict: Option<(u64, bool)>,
}

impl Pass {
    pub fn new(pattern: Pattern) -> Pass {
        let source = pattern.source();
        let across_lines = means_the_same_across_lines(source)
            .then(|| RegexBuilder::new(source).multi_line(true).build().ok())
            .flatten();
        Pass { pattern, across_lines, checked: (0, false), next_verdict: None }
    }

    /// In a record of several lines, `^` and `$` also match at the ends of each.
    #[inline]
    fn matches(&self, record: Records) -> bool {
        let lines = || Records::counted(record.bytes(), Framing::LINES).records();
        self.pattern.is_match(record.text())
            || record.framing == Framing::Grouped
                && self.pattern.source().contains(['^', '$'])
                && lines().any(|line| self.pattern.is_match(line.text()))
    }

    /// The leading records of `records` that all match or all do not, and which it is.
    pub fn alike(&mut self, records: Records) -> (Cost, bool) {
        let first = records.first();
        let is_match = match self.next_verdict.take() {
            Some((0, is_match)) => is_match,
            _ => self.matches(records.split(first).0),
        };
        let mut stretch = first;
        while stretch != records.cost {
            let rest = records.split(stretch).1;
            let (passed_over, to_check) = match is_match {
                true => (Cost::ZERO, rest),
                false if stretch.records < SHORT_STRETCH => {
                    (Cost::ZERO, rest.split(rest.first()).0)
                }
                false => self.next_suspects(records, rest),
            };
            let same = to_check.records().take_while(|&next| self.matches(next) == is_match);
            let same = same.fold(Cost::ZERO, |sum, record| sum + record.cost);
            stretch += passed_over + same;
            if same != to_check.cost {
                self.next_verdict = Some((stretch.bytes, !is_match));
                break;
            }
        }
        (stretch, is_match)
    }

    /// Tells it that the front of the input has moved on.
    pub fn consume(&mut self, front: Cost) {
        self.checked.0 = self.checked.0.saturating_sub(front.bytes);
        self.next_verdict = self
            .next_verdict
            .and_then(|(before, is_match)| Some((before.checked_sub(front.bytes)?, is_match)));
    }

    /// The lines at the start of `rest` that cannot match, and those after them that may.
    fn next_suspects<'a>(&mut self, all: Records, rest: Records<'a>) -> (Cost, Records<'a>) {
        if self.checked.0 < all.cost.bytes {
            self.checked = (all.cost.bytes, self.suits(all));
        }
        let (Some(regex), (_, true)) = (&self.across_lines, self.checked) else {
            return (Cost::ZERO, rest);
        };
        let bytes = rest.bytes();
        let (start, end) = regex.find(bytes).map_or((bytes.len(), bytes.len()), |found| {
            let line_start = memchr::memrchr(b'\n', &bytes[..found.start()]).map_or(0, |at| at + 1);
            let to_line_end = memchr::memchr(b'\n', &bytes[found.end()..]);
            (line_start, to_line_end.map_or(bytes.len(), |at| found.end() + at + 1))
        });
        let lines = |bytes| Records::counted(bytes, Framing::LINES);
        (lines(&bytes[..start]).cost, lines(&bytes[start..end]))
    }

    /// A line's text leaves out a CR and a byte-order mark, which an anchor would see in a slice.
    /// And in what is not UTF-8, the pattern reads bytes.
    fn suits(&self, records: Records) -> bool {
        let (bytes, source) = (records.bytes(), self.pattern.source());
        self.across_lines.is_some()
            && records.framing == Framing::LINES
            && !(source.contains('$') && memchr::memchr(b'\r', bytes).is_some())
            && !(source.contains('^') && memchr::memmem::find(bytes, BYTE_ORDER_MARK).is_some())
            && (bytes.is_ascii() || str::from_utf8(bytes).is_ok())
    }
}

/// `\A` and `\z` would mean the ends of the slice, and a flag could make `^` and `$` do so too.
fn means_the_same_across_lines(source: &str) -> bool {
    let is_harmless =
        |group: &str| ["i)", "i:", ":", "P<", "<"].iter().any(|s| group.starts_with(s));
    !source.contains(r"\A")
        && !source.contains(r"\z")
        && source.split("(?").skip(1).all(is_harmless)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PATTERNS: [&str; 20] = [
        "ab",
        "(?i)AB",
        "^a",
        "b$",
        "^$",
        r"\Aa",
        r"b\z",
        "(?-m)^a",
        "(?s)a.b",
        r"a\sb",
        "a[^x]*b",
        r"\bab\b",
        r"a\B",
        "a.b",
        r"^\w+$",
        r"a\Wb",
        "",
        "é",
        r"(?-u:\xff)",
        r"a\r",
    ];
    const PARTS: [&[u8]; 10] =
        [b"a", b"b", b"x", b" ", b"\n", b"\n", b"\r", "é".as_bytes(), b"\xff", BYTE_ORDER_MARK];

    proptest! {
        #![proptest_config(crate::simulation::seeded(5000))]

        #[test]
        fn searching_a_slice_gives_the_answers_of_searching_each_line(
            source in prop::sample::select(&PATTERNS[..]),
            parts in (6..=PARTS.len()).prop_flat_map(|kinds| prop::collection::vec(prop::sample::select(&PARTS[..kinds]), 1..40)),
            most_at_once in 1..9u64,
        ) {
            let pattern = Pattern::new(source).unwrap();
            let input = parts.concat();
            let mut rest = Records::counted(&input, Framing::LINES);
            let expected: Vec<bool> = rest.records().map(|line| pattern.is_match(line.text())).collect();
            let (mut pass, mut found) = (Pass::new(pattern), Vec::new());
            while !rest.is_empty() {
                let few = crate::limit::Allowance::up_to(Cost { records: most_at_once, ..Cost::MAX });
                let (alike, is_match) = pass.alike(rest.within(&few));
                found.extend(std::iter::repeat_n(is_match, alike.records as usize));
                pass.consume(alike);
                rest = rest.split(alike).1;
            }
            prop_assert_eq!(found, expected);
        }
    }
}
