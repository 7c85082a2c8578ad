//! A bucket in a Redis that is far away, behind a proxy that delays every byte.

use std::time::Duration;

use crate::inputs;
use crate::proxy::Proxy;
use crate::redis::Redis;
use crate::running::*;
use crate::settings::duration;
use crate::sharing::share_out;
use crate::statistics::*;
use crate::table::*;

const ROUND_TRIPS_MS: [u64; 2] = [1, 50];
const SETTLING_SECONDS: f64 = 2.0;
/// Of the rate, in percent. Above 100 there is room for one burst and one late wake-up.
const ACCEPTED_PERCENT: std::ops::RangeInclusive<f64> = 98.0..=100.5;

struct Work {
    name: &'static str,
    arguments: &'static str,
    rate: f64,
    unit: Unit,
    /// The numbers of processes to try. Those in one inner list are tried at the same time.
    processes: &'static [&'static [usize]],
    seconds: f64,
    /// Whether one process should keep its clump under 10 ms. A slow line is a clump by itself.
    is_smooth: bool,
}

const WORKS: [Work; 4] = [
    Work {
        name: "20 lines/s",
        arguments: "20/s",
        rate: 20.0,
        unit: Unit::Lines,
        processes: &[&[1, 16]],
        // Each of 16 needs about twenty lines before one more or less is under 10%.
        seconds: 16.0,
        is_smooth: false,
    },
    Work {
        name: "1,000 lines/s",
        arguments: "1000/s",
        rate: 1e3,
        unit: Unit::Lines,
        processes: &[&[1], &[16]],
        seconds: 5.0,
        is_smooth: true,
    },
    Work {
        name: "20 MB/s",
        arguments: "20MB/s --repeat",
        rate: 2e7,
        unit: Unit::Bytes,
        processes: &[&[1], &[16]],
        seconds: 5.0,
        is_smooth: true,
    },
    Work {
        name: "100 jobs/s",
        arguments: "100/s -j32 -- echo",
        rate: 100.0,
        unit: Unit::Lines,
        processes: &[&[4]],
        seconds: 5.0,
        is_smooth: false,
    },
];

impl Work {
    fn row(&self, redis: &Redis, processes: usize, round_trip_ms: u64) -> String {
        let proxy = Proxy::start(redis.port, Duration::from_millis(round_trip_ms));
        let bucket = format!("{}-{processes}-{round_trip_ms}", self.rate);
        let sharing = format!("--shared {bucket} --store {}", proxy.redis_url());
        let line = format!("dripfeed {sharing} {} < {}", self.arguments, inputs::large_log());
        let seconds = duration(self.seconds);
        let arrivals = share_out(processes, &line, self.unit, SETTLING_SECONDS, seconds);

        let shares: Vec<f64> = arrivals.iter().map(|arrivals| total(arrivals)).collect();
        let percent = shares.iter().sum::<f64>() / seconds / self.rate * 100.0;
        let achieved =
            format!("{percent:.1}%{}", missed_unless(ACCEPTED_PERCENT.contains(&percent)));
        let under_ten =
            |value: f64, unit| format!("{}{unit}{}", figure(value), missed_unless(value <= 10.0));
        let (mut uneven, mut clump) = (String::new(), String::new());
        if processes > 1 {
            uneven = under_ten(unevenness(&shares), "%");
        } else if self.is_smooth && percent > 0.0 {
            clump = under_ten(clump_ms(&arrivals[0], self.rate), " ms");
        }
        let name = self.name;
        format!("| {name} | {processes} | {round_trip_ms} ms | {achieved} | {uneven} | {clump} |")
    }
}

pub fn run() {
    println!("\n## Redis at a distance\n");
    println!(
        "| Rate | Processes | Round trip | Of the rate (98% to 100.5%) | \
              Furthest from an even share (≤ 10%) | Clump (≤ 10 ms) |"
    );
    println!("|---|---|---|---|---|---|");
    if !has("redis-server") {
        return;
    }
    let redis = Redis::start(&[]);
    inputs::large_log();
    for work in WORKS {
        for together in work.processes {
            let cases = together.iter().flat_map(|&count| ROUND_TRIPS_MS.map(|trip| (count, trip)));
            attempt(work.name, || {
                let rows = side_by_side(cases, |(count, trip)| work.row(&redis, count, trip));
                println!("{}", rows.join("\n"));
            });
        }
    }
}
