//! A scratch directory in which to run dripfeed, directly or from a shell script.

pub mod http;
pub mod proxy;
pub mod redis;

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios;
use serde_json::Value;

pub const DRIPFEED: &str = env!("CARGO_BIN_EXE_dripfeed");
/// Anything that takes this long has hung.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sandbox(tempfile::TempDir);

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Finished {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Finished {
        assert_eq!(self.status.code(), Some(status), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Finished {
        assert!(self.stderr.contains(part), "no {part:?} in: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Finished {
        assert_eq!(self.text(), text, "{}", self.stderr);
        self
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Sandbox {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Adds a shell script that commands in the sandbox find before any program of that name.
    pub fn with_script(self, name: &str, body: &str) -> Sandbox {
        // If this process held the file open, a child forked by another test could inherit it, and
        // running the script would fail with "text file busy".
        let mut writer = self.command("sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#, name, body]);
        Process::start(&mut writer).finish().exits(0);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Makes `curl` reach only this loopback port, whatever URL or stray argument it is given.
    pub fn with_curl_to(self, port: u16) -> Sandbox {
        let curl = self.sh("command -v curl").exits(0).text().trim().to_owned();
        let body =
            format!(r#"exec '{curl}' -q --noproxy '*' --connect-to ::127.0.0.1:{port} "$@""#);
        self.with_script("curl", &body)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Empty if the file does not exist.
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_default()
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn last_stats(&self, name: &str) -> Value {
        serde_json::from_str(self.read(name).lines().last().unwrap()).unwrap()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let binaries = Path::new(DRIPFEED).parent().unwrap().display();
        let path =
            format!("{}:{binaries}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        command
            .current_dir(self.0.path())
            .env("PATH", path)
            .env("DRIPFEED_STORE", self.path("store"));
        command
            .env("no_proxy", "*")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn dripfeed(&self, arguments: &str) -> Command {
        let mut command = self.command(DRIPFEED);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::start(self.dripfeed(arguments).stdin(Stdio::piped()))
    }

    pub fn run(&self, arguments: &str) -> Finished {
        Process::start(&mut self.dripfeed(arguments)).finish()
    }

    pub fn sh(&self, script: &str) -> Finished {
        Process::start(self.command("sh").args(["-ec", script])).finish()
    }
}

/// A child that does not outlive its test.
pub struct Process {
    pub child: Child,
    started: Instant,
    leads_group: bool,
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        stop_ignoring_signals();
        Process { started: Instant::now(), child: command.spawn().unwrap(), leads_group: false }
    }

    /// For a shell: the programs that it starts do not outlive the test either.
    pub fn start_group(command: &mut Command) -> Process {
        let mut process = Process::start(command.process_group(0));
        process.leads_group = true;
        process
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    /// Waits without closing its stdin or reading its output.
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.try_wait().unwrap().unwrap()
    }

    /// Like `wait`, for a process that has promised to end within a few seconds.
    #[track_caller]
    pub fn wait_briefly(&mut self, context: &str) -> ExitStatus {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < Duration::from_secs(8), "still running: {context}");
            pause(10);
        }
        self.wait()
    }

    pub fn finish(mut self) -> Finished {
        let (stdout, stderr) =
            (collect(self.child.stdout.take()), collect(self.child.stderr.take()));
        let (status, elapsed) = (self.wait(), self.started.elapsed());
        let stderr = String::from_utf8_lossy(&stderr.join().unwrap()).into_owned();
        assert!(!stderr.contains("panicked"), "{stderr}");
        Finished { status, stdout: stdout.join().unwrap(), stderr, elapsed }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.leads_group {
            let _ = rustix::process::kill_process_group(self.pid(), Signal::KILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Under nohup or in the background, children would inherit ignored signals. Caught ones are reset.
fn stop_ignoring_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::TSTP] {
            signal_hook::flag::register_conditional_default(signal.as_raw(), Arc::new(true.into()))
                .unwrap();
        }
    });
}

/// Reads to the end in the background. A terminal ends with an error, so errors end it too.
pub fn collect(source: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<Vec<u8>> {
    std::thread::spawn(|| {
        let mut bytes = Vec::new();
        let _ = source.map(|mut source| source.read_to_end(&mut bytes));
        bytes
    })
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out until {what}");
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(20)),
        );
    }
}

/// Runs cases that mostly wait side by side, so that a test takes as long as its slowest.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| check(case));
        }
    });
}

/// Calls `check` with each case, several at a time, and fails with all that it finds.
pub fn check_all<Case: Send>(
    cases: impl Iterator<Item = Case> + Send,
    check: impl Fn(Case) -> Option<String> + Sync,
) {
    let (cases, faults) = (Mutex::new(cases), Mutex::new(Vec::new()));
    side_by_side(0..16, |_| {
        let next = || cases.lock().unwrap().next();
        for fault in std::iter::from_fn(next).filter_map(&check) {
            faults.lock().unwrap().push(fault);
        }
    });
    let faults = faults.into_inner().unwrap();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

pub fn pause(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

pub fn numbers(count: usize) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort();
    lines
}

/// A terminal that changes no bytes: the end to read, and the end to give to a process.
pub fn terminal(columns: u16) -> (File, OwnedFd) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave =
        rustix::fs::open(pty::ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    let mut modes = termios::tcgetattr(&slave).unwrap();
    modes.make_raw();
    termios::tcsetattr(&slave, termios::OptionalActions::Now, &modes).unwrap();
    termios::tcsetwinsize(
        &slave,
        termios::Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    )
    .unwrap();
    (master.into(), slave)
}

/// The state letter of a live process; `None` once it has ended.
pub fn state_of(pid: &str) -> Option<char> {
    let from_proc = fs::read_to_string(format!("/proc/{pid}/stat")).ok();
    let state = match Path::new("/proc/self/stat").exists() {
        true => from_proc?.rsplit_once(") ")?.1.to_owned(),
        false => String::from_utf8(
            Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout,
        )
        .unwrap(),
    };
    state.trim().chars().next().filter(|&state| state != 'Z')
}
