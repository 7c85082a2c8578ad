//! One suite for every store.

use super::*;
use crate::record::{Framing, Records};
use crate::shared::{Override, RECHECK};
use crate::units::Hold;

#[test]
fn in_memory() {
    timelines(None);
}

#[test]
fn in_a_directory() {
    let (_directory, place) = directory();
    timelines(Some(&place));
    sharing(&place);
}

#[test]
#[ignore = "needs redis-server"]
fn in_redis() {
    let server = redis::Redis::start(&[]);
    let place = Place::parse(Some(server.url().as_ref())).unwrap();
    timelines(Some(&place));
    sharing(&place);
}

fn timelines(place: Option<&Place>) {
    waiting(place);
    dropping(place);
    retry_after(place);
    admission(place);
    refill_in_steps(place);
    quotas(place);
}

fn sharing(place: &Place) {
    longest_wait(place);
    takes_go_in_order_whatever_they_cost(place);
    even_shares(place);
    arrivals_cost_a_waiter_only_what_they_take(place);
    even_shares_of_bytes_and_batches(place);
    differing_limits(place);
    mixed_limits_starve_nobody(place);
    overrides(place);
}

/// When each of a row of `take`s, `(start, cost)`, gets its turn.
fn released(bucket: &Bucket, requests: &[(u64, u64)]) -> Vec<u64> {
    let mut now = 0;
    let take = |&(start, cost): &(u64, u64)| {
        now = now.max(start);
        while let Err(wait) = bucket.at(now).try_take(cost) {
            now += wait as u64;
        }
        now
    };
    requests.iter().map(take).collect()
}

fn waiting(place: Option<&Place>) {
    let times = released(&Bucket::new(place, "10/s --burst 20"), &[(0, 1); 100]);
    assert_eq!(times, (0..100u64).map(|take| take.saturating_sub(19) * 100).collect::<Vec<_>>());
    assert_eq!(
        released(&Bucket::new(place, "10/s --burst 2"), &[(0, 2), (0, 2), (300, 2)]),
        [0, 200, 400]
    );
    assert_eq!(released(&Bucket::new(place, "1/s"), &[(0, 1); 5]), [0, 1000, 2000, 3000, 4000]);
    assert_eq!(
        released(&Bucket::new(place, "10/s --burst 2"), &[(0, 1), (0, 5), (0, 1)]),
        [0, 100, 500]
    );
}

fn dropping(place: Option<&Place>) {
    let table = [
        ("10/s", "0:1Y 0:1N 0:1N 100:1Y 100:1N 100:1N 200:1Y 200:1N"),
        ("10/s --burst 3", "0:2Y 0:2N 0:1Y 0:1N 200:1Y 300:1Y 400:1Y 400:1Y 400:1N 400:1N 900:3Y"),
    ];
    for (limits, timeline) in table {
        let bucket = Bucket::new(place, limits);
        for request in timeline.split(' ') {
            let (at, cost) = request[..request.len() - 1].split_once(':').unwrap();
            let passes = bucket.at(at.parse().unwrap()).try_take(cost.parse().unwrap()).is_ok();
            assert_eq!(passes, request.ends_with('Y'), "{limits}: {request}");
        }
    }
}

fn retry_after(place: Option<&Place>) {
    let bucket = Bucket::new(place, "1/s --burst 5");
    let first_five = (1..=5).map(|taken| (0, 1, Ok(()), 5 - taken, u128::from(taken) * 1000));
    let rest = [
        (0, 1, Err(1000), 0, 5000),
        (3000, 1, Ok(()), 2, 3000),
        (3100, 1, Ok(()), 1, 3900),
        (4000, 1, Ok(()), 1, 4000),
        (8000, 1, Ok(()), 4, 1000),
        (9500, 1, Ok(()), 4, 1000),
        (9500, 2, Ok(()), 2, 3000),
        (9500, 5, Err(3000), 2, 3000),
    ];
    for (at, cost, result, available, empty_in) in first_five.chain(rest) {
        assert_eq!(
            (bucket.at(at).try_take(cost), bucket.status()),
            (result, (available, empty_in)),
            "{at}:{cost}"
        );
    }
}

fn admission(place: Option<&Place>) {
    let (five, two) = ("10/s --burst 5", "20/s --burst 2");
    let table = [
        (five, 5, 50, 5),
        (five, 7, 10, 5),
        (five, 6, 150, 6),
        (two, 2, 10, 2),
        (two, 3, 10, 2),
        (two, 3, 150, 3),
    ];
    for (limits, arrivals, gap, accepted) in table {
        let bucket = Bucket::new(place, limits);
        for arrival in 0..arrivals {
            assert_eq!(
                bucket.at(arrival * gap).try_take(1).is_ok(),
                arrival < accepted,
                "{limits}, {gap} apart"
            );
        }
    }
}

