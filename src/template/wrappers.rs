//! Finds the programs in a command such as `timeout 5 env A=1 curl …`, where each runs the next.

struct Wrapper {
    names: &'static [&'static str],
    /// The short options whose value may be the next word, and the long ones.
    letters: &'static [u8],
    long: &'static [&'static str],
    /// How many words come between it and the program, besides options and `NAME=value`.
    operands: usize,
}

const PLAIN: Wrapper =
    Wrapper { names: &["nohup", "setsid"], letters: b"", long: &[], operands: 0 };

const WRAPPERS: &[Wrapper] = &[
    PLAIN,
    Wrapper { names: &["env"], letters: b"uC", long: &["--unset", "--chdir"], ..PLAIN },
    Wrapper { names: &["nice"], letters: b"n", long: &["--adjustment"], ..PLAIN },
    Wrapper { names: &["ionice"], letters: b"cn", long: &["--class", "--classdata"], ..PLAIN },
    Wrapper { names: &["time"], letters: b"fo", long: &["--format", "--output"], ..PLAIN },
    Wrapper { names: &["stdbuf"], letters: b"ioe", ..PLAIN },
    Wrapper { names: &["sshpass"], letters: b"dfpP", ..PLAIN },
    Wrapper {
        names: &["sudo", "doas"],
        letters: b"CDghpRTuU",
        long: &["--user", "--group", "--chdir"],
        ..PLAIN
    },
    Wrapper {
        names: &["timeout"],
        letters: b"ks",
        long: &["--kill-after", "--signal"],
        operands: 1,
    },
    Wrapper {
        names: &["ssh", "autossh"],
        letters: b"BbcDEeFIiJLlmOoPpQRSWw",
        long: &[],
        operands: 1,
    },
];

/// The index of each word that is run as a program, starting with 0.
pub fn programs(words: &[impl AsRef<[u8]>]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), move |&at: &usize| {
        let name = program_name(words.get(at)?.as_ref());
        let wrapper = WRAPPERS.iter().find(|wrapper| wrapper.names.contains(&name))?;
        Some(at + 1 + wrapper.program_among(&words[at + 1..])?)
    })
}

/// Without its directory or version: `python` for `/usr/bin/python3.12`.
pub fn program_name(word: &[u8]) -> &str {
    let name = word.rsplit(|&byte| byte == b'/').next().unwrap_or(word);
    let is_version = |letter: char| letter.is_ascii_digit() || letter == '.';
    str::from_utf8(name).unwrap_or_default().trim_end_matches(is_version)
}

impl Wrapper {
    fn program_among(&self, arguments: &[impl AsRef<[u8]>]) -> Option<usize> {
        let mut operands = self.operands;
        let mut words = arguments.iter().map(AsRef::as_ref).enumerate();
        loop {
            match words.next()? {
                (_, option) if self.takes_next_word(option) => drop(words.next()),
                (_, [b'-', ..]) => {}
                _ if operands > 0 => operands -= 1,
                (_, word) if is_assignment(word) => {}
                (at, _) => return Some(at),
            }
        }
    }

    fn takes_next_word(&self, word: &[u8]) -> bool {
        match word {
            [b'-', b'-', ..] => self.long.iter().any(|name| name.as_bytes() == word),
            [b'-', cluster @ ..] => {
                let valued = cluster.iter().position(|letter| self.letters.contains(letter));
                valued.is_some_and(|at| at + 1 == cluster.len())
            }
            _ => false,
        }
    }
}

pub fn is_assignment(word: &[u8]) -> bool {
    word.iter().find(|byte| matches!(byte, b'=' | b' ' | b'/')) == Some(&b'=')
}
