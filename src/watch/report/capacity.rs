//! What the downstream was seen to sustain: whether it fell behind, and how fast it went.
//!
//! Every rate here is measured between two checkpoints. A buffer behind the reader, such as a
//! socket's, still flatters it until that buffer is full. So a downstream that fell behind is judged
//! only by what it took from then on.

use std::ops::Range;

use super::delay;
use super::timeline::{Checkpoint, Slice, Timeline};

/// A flow within this share of the asked rate counts as keeping up.
pub const TOLERANCE: f64 = 0.01;
/// No rate is measured over less than this.
const SHORTEST_WINDOW_SECONDS: f64 = 1.0;
/// A lag that is over sooner than this is a hiccup, and says nothing about capacity.
const SHORTEST_LAG_SECONDS: f64 = 0.5;
/// A downstream that is this much later than its pace and its rests explain may have hung.
const OVERDUE_SECONDS: f64 = 0.25;

/// A stretch of the run through which the downstream took less than was asked.
#[derive(Clone, Debug)]
pub struct Lag {
    pub slices: Range<usize>,
    /// What the downstream took meanwhile, unless it was silent for too much of the stretch to say.
    pub rate: Option<f64>,
    /// The part of the stretch in which `rate` was measured.
    pub measured: Range<usize>,
}

impl Lag {
    /// A downstream is idle through a log's lulls, so a replay is measured between them.
    fn over(timeline: &Timeline, stretch: Range<usize>) -> Lag {
        let slices = timeline.slices();
        let rate = rate_while_behind(timeline, stretch.clone());
        let whole = Lag { slices: stretch.clone(), rate, measured: stretch.clone() };
        if has_hung(timeline, &stretch, rate) {
            return Lag { rate: None, ..whole };
        } else if !slices.iter().any(Slice::is_replay) {
            return whole;
        }
        let parts = delay::busy_parts(slices, stretch);
        let Some(measured) = parts.into_iter().max_by_key(Range::len) else { return whole };
        let busy_rate = rate_while_behind(timeline, measured.clone());
        // Between lulls there may be only a stall, without the rush that goes with it.
        if busy_rate > rate { Lag { rate: busy_rate, measured, ..whole } } else { whole }
    }

    /// Whether the downstream was behind from the start of the lag to the end of the run.
    pub fn is_lasting(&self, slices: &[Slice]) -> bool {
        let rest = self.slices.start..slices.len();
        let busy: usize = delay::busy_parts(slices, rest.clone()).iter().map(Range::len).sum();
        busy * 10 >= rest.len() * 9
    }
}

#[derive(Debug, Default)]
pub struct Capacity {
    /// The lag that the downstream did not later disprove by going faster.
    pub limit: Option<Lag>,
    /// The seconds lost to hiccups, and to lags from which the downstream recovered.
    pub stalled: f64,
}

