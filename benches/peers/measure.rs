//! Runs a command, and watches it from the reading end of its pipe.

use std::fs::{self, File};
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

pub const DRIPFEED: &str = env!("CARGO_BIN_EXE_dripfeed");

/// `line` is split as a shell would split it. It may end in `< FILE`, or start with `PRODUCER |`.
pub struct Running {
    pub child: Child,
    producer: Option<Child>,
}

impl Running {
    pub fn start(line: &str) -> Running {
        Running::with_stdin(line, Stdio::null())
    }

    pub fn with_stdin(line: &str, mut stdin: Stdio) -> Running {
        let (producer, line) =
            line.split_once(" | ").map_or((None, line), |(first, rest)| (Some(first), rest));
        let (line, file) =
            line.split_once(" < ").map_or((line, None), |(line, file)| (line, Some(file)));
        let mut producer = producer.map(|producer| command(producer).spawn().unwrap());
        if let Some(producer) = &mut producer {
            stdin = producer.stdout.take().unwrap().into();
        }
        let stdin = file.map_or(stdin, |file| File::open(file).unwrap().into());
        Running { child: command(line).stdin(stdin).spawn().unwrap(), producer }
    }

    pub fn cpu_seconds(&self) -> f64 {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        let times = tasks.filter_map(|task| fs::read_to_string(task.path().join("schedstat")).ok());
        times.map(|times| times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
    }

    /// Zero once it has ended.
    pub fn peak_megabytes(&self) -> f64 {
        peak_megabytes(&self.child.id().to_string())
    }

    /// Calls `each` with every read of up to 1 MiB, until the output ends or `seconds` are up.
    pub fn read(&mut self, seconds: f64, mut each: impl FnMut(&[u8])) {
        let (stdout, start) = (self.child.stdout.as_mut().unwrap(), Instant::now());
        let mut buffer = vec![0; 1 << 20];
        while start.elapsed().as_secs_f64() < seconds {
            let nap = Timespec::try_from(Duration::from_millis(100)).unwrap();
            let mut ready = [PollFd::new(stdout, PollFlags::IN)];
            if seconds.is_finite() && rustix::event::poll(&mut ready, Some(&nap)) == Ok(0) {
                continue;
            }
            match stdout.read(&mut buffer).unwrap() {
                0 => break,
                length => each(&buffer[..length]),
            }
        }
    }

    pub fn finish(&mut self) {
        self.read(f64::INFINITY, |_| {});
        let status = self.child.wait().unwrap();
        assert!(matches!(status.code(), Some(0 | 123)), "a measured command ended with {status}");
    }

    /// When each read came, in seconds from now, and how many lines or bytes it had.
    pub fn trace(&mut self, seconds: f64, counts_lines: bool) -> Vec<(f64, f64)> {
        let (start, mut reads) = (Instant::now(), Vec::with_capacity(1 << 18));
        self.read(seconds, |bytes| {
            let at = start.elapsed().as_secs_f64();
            let units =
                if counts_lines { memchr::memchr_iter(b'\n', bytes).count() } else { bytes.len() };
            reads.extend((units > 0).then_some((at, units as f64)));
        });
        reads
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for child in std::iter::once(&mut self.child).chain(&mut self.producer) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn command(line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(if words[0] == "dripfeed" { DRIPFEED } else { &words[0] });
    // Cargo's library path would slow the start of every program.
    command
        .args(&words[1..])
        .env_remove("LD_LIBRARY_PATH")
        .env("DRIPFEED_STORE", "store")
        .env("no_proxy", "*");
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

pub fn peak_megabytes(pid: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    kibibytes.map_or(0.0, |text| text.parse::<f64>().unwrap() * 1024.0 / 1e6)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    quantile(&mut values, 0.5)
}

pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

pub fn seconds(line: &str) -> f64 {
    let start = Instant::now();
    Running::start(line).finish();
    start.elapsed().as_secs_f64()
}

/// The median seconds of each command. They take turns, so that noise falls on all alike.
pub fn race<const N: usize>(rounds: usize, lines: [&str; N]) -> [f64; N] {
    let times: Vec<[f64; N]> = (0..rounds).map(|_| lines.map(seconds)).collect();
    std::array::from_fn(|index| median(times.iter().map(|round| round[index]).collect()))
}

/// The peak memory of a whole run.
pub fn megabytes(line: &str) -> f64 {
    let mut running = Running::start(line);
    let pid = running.child.id().to_string();
    std::thread::scope(|scope| {
        let finishing = scope.spawn(|| running.finish());
        let mut peak: f64 = 0.0;
        while !finishing.is_finished() {
            peak = peak.max(peak_megabytes(&pid));
            pause(0.002);
        }
        peak
    })
}

/// Units per second, by least squares.
pub fn slope(reads: &[(f64, f64)]) -> f64 {
    let totals = reads.iter().scan(0.0, |total, &(at, units)| {
        *total += units;
        Some((at, *total))
    });
    let points: Vec<(f64, f64)> = totals.collect();
    let mean =
        |of: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (time, total) = (mean(&|point| point.0), mean(&|point| point.1));
    mean(&|point| (point.0 - time) * (point.1 - total)) / mean(&|point| (point.0 - time).powi(2))
}

pub fn percent_off(actual: f64, expected: f64) -> f64 {
    (actual / expected - 1.0).abs() * 100.0
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

pub fn last_stats(file: &str) -> serde_json::Value {
    serde_json::from_str(fs::read_to_string(file).unwrap().lines().last().unwrap()).unwrap()
}
