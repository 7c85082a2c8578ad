//! What the words before an argument say about it: that it is a script, a program, or no option.
//!
//! The rule in `code` guards every program. The few that are named here get more: a record cannot
//! be their whole script, and a slip is a usage error before any job has run.

use super::code::brings_code;
use super::curl::{self, OptionValue};
use super::wrappers::{self, program_name};

const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh"];
const SHELL_CALLERS: &[&str] = &["su", "runuser", "flock", "script"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// It follows an option such as `-c`, or is attached to one.
    pub follows_code_option: bool,
    /// It is certainly run as a script.
    pub script: Option<Language>,
    /// A leading dash cannot make an option of it.
    pub is_past_options: bool,
    /// How many times ssh hands it to a shell on another machine.
    pub hops: usize,
    /// It is the program, or one that a wrapper such as `env` runs.
    pub is_program: bool,
    pub is_for_curl: bool,
    pub curl_value: Option<OptionValue>,
    /// It is for a curl whose exit status tells only of the last URL.
    pub may_hide_failures: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Shell,
    Other,
}

/// A role for each word. Any word may be a program, since an unknown wrapper can come first.
pub fn of(command: &[Vec<u8>]) -> Vec<Role> {
    let mut roles = vec![Role::default(); command.len()];
    for at in wrappers::programs(command) {
        roles[at].is_program = true;
        // A wrapper's `--` means nothing to the program that it runs.
        for (later, role) in roles.iter_mut().enumerate().skip(at) {
            role.is_past_options = command[at..later].iter().any(|word| word == b"--");
        }
    }
    for (at, word) in command.iter().enumerate() {
        roles[at].follows_code_option = brings_code(command[..at].last(), word);
        let role = roles[at];
        let (words, roles) = (&command[at + 1..], &mut roles[at + 1..]);
        match program_name(word) {
            "curl" => assign_curl(words, roles),
            // `rsync -e ssh` runs no command of the user's, and `grep ssh FILE` has no room for one.
            "ssh" | "autossh" if !command[..at].iter().any(|it| program_name(it) == "rsync") => {
                let host = usize::from(!role.is_program);
                roles.iter_mut().skip(host).for_each(|role| role.hops += 1);
            }
            "awk" | "gawk" | "mawk" | "nawk" if role.is_program => assign_awk(words, roles),
            "python" | "pypy" | "csh" | "tcsh" | "fish" => {
                assign_script(words, roles, b"c", Language::Other);
            }
            "perl" | "ruby" => assign_script(words, roles, b"eE", Language::Other),
            "node" | "nodejs" => assign_script(words, roles, b"ep", Language::Other),
            "php" => assign_script(words, roles, b"r", Language::Other),
            name if SHELLS.contains(&name) => assign_script(words, roles, b"c", Language::Shell),
            name if SHELL_CALLERS.contains(&name) => {
                let option = words.iter().position(|word| has_letter(word, b"c"));
                let at = option.unwrap_or(words.len());
                assign_script(&words[at..], &mut roles[at..], b"c", Language::Shell);
            }
            _ => {}
        }
    }
    roles
}

/// Marks the word after an option with one of `letters`, unless a file to run comes first.
fn assign_script(words: &[Vec<u8>], roles: &mut [Role], letters: &[u8], language: Language) {
    let (mut expects_script, mut may_be_value) = (false, false);
    let mut words = words.iter().zip(roles);
    while let Some((word, role)) = words.next() {
        let is_option = matches!(word[..], [b'-' | b'+', _, ..]);
        expects_script |= has_letter(word, letters);
        if expects_script {
            role.script = Some(language);
        }
        if is_option {
            may_be_value = word != b"-m";
        } else if std::mem::take(&mut expects_script) {
            // Only after `-c` are the remaining words the script's own.
            if letters == b"c" {
                return words.for_each(|(_, role)| role.is_past_options = true);
            }
        } else if !std::mem::take(&mut may_be_value) || word.contains(&b'.') {
            return;
        }
    }
}

/// Whether `word` is a cluster of options with one of `letters`, or a long option for a script.
fn has_letter(word: &[u8], letters: &[u8]) -> bool {
    match word {
        [b'-', b'-', name @ ..] => {
            [&b"command"[..], b"eval", b"print"].iter().any(|long| name.starts_with(long))
        }
        // The rest of such a word is a value, as in `perl -Mstrict` and `python -Wonce`.
        [b'-', b'M' | b'I' | b'W', _, _, ..] => false,
        [b'-', cluster @ ..] => cluster
            .iter()
            .take_while(|it| it.is_ascii_alphanumeric())
            .any(|it| letters.contains(it)),
        _ => false,
    }
}

/// awk's script is its first operand, unless an option names a file for it.
fn assign_awk(words: &[Vec<u8>], roles: &mut [Role]) {
    let mut words = words.iter().zip(roles);
    while let Some((word, role)) = words.next() {
        match &word[..] {
            [b'-', b'f' | b'E', ..] | [b'-', b'-', b'f' | b's', b'i' | b'o', b'l' | b'u', ..] => {
                return;
            }
            b"-v" | b"-F" | b"-i" | b"-W" | b"--assign" => drop(words.next()),
            [b'-', ..] => {}
            _ => return role.script = Some(Language::Other),
        }
    }
}

fn assign_curl(words: &[Vec<u8>], roles: &mut [Role]) {
    let may_hide_failures = !curl::reports_any_failure(words);
    for (role, value) in roles.iter_mut().zip(curl::option_values(words.iter().map(Vec::as_slice)))
    {
        *role = Role { is_for_curl: true, curl_value: value, may_hide_failures, ..*role };
        role.is_past_options |= value.is_some_and(|value| !value.is_url());
    }
}

impl Role {
    pub fn is_remote(self) -> bool {
        self.hops > 0
    }

    pub fn reaches_shell(self) -> bool {
        self.is_remote() || self.script.is_some()
    }
}
