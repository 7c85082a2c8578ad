//! Random options, signals, stalls and closed descriptors. SOAK_SECONDS and SOAK_SEED set a long run.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;

use crate::support::*;

const LINE: usize = 16;

struct Plan {
    arguments: String,
    lines_per_second: f64,
    /// The most lines that can go at once.
    burst: f64,
    lines: usize,
    has_jobs: bool,
}

fn plan(random: &mut Rng) -> Plan {
    let has_jobs = random.u8(..4) == 0;
    let rate = if has_jobs { 300 } else { random.choice([50, 2000, 100_000, 3_000_000]).unwrap() };
    let in_bytes = random.u8(..3) == 0;
    let amount =
        |lines: usize| if in_bytes { format!("{}B", lines * LINE) } else { lines.to_string() };
    let mut pick = |choices: &[&str]| random.choice(choices).unwrap().to_string();
    let (queue, burst) = (amount(500), format!("--burst {}", amount(20)));
    let overflow =
        pick(&["", "", "--drop", "--queue Q", "--queue Q --drop", "--queue Q --drop=oldest"]);
    let sharing = pick(&[
        "",
        "",
        "--key field:1",
        "--key field:1 --total 90000/s",
        "--shared name",
        "--report",
    ]);
    let options = [
        format!("{}/s {} {sharing} --dropped dropped", amount(rate), overflow.replace('Q', &queue)),
        pick(&["", "", "--lines", "--chunk 16"]),
        pick(&[&burst, "--burst 1"]),
        pick(&[
            "",
            "",
            "",
            "--quota 40000/300ms",
            "--sleep spin",
            "--stats stats -p",
            "--for 0.1",
            "--quiet",
        ]),
        match has_jobs {
            true => {
                pick(&["", "-j3", "-j3 --keep-order", "--retries 2 --resume journal"])
                    + " --stdin -- cat"
            }
            false => pick(&["", "", "--backlog off", "--backlog 5000"]),
        },
    ];
    let keys = if sharing.contains("key") { 4.0 } else { 1.0 };
    let lines = random.usize(..=rate / 4).min(300_000);
    Plan {
        arguments: options.join(" "),
        lines_per_second: keys * rate as f64,
        burst: keys * 21.0,
        lines,
        has_jobs,
    }
}

fn round(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let plan = plan(&mut random);
    let context = format!("seed {seed}: {}", plan.arguments);
    let input: String =
        (0..plan.lines).map(|line| format!("{} {line:013}\n", random.char('a'..='d'))).collect();
    let sandbox = Sandbox::new().with("in", &input);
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
    let mut process = Process::start(sandbox.dripfeed(&plan.arguments).stdin(stdin));

    let mut stdout = process.child.stdout.take();
    if random.u8(..6) == 0 {
        process.child.stderr = None;
    }
    let (mut stalls, closes_at) =
        (random.fork(), (random.u8(..6) == 0).then(|| random.usize(..=input.len())));
    let (rate, burst) = (plan.lines_per_second, plan.burst);
    let reader = std::thread::spawn(move || {
        let (mut output, mut piece, mut flooded) =
            (Vec::new(), vec![0; stalls.usize(4096..300_000)], false);
        while let Some(Ok(length @ 1..)) = stdout.as_mut().map(|stdout| stdout.read(&mut piece)) {
            output.extend(&piece[..length]);
            flooded |= (output.len() / LINE) as f64 > rate * start.elapsed().as_secs_f64() + burst;
            if closes_at.is_some_and(|limit| output.len() >= limit) {
                stdout = None;
            } else if stalls.u8(..60) == 0 {
                pause(stalls.u64(..300));
            }
        }
        (String::from_utf8(output).unwrap(), flooded)
    });
    let signal = random
        .choice([
            None,
            None,
            Some(Signal::STOP),
            Some(Signal::TSTP),
            Some(Signal::TERM),
            Some(Signal::HUP),
        ])
        .unwrap();
    if let Some(signal) = signal {
        pause(random.u64(..150));
        process.signal(signal);
        // A stop that is handled comes a moment later, so one CONT could be too early.
        eventually(&context, || {
            pause(random.u64(..60));
            process.signal(Signal::CONT);
            process.child.try_wait().unwrap().is_some()
        });
    }
    let run = process.finish();
    let (output, flooded) = reader.join().unwrap();
    assert!(
        run.status.success() || run.status.signal() == signal.map(Signal::as_raw),
        "{context}: {}",
        run.stderr
    );
    assert!(!flooded, "{context}: flood");
    if closes_at.is_some() {
        return;
    }
    let unread = match is_piped {
        true => String::from_utf8(collect(Some(pipe)).join().unwrap()).unwrap(),
        false => input[file.stream_position().unwrap() as usize..].to_owned(),
    };
    let dropped = sandbox.read("dropped");
    let may_lose = plan.arguments.contains("--drop ")
        || plan.arguments.contains("=old")
        || plan.arguments.contains("--for");
    assert!(
        may_lose || !run.status.success() || dropped.len() + unread.len() == 0,
        "{context}: lost unasked"
    );
    let all = output + &dropped + &unread;
    if plan.has_jobs && !run.status.success() {
        // An interrupted job may have printed its record, and is saved as unfinished too.
        assert!(input.lines().all(|line| all.contains(line)), "{context}: unaccounted");
    } else if run.status.success() {
        assert!(sorted(&all) == sorted(&input), "{context}: unaccounted");
    } else {
        // A record that a stalled reader had half taken is divided between the two.
        let weight = |text: &str| (text.len(), text.bytes().map(u64::from).sum::<u64>());
        assert_eq!(weight(&all), weight(&input), "{context}: unaccounted");
    }
}

#[test]
fn no_panic_hang_flood_or_unaccounted_record() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (first, length, start) =
        (setting("SOAK_SEED", 0), Duration::from_secs(setting("SOAK_SECONDS", 0)), Instant::now());
    let rounds: usize = std::thread::scope(|scope| {
        let worker = |lane: u64| {
            let seeds = (first + lane..)
                .step_by(4)
                .take_while(|&seed| seed < first + 40 || start.elapsed() < length);
            scope.spawn(move || seeds.map(round).count())
        };
        [0, 1, 2, 3].map(worker).into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("{rounds} rounds");
}
