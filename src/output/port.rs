//! Somewhere to write without blocking.

use std::cell::{Cell, OnceCell};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, Shutdown, SocketType};

use crate::counters::ReaderEnd;
use crate::os::{self, ATOMIC_WRITE, BULK, ClosedPipe, Frozen, Interest, Medium, Ready, Waits};

/// The tests put modelled readers and disks behind this.
pub trait Port {
    fn medium(&self) -> Medium;

    /// Fails with `WouldBlock` if there is no room, and `BrokenPipe` if the reader has left.
    fn write(&self, bytes: &[u8]) -> io::Result<usize>;

    /// Like `write`, but a pipe may be given the pages of `bytes` in place of a copy.
    fn give(&self, bytes: &Frozen) -> io::Result<usize> {
        self.write(bytes)
    }

    /// The bytes that have been written but not read. Only a pipe can tell.
    fn unread(&self) -> u64;

    /// Wakes the loop if the reader leaves, and if `is_blocked` when there is room again.
    fn waits<'a>(&'a self, is_blocked: bool, waits: &mut Waits<'a>);

    /// The error that a write would meet, if the last sleep showed that the reader has left.
    fn hang_up(&self, ready: &Ready) -> Option<io::Error>;

    /// Takes the last `bytes` that were written out again, if this is a file.
    fn retract(&self, bytes: u64);

    /// Gives the reader the end of its input. Returns whether `reader_end` can then see it leave.
    fn close(&mut self) -> bool {
        true
    }

    /// What the reader has done since `close`.
    fn reader_end(&self) -> ReaderEnd {
        ReaderEnd::Left
    }

    fn is_terminal(&self) -> bool {
        false
    }

    /// Whether each write reaches the reader as a message of its own, as with UDP.
    fn takes_datagrams(&self) -> bool {
        false
    }
}

/// How to write to a descriptor without blocking, and without changing flags that others share.
enum Route {
    /// A file, or a device such as /dev/null: it has no reader to wait for.
    Direct,
    Reopened(OwnedFd),
    Socket,
    /// Polls first, and then writes no more than is sure to fit.
    Cautious {
        sure_to_fit: usize,
    },
}

pub struct Descriptor {
    fd: Box<dyn AsFd>,
    medium: Medium,
    is_terminal: bool,
    /// Chosen at the first write, since most runs never write to stderr.
    route: OnceCell<Route>,
    is_widened: Cell<bool>,
    closed_pipe: Option<ClosedPipe>,
}

