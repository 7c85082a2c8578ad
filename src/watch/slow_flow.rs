//! The notice for a flow that has records ready, yet gets under 80% of RATE for ten seconds.

use std::time::Duration;

use super::options::Options;
use crate::counters::Counters;
use crate::text;
use crate::units::{Cost, Hold, Time, Unit};

const JUDGED_OVER: Duration = Duration::from_secs(10);
const WELL_UNDER: f64 = 0.8;
/// One or two waits are a hiccup, however long they last.
const FEWEST_WAITS: u32 = 3;
/// Waits that add up to less than this part of the time are not what holds the flow.
const NEGLIGIBLE: f64 = 0.1;
/// A job that takes less time than this is mostly the cost of starting it.
const SHORT_JOB: Duration = Duration::from_millis(10);
/// Starting fewer jobs a second than this fills no CPU.
const FEWEST_COSTLY_STARTS: f64 = 50.0;
/// A turn that comes this much later than the rate called for follows Ctrl-Z or the like.
const SUSPENDED: Duration = Duration::from_secs(1);

pub struct SlowFlow {
    options: Options,
    /// The end of the previous turn, and what the counters said then.
    previous: Sample,
    period: Period,
    /// The wait for the reader or a job slot that is going on. It lasts until the next release.
    wait: Option<Wait>,
    /// What had been released when the wait before that ended.
    released_by_last_wait: u64,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    at: Time,
    hold: Hold,
    unread: u64,
    released: Cost,
    target_rate: Option<f64>,
}

/// The time being judged. Its amounts are what RATE allowed, in the rate's unit.
#[derive(Default)]
struct Period {
    start: Sample,
    allowed: f64,
    lost_to_reader: f64,
    lost_to_slots: f64,
    /// To the input, a quota, a pause or the store.
    lost_elsewhere: f64,
    waits: u32,
    rests: u32,
    /// The backlog that would have covered the longest rest.
    backlog_needed: f64,
    most_running: u64,
    attempts: u32,
    attempt_time: Duration,
}

struct Wait {
    hold: Hold,
    /// What lay unread when it began.
    backlog: u64,
    lost: f64,
}

impl SlowFlow {
    /// `None` where there is no one rate to fall short of, or the report gives a verdict instead.
    pub fn new(options: Options) -> Option<SlowFlow> {
        let (previous, period) = Default::default();
        let flow = SlowFlow { options, previous, period, wait: None, released_by_last_wait: 0 };
        (!options.has_keys && !options.report).then_some(flow)
    }

    pub fn observe(&mut self, now: Time, counters: &Counters) {
        let &Counters { hold, released, target_rate, .. } = counters;
        let unit = self.options.unit;
        let unread = released.of(unit).saturating_sub(counters.taken.of(unit));
        let sample = Sample { at: now, hold, unread, released, target_rate };
        let previous = std::mem::replace(&mut self.previous, sample);
        let Some(rate) = previous.target_rate.filter(|_| counters.replay.is_none()) else {
            return self.start_period();
        };
        let elapsed = now - previous.at;
        let is_overdue = elapsed.saturating_sub(SUSPENDED).as_secs_f64() * rate > 1.0;
        if is_overdue && previous.hold == Hold::Rate && self.wait.is_none() {
            return self.start_period();
        }
        self.add_time(previous, rate * elapsed.as_secs_f64());
        self.period.most_running = self.period.most_running.max(counters.jobs.running);
        for attempt in &counters.jobs.ended {
            self.period.attempts += 1;
            self.period.attempt_time += now - attempt.started;
        }
        // A period ends with a release, so that it holds only whole waits.
        if released != previous.released {
            self.end_wait(previous.released.of(unit));
            if now - self.period.start.at >= JUDGED_OVER {
                self.judge();
            }
        }
        if self.wait.is_none() && matches!(hold, Hold::Reader | Hold::Slot) {
            self.wait = Some(Wait { hold, backlog: unread, lost: 0.0 });
        }
    }

    fn start_period(&mut self) {
        (self.period, self.wait) = (Period { start: self.previous, ..Period::default() }, None);
    }

    fn add_time(&mut self, Sample { hold, unread, .. }: Sample, allowed: f64) {
        self.period.allowed += allowed;
        if matches!(hold, Hold::Input | Hold::Quota | Hold::Pause | Hold::Store) {
            self.period.lost_elsewhere += allowed;
        } else if let Some(wait) = &mut self.wait {
            wait.lost += allowed;
        } else if unread > 1 && !self.options.has_jobs {
            // What a reader takes late is charged again, so this wait for the rate is its doing.
            self.period.lost_to_reader += allowed;
        }
    }

