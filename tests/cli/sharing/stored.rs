//! Buckets that earlier versions stored open whole. Each sample is what such a version wrote.

use jiff::{Timestamp, ToSpan};
use regex::{Captures, Regex};

use crate::support::*;

struct Sample {
    name: &'static str,
    text: &'static str,
    /// The limits that its users named.
    limits: &'static str,
    /// What the version that wrote it shows in `status`.
    shows: &'static [&'static str],
    /// What is left of the daily quota.
    left: u64,
}

/// From commit f88a646.
const FORMAT_1: Sample = Sample {
    name: "api/alice",
    text: include_str!("../../../src/shared/tests/bucket-v1.txt"),
    limits: "1/min --burst 3 --spacing batch --quota 100/day",
    shows: &["overridden to 2/min for", "97 left of 100/day"],
    left: 97,
};

/// From commit 9797db3: a pause on top of another override, a lease and a waiter.
const FORMAT_2: Sample = Sample {
    name: "api/alice",
    text: include_str!("../../../src/shared/tests/bucket-v2.txt"),
    limits: "1/min --burst 3 --spacing batch --quota 100/day --quota 500/month@Europe/Berlin",
    shows: &["paused for", "97 left of 100/day", "497 left of 500/month@Europe/Berlin"],
    left: 97,
};

/// From commit 9797db3. Its first line has 7 used and an override. The requests after that put back
/// 3 that the store had lost, lease 4 more, pause the bucket and queue for it.
#[cfg(feature = "redis")]
const FORMAT_2_WITH_LOG: Sample = Sample {
    name: "api/bob",
    text: include_str!("../../../src/shared/tests/bucket-v2-log.txt"),
    limits: "1/min --burst 50 --quota 100/day --quota 500/month@Europe/Berlin",
    shows: &["paused for", "86 left of 100/day", "486 left of 500/month@Europe/Berlin"],
    left: 86,
};

impl Sample {
    /// The text with its wall-clock times moved on, as if it had been stored a moment ago.
    fn as_of_now(&self) -> String {
        // Wall-clock times have 19 digits in nanoseconds, or 16 in the log's microseconds.
        let times = Regex::new(r"\b179\d{13}(\d{3})?\b").unwrap();
        let scale = |time: &str| if time.len() == 16 { 1000 } else { 1 };
        let nanos = |time: &str| time.parse::<i128>().unwrap() * scale(time);
        let last = times.find_iter(self.text).map(|time| nanos(time.as_str())).max().unwrap();
        let now = Timestamp::now();
        let shift = (now.as_nanosecond() - last) / 1000 * 1000;
        let text = times.replace_all(self.text, |time: &Captures| {
            ((nanos(&time[0]) + shift) / scale(&time[0])).to_string()
        });
        let month = now.in_tz("Europe/Berlin").unwrap().first_of_month().unwrap();
        let month_end = (&month + 1.month()).start_of_day().unwrap().timestamp().as_nanosecond();
        let text = text.replace("1801436400000000000", &month_end.to_string());

        let (bucket, log) = text.split_once('\n').unwrap();
        let fields: Vec<_> = bucket.splitn(4, ' ').collect();
        let checksum = xxhash_rust::xxh3::xxh3_64(fields[3].as_bytes());
        format!("{} {} {checksum:016x} {}\n{log}", fields[0], fields[1], fields[3])
    }

    fn opens_whole(&self, store: &str) {
        let (sandbox, Sample { name, limits, .. }) = (Sandbox::new(), self);
        let run = |arguments: &str| sandbox.run(&format!("{arguments} --store {store}"));
        let status_shows = |parts: &[&str]| {
            let status = run("status").exits(0);
            let is_shown = |part: &&str| status.text().contains(part);
            assert!(is_shown(name) && parts.iter().all(is_shown), "{}", status.text());
        };
        status_shows(self.shows);
        // Enough calls for Redis to have its log folded.
        for _ in 0..4 {
            run(&format!("take {name} {limits} --cost 3 --max-wait 0")).exits(75);
            status_shows(self.shows);
        }
        // The stored use and the new count against the same quota.
        run(&format!("set {name} 1000/s")).exits(0);
        run(&format!("take {name} {limits} --max-wait 30")).exits(0);
        status_shows(&[&format!("{} left of 100/day", self.left - 1)]);
    }
}

#[test]
fn in_files() {
    for sample in [FORMAT_1, FORMAT_2] {
        let file = format!("{}.bucket", sha1_smol::Sha1::from(sample.name).hexdigest());
        let store = Sandbox::new().with(&file, sample.as_of_now());
        sample.opens_whole(&store.path("").display().to_string());
        assert!(!store.read(&file).starts_with("dripfeed-bucket 1 "));
    }
}

#[test]
#[ignore = "needs redis-server"]
#[cfg(feature = "redis")]
fn in_redis() {
    for sample in [FORMAT_1, FORMAT_2, FORMAT_2_WITH_LOG] {
        let (server, key) = (redis::Redis::start(&[]), format!("dripfeed:bucket:{}", sample.name));
        let value = sample.as_of_now().replace('"', "\\\"").replace('\n', "\\n");
        server.command(&format!("SET {key} \"{value}\" PX 86400000"));
        sample.opens_whole(&server.url());
        assert!(!server.command(&format!("GET {key}")).contains("dripfeed-bucket 1 "));
        assert!(server.command(&format!("PTTL {key}")).starts_with(":-1"));
    }
}
