//! Processes that draw on one bucket, each doing with its share of it what the loop does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::{Duration, SystemTime};

use crate::limit::{Admission, Allowance, Items, Limits, Meter, Plan, State, Terms, Wait, admit};
use crate::os::{Ready, Waits};
use crate::settings::Task;
use crate::shared::memory::{Conditions, MemoryStore};
use crate::shared::{Change, SharedBucket, Summary};
use crate::units::{Cost, Hold, Now, Overridden, Override, OverrideSource, Time, Unit};

pub const NAME: &str = "bucket";
/// The loop wakes for the rate at most this often.
const TICK: Duration = Duration::from_millis(1);

pub fn ms(millis: u64) -> Time {
    Time::START + span(millis)
}

pub fn span(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What the command line makes of `words`.
pub fn limits(words: &str) -> Limits {
    let line = format!("dripfeed --shared {NAME} --store . {words}");
    match crate::cli::parse(line.split(' ').map(Into::into).collect()).unwrap() {
        Task::Run(run) => run.flow.schedule.pacer.plan.flow().clone(),
        _ => unreachable!("it is a paced run"),
    }
}

pub fn to_rate(words: &str) -> Override {
    Override::Rate(limits(words).rate())
}

/// What a process has to send.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// Endless records of this length, a thousand at hand.
    Lines(u64),
    /// Endless bytes, cut anywhere.
    Bytes,
    /// Endless records, offered one at a time, each of which occupies the process for this long.
    Jobs(Duration),
    /// So many records, and then the end.
    Few(u64),
    /// So many records at each interval. What is refused is dropped.
    Dropping(u64, Duration),
    /// A `take` of this cost, with this patience.
    Take(u64, Option<Duration>),
}

/// Items of one size.
#[derive(Clone, Copy)]
struct Row {
    count: u64,
    each: Cost,
}

impl Items for Row {
    fn total(&self) -> Cost {
        Cost::each(|unit| self.each.of(unit) * self.count)
    }

    fn first(&self) -> Cost {
        Row { count: self.count.min(1), ..*self }.total()
    }

    fn fit(&self, allowance: &Allowance) -> Cost {
        let within = |limit: Cost| {
            let by = |unit| limit.of(unit).checked_div(self.each.of(unit)).unwrap_or(u64::MAX);
            by(Unit::Records).min(by(Unit::Bytes)).min(self.count)
        };
        let mut count = within(allowance.limit());
        while count < self.count
            && allowance.after(Row { count, ..*self }.total()).admits(self.each)
        {
            count += 1;
        }
        Row { count, ..*self }.total()
    }

    fn split(&self, front: Cost) -> (Row, Row) {
        let count = front.records.checked_div(self.each.records);
        let count = count.unwrap_or_else(|| front.bytes / self.each.bytes);
        (Row { count, ..*self }, Row { count: self.count - count, ..*self })
    }
}

pub struct Process {
    /// `None` once it has exited or been killed.
    shared: Option<SharedBucket>,
    given: Plan,
    plan: Plan,
    private: State,
    own_override: Option<Overridden>,
    load: Load,
    unit: Unit,
    started: Time,
    /// The only entry of the agenda that counts.
    wakes: Time,
    at_hand: u64,
    next_arrival: Time,
    is_closing: bool,
    pub stretch: f64,
    pub sent: Vec<(Time, Cost)>,
    pub dropped: u64,
    /// The total time for which its producer was held up.
    pub held: Duration,
    pub refusal: Option<Wait>,
    pub notices: Vec<String>,
    pub error: Option<(Time, String)>,
}

pub struct World {
    pub store: MemoryStore,
    pub now: Time,
    pub processes: Vec<Process>,
    agenda: BinaryHeap<Reverse<(Time, usize)>>,
}

impl World {
    pub fn new(round_trip_ms: u64) -> World {
        World::with_conditions(
            Conditions { round_trip: span(round_trip_ms), ..Conditions::default() },
            1,
        )
    }

    pub fn with_conditions(conditions: Conditions, seed: u64) -> World {
        let store = MemoryStore::seeded(conditions, seed);
        World { store, now: Time::START, processes: Vec::new(), agenda: BinaryHeap::new() }
    }

