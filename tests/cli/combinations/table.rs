//! Every option, what shows that it took effect, and the pairs that are refused.

use super::trial::*;

/// An option, then any that it needs, and a check that fails if the option is ignored.
pub type Row = (&'static str, fn(&Trial) -> bool);

/// Six records cannot show what these do, so each has a test of its own.
pub const UNSEEN: [&str; 2] = ["--sleep spin", "--size <600> | --progress"];

pub const ROWS: &[Row] = &[
    ("--lines", |trial| {
        trial.has("--") && trial.attempts_of(0) > 0 || trial.first_read.ends_with('\n')
    }),
    ("--null | --stats stats", Trial::is_counted),
    ("--chunk SIZE | --stats stats", Trial::is_counted),
    ("--csv | --stats stats", |trial| {
        trial.is_counted() && (trial.has("--") || trial.run.text().starts_with(HEADER))
    }),
    ("--jsonl | --", |trial| {
        trial.has_any(&["-I", "--workers"])
            || each_attempt(trial, |attempt| attempt.first_argument_length == 2)
    }),
    ("--multiline | --stats stats", Trial::is_counted),
    ("--burst <2>", |trial| begins_with(trial, 2)),
    ("--spacing batch", |trial| !trial.has("--spacing batch") || begins_with(trial, 3)),
    // The first gap that this seed draws is sixteen times the mean.
    ("--seed 2869558 | --spacing poisson", |trial| trial.sent.len() < 5 || trial.took(65)),
    ("--quota 2/50ms", |trial| {
        let keys = if trial.has("--key") { 2 } else { 1 };
        trial.took(trial.charges().div_ceil(keys).saturating_sub(1) / 2 * 50)
    }),
    ("--backlog <1>", |trial| ids_in(&trial.first_read).len() <= 1 || trial.has("--pass")),
    ("--drop", |trial| {
        let notice = format!("dropped {} ", trial.missing().len());
        drops(trial) && (trial.says(&notice) || trial.missing().is_empty() || is_uncounted(trial))
    }),
    ("--drop=oldest | --queue <3>", |trial| {
        drops(trial) && (!trial.missing().contains(&5) || ends_early(trial))
    }),
    ("--queue <3> | --drop", |trial| trial.missing().len() <= 3 || ends_early(trial)),
    ("--dropped dropped | --drop", |trial| {
        let saved = trial.sandbox.read("dropped").replace(HEADER, "");
        let mut ids = ids_in(&saved);
        let is_whole = saved == trial.options.terminated(ids.clone());
        ids.sort();
        drops(trial) && is_whole && (ids == trial.missing() || ends_early(trial))
    }),
    ("--pass '#4' | --drop", |trial| !trial.missing().contains(&4) || ends_early(trial)),
    ("--mark | --drop", |trial| {
        let marks = trial.run.text().split("[dripfeed: dropped ").skip(1);
        let count = |mark: &str| mark.split(' ').next().unwrap().parse::<usize>().unwrap();
        drops(trial)
            && (marks.map(count).sum::<usize>() == trial.missing().len() || ends_early(trial))
    }),
    ("--key regex:[ab] | --drop", |trial| {
        !trial.missing().contains(&1) || trial.has_any(&["--total", "--for"])
    }),
    ("--delimiter , | --key field:1 | --drop", drops),
    ("--total <1>/20ms | --key regex:[ab]", |trial| {
        trial.has("--drop") || trial.took(trial.charges().saturating_sub(1) * 20)
    }),
    // A record costs as many tokens as its number.
    ("--cost 'regex:#(.)' --quota 5tokens/40ms", |trial| {
        let keys = if trial.has("--key") { 2 } else { 1 };
        trial.took(trial.paid().sum::<usize>().div_ceil(5 * keys).saturating_sub(1) * 40)
    }),
    ("--limits limits | --key regex:[ab]", |trial| trial.is_spaced_by(30) || trial.has("--seed")),
    ("--jobs-per-key 1 | --jobs 3 | --key regex:[ab] | --", |trial| {
        trial.sent.iter().filter(|&id| id % 2 == 0).is_sorted() || trial.has("--repeat")
    }),
    ("--jobs 3 | --", |trial| {
        !trial.options.overlaps() || trial.sandbox.path("overlapped").exists()
    }),
    ("-I % | --", |trial| each_attempt(trial, |job| job.arguments == job.records.len() + 1)),
    ("--workers 1 | --", |trial| trial.sandbox.path("worked").exists()),
    ("--stdin | --", |trial| each_attempt(trial, |attempt| attempt.has_input)),
    ("--batch 2 | --", |trial| {
        let largest = trial.attempts.iter().map(|attempt| attempt.records.len()).max();
        largest == Some(2) || largest == Some(1) && trial.has_any(&["--drop", "1x"])
    }),
    ("--retries 1 | --max-backoff 30ms | --", |trial| is_retried_after(trial, 20)),
    ("--retry-on 7,429 | --retries 1 | --max-backoff 30ms | --", |trial| {
        let runs_again = trial.has_any(&["--timeout", "--fail-if", "--repeat", "--batch"]);
        is_retried_after(trial, 20) && (trial.attempts_of(BROKEN) <= 1 || runs_again)
    }),
    ("--backoff 600ms | --retries 1 | --", |trial| is_retried_after(trial, 600)),
    // Four retries would take six seconds if their waits went on doubling.
    ("--max-backoff 30ms | --retries 4 | --", |trial| {
        is_retried_after(trial, 20) && (!trial.took(6000) || trial.has("--timeout"))
    }),
    ("--timeout 1 | --", |trial| {
        trial.attempts_of(BROKEN) == 0 || trial.says("timed out") || ends_early(trial)
    }),
    ("--fail-if refused | --", |trial| {
        trial.attempts_of(BROKEN) == 0 || !trial.run.status.success() || ends_early(trial)
    }),
    ("--failed failed | --", |trial| {
        let saved = ids_in(&trial.sandbox.read("failed"));
        trial.failed().iter().all(|id| saved.contains(id))
            && (saved.len() == trial.failed().len() || ends_early(trial))
    }),
    ("--results results | --", |trial| {
        let results = trial.sandbox.read("results");
        let count = |outcome: &str| results.matches(outcome).count();
        count(r#""ok":true"#) == trial.sent.len()
            && (count(r#""ok":false"#) == trial.failed().len() || ends_early(trial))
    }),
    ("--resume journal | --", |trial| is_journaled(trial)),
    ("--force | --resume journal | --", |trial| trial.attempts_of(0) > 0 && is_journaled(trial)),
    ("--max-failures 1 | --", |trial| {
        let may_overtake = trial.has_any(&["--jobs", "--retries", "--drop", "--key", "--for"]);
        trial.missing().contains(&5) || may_overtake
    }),
    ("--dry-run | --", |trial| {
        let is_complete = trial.sent.len() == RECORDS || trial.has("--for");
        let is_listed = trial.run.text().matches("sh ").count() >= trial.sent.len() / 2;
        is_complete && is_listed && trial.attempts.is_empty()
    }),
    ("--keep-order | --jobs 3 | --", |trial| {
        trial.sent.is_sorted()
            || trial.has("--repeat")
            || trial.has("--batch") && trial.has("--key")
    }),
    ("--adaptive | --retries 1 | --max-backoff 30ms | --", |trial| {
        trial.says("--adaptive") || trial.has("--quiet")
    }),
    ("--shared name", |trial| trial.sandbox.path("store").exists() || trial.has("--store")),
    ("--store other | --shared name", |trial| trial.sandbox.path("other").exists()),
    ("--during 00:00-12:00=<1>/20ms --during 12:00-00:00=<1>/20ms", |trial| trial.is_spaced_by(20)),
    ("--while 'sleep 0.05 && : > checked'", |trial| {
        trial.sandbox.path("checked").exists() && trial.took(50) || trial.sent.is_empty()
    }),
    ("--ramp <1>/20ms:0 --ramp <1>/20ms:1", |trial| trial.is_spaced_by(18)),
    ("1x", is_replayed),
    (r"--time 'regex:then ([0-9:.hm]+)' | 1x", is_replayed),
    ("--time-format %Hh%Mm%S%.f | 1x", is_replayed),
    ("--restamp | 1x", |trial| {
        trial.sent.iter().all(|&id| !trial.run.text().contains(&trial.options.record(id)))
    }),
    ("--max-gap 20ms | 1x", |trial| is_replayed(trial) && !trial.took(5000)),
    ("--repeat | --for 0.2", |trial| trial.took(200) || trial.has("--max-failures")),
    ("--for 0.2 | --quota 2/2s", |trial| {
        !trial.has("--quota 2/2s")
            || !trial.missing().is_empty()
            || trial.has_any(&["--batch", "--pass"])
    }),
    ("--report", |trial| trial.run.stderr.ends_with(".\n")),
    ("--expect <600>/1ms", |trial| trial.run.status.code() == Some(3)),
    ("--progress", |trial| trial.says(" in ")),
    ("--stats stats", Trial::is_counted),
    ("--quiet | --drop", |trial| drops(trial) && !trial.says("dripfeed: dropped")),
];

/// The pairs that are refused. The message names both.
pub const CONFLICTS: &[(&str, &str)] = &[
    ("--lines", "--null"),
    ("--lines", "--chunk"),
    ("--null", "--chunk"),
    ("--spacing batch", "--ramp"),
    ("--backlog", "--"),
    ("--key", "--shared"),
    ("--key", "--report"),
    ("-I", "--stdin"),
    ("--workers", "--jobs"),
    ("--workers", "-I"),
    ("--workers", "--stdin"),
    ("--backoff", "--max-backoff"),
    ("--resume", "--repeat"),
    ("--dry-run", "--repeat"),
    ("--dry-run", "--report"),
    ("--shared", "--ramp"),
    ("--burst", "--spacing batch"),
    ("--null", "--csv"),
    ("--null", "--jsonl"),
    ("--null", "--multiline"),
    ("--chunk", "--csv"),
    ("--chunk", "--jsonl"),
    ("--chunk", "--multiline"),
    ("--chunk", "--mark"),
    ("--chunk", "--restamp"),
    ("--csv", "--jsonl"),
    ("--csv", "--multiline"),
    ("--jsonl", "--multiline"),
    ("--mark", "--"),
    ("--key", "--expect"),
    ("--dry-run", "--expect"),
    ("1x", "--chunk"),
    ("1x", "--burst"),
    ("1x", "--spacing"),
    ("1x", "--adaptive"),
    ("1x", "--ramp"),
];

/// Like `CONFLICTS`, but allowed with any of the options in the list.
pub const CONFLICTS_UNLESS: &[(&str, &str, &[&str])] = &[
    ("1x", "--drop", &["--queue", "--total", "--quota", "--cost"]),
    ("--workers", "--multiline", &["--batch"]),
    ("--workers", "--chunk", &["--batch"]),
    ("1x", "--key", &["--quota", "--total", "--cost"]),
];

pub fn ends_early(trial: &Trial) -> bool {
    trial.has_any(&["--for", "--max-failures"])
}

fn each_attempt(trial: &Trial, check: fn(&Attempt) -> bool) -> bool {
    !trial.attempts.is_empty() && trial.attempts.iter().all(check)
}

/// Whether the first `count` records went at once, where nothing else keeps them apart.
fn begins_with(trial: &Trial, count: usize) -> bool {
    let spreads =
        ["--", "--backlog", "--quota", "--total", "--seed", "--during", "--csv", "--shared"];
    ids_in(&trial.first_read).len() >= count || trial.has_any(&spreads)
}

/// Whether records were dropped, unless there was room for them all.
fn drops(trial: &Trial) -> bool {
    let holds_three = trial.has_any(&["--queue", "--spacing batch", "--batch"]);
    !trial.missing().is_empty()
        || holds_three && trial.has("--key")
        || trial.has_any(&["--repeat", "1x"])
}

/// Whether the notice of drops is off, or its count may differ from that of the missing records.
fn is_uncounted(trial: &Trial) -> bool {
    trial.has("--quiet") || ends_early(trial)
}

fn is_retried_after(trial: &Trial, millis: usize) -> bool {
    trial.attempts_of(FLAKY) >= 2 && trial.sent.contains(&FLAKY) && trial.took(millis)
        || trial.attempts_of(FLAKY) == 0 && trial.has("--drop=oldest")
        || ends_early(trial)
}

fn is_journaled(trial: &Trial) -> bool {
    let earlier = usize::from(trial.has("--force"));
    trial.sandbox.read("journal").lines().count() == 1 + earlier + trial.sent.len()
}

fn is_replayed(trial: &Trial) -> bool {
    trial.sent.iter().max().is_some_and(|&last| trial.took(last * 20)) || ends_early(trial)
}
