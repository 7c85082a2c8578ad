//! Has curl write the server's headers to `$DRIPFEED_REPLY`, so that it needs no wrapper script.

use std::ffi::{CStr, CString};

use crate::template::Invocation;

/// curl's short options that take no value, and so may stand before `D` in one word, as in `-sSD-`.
const SWITCHES: &[u8] = b"#012346BGIJLMNORSVZafgijklnpqsv";

/// Adds the option that dumps the headers to `path`, if the program is curl and has no such option.
pub fn add_header_dump(arguments: &mut Vec<CString>, path: &CStr) {
    let options = arguments.iter().take_while(|word| word.as_bytes() != b"--").count();
    if !is_curl(arguments) || arguments[..options].iter().any(|word| dumps_headers(word.as_bytes()))
    {
        return;
    }
    // Each request after --next starts with no options.
    for at in (1..options).rev() {
        if matches!(arguments[at].as_bytes(), b"--next" | b"-:") {
            arguments.splice(at + 1..at + 1, [c"-D".into(), path.into()]);
        }
    }
    // -q works only as the first option.
    let (at, added): (usize, &[&CStr]) = match arguments.get(1).map(CString::as_bytes) {
        Some(b"-q" | b"--disable") => (2, &[c"-D", path]),
        Some([b'-', b'q', ..]) => (1, &[c"-q", c"-D", path]),
        _ => (1, &[c"-D", path]),
    };
    arguments.splice(at..at, added.iter().map(|&word| word.into()));
}

/// The line of `--dry-run`. No job is there to be given a path, so a shell's variable stands in.
pub fn describe(mut invocation: Invocation) -> String {
    if !is_curl(&invocation.arguments) {
        return invocation.describe();
    }
    // A word that no record can be expected to hold, and that a shell needs no quotes for.
    let stand_in = format!("{:032x}", fastrand::u128(..));
    add_header_dump(&mut invocation.arguments, &CString::new(&*stand_in).unwrap_or_default());
    invocation.describe().replace(&stand_in, r#""${DRIPFEED_REPLY:-/dev/null}""#)
}

fn is_curl(arguments: &[CString]) -> bool {
    arguments[0].as_bytes().rsplit(|&byte| byte == b'/').next() == Some(b"curl")
}

fn dumps_headers(word: &[u8]) -> bool {
    match word {
        [b'-', b'-', name @ ..] => name.starts_with(b"dump-h"),
        [b'-', letters @ ..] => {
            letters.iter().find(|letter| !SWITCHES.contains(letter)) == Some(&b'D')
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dumped(command: &str) -> String {
        let mut words: Vec<_> =
            command.split(' ').map(|word| CString::new(word).unwrap()).collect();
        add_header_dump(&mut words, c"R");
        Vec::from_iter(words.iter().map(|word| word.to_str().unwrap())).join(" ")
    }

    #[test]
    fn curl_gets_the_option_where_it_changes_nothing_else() {
        assert_eq!(dumped("/bin/curl -fsS -XDELETE u"), "/bin/curl -D R -fsS -XDELETE u");
        assert_eq!(dumped("curl -q u"), "curl -q -D R u");
        assert_eq!(dumped("curl -qo f u"), "curl -q -D R -qo f u");
        assert_eq!(dumped("curl u --next v"), "curl -D R u --next -D R v");
        assert_eq!(dumped("curl -- -D"), "curl -D R -- -D");
    }

    #[test]
    fn other_programs_and_a_dump_of_the_users_own_are_left_alone() {
        for command in ["grpcurl u", "curl -D f u", "curl -sSD- u", "curl u --dump-header f"] {
            assert_eq!(dumped(command), command);
        }
    }
}
