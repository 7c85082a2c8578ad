//! The output is what a FILE held when it was read, whatever happens to it during the run or after.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::LazyLock;

use rustix::process::Signal;

use crate::support::*;

const MIB: usize = 1 << 20;

/// Bytes and lines, each flat out and paced.
const RATES: [&str; 5] = ["unlimited", "100GB/s", "200MB/s", "10000000000/s", "2000000/s"];

/// 24 MB of distinct lines: enough for a fast flow to start giving its pages to the pipe.
static LOG: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let padding = "x".repeat(90);
    (0..240_000).map(|line| format!("{line:08} {padding}\n")).collect::<String>().into()
});

/// A run over `LOG` whose output the test reads bit by bit.
struct Transfer {
    sandbox: Sandbox,
    process: Process,
    stdout: File,
    received: Vec<u8>,
}

impl Transfer {
    fn to_pipe(arguments: &str) -> Transfer {
        let (reader, writer) = std::io::pipe().unwrap();
        Transfer::start(arguments, reader.into(), writer.into())
    }

    fn to_socket(arguments: &str) -> Transfer {
        let (reader, writer) = UnixStream::pair().unwrap();
        Transfer::start(arguments, reader.into(), writer.into())
    }

    fn start(arguments: &str, reader: OwnedFd, writer: OwnedFd) -> Transfer {
        let sandbox = Sandbox::new().with("in", &*LOG);
        let process =
            Process::start(sandbox.dripfeed(&format!("{arguments} in --stats s")).stdout(writer));
        Transfer { sandbox, process, stdout: reader.into(), received: Vec::new() }
    }

    fn input(&self) -> File {
        File::options().write(true).open(self.sandbox.path("in")).unwrap()
    }

    fn receive(&mut self, bytes: usize) {
        (&self.stdout).take(bytes as u64).read_to_end(&mut self.received).unwrap();
    }

    fn in_pipe(&self) -> usize {
        rustix::io::ioctl_fionread(&self.stdout).unwrap() as usize
    }

    /// Reads as little as lets dripfeed end, so that as much as possible is still on its way.
    fn receive_until_it_ends(&mut self) {
        while self.process.child.try_wait().unwrap().is_none() {
            self.receive(32 * 1024);
            pause(2);
        }
    }

    /// All the output, once the run has ended well and has counted it correctly.
    fn finish(mut self) -> Vec<u8> {
        self.stdout.read_to_end(&mut self.received).unwrap();
        self.process.finish().exits(0);
        let stats = self.sandbox.last_stats("s");
        assert_eq!(stats["bytes"], self.received.len(), "{stats}");
        if stats["unit"] == "records" {
            let lines = self.received.split_inclusive(|&byte| byte == b'\n').count();
            assert_eq!(stats["passed"], lines, "{stats}");
        }
        self.received
    }
}

fn first_difference(one: &[u8], other: &[u8]) -> Option<usize> {
    one.iter().zip(other).position(|(one, other)| one != other)
}

#[test]
fn overwriting_a_large_file_just_after_the_run_does_not_reach_the_reader() {
    for start in [Transfer::to_pipe, Transfer::to_socket] {
        side_by_side(RATES, |rate| {
            let mut transfer = start(rate);
            transfer.receive(LOG.len() - 2 * MIB);
            transfer.receive_until_it_ends();
            transfer.input().write_all(&vec![0; LOG.len()]).unwrap();
            assert!(transfer.finish() == *LOG, "{rate}");
        });
    }
}

#[test]
fn overwriting_a_file_after_a_run_that_ended_early_does_not_reach_the_reader() {
    side_by_side(["100GB/s", "10MB/s", "100000/s"], |rate| {
        let mut transfer = Transfer::to_pipe(&format!("{rate} --for 0.3"));
        transfer.receive(1);
        pause(400);
        transfer.receive_until_it_ends();
        transfer.input().write_all(&vec![0; LOG.len()]).unwrap();
        assert!(LOG.starts_with(&transfer.finish()), "{rate}");
    });
}

#[test]
fn a_file_that_is_cut_short_ahead_of_the_run_ends_there() {
    side_by_side(RATES, |rate| {
        let (mut transfer, length) = (Transfer::to_pipe(rate), 10 * MIB + 17);
        transfer.receive(MIB);
        transfer.input().set_len(length as u64).unwrap();
        let output = transfer.finish();
        assert_eq!((output.len(), first_difference(&output, &LOG)), (length, None), "{rate}");
    });
}

