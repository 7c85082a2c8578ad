//! Redis servers of our own, on free loopback ports: alone, as a cluster, or behind TLS.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SocketType};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Redis {
    pub port: u16,
    options: Vec<String>,
    directory: tempfile::TempDir,
    server: Option<Child>,
}

/// The socket that finds the port never listens. A child that another test is forking may hold it
/// for a moment, and would pass for the server.
pub fn free_port() -> u16 {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
    net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
    net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let port = SocketAddr::try_from(net::getsockname(&socket).unwrap()).unwrap().port();
    if cfg!(target_os = "linux") {
        // Linux lets the server bind beside it, and meanwhile gives the port to nobody else.
        std::mem::forget(socket);
    }
    port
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

    /// Three primaries with a third of the slots each, and then replicas of the first. `start` gets
    /// the options that a node needs.
    pub fn cluster<const N: usize>(mut start: impl FnMut(&[&str]) -> Redis) -> [Redis; N] {
        let mut buses = Vec::new();
        let nodes = [(); N].map(|()| {
            let bus = free_port().to_string();
            let cluster = ["--cluster-enabled", "yes", "--cluster-port", &bus];
            // No node is given up for being slow, so a replica takes over only when it is told to.
            let timing = ["--cluster-node-timeout", "600000", "--repl-diskless-sync-delay", "0"];
            let node = start(&[cluster, timing].concat());
            buses.push(bus);
            node
        });
        let slots = ["0 5460", "5461 10922", "10923 16383"];
        for (epoch, (node, slots)) in (1..).zip(nodes.iter().zip(slots)) {
            node.command(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
            node.command(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        }
        // Each pair is introduced, since gossip takes seconds.
        for (place, node) in nodes.iter().enumerate() {
            for (other, bus) in nodes[..place].iter().zip(&buses) {
                node.command(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port));
            }
        }
        let id = nodes[0].id();
        for replica in &nodes[3..] {
            let follows = || replica.command(&format!("CLUSTER REPLICATE {id}")).starts_with("+OK");
            wait_until("the replica knows its primary", follows);
            let is_synced = || replica.command("INFO").contains("master_link_status:up");
            wait_until("the replica has synced", is_synced);
        }
        let is_ready = |node: &Redis| {
            let view = node.command("CLUSTER INFO\r\nCLUSTER NODES");
            view.contains("cluster_state:ok")
                && view.matches(" connected").count() == N
                && view.matches("slave ").count() == N - 3
        };
        wait_until("the cluster forms", || nodes.iter().all(is_ready));
        nodes
    }

    /// What its cluster calls it.
    pub fn id(&self) -> String {
        self.command("CLUSTER MYID").lines().nth(1).unwrap().into()
    }

    /// Makes a replica the primary, as the cluster would once it had given the old one up.
    pub fn take_over(&self) {
        assert!(self.command("CLUSTER FAILOVER TAKEOVER").starts_with("+OK"));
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

    /// From now on it accepts connections, but answers nothing.
    pub fn hang(&mut self) {
        let pid = rustix::process::Pid::from_child(self.server.as_ref().unwrap());
        rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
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
