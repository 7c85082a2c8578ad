//! The socket on which a run hears from `set --pid` and `status --pid`.
//!
//! Each end makes sure that the other belongs to the same user. Linux has socket names that need no
//! file and vanish with their process, and it tells each end who the other is. Elsewhere the socket
//! is a file in a directory under /tmp that only the user can enter.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::Pid;

pub struct ControlSocket(UnixListener);

impl ControlSocket {
    pub fn listen() -> io::Result<ControlSocket> {
        let socket = ControlSocket(system::bind(rustix::process::getpid())?);
        socket.0.set_nonblocking(true)?;
        Ok(socket)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// The next client, which will never block. Another user's is `PermissionDenied`.
    pub fn accept(&self) -> io::Result<UnixStream> {
        let (client, _) = self.0.accept()?;
        system::check_peer(&client, None)?;
        client.set_nonblocking(true)?;
        Ok(client)
    }

    /// Connects to the run with `pid`. No call on the connection waits longer than `patience`.
    pub fn connect(pid: Pid, patience: Duration) -> io::Result<UnixStream> {
        let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        let stream = UnixStream::from(socket);
        stream.set_read_timeout(Some(patience))?;
        // This one also bounds the wait to connect.
        stream.set_write_timeout(Some(patience))?;
        rustix::net::connect(&stream, &system::address(pid)?)?;
        system::check_peer(&stream, Some(pid))?;
        Ok(stream)
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        system::unbind(rustix::process::getpid());
    }
}

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod system {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;

    use rustix::net::SocketAddrUnix;

    use super::*;

    /// Containers can share socket names while each numbers its own processes.
    fn name(pid: Pid) -> String {
        let namespace = rustix::fs::stat("/proc/self/ns/pid").map_or(0, |stat| stat.st_ino);
        format!("dripfeed/{namespace}/{pid}")
    }

    pub fn address(pid: Pid) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new_abstract_name(name(pid).as_bytes())?)
    }

    pub fn bind(pid: Pid) -> io::Result<UnixListener> {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name(pid))?)
    }

    pub fn unbind(_pid: Pid) {}

    pub fn check_peer(stream: &UnixStream, pid: Option<Pid>) -> io::Result<()> {
        let peer = rustix::net::sockopt::socket_peercred(stream)?;
        if peer.uid != rustix::process::geteuid() {
            Err(ErrorKind::PermissionDenied.into())
        } else if pid.is_some_and(|pid| pid != peer.pid) {
            Err(ErrorKind::ConnectionRefused.into())
        } else {
            Ok(())
        }
    }
}

#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
mod system {
    use std::fs::{self, DirBuilder};
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    use std::path::PathBuf;

    use rustix::net::SocketAddrUnix;

    use super::*;

    /// Not under TMPDIR, which differs between a cron job and the shell that wants to reach it.
    fn directory() -> PathBuf {
        format!("/tmp/dripfeed-{}", rustix::process::geteuid().as_raw()).into()
    }

    fn path(pid: Pid) -> io::Result<PathBuf> {
        let found = fs::symlink_metadata(directory())?;
        let is_private = found.is_dir()
            && found.uid() == rustix::process::geteuid().as_raw()
            && found.mode() & 0o077 == 0;
        if !is_private {
            return Err(io::Error::other(format!("{} is not private", directory().display())));
        }
        Ok(directory().join(pid.to_string()))
    }

    pub fn address(pid: Pid) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new(path(pid)?)?)
    }

    pub fn bind(pid: Pid) -> io::Result<UnixListener> {
        match DirBuilder::new().mode(0o700).create(directory()) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        // A run that was killed leaves its socket, and its number is given out again.
        unbind(pid);
        UnixListener::bind(path(pid)?)
    }

    pub fn unbind(pid: Pid) {
        let _ = path(pid).and_then(fs::remove_file);
    }

    /// No other user can enter the directory.
    pub fn check_peer(_stream: &UnixStream, _pid: Option<Pid>) -> io::Result<()> {
        Ok(())
    }
}
