//! The output of jobs is printed whole, and in order if asked. Here 1 MiB may wait for an earlier
//! job, and the disk has room for outputs of 2 MiB.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use rustix::process::Signal;

use super::harness::Simulation;
use super::processes::{Behaviour, Start};
use super::support::*;
use crate::exit::Exit;

/// In kilobytes.
const LARGE: usize = 1500;

/// Lines of a kilobyte that name the attempt, and then one that ends it.
fn block(start: &Start, kilobytes: usize) -> String {
    let name = format!("{} try {}", start.arguments.join(","), start.retries);
    format!("{name:1023}\n").repeat(kilobytes) + &name + " end\n"
}

/// The name of each block, which must be whole and have nothing inside it.
fn blocks(output: &str) -> Vec<&str> {
    let (mut names, mut open) = (Vec::new(), None);
    for line in output.lines() {
        let name = line.trim_end().trim_end_matches(" end");
        assert_eq!(*open.get_or_insert(name), name);
        if line.ends_with(" end") {
            names.extend(open.take());
        }
    }
    assert_eq!(open, None);
    names
}

#[test]
fn only_the_last_attempts_stdout_is_printed_however_large() {
    let run = Simulation::new("10/s -j2 --retries 1 -- job").input(0, "a\n").command(|start| {
        let output = block(start, LARGE);
        Behaviour {
            stderr: output.clone().into(),
            ..Behaviour::new(SECOND, start.retries > 0).printing(output)
        }
    });
    let run = run.run();
    assert_eq!((blocks(&run.output()), run.exit), (vec!["a try 1"], Some(Exit::Done)));
    assert_eq!(run.stderr.text().matches(" end\n").count(), 2);
}

#[test]
fn a_job_that_would_fill_the_disk_is_announced_then_stopped_and_not_retried() {
    let run = Simulation::new("10/s -j2 --retries 1 -- job").input(0, "endless\nsmall\n");
    let run = run.command(|start| match start.record() {
        "endless" => Behaviour::new(3600 * SECOND, true).printing(block(start, 3 * LARGE)),
        _ => Behaviour::new(SECOND, true).printing(block(start, 1)),
    });
    let run = run.run();
    assert_eq!((blocks(&run.output()), run.now()), (vec!["small try 0"], ms(1100)));
    assert_eq!((run.starts().len(), run.failed.text()), (2, "endless\n".into()));
    let said = run.stderr.text();
    assert!(said.contains("a job has printed") && said.contains("would fill the disk"), "{said}");
}

#[test]
fn a_job_that_waits_for_the_reader_does_not_time_out() {
    let run = Simulation::new("unlimited -j3 --timeout 1 -- job").input(0, lines(3));
    let run = run.command(|start| Behaviour::new(millis(900), true).printing(block(start, 200)));
    assert_eq!(run.run().exit, Some(Exit::Done));

    // The reader leaves the first output unread for a minute.
    let run = Simulation::new("1/s -j3 --timeout 1 -- job").input(0, lines(3));
    let run = run.with(|world| (world.pipe_size, world.reader.returns) = (1024, ms(60_000)));
    let run =
        run.command(|start| Behaviour::new(millis(1), true).printing(block(start, 900))).run();
    assert_eq!((blocks(&run.output()).len(), run.exit), (3, Some(Exit::Done)));
}

#[test]
fn output_does_not_pile_up_behind_a_slow_job() {
    let run = Simulation::new("unlimited -j2 --keep-order -- job").input(0, lines(20));
    let run = run.command(|start| {
        let length = if start.number == 1 { 60 * SECOND } else { SECOND };
        Behaviour::new(length, true).printing(block(start, 400))
    });
    let run = run.until(ms(59_000));
    assert_eq!(run.starts().len(), 4);
    assert_eq!(blocks(&run.run().output()).len(), 20);
}

#[test]
fn waiting_output_never_keeps_an_earlier_job_from_its_slot() {
    let run = Simulation::new("unlimited --retries 1 --keep-order -- job").input(0, lines(3));
    let run = run.command(|start| {
        let kilobytes = if start.number == 2 { LARGE } else { 1 };
        Behaviour::new(SECOND, start.number > 1 || start.retries > 0)
            .printing(block(start, kilobytes))
    });
    assert_eq!(blocks(&run.run().output()), ["0 try 1", "1 try 0", "2 try 0"]);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_record_is_printed_whole_or_saved_as_failed(
        rate in select(&["unlimited", "20/s", "5/s --key regex:.$", "20/s --queue 9"][..]),
        (slots, batch, retries) in (1..5u8, 1..4u8, 0..3u32),
        (keeps_order, has_timeout, is_reader_slow) in any::<(bool, bool, bool)>(),
        interrupted_at in prop::option::weighted(0.3, 0..3000u64),
        seed: u64,
    ) {
        let order = if keeps_order { "--keep-order" } else { "" };
        let timeout = if has_timeout { "--timeout 5" } else { "" };
        let options = format!("-j{slots} -n{batch} --retries {retries} {order} {timeout}");
        // With -p, even a lone job's output passes through dripfeed.
        let mut run = Simulation::new(&format!("{rate} {options} -p -- job")).input(0, lines(20));
        if is_reader_slow {
            run = run.with(|world| world.pipe_size = 100_000).reader(|_, _| millis(20));
        }
        if let Some(at) = interrupted_at {
            run = run.signal(at, Signal::INT);
        }
        let mut random = fastrand::Rng::with_seed(seed);
        let run = run.command(move |start| {
            let kilobytes = [0, 0, 0, 0, 0, 1, 1, 100, 400, LARGE][random.usize(..10)];
            let reply = ["", "", "", "HTTP/2 404", "Retry-After: 1"][random.usize(..5)];
            let behaviour = Behaviour::new(millis(random.u64(..600)), random.u8(..4) > 0);
            behaviour.printing(block(start, kilobytes)).replying(reply)
        });
        let run = run.run();

        let (output, failed) = (run.output(), run.failed.text());
        let numbers_in = |block: &&str| -> Vec<u64> {
            block.split(' ').next().unwrap().split(',').map(|it| it.parse().unwrap()).collect()
        };
        let printed: Vec<Vec<u64>> = blocks(&output).iter().map(numbers_in).collect();
        prop_assert!(!keeps_order || printed.is_sorted());
        let printed = printed.concat();
        let failed: Vec<u64> = failed.lines().map(|line| line.parse().unwrap()).collect();
        for list in [&printed, &failed] {
            prop_assert_eq!(BTreeSet::from_iter(list).len(), list.len());
        }
        prop_assert_eq!(BTreeSet::from_iter(printed.iter().chain(&failed)).len(), 20);
        prop_assert_eq!(run.counters().jobs.succeeded + failed.len() as u64, 20);
        prop_assert!(run.starts().iter().all(|start| start.retries <= retries));
        prop_assert!(!run.stderr.text().contains("timed out"));
    }
}
