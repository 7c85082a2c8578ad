//! Runs a command, and watches it from the reading end of its output.
//!
//! A command is a line that is split as a shell would split it. It may start with `PRODUCER |`, and
//! end in `< FILE`, then `> file` or `> socket`. The words `dripfeed` and `baseline` stand for the
//! two binaries that are measured.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use crate::settings::{BASELINE, DRIPFEED, scaled};

const OUTPUT_FILE: &str = "output";
const ERROR_FILE: &str = "errors";

/// When each live command started, by its process id.
static STARTED: Mutex<BTreeMap<u32, Instant>> = Mutex::new(BTreeMap::new());

/// One read of a command's output.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// Seconds since the watch began.
    pub at: f64,
    pub units: f64,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Lines,
    Bytes,
}

impl Unit {
    pub fn count(self, bytes: &[u8]) -> usize {
        match self {
            Unit::Lines => memchr::memchr_iter(b'\n', bytes).count(),
            Unit::Bytes => bytes.len(),
        }
    }
}

pub struct Running {
    pub child: Child,
    /// None if the command writes to a file.
    pub output: Option<File>,
    producer: Option<Child>,
}

impl Running {
    pub fn start(line: &str) -> Running {
        Running::with_stdin(line, Stdio::null())
    }

    pub fn with_stdin(line: &str, mut stdin: Stdio) -> Running {
        let (producer, line) =
            line.split_once(" | ").map_or((None, line), |(first, rest)| (Some(first), rest));
        let (line, destination) = line.split_once(" > ").unwrap_or((line, "pipe"));
        let (line, file) =
            line.split_once(" < ").map_or((line, None), |(line, file)| (line, Some(file)));
        let mut producer = producer.map(|producer| command(producer).spawn().unwrap());
        if let Some(producer) = &mut producer {
            stdin = producer.stdout.take().unwrap().into();
        }
        let stdin = file.map_or(stdin, |file| File::open(file).unwrap().into());
        let (output, stdout) = open(destination);
        let child = command(line).stdin(stdin).stdout(stdout).spawn().unwrap();
        STARTED.lock().unwrap().insert(child.id(), Instant::now());
        Running { child, output: output.map(File::from), producer }
    }

    /// Of the threads that are alive, or of the main one once the process has ended.
    pub fn cpu_seconds(&self) -> f64 {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        let times = tasks.filter_map(|task| fs::read_to_string(task.path().join("schedstat")).ok());
        times.map(|times| times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
    }

    /// Without the pages of the program and its libraries, which all its processes share.
    pub fn private_megabytes(&self) -> f64 {
        status_megabytes(self.child.id(), "RssAnon:")
    }

    /// Zero once it has ended.
    pub fn peak_megabytes(&self) -> f64 {
        peak_megabytes(self.child.id())
    }

    /// Calls `each` with every read of up to 1 MiB, until the output ends or `seconds` are up.
    pub fn read(&mut self, seconds: f64, mut each: impl FnMut(&[u8])) {
        let Some(output) = &mut self.output else { return };
        let (mut buffer, start) = (vec![0; 1 << 20], Instant::now());
        loop {
            let left = seconds - start.elapsed().as_secs_f64();
            if left <= 0.0 {
                break;
            }
            let nap = Timespec::try_from(Duration::from_secs_f64(left.min(60.0))).unwrap();
            let mut ready = [PollFd::new(output, PollFlags::IN)];
            if seconds.is_finite() && rustix::event::poll(&mut ready, Some(&nap)) == Ok(0) {
                continue;
            }
            match output.read(&mut buffer).unwrap() {
                0 => break,
                length => each(&buffer[..length]),
            }
        }
    }

    /// Reads to the end, and gives the size of what was left of the output.
    pub fn finish(&mut self) -> u64 {
        let mut size = 0;
        self.read(f64::INFINITY, |bytes| size += bytes.len() as u64);
        // Under --report, dripfeed waits for its reader to leave.
        let had_output = self.output.take().is_some();
        let status = self.child.wait().unwrap();
        assert!(matches!(status.code(), Some(0 | 123)), "{status}: {}", last_error());
        if had_output { size } else { fs::metadata(OUTPUT_FILE).unwrap().len() }
    }

    pub fn assert_has_not_failed(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            assert!(status.success(), "{status}: {}", last_error());
        }
    }

