//! Regular expressions over records that may or may not be UTF-8.

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

/// `\w` should match é in text, and `.` should match any byte in what is not text. No one mode of
/// the regex crate does both, so the record picks.
#[derive(Clone, Debug)]
pub struct Pattern {
    unicode: Regex,
    /// Missing if the pattern makes sense only as Unicode.
    bytes: Option<Regex>,
    groups: [CaptureLocations; 2],
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, regex::Error> {
        let unicode = Regex::new(source)?;
        let bytes = RegexBuilder::new(source).unicode(false).build().ok();
        let groups = [&unicode, bytes.as_ref().unwrap_or(&unicode)].map(Regex::capture_locations);
        Ok(Pattern { unicode, bytes, groups })
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.bytes.as_ref().filter(|_| is_plain_bytes(text)).unwrap_or(&self.unicode).is_match(text)
    }

    /// The first group that took part in the match, or else the whole match.
    pub fn extract<'a>(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (regex, groups) = match self.bytes.as_ref().filter(|_| is_plain_bytes(text)) {
            Some(bytes) => (bytes, &mut self.groups[1]),
            None => (&self.unicode, &mut self.groups[0]),
        };
        let whole = regex.captures_read(groups, text)?;
        let group = (1..groups.len()).find_map(|group| groups.get(group));
        Some(group.map_or(whole.as_bytes(), |(start, end)| &text[start..end]))
    }
}

fn is_plain_bytes(text: &[u8]) -> bool {
    text.is_ascii() || str::from_utf8(text).is_err()
}
