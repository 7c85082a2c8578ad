//! Finds the words of a command that an interpreter would run as code.

struct Interpreter {
    names: &'static [&'static str],
    /// The short options that bring a script, and the long ones.
    letters: &'static [u8],
    long: &'static [&'static str],
    /// Options whose value is the next word.
    valued: &'static [&'static str],
    safe_form: &'static str,
}

const SHELL: Interpreter = Interpreter {
    names: &["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "pdksh", "yash", "posh", "rbash"],
    letters: b"c",
    long: &[],
    valued: &["-o", "+o", "-O", "+O", "--rcfile", "--init-file"],
    safe_form: "sh -c '… \"$1\"' _",
};

const INTERPRETERS: &[Interpreter] = &[
    SHELL,
    Interpreter { names: &["csh", "tcsh"], ..SHELL },
    Interpreter {
        names: &["fish"],
        long: &["--command"],
        safe_form: "fish -c '… $argv[1]'",
        ..SHELL
    },
    Interpreter {
        names: &["python", "pypy"],
        valued: &["-W", "-X"],
        safe_form: "python3 -c '… sys.argv[1]'",
        ..SHELL
    },
    Interpreter {
        names: &["perl"],
        letters: b"eE",
        valued: &["-I"],
        safe_form: "perl -e '… $ARGV[0]'",
        ..SHELL
    },
    Interpreter {
        names: &["ruby"],
        letters: b"e",
        valued: &["-I", "-r"],
        safe_form: "ruby -e '… ARGV[0]'",
        ..SHELL
    },
    Interpreter {
        names: &["php"],
        letters: b"r",
        valued: &["-d"],
        safe_form: "php -r '… $argv[1]'",
        ..SHELL
    },
    Interpreter {
        names: &["node", "nodejs"],
        letters: b"ep",
        long: &["--eval", "--print"],
        valued: &["-r"],
        safe_form: "node -e '… process.argv[1]'",
    },
];

/// Programs that hand the word after `-c` to a shell, wherever it stands.
const SHELL_CALLERS: &[&str] = &["su", "runuser", "flock", "script"];

/// The safe form of the command, if a word that `holds_record` is a script.
///
/// Every word is tried as the interpreter, since `env`, `sudo` or `timeout` may come first.
pub fn find(command: &[Vec<u8>], holds_record: impl Fn(&[u8]) -> bool) -> Option<&'static str> {
    command.iter().enumerate().find_map(|(at, word)| {
        let name = str::from_utf8(word.rsplit(|&byte| byte == b'/').next()?).ok()?;
        let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let after = &command[at + 1..];
        if SHELL_CALLERS.contains(&name) {
            let is_script = |pair: &[Vec<u8>]| {
                matches!(&*pair[0], b"-c" | b"--command") && holds_record(&pair[1])
            };
            return after.windows(2).any(is_script).then_some(SHELL.safe_form);
        }
        let interpreter = INTERPRETERS.iter().find(|known| known.names.contains(&name))?;
        interpreter.runs_record(after, &holds_record).then_some(interpreter.safe_form)
    })
}

impl Interpreter {
    fn runs_record(&self, arguments: &[Vec<u8>], holds_record: impl Fn(&[u8]) -> bool) -> bool {
        let mut expects_script = false;
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let is_option = matches!(word[..], [b'-' | b'+', _, ..]);
            if is_option && self.brings_script(word) {
                expects_script = true;
            }
            if expects_script && holds_record(word) {
                return true;
            }
            // As in `bash -euo pipefail`.
            let ends_cluster = |name: &str| {
                name.len() == 2 && word[1] != b'-' && word.ends_with(&name.as_bytes()[1..])
            };
            if is_option
                && self.valued.iter().any(|name| name.as_bytes() == word || ends_cluster(name))
            {
                words.next();
            } else if !is_option {
                // The rest are the script's arguments, except where -e may come again.
                let was_script = std::mem::take(&mut expects_script);
                if !was_script || self.letters == SHELL.letters {
                    break;
                }
            }
        }
        false
    }

    fn brings_script(&self, option: &[u8]) -> bool {
        if option.starts_with(b"--") {
            return self.long.iter().any(|name| option.starts_with(name.as_bytes()));
        }
        let mut cluster = option[1..].iter().take_while(|byte| byte.is_ascii_alphanumeric());
        cluster.any(|letter| self.letters.contains(letter))
            && !matches!(option[1], b'M' | b'I' | b'W')
    }
}