    pub fn start(&mut self, words: &str, load: Load) -> usize {
        let limits = limits(words);
        let (unit, given) = (limits.unit(), Plan::for_flow(limits.clone()));
        let shared = match load {
            Load::Take(_, patience) => self.store.taker(NAME, limits, patience, self.now),
            _ => self.store.join(NAME, limits),
        };
        self.processes.push(Process {
            shared: Some(shared),
            plan: given.clone(),
            given,
            private: State::default(),
            own_override: None,
            load,
            unit,
            started: self.now,
            wakes: self.now,
            at_hand: if let Load::Few(count) = load { count } else { 0 },
            next_arrival: self.now,
            is_closing: false,
            stretch: 1.0,
            sent: Vec::new(),
            dropped: 0,
            held: Duration::ZERO,
            refusal: None,
            notices: Vec::new(),
            error: None,
        });
        self.agenda.push(Reverse((self.now, self.processes.len() - 1)));
        self.processes.len() - 1
    }

    pub fn kill(&mut self, process: usize) {
        self.processes[process].shared = None;
    }

    pub fn suspend(&mut self, process: usize, length: Duration) {
        self.wake_at(process, self.now + length);
    }

    /// Lets a process do something between its wake-ups.
    pub fn tell(&mut self, process: usize, action: impl FnOnce(&mut SharedBucket, Time)) {
        let Process { shared, private, .. } = &mut self.processes[process];
        let (shared, wall) = (shared.as_mut().unwrap(), self.store.wall(self.now));
        shared.advance(Now { time: self.now, wall }, &Ready::default(), private).unwrap();
        action(shared, self.now);
        self.wake_at(process, self.now);
    }

    pub fn set_pid(&mut self, process: usize, to: Option<Override>) {
        let leaks_by = to.filter(|&to| to != Override::Pause);
        let by_set = |to| Overridden { to, by: OverrideSource::Set, ends: Time::NEVER, leaks_by };
        self.processes[process].own_override = to.map(by_set);
        self.wake_at(process, self.now);
    }

    pub fn set(&mut self, change: Change) {
        self.store.set(self.now, NAME, change);
    }

    pub fn summary(&self) -> Option<Summary> {
        self.store.summary(self.now, NAME)
    }

    pub fn run_until(&mut self, millis: u64) -> &mut World {
        let mut wake_ups_now = 0;
        while let Some(&Reverse((time, index))) =
            self.agenda.peek().filter(|next| next.0.0 <= ms(millis))
        {
            self.agenda.pop();
            if self.processes[index].wakes == time {
                wake_ups_now = if time == self.now { wake_ups_now + 1 } else { 0 };
                assert!(wake_ups_now < 100 * self.processes.len() + 1000, "it spins at {time:?}");
                self.now = time;
                let wall = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.store.wall(time).0);
                let wakes = self.processes[index].wake(time, wall);
                self.wake_at(index, wakes.max(time));
            }
        }
        self.now = ms(millis);
        self
    }

    /// `take --max-wait 0` with no round trip: the milliseconds to wait, if it is refused.
    pub fn try_take(&mut self, words: &str, cost: u64) -> Result<(), u64> {
        let taker = self.start(words, Load::Take(cost, Some(Duration::ZERO)));
        self.run_until(self.now.0 / 1_000_000);
        let taker = &self.processes[taker];
        assert!(taker.shared.is_none() && taker.error.is_none(), "{:?}", taker.error);
        taker.refusal.map_or(Ok(()), |wait| Err((wait.first.as_secs_f64() * 1e3).round() as u64))
    }

    /// The same over a network, which takes up to a second: the wait, if it is refused.
    pub fn try_take_later(&mut self, words: &str) -> Option<Duration> {
        let taker = self.start(words, Load::Take(1, Some(Duration::ZERO)));
        self.run_until(self.now.0 / 1_000_000 + 1000).processes[taker]
            .refusal
            .map(|wait| wait.first)
    }

    /// What each process sent from one millisecond until another, in its unit.
    pub fn shares(&self, from: u64, to: u64) -> Vec<u64> {
        let share = |process: &Process| {
            let within = process.sent.iter().filter(|(at, _)| (ms(from)..ms(to)).contains(at));
            within.map(|(_, cost)| cost.of(process.unit)).sum()
        };
        self.processes.iter().map(share).collect()
    }

    pub fn total(&self, from: u64, to: u64) -> u64 {
        self.shares(from, to).iter().sum()
    }

    /// All that was sent, in order of time.
    pub fn flow(&self, unit: Unit) -> Vec<(Time, u64)> {
        let mut flow = BTreeMap::new();
        for (at, cost) in self.processes.iter().flat_map(|process| &process.sent) {
            *flow.entry(*at).or_default() += cost.of(unit);
        }
        flow.into_iter().collect()
    }

    /// The most that any window holds beyond `rate` times its length.
    pub fn excess(&self, unit: Unit, rate: f64) -> f64 {
        let (mut level, mut last, mut most) = (0.0f64, Time::START, 0.0f64);
        for (at, amount) in self.flow(unit) {
            level = (level - (at - last).as_secs_f64() * rate).max(0.0) + amount as f64;
            (last, most) = (at, most.max(level));
        }
        most
    }

    /// The most that any window of `length` holds.
    pub fn fullest_window(&self, unit: Unit, length: Duration) -> u64 {
        let flow = self.flow(unit);
        let (mut oldest, mut held, mut most) = (0, 0, 0);
        for &(at, amount) in &flow {
            held += amount;
            while at - flow[oldest].0 > length {
                held -= flow[oldest].1;
                oldest += 1;
            }
            most = most.max(held);
        }
        most
    }

    fn wake_at(&mut self, process: usize, time: Time) {
        self.processes[process].wakes = time;
        if time < Time::NEVER {
            self.agenda.push(Reverse((time, process)));
        }
    }
}

