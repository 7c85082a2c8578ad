//! Every pair of options either does what both say, or is a usage error that says why.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::support::*;

/// Six records of five bytes, with two keys.
const RECORDS: [&str; 6] = ["a,.0", "b,.1", "a,.2", "b,.3", "a,.4", "b,.5"];

/// Fails once for record 0 if it can be retried, and always for record 5 if failures are tested.
const JOB: &str = r#"record=$(if [ $# = 0 ]; then cat; else echo "$1"; fi)
case $record in
*0) [ -z "$RETRIES" ] || [ -e tried ] || { : > tried; echo discarded; exit 7; } ;;
*5) [ -z "$FAILS" ] || { echo "$record"; exit 7; } ;;
esac
echo "$record""#;

/// An option, with any that it needs, and what must then hold. `--` asks for a command.
type Row = (&'static str, fn(&Trial) -> bool);

const OPTIONS: &[Row] = &[
    ("--lines", |trial| trial.is_whole()),
    ("--null", |trial| trial.is_whole()),
    ("--chunk 5", |trial| trial.is_whole()),
    ("--burst 2", |trial| !trial.has("--drop") || trial.has("--total") || trial.sent.len() >= 2),
    ("--spacing batch", |trial| trial.is_whole()),
    ("--seed 1 | --spacing poisson", |trial| trial.is_whole()),
    ("--sleep spin", |trial| trial.is_whole()),
    ("--quota 2/30ms", |trial| trial.took((trial.paid_per_key().max(1) - 1) / 2 * 30)),
    ("--backlog 1", |trial| trial.is_whole()),
    ("--drop", |trial| {
        trial.missing() == 0 || trial.says(&format!("dropped {} ", trial.missing()))
    }),
    ("--drop=oldest | --queue 3", |trial| {
        trial.has("--shared") || trial.sent.contains(&RECORDS[5].into()) || trial.has("--for")
    }),
    ("--queue 3", |trial| trial.has("--for") || trial.sent.len() >= 3),
    ("--dropped dropped", |trial| {
        trial.has("--for") || trial.sandbox.bytes("dropped").len() == 5 * trial.missing()
    }),
    ("--pass 4", |trial| trial.has("--for") || trial.sent.contains(&RECORDS[4].into())),
    ("--key regex:^.", |trial| {
        trial.has("--for") || trial.has("--total") || trial.sent.contains(&RECORDS[1].into())
    }),
    ("--delimiter , | --key field:1", |trial| {
        !trial.run.stderr.contains("no record has had a key")
    }),
    ("--total 1/20ms | --key regex:^.", |trial| trial.took((trial.paid().max(1) - 1) * 20)),
    ("--jobs 3 | --", |trial| trial.is_whole()),
    ("-I % | --", |trial| trial.is_whole()),
    ("--stdin | --", |trial| trial.is_whole()),
    ("--retries 1 | --", |trial| trial.retried_after(400)),
    ("--retry-on 7 | --retries 1 | --backoff 30ms | --", |trial| trial.retried_after(30)),
    ("--backoff 30ms | --retries 1 | --", |trial| trial.retried_after(30)),
    ("--max-backoff 40ms | --retries 1 | --", |trial| trial.retried_after(30)),
    ("--timeout 1m | --", |trial| !trial.run.stderr.contains("timed out")),
    ("--failed failed | --", |trial| {
        !trial.failed() || trial.sandbox.read("failed").contains(RECORDS[5])
    }),
    ("--resume journal | --", |trial| {
        trial.sandbox.read("journal").lines().count()
            == 1 + trial.sent.len() - usize::from(trial.failed())
    }),
    ("--max-failures 9 | --", |trial| trial.is_whole()),
    ("--dry-run | --", |_| true),
    ("--keep-order | --", |trial| {
        trial.has("--repeat") || trial.sent.is_sorted_by_key(|record| record.chars().last())
    }),
    ("--adaptive | --", |trial| trial.is_whole()),
    ("--shared name", |trial| trial.sandbox.path("store").exists() || trial.has("--store")),
    ("--store other | --shared name", |trial| trial.sandbox.path("other").exists()),
    ("--ramp 500/s:1", |trial| trial.is_whole()),
    ("--repeat | --for 0.15", |trial| trial.took(150)),
    ("--for 0.15", |trial| trial.missing() == 0 || trial.has("--drop") || trial.took(150)),
    ("--report", |trial| trial.run.stderr.ends_with(".\n")),
    ("--progress", |trial| trial.run.stderr.contains(" in ")),
    ("--size 6 | --progress", |trial| trial.run.stderr.contains(" in ")),
    ("--stats stats", |trial| {
        trial.has("--for") || trial.sandbox.last_stats("stats")["passed"] == trial.sent.len()
    }),
    ("--quiet", |trial| !trial.run.stderr.contains("dripfeed: dropped")),
];

/// The pairs that are refused. The message names both.
const CONFLICTS: &[(&str, &str)] = &[
    ("--lines", "--null"),
    ("--lines", "--chunk"),
    ("--null", "--chunk"),
    ("--spacing batch", "--ramp"),
    ("--backlog", "--"),
    ("--key", "--shared"),
    ("--key", "--report"),
    ("-I", "--stdin"),
    ("--resume", "--repeat"),
    ("--dry-run", "--repeat"),
    ("--dry-run", "--report"),
    ("--shared", "--ramp"),
];

struct Trial {
    options: Vec<&'static str>,
    sandbox: Sandbox,
    run: Finished,
    sent: Vec<String>,
}

fn name(option: &str) -> &str {
    option.split([' ', '=']).next().unwrap()
}

impl Trial {
    fn new(first: &'static str, second: &'static str) -> Trial {
        // Each row's own option comes first, and wins over one that is only needed.
        let (mut first, mut second) = (first.split(" | "), second.split(" | "));
        let mut options: Vec<&str> =
            first.next().into_iter().chain(second.next()).chain(second).chain(first).collect();
        options.sort_by_key(|option| {
            !matches!(*option, "--drop=oldest" | "--key field:1" | "--spacing poisson")
        });
        let mut seen = BTreeSet::new();
        options.retain(|option| seen.insert(name(option)));
        let has = |option| seen.contains(option);
        let end = if has("--null") { "\0" } else { "\n" };
        let sandbox = Sandbox::new().with("in", RECORDS.join(end) + end).with("job", JOB);
        let given: Vec<&str> = options.iter().copied().filter(|&option| option != "--").collect();
        let command = if has("--") { "-- sh job" } else { "" };
        let mut dripfeed = sandbox.dripfeed(&format!("1/5ms in {} {command}", given.join(" ")));
        dripfeed.envs(has("--retries").then_some(("RETRIES", "1")));
        dripfeed.envs((has("--failed") || has("--max-failures")).then_some(("FAILS", "1")));
        let run = Process::start(&mut dripfeed).finish();
        let sent = run
            .text()
            .split(['\n', '\0'])
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect();
        Trial { options, sandbox, run, sent }
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|&given| given == option || name(given) == option)
    }

    fn says(&self, part: &str) -> bool {
        self.run.stderr.contains(part) || self.has("--quiet") || self.has("--for")
    }

    fn took(&self, millis: usize) -> bool {
        self.run.elapsed >= Duration::from_millis(millis as u64)
    }

    fn missing(&self) -> usize {
        RECORDS.len().saturating_sub(self.sent.len())
    }

    fn paid(&self) -> usize {
        self.sent.iter().filter(|record| !(self.has("--pass") && record.contains('4'))).count()
    }

    fn paid_per_key(&self) -> usize {
        if self.has("--key") { self.paid().div_ceil(2) } else { self.paid() }
    }

    fn failed(&self) -> bool {
        self.run.stderr.contains("job failed") && self.run.stderr.contains(RECORDS[5])
    }

    fn retried_after(&self, millis: usize) -> bool {
        let millis = if self.has("--backoff") || self.has("--max-backoff") { 30 } else { millis };
        self.has("--for") || self.sent.contains(&RECORDS[0].into()) && self.took(millis)
    }

    /// What holds for every option: whole records, none lost unasked, none too soon.
    fn is_whole(&self) -> bool {
        let may_lose = self.has("--drop") || self.has("--for");
        let is_once_each = self.sent.iter().collect::<BTreeSet<_>>().len() == self.sent.len();
        let may_reorder =
            ["--key", "--jobs", "--retries", "--repeat"].iter().any(|option| self.has(option));
        let is_irregular = ["--seed", "--ramp"].iter().any(|option| self.has(option));
        self.sent.iter().all(|record| RECORDS.contains(&record.as_str()))
            && (is_once_each || self.has("--repeat"))
            && (may_lose || self.missing() == 0)
            && (may_reorder || self.sent.is_sorted_by_key(|record| record.chars().last()))
            && (is_irregular || self.took(self.paid_per_key().saturating_sub(3) * 5))
    }
}