fn refill_in_steps(place: Option<&Place>) {
    let after_taking = |cost| {
        let bucket = Bucket::new(place, "1/min --burst 10 --spacing batch");
        assert_eq!(bucket.try_take(cost), Ok(()));
        bucket
    };
    let bucket = after_taking(5);
    for minute in 1..=4 {
        assert!(bucket.at(minute * 60_000).try_take(10).is_err());
        assert_eq!(bucket.status().0, 5 + minute);
    }
    assert_eq!((bucket.at(300_000).try_take(10), bucket.status().0), (Ok(()), 0));
    let bucket = after_taking(10);
    assert_eq!([59_999, 60_000, 210_000, 420_000].map(|at| bucket.at(at).status().0), [0, 1, 3, 7]);
}

fn quotas(place: Option<&Place>) {
    let bucket = Bucket::new(place, "100/s --burst 10 --quota 3/s");
    assert_eq!(released(&bucket, &[(0, 1), (400, 2), (500, 1), (500, 1)]), [0, 400, 1010, 1410]);
}

fn longest_wait(place: &Place) {
    let bucket = Bucket::new(Some(place), "10/s --burst 2");
    let (mut second, mut third) = (bucket.process(), bucket.process());
    let request = Request::arrival(Duration::from_millis(100));
    let wait = |process: &mut Shared, at| {
        bucket.at(at);
        process.draw(ms(at), &request, records(1)).unwrap().wait.map(|wait| wait.first.as_millis())
    };
    assert_eq!(bucket.try_take(2), Ok(()));
    assert_eq!((wait(&mut second, 0), wait(&mut third, 0)), (Some(100), Some(200)));
    assert_eq!(wait(&mut second, 100), None);
    assert_eq!(bucket.at(200).try_take(1), Ok(()), "the one that was refused holds no place");
}

fn takes_go_in_order_whatever_they_cost(place: &Place) {
    let bucket = Bucket::new(Some(place), "10/s --burst 5");
    assert_eq!(bucket.try_take(5), Ok(()));
    let wait = |cost| {
        let grant = bucket.process().draw(ms(0), &Request::arrival(Duration::MAX), records(cost));
        grant.unwrap().wait.unwrap().first.as_millis()
    };
    assert_eq!([3, 5, 1, 2].map(wait), [300, 800, 900, 1100]);
}

/// What each of `processes` gets in a second of asking for all it can. The first dies at `death`.
fn compete(bucket: &Bucket, processes: Vec<Shared>, death: Time) -> Vec<u64> {
    let lengths = vec![2; processes.len()];
    compete_with(bucket, processes, &lengths, death)
}

/// The same, in lines, where each process has lines of its own length.
fn compete_with(
    bucket: &Bucket,
    mut processes: Vec<Shared>,
    lengths: &[usize],
    death: Time,
) -> Vec<u64> {
    let lines = |length: &usize| ("x".repeat(length - 1) + "\n").repeat(1000).into_bytes();
    let inputs: Vec<Vec<u8>> = lengths.iter().map(lines).collect();
    let (mut wakes, mut got) = (vec![Time::START; processes.len()], vec![0; processes.len()]);
    while let Some((index, now)) = wakes.iter().copied().enumerate().min_by_key(|&(_, wake)| wake)
        && now <= ms(1000)
    {
        bucket.world.now.set(now);
        let request = Request { waited: now - Time::START, ..Request::arrival(Duration::MAX) };
        let grant = processes[index]
            .draw(now, &request, Records::counted(&inputs[index], Framing::LINES))
            .unwrap();
        got[index] += grant.taken.records;
        let wake = now
            + grant
                .wait
                .map_or(Duration::ZERO, |wait| wait.first.clamp(processes[index].turn(), RECHECK));
        wakes[index] = if index == 0 && wake > death { Time::NEVER } else { wake };
    }
    got
}

fn even_shares(place: &Place) {
    let bucket = Bucket::new(Some(place), "1000/s");
    let got = compete(&bucket, (0..8).map(|_| bucket.process()).collect(), Time::NEVER);
    assert!(got.iter().all(|got| got.abs_diff(125) <= 6), "{got:?}");
    let bucket = Bucket::new(Some(place), "1000/s");
    let got = compete(&bucket, (0..8).map(|_| bucket.process()).collect(), ms(300));
    assert!((990..=1001).contains(&got.iter().sum::<u64>()), "{got:?}");
    assert!(got[1..].iter().all(|&share| share.abs_diff(got[1]) <= 10), "{got:?}");
}

