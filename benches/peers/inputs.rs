//! Seeded input files, made on first use.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

use crate::settings::scaled;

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

pub fn time_of_day(second: usize) -> String {
    format!("{:02}:{:02}:{:02}", second / 3600 % 24, second / 60 % 60, second % 60)
}

/// About 100 bytes, from one of 80,000 addresses. A thousand lines share each second.
pub fn access(number: usize, random: &mut Rng) -> String {
    let [_, a, b, c] = random.u32(..80_000).to_be_bytes();
    let (time, path, size) =
        (time_of_day(number / 1000), "p".repeat(random.usize(..56)), random.u32(..99_999));
    format!("10.{a}.{b}.{c} - - [01/Jan/2027:{time} +0000] \"GET /{path} HTTP/1.1\" 200 {size}")
}

/// About 540 MB.
pub fn large_log() -> &'static str {
    lines("large.log", scaled(5_400_000), access)
}

pub fn keyed_log() -> &'static str {
    lines("keyed.log", scaled(1_900_000), access)
}

pub fn ten_lines() -> &'static str {
    lines("ten.log", 10, access)
}

pub fn numbers(name: &'static str, count: usize) -> &'static str {
    lines(name, count, |number, _| number.to_string())
}

/// A header, and `count` rows of three fields with no blanks or quotes.
pub fn users(name: &'static str, count: usize) -> &'static str {
    lines(name, count + 1, |number, _| match number {
        0 => "id,name,email".into(),
        _ => format!("{number},user{number},user{number}@example.com"),
    })
}

pub fn megabytes_in(file: &str) -> f64 {
    std::fs::metadata(file).unwrap().len() as f64 / 1e6
}
