//! Finds the programs in a command such as `timeout 5 env A=1 curl …`, where each runs the next.

/// The index of each word that is run as a program, starting with 0.
pub fn programs(words: &[impl AsRef<[u8]>]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), move |&at: &usize| {
        // The short options that take a value, and how many operands come before the program.
        let (valued, mut operands): (&[u8], usize) = match program_name(words.get(at)?.as_ref()) {
            "nohup" | "setsid" => (b"", 0),
            "env" | "nice" | "ionice" | "time" => (b"uCcnfo", 0),
            "stdbuf" => (b"ioe", 0),
            "sshpass" => (b"dfpP", 0),
            "sudo" | "doas" => (b"CDghpRTuU", 0),
            "timeout" => (b"ks", 1),
            "ssh" | "autossh" => (b"BbcDEeFIiJLlmOoPpQRSWw", 1),
            _ => return None,
        };
        let mut later = words.iter().map(AsRef::as_ref).enumerate().skip(at + 1);
        loop {
            match later.next()? {
                (_, option) if takes_next_word(option, valued) => drop(later.next()),
                (_, [b'-', ..]) => {}
                _ if operands > 0 => operands -= 1,
                // A number is some long option's value.
                (_, word)
                    if is_assignment(word)
                        || matches!(word, [b'0'..=b'9'] | [b'0'..=b'9', .., b'0'..=b'9']) => {}
                (at, _) => return Some(at),
            }
        }
    })
}

/// Without its directory or version: `python` for `/usr/bin/python3.12`.
pub fn program_name(word: &[u8]) -> &str {
    let name = word.rsplit(|&byte| byte == b'/').next().unwrap_or(word);
    let is_version = |letter: char| letter.is_ascii_digit() || letter == '.';
    str::from_utf8(name).unwrap_or_default().trim_end_matches(is_version)
}

fn takes_next_word(word: &[u8], valued: &[u8]) -> bool {
    match word {
        b"--user" | b"--group" | b"--chdir" | b"--unset" | b"--signal" | b"--kill-after" => true,
        [b'-', b'-', name @ ..] => matches!(name, b"format" | b"output" | b"class"),
        [b'-', cluster @ ..] => {
            let first = cluster.iter().position(|letter| valued.contains(letter));
            first.is_some_and(|at| at + 1 == cluster.len())
        }
        _ => false,
    }
}

pub fn is_assignment(word: &[u8]) -> bool {
    word.iter().find(|byte| matches!(byte, b'=' | b' ' | b'/')) == Some(&b'=')
}
