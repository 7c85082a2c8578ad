//! The least that a program can do to move the same data safely: bare loops, with no limiter, no
//! checks and no signals. The benchmark runs itself as each of them.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use crate::running::Unit;

pub const NAME: &str = "floor";

const READ_SIZE: usize = 512 << 10;

fn command(arguments: &str) -> String {
    format!("'{}' {NAME} {arguments}", std::env::current_exe().unwrap().display())
}

/// A command that moves stdin, a file or a pipe, to a pipe as fast as it can.
pub fn flat_out(unit: Unit) -> String {
    command(if matches!(unit, Unit::Lines) { "lines" } else { "bytes" })
}

/// A command that moves `rate` bytes a second, `piece` at a time.
pub fn paced(rate: f64, piece: usize) -> String {
    command(&format!("{piece} {}", piece as f64 / rate))
}

/// A command that passes each line of stdin through whichever of two `cat`s is idle.
pub fn two_cats() -> String {
    command("cats")
}

pub fn run(arguments: &[String]) {
    let [stdin, stdout] =
        [io::stdin().as_fd(), io::stdout().as_fd()].map(|fd| fd.try_clone_to_owned().unwrap());
    let (stdin, stdout) = (File::from(stdin), File::from(stdout));
    kernel::widen(&stdin);
    kernel::widen(&stdout);
    match arguments {
        [work] if work == "cats" => ask_cats(stdin, stdout),
        [unit] => give_all(stdin, stdout, if unit == "lines" { Unit::Lines } else { Unit::Bytes }),
        [piece, gap] => pace(stdin, stdout, piece.parse().unwrap(), gap.parse().unwrap()),
        _ => panic!("no such floor: {arguments:?}"),
    }
}

/// Reads into a huge page, gives that to the pipe, and takes a fresh one when it is full.
fn give_all(mut stdin: File, stdout: File, unit: Unit) {
    let page = kernel::huge_page();
    loop {
        let mut filled = 0;
        while filled < page.len() {
            let end = page.len().min(filled + READ_SIZE);
            let length @ 1.. = stdin.read(&mut page[filled..end]).unwrap() else { return };
            black_box(unit.count(&page[filled..filled + length]));
            kernel::give(&stdout, &page[filled..filled + length]);
            filled += length;
        }
        kernel::renew(page);
    }
}

fn ask_cats(stdin: File, mut stdout: File) {
    let start =
        |_| Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut cats = [0, 1].map(start);
    let (mut lines, mut line, mut answer) = (BufReader::new(stdin), Vec::new(), [0; 4096]);
    let mut ask = |cat: &mut Child| {
        line.clear();
        let has_line = lines.read_until(b'\n', &mut line).unwrap() > 0;
        cat.stdin.as_ref().unwrap().write_all(&line).unwrap();
        usize::from(has_line)
    };
    let mut busy: usize = cats.iter_mut().map(&mut ask).sum();
    while busy > 0 {
        let mut polled =
            cats.each_ref().map(|cat| PollFd::new(cat.stdout.as_ref().unwrap(), PollFlags::IN));
        rustix::event::poll(&mut polled, None).unwrap();
        let has_answered = polled.map(|cat| !cat.revents().is_empty());
        for (cat, _) in cats.iter_mut().zip(has_answered).filter(|(_, it)| *it) {
            let length = cat.stdout.as_mut().unwrap().read(&mut answer).unwrap();
            busy = busy + ask(cat) - 1;
            stdout.write_all(&answer[..length]).unwrap();
        }
    }
    cats.iter_mut().for_each(|cat| _ = cat.wait());
}

fn pace(mut stdin: File, mut stdout: File, piece: usize, gap_seconds: f64) {
    let (mut buffer, mut deadline) = (vec![0; piece], Instant::now());
    while stdin.read_exact(&mut buffer).and_then(|()| stdout.write_all(&buffer)).is_ok() {
        deadline += Duration::from_secs_f64(gap_seconds);
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "madvise and vmsplice have no safe wrappers")]
mod kernel {
    use std::fs::File;

    use rustix::mm::{self, Advice};
    use rustix::pipe::{self, IoSliceRaw, SpliceFlags};

    const HUGE_PAGE: usize = 2 << 20;

    /// Does nothing to a file.
    pub fn widen(pipe: &File) {
        let _ = pipe::fcntl_setpipe_size(pipe, 1 << 20);
    }

    pub fn huge_page() -> &'static mut [u8] {
        let memory = vec![0u8; 2 * HUGE_PAGE].leak();
        let start = memory.as_ptr().align_offset(HUGE_PAGE);
        let page = &mut memory[start..start + HUGE_PAGE];
        // SAFETY: this advice changes no contents.
        let _ = unsafe { mm::madvise(page.as_mut_ptr().cast(), HUGE_PAGE, Advice::LinuxHugepage) };
        page
    }

    /// Leaves the memory behind `page` to the pipe, and puts zeros in its place.
    pub fn renew(page: &mut [u8]) {
        // SAFETY: to the program, this is a write to bytes that it has borrowed mutably.
        unsafe { mm::madvise(page.as_mut_ptr().cast(), page.len(), Advice::LinuxDontNeed) }
            .unwrap();
    }

    pub fn give(pipe: &File, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let pieces = [IoSliceRaw::from_slice(bytes)];
            // SAFETY: the pipe is open for writing, so the bytes are only read.
            bytes =
                &bytes[unsafe { pipe::vmsplice(pipe, &pieces, SpliceFlags::empty()) }.unwrap()..];
        }
    }
}

/// Lets `cargo check --all-targets` pass on other systems.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use std::fs::File;

    pub fn widen(_: &File) {}

    pub fn huge_page() -> &'static mut [u8] {
        panic!("the benchmark needs Linux")
    }

    pub fn renew(_: &mut [u8]) {}

    pub fn give(_: &File, _: &[u8]) {}
}
