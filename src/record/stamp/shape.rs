//! Regular expressions with strftime's fields in them. A match shows which part of a stamp is
//! which, and so gives the date, or a format to advise, or the format for a new stamp.

use regex::bytes::{Match, Regex};

const MONTH: &str = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\
    (?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?)";
const WEEKDAY: &str = "(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)";

pub struct Shape(Regex);

/// The text that a shape matched, and each field in it with its letter.
pub struct Found<'a> {
    pub whole: Match<'a>,
    pub fields: Vec<(&'a str, Match<'a>)>,
}

impl Shape {
    /// In `shape`, `%d` is two digits and `%-d` one or two. A `_` is a sign between the numbers of
    /// a date, and a `~` is a blank or two, a tab or a comma.
    pub fn new(shape: &str) -> Shape {
        let shape = shape.replace('_', "[-/._]").replace('~', "(?:[ ,]?[ \t,;])");
        let mut pieces = shape.split('%');
        let mut source = format!("(?-u){}", pieces.next().unwrap_or_default());
        for (index, piece) in pieces.enumerate() {
            let (letter, rest) = piece.trim_start_matches('-').split_at(1);
            let field = match letter {
                "Y" => r"\d{4}",
                "b" => MONTH,
                "a" => WEEKDAY,
                "e" => r" ?\d\d?",
                "f" => r"\d{1,9}",
                "p" => r"[AaPp][Mm]\b",
                "z" => r"[-+]\d\d:?\d\d",
                _ if piece.starts_with('-') => r"\d\d?",
                _ => r"\d\d",
            };
            // A field may come twice, but the name of a group may not.
            source += &format!("(?<{letter}{index}>{field}){rest}");
        }
        Shape(Regex::new(&source).expect("the shapes are constants"))
    }

    pub fn find<'a>(&'a self, text: &'a [u8]) -> Option<Found<'a>> {
        // Most searches fail, and `find` learns that sooner.
        let whole = self.0.find(text)?;
        let groups = self.0.captures_at(text, whole.start())?;
        let named = self.0.capture_names().zip(groups.iter());
        let fields = named.filter_map(|(name, group)| Some((&name?[..1], group?)));
        Some(Found { whole, fields: fields.collect() })
    }
}

impl Found<'_> {
    /// The format of the match. With `is_exact`, it also writes the same widths and capitals.
    pub fn format(&self, is_exact: bool) -> String {
        let (text, start) = (self.whole.as_bytes(), self.whole.start());
        let literal = |text| String::from_utf8_lossy(text).replace('%', "%%");
        let (mut format, mut done) = (String::new(), 0);
        for &(letter, field) in &self.fields {
            let old = field.as_bytes();
            let letter = match letter {
                "H" if self.fields.iter().any(|(letter, _)| *letter == "p") => "I",
                "a" if old.len() > 4 => "A",
                "b" if old.len() > 4 => "B",
                "e" if old[0] == b'0' => "d",
                "p" if old[0].is_ascii_lowercase() => "P",
                "z" if old.contains(&b':') => ":z",
                _ => letter,
            };
            let flag = match old.len() {
                _ if !is_exact => "",
                digits if letter == "f" => &digits.to_string(),
                1 => "-",
                3.. if old.iter().all(u8::is_ascii_uppercase) => "^",
                _ => "",
            };
            format += &format!("{}%{flag}{letter}", literal(&text[done..field.start() - start]));
            done = field.end() - start;
        }
        format + &literal(&text[done..])
    }
}
