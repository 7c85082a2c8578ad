//! Has curl write the server's headers to `$DRIPFEED_REPLY`, so that it needs no wrapper script.

use std::ffi::{CStr, CString};

use super::job::{Job, Outcome};
use crate::notice;
use crate::template::wrappers::{program_name, programs};
use crate::template::{Invocation, Template, curl};

/// What `curl -f` exits with after an HTTP status from 400 up.
const HTTP_ERROR: i32 = 22;

/// Adds the option that dumps the headers to `path`, if the program is curl and has no such option.
pub fn add_header_dump(arguments: &mut Vec<CString>, path: &CStr) {
    let Some(first) = first_argument(arguments).filter(|_| !has_own_dump(arguments)) else {
        return;
    };
    // Each request after --next starts with no options.
    for at in option_words(arguments, first).into_iter().rev() {
        if matches!(arguments[at].as_bytes(), b"--next" | b"-:") {
            arguments.splice(at + 1..at + 1, [c"-D".into(), path.into()]);
        }
    }
    // -q works only as the first option.
    let (at, added): (usize, &[&CStr]) = match arguments.get(first).map(CString::as_bytes) {
        Some(b"-q" | b"--disable") => (first + 1, &[c"-D", path]),
        Some([b'-', b'q', ..]) => (first, &[c"-q", c"-D", path]),
        _ => (first, &[c"-D", path]),
    };
    arguments.splice(at..at, added.iter().map(|&word| word.into()));
}

/// The line of `--dry-run`. No job is there to be given a path, so a shell's variable stands in.
pub fn describe(mut invocation: Invocation) -> String {
    if first_argument(&invocation.arguments).is_none() {
        return invocation.describe();
    }
    // A word that no record can be expected to hold, and that a shell needs no quotes for.
    let stand_in = format!("{:032x}", fastrand::u128(..));
    add_header_dump(&mut invocation.arguments, &CString::new(&*stand_in).unwrap_or_default());
    invocation.describe().replace(&stand_in, r#""${DRIPFEED_REPLY:-/dev/null}""#)
}

/// Tells of an HTTP error whose status never arrived, unless the user sent the headers elsewhere.
pub fn note_missing_status(template: &Template, job: &Job, outcome: &Outcome) {
    if outcome.exit_code() == Some(HTTP_ERROR)
        && outcome.reply.error_status().is_none()
        && !template.fill(&job.numbered()).is_ok_and(|it| has_own_dump(&it.arguments))
    {
        notice::once(|| {
            "a job exited with 22, as curl -f does, but left no HTTP status, so a 404 or a Retry-After goes unseen; \
             use curl 7.75 or later, or leave out -f, and in a script give curl -D \"$DRIPFEED_REPLY\""
        });
    }
}

pub fn is_run_by(invocation: &Invocation) -> bool {
    first_argument(&invocation.arguments).is_some()
}

/// Where curl's arguments start. As another user or on another machine, it could not use the path.
fn first_argument(command: &[CString]) -> Option<usize> {
    let words = Vec::from_iter(command.iter().map(CString::as_bytes));
    let mut names = programs(&words).map(|at| (at, program_name(words[at])));
    let (at, name) =
        names.find(|(_, name)| matches!(*name, "curl" | "sudo" | "doas" | "ssh" | "autossh"))?;
    (name == "curl").then_some(at + 1)
}

/// The places of the words that may be options. A record that looks like one is let through only as
/// an option's value, or after `--`.
fn option_words(command: &[CString], first: usize) -> Vec<usize> {
    let values = curl::option_values(command[first..].iter().map(CString::as_bytes));
    let others = (first..).zip(values).filter_map(|(at, value)| value.is_none().then_some(at));
    others.take_while(|&at| command[at].as_bytes() != b"--").collect()
}

fn has_own_dump(command: &[CString]) -> bool {
    let options = first_argument(command).into_iter().flat_map(|at| option_words(command, at));
    options.map(|at| command[at].as_bytes()).any(|word| {
        word.starts_with(b"--dump-h")
            || curl::valued_letter(word).is_some_and(|at| word[at] == b'D')
    })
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
        assert_eq!(dumped("env -- timeout 5 curl u"), "env -- timeout 5 curl -D R u");
        assert_eq!(dumped("curl -q u"), "curl -q -D R u");
        assert_eq!(dumped("curl -qo f u"), "curl -q -D R -qo f u");
        assert_eq!(dumped("curl u --next v"), "curl -D R u --next -D R v");
        assert_eq!(dumped("curl -- -D"), "curl -D R -- -D");
        for value in ["-Done", "--dump-header", "--next", "--"] {
            let expected = format!("curl -D R u -d {value} --next -D R v");
            assert_eq!(dumped(&format!("curl u -d {value} --next v")), expected);
        }
    }

    #[test]
    fn other_programs_and_a_dump_of_the_users_own_are_left_alone() {
        for command in [
            "grpcurl u",
            "sudo curl u",
            "ssh h curl u",
            "env echo curl",
            "curl -D f u",
            "curl -sSD- u",
            "curl u --dump-header f",
        ] {
            assert_eq!(dumped(command), command);
        }
    }
}