    fn end_wait(&mut self, released: u64) {
        let Some(Wait { hold, backlog, lost }) = self.wait.take() else { return };
        let since_last_wait =
            released - std::mem::replace(&mut self.released_by_last_wait, released);
        let period = &mut self.period;
        period.waits += 1;
        if hold == Hold::Slot {
            period.lost_to_slots += lost;
            return;
        }
        period.lost_to_reader += lost;
        // A reader that is simply slower takes one backlog between waits, or makes only short ones.
        if lost.min(since_last_wait as f64) > 2.0 * backlog as f64 {
            period.rests += 1;
            period.backlog_needed = period.backlog_needed.max(backlog as f64 + lost);
        }
    }

    fn judge(&mut self) {
        let Period { start, allowed, lost_elsewhere, .. } = self.period;
        let released = self.previous.released - start.released;
        let got = released.of(self.options.unit) as f64;
        // Records that cost no tokens say nothing about the rate.
        if got > 0.0 && got < WELL_UNDER * allowed && lost_elsewhere < NEGLIGIBLE * allowed {
            let seconds = (self.previous.at - start.at).as_secs_f64();
            match self.cause(released, seconds) {
                Some(cause) => crate::notice::once(|| {
                    let got = self.options.noun().speed(got / seconds);
                    let asked = text::speed(allowed / seconds, self.options.unit);
                    format!("the flow is {got}, not {asked}: {cause}")
                }),
                // The period goes on, until it shows whether these waits are the rule.
                None if (1..FEWEST_WAITS).contains(&self.period.waits) => return,
                None => {}
            }
        }
        self.start_period();
    }

    /// What the flow waits for, and the cure.
    fn cause(&self, released: Cost, seconds: f64) -> Option<String> {
        let Period { allowed, lost_to_reader, lost_to_slots, waits, .. } = self.period;
        let (got, lost) = (released.of(self.options.unit) as f64, lost_to_reader + lost_to_slots);
        let starts_per_second = released.records as f64 / seconds;
        if got < WELL_UNDER * (allowed - lost) {
            // The flow was slow even between its waits. On a shared bucket, that is its share.
            let starts_jobs = self.options.has_jobs && starts_per_second >= FEWEST_COSTLY_STARTS;
            (starts_jobs && !self.options.is_shared).then(|| self.full_cpu())
        } else if waits < FEWEST_WAITS || lost < NEGLIGIBLE * allowed {
            None
        } else if lost_to_slots > lost_to_reader {
            self.slots_cause(starts_per_second * allowed / got)
        } else {
            Some(self.reader_cause())
        }
    }

    fn slots_cause(&self, starts_per_second_asked: f64) -> Option<String> {
        let length = self.period.attempt_time.checked_div(self.period.attempts)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        if length < SHORT_JOB
            && self.period.most_running >= cores as u64
            && !self.options.has_workers
        {
            return Some(self.full_cpu());
        }
        let option = if self.options.has_workers { "--workers" } else { "-j" };
        let slots = round_up(starts_per_second_asked * length.as_secs_f64());
        Some(format!(
            "it waits for a job slot; jobs take {}, so that rate needs {option} {}",
            text::span(length),
            slots.max(self.period.most_running + 1)
        ))
    }

    fn reader_cause(&self) -> String {
        if self.options.has_jobs || self.period.rests < 2 {
            return "it waits for the reader, which is slower than that or reads only at intervals"
                .into();
        }
        let backlog = round_up(self.period.backlog_needed);
        let backlog = match self.options.unit {
            Unit::Records | Unit::Tokens => backlog.to_string(),
            Unit::Bytes => text::size(backlog).replace(' ', ""),
        };
        format!(
            "it waits for the reader, which keeps up but rests; --backlog {backlog} would send on \
             through a rest, and the reader would then get that much at once"
        )
    }

    fn full_cpu(&self) -> String {
        match self.options.has_workers {
            true => {
                "the CPU is full; give each worker several records at a time with --batch".into()
            }
            false => "starting processes has filled the CPU, so a larger -j would not help; keep \
                      the command running with --workers, or give it several records with --batch"
                .into(),
        }
    }
}

/// To a whole number with two significant digits.
fn round_up(figure: f64) -> u64 {
    // A measured 10.001 is 10.
    let whole = (figure * 0.999).ceil().max(1.0) as u64;
    whole.next_multiple_of(10_u64.pow(whole.ilog10().saturating_sub(1)))
}
