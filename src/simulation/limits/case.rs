//! One run as plain data: its options, its input, and what happens around it. Times are in
//! milliseconds from its start.

use std::fmt::{self, Display};

use crate::settings::Task;
use crate::simulation::task;
use crate::units::Unit;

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
}

/// A line of input, which reads `STAMP KEY NUMBER PADDING`.
pub struct Record {
    pub at: u64,
    pub key: char,
    pub text: String,
}

impl Record {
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

    pub fn cuts_anywhere(&self) -> bool {
        let needs_records = self.drop.is_some() || self.has_keys || self.jobs.is_some();
        let counts_bytes = self.quotas.iter().all(|quota| quota.unit() == Unit::Bytes);
        self.prefers_bytes
            && self.unit == Unit::Bytes
            && counts_bytes
            && !(needs_records || self.is_replay())
    }

    /// Whether dripfeed accepts it, and it has an end.
    pub fn is_sound(&self) -> bool {
        let Ok(Task::Run(_)) = task(&self.command_line()) else { return false };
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
        Some(Case { pace, spans: Vec::new(), sets: Vec::new(), ..self.clone() })
            .filter(Case::is_sound)
    }

    pub fn records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for &Clump { at, lines, keys, padding } in &self.clumps {
            for index in 0..lines {
                let (key, number) = ((b'a' + (index % keys) as u8) as char, records.len());
                let stamp = format!("{}.{:03}", 1_700_000_000 + at / 1000, at % 1000);
                let text = format!("{stamp} {key} {number:03} {}\n", "x".repeat(padding));
                records.push(Record { at, key, text });
            }
        }
        records
    }

    pub fn command_line(&self) -> String {
        let amount = |amount: u64| format!("{amount}{}", suffix(self.unit));
        let mut words = vec![match self.pace {
            Pace::Limit(limit) => limit.to_string(),
            Pace::Replay { speed } => format!("{speed}x"),
        }];
        let is_count =
            matches!(self.pace, Pace::Limit(Limit::Rate(_))) && self.unit == Unit::Records;
        words.extend((!is_count && !self.cuts_anywhere()).then(|| "-l".into()));
        words.extend(self.burst.map(|burst| format!("--burst {}", amount(burst))));
        words.extend(match self.spacing {
            Spacing::Even => None,
            Spacing::Batch => Some("--spacing batch".into()),
            Spacing::Poisson => Some("--spacing poisson --seed 1".into()),
        });
        words.extend(self.drop.map(|victim| match victim {
            Victim::Newest => "--drop".into(),
            Victim::Oldest => "--drop=oldest".into(),
        }));
        words.extend(self.queue.map(|queue| format!("--queue {}", amount(queue))));
        words.extend(self.has_keys.then(|| "--key field:2".into()));
        words.extend(self.total.map(|total| format!("--total {total}")));
        words.extend(self.quotas.iter().map(|quota| format!("--quota {quota}")));
        words.extend(self.backlog.map(|backlog| format!("--backlog {}", amount(backlog))));
        words.extend(self.spans.iter().map(|span| format!("--during {span}")));
        words.extend(self.sharing.map(|_| "--shared NAME".into()));
        if let Some(Jobs { slots, batch, retries, .. }) = self.jobs {
            words.push(format!("-j{slots}"));
            words.extend((batch > 1).then(|| format!("--batch {batch}")));
            words.extend((retries > 0).then(|| format!("--retries {retries}")));
            words.push("-- job".into());
        }
        words.join(" ")
    }
}

impl Quota {
    pub fn unit(self) -> Unit {
        match self {
            Quota::Sliding(Rate { unit, .. }) | Quota::EachMinute(_, unit) => unit,
        }
    }
}

impl Set {
    /// What follows `set NAME` or `set --pid PID`.
    pub fn words(&self) -> String {
        let length = self.length.map_or(String::new(), |length| format!(" --for {length}ms"));
        match self.to {
            None => "--clear".into(),
            Some(Limit::Pause) => format!("--pause{length}"),
            Some(limit) => format!("{limit}{length}"),
        }
    }
}

fn suffix(unit: Unit) -> &'static str {
    match unit {
        Unit::Records => "",
        Unit::Bytes => "B",
        Unit::Tokens => "tokens",
    }
}

impl Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}/", self.amount, suffix(self.unit))?;
        if self.period == 1000 { write!(out, "s") } else { write!(out, "{}ms", self.period) }
    }
}

impl Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Limit::Rate(rate) => rate.fmt(out),
            Limit::Unlimited => write!(out, "unlimited"),
            Limit::Pause => write!(out, "pause"),
        }
    }
}

impl Display for Quota {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Quota::Sliding(rate) => rate.fmt(out),
            Quota::EachMinute(amount, unit) => write!(out, "{amount}{}/minute@UTC", suffix(unit)),
        }
    }
}

impl Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let clock =
            |minutes: i64| format!("{:02}:{:02}", (720 + minutes) / 60, (720 + minutes) % 60);
        let (start, end) = self.minutes.unwrap_or((-720, 720));
        write!(out, "{}-{}={}", clock(start), clock(end), self.to)
    }
}

/// The command line, and a script of all else.
impl Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "  dripfeed {}", self.command_line())?;
        if let Some(Sharing { processes, round_trip }) = self.sharing {
            writeln!(out, "    as {processes} processes, {round_trip} ms from the store and back")?;
        }
        for Clump { at, lines, keys, padding } in &self.clumps {
            writeln!(out, "    {at} ms: {lines} lines of {} bytes, {keys} keys", 22 + padding)?;
        }
        for set in &self.sets {
            let target = if set.target == Target::Pid { "--pid PID" } else { "NAME" };
            writeln!(out, "    {} ms: dripfeed set {target} {}", set.at, set.words())?;
        }
        if self.noon > 0 {
            writeln!(out, "    {} ms: it is 12:00", self.noon)?;
        }
        match self.reader {
            Reader::Prompt => {}
            Reader::Stalls { at, length } => {
                writeln!(out, "    {at} ms: the reader stalls for {length} ms")?
            }
            Reader::Rests { works, rests } => {
                writeln!(out, "    the reader works for {works} ms and rests for {rests} ms")?
            }
        }
        if let Some(Jobs { length, .. }) = self.jobs {
            writeln!(out, "    jobs take {length} ms, and some fail")?;
        }
        if self.lateness > 0 {
            writeln!(out, "    wake-ups are up to {} ms late", self.lateness)?;
        }
        Ok(())
    }
}
