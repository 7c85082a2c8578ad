//! `set --pid` and `status --pid`: one request to a running dripfeed, and its reply.
//!
//! No signal is ever sent, so a process that is not a dripfeed is left untouched.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rustix::io::Errno;
use rustix::process::Pid;

use super::server::{LONGEST_MESSAGE, Reply, Request, encode};
use crate::os::ControlSocket;
use crate::{notice, text};

/// `dripfeed … & dripfeed set --pid $! …` may ask before the run has begun to listen.
const STARTUP: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Query {
    pub pid: Pid,
    pub request: Request,
    pub as_json: bool,
}

/// Returns what to print.
pub fn ask(Query { pid, request, as_json }: Query) -> Result<String> {
    let line = exchange(&connect(pid)?, request).map_err(|error| explain(pid, &error))?;
    let reply = serde_json::from_slice(&line)
        .ok()
        .with_context(|| format!("process {pid} ended, or hung up, without an answer"))?;
    match reply {
        Reply::Done => {}
        Reply::RaisedShared => notice::post(format!(
            "process {pid} uses --shared, where the highest rate counts, so this can raise the \
             total for the whole bucket; `dripfeed set NAME RATE` caps that"
        )),
        Reply::PausedByCheck => notice::post(format!(
            "process {pid} has the change, but stays paused while its check (--while) fails"
        )),
        Reply::Refused(why) => {
            bail!("process {pid} is unchanged: {}", text::printable(why.as_bytes()))
        }
        Reply::Status { json, .. } if as_json => return Ok(format!("{json}\n")),
        Reply::Status { text, .. } => return Ok(text::printable(text.as_bytes()) + "\n"),
    }
    Ok(String::new())
}

fn connect(pid: Pid) -> Result<UnixStream> {
    let start = Instant::now();
    loop {
        match rustix::process::test_kill_process(pid) {
            Err(Errno::SRCH) => bail!("there is no process {pid}; `pgrep -a dripfeed` lists runs"),
            Err(Errno::PERM) => return Err(explain(pid, &ErrorKind::PermissionDenied.into())),
            _ => {}
        }
        match ControlSocket::connect(pid, PATIENCE) {
            Err(error) if is_not_listening(&error) && start.elapsed() < STARTUP => {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result.map_err(|error| explain(pid, &error)),
        }
    }
}

fn exchange(mut stream: &UnixStream, request: Request) -> io::Result<Vec<u8>> {
    stream.write_all(&encode(&request))?;
    let mut line = Vec::new();
    BufReader::new(stream.take(LONGEST_MESSAGE as u64)).read_until(b'\n', &mut line)?;
    Ok(line)
}

fn is_not_listening(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
}

fn explain(pid: Pid, error: &io::Error) -> anyhow::Error {
    match error.kind() {
        _ if is_not_listening(error) => anyhow!(
            "process {pid} is not a dripfeed run that you can reach; `pgrep -a dripfeed` lists runs"
        ),
        ErrorKind::PermissionDenied => {
            anyhow!("process {pid} belongs to another user; run this as that user")
        }
        ErrorKind::WouldBlock | ErrorKind::TimedOut => anyhow!(
            "process {pid} did not answer, and is unchanged; if it is stopped, continue it first"
        ),
        _ => anyhow!("cannot reach process {pid}: {error}"),
    }
}
