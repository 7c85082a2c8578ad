//! The run's end of `set --pid` and `status --pid`. It never waits for a client.
//! Each end sends one JSON line.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::os::{ControlSocket, Ready, Waits};
use crate::units::{Override, Time};

/// Past this many clients that have yet to speak, the oldest is hung up on.
const MOST_CLIENTS: usize = 16;
/// How long to leave the socket alone when a client cannot be accepted, as when descriptors have
/// run out. It stays readable meanwhile, and polling it would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
/// Neither a request nor a reply comes near this.
pub const LONGEST_MESSAGE: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// With no `length`, it lasts until it is cleared.
    Set {
        to: Override,
        length: Option<Duration>,
    },
    Clear,
    Status,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Done,
    /// Done, and the run, which shares a bucket, now names a higher rate than it had.
    RaisedShared,
    /// Done, but the check of `--while` keeps the run paused for now.
    PausedByCheck,
    /// Nothing was changed, for this reason.
    Refused(String),
    /// How far the run has got, for people and for scripts.
    Status {
        text: String,
        json: Value,
    },
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("every message has a JSON form");
    line.push(b'\n');
    line
}

/// Where a run hears requests. The tests put a script behind this.
pub trait Listener {
    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>);

    /// Gives each request that has arrived its `reply`, and returns those that are to be obeyed.
    fn serve(&mut self, now: Time, ready: &Ready, reply: &dyn Fn(Request) -> Reply)
    -> Vec<Request>;
}

pub struct Server {
    socket: ControlSocket,
    accepts_from: Time,
    clients: VecDeque<Client>,
}

struct Client {
    stream: UnixStream,
    received: Vec<u8>,
}

impl Listener for Server {
    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if now >= self.accepts_from {
            waits.readable(self.socket.fd());
        } else {
            waits.until(self.accepts_from);
        }
        self.clients.iter().for_each(|client| waits.readable(client.stream.as_fd()));
    }

    fn serve(
        &mut self,
        now: Time,
        ready: &Ready,
        reply: &dyn Fn(Request) -> Reply,
    ) -> Vec<Request> {
        let mut requests = Vec::new();
        self.clients.retain_mut(|client| {
            let has_spoken = ready.has(client.stream.as_fd()) && client.receive();
            if has_spoken {
                requests.extend(client.answer(reply));
            }
            !has_spoken
        });
        if ready.has(self.socket.fd()) {
            self.accept(now);
        }
        requests
    }
}

impl Server {
    pub fn new(socket: ControlSocket) -> Server {
        Server { socket, accepts_from: Time::START, clients: VecDeque::new() }
    }

    /// One client for each turn of the loop, so that a crowd of them cannot hold up the flow.
    fn accept(&mut self, now: Time) {
        match self.socket.accept() {
            Ok(stream) => {
                if self.clients.len() == MOST_CLIENTS {
                    self.clients.pop_front();
                }
                self.clients.push_back(Client { stream, received: Vec::new() });
            }
            Err(error) => {
                if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::PermissionDenied) {
                    self.accepts_from = now + ACCEPT_BACKOFF;
                }
            }
        }
    }
}

impl Client {
    /// Reads what has arrived, and says whether that is all there will be.
    fn receive(&mut self) -> bool {
        let room = LONGEST_MESSAGE - self.received.len();
        match (&self.stream).take(room as u64).read_to_end(&mut self.received) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.received.contains(&b'\n'),
            _ => true,
        }
    }

    /// Returns the request, if it is to be obeyed.
    fn answer(&mut self, reply: &dyn Fn(Request) -> Reply) -> Option<Request> {
        let request = serde_json::from_slice(&self.received).ok();
        let why = "it did not understand; it may be another version of dripfeed";
        let reply = request.map_or(Reply::Refused(why.into()), reply);
        // A reply always fits the buffer of a socket that nothing has been written to. A client that
        // gave up waiting for it has told its user that nothing changed.
        self.stream.write_all(&encode(&reply)).ok()?;
        request.filter(|_| !matches!(reply, Reply::Refused(_)))
    }
}
