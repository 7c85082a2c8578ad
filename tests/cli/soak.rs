//! Random options, signals, stalls and closed descriptors. SOAK_SECONDS and SOAK_SEED set a long run.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdout, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;

use crate::support::redis::Redis;
use crate::support::*;

/// Every record is as long as this, so that any framing cuts the input at the same places.
const LINE: usize = 16;
/// Each record is a key, a dot and a stamp, which makes it a CSV row and a JSON value too. The stamp
/// is this many milliseconds plus the record's number.
const EPOCH: usize = 1_700_000_000_000;
const CSV_HEADER: &str = "key.stamp_in_ms\n";

struct Plan {
    arguments: String,
    /// What the file `limits` holds.
    limits: String,
    lines_per_second: f64,
    /// The most lines that can go at once.
    burst: f64,
    lines: usize,
}

impl Plan {
    fn has(&self, option: &str) -> bool {
        self.arguments.split([' ', '=']).any(|word| word == option)
    }
}

fn pick(random: &mut Rng, choices: &[&str]) -> String {
    random.choice(choices).unwrap().to_string()
}

/// A rate, with what is done about the excess. `amount` writes so many lines in the rate's unit.
fn limits(random: &mut Rng, rate: usize, bucket: &str, amount: impl Fn(usize) -> String) -> String {
    let overflows = ["", "", "--drop", "--queue Q", "--queue Q --drop", "--queue Q --drop=oldest"];
    let overflow = pick(random, &overflows).replace('Q', &amount(500));
    let slower = format!("--during 00:00-23:59={}/s", amount(rate / 2));
    let (key, total) = ("--key regex:^.", "--key regex:^. --total 90000/s");
    let expect = format!("--expect {}/s", amount(rate / 2));
    let (named, shared) = ("--key regex:^. --limits limits", format!("--shared {bucket}"));
    let cost = "--cost regex:^(.) --quota 900000tokens/300ms";
    let others = ["", "", "", "--report", &slower, &expect, "--pass 77$", "--while true"];
    let modes = [&others[..], &[key, total, named, cost, &shared, &shared]].concat();
    let burst = amount(random.choice([1, 20]).unwrap());
    format!("{}/s --burst {burst} {overflow} {}", amount(rate), pick(random, &modes))
}

/// Options and a command that print each record as it is, by whichever ways suit the framing.
fn jobs(random: &mut Rng, framing: &str, in_bytes: bool, has_keys: bool) -> String {
    let resume = "--retries 2 --resume journal --force";
    let one_at_a_time = if has_keys { "--jobs-per-key 1" } else { "" };
    let options = ["", "--keep-order", resume, "--results results", "--fail-if x", one_at_a_time];
    let mut ways = vec!["--stdin -- cat", "-j3 --stdin -- cat"];
    if !in_bytes {
        ways.push("-j2 --batch 3 --stdin -- cat");
        ways.extend(match framing {
            "--chunk 16" => &["-j3 -- printf %s {}"][..],
            "--csv" => &["-j3 -- echo {key.stamp_in_ms}"],
            "--jsonl" => &["-j3 -- echo {:json}"],
            _ => &["-j3 -- echo {:url}", r"-j2 --batch 3 -- printf %s\n {}"],
        });
    }
    if ["", "--lines", "--jsonl"].contains(&framing) {
        ways.extend(["--workers 1 -- cat", "--workers 3 -- cat", "--workers 2 -- head -n1"]);
    }
    format!("{} {}", pick(random, &options), pick(random, &ways))
}

/// `bucket` follows `--shared`.
fn plan(random: &mut Rng, bucket: &str) -> Plan {
    let (has_jobs, is_replay) = (random.u8(..4) == 0, random.u8(..6) == 0);
    let rate = match has_jobs {
        true => 300,
        // Only a flow this fast gives its pages to the pipe.
        false if random.u8(..12) == 0 => 5_000_000,
        false => random.choice([50, 2000, 100_000, 1_000_000]).unwrap(),
    };
    let in_bytes = !is_replay && random.u8(..3) == 0;
    let chunks = if is_replay { "" } else { "--chunk 16" };
    let framing = pick(random, &["", "", "", "--lines", chunks, "--csv", "--jsonl", "--multiline"]);
    let pacing = if is_replay {
        let options =
            pick(random, &["", "--max-gap 1s", "--queue 500 --drop", "--report", "--restamp"]);
        format!("{}x --time regex:(17[0-9]*) {options}", rate as f64 / 1000.0)
    } else if in_bytes {
        limits(random, rate, bucket, |lines| format!("{}B", lines * LINE))
    } else {
        limits(random, rate, bucket, |lines| lines.to_string())
    };
    let may_mark = pacing.contains("--drop") && !has_jobs && framing != "--chunk 16";
    let marks = if may_mark && random.bool() { "--mark=[dripfeed:{count}]" } else { "" };
    let quotas = ["--quota 40000/300ms", "--quota 10000000/day@UTC"];
    let others = ["", "", "", "--sleep spin", "--stats stats -p", "--for 0.1", "--quiet"];
    let extra = pick(random, &[&others[..], &quotas[usize::from(rate > 1_000_000)..]].concat());
    let sink = match has_jobs {
        true => jobs(random, &framing, in_bytes, pacing.contains("--key")),
        false => pick(random, &["", "", "--backlog off", "--backlog 5000"]),
    };
    let keys = if pacing.contains("--key") { 4.0 } else { 1.0 };
    let lines_per_charge = if sink.contains("--batch") { 3.0 } else { 1.0 };
    Plan {
        arguments: format!("{pacing} {framing} {marks} {extra} --dropped dropped {sink}"),
        limits: format!(
            "1 {}/s\n",
            if in_bytes { format!("{}B", rate * LINE / 2) } else { (rate / 2).to_string() }
        ),
        lines_per_second: keys * lines_per_charge * rate as f64,
        burst: keys * lines_per_charge * 21.0,
        lines: random.usize(..=rate / 4),
    }
}

