//! A Redis server of our own, on a free loopback port.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Redis {
    pub port: u16,
    options: Vec<String>,
    directory: tempfile::TempDir,
    server: Option<Child>,
}

impl Redis {
    /// REDIS_SERVER names another program to run, such as valkey-server.
    pub fn start(options: &[&str]) -> Redis {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let options = options.iter().map(|&option| option.into()).collect();
        let mut redis =
            Redis { port, options, directory: tempfile::tempdir().unwrap(), server: None };
        redis.restart();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Starts with no data and no scripts.
    pub fn restart(&mut self) {
        self.stop();
        let program = std::env::var("REDIS_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(&program);
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.to_string()]);
        command.args(&self.options).current_dir(self.directory.path()).stdout(Stdio::null());
        self.server =
            Some(command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}")));
        let start = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(start.elapsed() < Duration::from_secs(30), "{program} did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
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
