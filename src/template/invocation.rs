//! A command with its records filled in, ready to start or to show.

use std::borrow::Cow;
use std::ffi::CString;

use crate::text::shell_word;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation<'a> {
    pub arguments: Vec<CString>,
    /// In pieces that are borrowed, since a record may be too large to copy.
    pub stdin: Option<Vec<Cow<'a, [u8]>>>,
}

impl Invocation<'_> {
    /// A line that does the same in a shell, as `--dry-run` prints it.
    pub fn describe(&self) -> String {
        let command = shell_words(self.arguments.iter().map(|argument| argument.as_bytes()));
        match &self.stdin {
            Some(input) => format!("printf {} | {command}\n", printf_arguments(&input.concat())),
            None => format!("{command}\n"),
        }
    }
}

fn printf_arguments(input: &[u8]) -> String {
    if input.contains(&0) {
        // No shell word can hold a NUL, so the format supplies each one.
        let parts = input.split(|&byte| byte == 0);
        let format = vec!["%s"; parts.clone().count()].join(r"\0");
        format!("'{format}' {}", shell_words(parts))
    } else if let Some(lines) = input.strip_suffix(b"\n") {
        format!(r"'%s\n' {}", shell_words(lines.split(|&byte| byte == b'\n')))
    } else {
        format!("%s {}", shell_word(input))
    }
}

fn shell_words<'a>(words: impl Iterator<Item = &'a [u8]>) -> String {
    words.map(shell_word).collect::<Vec<_>>().join(" ")
}