impl Capacity {
    pub fn of(timeline: &Timeline, has_jobs: bool) -> Capacity {
        let slices = timeline.slices();
        let (mut capacity, mut first_lag) = (Capacity::default(), None);
        // The time that a downstream takes to start says nothing about its rate.
        let mut from = timeline.first_take().map_or(slices.len(), |at| timeline.index_of(at));
        let pile_up = delay::final_pile_up(slices, from, has_jobs);
        while let Some((stretch, has_recovered)) = next_shortfall(slices, from) {
            from = stretch.end;
            // Time that was lost before the downstream first held the flow is not its doing.
            let unheld = |slice: &&Slice| slice.held_by_downstream() == 0.0;
            let stretch = stretch.start + slices[stretch].iter().take_while(unheld).count()..from;
            let sum = Slice::sum(&slices[stretch.clone()]);
            if stretch.is_empty() || sum.held_by_downstream() < sum.lost / 4.0 {
                continue;
            }
            if sum.seconds < SHORTEST_LAG_SECONDS {
                capacity.stalled += sum.lost;
                continue;
            }
            // At a steady rate one lag may be a stall, but a second shows that it had not recovered.
            let start = match &capacity.limit {
                _ if is_steady(slices) => *first_lag.get_or_insert(stretch.start),
                Some(earlier) if sum.is_replay() => earlier.slices.start,
                _ => stretch.start,
            };
            let lag = Lag::over(timeline, start..stretch.end);
            let later_rate = best_rate(slices, stretch.end..slices.len());
            let has_gone_faster = later_rate > lag.rate.map(|rate| rate * (1.0 + TOLERANCE));
            if start == stretch.start && has_recovered && has_gone_faster {
                capacity.stalled += sum.lost;
            } else {
                capacity.limit = Some(lag);
            }
        }
        match (pile_up, &mut capacity.limit) {
            (None, _) => {}
            // The pipe filled before it held the flow up, so the downstream was behind from then.
            (Some(stretch), Some(lag)) if stretch.start < lag.slices.end => {
                if lag.rate.is_none() {
                    lag.slices.start = lag.slices.start.min(stretch.start);
                }
            }
            (Some(stretch), limit) => {
                let sum = Slice::sum(&slices[stretch.clone()]);
                let lag = Lag::over(timeline, stretch);
                let enough = (1.0 - TOLERANCE) * sum.released / sum.seconds;
                if limit.is_some() || lag.rate < Some(enough) {
                    *limit = Some(lag);
                }
            }
        }
        capacity
    }
}

/// The next stretch that loses more time than the tolerance allows, and whether the flow then kept
/// up for long enough to call it over: a quarter of the run, and as long as the stretch itself.
fn next_shortfall(slices: &[Slice], from: usize) -> Option<(Range<usize>, bool)> {
    let (mut stretch, mut excess, mut worst) = (from..from, 0.0, 0.0);
    for (index, slice) in slices.iter().enumerate().skip(from) {
        excess += slice.lost - TOLERANCE * slice.seconds;
        if excess <= 0.0 {
            (stretch, excess, worst) = (index + 1..index + 1, 0.0, 0.0);
        } else if excess > worst {
            (stretch.end, worst) = (index + 1, excess);
        } else if index + 1 - stretch.end >= stretch.len().max(slices.len() / 4) {
            return Some((stretch, true));
        }
    }
    (!stretch.is_empty()).then_some((stretch, false))
}

/// A downstream with a large buffer takes data in cycles: a rush that fills the buffer, and then a
/// stall. Only whole cycles give its rate. The moments at which it comes back from a stall are the
/// lower corners of the curve of what it has done, so the rate is the slope of the lower convex hull
/// of that curve, halfway along. For a downstream that works evenly, that is simply its slope.
fn rate_while_behind(timeline: &Timeline, stretch: Range<usize>) -> Option<f64> {
    let (start, end) = (timeline.start_of(stretch.start), timeline.start_of(stretch.end));
    // The slice after the stretch may hold the return from its last stall.
    let around = timeline.slices().iter().take(stretch.end + 1).skip(stretch.start);
    let mut corners: Vec<Checkpoint> = Vec::new();
    for point in around.filter_map(|slice| slice.checkpoint) {
        while let [.., before, last] = corners[..]
            && last.rate_since(before) >= point.rate_since(before)
        {
            corners.pop();
        }
        corners.push(point);
    }
    let length = end - start;
    if end - corners.last()?.at > length / 2 {
        return None;
    }
    let middle = start + length / 2;
    let edge = corners.windows(2).find(|edge| (edge[0].at..=edge[1].at).contains(&middle))?;
    // An edge much shorter than the stall before it is only the rush that followed that stall.
    let is_whole_cycle = edge[1].at - edge[0].at >= edge[0].absence / 2;
    is_whole_cycle.then(|| edge[1].rate_since(edge[0]))
}

