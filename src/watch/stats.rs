//! The counters as JSON: a line each second for `--stats`, and one for `status --pid --json`.

use serde_json::{Value, json};

use super::options::Options;
use super::progress::Gauges;
use super::report::Findings;
use crate::counters::{Counters, KeyRanking};
use crate::output::SideFile;
use crate::units::{Cost, Hold, NANOS_PER_SECOND, Override, OverrideSource, Time};

pub struct Stats {
    options: Options,
    file: SideFile,
    /// When the last line was due, and how much had been released by then.
    last: (Time, u64),
}

impl Stats {
    pub fn new(options: Options, file: SideFile) -> Stats {
        Stats { options, file, last: (Time::START, 0) }
    }

    pub fn wake(&self) -> Time {
        Time((self.last.0.0 + 1).next_multiple_of(NANOS_PER_SECOND))
    }

    pub fn observe(&mut self, now: Time, counters: &Counters, hold: Hold) {
        if now < self.wake() {
            return;
        }
        let released = counters.released.of(self.options.unit);
        let (then, before) = std::mem::replace(&mut self.last, (now, released));
        // Every line holds the totals, so a reader that has stalled can do without some.
        if !self.file.is_backed_up() {
            let rate = released.saturating_sub(before) as f64 / (now - then).as_secs_f64();
            self.write(&line(&self.options, now, counters, hold, Some(rate)));
        }
    }

    /// In the last line, `rate` is the average of the whole run.
    pub fn finish(
        &self,
        now: Time,
        counters: &Counters,
        keys: &dyn KeyRanking,
        unsent: Cost,
        findings: Option<&Findings>,
    ) {
        let average = counters.released.of(self.options.unit) as f64 / now.seconds();
        let mut line = line(&self.options, now, counters, Hold::Nothing, Some(average));
        line["final"] = true.into();
        line["unsent"] = unsent.of(self.options.unit).into();
        if self.options.has_keys {
            line["dropped_by_key"] = keys.most_dropped(1000).into_iter().collect();
        }
        if let (Value::Object(line), Value::Object(mut found)) = (&mut line, json!(findings)) {
            line.append(&mut found);
        }
        self.write(&line);
    }

    fn write(&self, line: &Value) {
        self.file.write_lines(format!("{line}\n").as_bytes());
    }
}

pub fn status(options: &Options, now: Time, counters: &Counters, gauges: &Gauges) -> Value {
    let reading = gauges.read(now, counters);
    let mut line = line(options, now, counters, gauges.holds.at(now), reading.rate);
    let ends = counters.overridden.map_or(Time::NEVER, |overridden| overridden.ends);
    line["pid"] = std::process::id().into();
    line["percent"] = reading.percent().into();
    line["eta_s"] = reading.time_left.map(|left| left.as_secs()).into();
    line["paused"] = (counters.current_override() == Some(Override::Pause)).into();
    line["overridden"] = counters.overridden.is_some().into();
    line["override_ends_in_s"] = (ends < Time::NEVER).then(|| (ends - now).as_secs_f64()).into();
    line
}

fn line(options: &Options, now: Time, counters: &Counters, hold: Hold, rate: Option<f64>) -> Value {
    let unit = options.unit;
    let pause = counters.overridden.filter(|overridden| overridden.to == Override::Pause);
    let mut line = json!({
        "elapsed_s": (now.seconds() * 1e6).round() / 1e6,
        "unit": unit,
        "passed": counters.passed.of(unit),
        "dropped": counters.dropped.of(unit),
        "queued": counters.queued.of(unit),
        "bytes": counters.passed.bytes,
        "rate": rate,
        "target_rate": counters.target_rate,
        "waiting_for": (hold != Hold::Nothing).then_some(hold),
        "paused_by": pause.map(|pause| match pause.by {
            OverrideSource::During => "during",
            OverrideSource::Set => "set",
            OverrideSource::While => "while",
        }),
        "quota_wait_s": (counters.quota_opens - now).as_secs_f64(),
    });
    if options.has_keys {
        line["keys"] = counters.keys.live.into();
    }
    if let Some(replay) = &counters.replay {
        line["speed"] = replay.speed.into();
        line["log_time"] = (!replay.log_time.is_empty()).then_some(&*replay.log_time).into();
    }
    if options.has_jobs {
        let jobs = &counters.jobs;
        line["jobs"] = json!({
            "attempts": counters.released.records,
            "running": jobs.running,
            "retrying": jobs.retrying,
            "succeeded": jobs.succeeded,
            "failed": jobs.failed,
            "skipped": counters.skipped.records,
        });
    }
    line
}
