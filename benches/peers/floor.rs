//! The least that a program can do: read, write and sleep. The benchmark runs itself as one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

pub const NAME: &str = "floor";

/// A command that copies `piece` bytes every `gap_us` microseconds.
pub fn command(piece: usize, gap_us: u64) -> String {
    format!("'{}' {NAME} {piece} {gap_us}", std::env::current_exe().unwrap().display())
}

pub fn run(piece: usize, gap: Duration) {
    let [mut stdin, mut stdout] = [io::stdin().as_fd(), io::stdout().as_fd()].map(|fd| {
        // A file has no size to set.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(fd, 1 << 20);
        File::from(fd.try_clone_to_owned().unwrap())
    });
    let (mut buffer, mut deadline) = (vec![0; piece], Instant::now());
    while let length @ 1.. = stdin.read(&mut buffer).unwrap() {
        stdout.write_all(&buffer[..length]).unwrap();
        deadline += gap;
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
    }
}
