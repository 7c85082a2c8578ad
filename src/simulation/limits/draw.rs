//! Makes a case from a seed. Each option is drawn by itself, and a mix that dripfeed refuses is
//! drawn again.

use super::case::*;
use crate::units::Unit;

/// About the length of a line, so that byte limits bind as often as counts do.
const LINE: u64 = 40;
/// About the cost of a line.
const TOKENS: u64 = 10;
/// The last two hold what must be refused: no number, and more than a day of any rate.
const COSTS: [&[&str]; 6] = [
    &["10"],
    &["0"],
    &["0", "1", "25", "0", "9.2", "3", "30"],
    &["2", "0.1", "110", "7", "0"],
    &["10", "4", "0", "many", "12"],
    &["10", "4", "1000000000000"],
];

pub fn any_case(seed: u64) -> Case {
    let mut draw = Draw(fastrand::Rng::with_seed(seed));
    std::iter::repeat_with(|| draw.case()).find(Case::is_sound).unwrap()
}

/// A case with one override, which lasts from start to end.
pub fn overridden_case(seed: u64) -> Case {
    let mut draw = Draw(fastrand::Rng::with_seed(seed));
    let mut cases = std::iter::repeat_with(|| {
        // Lateness is drawn for each wake-up, so one spare wake-up would shift all that follow.
        let mut case = Case { spans: Vec::new(), sets: Vec::new(), lateness: 0, ..draw.case() };
        let to = draw.limit(case.unit);
        if draw.one_in(3) {
            case.spans.push(Span { minutes: None, to });
        } else {
            let target = draw.target(case.sharing);
            case.sets.push(Set { at: 0, target, to: Some(to), length: None });
        }
        case
    });
    cases.find(|case| case.is_sound() && case.as_if_given().is_some()).unwrap()
}

/// A case with keys, whose limits file has one line for them all.
pub fn all_named_case(seed: u64) -> Case {
    let mut draw = Draw(fastrand::Rng::with_seed(seed));
    let mut cases = std::iter::repeat_with(|| {
        let (spans, sets) = (Vec::new(), Vec::new());
        let case = Case { has_keys: true, sharing: None, spans, sets, lateness: 0, ..draw.case() };
        Case { named: vec![Named { name: "*", ..draw.named(&case) }], ..case }
    });
    cases.find(|case| case.is_sound() && case.without_limits_file().is_some()).unwrap()
}

struct Draw(fastrand::Rng);

impl Draw {
    fn case(&mut self) -> Case {
        let unit = self.unit();
        let is_replay = self.one_in(4);
        let has_keys = self.one_in(2);
        let sharing = self.maybe(2, Draw::sharing).filter(|_| !has_keys);
        let jobs = self.maybe(3, |draw| draw.jobs(has_keys));
        let queue = self.maybe(3, |draw| draw.amount(&[5, 60], unit));
        let mut sets = self.up_to(4, |draw| draw.set(unit, sharing));
        sets.sort_by_key(|set| set.at);
        let mut clumps = self.up_to(6, Draw::clump);
        clumps.push(Clump { at: 0, ..self.clump() });
        clumps.sort_by_key(|clump| clump.at);
        let mut case = Case {
            unit,
            pace: match is_replay {
                true => Pace::Replay { speed: self.pick(&[1, 10]) },
                false => Pace::Limit(self.limit(unit)),
            },
            prefers_bytes: !self.one_in(3),
            burst: None,
            spacing: Spacing::Even,
            drop: self.maybe(2, |draw| match queue {
                Some(_) => draw.pick(&[Victim::Newest, Victim::Oldest]),
                None => Victim::Newest,
            }),
            queue,
            has_keys,
            named: Vec::new(),
            has_pass: self.one_in(6),
            check: self.maybe(5, Draw::check),
            total: self.maybe(2, Draw::total).filter(|_| has_keys || is_replay),
            quotas: self.up_to(2, Draw::quota),
            backlog: self.maybe(8, |draw| draw.amount(&[2, 100], unit)).filter(|_| jobs.is_none()),
            reader: if jobs.is_some() { Reader::Prompt } else { self.reader() },
            jobs,
            sharing,
            spans: self.up_to(2, |draw| draw.span(unit)),
            sets,
            clumps,
            noon: self.pick(&[0, 500, 2000, 5300]),
            lateness: self.pick(&[0, 0, 3, 30]),
        };
        if let Pace::Limit(Limit::Rate(_)) = case.pace {
            case.burst = self.maybe(3, |draw| draw.amount(&[1, 5, 30], unit));
            case.spacing =
                self.pick(&[Spacing::Even, Spacing::Even, Spacing::Batch, Spacing::Poisson]);
        }
        if has_keys {
            case.named = self.up_to(3, |draw| draw.named(&case));
        }
        case
    }

    fn named(&mut self, case: &Case) -> Named {
        Named {
            name: self.pick(&["ax", "ay", "by", "a", "a*", "*x", "b*y", "*"]),
            rate: (!self.one_in(3)).then(|| self.limit(case.unit)),
            burst: self.maybe(4, |draw| draw.amount(&[1, 5, 30], case.unit)),
            quotas: self.up_to(1, |draw| match case.quotas.first() {
                Some(&quota) if draw.one_in(2) => draw.quota_like(quota),
                _ => draw.quota(),
            }),
            jobs_per_key: case.jobs.and(self.maybe(2, |draw| draw.pick(&[1, 2, 5]))),
        }
    }

