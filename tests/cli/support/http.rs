//! A small web server on a free loopback port.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A request, and the status that it got.
#[derive(Clone, Debug)]
pub struct Hit {
    pub at: Instant,
    pub host: String,
    pub path: String,
    pub body: Vec<u8>,
    pub status: u16,
}

pub struct Response {
    pub status: u16,
    /// Whole lines, each ending in CRLF.
    pub headers: String,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Response {
        Response { status, headers: String::new(), body: body.into() }
    }

    pub fn with(self, header: &str) -> Response {
        Response { headers: format!("{}{header}\r\n", self.headers), ..self }
    }
}

pub struct Server {
    address: SocketAddr,
    hits: Arc<Mutex<Vec<Hit>>>,
    is_stopping: Arc<AtomicBool>,
}

impl Server {
    /// `answer` gives the status and the body for a path.
    pub fn start(mut answer: impl FnMut(&str) -> (u16, Vec<u8>) + Send + 'static) -> Server {
        Server::answering(move |request| {
            let (status, body) = answer(&request.path);
            Response::new(status, body)
        })
    }

    pub fn answering(mut answer: impl FnMut(&Hit) -> Response + Send + 'static) -> Server {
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
                let Some(request) = read_request(&stream) else { continue };
                let Response { status, headers, body } = answer(&request);
                hits.lock().unwrap().push(Hit { status, ..request });
                let length = body.len();
                let head = format!(
                    "HTTP/1.0 {status} Status\r\n{headers}Content-Length: {length}\r\n\r\n"
                );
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

    /// Allows each host `per_second` calls in any second. One more gets 429 with `Retry-After: 2`,
    /// and so does every call in those two seconds.
    pub fn banning(
        per_second: usize,
        mut answer: impl FnMut(&Hit) -> Response + Send + 'static,
    ) -> Server {
        let mut hosts: HashMap<String, (Vec<Instant>, Instant)> = HashMap::new();
        Server::answering(move |request| {
            let now = request.at;
            let (calls, ban_ends) = hosts.entry(request.host.clone()).or_insert((Vec::new(), now));
            calls.retain(|&call| now - call < Duration::from_secs(1));
            if now >= *ban_ends && calls.len() >= per_second {
                *ban_ends = now + Duration::from_secs(2);
            }
            if now < *ban_ends {
                return Response::new(429, "slow down\n").with("Retry-After: 2");
            }
            calls.push(now);
            answer(request)
        })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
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

/// `None` if the client went away first.
pub fn read_request(stream: &TcpStream) -> Option<Hit> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(':'));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    let mut body = vec![0; header("Content-Length").map_or(Some(0), |size| size.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    let path = head.first()?.split(' ').nth(1)?.to_owned();
    let host = header("Host").unwrap_or_default().to_owned();
    Some(Hit { at: Instant::now(), host, path, body, status: 0 })
}
