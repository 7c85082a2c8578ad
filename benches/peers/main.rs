//! dripfeed and its peers, side by side: `cargo bench`, or `cargo bench -- keys jobs` for some.
//!
//! It prints Markdown tables, and needs Linux. `docs/benchmark.md` has the method, the variables
//! that change a run, and the latest figures.

mod distance;
mod downstream;
mod floor;
mod inputs;
mod jobs;
mod keys;
mod modes;
mod pacing;
mod race;
mod replay;
mod running;
mod settings;
mod sharing;
mod stall;
mod statistics;
mod table;
mod throughput;
mod workers;

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/cli/support/http.rs"]
mod http;
#[path = "../../tests/cli/support/proxy.rs"]
mod proxy;
#[path = "../../tests/cli/support/redis.rs"]
mod redis;

use std::process::ExitCode;
use std::time::Instant;

const SECTIONS: [(&str, fn()); 11] = [
    ("pacing", pacing::run),
    ("stall", stall::run),
    ("throughput", throughput::run),
    ("modes", modes::run),
    ("keys", keys::run),
    ("replay", replay::run),
    ("jobs", jobs::run),
    ("workers", workers::run),
    ("sharing", sharing::run),
    ("distance", distance::run),
    ("downstream", downstream::run),
];

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if arguments.first().is_some_and(|word| word == floor::NAME) {
        floor::run(&arguments[1..]);
        return ExitCode::SUCCESS;
    }
    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = arguments.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no section {unknown}; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    settings::resolve_paths();
    let scratch = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&scratch).unwrap();
    running::start_watchdog();
    // A failure is shown in its row, and that of an old baseline is expected.
    std::panic::set_hook(Box::new(|_| {}));
    for (name, run) in SECTIONS {
        if arguments.is_empty() || arguments.iter().any(|word| word == name) {
            let start = Instant::now();
            table::attempt(&format!("The rest of {name}"), run);
            eprintln!("({name} took {:.0} s)", start.elapsed().as_secs_f64());
        }
    }
    table::summary()
}