/// Whether a line of output is a record, or a piece of one, and not a mark or a header.
fn is_data(line: &&str) -> bool {
    !line.starts_with("[dripfeed") && *line != CSV_HEADER
}

fn data_in(text: &str) -> String {
    text.split_inclusive('\n').filter(is_data).collect()
}

/// Reads with random stalls until the end, or until it has `limit` bytes. Also says whether it was
/// ever sent more than the rate allows.
fn read_output(
    mut stdout: ChildStdout,
    plan: &Plan,
    start: Instant,
    limit: usize,
    mut random: Rng,
) -> (String, bool) {
    let (mut output, mut piece) = (String::new(), vec![0; random.usize(4096..300_000)]);
    let (mut lines, mut counted_to, mut flooded) = (0, 0, false);
    while let Ok(length @ 1..) = stdout.read(&mut piece) {
        output += str::from_utf8(&piece[..length]).unwrap();
        let whole = output.rfind('\n').map_or(0, |end| end + 1);
        lines += output[counted_to..whole].split_inclusive('\n').filter(is_data).count();
        counted_to = whole;
        flooded |=
            lines as f64 > plan.lines_per_second * start.elapsed().as_secs_f64() + plan.burst;
        if output.len() >= limit {
            break;
        } else if random.u8(..60) == 0 {
            pause(random.u64(..300));
        }
    }
    (output, flooded)
}

/// Does something to the run, or nothing. Gives the signal that it may then die by.
fn disturb(
    sandbox: &Sandbox,
    process: &mut Process,
    random: &mut Rng,
    context: &str,
) -> Option<Signal> {
    let signals =
        [Signal::STOP, Signal::TSTP, Signal::TERM, Signal::HUP, Signal::INT, Signal::USR1];
    let choice = random.usize(..signals.len() + 3);
    pause(random.u64(..150));
    if choice == signals.len() {
        // These fail if the run has ended, or has not yet begun to listen.
        let pid = process.child.id();
        let was_paused = sandbox.run(&format!("set --pid {pid} --pause")).status.success();
        sandbox.run(&format!("status --pid {pid}"));
        let cleared = sandbox.run(&format!("set --pid {pid} --clear"));
        if was_paused && !cleared.status.success() {
            process.wait_briefly(&format!("{context}: {}", cleared.stderr));
        }
    }
    let signal = *signals.get(choice)?;
    process.signal(signal);
    // A stop that is handled comes a moment later, so one CONT could be too early.
    eventually(context, || {
        pause(random.u64(..60));
        process.signal(Signal::CONT);
        process.child.try_wait().unwrap().is_some()
    });
    Some(signal)
}

