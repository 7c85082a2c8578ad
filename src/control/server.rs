//! The run's end of `set --pid` and `status --pid`. It never waits for a client.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::message::{self, LONGEST_MESSAGE, Reply, Request};
use crate::os::{ControlSocket, Ready, Waits};
use crate::units::Time;

/// Past this many clients that have yet to speak, the oldest is hung up on.
const MOST_CLIENTS: usize = 16;
/// How long to leave the socket alone when a client cannot be accepted, as when descriptors have
/// run out. It stays readable meanwhile, and polling it would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

pub struct Server {
    socket: ControlSocket,
    accepts_from: Time,
    clients: VecDeque<Client>,
}

/// A client whose request has arrived.
pub struct Call {
    pub request: Request,
    pub stream: UnixStream,
}

struct Client {
    stream: UnixStream,
    received: Vec<u8>,
}

impl Server {
    pub fn new(socket: ControlSocket) -> Server {
        Server { socket, accepts_from: Time::START, clients: VecDeque::new() }
    }

    pub fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if now >= self.accepts_from {
            waits.readable(self.socket.fd());
        } else {
            waits.until(self.accepts_from);
        }
        self.clients.iter().for_each(|client| waits.readable(client.stream.as_fd()));
    }

    /// The requests that have arrived in full.
    pub fn calls(&mut self, now: Time, ready: &Ready) -> Vec<Call> {
        let mut calls = Vec::new();
        for _ in 0..self.clients.len() {
            let Some(mut client) = self.clients.pop_front() else { break };
            if ready.has(client.stream.as_fd()) && client.receive() {
                calls.extend(client.into_call());
            } else {
                self.clients.push_back(client);
            }
        }
        if ready.has(self.socket.fd()) {
            self.accept(now);
        }
        calls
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

    fn into_call(self) -> Option<Call> {
        match serde_json::from_slice(&self.received) {
            Ok(request) => Some(Call { request, stream: self.stream }),
            Err(_) => {
                let why = "it did not understand; it may be another version of dripfeed";
                send(&self.stream, &Reply::Refused(why.into()));
                None
            }
        }
    }
}

impl Call {
    /// Says whether the client was still there to hear it.
    pub fn answer(self, reply: &Reply) -> bool {
        send(&self.stream, reply)
    }
}

/// A reply always fits the buffer of a socket that nothing has been written to.
fn send(mut stream: &UnixStream, reply: &Reply) -> bool {
    stream.write_all(&message::encode(reply)).is_ok()
}
