//! A small web server on a free loopback port.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone)]
pub struct Hit {
    pub at: Instant,
    pub path: String,
    pub status: u16,
}

pub struct Server {
    address: SocketAddr,
    hits: Arc<Mutex<Vec<Hit>>>,
    is_stopping: Arc<AtomicBool>,
}

impl Server {
    /// `answer` gives the status and the body for a path.
    pub fn start(mut answer: impl FnMut(&str) -> (u16, Vec<u8>) + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server {
            address: listener.local_addr().unwrap(),
            hits: Arc::default(),
            is_stopping: Arc::default(),
        };
        let (hits, is_stopping) = (server.hits.clone(), server.is_stopping.clone());
        std::thread::spawn(move || {
            for mut stream in
                listener.incoming().flatten().take_while(|_| !is_stopping.load(Ordering::Relaxed))
            {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                let (status, body) = answer(path);
                hits.lock().unwrap().push(Hit { at: Instant::now(), path: path.into(), status });
                let head =
                    format!("HTTP/1.0 {status} Status\r\nContent-Length: {}\r\n\r\n", body.len());
                // The client may have been stopped.
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        server
    }

    /// Answers 429 above `per_second` with room for `burst`, and 500 to a share of the rest.
    pub fn limited(per_second: f64, burst: f64, failure_share: f64) -> Server {
        let (mut level, mut last, mut random) = (0.0, Instant::now(), fastrand::Rng::with_seed(1));
        Server::start(move |path| {
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            level = f64::max(0.0, level - elapsed.as_secs_f64() * per_second);
            if level + 1.0 > burst {
                return (429, Vec::new());
            }
            level += 1.0;
            (if random.f64() < failure_share { 500 } else { 200 }, format!("{path}\n").into())
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A file of `count` distinct URLs.
    pub fn urls(&self, count: usize) -> String {
        (0..count).map(|page| format!("{}/{page}\n", self.url())).collect()
    }

    pub fn hits(&self) -> Vec<Hit> {
        self.hits.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(self.address);
    }
}
