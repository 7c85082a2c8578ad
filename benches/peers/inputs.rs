//! Seeded input files, made on first use.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

pub fn lines(
    name: &'static str,
    count: usize,
    mut line: impl FnMut(usize, &mut Rng) -> String,
) -> &'static str {
    if !Path::new(name).exists() {
        let (mut file, mut random) =
            (BufWriter::new(File::create(name).unwrap()), Rng::with_seed(1));
        (0..count).for_each(|number| writeln!(file, "{}", line(number, &mut random)).unwrap());
        // Writing it back in the middle of a measurement would disturb that.
        file.into_inner().unwrap().sync_all().unwrap();
    }
    name
}

/// About 100 bytes, from one of `clients` addresses.
pub fn access(clients: u32, random: &mut Rng) -> String {
    let [_, a, b, c] = random.u32(..clients).to_be_bytes();
    let (second, path, size) =
        (random.u8(10..60), "p".repeat(random.usize(..56)), random.u32(..99_999));
    format!(
        "10.{a}.{b}.{c} - - [01/Jan/2027:00:00:{second} +0000] \"GET /{path} HTTP/1.1\" 200 {size}"
    )
}

/// 1 GB.
pub fn large_log() -> &'static str {
    lines("large.log", 10_000_000, |_, random| access(80_000, random))
}

pub fn keyed_log() -> &'static str {
    lines("keyed.log", 1_900_000, |_, random| access(80_000, random))
}

pub fn ten_lines() -> &'static str {
    lines("ten.log", 10, |_, random| access(10, random))
}

pub fn numbers(name: &'static str, count: usize) -> &'static str {
    lines(name, count, |number, _| number.to_string())
}
