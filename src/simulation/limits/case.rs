//! One run as plain data: its options, its input, and what happens around it. Times are in
//! milliseconds from its start.

use crate::settings::Task;
use crate::simulation::task;
use crate::units::{Cost, Unit};

const KEYS: [&str; 4] = ["ax", "ay", "bx", "by"];

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// What RATE and every change of it count.
    pub unit: Unit,
    pub pace: Pace,
    /// Leaves out `-l`, where that lets a byte rate cut anywhere.
    pub prefers_bytes: bool,
    pub burst: Option<u64>,
    pub spacing: Spacing,
    pub drop: Option<Victim>,
    pub queue: Option<u64>,
    pub has_keys: bool,
    /// The lines of a `--limits` file.
    pub named: Vec<Named>,
    /// Whether `--pass` picks out every tenth record.
    pub has_pass: bool,
    pub check: Option<Check>,
    pub total: Option<Rate>,
    pub quotas: Vec<Quota>,
    pub backlog: Option<u64>,
    pub reader: Reader,
    pub jobs: Option<Jobs>,
    pub sharing: Option<Sharing>,
    pub spans: Vec<Span>,
    /// In order of time.
    pub sets: Vec<Set>,
    pub clumps: Vec<Clump>,
    /// When the local clock reads 12:00.
    pub noon: u64,
    /// The most by which a wake-up is late.
    pub lateness: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub amount: u64,
    pub unit: Unit,
    pub period: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Rate(Rate),
    Unlimited,
    Pause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Limit(Limit),
    Replay { speed: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spacing {
    Even,
    Batch,
    Poisson,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Victim {
    Newest,
    Oldest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quota {
    Sliding(Rate),
    EachMinute(u64, Unit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reader {
    Prompt,
    /// Once, at its first read from that time on.
    Stalls {
        at: u64,
        length: u64,
    },
    /// Reads promptly for `works`, then not at all for `rests`, and so on.
    Rests {
        works: u64,
        rests: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jobs {
    pub slots: u64,
    pub batch: u64,
    pub retries: u32,
    pub length: u64,
    pub per_key: Option<u64>,
    /// Whether first attempts fail only by what they print, which `--fail-if` must see.
    pub has_fail_if: bool,
}

/// A line of a limits file.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    /// A key, or a pattern with one `*`.
    pub name: &'static str,
    pub rate: Option<Limit>,
    pub burst: Option<u64>,
    pub quotas: Vec<Quota>,
    pub jobs_per_key: Option<u64>,
}

/// A `--while` command, which passes unless it starts in the bad spell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Check {
    pub length: u64,
    pub bad_from: u64,
    pub bad_until: u64,
    /// In the bad spell it passes too late, rather than fail.
    pub hangs: bool,
}

/// The processes all have the same options, input and `set --pid`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sharing {
    pub processes: usize,
    pub round_trip: u64,
}

/// A `--during`, in whole minutes from noon, or all day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub minutes: Option<(i64, i64)>,
    pub to: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Set {
    pub at: u64,
    pub target: Target,
    /// `None` is `--clear`.
    pub to: Option<Limit>,
    pub length: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Pid,
    Name,
}

/// Lines that arrive together, or in a replay have the same stamp. They take turns among the
/// first `keys` keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clump {
    pub at: u64,
    pub lines: usize,
    pub keys: usize,
    pub padding: usize,
    /// The lines take these in turn.
    pub costs: &'static [&'static str],
}

/// A line of input, which reads `STAMP KEY NUMBER COST PADDING`.
pub struct Record {
    pub at: u64,
    /// `None` without `--key`.
    pub key: Key,
    /// `None` if its cost cannot be read.
    pub tokens: Option<u64>,
    /// Whether it matches `--pass`.
    pub is_free: bool,
    pub text: String,
}

pub type Key = Option<&'static str>;

impl Record {
    pub fn cost(&self) -> Cost {
        match self.is_free {
            true => Cost::ZERO,
            false => {
                Cost { records: 1, bytes: self.text.len() as u64, tokens: self.tokens.unwrap_or(0) }
            }
        }
    }

    /// The place in the input of the record with this text.
    pub fn number_in(text: &str) -> Option<usize> {
        text.split(' ').nth(2)?.parse().ok()
    }
}

impl Jobs {
    /// How many attempts fail, of the job that starts with this record.
    pub fn failures(first_record: usize) -> u32 {
        [0, 1, 0, 0, 2, 0, u32::MAX][first_record % 7]
    }
}

impl Case {
    pub fn is_replay(&self) -> bool {
        matches!(self.pace, Pace::Replay { .. })
    }

    pub fn drops_at_once(&self) -> bool {
        self.drop.is_some() && self.queue.is_none()
    }

    pub fn has_costs(&self) -> bool {
        let quotas = self.quotas.iter().chain(self.named.iter().flat_map(|line| &line.quotas));
        let units = quotas.map(|quota| quota.unit()).chain(self.total.map(|total| total.unit));
        units.chain([self.unit]).any(|unit| unit == Unit::Tokens)
    }

    /// "An exact key wins, and then the first pattern."
    pub fn line_for(&self, key: Key) -> Option<&Named> {
        let key = key?;
        let fits = |(start, end)| key.strip_prefix(start).is_some_and(|it| it.ends_with(end));
        let exact = self.named.iter().find(|line| line.name == key);
        exact.or_else(|| self.named.iter().find(|line| line.name.split_once('*').is_some_and(fits)))
    }

    /// A line's quota replaces the command line's of the same unit and period.
    pub fn quotas_for(&self, key: Key) -> Vec<Quota> {
        let own = self.line_for(key).map_or(&[][..], |line| &line.quotas);
        let kept = self.quotas.iter().filter(|quota| !own.iter().any(|it| it.is_like(**quota)));
        kept.chain(own).copied().collect()
    }

    pub fn burst_for(&self, key: Key) -> Option<u64> {
        self.line_for(key).and_then(|line| line.burst).or(self.burst)
    }

    pub fn jobs_for(&self, key: Key) -> Option<u64> {
        self.line_for(key).and_then(|line| line.jobs_per_key).or(self.jobs?.per_key)
    }

    pub fn cuts_anywhere(&self) -> bool {
        let needs_records = self.drop.is_some() || self.has_keys || self.jobs.is_some();
        let counts_bytes = self.quotas.iter().all(|quota| quota.unit() == Unit::Bytes);
        self.prefers_bytes
            && self.unit == Unit::Bytes
            && counts_bytes
            && !(needs_records || self.has_pass || self.has_costs() || self.is_replay())
    }

    /// Whether dripfeed accepts it, and it has an end.
    pub fn is_sound(&self) -> bool {
        let mut spans = self.spans.iter().map(|span| span.to);
        let names_unit = matches!(self.pace, Pace::Limit(Limit::Rate(_)))
            || spans.any(|to| matches!(to, Limit::Rate(_)));
        let fits_bucket = match self.sharing {
            Some(_) => self.total.is_none_or(|total| total.unit == self.unit),
            None => self.sets.iter().all(|set| set.target == Target::Pid),
        };
        // `set --pid` refuses to cap a replay in another unit than its total's.
        let fits_total = self.has_keys
            || self.sets.is_empty()
            || self.total.is_none_or(|total| total.unit == self.unit);
        (names_unit || self.unit == Unit::Records)
            && fits_bucket
            && fits_total
            && !self.ends_paused()
            && self.with_command_line(|line| matches!(task(line), Ok(Task::Run(_))))
    }

    /// The same run, given the rate that this one is overridden to from start to end. An override
    /// only caps a replay, so there only `unlimited` has a counterpart: the replay left alone.
    pub fn as_if_given(&self) -> Option<Case> {
        let to = match (&self.spans[..], &self.sets[..]) {
            (&[Span { minutes: None, to }], []) => to,
            // Batches are counted from the start of the bucket, and `set NAME` starts it.
            ([], [Set { target: Target::Name, .. }]) if self.spacing == Spacing::Batch => {
                return None;
            }
            ([], &[Set { at: 0, to, length: None, .. }]) => to?,
            _ => return None,
        };
        let pace = match self.pace {
            Pace::Limit(_) => Pace::Limit(to),
            replay => (to == Limit::Unlimited).then_some(replay)?,
        };
        let mut given = Case { pace, spans: Vec::new(), sets: Vec::new(), ..self.clone() };
        for line in &mut given.named {
            let own = line.rate.unwrap_or(self.given_limit());
            // Of two spellings of one speed, the manual does not say which is kept.
            if own != to && own.per_second() == to.per_second() {
                return None;
            }
            // A slower rate can have a larger AMOUNT, which must not raise the key's burst.
            if let (Limit::Rate(own), Limit::Rate(cap)) = (own, to)
                && cap.amount > own.amount
                && to.per_second() < Limit::Rate(own).per_second()
            {
                return None;
            }
            line.rate = Some(if to.per_second() < own.per_second() { to } else { own });
        }
        Some(given).filter(Case::is_sound)
    }

    /// The same run, with the one line that names every key moved to the command line.
    pub fn without_limits_file(&self) -> Option<Case> {
        let [line @ Named { name: "*", .. }] = &self.named[..] else { return None };
        let key = Some(KEYS[0]);
        let given = Case {
            pace: line.rate.map_or(self.pace, Pace::Limit),
            burst: self.burst_for(key),
            quotas: self.quotas_for(key),
            jobs: self.jobs.map(|jobs| Jobs { per_key: self.jobs_for(key), ..jobs }),
            named: Vec::new(),
            ..self.clone()
        };
        // A line caps a replay, which a RATE in its place would end.
        if self.is_replay() && line.rate.is_some() {
            return None;
        }
        let is_overridden = !(self.spans.is_empty() && self.sets.is_empty());
        Some(given).filter(|given| !is_overridden && given.is_sound())
    }

    pub fn given_limit(&self) -> Limit {
        match self.pace {
            Pace::Limit(limit) => limit,
            Pace::Replay { .. } => Limit::Unlimited,
        }
    }

    pub fn records(&self) -> Vec<Record> {
        let (mut records, has_costs) = (Vec::new(), self.has_costs());
        for &Clump { at, lines, keys, padding, costs } in &self.clumps {
            for index in 0..lines {
                let (key, number) = (KEYS[index % keys], records.len());
                let cost = if has_costs { costs[index % costs.len()] } else { "0" };
                let stamp = format!("{}.{:03}", 1_700_000_000 + at / 1000, at % 1000);
                records.push(Record {
                    at,
                    key: self.has_keys.then_some(key),
                    tokens: cost.parse::<f64>().ok().map(|cost| cost.ceil() as u64),
                    is_free: self.has_pass && number % 10 == 3,
                    text: format!("{stamp} {key} {number:03} {cost} {}\n", "x".repeat(padding)),
                });
            }
        }
        records
    }
}

impl Limit {
    pub fn per_second(self) -> f64 {
        match self {
            Limit::Rate(Rate { amount, period, .. }) => amount as f64 * 1000.0 / period as f64,
            Limit::Unlimited => f64::INFINITY,
            Limit::Pause => 0.0,
        }
    }
}

impl Quota {
    pub fn amount(self) -> u64 {
        let (Quota::Sliding(Rate { amount, .. }) | Quota::EachMinute(amount, _)) = self;
        amount
    }

    fn is_like(self, other: Quota) -> bool {
        let period =
            |quota| if let Quota::Sliding(rate) = quota { Some(rate.period) } else { None };
        self.unit() == other.unit() && period(self) == period(other)
    }

    pub fn unit(self) -> Unit {
        match self {
            Quota::Sliding(Rate { unit, .. }) | Quota::EachMinute(_, unit) => unit,
        }
    }
}
