//! Order, fairness and exactness, for any arrivals. `limits` has the bounds on rates and quotas.

use proptest::prelude::*;
use proptest::sample::select;

use super::harness::Simulation;
use super::support::*;
use crate::units::{Cost, Time};

/// Clumps of numbered lines, each with one of four keys: a gap, then each line's key and padding.
fn clumps() -> impl Strategy<Value = Vec<(u64, Vec<(u8, usize)>)>> {
    let gap = prop_oneof![Just(0), 0..30u64, 0..3000u64];
    prop::collection::vec((gap, prop::collection::vec((b'a'..=b'd', 0..40usize), 1..25)), 1..20)
}

fn play(options: &str, clumps: &[(u64, Vec<(u8, usize)>)], seed: u64) -> (Simulation, Vec<String>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let stalls = move |_, _| millis(if random.u8(..20) == 0 { random.u64(..1500) } else { 0 });
    let mut simulation =
        Simulation::new(options).late(jitter(seed, millis(seed % 30))).reader(stalls);
    let (mut now, mut all) = (0, Vec::new());
    for (gap, clump) in clumps {
        let line = |(index, &(key, pad)): (usize, &(u8, usize))| {
            format!("{} {:05} {}\n", key as char, all.len() + index, "x".repeat(pad))
        };
        let lines: Vec<String> = clump.iter().enumerate().map(line).collect();
        now += gap;
        simulation = simulation.input(now, lines.concat());
        all.extend(lines);
    }
    (simulation.run(), all)
}

const OVERFLOWS: [&str; 5] =
    ["", "--drop", "--queue 60", "--queue 60 --drop", "--queue 60 --drop=oldest"];
const KEYS: [&str; 4] =
    ["", "--key field:1", "--key field:1 --total 40/s", "--key field:1 --total 900B/s"];

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn output_plus_dropped_is_the_input_and_order_is_kept(
        rate in select(&["20/s", "7/300ms --spacing batch", "500B/s -l", "unlimited -l", "5/s --ramp 90/s:3s", "30/s --spacing poisson --seed 1"][..]),
        overflow in select(&OVERFLOWS[..]),
        key in select(&KEYS[..]),
        extra in select(&["", "--pass 7", "--quota 9/s", "--quota 200B/s", "--backlog 2"][..]),
        clumps in clumps(),
        seed in any::<u64>(),
    ) {
        let (run, input) = play(&format!("{rate} {overflow} {key} {extra}"), &clumps, seed);
        let output = run.output();
        let dropped = run.dropped.text();
        let mut both: Vec<_> = output.split_inclusive('\n').chain(dropped.split_inclusive('\n')).collect();
        both.sort_by_key(|line| &line[2..7]);
        prop_assert_eq!(both, input);
        prop_assert!(overflow.contains("drop") || run.dropped.text().is_empty());
        prop_assert!(!extra.contains("pass") || !run.dropped.text().as_str().contains('7'));
        prop_assert_eq!(run.counters().dropped.bytes, run.dropped.text().as_str().len() as u64);
        prop_assert_eq!(run.counters().queued, Cost::ZERO);
        for prefix in if key.is_empty() { &[""][..] } else { &["a", "b", "c", "d"] } {
            prop_assert!(output.lines().filter(|line| line.starts_with(prefix)).is_sorted_by_key(|line| &line[2..7]));
        }
    }

    #[test]
    fn no_key_starves_under_a_total(
        counts in prop::collection::vec(1..200usize, 2..8),
        total in select(&["7/s", "900/s", "20000/s", "100B/s"][..]),
        seed in any::<u64>(),
    ) {
        let input: String = counts.iter().enumerate().map(|(key, &count)| format!("{key}\n").repeat(count)).collect();
        let simulation = Simulation::new(&format!("unlimited --key field:1 --total {total}"));
        let output = simulation.input(0, input).late(jitter(seed, millis(10))).run().output();
        let mut served = vec![0; counts.len()];
        for key in output.lines() {
            served[key.parse::<usize>().unwrap()] += 1;
            let most = served.iter().max().unwrap();
            prop_assert!(served.iter().zip(&counts).all(|(served, count)| served == count || most - served <= 2));
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn error_does_not_add_up(seed in any::<u64>()) {
        const WEEK: u128 = 604_800_000_000_000;
        let cases: [(&str, u128, u128, u128); 4] = [
            ("1B/week", 1, WEEK, 2000 * WEEK),
            ("7B/11s", 7, 11_000_000_000, WEEK / 100),
            ("600MB/s", 3, 5, 60_000_000_000),
            ("100GB/s", 100, 1, 60_000_000_000),
        ];
        for (rate, amount, per_nanos, length) in cases {
            let run = Simulation::new(rate).endless_bytes().late(jitter(seed, millis(18)));
            let run = run.until(Time(length as u64));
            let elapsed = u128::from(run.events().last().unwrap().0.0);
            prop_assert!(elapsed > length * 99 / 100);
            prop_assert_eq!(u128::from(run.passed()), 1 + elapsed * amount / per_nanos, "{}", rate);
        }
    }
}