#[test]
fn cutting_a_file_within_what_has_been_sent_changes_none_of_it() {
    side_by_side(RATES, |rate| {
        let mut transfer = Transfer::to_pipe(rate);
        transfer.receive(9_000_000);
        pause(100);
        transfer.input().set_len(9_010_001).unwrap();
        let output = transfer.finish();
        assert!(output.len() >= 9_010_001, "{rate}: {}", output.len());
        assert_eq!(first_difference(&output, &LOG), None, "{rate}");
    });
}

#[test]
fn rewriting_a_file_during_the_run_gives_old_bytes_and_then_new_ones() {
    side_by_side(RATES, |rate| {
        let mut transfer = Transfer::to_pipe(rate);
        transfer.receive(9_000_000);
        eventually("more is in the pipe", || transfer.in_pipe() > 0);
        let sent = transfer.received.len() + transfer.in_pipe();
        let rewritten = LOG.iter().map(|&byte| if byte == b'x' { b'y' } else { byte });
        let rewritten: Vec<u8> = rewritten.collect();
        transfer.process.signal(Signal::STOP);
        let pid = transfer.process.child.id().to_string();
        eventually("it is stopped", || state_of(&pid) == Some('T'));
        transfer.input().write_all(&rewritten).unwrap();
        transfer.process.signal(Signal::CONT);
        let output = transfer.finish();
        let change = first_difference(&output, &LOG).unwrap();
        assert!(change >= sent && output[change..] == rewritten[change..], "{rate}: {change}");
    });
}

#[test]
fn overwriting_a_file_after_the_run_was_killed_does_not_reach_the_reader() {
    side_by_side(RATES, |rate| {
        let mut transfer = Transfer::to_pipe(rate);
        transfer.receive(9_000_000);
        eventually("more is in the pipe", || transfer.in_pipe() > 0);
        transfer.process.signal(Signal::KILL);
        transfer.process.wait();
        transfer.input().write_all(&vec![0; LOG.len()]).unwrap();
        transfer.receive(LOG.len());
        assert_eq!(first_difference(&transfer.received, &LOG), None, "{rate}");
    });
}

/// Such a reader leaves dripfeed's pipe empty, while the pages that were in it are still in use.
#[test]
#[cfg(target_os = "linux")]
fn what_a_reader_splices_onward_stays_as_it_was_sent() {
    use rustix::pipe::{SpliceFlags, splice};
    for rate in ["unlimited", "10000000000/s"] {
        let (mut transfer, mut parked) = (Transfer::to_pipe(rate), Vec::new());
        let mut buffer = vec![0; MIB];
        let mut position = 0;
        while let length @ 1.. = transfer.stdout.read(&mut buffer).unwrap() {
            position += length;
            if position / MIB > parked.len() {
                let (pipe, end) = std::io::pipe().unwrap();
                let length = splice(&transfer.stdout, None, end, None, MIB, SpliceFlags::empty());
                parked.push((position..position + length.unwrap(), pipe));
                position += length.unwrap();
            }
        }
        transfer.process.wait();
        transfer.input().write_all(&vec![0; LOG.len()]).unwrap();
        assert_eq!(position, LOG.len());
        for (range, pipe) in parked {
            assert!(collect(Some(pipe)).join().unwrap() == LOG[range.clone()], "{rate}: {range:?}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no crate wraps leases")]
fn a_file_under_a_lease_is_read_once_its_holder_lets_go() {
    let sandbox = Sandbox::new().with("first", "a\n").with("leased", "b\n");
    let file = File::open(sandbox.path("leased")).unwrap();
    // SAFETY: each of these commands takes a number, and touches no memory.
    let fcntl = |command, number: i32| unsafe {
        libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), command, number)
    };
    eventually("the lease is granted", || fcntl(libc::F_SETLEASE, libc::F_WRLCK) == 0);
    // The holder would be asked to let go by a SIGIO, which would end the tests.
    assert_eq!(fcntl(libc::F_SETOWN, 0), 0);
    let process = sandbox.spawn("1000/s first leased");
    eventually("the file is asked for", || fcntl(libc::F_GETLEASE, 0) != libc::F_WRLCK);
    pause(50);
    assert_eq!(fcntl(libc::F_SETLEASE, libc::F_UNLCK), 0);
    process.finish().exits(0).prints("a\nb\n");
}

