//! Logs that real programs write during the test. The clock is read around each event, and
//! `--dry-run` must find times between those readings, so a busy machine only widens the bounds.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::redis::{Redis, free_port};
use crate::support::*;

/// The pause before each event, in milliseconds, and its message.
const EVENTS: [(u64, &str); 5] = [
    (0, "2031-07-01T08:16:53Z is due"),
    (300, "order placed"),
    (3200, "last boot Fri Jul 01 08:16:53 2005"),
    (200, "cache miss"),
    (400, "all done"),
];

/// Something happened between these two readings of the clock.
#[derive(Clone, Copy)]
struct Between(Instant, Instant);

/// When a log's first line was written, and then each of `EVENTS`.
struct TrueTimes {
    first_line: Between,
    events: Vec<Between>,
}

/// Makes a program that was `started` then log each of `EVENTS`, and waits to see it in `file`.
fn log_events(
    sandbox: &Sandbox,
    file: &str,
    started: Instant,
    mut log: impl FnMut(&str),
) -> TrueTimes {
    let events = EVENTS.map(|(millis, message)| {
        pause(millis);
        let before = Instant::now();
        log(message);
        eventually("the event is logged", || sandbox.read(file).contains(message));
        Between(before, Instant::now())
    });
    TrueTimes { first_line: Between(started, events[0].1), events: events.into() }
}

/// The duration that follows `label` in what `--dry-run` printed.
#[track_caller]
fn duration_after(label: &str, summary: &str) -> Duration {
    let rest = summary.lines().find_map(|line| Some(line.split_once(label)?.1));
    let rest = rest.unwrap_or_else(|| panic!("no {label:?} in: {summary}"));
    let figure = rest.split(',').next().unwrap();
    humantime::parse_duration(figure.trim()).unwrap_or_else(|error| panic!("{error}: {summary}"))
}

/// `precision` is the smallest step that the log's stamps show.
#[track_caller]
fn check(sandbox: &Sandbox, file: &str, precision: Duration, times: &TrueTimes) {
    let run = sandbox.run(&format!("1x --dry-run {file}")).exits(0);
    let (summary, log) = (run.text(), sandbox.read(file));
    let assert_within = |label, least: Duration, most: Duration| {
        let bounds = least.mul_f64(0.99) - precision..=most.mul_f64(1.01) + precision;
        let found = duration_after(label, summary);
        assert!(bounds.contains(&found), "{file}: {label} is not in {bounds:?}\n{summary}{log}");
    };
    let (first, events, last) = (times.first_line, &times.events, times.events[EVENTS.len() - 1]);
    assert_within("replay takes", last.0 - first.1, last.1 - first.0);
    let gaps = || std::iter::once(&first).chain(events).zip(events);
    let least = gaps().map(|(from, to)| to.0.saturating_duration_since(from.1)).max().unwrap();
    assert_within("longest gap", least, gaps().map(|(from, to)| to.1 - from.0).max().unwrap());
}

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);

const NGINX: &str = "
daemon off; master_process off; pid nginx.pid; error_log error.log error;
events {}
http {
  access_log access.log;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:PORT; root missing; }
}";

