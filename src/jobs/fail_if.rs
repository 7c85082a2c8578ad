//! `--fail-if`: searches an attempt's stdout as it arrives, holding only a window of it.

use regex::bytes::{Regex, RegexBuilder};

/// Windows overlap by this much, so a match up to this long is found wherever it is.
const LONGEST_MATCH: usize = 32 * 1024;
/// `^`, `$` and `\b` look at one character beside a match, which is at most this many bytes.
const CONTEXT: usize = 4;

#[derive(Clone, Debug)]
pub struct FailIf {
    pattern: Regex,
    /// The pattern with `CONTEXT` bytes after it, so that a window's end is not taken for a line's.
    followed: Regex,
}

impl FailIf {
    /// As in grep, `^` and `$` match at each line.
    pub fn new(source: &str) -> Result<FailIf, regex::Error> {
        let compile = |source: &str| RegexBuilder::new(source).multi_line(true).crlf(true).build();
        let pattern = compile(source)?;
        // The line break ends any comment in a pattern that starts with `(?x)`.
        let followed = compile(&format!("(?:{source}(?x)\n)(?s-u:.{{{CONTEXT}}})"))?;
        Ok(FailIf { pattern, followed })
    }
}

/// The search of one output.
#[derive(Default)]
pub struct Search {
    window: Vec<u8>,
    /// The bytes of the window before this are only context.
    start: usize,
    has_matched: bool,
}

impl Search {
    pub fn push(&mut self, fail_if: &FailIf, bytes: &[u8]) {
        if self.has_matched {
            return;
        }
        self.window.extend_from_slice(bytes);
        if self.window.len() >= 2 * LONGEST_MATCH {
            self.has_matched = fail_if.followed.is_match_at(&self.window, self.start);
            self.window = self.window.split_off(self.window.len() - LONGEST_MATCH - 2 * CONTEXT);
            self.start = CONTEXT;
        }
    }

    /// Whether the output matched, now that it has ended. Its last line break starts no new line.
    pub fn finish(self, fail_if: &FailIf) -> bool {
        let text = self.window.strip_suffix(b"\n").unwrap_or(&self.window);
        let last_line_end = text.strip_suffix(b"\r").unwrap_or(text).len();
        let found = || fail_if.pattern.find_at(&self.window, self.start);
        self.has_matched || found().is_some_and(|found| found.start() <= last_line_end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(fail_if: &FailIf, output: &[u8], piece: usize) -> bool {
        let mut search = Search::default();
        for bytes in output.chunks(piece) {
            search.push(fail_if, bytes);
            assert!(search.window.len() < 2 * LONGEST_MATCH);
        }
        search.finish(fail_if)
    }

    #[test]
    fn anchors_go_by_lines_as_in_grep() {
        for (pattern, output, expected) in [
            ("^error$", &b"ok\r\nerror\r\nok"[..], true),
            ("^error", b"no error\n", false),
            ("^$", b"", true),
            ("^$", b"ok\r\n", false),
            (r"a\nb\n", b"\xffa\nb\n", true),
            ("(?x) a b # a comment", b"ab", true),
        ] {
            assert_eq!(matches(&FailIf::new(pattern).unwrap(), output, 3), expected, "{pattern}");
        }
    }

    #[test]
    fn the_edge_of_a_window_neither_hides_a_match_nor_makes_one() {
        let [word, anchored] = ["<x*>", r"^x|x$|\bx|x\b"].map(|it| FailIf::new(it).unwrap());
        for length in [2, LONGEST_MATCH] {
            for end in 2 * LONGEST_MATCH - 9..2 * LONGEST_MATCH + 9 {
                let mut output = vec![b'x'; 5 * LONGEST_MATCH];
                (output[end - length], output[end - 1]) = (b'<', b'>');
                assert!(matches(&word, &output, 4096), "{length} bytes up to {end}");
            }
        }
        let output = format!("a{}a", "x".repeat(5 * LONGEST_MATCH));
        assert!(!matches(&anchored, output.as_bytes(), 4096));
    }
}
