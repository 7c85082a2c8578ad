//! Signals, as events on a descriptor that the loop polls with the rest. Handlers do nothing else.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigSet, Signal};
use signal_hook::consts::signal::*;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use signal_hook::low_level::emulate_default_handler;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    End(i32),
    Suspend,
    /// USR1, which asks for a line of progress.
    Progress,
}

pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    pub fn catch(with_jobs: bool) -> io::Result<Signals> {
        let for_jobs: &[i32] = if with_jobs { &[SIGQUIT, SIGTSTP] } else { &[] };
        // A signal that was set to be ignored, as by nohup, stays ignored.
        // With XFSZ caught, a write past `ulimit -f` is an error like that of a full disk.
        let chosen = [SIGINT, SIGTERM, SIGHUP, SIGXFSZ].iter().chain(for_jobs).copied();
        let chosen = chosen.filter(|&signal| !is_ignored(signal));
        // CONT must interrupt a sleep, which would otherwise go on for what was left of it.
        // USR1 is caught even if it was ignored, which is how a script keeps an early one harmless.
        let always = [SIGCONT, SIGUSR1].into_iter().chain(with_jobs.then_some(SIGCHLD));
        // The parent may have left these blocked.
        let unblocked = always.clone().map(Signal::try_from).collect::<Result<SigSet, _>>()?;
        unblocked.thread_unblock()?;
        let (read, write) = UnixStream::pair()?;
        SignalDelivery::with_pipe(read, write, SignalOnly, chosen.chain(always)).map(Signals)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }

    pub fn take(&mut self) -> Vec<Event> {
        let events = self.0.pending().filter_map(|signal| match signal {
            SIGCONT | SIGCHLD | SIGXFSZ => None,
            SIGUSR1 => Some(Event::Progress),
            SIGTSTP => Some(Event::Suspend),
            _ => Some(Event::End(signal)),
        });
        events.collect()
    }
}

/// For a command with one thread and no progress to show, which `pkill -USR1 dripfeed` would end.
pub fn ignore_progress_requests() -> io::Result<()> {
    Ok(SigSet::from(Signal::SIGUSR1).thread_block()?)
}

#[allow(unsafe_code, reason = "no crate wraps a read-only sigaction")]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid sigaction, and a null new action only reads the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends the process as if `signal` had never been caught, so that the parent sees why.
/// Process 1 of a container cannot be ended that way, so there this returns.
pub fn die_by(signal: i32) {
    if std::process::id() != 1 {
        let _ = emulate_default_handler(signal);
    }
}

/// Stops the process until it is continued.
pub fn suspend() {
    let _ = emulate_default_handler(SIGTSTP);
}
