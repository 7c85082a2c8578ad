//! One run with some options, on six records, with a job that gives each option something to do.

use std::collections::BTreeSet;
use std::io::Read;
use std::time::Duration;

use crate::support::*;

/// Records are known by their numbers, which they carry as `#0` to `#5`. Their keys alternate.
pub const RECORDS: usize = 6;
/// Fails until its last attempt, when retries are being tested.
pub const FLAKY: usize = 0;
/// Always fails or hangs, when failures or timeouts are being tested.
pub const BROKEN: usize = 3;

pub const HEADER: &str = "key,time\n";

/// Logs each attempt, misbehaves as its variables say, and prints what it was given.
const JOB: &str = r##"input=
while IFS= read -r line || [ -n "$line" ]; do input="$input$line "; line=; done
ids=
for id in 0 1 2 3 4 5; do case "$*$input" in *"#$id"*) ids=$ids$id ;; esac; done
echo "$ids $# ${#1} ${#input}" >> attempts
case $ids in *0*)
  tries=0; [ ! -e tries ] || read tries < tries
  [ "$tries" -ge "${FAILURES:-0}" ] || {
    echo $((tries + 1)) > tries; echo discarded '#0'; eval "$FLAKY"; exit 7
  }
  while [ "${OVERLAP:-0}" -gt 0 ] && [ ! -e overtaken ]; do sleep 0.01; OVERLAP=$((OVERLAP - 1)); done
  [ ! -e overtaken ] || : > overlapped
  [ -z "$LINGER" ] || sleep "$LINGER"
esac
case $ids in *3*) eval "$BROKEN" ;; esac
echo "${input:-$*}"
case $ids in *0*) ;; *) : > overtaken ;; esac"##;

/// Runs the job for each line, and exits if that fails.
const WORKER: &str = r#"while IFS= read -r line; do
  : > worked
  answer=$(sh job "$line" < /dev/null) || exit
  printf '%s\n' "$answer"
done"#;

/// One start of the job.
pub struct Attempt {
    pub records: Vec<usize>,
    pub arguments: usize,
    pub first_argument_length: usize,
    pub has_input: bool,
}

