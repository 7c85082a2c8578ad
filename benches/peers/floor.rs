//! The least that a program can do to move the same data: bare loops, with no limiter, no checks
//! and no signals. The benchmark runs itself as each of them.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::running::Unit;

pub const NAME: &str = "floor";

const PIPE_SIZE: usize = 1 << 20;
/// Lines are counted in pieces that stay in the cache.
const COUNTED_PIECE: usize = 256 << 10;
/// The end of a file is copied, which pushes the pages that it shares with the file out of the pipe.
const COPIED_TAIL: u64 = 8 << 20;
/// A smaller paced piece is cheaper to copy than to splice.
const SMALLEST_SPLICE: usize = 32 << 10;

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

pub fn run(arguments: &[String]) {
    let [stdin, stdout] =
        [io::stdin().as_fd(), io::stdout().as_fd()].map(|fd| fd.try_clone_to_owned().unwrap());
    let (stdin, stdout) = (File::from(stdin), File::from(stdout));
    kernel::widen(&stdin);
    kernel::widen(&stdout);
    match arguments {
        [unit] if stdin.metadata().unwrap().is_file() => from_file(stdin, stdout, unit == "lines"),
        [unit] if unit == "lines" => lines_from_pipe(stdin, stdout),
        [_] => while kernel::splice(&stdin, &stdout, PIPE_SIZE) > 0 {},
        [piece, gap] => pace(stdin, stdout, piece.parse().unwrap(), gap.parse().unwrap()),
        _ => panic!("no such floor: {arguments:?}"),
    }
}

fn from_file(mut stdin: File, mut stdout: File, counts_lines: bool) {
    let spliced = stdin.metadata().unwrap().len().saturating_sub(COPIED_TAIL);
    let mut buffer = vec![0; COUNTED_PIECE];
    for start in (0..spliced).step_by(PIPE_SIZE) {
        let length = PIPE_SIZE.min((spliced - start) as usize);
        if counts_lines {
            for offset in (0..length).step_by(COUNTED_PIECE) {
                let piece = &mut buffer[..COUNTED_PIECE.min(length - offset)];
                stdin.read_exact_at(piece, start + offset as u64).unwrap();
                black_box(Unit::Lines.count(piece));
            }
        }
        splice_all(&stdin, &stdout, length);
    }
    stdin.seek(SeekFrom::Start(spliced)).unwrap();
    while let length @ 1.. = stdin.read(&mut buffer).unwrap() {
        if counts_lines {
            black_box(Unit::Lines.count(&buffer[..length]));
        }
        stdout.write_all(&buffer[..length]).unwrap();
    }
}

fn lines_from_pipe(stdin: File, stdout: File) {
    let (mut copy, copy_writer) = io::pipe().unwrap();
    kernel::widen(&copy);
    let mut buffer = vec![0; COUNTED_PIECE];
    while let length @ 1.. = kernel::tee(&stdin, &copy_writer, COUNTED_PIECE) {
        copy.read_exact(&mut buffer[..length]).unwrap();
        black_box(Unit::Lines.count(&buffer[..length]));
        splice_all(&stdin, &stdout, length);
    }
}

fn pace(mut stdin: File, mut stdout: File, piece: usize, gap_seconds: f64) {
    let (mut buffer, mut deadline) = (vec![0; piece], Instant::now());
    loop {
        if piece >= SMALLEST_SPLICE {
            if !splice_all(&stdin, &stdout, piece) {
                return;
            }
        } else if stdin.read_exact(&mut buffer).and_then(|()| stdout.write_all(&buffer)).is_err() {
            return;
        }
        deadline += Duration::from_secs_f64(gap_seconds);
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
    }
}

/// False if the input ended first.
fn splice_all(from: &File, to: &File, mut length: usize) -> bool {
    while length > 0 {
        match kernel::splice(from, to, length) {
            0 => return false,
            moved => length -= moved,
        }
    }
    true
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::os::fd::AsFd;

    use rustix::pipe::{self, SpliceFlags};

    /// Does nothing to a file.
    pub fn widen(pipe: impl AsFd) {
        let _ = pipe::fcntl_setpipe_size(pipe, super::PIPE_SIZE);
    }

    pub fn splice(from: impl AsFd, to: impl AsFd, length: usize) -> usize {
        pipe::splice(from, None, to, None, length, SpliceFlags::empty()).unwrap()
    }

    pub fn tee(from: impl AsFd, to: impl AsFd, length: usize) -> usize {
        pipe::tee(from, to, length, SpliceFlags::empty()).unwrap()
    }
}

/// Lets `cargo check --all-targets` pass on other systems.
#[cfg(not(target_os = "linux"))]
mod kernel {
    pub use splice as tee;

    pub fn widen<Pipe>(_: Pipe) {}

    pub fn splice<From, To>(_: From, _: To, _: usize) -> usize {
        panic!("the benchmark needs Linux")
    }
}
