//! What a POSIX shell would make of a quoted word, given the script before it.
//!
//! This is no parser. It follows plain words and quotes, and gives up at anything else.

use super::{roles, wrappers};

/// Words after which a command is still to come.
const PREFIXES: &[&str] =
    &["if", "then", "elif", "else", "while", "until", "do", "!", "{", "exec", "eval"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShellPlace {
    /// Quotes may not protect it.
    Unclear,
    Program,
    /// The command hands it to a second shell, which gets it without its quotes.
    Unquoted,
    /// It starts an argument, and no `--` has come.
    PossibleOption,
    #[default]
    Data,
}

impl ShellPlace {
    pub fn after(script: &[u8]) -> ShellPlace {
        let Some(command) = last_command(script) else { return ShellPlace::Unclear };
        // The last word is the one that is asked about, or its start.
        let Some(mut words) = shlex::bytes::split(&[command, b"''"].concat()) else {
            return ShellPlace::Unclear;
        };
        let is_prefix = |word: &&Vec<u8>| {
            wrappers::is_assignment(word) || PREFIXES.iter().any(|it| it.as_bytes() == *word)
        };
        words.drain(..words.iter().take_while(is_prefix).count());
        let Some((last, earlier)) = words.split_last() else { return ShellPlace::Data };
        let program = wrappers::programs(&words).last().unwrap_or(0);
        let role = roles::of(&words)[earlier.len()];
        let is_read_again = role.reaches_shell() || role.follows_code_option && !last.is_empty();
        if matches!(command.trim_ascii_end().last(), Some(b'<' | b'>')) {
            ShellPlace::Data
        } else if program == earlier.len() {
            ShellPlace::Program
        } else if is_read_again {
            ShellPlace::Unquoted
        } else if last.is_empty() && !earlier[program..].iter().any(|word| word == b"--") {
            ShellPlace::PossibleOption
        } else {
            ShellPlace::Data
        }
    }
}

/// The command that `script` ends in, if it ends outside quotes and has only plain syntax.
fn last_command(script: &[u8]) -> Option<&[u8]> {
    let (mut at, mut start, mut quote) = (0, 0, None);
    while at < script.len() {
        match (quote, &script[at..]) {
            (Some(open), [byte, ..]) if *byte == open => quote = None,
            (Some(b'\''), _) => {}
            (_, [b'\\'] | [b'`', ..] | [b'$', b'[', ..]) => return None,
            (_, [b'\\', ..]) => at += 1,
            (_, [b'$', b'{', rest @ ..]) => {
                let end = rest.iter().find(|byte| !byte.is_ascii_alphanumeric() && **byte != b'_');
                if end != Some(&b'}') {
                    return None;
                }
            }
            (Some(_), [b'$', b'(', ..]) => return None,
            (None, [b'#', ..] | [b'(', b'(', ..] | [b'<', b'<', ..] | [b'$', b'\'', ..]) => {
                return None;
            }
            // `[[ … ]]` and `list[…]` do arithmetic, which runs a `$(…)` even inside quotes.
            (None, [b'[', rest @ ..]) if !rest.starts_with(b" ") => return None,
            (None, [byte @ (b'\'' | b'"'), ..]) => quote = Some(*byte),
            (None, [b';' | b'&' | b'|' | b'(' | b'\n', ..]) => start = at + 1,
            _ => {}
        }
        at += 1;
    }
    quote.is_none().then(|| &script[start..])
}