#[test]
#[ignore = "needs nginx"]
fn nginx_access_and_error_logs() {
    let port = free_port();
    let sandbox = Sandbox::new().with("nginx.conf", NGINX.replace("PORT", &port.to_string()));
    let start = r#"PATH=$PATH:/usr/sbin exec nginx -e stderr -p "$PWD" -c nginx.conf"#;
    let _nginx = Process::start(sandbox.command("sh").args(["-c", start]));
    eventually("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    // Both logs show the referrer of a request for a file that is missing.
    let times = log_events(&sandbox, "access.log", Instant::now(), |message| {
        let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
        write!(connection, "GET /a HTTP/1.0\r\nReferer: {message}\r\n\r\n").unwrap();
        connection.read_to_end(&mut Vec::new()).unwrap();
    });
    check(&sandbox, "access.log", SECOND, &times);
    check(&sandbox, "error.log", SECOND, &times);
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_log() {
    let (sandbox, started) = (Sandbox::new(), Instant::now());
    let redis = Redis::start(&["--logfile", sandbox.path("redis.log").to_str().unwrap()]);
    let times = log_events(&sandbox, "redis.log", started, |message| {
        redis.command(&format!(r#"EVAL "redis.log(redis.LOG_WARNING, ARGV[1])" 0 "{message}""#));
    });
    check(&sandbox, "redis.log", MILLISECOND, &times);
}

/// Debian keeps the server off PATH, and the server refuses to run as root.
const POSTGRES: &str = r#"
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done
[ "$(id -u)" != 0 ] || set -- setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
exec "$@""#;

#[test]
#[ignore = "needs PostgreSQL"]
fn postgresql_logs_as_text_csv_and_json() {
    let sandbox = Sandbox::new().with_script("pg", POSTGRES);
    fs::set_permissions(sandbox.path("."), fs::Permissions::from_mode(0o777)).unwrap();
    sandbox.sh("pg initdb --no-sync --no-locale -A trust -U shop -D data").exits(0);
    let start = r#"exec pg postgres -D data -k "$PWD" -c listen_addresses= -c log_statement=all \
        -c logging_collector=on -c log_destination=stderr,csvlog,jsonlog -c log_filename=all.log"#;
    let started = Instant::now();
    let mut server = Process::start_group(sandbox.command("sh").args(["-c", start]));
    eventually("it is ready", || sandbox.read("data/log/all.log").contains("ready to accept"));
    let times = log_events(&sandbox, "data/log/all.log", started, |message| {
        let query = format!("SELECT 1,\n'{message}'");
        sandbox.sh(&format!(r#"pg psql -X -h "$PWD" -U shop postgres -c "{query}""#)).exits(0);
        for copy in ["data/log/all.csv", "data/log/all.json"] {
            eventually("the event is logged", || sandbox.read(copy).contains(message));
        }
    });
    // Stopping adds lines.
    sandbox.sh("cp data/log/all.* .").exits(0);
    server.signal(Signal::QUIT);
    server.wait();
    for file in ["all.log", "all.csv", "all.json"] {
        check(&sandbox, file, MILLISECOND, &times);
    }
}

/// For a program that says when it is ready, and then logs each line of its input to stderr.
fn log_through(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> TrueTimes {
    let mut command = sandbox.command(program);
    command.args(arguments).stdin(std::process::Stdio::piped());
    let mut logger = Process::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
    let is_ready = logger.child.stdout.as_mut().unwrap().read_exact(&mut [0]).is_ok();
    assert!(is_ready, "{}", sandbox.read("log"));
    let mut input = logger.child.stdin.take().unwrap();
    log_events(sandbox, "log", Instant::now(), |message| writeln!(input, "{message}").unwrap())
}

const PYTHON: &str = r#"
import json, logging, sys

class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps({"message": record.getMessage(), "time": self.formatTime(record)})

handler = logging.StreamHandler()
handler.setFormatter(Json())
logging.root.addHandler(handler)
print("ready", flush=True)
for line in sys.stdin:
    logging.warning(line.strip())
"#;

#[test]
#[ignore = "needs python3"]
fn a_python_log_in_json() {
    let sandbox = Sandbox::new();
    let times = log_through(&sandbox, "python3", &["-c", PYTHON]);
    check(&sandbox, "log", MILLISECOND, &times);
}

const JAVA: &str = r#"
import java.util.logging.*;

class Shop {
    public static void main(String[] arguments) {
        var logger = Logger.getLogger("shop");
        System.out.println("ready");
        for (var input = new java.util.Scanner(System.in); input.hasNextLine(); ) {
            logger.log(Level.WARNING, "failed", new IllegalStateException(input.nextLine()));
        }
    }
}"#;

#[test]
#[ignore = "needs a JDK"]
fn a_java_log_with_stack_traces() {
    let sandbox = Sandbox::new().with("Shop.java", JAVA);
    let options = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8", "Shop.java"];
    let times = log_through(&sandbox, "java", &options);
    check(&sandbox, "log", SECOND, &times);
}