#[test]
fn a_file_that_is_emptied_during_the_run_gives_only_what_it_held() {
    side_by_side(RATES, |rate| {
        let mut transfer = Transfer::to_pipe(rate);
        transfer.receive(MIB);
        // By now dripfeed waits for the reader, with lines that it has counted but not sent.
        pause(100);
        transfer.input().set_len(0).unwrap();
        assert!(LOG.starts_with(&transfer.finish()), "{rate}");
    });
}

#[test]
fn what_is_appended_during_the_run_is_sent() {
    side_by_side(RATES, |rate| {
        let (mut transfer, more) = (Transfer::to_pipe(rate), numbers(1000) + "no newline");
        transfer.receive(MIB);
        transfer.input().write_all_at(more.as_bytes(), LOG.len() as u64).unwrap();
        assert!(transfer.finish() == [&LOG[..], more.as_bytes()].concat(), "{rate}");
    });
}

#[test]
fn a_large_stdin_is_read_from_where_it_stands_and_left_at_its_end() {
    let sandbox = Sandbox::new().with("in", &*LOG);
    side_by_side(RATES, |rate| {
        let mut stdin = File::open(sandbox.path("in")).unwrap();
        stdin.seek(SeekFrom::Start(12_345)).unwrap();
        let run = Process::start(sandbox.dripfeed(rate).stdin(stdin.try_clone().unwrap())).finish();
        assert!(run.exits(0).stdout == LOG[12_345..], "{rate}");
        assert_eq!(stdin.stream_position().unwrap(), LOG.len() as u64, "{rate}");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc and /sys")]
fn files_whose_stated_size_is_wrong_are_sent_whole() {
    // Files in /proc claim to be empty, and those in /sys to hold a page.
    let files = ["/proc/version", "/proc/filesystems", "/sys/devices/system/cpu/online"];
    let (sandbox, all) = (Sandbox::new(), files.map(|file| fs::read_to_string(file).unwrap()));
    for rate in RATES {
        sandbox.run(&format!("{rate} {}", files.join(" "))).exits(0).prints(&all.concat());
        sandbox.sh(&format!("dripfeed {rate} < {}", files[1])).exits(0).prints(&all[1]);
    }
}

/// Linux gives a user who has too much in pipes only tiny new ones, which slows all their programs.
#[test]
#[ignore = "needs Linux and GNU dd, and starts 300 processes"]
fn a_hundred_runs_leave_their_user_pipes_of_the_usual_size() {
    let sandbox = Sandbox::new();
    // Root has no allowance, and another user may not be able to reach the build directory.
    sandbox.sh(&format!("cp '{DRIPFEED}' .; chmod 755 dripfeed")).exits(0);
    fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    let shell = |script: &str| {
        let mut shell = sandbox.command("/bin/sh");
        if rustix::process::geteuid().is_root() {
            shell.uid(54_321).gid(54_321);
        }
        shell.args(["-c", script]);
        shell
    };
    let cases = [("1MB/s", 1000), ("100MB/s", 3 * MIB), ("unlimited -l", 3 * MIB)];
    for (case, (rate, bytes)) in cases.into_iter().enumerate() {
        let reader = format!("head -c {bytes} > /dev/null; echo >> ready{case}; exec sleep 100");
        let script =
            format!("for _ in $(seq 100); do yes | dripfeed {rate} | ({reader}) & done; wait");
        let _runs = Process::start_group(&mut shell(&script));
        eventually("all are running", || sandbox.read(&format!("ready{case}")).len() == 100);
        let size_of_a_pipe = "dd if=/dev/zero bs=64k count=1 oflag=nonblock | (sleep 1; wc -c)";
        let probe = format!("for _ in $(seq 40); do {size_of_a_pipe} & done; wait");
        let sizes = Process::start(&mut shell(&probe)).finish();
        assert_eq!(sizes.text(), "65536\n".repeat(40), "beside 100 at {rate}");
    }
}
