//! Standard output, written without ever blocking and without changing its flags.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::stdio::stdout;

use crate::os::{self, BULK, Medium};
use crate::record::Framing;
use crate::screen::Screen;

const FAILED: &str = "cannot write to stdout";

enum Route {
    /// A file, or a device such as /dev/null: it has no reader to wait for.
    Direct,
    Twin(OwnedFd),
    Socket,
    /// Asks first, and then writes no more than is sure to fit.
    Cautious,
}

pub struct Output {
    medium: Medium,
    route: Route,
    /// Set if messages go to the same terminal.
    screen: Option<Rc<Screen>>,
    /// Accepted, and unwritten from `outbox_start` on.
    outbox: Vec<u8>,
    outbox_start: usize,
    /// Accepted, but still to be spliced from this pipe.
    owed: Option<(Rc<File>, usize)>,
    written: u64,
    last_byte: Option<u8>,
    has_widened: bool,
    is_blocked: bool,
    is_closed: bool,
}

impl Output {
    pub fn open(screen: &Rc<Screen>) -> Result<Output> {
        let medium = Medium::of(&rustix::fs::fstat(stdout()).context(FAILED)?);
        let is_terminal = medium == Medium::Device && io::stdout().is_terminal();
        let route = match medium {
            Medium::Pipe => os::nonblocking_twin(stdout()).map_or(Route::Cautious, Route::Twin),
            Medium::Socket => Route::Socket,
            Medium::Device if is_terminal => Route::Cautious,
            Medium::Device | Medium::File => Route::Direct,
        };
        Ok(Output {
            medium,
            route,
            screen: (is_terminal && screen.is_terminal).then(|| screen.clone()),
            outbox: Vec::new(),
            outbox_start: 0,
            owed: None,
            written: 0,
            last_byte: None,
            has_widened: false,
            is_blocked: false,
            is_closed: false,
        })
    }

    pub fn is_pipe(&self) -> bool {
        self.medium == Medium::Pipe
    }

    pub fn may_block(&self) -> bool {
        !matches!(self.route, Route::Direct)
    }

    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// The reader has gone.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_splicing(&self) -> bool {
        self.owed.is_some()
    }

    pub fn unwritten(&self) -> u64 {
        (self.outbox.len() - self.outbox_start + self.owed.as_ref().map_or(0, |owed| owed.1)) as u64
    }

    pub fn unread(&self) -> u64 {
        self.unwritten() + if self.is_pipe() && self.written > 0 { os::unread(stdout()) } else { 0 }
    }

    /// What to poll, to hear that there is room again or that the reader has gone.
    pub fn interest(&self) -> Option<PollFd<'static>> {
        let has_reader = matches!(self.medium, Medium::Pipe | Medium::Socket) && !self.is_closed;
        let flags = if self.is_blocked { PollFlags::OUT } else { PollFlags::HUP };
        (has_reader || self.is_blocked).then(|| PollFd::from_borrowed_fd(stdout(), flags))
    }

    pub fn note(&mut self, events: PollFlags) {
        if events.intersects(PollFlags::ERR | PollFlags::HUP) {
            self.close();
        }
    }

    /// Small writes are gathered until `flush`.
    #[inline]
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        if bytes.len() >= BULK && !self.is_blocked {
            self.flush()?;
            if self.unwritten() == 0 {
                // After a failure the rest is kept, and the next flush reports it.
                bytes = &bytes[self.write_some(bytes).0..];
            }
        }
        self.outbox.extend_from_slice(bytes);
        Ok(())
    }

    pub fn splice(&mut self, pipe: &Rc<File>, bytes: usize) -> Result<()> {
        self.owed.get_or_insert((pipe.clone(), 0)).1 += bytes;
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.is_blocked = false;
        if !self.outbox.is_empty() {
            let outbox = std::mem::take(&mut self.outbox);
            let (written, result) = self.write_some(&outbox[self.outbox_start..]);
            (self.outbox, self.outbox_start) = (outbox, self.outbox_start + written);
            if self.outbox_start < self.outbox.len() {
                return result;
            }
            self.outbox.clear();
            self.outbox.shrink_to(1 << 20);
            self.outbox_start = 0;
        }
        self.pay_splices()
    }

    /// Takes back the records that have not begun to go out.
    pub fn recall(&mut self, framing: Framing) -> Vec<u8> {
        let unwritten = &self.outbox[self.outbox_start..];
        let rest_of_record = match framing {
            Framing::Terminated(end) if self.last_byte.is_some_and(|last| last != end) => {
                memchr::memchr(end, unwritten).map_or(unwritten.len(), |at| at + 1)
            }
            Framing::Chunk(size) => ((self.written.next_multiple_of(size as u64) - self.written)
                as usize)
                .min(unwritten.len()),
            _ => 0,
        };
        self.owed = None;
        let recalled = self.outbox.split_off(self.outbox_start + rest_of_record);
        self.is_blocked &= rest_of_record > 0;
        recalled
    }

    fn close(&mut self) {
        (self.is_closed, self.is_blocked) = (true, false);
    }

    fn widen(&mut self) {
        if self.is_pipe() && !std::mem::replace(&mut self.has_widened, true) {
            os::widen_pipe(stdout());
        }
    }

    /// Writes until it is done, blocked, closed or fails; and says how much went.
    fn write_some(&mut self, bytes: &[u8]) -> (usize, Result<()>) {
        if bytes.len() >= BULK {
            self.widen();
        }
        if let Some(screen) = &self.screen {
            screen.make_way();
        }
        let (mut done, mut result) = (0, Ok(()));
        while done < bytes.len() && result.is_ok() && !self.is_blocked && !self.is_closed {
            let outcome = self.write_once(&bytes[done..]);
            result = self.account(outcome).map(|length| done += length);
        }
        self.last_byte = bytes[..done].last().copied().or(self.last_byte);
        if let Some(screen) = &self.screen {
            screen.resume(self.last_byte.filter(|_| done > 0));
        }
        (done, result)
    }

    fn write_once(&self, bytes: &[u8]) -> rustix::io::Result<usize> {
        match &self.route {
            Route::Direct => rustix::io::write(stdout(), bytes),
            Route::Twin(twin) => rustix::io::write(twin, bytes),
            Route::Socket => rustix::net::send(stdout(), bytes, SendFlags::DONTWAIT),
            Route::Cautious if !os::is_ready(stdout(), PollFlags::OUT) => Err(Errno::AGAIN),
            Route::Cautious => {
                let sure = if self.is_pipe() { libc::PIPE_BUF } else { 256 };
                rustix::io::write(stdout(), &bytes[..bytes.len().min(sure)])
            }
        }
    }

    fn pay_splices(&mut self) -> Result<()> {
        while !self.is_blocked
            && !self.is_closed
            && let Some((pipe, bytes)) = self.owed.take()
        {
            self.widen();
            let outcome = os::splice(pipe.as_fd(), stdout(), bytes);
            // Another reader of the input may have taken the bytes.
            if matches!(outcome, Ok(0) | Err(Errno::AGAIN)) && os::unread(pipe.as_fd()) == 0 {
                break;
            }
            let left = bytes - self.account(outcome)?;
            self.owed = (left > 0).then_some((pipe, left));
        }
        Ok(())
    }

    fn account(&mut self, outcome: rustix::io::Result<usize>) -> Result<usize> {
        match outcome {
            Ok(length) => self.written += length as u64,
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => self.is_blocked = true,
            Err(Errno::PIPE | Errno::CONNRESET) => self.close(),
            Err(error) => return Err(error).context(FAILED),
        }
        Ok(outcome.unwrap_or(0))
    }
}
