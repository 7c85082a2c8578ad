//! The operating system: time, waiting, signals, processes, and the calls that only Linux has.
//!
//! `linux.rs` and `portable.rs` have the same functions, and one of them is built.

mod clock;
mod control_socket;
mod medium;
pub mod processes;
mod region;
mod shell;
mod signals;
pub mod spawn;
#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(feature = "portable"))), path = "portable.rs")]
mod system;
mod threads;
mod waits;

pub use clock::{Clock, Sleep};
pub use control_socket::ControlSocket;
pub use medium::*;
pub use region::{Frozen, Region};
pub use shell::ShellCommand;
pub use signals::*;
pub use system::*;
pub use threads::spawn_without_signals;
pub use waits::{Interest, Ready, Waits, is_ready};