    /// Every read of the next `seconds` that completed a unit. There must be at least one.
    pub fn trace(&mut self, seconds: f64, unit: Unit) -> Vec<Arrival> {
        let (start, mut arrivals) = (Instant::now(), Vec::with_capacity(1 << 18));
        self.read(seconds, |bytes| {
            let (at, units) = (start.elapsed().as_secs_f64(), unit.count(bytes) as f64);
            if units > 0.0 {
                arrivals.push(Arrival { at, units });
            }
        });
        assert!(!arrivals.is_empty(), "no output: {}", last_error());
        arrivals
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        STARTED.lock().unwrap().remove(&self.child.id());
        for child in std::iter::once(&mut self.child).chain(&mut self.producer) {
            let _ = child.kill();
            let _ = child.wait();
        }
        if self.output.is_none() {
            let _ = fs::remove_file(OUTPUT_FILE);
        }
    }
}

/// The end to read, if there is one, and the end to write.
fn open(destination: &str) -> (Option<OwnedFd>, OwnedFd) {
    match destination {
        "pipe" => {
            let (reader, writer) = std::io::pipe().unwrap();
            (Some(reader.into()), writer.into())
        }
        "socket" => {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let writer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            (Some(listener.accept().unwrap().0.into()), writer.into())
        }
        "file" => (None, File::create(OUTPUT_FILE).unwrap().into()),
        other => panic!("output cannot go to {other}"),
    }
}

pub fn command(line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = match words[0].as_str() {
        "dripfeed" => Command::new(&*DRIPFEED),
        "baseline" => Command::new(BASELINE.as_ref().unwrap()),
        program => Command::new(program),
    };
    // Cargo's library path would slow the start of every program.
    command.args(&words[1..]).env_remove("LD_LIBRARY_PATH").env("DRIPFEED_STORE", "store");
    let errors = File::options().create(true).append(true).open(ERROR_FILE).unwrap();
    command.stdout(Stdio::piped()).stderr(errors);
    command
}

/// A curl that can reach only the server at this URL, up to the argument that names a page.
pub fn curl_to(server: &str) -> String {
    format!("curl --noproxy '*' --connect-to ::{} -fs", server.trim_start_matches("http://"))
}

/// The last thing that any command complained of.
fn last_error() -> String {
    let errors = String::from_utf8_lossy(&fs::read(ERROR_FILE).unwrap_or_default()).into_owned();
    let mut complaints =
        errors.lines().filter(|line| line.contains(": ") && !line.starts_with(' '));
    complaints.next_back().unwrap_or_default().into()
}

/// Kills a command that hangs, so that its row fails and the run goes on.
pub fn start_watchdog() {
    let limit = Duration::from_secs(scaled(40).max(40) as u64);
    std::thread::spawn(move || {
        loop {
            pause(2.0);
            for (&id, started) in STARTED.lock().unwrap().iter() {
                if started.elapsed() > limit {
                    let pid = Pid::from_raw(id as i32).unwrap();
                    let _ = rustix::process::kill_process(pid, Signal::KILL);
                }
            }
        }
    });
}

fn peak_megabytes(pid: u32) -> f64 {
    status_megabytes(pid, "VmHWM:")
}

fn status_megabytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = status.split(field).nth(1).and_then(|rest| rest.split_whitespace().next());
    kibibytes.map_or(0.0, |text| text.parse::<f64>().unwrap() * 1024.0 / 1e6)
}

/// The time of a whole run.
pub fn seconds(line: &str) -> f64 {
    let start = Instant::now();
    Running::start(line).finish();
    start.elapsed().as_secs_f64()
}

/// The peak memory of a whole run.
pub fn megabytes(line: &str) -> f64 {
    let mut running = Running::start(line);
    let pid = running.child.id();
    std::thread::scope(|scope| {
        let finishing = scope.spawn(|| running.finish());
        let mut peak: f64 = 0.0;
        while !finishing.is_finished() {
            peak = peak.max(peak_megabytes(pid));
            pause(0.002);
        }
        join(finishing);
        peak
    })
}

/// Measures cases that are mostly idle at the same time.
pub fn side_by_side<Case: Send, Figure: Send>(
    cases: impl IntoIterator<Item = Case>,
    measure: impl Fn(Case) -> Figure + Sync,
) -> Vec<Figure> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = cases.into_iter().map(|case| scope.spawn(|| measure(case))).collect();
        threads.into_iter().map(join).collect()
    })
}

/// Passes on a thread's panic with its own message.
fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

pub fn last_stats(file: &str) -> serde_json::Value {
    serde_json::from_str(fs::read_to_string(file).unwrap().lines().last().unwrap()).unwrap()
}
