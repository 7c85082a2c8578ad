//! The environment variables that change a run of the benchmark.

use std::path::PathBuf;
use std::sync::LazyLock;

/// The binary that is measured.
pub static DRIPFEED: LazyLock<PathBuf> =
    LazyLock::new(|| program_in("BENCH_DRIPFEED").unwrap_or(env!("CARGO_BIN_EXE_dripfeed").into()));

/// Another dripfeed to measure beside it.
pub static BASELINE: LazyLock<Option<PathBuf>> = LazyLock::new(|| program_in("BENCH_BASELINE"));

static SCALE: LazyLock<f64> = LazyLock::new(|| {
    std::env::var("BENCH_SCALE").map_or(1.0, |text| text.parse().expect("BENCH_SCALE is a number"))
});

fn program_in(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable)?;
    Some(std::fs::canonicalize(path).unwrap_or_else(|error| panic!("{variable}: {error}")))
}

/// Call this before leaving the directory that relative paths start from.
pub fn resolve_paths() {
    LazyLock::force(&DRIPFEED);
    LazyLock::force(&BASELINE);
}

/// The size of an input.
pub fn scaled(count: usize) -> usize {
    (count as f64 * *SCALE).ceil() as usize
}

/// How often to repeat a measurement. A scale above 1 makes only the inputs larger.
pub fn rounds(count: usize) -> usize {
    scaled(count).min(count)
}

/// How long to watch a paced run.
pub fn duration(seconds: f64) -> f64 {
    (seconds * *SCALE).clamp(seconds.min(1.0), seconds)
}
