//! A case as a user would type it.

use std::fmt::{self, Display};
use std::io::Write;

use super::case::*;
use crate::units::Unit;

impl Case {
    /// Gives `run` the command line, while the limits file that it names is there.
    pub fn with_command_line<T>(&self, run: impl FnOnce(&str) -> T) -> T {
        if self.named.is_empty() {
            return run(&self.command_line());
        }
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let text: String = self.named.iter().map(|line| self.limits_line(line) + "\n").collect();
        file.write_all(text.as_bytes()).unwrap();
        let path = shlex::try_quote(file.path().to_str().unwrap()).unwrap();
        run(&self.command_line().replace("FILE", &path))
    }

    fn limits_line(&self, line: &Named) -> String {
        let mut words = vec![line.name.to_owned()];
        words.extend(line.rate.map(|rate| rate.to_string()));
        words.extend(line.burst.map(|burst| format!("--burst {burst}{}", suffix(self.unit))));
        words.extend(line.quotas.iter().map(|quota| format!("--quota {quota}")));
        words.extend(line.jobs_per_key.map(|most| format!("--jobs-per-key {most}")));
        words.join(" ")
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
        words.extend((!self.named.is_empty()).then(|| "--limits FILE".into()));
        words.extend(self.has_costs().then(|| "--cost field:4".into()));
        words.extend(self.has_pass.then(|| "--pass '[xy] ..3 '".into()));
        words.extend(self.check.map(|_| "--while check".into()));
        words.extend(self.total.map(|total| format!("--total {total}")));
        words.extend(self.quotas.iter().map(|quota| format!("--quota {quota}")));
        words.extend(self.backlog.map(|backlog| format!("--backlog {}", amount(backlog))));
        words.extend(self.spans.iter().map(|span| format!("--during {span}")));
        words.extend(self.sharing.map(|_| "--shared NAME".into()));
        if let Some(Jobs { slots, batch, retries, per_key, has_fail_if, .. }) = self.jobs {
            words.push(format!("-j{slots}"));
            words.extend((batch > 1).then(|| format!("--batch {batch}")));
            words.extend((retries > 0).then(|| format!("--retries {retries}")));
            words.extend(per_key.map(|most| format!("--jobs-per-key {most}")));
            words.extend(has_fail_if.then(|| "--fail-if refused".into()));
            words.push("-- job".into());
        }
        words.join(" ")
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
        for line in &self.named {
            writeln!(out, "    FILE has: {}", self.limits_line(line))?;
        }
        for Clump { at, lines, keys, padding, costs } in &self.clumps {
            write!(out, "    {at} ms: {lines} lines of about {} bytes, {keys} keys", 25 + padding)?;
            if self.has_costs() { writeln!(out, ", costs {costs:?}") } else { writeln!(out) }?;
        }
        if let Some(Check { length, bad_from, bad_until, hangs }) = self.check {
            let fault = if hangs { "hangs" } else { "fails" };
            writeln!(out, "    a check takes {length} ms, and {fault} {bad_from}-{bad_until} ms")?;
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
