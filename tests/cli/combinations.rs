//! Every pair of options either does what both say, or is a usage error that says why.

mod table;
mod trial;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};

use table::{CONFLICTS, CONFLICTS_UNLESS, ROWS, Row, UNSEEN, ends_early};
use trial::{HEADER, Options, Trial, name};

use crate::support::*;

fn without_new_stamps(trial: &Trial, text: String) -> String {
    if !trial.has("--restamp") {
        return text;
    }
    let stamp = regex::Regex::new(r"[0-9]{2}[:h][0-9]{2}[:m][0-9.]+").unwrap();
    stamp.replace_all(&text, "").into()
}

/// What holds with any options: whole records, each once, none lost unasked and none too soon.
fn common_fault(trial: &Trial) -> Option<&'static str> {
    let is_mark = |line: &&str| line.starts_with("[dripfeed");
    let lines = trial.run.text().split_inclusive(['\n', '\0', ';']).filter(|line| !is_mark(line));
    let output = lines.collect::<String>().replace(HEADER, "");
    let output = without_new_stamps(trial, output);
    let is_whole = match trial.has("--") {
        false => {
            output
                == without_new_stamps(trial, trial.options.terminated(trial.sent.iter().copied()))
        }
        true => trial.sent.iter().all(|&id| {
            let record = without_new_stamps(trial, trial.options.record(id));
            trial.has("--jsonl")
                || trial.has("--workers") && trial.has("--csv")
                || record.lines().all(|line| output.contains(line))
        }),
    };
    let is_once_each = trial.sent.iter().collect::<BTreeSet<_>>().len() == trial.sent.len();
    let may_reorder = trial.has_any(&["--key", "--jobs", "--retries", "--repeat"]);
    let may_fail =
        trial.has_any(&["--failed", "--max-failures", "--retry-on", "--timeout", "--fail-if"]);
    let has_right_status = match trial.run.status.code() {
        Some(123) => may_fail && (!trial.failed().is_empty() || ends_early(trial)),
        Some(3) => trial.has("--expect"),
        code => code == Some(0) && (trial.failed().is_empty() || trial.has("--for")),
    };
    let checks = [
        (has_right_status, "the wrong status"),
        (is_whole, "a record is not whole"),
        (is_once_each || trial.has("--repeat"), "a record came twice"),
        (
            trial.missing().is_empty() || trial.has("--drop") || ends_early(trial),
            "a record is lost",
        ),
        (trial.sent.is_sorted() || may_reorder, "out of order"),
        (trial.is_spaced_by(5) || trial.has("--seed"), "too fast"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
}

fn fault(trial: &Trial, rows: [&Row; 2]) -> Option<&'static str> {
    let unexcused = CONFLICTS_UNLESS.iter().filter(|(.., excuses)| !trial.has_any(excuses));
    let refused = CONFLICTS.iter().copied().chain(unexcused.map(|&(one, other, _)| (one, other)));
    let mut conflicts =
        refused.filter(|(one, other)| trial.has(one) && trial.has(other)).peekable();
    if conflicts.peek().is_some() {
        let names = |option| match option {
            "--" => trial.run.stderr.to_lowercase().contains("command"),
            "1x" => trial.says("replay") || trial.says("speed"),
            "--null" => trial.says("--null") || trial.says("-0"),
            "--lines" => trial.says("--lines") || trial.says("bytes"),
            "--spacing batch" => trial.says("batch"),
            _ => trial.says(name(option)),
        };
        let is_explained = conflicts.any(|(one, other)| names(one) && names(other));
        let is_refused = trial.run.status.code() == Some(2) && is_explained;
        return (!is_refused).then_some("not refused with both names");
    }
    if trial.has("--dry-run") {
        // Nothing is run or written, so no other option has anything to show.
        let (_, is_listed) = ROWS.iter().find(|row| name(row.0) == "--dry-run").unwrap();
        return (!trial.run.status.success() || !is_listed(trial)).then_some("not a dry run");
    }
    common_fault(trial).or(rows.into_iter().find(|row| !row.1(trial)).map(|row| row.0))
}

fn all_rows() -> Vec<Row> {
    let unseen = UNSEEN.map(|option| -> Row { (option, |_| true) });
    ROWS.iter().copied().chain(unseen).collect()
}

#[test]
fn every_pair_of_options() {
    let rows = all_rows();
    let pairs = (0..rows.len()).flat_map(|second| (0..=second).map(move |first| [first, second]));
    check_all(pairs, |pair| {
        let [first, second] = pair.map(|index| &rows[index]);
        let trial = Trial::run(Options::of_pair(first.0, second.0), None);
        let fault = fault(&trial, [first, second])?;
        let Trial { arguments, run, sent, .. } = &trial;
        Some(format!(
            "{fault}: dripfeed {arguments}: {}, sent {sent:?}, {:?}",
            run.status, run.stderr
        ))
    });
}

#[test]
fn each_check_fails_without_its_option() {
    check_all(ROWS.iter(), |&(options, holds)| {
        let withheld = options.split(" | ").next();
        // A busy machine can make a run as slow as the option would, so there are several tries.
        let always_holds =
            (0..50).all(|_| holds(&Trial::run(Options::of_pair(options, options), withheld)));
        always_holds.then(|| options.to_owned())
    });
}

#[test]
fn the_table_has_every_option() {
    let help = Sandbox::new().run("--help").exits(0);
    let headings =
        help.text().lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let options = headings
        .map(|line| line.trim_start().split("  ").next().unwrap())
        .map(|line| line.split([' ', '[', ',']).rfind(|word| word.starts_with('-')).unwrap());
    let rows = all_rows().into_iter().map(|row| name(row.0)).filter(|name| name.starts_with('-'));
    let listed: BTreeSet<_> = rows.chain(["--help", "--version", "--generate"]).collect();
    assert_eq!(options.collect::<BTreeSet<_>>(), listed);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn spinning_does_not_sleep_between_close_deadlines() {
    let sandbox = Sandbox::new().with("in", numbers(1_000_000));
    let mut process = sandbox.spawn("1000/s in --sleep spin --backlog off");
    let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
    lines.nth(300).unwrap().unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).unwrap();
    let sleeps = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    assert!(sleeps.unwrap().trim().parse::<u32>().unwrap() < 40, "{status}");
}

#[test]
fn size_gives_the_progress_of_a_pipe_an_end() {
    let (sandbox, (screen, stderr)) = (Sandbox::new().with("in", numbers(10)), terminal(100));
    let drawn = collect(Some(screen));
    let script = "(cat in; sleep 1) | dripfeed 1000/s --progress --size 40";
    Process::start(sandbox.command("sh").args(["-c", script]).env("TERM", "xterm").stderr(stderr))
        .finish()
        .exits(0);
    let drawn = String::from_utf8(drawn.join().unwrap()).unwrap();
    assert!(drawn.contains("25%"), "{drawn}");
}
