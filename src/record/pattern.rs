//! Regular expressions over records that may or may not be UTF-8.

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

/// `\w` should match é in text, and `.` should match any byte in what is not text. No one mode of
/// the regex crate does both, so a pattern is compiled both ways, and each record is matched with
/// the one that suits it.
#[derive(Clone, Debug)]
pub struct Pattern {
    unicode: Regex,
    /// Missing if the pattern makes sense only as Unicode.
    bytes: Option<Regex>,
    unicode_groups: CaptureLocations,
    byte_groups: CaptureLocations,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, regex::Error> {
        let unicode = Regex::new(source)?;
        let bytes = RegexBuilder::new(source).unicode(false).build().ok();
        let unicode_groups = unicode.capture_locations();
        let byte_groups = bytes.as_ref().unwrap_or(&unicode).capture_locations();
        Ok(Pattern { unicode, bytes, unicode_groups, byte_groups })
    }

    pub fn source(&self) -> &str {
        self.unicode.as_str()
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        match &self.bytes {
            Some(bytes) if needs_no_unicode(text) => bytes.is_match(text),
            _ => self.unicode.is_match(text),
        }
    }

    /// The first group that took part in the match, or else the whole match.
    pub fn extract<'a>(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (regex, groups) = match &self.bytes {
            Some(bytes) if needs_no_unicode(text) => (bytes, &mut self.byte_groups),
            _ => (&self.unicode, &mut self.unicode_groups),
        };
        let whole = regex.captures_read(groups, text)?;
        let group = (1..groups.len()).find_map(|group| groups.get(group));
        Some(group.map_or(whole.as_bytes(), |(start, end)| &text[start..end]))
    }
}

fn needs_no_unicode(text: &[u8]) -> bool {
    text.is_ascii() || str::from_utf8(text).is_err()
}
