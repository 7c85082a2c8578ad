//! Draws `docs/stall.svg`: what a reader receives from dripfeed and from pv, through a stall.

use std::time::Instant;

use crate::inputs;
use crate::running::*;
use crate::statistics::{quantile, total, within};
use crate::table::{Target::*, *};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/stall.svg");

const RATE: f64 = 100.0;
const SECONDS: f64 = 8.0;
const STALL_FROM: f64 = 2.0;
const STALL_UNTIL: f64 = 5.0;
const BAR_SECONDS: f64 = 0.2;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 270.0;
const PANEL_WIDTH: f64 = 320.0;
const TOP: f64 = 62.0;
const BOTTOM: f64 = 240.0;
/// The background is transparent, so the colours are mid-tones that read on white and on black.
const INK: &str = "#7d8590";

/// The lines that the reader received in each bar's time.
fn received(line: &str) -> Vec<f64> {
    let (mut running, start) = (Running::start(line), Instant::now());
    let mut arrivals = Vec::new();
    for (from, until) in [(0.0, STALL_FROM), (STALL_UNTIL, SECONDS)] {
        pause((from - start.elapsed().as_secs_f64()).max(0.0));
        running.read(until - from, |bytes| {
            let (at, units) = (start.elapsed().as_secs_f64(), Unit::Lines.count(bytes) as f64);
            arrivals.push(Arrival { at, units });
        });
    }
    let bars = 0..(SECONDS / BAR_SECONDS).round() as usize;
    bars.map(|bar| total(within(&arrivals, bar as f64 * BAR_SECONDS, BAR_SECONDS))).collect()
}

fn highest(bars: &[f64]) -> f64 {
    quantile(bars.iter().copied(), 1.0)
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{words}</text>\n")
}

fn rectangle(x: f64, width: f64, top: f64, height: f64, attributes: &str) -> String {
    let size = format!("width=\"{width:.1}\" height=\"{height:.1}\"");
    format!("<rect x=\"{x:.1}\" y=\"{top:.1}\" {size} {attributes}/>\n")
}

/// One program's bars, on an axis that runs up to `most` lines.
fn panel(left: f64, name: &str, colour: &str, bars: &[f64], most: f64) -> String {
    let x = |second: f64| left + second / SECONDS * PANEL_WIDTH;
    let y = |lines: f64| BOTTOM - lines / most * (BOTTOM - TOP);
    let (coloured, centred) = (format!("fill=\"{colour}\""), "text-anchor=\"middle\"");
    let bold = format!("{coloured} font-weight=\"bold\"");
    let mut svg = text(left, TOP - 12.0, &format!("{bold} font-size=\"15\""), name);

    let (from, until) = (x(STALL_FROM), x(STALL_UNTIL));
    svg += &rectangle(from, until - from, TOP, BOTTOM - TOP, "opacity=\"0.14\"");
    svg += &text((from + until) / 2.0, TOP + 20.0, centred, "reader stalls");
    for lines in (0..=most as usize).step_by(100) {
        svg += &rectangle(left, PANEL_WIDTH, y(lines as f64), 1.0, "opacity=\"0.3\"");
        svg += &text(left - 6.0, y(lines as f64) + 4.0, "text-anchor=\"end\"", &lines.to_string());
    }
    for second in (0..=SECONDS as usize).step_by(2) {
        svg += &text(x(second as f64), BOTTOM + 18.0, centred, &format!("{second} s"));
    }
    for (index, &lines) in bars.iter().enumerate().filter(|(_, lines)| **lines > 0.0) {
        let (start, width) = (x(index as f64 * BAR_SECONDS) + 0.5, x(BAR_SECONDS) - left - 1.0);
        svg += &rectangle(start, width, y(lines), BOTTOM - y(lines), &coloured);
    }
    let peak = highest(bars);
    svg + &text(until + 14.0, y(peak) - 6.0, &bold, &format!("peak: {peak} lines"))
}

fn chart(ours: &[f64], pv: &[f64]) -> String {
    let most = (highest(ours).max(highest(pv)) / 50.0).ceil() * 50.0;
    let title = format!("Lines that a reader receives in each {BAR_SECONDS} s, at {RATE} lines/s");
    let size = format!("width=\"{WIDTH}\" height=\"{HEIGHT}\" viewBox=\"0 0 {WIDTH} {HEIGHT}\"");
    let style = format!("font-family=\"sans-serif\" font-size=\"13\" fill=\"{INK}\"");
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {style} role=\"img\">\n")
        + &format!("<title>{title}</title>\n")
        + &text(40.0, 20.0, "font-size=\"15\"", &title)
        + &panel(40.0, "dripfeed", "#2f81f7", ours, most)
        + &panel(420.0, "pv", "#db6d28", pv, most)
        + "</svg>\n"
}

pub fn run() {
    heading("Through a stall");
    if !has("pv") {
        return;
    }
    let input = inputs::numbers("stall.txt", 2000);
    let lines = [format!("dripfeed {RATE}/s {input}"), format!("pv -q -l -L {RATE} {input}")];
    let bars = side_by_side(lines, |line| received(&line));
    let work = "100 lines/s, the reader stalls for 3 s: most lines in 0.2 s";
    row(work, Both::only(highest(&bars[0])), "", &format!("pv {}", highest(&bars[1])), Unset);
    std::fs::write(CHART, chart(&bars[0], &bars[1])).unwrap();
    println!("\n![Lines received from dripfeed and from pv, through a stall](stall.svg)");
}
