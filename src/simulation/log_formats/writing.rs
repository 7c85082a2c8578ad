//! Writes logs in the formats of `formats.txt`, and keeps the true time of each line.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

const MESSAGES: [&str; 5] = [
    "order placed",
    "cache miss for item 4711 after 12 ms",
    "ok",
    "connection from 192.0.2.7 port 4100 closed",
    "retrying in 2.5 s",
];

pub struct Format {
    pub name: &'static str,
    pub options: &'static str,
    pub may_be_refused: bool,
    pub has_date: bool,
    heading: Vec<&'static str>,
    event: Vec<&'static str>,
}

pub struct Log {
    pub text: String,
    /// For each line, how long after the first it was written.
    pub true_times: Vec<Duration>,
}

/// When a log's events happen, in microseconds since 1970.
pub struct Moments(Vec<i64>);

impl Moments {
    /// Uneven gaps of 1 to 20 s, so that no two events share a second.
    pub fn from(start: &str, count: usize) -> Moments {
        let (mut random, start) = (fastrand::Rng::with_seed(1), start.parse::<Timestamp>());
        let first = start.unwrap().as_second() * 1_000_000;
        let next = |at: &i64| Some(at + random.i64(1_000_000..20_000_000));
        Moments(std::iter::successors(Some(first), next).take(count).collect())
    }

    pub fn with_gap_halfway(mut self, hours: i64) -> Moments {
        let half = self.0.len() / 2;
        self.0[half..].iter_mut().for_each(|at| *at += hours * 3_600_000_000);
        self
    }
}

pub fn formats() -> impl Iterator<Item = Format> {
    include_str!("formats.txt").split("\n\n").skip(1).map(|paragraph| {
        let (title, lines) = paragraph.split_once('\n').unwrap();
        let marks: Vec<&str> = title.split(" | ").collect();
        Format {
            name: marks[0],
            options: marks.iter().copied().find(|mark| mark.starts_with("--")).unwrap_or(""),
            may_be_refused: marks.contains(&"advice"),
            has_date: !marks.contains(&"no date"),
            heading: lines.lines().filter_map(|line| line.strip_prefix('^')).collect(),
            event: lines.lines().filter(|line| !line.starts_with('^')).collect(),
        }
    })
}

impl Format {
    pub fn has_message(&self) -> bool {
        self.event.iter().any(|line| line.contains("{msg}"))
    }

    /// How far a line may be from its true time, given what its stamp leaves out.
    pub fn tolerance(&self) -> Duration {
        let own_time: String = self.event[0].split(['«', '»']).step_by(2).collect();
        let line = |micros: i64| written(&own_time, 1_800_000_000_000_000 + micros, 0, "");
        Duration::from_millis(if line(0) == line(500_000) { 1000 } else { 2 })
    }

    /// `odd_message` replaces the message of the event with that number.
    pub fn log(&self, Moments(moments): &Moments, odd_message: Option<(usize, &str)>) -> Log {
        let mut log = Log { text: String::new(), true_times: Vec::new() };
        for (number, &at) in moments.iter().enumerate() {
            let odd_message = odd_message.filter(|&(place, _)| place == number);
            let message = odd_message.map_or(MESSAGES[number % MESSAGES.len()], |(_, text)| text);
            for line in self.heading.iter().filter(|_| number == 0).chain(&self.event) {
                log.text += &(written(line, at, number, message) + "\n");
                log.true_times.push(Duration::from_micros((at - moments[0]) as u64));
            }
        }
        log
    }
}

fn written(line: &str, at: i64, number: usize, message: &str) -> String {
    let earlier = at - (number as i64 * 7 % 11) * 9_000_000;
    let uptime = (at / 1_000_000 + 400) % (7 * 86_400);
    let parts = line.split(['«', '»']).zip([at, earlier].into_iter().cycle());
    let stamped = parts.map(|(format, micros)| {
        let moment = Timestamp::from_microsecond(micros).unwrap().to_zoned_datetime(TimeZone::UTC);
        strtime::format(format, &moment).unwrap()
    });
    stamped
        .collect::<String>()
        .replace("{n}", &(number + 1).to_string())
        .replace("{ms}", &(at / 1000).to_string())
        .replace("{uptime}", &uptime.to_string())
        .replace("{padded uptime}", &format!("{uptime:5}"))
        .replace("{words}", ["main", "Service Thread", "RMI TCP Connection(4)"][number % 3])
        .replace("{narrow blank}", "\u{202f}")
        .replace("{msg}", message)
}
