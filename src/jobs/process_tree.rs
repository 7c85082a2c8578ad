//! One attempt's process and all its descendants, as something to signal.

use rustix::process::{self, Pid, Signal};

use crate::os::processes::ProcessTable;

pub struct ProcessTree {
    /// The process that dripfeed started, which leads a process group.
    leader: Pid,
    /// The `NAME=value` in the environment that only this tree has.
    variable: Option<Vec<u8>>,
    /// Descendants in other process groups. They are remembered, as their parents may die first.
    strays: Vec<Pid>,
}

impl ProcessTree {
    pub fn new(leader: Pid, variable: Option<Vec<u8>>) -> ProcessTree {
        ProcessTree { leader, variable, strays: Vec::new() }
    }

    pub fn find_strays(&mut self, table: &ProcessTable) {
        self.strays.extend(table.strays(self.leader, self.variable.as_deref()));
        self.strays.sort_by_key(|stray| stray.as_raw_pid());
        self.strays.dedup();
    }

    /// A process that has already gone is no error.
    pub fn signal(&mut self, signal: Signal) {
        let _ = process::kill_process_group(self.leader, signal);
        self.strays.retain(|&stray| process::kill_process(stray, signal).is_ok());
    }

    /// Whether any of the processes found so far is left.
    pub fn is_alive(&self) -> bool {
        process::test_kill_process_group(self.leader).is_ok()
            || self.strays.iter().any(|&stray| process::test_kill_process(stray).is_ok())
    }
}
