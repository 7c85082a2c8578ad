//! The rule for code, whatever the program: which places are code, and which values are plain there.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::position::STAND_IN;

const LONG_OPTIONS: &[&[u8]] =
    &[b"--command", b"--eval", b"--execute", b"--expression", b"--source"];

/// The start of an SQL statement, which clients such as sqlite3 take with no option.
static SQL: LazyLock<Regex> = LazyLock::new(|| {
    let verbs =
        r"select\s.*\sfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|(drop|alter)\s+table";
    Regex::new(&format!(r"(?is-u)(^|;)\s*({verbs})\s")).expect("it is valid")
});

/// Where a placeholder stands in code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodePlace {
    Quoted,
    Bare,
}

/// Whether `word` is the value of an option such as `-c`, `-We` or `--eval`.
pub fn brings_code(previous: Option<&Vec<u8>>, word: &[u8]) -> bool {
    let follows = previous.is_some_and(|option| match &option[..] {
        // A longer word is a name, such as find's `-name`.
        [b'-', cluster @ .., b'c' | b'e' | b'E'] if cluster.len() < 3 => {
            cluster.iter().all(u8::is_ascii_alphabetic)
        }
        option => LONG_OPTIONS.contains(&option),
    });
    let name = word.split(|&byte| byte == b'=').next().unwrap_or(word);
    follows
        || LONG_OPTIONS.contains(&name)
        || matches!(word, [b'-', b'c' | b'e', ..]) && word.contains(&b' ')
}

impl CodePlace {
    /// For the `STAND_IN` at `at` in `text`. `is_code` says that the whole argument is code.
    pub fn of(text: &[u8], at: usize, is_code: bool) -> Option<CodePlace> {
        let (mut quote, mut depth, mut index) = (None, 0usize, 0);
        while index < at {
            match (quote, text[index]) {
                (Some(_), b'\\') => index += 1,
                (Some(open), byte) if byte == open => quote = None,
                (None, b'\'') if !is_code && is_apostrophe(text, index) => {}
                (None, byte @ (b'\'' | b'"' | b'`')) => quote = Some(byte),
                (None, b'(' | b'[' | b'{') => depth += 1,
                (None, b')' | b']' | b'}') => depth = depth.saturating_sub(1),
                _ => {}
            }
            index += 1;
        }
        // What is never closed is prose, as in `a 5" {thing}`.
        let after = &text[at..];
        if quote.is_some_and(|quote| after.contains(&quote)) {
            return Some(CodePlace::Quoted);
        }
        let is_bracketed = depth > 0 && after.iter().any(|byte| b")]}".contains(byte));
        let is_bare = is_bracketed || is_code && !is_path(text, at) || SQL.is_match(&text[..at]);
        is_bare.then_some(CodePlace::Bare)
    }

    pub fn is_plain(self, value: &[u8]) -> bool {
        let Ok(value) = str::from_utf8(value) else { return false };
        let is_made_of = |signs: &str| value.chars().all(|it| is_letter(it) || signs.contains(it));
        match self {
            CodePlace::Quoted => is_made_of("_-.@+:,/= "),
            // Two dashes start a comment in SQL.
            _ if value.is_empty() || value.contains("--") => false,
            CodePlace::Bare => is_made_of("_-.@+:"),
        }
    }
}

/// A value alone, or a file's name as in `wc -c dir/{}` and `test -e {}.done`, but not sed's `s/a/{}/`.
fn is_path(text: &[u8], at: usize) -> bool {
    let (before, after) = (&text[..at], &text[at + STAND_IN.len()..]);
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-./".contains(byte);
    text == STAND_IN
        || (before.contains(&b'/') || after.starts_with(b"."))
            && !after.contains(&b'/')
            && text.iter().all(is_name)
            && memchr::memmem::find_iter(text, STAND_IN).count() == 1
}

/// As in `it's` and `the users' list`, but not in SQL's `N'{name}'`.
fn is_apostrophe(text: &[u8], at: usize) -> bool {
    let follows_word = text[..at].last().is_some_and(|it| it.is_ascii_alphanumeric() || *it > 127);
    follows_word && !text[at + 1..].starts_with(STAND_IN)
}

/// Accents and emoji count too. Curly quotes do not, since PowerShell takes them for quotes.
fn is_letter(letter: char) -> bool {
    let is_syntax = letter.is_whitespace() || letter.is_control() || ('‘'..='‟').contains(&letter);
    letter.is_ascii_alphanumeric() || !letter.is_ascii() && !is_syntax
}