fn check(first: &Row, second: &Row) {
    let trial = Trial::new(first.0, second.0);
    let context = format!("{:?}: {:?}\n{}", trial.options, trial.sent, trial.run.stderr);
    let conflicts = CONFLICTS.iter().filter(|(one, other)| trial.has(one) && trial.has(other));
    let conflicts: Vec<_> = conflicts.collect();
    if !conflicts.is_empty() {
        let names = |option: &str| {
            trial.run.stderr.contains(if option == "--" { "command" } else { option })
        };
        assert_eq!(trial.run.status.code(), Some(2), "{context}");
        assert!(conflicts.iter().any(|(one, other)| names(one) && names(other)), "{context}");
        return;
    }
    assert_eq!(trial.run.status.code(), Some(if trial.failed() { 123 } else { 0 }), "{context}");
    if trial.has("--dry-run") {
        let is_complete = trial.sent.len() == RECORDS.len() || trial.has("--for");
        assert!(is_complete && trial.sent.iter().all(|line| line.contains("sh job")), "{context}");
    } else {
        assert!(trial.is_whole() && first.1(&trial) && second.1(&trial), "{context}");
    }
}

#[test]
fn every_pair_of_options() {
    let pairs: Vec<_> = (0..OPTIONS.len())
        .flat_map(|second| (0..=second).map(move |first| (first, second)))
        .collect();
    std::thread::scope(|scope| {
        for start in 0..6 {
            let share = pairs.iter().skip(start).step_by(6);
            scope.spawn(|| {
                share.for_each(|&(first, second)| check(&OPTIONS[first], &OPTIONS[second]))
            });
        }
    });
}

#[test]
fn the_table_has_every_option() {
    let help = Sandbox::new().run("--help").exits(0);
    let headings =
        help.text().lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let options = headings
        .map(|line| line.split([' ', '[', ',']).rfind(|word| word.starts_with('-')).unwrap());
    let listed: BTreeSet<_> = OPTIONS
        .iter()
        .map(|row| name(row.0))
        .chain(["--help", "--version", "--generate"])
        .collect();
    assert_eq!(options.collect::<BTreeSet<_>>(), listed);
}
