//! `--stats`: a JSON line each second.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Options;
use super::report::Findings;
use crate::counters::Counters;
use crate::units::{Cost, Hold, NANOS_PER_SECOND, Time};

pub struct Stats {
    options: Options,
    file: File,
    name: String,
    /// When the last line was written, and how much had been released by then.
    last: (Time, u64),
}

impl Stats {
    pub fn new(options: Options, file: File, name: String) -> Stats {
        Stats { options, file, name, last: (Time::START, 0) }
    }

    pub fn wake(&self) -> Time {
        Time((self.last.0.0 + 1).next_multiple_of(NANOS_PER_SECOND))
    }

    pub fn observe(&mut self, now: Time, counters: &Counters) -> Result<()> {
        if now < self.wake() {
            return Ok(());
        }
        let line = self.line(now, counters);
        self.last = (now, counters.released.of(self.options.unit));
        self.write(&line)
    }

    /// In the last line, `rate` is the average of the whole run.
    pub fn finish(
        &mut self,
        now: Time,
        counters: &Counters,
        unsent: Cost,
        findings: Option<&Findings>,
    ) -> Result<()> {
        self.last = (Time::START, 0);
        let mut line = self.line(now, counters);
        line["final"] = true.into();
        line["waiting_for"] = Value::Null;
        line["unsent"] = unsent.of(self.options.unit).into();
        if self.options.has_keys {
            line["dropped_by_key"] = counters.keys.drops.worst(1000).into_iter().collect();
        }
        if let (Value::Object(line), Some(Value::Object(mut found))) =
            (&mut line, findings.map(|found| json!(found)))
        {
            line.append(&mut found);
        }
        self.write(&line)
    }

    fn line(&self, now: Time, counters: &Counters) -> Value {
        let unit = self.options.unit;
        let released = counters.released.of(unit) - self.last.1;
        let mut line = json!({
            "elapsed_s": (now.seconds() * 1e6).round() / 1e6,
            "unit": unit,
            "passed": counters.passed.of(unit),
            "dropped": counters.dropped.of(unit),
            "queued": counters.queued.of(unit),
            "bytes": counters.passed.bytes,
            "rate": released as f64 / (now - self.last.0).as_secs_f64(),
            "target_rate": counters.target_rate,
            "waiting_for": Some(counters.hold).filter(|&hold| hold != Hold::Nothing),
            "quota_wait_s": (counters.quota_opens - now).as_secs_f64(),
        });
        if self.options.has_keys {
            line["keys"] = counters.keys.live.into();
        }
        if self.options.has_jobs {
            let jobs = &counters.jobs;
            line["jobs"] = json!({
                "attempts": counters.released.records,
                "running": jobs.running,
                "retrying": jobs.retrying,
                "succeeded": jobs.succeeded,
                "failed": jobs.failed,
                "skipped": counters.resumed,
            });
        }
        line
    }

    fn write(&mut self, line: &Value) -> Result<()> {
        let written = self.file.write_all(format!("{line}\n").as_bytes());
        written.with_context(|| format!("cannot write to {}", self.name))
    }
}