fn round(seed: u64, store: &str) {
    let mut random = Rng::with_seed(seed);
    let plan = plan(&mut random, &format!("bucket{seed} --store {store}"));
    let context = format!("seed {seed}: {}", plan.arguments);
    let records: String =
        (0..plan.lines).map(|line| format!("{}.{}\n", random.u8(1..=4), EPOCH + line)).collect();
    let input = if plan.has("--csv") { CSV_HEADER.to_owned() + &records } else { records.clone() };
    let sandbox = Sandbox::new().with("in", &input).with("limits", &plan.limits);
    // Whatever dripfeed does not read stays in the file or the pipe, where it can be counted.
    let mut file = File::open(sandbox.path("in")).unwrap();
    let (pipe, mut producer) = std::io::pipe().unwrap();
    let (is_piped, piece, sent) =
        (random.bool(), random.usize(1..=input.len() / 2 + 9).max(input.len() / 50), input.clone());
    let stdin: Stdio =
        if is_piped { pipe.try_clone().unwrap().into() } else { file.try_clone().unwrap().into() };
    std::thread::spawn(move || {
        sent.as_bytes().chunks(piece).try_for_each(|piece| producer.write_all(piece))
    });
    let start = Instant::now();
    let mut command = sandbox.command(DRIPFEED);
    let mut process = Process::start(command.args(plan.arguments.split_whitespace()).stdin(stdin));
    drop(command);
    if random.u8(..6) == 0 {
        process.child.stderr = None;
    }
    let closes_at = (random.u8(..6) == 0).then(|| random.usize(..=input.len()));
    let (stdout, stalls) = (process.child.stdout.take().unwrap(), random.fork());
    let (signal, run, (output, flooded)) = std::thread::scope(|scope| {
        let limit = closes_at.unwrap_or(usize::MAX);
        let (plan, mut process) = (&plan, process);
        let reader = scope.spawn(move || read_output(stdout, plan, start, limit, stalls));
        let signal = disturb(&sandbox, &mut process, &mut random, &context);
        eventually(&context, || process.child.try_wait().unwrap().is_some());
        (signal, process.finish(), reader.join().unwrap())
    });
    let is_complete = run.status.success() || plan.has("--expect") && run.status.code() == Some(3);
    let lost_its_reader = (closes_at.is_some() && plan.has("--")).then_some(Signal::PIPE);
    let is_expected = |signal: Signal| run.status.signal() == Some(signal.as_raw());
    assert!(
        is_complete || signal.into_iter().chain(lost_its_reader).any(is_expected),
        "{context}: {}: {}",
        run.status,
        run.stderr
    );
    assert!(!flooded || plan.has("--pass"), "{context}: flood");
    if closes_at.is_none() {
        let unread = match is_piped {
            true => String::from_utf8(collect(Some(pipe)).join().unwrap()).unwrap(),
            false => input[file.stream_position().unwrap() as usize..].to_owned(),
        };
        let outcome = Outcome { output, dropped: data_in(&sandbox.read("dropped")), unread };
        let ended_early = !is_complete || plan.has("--for");
        if let Some(fault) = outcome.fault(&plan, &records, ended_early) {
            panic!("{context}: {fault}: {}: {}", run.status, run.stderr);
        }
    }
}

/// Where the input went.
struct Outcome {
    output: String,
    dropped: String,
    unread: String,
}

impl Outcome {
    fn fault(&self, plan: &Plan, records: &str, ended_early: bool) -> Option<&'static str> {
        if !ended_early
            && !(self.unread.is_empty() && (self.dropped.is_empty() || plan.has("--drop")))
        {
            return Some("lost unasked");
        }
        // New stamps leave only the shape of a record to go by.
        let is_restamped = |letter: char| plan.has("--restamp") && letter.is_ascii_digit();
        let all = (data_in(&self.output) + &self.dropped).replace(is_restamped, "0");
        let records = &records.replace(is_restamped, "0");
        if !ended_early {
            let marks = self.output.lines().filter_map(|line| line.strip_prefix("[dripfeed:"));
            let count = |mark: &str| mark.trim_end_matches(']').parse::<usize>().unwrap();
            if plan.has("--mark") && marks.map(count).sum::<usize>() * LINE != self.dropped.len() {
                return Some("the marks do not add up to the drops");
            }
            return (all != *records && sorted(&all) != sorted(records)).then_some("unaccounted");
        }
        let read = &records[..records.len().saturating_sub(self.unread.len())];
        // The start of a record whose end was never read is only counted. In a stream it is data.
        let whole = &read[..read.len() - read.len() % LINE];
        let is_accounted = if plan.has("--") {
            // An interrupted job may have printed its record, and is saved as unfinished too.
            let seen: HashSet<&str> = all.lines().collect();
            whole.lines().all(|line| seen.contains(line))
        } else {
            // A record that a stalled reader had half taken is divided between the two.
            let weight = |text: &str| (text.len(), text.bytes().map(u64::from).sum::<u64>());
            [weight(whole), weight(read)].contains(&weight(&all))
        };
        (!is_accounted).then_some("unaccounted after an early end")
    }
}

#[test]
fn no_panic_hang_flood_or_unaccounted_record() {
    soak(&["store"]);
}

#[test]
#[ignore = "needs redis-server"]
fn the_same_with_half_of_the_buckets_in_redis() {
    soak(&["store", &Redis::start(&[]).url()]);
}

fn soak(stores: &[&str]) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (first, length, start) =
        (setting("SOAK_SEED", 0), Duration::from_secs(setting("SOAK_SECONDS", 0)), Instant::now());
    let rounds = AtomicUsize::new(0);
    side_by_side(0..4, |lane| {
        let seeds = (first + lane..).step_by(4);
        for seed in seeds.take_while(|&seed| seed < first + 40 || start.elapsed() < length) {
            round(seed, stores[seed as usize % stores.len()]);
            rounds.fetch_add(1, Ordering::Relaxed);
        }
    });
    println!("{} rounds", rounds.into_inner());
}
