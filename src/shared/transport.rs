//! Carries a holder's requests to its store, one at a time, and the responses back.

use std::io::{PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, SyncSender};

use anyhow::{Context, Result};

use super::bucket::{Request, Response};
use super::stores::Store;
use crate::os::{self, Ready, Waits};
use crate::units::Time;

/// Simulations put a fake network here.
pub trait Transport {
    fn send(&mut self, now: Time, request: Request);

    fn receive(&mut self, now: Time, ready: &Ready) -> Option<Result<Response>>;

    /// Adds whatever will show that a response has come.
    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>);
}

/// Calls the store on a thread of its own, so that the loop never waits for it.
pub struct StoreThread {
    requests: SyncSender<Request>,
    responses: Receiver<Result<Response>>,
    /// Gets a byte for each response, because the loop can poll a pipe but not a channel.
    wake_reader: PipeReader,
}

impl StoreThread {
    pub fn start(mut store: Box<dyn Store>) -> Result<StoreThread> {
        let (requests, inbox) = mpsc::sync_channel::<Request>(1);
        let (outbox, responses) = mpsc::sync_channel(1);
        let (wake_reader, mut wake_writer) = std::io::pipe().context("cannot make a pipe")?;
        let serve = move || {
            for request in inbox {
                if outbox.send(store.call(&request)).is_err()
                    || wake_writer.write_all(&[0]).is_err()
                {
                    return;
                }
            }
        };
        os::spawn_without_signals(serve).context("cannot start a thread for the store")?;
        Ok(StoreThread { requests, responses, wake_reader })
    }
}

impl Transport for StoreThread {
    fn send(&mut self, _now: Time, request: Request) {
        self.requests.try_send(request).expect("a holder makes one call at a time");
    }

    fn receive(&mut self, _now: Time, ready: &Ready) -> Option<Result<Response>> {
        if !ready.has(self.wake_reader.as_fd()) {
            return None;
        }
        self.wake_reader.read_exact(&mut [0]).ok()?;
        self.responses.try_recv().ok()
    }

    fn waits<'a>(&'a self, _now: Time, waits: &mut Waits<'a>) {
        waits.readable(self.wake_reader.as_fd());
    }
}

/// Calls the store there and then, for `take`, which has nothing else to do.
pub struct DirectCalls {
    store: Box<dyn Store>,
    response: Option<Result<Response>>,
}

impl DirectCalls {
    pub fn new(store: Box<dyn Store>) -> DirectCalls {
        DirectCalls { store, response: None }
    }
}

impl Transport for DirectCalls {
    fn send(&mut self, _now: Time, request: Request) {
        self.response = Some(self.store.call(&request));
    }

    fn receive(&mut self, _now: Time, _ready: &Ready) -> Option<Result<Response>> {
        self.response.take()
    }

    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        if self.response.is_some() {
            waits.until(now);
        }
    }
}
