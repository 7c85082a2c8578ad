//! What the command will make of each of its arguments: code to run, a possible option, or data.

use super::curl::{self, OptionValue};
use super::wrappers::{self, program_name};

struct Interpreter {
    names: &'static [&'static str],
    /// The short options that bring a script, and the long ones.
    letters: &'static [u8],
    long: &'static [&'static str],
    /// Options whose value is the next word.
    valued: &'static [&'static str],
    /// Words after the script are never taken for the interpreter's own options.
    script_ends_options: bool,
    safe_form: &'static str,
}

const SHELL: Interpreter = Interpreter {
    names: &["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "pdksh", "yash", "posh", "rbash"],
    letters: b"c",
    long: &[],
    valued: &["-o", "+o", "-O", "+O", "--rcfile", "--init-file"],
    script_ends_options: true,
    safe_form: "sh -c '… \"$1\"' _",
};

const INTERPRETERS: &[Interpreter] = &[
    SHELL,
    Interpreter { names: &["csh", "tcsh"], safe_form: "csh -c '… $1:q'", ..SHELL },
    Interpreter {
        names: &["fish"],
        long: &["--command"],
        script_ends_options: false,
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
        script_ends_options: false,
        safe_form: "perl -e '… $ARGV[0]'",
        ..SHELL
    },
    Interpreter {
        names: &["ruby"],
        letters: b"e",
        valued: &["-I", "-r"],
        script_ends_options: false,
        safe_form: "ruby -e '… ARGV[0]'",
        ..SHELL
    },
    Interpreter {
        names: &["php"],
        letters: b"r",
        valued: &["-d"],
        script_ends_options: false,
        safe_form: "php -r '… $argv[1]'",
        ..SHELL
    },
    Interpreter {
        names: &["node", "nodejs"],
        letters: b"ep",
        long: &["--eval", "--print"],
        valued: &["-r"],
        script_ends_options: false,
        safe_form: "node -e '… process.argv[1]'",
    },
];

/// Programs that hand the word after `-c` to a shell, wherever it stands.
const SHELL_CALLERS: &[&str] = &["su", "runuser", "flock", "script"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// The argument is run as code.
    pub script: Option<Script>,
    /// A leading dash cannot make an option of it.
    pub is_past_options: bool,
    /// ssh hands it to a shell on another machine.
    pub is_remote: bool,
    /// It is the program, or one that a wrapper such as `env` runs.
    pub is_program: bool,
    pub curl: Option<CurlArgument>,
}

#[derive(Clone, Copy, Debug)]
pub struct CurlArgument {
    pub value: Option<OptionValue>,
    /// The command fails if any of its URLs does.
    pub reports_any_failure: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Script {
    /// How to give this interpreter a record as an argument instead.
    pub safe_form: &'static str,
}

impl Script {
    pub fn is_posix_shell(self) -> bool {
        self.safe_form == SHELL.safe_form
    }
}

/// A role for each word. Any word may be an interpreter, since `env` or `sudo` can come first.
pub fn of(command: &[Vec<u8>]) -> Vec<Role> {
    let mut roles = vec![Role::default(); command.len()];
    for at in wrappers::programs(command) {
        // A wrapper's `--` means nothing to the program that it runs.
        roles[at..].iter_mut().for_each(|role| role.is_past_options = false);
        roles[at].is_program = true;
        assign_program_roles(program_name(&command[at]), &command[at + 1..], &mut roles[at + 1..]);
    }
    // Behind a wrapper, an ssh counts wherever it is, but for the one in `sudo rsync -e ssh`.
    let is_wrapped = roles[1..].iter().any(|role| role.is_program)
        && !command.iter().any(|word| program_name(word) == "rsync");
    for (at, word) in command.iter().enumerate() {
        let (later_words, later_roles) = (&command[at + 1..], &mut roles[at + 1..]);
        match program_name(word) {
            "ssh" | "autossh" if is_wrapped => {
                later_roles.iter_mut().for_each(|role| role.is_remote = true);
            }
            name if SHELL_CALLERS.contains(&name) => {
                for (option, role) in later_words.iter().zip(later_roles.iter_mut().skip(1)) {
                    if matches!(&option[..], b"-c" | b"--command") {
                        role.script = Some(SHELL.script());
                    }
                }
            }
            name => {
                if let Some(known) = INTERPRETERS.iter().find(|known| known.names.contains(&name)) {
                    known.assign_roles(later_words, later_roles);
                }
            }
        }
    }
    roles
}

fn assign_program_roles(program: &str, arguments: &[Vec<u8>], roles: &mut [Role]) {
    if let Some(at) = arguments.iter().position(|word| word == b"--") {
        roles[at + 1..].iter_mut().for_each(|role| role.is_past_options = true);
    }
    match program {
        "ssh" | "autossh" => roles.iter_mut().for_each(|role| role.is_remote = true),
        "awk" | "gawk" | "mawk" | "nawk" => {
            if let Some(at) = awk_script(arguments) {
                roles[at].script = Some(Script { safe_form: "awk 'BEGIN { … ARGV[1] }'" });
            }
        }
        "curl" => {
            let reports_any_failure = curl::reports_any_failure(arguments);
            for (role, value) in
                roles.iter_mut().zip(curl::option_values(arguments.iter().map(Vec::as_slice)))
            {
                role.curl = Some(CurlArgument { value, reports_any_failure });
                role.is_past_options |= value.is_some();
            }
        }
        _ => {}
    }
}

/// The first operand, unless an option names a file for the script.
fn awk_script(arguments: &[Vec<u8>]) -> Option<usize> {
    let mut words = arguments.iter().enumerate();
    loop {
        let (at, word) = words.next()?;
        match &word[..] {
            [b'-', b'f' | b'E', ..] | [b'-', b'-', b'f', b'i', b'l', ..] => return None,
            b"-v" | b"-F" | b"-i" | b"-W" | b"--assign" => drop(words.next()),
            [b'-', ..] => {}
            _ => return Some(at),
        }
    }
}

impl Role {
    pub fn curl_value(self) -> Option<OptionValue> {
        self.curl?.value
    }

    pub fn reaches_shell(self) -> bool {
        self.is_remote || self.script.is_some()
    }
}

impl Interpreter {
    fn script(&self) -> Script {
        Script { safe_form: self.safe_form }
    }

    fn assign_roles(&self, arguments: &[Vec<u8>], roles: &mut [Role]) {
        let mut expects_script = false;
        let mut words = arguments.iter().zip(roles);
        while let Some((word, role)) = words.next() {
            let is_option = matches!(word[..], [b'-' | b'+', _, ..]);
            expects_script |= is_option && self.brings_script(word);
            if expects_script {
                role.script = Some(self.script());
            }
            if is_option {
                if self.takes_value(word) {
                    words.next();
                }
            } else if !std::mem::take(&mut expects_script) {
                return;
            } else if self.script_ends_options {
                return words.for_each(|(_, role)| role.is_past_options = true);
            }
        }
    }

    fn takes_value(&self, option: &[u8]) -> bool {
        // As in `bash -euo pipefail`.
        let ends_cluster = |name: &str| {
            name.len() == 2 && option[1] != b'-' && option.ends_with(&name.as_bytes()[1..])
        };
        self.valued.iter().any(|name| name.as_bytes() == option || ends_cluster(name))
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