impl Descriptor {
    pub fn new(fd: impl AsFd + 'static) -> Descriptor {
        let medium = rustix::fs::fstat(&fd).map_or(Medium::Device, |stat| Medium::of(&stat));
        let is_terminal = medium == Medium::Device && fd.as_fd().is_terminal();
        Descriptor {
            fd: Box::new(fd),
            medium,
            is_terminal,
            route: OnceCell::new(),
            is_widened: Cell::new(false),
            closed_pipe: None,
        }
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    fn widen_for(&self, length: usize) {
        if length >= BULK && self.medium == Medium::Pipe && !self.is_widened.replace(true) {
            os::widen_pipe(self.fd());
        }
    }

    fn choose_route(&self) -> Route {
        let reopened_or = |sure_to_fit| {
            os::reopen_nonblocking(self.fd())
                .map_or(Route::Cautious { sure_to_fit }, Route::Reopened)
        };
        match self.medium {
            Medium::Pipe => reopened_or(ATOMIC_WRITE),
            Medium::Device if self.is_terminal => reopened_or(256),
            Medium::Socket => Route::Socket,
            Medium::Device | Medium::File => Route::Direct,
        }
    }

    /// Ends what we send on a socket, unless the peer's leaving would not show or stderr needs it.
    fn shut_down_socket(&self) -> bool {
        let peeked = rustix::net::recv(self.fd(), &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        let has_peer_shut_down = matches!(peeked, Ok((0, _)));
        let stats = rustix::fs::fstat(self.fd()).ok().zip(rustix::fs::fstat(io::stderr()).ok());
        let is_stderr_too = stats.is_some_and(|(own, stderr)| os::is_same_inode(&own, &stderr));
        !has_peer_shut_down
            && !is_stderr_too
            && rustix::net::shutdown(self.fd(), Shutdown::Write).is_ok()
    }

    /// A local socket stands in for a pipe, whose reader may leave when it has had enough. Over a
    /// network, a connection that ends early has lost data.
    fn interpret(&self, error: Errno) -> io::Error {
        if error == Errno::MSGSIZE {
            return io::Error::other("a record is too long for one datagram; cut it with --chunk");
        }
        if self.medium != Medium::Socket || !matches!(error, Errno::PIPE | Errno::CONNRESET) {
            return error.into();
        }
        let is_local = rustix::net::getsockname(self.fd())
            .is_ok_and(|address| address.address_family() == AddressFamily::UNIX);
        if is_local { ErrorKind::BrokenPipe.into() } else { Errno::CONNRESET.into() }
    }
}

impl Port for Descriptor {
    fn medium(&self) -> Medium {
        self.medium
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.widen_for(bytes.len());
        let fd = self.fd();
        let written = match self.route.get_or_init(|| self.choose_route()) {
            Route::Direct => rustix::io::write(fd, bytes),
            Route::Reopened(reopened) => rustix::io::write(reopened, bytes),
            Route::Socket => rustix::net::send(fd, bytes, SendFlags::DONTWAIT),
            Route::Cautious { .. } if !os::is_ready(fd, Interest::Writable) => Err(Errno::AGAIN),
            Route::Cautious { sure_to_fit } => {
                rustix::io::write(fd, &bytes[..bytes.len().min(*sure_to_fit)])
            }
        };
        written.map_err(|error| self.interpret(error))
    }

    fn give(&self, bytes: &Frozen) -> io::Result<usize> {
        let given = match (self.medium, self.route.get()) {
            (Medium::Pipe, Some(Route::Reopened(pipe))) => os::give_to_pipe(pipe.as_fd(), bytes),
            _ => return self.write(bytes),
        };
        match given {
            Ok(_) | Err(Errno::AGAIN) => Ok(given?),
            // Some sandboxes forbid the call. Any other error, the write will meet too.
            Err(_) => self.write(bytes),
        }
    }

    fn unread(&self) -> u64 {
        if self.medium == Medium::Pipe { os::unread(self.fd()) } else { 0 }
    }

    fn waits<'a>(&'a self, is_blocked: bool, waits: &mut Waits<'a>) {
        if is_blocked {
            waits.writable(self.fd());
        } else if matches!(self.medium, Medium::Pipe | Medium::Socket) {
            waits.watch(self.fd(), Interest::ReaderGone);
        }
    }

    fn hang_up(&self, ready: &Ready) -> Option<io::Error> {
        ready.has_hung_up(self.fd()).then(|| {
            let pending = rustix::net::sockopt::socket_error(self.fd()).ok().and_then(Result::err);
            self.interpret(pending.unwrap_or(Errno::PIPE))
        })
    }

    fn retract(&self, bytes: u64) {
        let size = rustix::fs::fstat(self.fd()).map(|stat| stat.st_size as u64);
        // If another process has appended since, its records must stay.
        if let (Medium::File, Ok(end)) = (self.medium, rustix::fs::tell(self.fd()))
            && size == Ok(end)
        {
            let _ = rustix::fs::ftruncate(self.fd(), end.saturating_sub(bytes));
        }
    }

    /// Only stdout is ever closed.
    fn close(&mut self) -> bool {
        match self.medium {
            Medium::File | Medium::Device => true,
            Medium::Socket => self.shut_down_socket(),
            Medium::Pipe => {
                self.route.take();
                self.closed_pipe = ClosedPipe::from_stdout();
                self.closed_pipe.is_some()
            }
        }
    }

    fn reader_end(&self) -> ReaderEnd {
        let is_reset = || rustix::net::sockopt::socket_error(self.fd()).is_ok_and(|it| it.is_err());
        match self.medium {
            Medium::Socket if !os::is_ready(self.fd(), Interest::WriterGone) => ReaderEnd::Working,
            // A peer that closes with data unread resets the connection.
            Medium::Socket if is_reset() => ReaderEnd::Died,
            _ if self.closed_pipe.as_ref().is_some_and(ClosedPipe::has_reader) => {
                ReaderEnd::Working
            }
            _ => ReaderEnd::Left,
        }
    }

    fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    fn takes_datagrams(&self) -> bool {
        self.medium == Medium::Socket
            && rustix::net::sockopt::socket_type(self.fd()).is_ok_and(|it| it != SocketType::STREAM)
    }
}