/// Options as they are typed, but `<2>` is two records' worth in the rate's unit, `--` asks for a
/// command, and `1x` for a replay.
#[derive(Debug)]
pub struct Options(Vec<&'static str>);

pub fn name(option: &str) -> &str {
    option.split([' ', '=']).next().unwrap()
}

impl Options {
    /// Each is an option, then any that it needs, with ` | ` between.
    pub fn of_pair(first: &'static str, second: &'static str) -> Options {
        // Where two name the same option, a row's own wins over one that is only needed.
        let (mut first, mut second) = (first.split(" | "), second.split(" | "));
        let mut options: Vec<&str> =
            first.next().into_iter().chain(second.next()).chain(second).chain(first).collect();
        let special = ["--drop=oldest", "--key field:1", "--spacing poisson"];
        options.sort_by_key(|option| !special.contains(option));
        let mut seen = BTreeSet::new();
        options.retain(|option| seen.insert(name(option)));
        Options(options)
    }

    pub fn has(&self, option: &str) -> bool {
        self.0.iter().any(|&given| given == option || name(given) == option)
    }

    pub fn has_any(&self, options: &[&str]) -> bool {
        options.iter().any(|option| self.has(option))
    }

    /// Without its terminator.
    pub fn record(&self, id: usize) -> String {
        let key = ["a", "b"][id % 2];
        let millis = id * if self.has("--max-gap") { 1000 } else { 20 };
        let hours = if self.has("--time-format") { "00h00m" } else { "00:00:" };
        let decoy = if self.has("--time") { " 00:00:00.000 then" } else { "" };
        let stamp = match self.has("1x") {
            true => format!("{decoy} {hours}{:02}.{:03}", millis / 1000, millis % 1000),
            false => String::new(),
        };
        match (self.has("--jsonl"), self.has("--multiline")) {
            (true, _) => format!(r##"{{"key":"{key}","id":"#{id}","time":"{stamp}"}}"##),
            (_, true) => format!("{key},#{id}{stamp}\n more"),
            _ => format!("{key},#{id}{stamp}"),
        }
    }

    pub fn terminated(&self, ids: impl IntoIterator<Item = usize>) -> String {
        let ends = [("--null", "\0"), ("--chunk", ";")];
        let end = ends.iter().find(|(option, _)| self.has(option)).map_or("\n", |(_, end)| end);
        let records: Vec<String> = (0..RECORDS).map(|id| self.record(id) + end).collect();
        ids.into_iter().map(|id| records[id].as_str()).collect()
    }

    fn arguments(&self, withheld: Option<&str>) -> String {
        let rate = match (self.has("1x"), self.has("--spacing batch")) {
            (true, _) if withheld == Some("1x") => "unlimited",
            (true, _) => "1x",
            (_, true) => "<3>/15ms",
            _ => "<1>/5ms",
        };
        let is_typed = |option: &&str| !["--", "1x"].contains(option) && Some(*option) != withheld;
        let typed: Vec<&str> = self.0.iter().copied().filter(is_typed).collect();
        let command = match (self.has("--"), self.has("-I"), self.has("--jsonl")) {
            (false, ..) => "",
            _ if self.has("--workers") => "-- sh worker",
            (_, true, _) => "-- sh job % end",
            (_, _, true) => "-- sh job {id}",
            _ => "-- sh job",
        };
        self.with_amounts(format!("{rate} in {} {command}", typed.join(" ")))
    }

    /// A limits file that gives every key a sixth of the command line's rate.
    fn limits(&self) -> String {
        let rate = if self.has("--spacing batch") { "<3>/90ms" } else { "<1>/30ms" };
        self.with_amounts(format!("* {rate}\n"))
    }

    fn with_amounts(&self, mut text: String) -> String {
        let size = self.terminated([0]).len();
        for count in [1, 2, 3, 600] {
            let amount =
                if self.has("--lines") { format!("{}B", count * size) } else { count.to_string() };
            text = text.replace(&format!("<{count}>"), &amount);
        }
        text.replace("SIZE", &size.to_string())
    }

    /// Whether the first job waits for another to finish. It cannot if no other may run.
    pub fn overlaps(&self) -> bool {
        self.has("--jobs") && !self.has_any(&["--drop", "--for"])
    }

    fn variables(&self, withheld: Option<&str>) -> Vec<(&'static str, &'static str)> {
        let too_many = r#"echo 'HTTP/1.1 429 Too Many Requests' > "$DRIPFEED_REPLY""#;
        let variables = [
            (self.has("--retries 1"), ("FAILURES", "1")),
            (self.has("--retries 4"), ("FAILURES", "4")),
            (self.has("--adaptive"), ("FLAKY", too_many)),
            (self.has_any(&["--failed", "--max-failures", "--retry-on"]), ("BROKEN", "exit 9")),
            (self.has("--fail-if"), ("BROKEN", "echo refused; exit 0")),
            (self.has("--timeout"), ("BROKEN", "sleep 3")),
            (self.has("--jobs-per-key"), ("LINGER", "0.1")),
            (self.overlaps(), ("OVERLAP", if withheld.is_some() { "20" } else { "2000" })),
        ];
        variables.into_iter().filter(|(applies, _)| *applies).map(|(_, pair)| pair).collect()
    }
}

/// The numbers of the records in `text`, in order.
pub fn ids_in(text: &str) -> Vec<usize> {
    let id = |after: &str| Some(after.chars().next()?.to_digit(10)? as usize);
    text.split('#').skip(1).filter_map(id).collect()
}

pub struct Trial {
    pub options: Options,
    pub arguments: String,
    pub sandbox: Sandbox,
    pub run: Finished,
    /// What the first read of stdout got.
    pub first_read: String,
    /// The records in the output.
    pub sent: Vec<usize>,
    pub attempts: Vec<Attempt>,
}

impl Trial {
    /// `withheld` is left off the command line, though the input and the job are made for it.
    pub fn run(options: Options, withheld: Option<&str>) -> Trial {
        let header = if options.has("--csv") { HEADER } else { "" };
        let input = header.to_owned() + &options.terminated(0..RECORDS);
        let sandbox = Sandbox::new()
            .with("in", input)
            .with("job", JOB)
            .with("worker", WORKER)
            .with("limits", options.limits());
        if options.has("--force") {
            sandbox.sh("echo other | dripfeed 1/s --resume journal -- true").exits(0);
        }
        let arguments = options.arguments(withheld);
        let mut dripfeed = sandbox.dripfeed(&arguments);
        let mut process = Process::start(dripfeed.envs(options.variables(withheld)));
        if options.has("--backlog") {
            pause(60);
        }
        let first_read = first_read(&mut process);
        let mut run = process.finish();
        run.stdout.splice(..0, first_read.bytes());
        let attempts = sandbox.read("attempts").lines().map(parse_attempt).collect();
        Trial { sent: ids_in(run.text()), options, arguments, sandbox, run, first_read, attempts }
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.has(option)
    }

    pub fn has_any(&self, options: &[&str]) -> bool {
        self.options.has_any(options)
    }

    pub fn says(&self, part: &str) -> bool {
        self.run.stderr.contains(part)
    }

    pub fn took(&self, millis: usize) -> bool {
        self.run.elapsed >= Duration::from_millis(millis as u64)
    }

    pub fn attempts_of(&self, id: usize) -> usize {
        self.attempts.iter().filter(|attempt| attempt.records.contains(&id)).count()
    }

    /// The records whose job ran and printed nothing.
    pub fn failed(&self) -> Vec<usize> {
        (0..RECORDS).filter(|id| self.attempts_of(*id) > 0 && !self.sent.contains(id)).collect()
    }

    /// The records that were neither sent nor run.
    pub fn missing(&self) -> Vec<usize> {
        (0..RECORDS).filter(|id| self.attempts_of(*id) == 0 && !self.sent.contains(id)).collect()
    }

    /// The records that were sent and charged for.
    pub fn paid(&self) -> impl Iterator<Item = usize> {
        self.sent.iter().copied().filter(|&id| !(self.has("--pass") && id == 4))
    }

    /// How many times the rate was charged, not counting retries.
    pub fn charges(&self) -> usize {
        let paid = self.paid().count();
        if self.has("--batch") { paid.div_ceil(2) } else { paid }
    }

    /// Whether the run was long enough for the busiest key's charges to be `millis` apart.
    pub fn is_spaced_by(&self, millis: usize) -> bool {
        let charges = self.charges().div_ceil(if self.has("--key") { 2 } else { 1 });
        let burst =
            if self.has("--spacing batch") { 3 } else { 1 + usize::from(self.has("--burst")) };
        self.took(charges.saturating_sub(burst) * millis)
    }

    /// Whether the last line of `--stats` counts what was sent.
    pub fn is_counted(&self) -> bool {
        let Some(stats) = self.sandbox.read("stats").lines().last().map(String::from) else {
            return false;
        };
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        let unit = if self.has("--lines") { self.options.terminated([0]).len() } else { 1 };
        let passed = stats["passed"].as_u64().unwrap() as usize / unit;
        let handled = self.sent.len() + self.failed().len();
        // Whether a retry counts again is no concern of this table.
        passed == handled || passed > handled && self.has_any(&["--retries", "--repeat"])
    }
}

fn first_read(process: &mut Process) -> String {
    let stdout = process.child.stdout.as_mut().unwrap();
    let mut ready = [rustix::event::PollFd::new(stdout, rustix::event::PollFlags::IN)];
    let patience = PATIENCE.try_into().unwrap();
    while rustix::event::poll(&mut ready, Some(&patience))
        .inspect(|&count| assert!(count > 0))
        .is_err()
    {}
    let mut buffer = [0; 4096];
    let length = stdout.read(&mut buffer).unwrap();
    String::from_utf8(buffer[..length].into()).unwrap()
}

fn parse_attempt(line: &str) -> Attempt {
    let words: Vec<&str> = line.split(' ').collect();
    Attempt {
        records: words[0].bytes().map(|digit| usize::from(digit - b'0')).collect(),
        arguments: words[1].parse().unwrap(),
        first_argument_length: words[2].parse().unwrap(),
        has_input: words[3] != "0",
    }
}
