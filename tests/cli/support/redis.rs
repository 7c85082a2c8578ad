//! Redis servers of our own, on free loopback ports: alone, as a cluster, or behind TLS.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Redis {
    pub port: u16,
    options: Vec<String>,
    directory: tempfile::TempDir,
    server: Option<Child>,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Redis {
    /// REDIS_SERVER names another program to run, such as valkey-server.
    pub fn start(options: &[&str]) -> Redis {
        let options = options.iter().map(|&option| option.into()).collect();
        let directory = tempfile::tempdir().unwrap();
        let mut redis = Redis { port: free_port(), options, directory, server: None };
        redis.restart();
        redis
    }

    /// Three primaries, with a third of the slots each.
    pub fn cluster() -> [Redis; 3] {
        let buses = [(); 3].map(|()| free_port().to_string());
        let start = |bus| Redis::start(&["--cluster-enabled", "yes", "--cluster-port", bus]);
        let nodes = buses.each_ref().map(|bus| start(bus));
        for (node, slots) in nodes.iter().zip(["0 5460", "5461 10922", "10923 16383"]) {
            node.command(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
            node.command(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[0].port, buses[0]));
        }
        let is_ready = |node: &Redis| node.command("CLUSTER INFO").contains("cluster_state:ok");
        wait_until("the cluster forms", || nodes.iter().all(is_ready));
        nodes
    }

    /// Also listens for TLS on the port that is returned, with `server.crt` and `server.key`.
    pub fn with_tls(certificates: &Path, options: &[&str]) -> (Redis, u16) {
        let (port, file) = (free_port(), |name| certificates.join(name).display().to_string());
        let (number, certificate, key) = (port.to_string(), file("server.crt"), file("server.key"));
        let tls = ["--tls-port", &number, "--tls-auth-clients", "no"];
        let files = ["--tls-cert-file", &certificate, "--tls-key-file", &key];
        (Redis::start(&[&tls[..], &files, options].concat()), port)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Sends commands as one would type them, a line each, and returns the raw replies.
    pub fn command(&self, lines: &str) -> String {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        connection.write_all(format!("{lines}\r\nQUIT\r\n").as_bytes()).unwrap();
        let mut replies = String::new();
        connection.read_to_string(&mut replies).unwrap();
        replies
    }

    /// A number from INFO.
    pub fn statistic(&self, name: &str) -> u64 {
        let info = self.command("INFO");
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().parse().unwrap()
    }

    /// Starts with no scripts, and with no data unless it was told to SAVE.
    pub fn restart(&mut self) {
        self.stop();
        let program = std::env::var("REDIS_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(&program);
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.to_string()]);
        command.args(&self.options).current_dir(self.directory.path()).stdout(Stdio::null());
        self.server =
            Some(command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}")));
        wait_until("the server starts", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.stop();
    }
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