    fn check(&mut self) -> Check {
        let bad_from = self.moment();
        let bad_until = bad_from + self.pick(&[0, 1200, 5000]);
        Check { length: self.pick(&[0, 20, 1500]), bad_from, bad_until, hangs: self.one_in(4) }
    }

    fn unit(&mut self) -> Unit {
        self.pick(&[Unit::Records, Unit::Records, Unit::Bytes, Unit::Tokens])
    }

    /// So many lines' worth.
    fn amount(&mut self, lines: &[u64], unit: Unit) -> u64 {
        let each = match unit {
            Unit::Records => 1,
            Unit::Bytes => LINE,
            Unit::Tokens => TOKENS,
        };
        self.pick(lines) * each
    }

    fn rate(&mut self, unit: Unit) -> Rate {
        let amount = self.amount(&[3, 7, 20, 100, 2000, 30_000], unit);
        Rate { amount, unit, period: self.pick(&[1000, 1000, 300, 2000]) }
    }

    fn total(&mut self) -> Rate {
        let unit = self.unit();
        self.rate(unit)
    }

    fn limit(&mut self, unit: Unit) -> Limit {
        if self.one_in(5) { Limit::Unlimited } else { Limit::Rate(self.rate(unit)) }
    }

    fn limit_or_pause(&mut self, unit: Unit) -> Limit {
        if self.one_in(4) { Limit::Pause } else { self.limit(unit) }
    }

    fn quota(&mut self) -> Quota {
        let unit = self.unit();
        if self.one_in(2) {
            return Quota::EachMinute(self.amount(&[15, 40], unit), unit);
        }
        let amount = self.amount(&[3, 10, 50], unit);
        Quota::Sliding(Rate { amount, unit, period: self.pick(&[200, 1000, 4000]) })
    }

    fn quota_like(&mut self, quota: Quota) -> Quota {
        let amount = self.amount(&[3, 20, 100], quota.unit());
        match quota {
            Quota::Sliding(rate) => Quota::Sliding(Rate { amount, ..rate }),
            Quota::EachMinute(_, unit) => Quota::EachMinute(amount, unit),
        }
    }

    fn span(&mut self, unit: Unit) -> Span {
        let minutes = self.pick(&[None, Some((-1, 0)), Some((0, 1)), Some((-1, 1)), Some((1, 2))]);
        Span { minutes, to: self.limit_or_pause(unit) }
    }

    fn target(&mut self, sharing: Option<Sharing>) -> Target {
        if sharing.is_some() && self.one_in(2) { Target::Name } else { Target::Pid }
    }

    fn set(&mut self, unit: Unit, sharing: Option<Sharing>) -> Set {
        let to = (!self.one_in(5)).then(|| self.limit_or_pause(unit));
        let length = self.maybe(2, |draw| draw.pick(&[150, 1000, 4000])).filter(|_| to.is_some());
        Set { at: self.moment(), target: self.target(sharing), to, length }
    }

    fn sharing(&mut self) -> Sharing {
        // A run that ends waits for its last reply in one go, which would take the store's clock
        // ahead of any other run's.
        let (processes, round_trip) = self.pick(&[(1, 0), (1, 2), (1, 30), (2, 0)]);
        Sharing { processes, round_trip }
    }

    fn jobs(&mut self, has_keys: bool) -> Jobs {
        Jobs {
            slots: self.pick(&[1, 4, 50]),
            batch: self.pick(&[1, 1, 3]),
            retries: self.pick(&[0, 2]),
            length: self.pick(&[1, 40, 700]),
            per_key: self.maybe(2, |draw| draw.pick(&[1, 2])).filter(|_| has_keys),
            has_fail_if: self.one_in(3),
        }
    }

    fn reader(&mut self) -> Reader {
        match self.0.u8(..4) {
            0 => Reader::Stalls { at: self.moment(), length: self.pick(&[400, 1500, 5000]) },
            1 => {
                Reader::Rests { works: self.pick(&[1, 200, 1000]), rests: self.pick(&[300, 2000]) }
            }
            _ => Reader::Prompt,
        }
    }

    fn clump(&mut self) -> Clump {
        let (lines, keys) = (self.pick(&[1, 4, 15, 60]), self.pick(&[1, 2, 4]));
        // One bad cost ends a stream, so most cases must have none.
        let costs = if self.one_in(5) { self.pick(&COSTS) } else { self.pick(&COSTS[..4]) };
        Clump { at: self.moment(), lines, keys, padding: self.pick(&[0, 15, 37]), costs }
    }

    fn moment(&mut self) -> u64 {
        match self.0.u8(..5) {
            0 => 0,
            1 => 500 * self.0.u64(..12),
            _ => self.0.u64(..8000),
        }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn maybe<T>(&mut self, odds: u32, draw: impl FnOnce(&mut Draw) -> T) -> Option<T> {
        self.one_in(odds).then(|| draw(self))
    }

    fn up_to<T>(&mut self, most: usize, mut draw: impl FnMut(&mut Draw) -> T) -> Vec<T> {
        (0..self.0.usize(..=most)).map(|_| draw(self)).collect()
    }
}