/// Whether the run ended in a silence that neither `rate` nor the rests within `stretch` explain.
fn has_hung(timeline: &Timeline, stretch: &Range<usize>, rate: Option<f64>) -> bool {
    let (slices, (taken_at, piece)) = (timeline.slices(), timeline.last_piece());
    let checkpoints = slices[stretch.clone()].iter().filter_map(|slice| slice.checkpoint);
    let rest = checkpoints.map(|point| point.absence).max().unwrap_or_default().as_secs_f64();
    let work = rate.map_or(0.0, |rate| piece as f64 / rate);
    let silence = slices.iter().map(|slice| slice.seconds).sum::<f64>() - taken_at.seconds();
    stretch.end == slices.len() && silence > work + 1.25 * rest + OVERDUE_SECONDS
}

/// The highest rate that was both asked for and done through a good part of the run, looking only
/// at the slices `within`.
pub fn best_rate(slices: &[Slice], within: Range<usize>) -> Option<f64> {
    let window = window_seconds(slices);
    let slices = &slices[within];
    let mut best = None;
    for (index, first) in slices.iter().enumerate() {
        let Some(start) = first.checkpoint else { continue };
        let mut demand = Demand::default();
        for slice in &slices[index + 1..] {
            demand.add(slice);
            if let Some(end) = slice.checkpoint
                && (end.at - start.at).as_secs_f64() >= window
            {
                let rate = end.rate_since(start).min(demand.rate());
                best = Some(rate.max(best.unwrap_or(0.0)));
            }
        }
    }
    best
}

/// The highest rate that was asked for through as long a window as `best_rate` looks at.
pub fn best_asked_rate(slices: &[Slice]) -> Option<f64> {
    let rate = |window: &[Slice]| {
        let mut demand = Demand::default();
        window.iter().for_each(|slice| demand.add(slice));
        demand.rate()
    };
    windows(slices)?.map(rate).reduce(f64::max)
}

/// What some slices asked for. In a replay that is the records of the part of the log that was
/// played, in the time that they were due in, however late or bunched they went.
#[derive(Default)]
struct Demand {
    units: f64,
    seconds: f64,
}

impl Demand {
    fn add(&mut self, slice: &Slice) {
        if slice.is_replay() {
            self.units += slice.released + slice.dropped;
            self.seconds += slice.played / slice.level();
        } else {
            self.units += slice.asked;
            self.seconds += slice.seconds;
        }
    }

    fn rate(&self) -> f64 {
        if self.seconds > 0.0 { self.units / self.seconds } else { 0.0 }
    }
}

/// The highest average of `amount` per second through as long a window as `best_rate` looks at.
pub fn best_average(slices: &[Slice], amount: fn(&Slice) -> f64) -> Option<f64> {
    let average = |window: &[Slice]| {
        window.iter().map(amount).sum::<f64>()
            / window.iter().map(|slice| slice.seconds).sum::<f64>()
    };
    windows(slices)?.map(average).reduce(f64::max)
}

fn windows(slices: &[Slice]) -> Option<std::slice::Windows<'_, Slice>> {
    let count = (window_seconds(slices) / slices.first()?.seconds).ceil() as usize;
    Some(slices.windows(count.max(1)))
}

/// A quarter of a steady run. A ramp spends little time near its top, so there it is a tenth.
fn window_seconds(slices: &[Slice]) -> f64 {
    let share = if is_steady(slices) { 0.25 } else { 0.1 };
    (share * slices.iter().map(|slice| slice.seconds).sum::<f64>()).max(SHORTEST_WINDOW_SECONDS)
}

/// Whether about the same rate was asked for throughout. A replay asks for whatever its log has.
fn is_steady(slices: &[Slice]) -> bool {
    let rates = || slices.iter().map(Slice::asked_rate);
    let (lowest, highest) = (rates().fold(f64::INFINITY, f64::min), rates().fold(0.0, f64::max));
    highest <= 1.1 * lowest && slices.iter().all(|slice| slice.played == 0.0)
}
