//! dripfeed and its peers, side by side: `cargo bench`, or `cargo bench -- keys jobs` for some.
//!
//! It needs Linux, for /proc. `docs/benchmark.md` has the method and the latest figures.

mod downstream;
mod floor;
mod inputs;
mod jobs;
mod keys;
mod measure;
mod modes;
mod pacing;
mod sharing;
mod table;
mod throughput;

#[path = "../../tests/cli/support/http.rs"]
mod http;
#[path = "../../tests/cli/support/redis.rs"]
mod redis;

const SECTIONS: [(&str, fn()); 7] = [
    ("pacing", pacing::run),
    ("throughput", throughput::run),
    ("modes", modes::run),
    ("keys", keys::run),
    ("jobs", jobs::run),
    ("sharing", sharing::run),
    ("downstream", downstream::run),
];

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [name, piece, gap_us] = &arguments[..]
        && name == floor::NAME
    {
        return floor::run(
            piece.parse().unwrap(),
            std::time::Duration::from_micros(gap_us.parse().unwrap()),
        );
    }
    let names = SECTIONS.map(|(name, _)| name);
    assert!(
        arguments.iter().all(|word| names.contains(&word.as_str())),
        "the sections are {names:?}"
    );
    let scratch = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&scratch).unwrap();
    for (name, run) in SECTIONS {
        if arguments.is_empty() || arguments.iter().any(|word| word == name) {
            run();
        }
    }
}
