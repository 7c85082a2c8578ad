//! What the command will make of each of its arguments: code to run, a possible option, or data.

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

/// Programs that run the rest of their arguments as a command, so that an `ssh` among those is one.
const WRAPPERS: &[&str] = &[
    "env", "sudo", "doas", "timeout", "time", "nice", "ionice", "nohup", "setsid", "stdbuf",
    "sshpass",
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// The argument is run as code.
    pub script: Option<Script>,
    /// A leading dash cannot make an option of it.
    pub is_past_options: bool,
    /// ssh hands it to a shell on another machine.
    pub is_remote: bool,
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
    // The ssh in `sudo rsync -e ssh` is not given the words that follow it.
    let is_wrapped = WRAPPERS.contains(&program_name(&command[0]))
        && !command.iter().any(|word| program_name(word) == "rsync");
    for (at, word) in command.iter().enumerate() {
        let (later_words, later_roles) = (&command[at + 1..], &mut roles[at + 1..]);
        match program_name(word) {
            _ if word == b"--" => {
                later_roles.iter_mut().for_each(|role| role.is_past_options = true)
            }
            "ssh" | "autossh" if at == 0 || is_wrapped => {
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

/// Without its directory or version: `python` for `/usr/bin/python3.12`.
fn program_name(word: &[u8]) -> &str {
    let name = word.rsplit(|&byte| byte == b'/').next().unwrap_or(word);
    let is_version = |letter: char| letter.is_ascii_digit() || letter == '.';
    str::from_utf8(name).unwrap_or_default().trim_end_matches(is_version)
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
