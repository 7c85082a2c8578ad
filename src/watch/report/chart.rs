//! The pictures of the report, in plain text: asked against achieved rate, and how jobs fared.

use std::time::Duration;

use super::findings::Band;
use super::timeline::{Slice, divide};
use crate::text::{self, Noun};
use crate::units::Unit;

const ROWS: usize = 10;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn draw(slices: &[Slice], noun: Noun, width: usize) -> String {
    const LABEL: usize = 9;
    let columns = divide(slices, width.saturating_sub(LABEL + 2).max(8));
    let highest = |amount: fn(&Slice) -> f64| {
        let rates = columns.iter().map(|column| amount(column) / column.seconds);
        rates.filter(|rate| rate.is_finite()).fold(0.0, f64::max)
    };
    let (asked, achieved) = (highest(|it| it.asked), highest(|it| it.taken));
    // A ramp that goes far past the limit would otherwise flatten what matters.
    let top = if achieved > 0.0 { asked.clamp(achieved, 3.0 * achieved) } else { asked };
    if top <= 0.0 {
        return String::new();
    }
    let top = round_up(top * 0.99);
    let label = |rate: f64| match noun {
        Noun::Bytes => text::size(rate as u64),
        Noun::Count(_) if rate >= 1e6 => format!("{} M", text::number(rate / 1e6)),
        Noun::Count(_) => text::number(rate),
    };
    let unit = match noun {
        Noun::Bytes => "bytes/s".into(),
        Noun::Count(name) => format!("{name}s/s"),
    };
    let legend = if asked > 0.0 { "█ achieved  · asked" } else { "█ achieved" };
    let mut chart = format!("{unit:>LABEL$}  {legend}\n");
    for row in (0..ROWS).rev() {
        let (tick, axis) = match (row + 1) % (ROWS / 2) {
            0 => (label(top * (row + 1) as f64 / ROWS as f64), '┤'),
            _ => (String::new(), '│'),
        };
        let cells: String = columns.iter().map(|column| cell(column, row, top)).collect();
        chart += format!("{tick:>LABEL$} {axis}{cells}").trim_end();
        chart.push('\n');
    }
    let length = Duration::from_secs_f64(columns.iter().map(|column| column.seconds).sum());
    let (middle, end) = (text::span(length / 2), text::span(length));
    let left = (columns.len() + middle.len()) / 2;
    let right = columns.len() - left.min(columns.len());
    let times = if right > end.len() {
        format!("{middle:>left$}{end:>right$}")
    } else {
        format!(" {end:>width$}", width = columns.len().saturating_sub(1))
    };
    chart + &format!("{:>LABEL$} └{}\n{:LABEL$} 0{times}\n", 0, "─".repeat(columns.len()), "")
}

/// Failures and latency by rate.
pub fn table(bands: &[Band], unit: Unit, width: usize) -> String {
    if bands.is_empty() {
        return String::new();
    }
    let span = |seconds| text::span(Duration::from_secs_f64(seconds));
    let row = |band: &Band| {
        let [runs, failed] = [band.attempts, band.failures].map(|count| count.to_string());
        let [p50, p95, p99] = [band.p50_s, band.p95_s, band.p99_s].map(span);
        [text::speed(band.rate, unit), runs, failed, p50, p95, p99]
    };
    let heading = ["rate", "runs", "failed", "p50", "p95", "p99"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(bands.iter().map(row)).collect();
    let table = |gap| text::table(&rows, console::Alignment::Right, gap);
    let roomy = table("  ");
    if roomy.lines().all(|line| line.len() <= width) { roomy } else { table(" ") }
}

fn cell(column: &Slice, row: usize, top: f64) -> char {
    let height = |amount: f64| amount / column.seconds / top * ROWS as f64;
    let eighths = ((height(column.taken) - row as f64) * 8.0).round().clamp(0.0, 8.0);
    let asked_row = (height(column.asked) - 0.01) as usize;
    match BLOCKS[eighths as usize] {
        ' ' if asked_row == row => '·',
        ' ' if asked_row >= ROWS && row == ROWS - 1 && column.asked.is_finite() => '↑',
        block => block,
    }
}

/// The next value that makes a tidy axis.
fn round_up(value: f64) -> f64 {
    let magnitude = 10f64.powf(value.log10().floor());
    let steps = [1.0, 1.2, 1.6, 2.0, 2.4, 3.0, 4.0, 5.0, 6.0, 8.0];
    steps.into_iter().find(|step| step * magnitude >= value).unwrap_or(10.0) * magnitude
}
