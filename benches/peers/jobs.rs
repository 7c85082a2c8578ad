//! Running commands.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Stdio;

use crate::http::{Hit, Server};
use crate::inputs;
use crate::race::Race;
use crate::running::*;
use crate::settings::{duration, scaled};
use crate::statistics::{percent_off, rate_of};
use crate::table::{Target::*, *};
use crate::workers::per_second;

/// GNU parallel starts a shell for each job, and dash is the quickest.
const PARALLEL: &str = "env PARALLEL_SHELL=dash parallel --will-cite -j2";
/// Programs that all run at the speed of `exec` differ by this much from run to run.
const LEVEL: Target = AtLeast(0.95);

pub fn run() {
    heading("Commands");
    let input = inputs::numbers("jobs.txt", scaled(2000));
    let ours = format!("dripfeed unlimited -j2 {input} -- /bin/true");
    let mut race = Race::new("2,000 runs of `/bin/true`, 2 at a time", ours)
        .against("xargs", format!("xargs -n1 -P2 /bin/true < {input}"), LEVEL)
        .against("rush", format!("rush -j2 '/bin/true {{}}' < {input}"), LEVEL);
    if has_fast_parallel() {
        race = race.against(
            "`parallel --fast`",
            format!("{PARALLEL} --fast /bin/true < {input}"),
            LEVEL,
        );
    }
    race.run();
    let users = inputs::users("users.csv", scaled(2000));
    let options = format!("-j2 --csv {users} --results results.jsonl");
    let ours = format!("dripfeed unlimited {options} -- /bin/true {{id}} {{name}} {{email}}");
    Race::new("The same with three CSV fields and `--results`", ours)
        .against("xargs", format!("xargs -n1 -P2 /bin/true < {users}"), AtLeast(1.0 / 1.1))
        .run();

    let steady = inputs::numbers("steady.txt", 1000);
    measured_row("Starts at 100/s: rate error", "%", Within(0.1), |program| {
        let mut running = Running::start(&format!("{program} 100/s -j4 {steady} -- echo"));
        percent_off(rate_of(&running.trace(duration(4.0), Unit::Lines)), 100.0)
    });
    let one = inputs::numbers("one.txt", 1);
    measured_row("A job that prints 1 GB under `-j4`: memory", " MB", AtMost(32.0), |program| {
        let job = format!("sh -c 'head -c {} /dev/zero'", scaled(1_000_000_000));
        megabytes(&format!("{program} unlimited -j4 {one} -- {job}"))
    });
    attempt("1 M CSV rows", many_rows);
    measured_row("Resuming past 1 M finished records", " s", AtMost(2.0), resume);
    if has("curl") {
        measured_row("250 URLs with curl at a server's limit: 429s", "", AtMost(0.0), |program| {
            refused(&fetch(&format!("{program} 50/s"), 250)) as f64
        });
        attempt("`--adaptive`", adaptive);
    }
}

/// The best of xargs and `parallel --fast`, at two at a time.
pub fn fastest_starts_per_second() -> f64 {
    let (count, fast) = (scaled(2000), format!("{PARALLEL} --fast"));
    let input = inputs::numbers("jobs.txt", count);
    let peers = [Some("xargs -n1 -P2"), has_fast_parallel().then_some(&*fast)];
    let rate = |peer| per_second(count, || seconds(&format!("{peer} /bin/true < {input}")));
    peers.into_iter().flatten().map(rate).fold(0.0, f64::max)
}

/// Whether GNU parallel is installed, and new enough for `--fast`. If not, a row says so.
fn has_fast_parallel() -> bool {
    let trial = command(&format!("{PARALLEL} --fast true ::: 1")).stdin(Stdio::null()).status();
    let works = trial.is_ok_and(|status| status.success());
    if !works {
        print_missing("parallel --fast", "`micromamba install -c conda-forge parallel`");
    }
    works
}

/// Starting a million jobs would take minutes, so each job takes a hundred rows.
fn many_rows() {
    let inputs = [("tenth.csv", 100_000), ("million.csv", 1_000_000)];
    let [few, many] = inputs.map(|(name, rows)| {
        let options = format!("-j2 -n 100 --csv {}", inputs::users(name, scaled(rows)));
        megabytes(&format!("dripfeed unlimited {options} --results - -- /bin/true {{:json}}"))
    });
    let work = "1 M CSV rows in batches, with `--results`: memory over that for 100,000";
    let against = format!("{} MB and {} MB", figure(many), figure(few));
    row(work, Both::only(many / few), "x", &against, AtMost(1.1));
}

/// Running a million jobs would take minutes, so their entries are added to a real journal.
fn resume(program: &str) -> f64 {
    let (finished, path) = (scaled(1_000_000), format!("{program}.journal"));
    seconds(&format!("{program} unlimited one.txt --resume {path} -- true"));
    let mut journal = BufWriter::new(File::options().append(true).open(&path).unwrap());
    for number in 1..finished {
        let hash = xxhash_rust::xxh3::xxh3_128(number.to_string().as_bytes());
        writeln!(journal, "{hash:032x}").unwrap();
    }
    journal.flush().unwrap();
    let input = inputs::numbers("million.txt", finished + 1);
    let elapsed =
        seconds(&format!("{program} unlimited {input} --resume {path} --stats stats -- true"));
    assert_eq!(last_stats("stats")["jobs"]["skipped"], finished);
    elapsed
}

/// The server allows 50/s with a burst of 3, and fails 5% of the rest at random.
fn fetch(throttle: &str, pages: usize) -> Vec<Hit> {
    let (server, pages) = (Server::limited(50.0, 3.0, 0.05), scaled(pages).clamp(40, pages));
    std::fs::write("urls", server.urls(pages)).unwrap();
    let curl = curl_to(&server.url());
    seconds(&format!("{throttle} urls -j8 --retries 20 --max-backoff 400ms -- {curl} {{}}"));
    let hits = server.hits();
    let fetched: Vec<_> =
        hits.iter().filter(|hit| hit.status == 200).map(|hit| &hit.path).collect();
    assert_eq!((fetched.len(), HashSet::<_>::from_iter(&fetched).len()), (pages, pages));
    hits
}

fn refused(hits: &[Hit]) -> usize {
    hits.iter().filter(|hit| hit.status == 429).count()
}

fn adaptive() {
    let runs = Both::in_turn(|program| {
        let hits = fetch(&format!("{program} 200/s --adaptive"), 400);
        let settled = &hits[hits.len() / 4..hits.len() * 9 / 10];
        let seconds = (settled[settled.len() - 1].at - settled[0].at).as_secs_f64();
        let accepted = settled.len() - refused(settled);
        (accepted as f64 / seconds, refused(settled) * 100 / settled.len())
    });
    let (rate, refused) = runs.ours;
    row(
        "`--adaptive` from 4x that limit: time for each accepted call, over the limit's",
        runs.map(|(rate, _)| 50.0 / rate),
        "x",
        &format!("{} accepted a second; {refused}% draw a 429", figure(rate)),
        Unset,
    );
}