fn arrivals_cost_a_waiter_only_what_they_take(place: &Place) {
    let (bucket, input) = (Bucket::new(Some(place), "10000/s"), b"x\n".repeat(1000));
    let (mut waiter, mut total) = (bucket.process(), 0);
    for tick in 0..=50 {
        total += u64::from(bucket.at(2 * tick).try_take(1).is_ok());
        let request =
            Request { waited: ms(2 * tick) - Time::START, ..Request::arrival(Duration::MAX) };
        let lines = Records::counted(&input, Framing::LINES);
        total += waiter.draw(ms(2 * tick), &request, lines).unwrap().taken.records;
    }
    assert_eq!(total, 1001);
}

fn even_shares_of_bytes_and_batches(place: &Place) {
    let bucket = Bucket::new(Some(place), "10kB/s --lines");
    let processes = (0..3).map(|_| bucket.process()).collect();
    let got = compete_with(&bucket, processes, &[10, 50, 200], Time::NEVER);
    let bytes = [got[0] * 10, got[1] * 50, got[2] * 200];
    assert!(bytes.iter().all(|bytes| bytes.abs_diff(3333) <= 333), "{bytes:?}");
    let bucket = Bucket::new(Some(place), "10kB/s --lines");
    let got =
        compete_with(&bucket, vec![bucket.process(), bucket.process()], &[2, 500], Time::NEVER);
    assert!((got[0] * 2).abs_diff(5000) <= 500 && got[1].abs_diff(10) <= 1, "{got:?}");
    let bucket = Bucket::new(Some(place), "30/100ms --spacing batch");
    let got = compete(&bucket, (0..3).map(|_| bucket.process()).collect(), Time::NEVER);
    assert_eq!(got, [130, 100, 100], "the first finds the bucket empty");
}

fn differing_limits(place: &Place) {
    let bucket = Bucket::new(Some(place), "100/s");
    let with = |limits| Shared::new(bucket.slot(), &bucket.name, pace(limits).limiter);
    let total: u64 =
        compete(&bucket, vec![bucket.process(), with("7/3s"), with("300/s")], Time::NEVER)
            .iter()
            .sum();
    assert!((100..=301).contains(&total), "{total}");
    let mut other = with("1/s");
    other.join(ms(1000)).unwrap();
    other.join(ms(1000)).unwrap();
    assert!(matches!(&other.take_notices()[..], [notice] if notice.contains("differ")));
    assert!(with("1MB/s").join(ms(1000)).unwrap_err().to_string().contains("cannot be mixed"));
    assert!(with("1MB/s").join(bucket.at(9000).world.now.get()).is_ok(), "once it has expired");
}

/// Each row has two limits, and the least and most that each may get in a second.
fn mixed_limits_starve_nobody(place: &Place) {
    let table = [
        ([("5/s", 5..=6), ("200/s", 190..=200)], 201),
        ([("100/s", 95..=102), ("unlimited -l --quota 5000/h", 4000..=5000)], 5102),
        ([("100/s", 40..=101), ("100/s --burst 50", 50..=110)], 150),
        ([("100/s", 40..=101), ("20/200ms --spacing batch", 40..=80)], 120),
        ([("10/s --quota 1/h", 1..=1), ("10/s", 9..=10)], 11),
    ];
    for (rivals, most) in table {
        let bucket = Bucket::new(Some(place), "1/s");
        let join = |(limits, _): &(&str, _)| {
            Shared::new(bucket.slot(), &bucket.name, pace(limits).limiter)
        };
        let got = compete(&bucket, rivals.iter().map(join).collect(), Time::NEVER);
        let are_fair = rivals.iter().zip(&got).all(|((_, range), got)| range.contains(got));
        assert!(are_fair && got.iter().sum::<u64>() <= most, "{rivals:?}: {got:?}");
    }
}

fn overrides(place: &Place) {
    let bucket = Bucket::new(Some(place), "1/h");
    let faster = Override::Rate(pace("100/s").limiter.schedule.map(|schedule| schedule.rate()));
    assert_eq!((bucket.try_take(1), bucket.try_take(1)), (Ok(()), Err(3_600_000)));
    bucket.process().order(Some(faster), Some(Duration::from_secs(1))).unwrap();
    assert_eq!((bucket.try_take(1), bucket.at(10).try_take(1)), (Err(10), Ok(())));
    assert_eq!((bucket.at(1000).try_take(1), bucket.try_take(1)), (Ok(()), Err(3_600_000)));

    let bucket = Bucket::new(Some(place), "10/s");
    let mut process = bucket.process();
    bucket.process().order(Some(Override::Pause), None).unwrap();
    for at in [0, 500_000] {
        let wait = process.draw(bucket.at(at).world.now.get(), &TRY, records(1)).unwrap().wait;
        assert_eq!(wait.map(|wait| wait.hold), Some(Hold::Pause));
    }
    assert_eq!(process.take_notices().len(), 1);
    bucket.process().order(None, None).unwrap();
    assert_eq!(
        (bucket.try_take(1), bucket.try_take(1)),
        (Ok(()), Err(100)),
        "a pause earns nothing"
    );
}