impl Process {
    pub fn has_exited(&self) -> bool {
        self.shared.is_none()
    }

    /// Returns when it wakes next.
    fn wake(&mut self, now: Time, wall: SystemTime) -> Time {
        let Some(mut shared) = self.shared.take() else { return Time::NEVER };
        let clocks = Now { time: now, wall: wall.into() };
        if let Err(error) = shared.advance(clocks, &Ready::default(), &mut self.private) {
            self.error = Some((now, error.to_string()));
            return Time::NEVER;
        }
        let plan = self.given.under(shared.follow(&self.given, self.own_override));
        if plan.flow() != self.plan.flow() {
            self.private.change_limits(self.plan.flow(), plan.flow(), now);
            self.plan = plan;
        }
        self.notices.extend(crate::notice::take());
        self.refusal = shared.refusal();
        let wakes = if self.is_closing { Time::NEVER } else { self.send(&mut shared, clocks) };
        let has_taken = matches!(self.load, Load::Take(..)) && !self.sent.is_empty();
        if has_taken || self.refusal.is_some() || self.is_closing && shared.is_closed() {
            return Time::NEVER;
        }
        let mut waits = Waits::new();
        waits.until(wakes);
        shared.waits(now, &mut waits);
        let wakes = waits.deadline();
        self.shared = Some(shared);
        wakes
    }

    fn send(&mut self, shared: &mut SharedBucket, clocks: Now) -> Time {
        let now = clocks.time;
        let will_wait = !matches!(self.load, Load::Dropping(..));
        while self.refusal.is_none() {
            let row = self.row(now);
            if row.count == 0 {
                break;
            }
            let credit = if will_wait { now - self.started } else { Duration::ZERO };
            let private =
                Meter::of_rate(self.plan.flow(), &mut self.private, clocks, credit, row.first());
            let terms = Terms { stretch: self.stretch, will_wait };
            let admission =
                admit(row, shared.beside(private), terms, |row| Admission::all(row.total()));
            if !admission.taken.is_zero() {
                self.sent.push((now, admission.taken));
                self.at_hand = self.at_hand.saturating_sub(admission.taken.records);
                if let Load::Jobs(length) = self.load {
                    self.next_arrival = now + length;
                }
            }
            match admission.wait {
                Some(wait) if will_wait || wait.hold == Hold::Lease => {
                    shared.end_turn(true);
                    return now + wait.first.max(TICK);
                }
                Some(_) => self.dropped += std::mem::take(&mut self.at_hand),
                None => {}
            }
        }
        if let Load::Few(_) = self.load {
            self.is_closing = true;
            shared.close();
            return Time::NEVER;
        }
        shared.end_turn(false);
        self.next_arrival
    }

    fn row(&mut self, now: Time) -> Row {
        let line = Cost::record(10);
        match self.load {
            Load::Lines(length) => Row { count: 1000, each: Cost::record(length) },
            Load::Bytes => Row { count: 128 << 10, each: Cost::only(Unit::Bytes, 1) },
            Load::Jobs(_) => Row { count: (now >= self.next_arrival).into(), each: line },
            Load::Few(_) => Row { count: self.at_hand, each: line },
            Load::Take(cost, _) => {
                Row { count: self.sent.is_empty().into(), each: Cost::only(self.unit, cost) }
            }
            Load::Dropping(count, interval) => {
                // More is read only once what is at hand has been dealt with.
                if self.at_hand == 0 && now >= self.next_arrival {
                    self.held += now - self.next_arrival;
                    while self.next_arrival <= now {
                        self.at_hand += count;
                        self.next_arrival = self.next_arrival + interval;
                    }
                }
                Row { count: self.at_hand, each: line }
            }
        }
    }
}
