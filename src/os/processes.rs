//! Finds a job's descendants in Linux's process table, even those that have left its process group.
//!
//! On the portable path the table is empty, and only a job's group can be reached.

use std::fs;

use rustix::process::Pid;

/// The processes that were alive at one moment.
#[derive(Default)]
pub struct ProcessTable(Vec<Process>);

impl ProcessTable {
    /// `variable` is one whose value tells jobs apart. A daemon that has left both its parent and
    /// its session is known only by having inherited it.
    pub fn read(variable: &str) -> ProcessTable {
        let is_tuned = cfg!(all(target_os = "linux", not(feature = "portable")));
        let own_id = rustix::process::getpid().as_raw_pid();
        // The /proc of another PID namespace has numbers that mean other processes here.
        if !is_tuned || Process::read("self").is_none_or(|own| own.id != own_id) {
            return ProcessTable::default();
        }
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let ids = names.filter(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        let mut processes: Vec<Process> = ids.filter_map(|id| Process::read(&id)).collect();
        // dripfeed adopts the orphans of its jobs, so such daemons are among its children.
        for child in processes.iter_mut().filter(|process| process.parent == own_id) {
            child.variable = entry_in_environment(child.id, variable);
        }
        ProcessTable(processes)
    }

    /// The live processes of the job that `leader` began, which are not in its process group.
    /// `variable` is the `NAME=value` that only this job was given.
    pub fn strays(&self, leader: Pid, variable: Option<&[u8]>) -> Vec<Pid> {
        let leader = leader.as_raw_pid();
        let (mut found, mut others): (Vec<_>, Vec<_>) = self.0.iter().partition(|process| {
            process.session == leader
                || variable.is_some() && process.variable.as_deref() == variable
        });
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.id) {
            found.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        let strays = found.iter().filter(|process| process.group != leader);
        strays.filter_map(|process| Pid::from_raw(process.id)).collect()
    }
}

/// A group or session is 0 if init began it, or a process outside this container.
struct Process {
    id: i32,
    parent: i32,
    group: i32,
    session: i32,
    variable: Option<Vec<u8>>,
}

impl Process {
    /// `None` once it has ended.
    fn parse(stat: &str) -> Option<Process> {
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').take(4).collect();
        let [state, parent, group, session] = fields[..] else { return None };
        (state != "Z").then_some(Process {
            id: stat.split_once(' ')?.0.parse().ok()?,
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
            session: session.parse().ok()?,
            variable: None,
        })
    }

    fn read(name: &str) -> Option<Process> {
        Process::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{name}/stat")).ok()?))
    }
}

fn entry_in_environment(id: i32, variable: &str) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{id}/environ")).ok()?;
    let start = format!("{variable}=");
    let mut entries = environment.split(|&byte| byte == 0);
    entries.find(|entry| entry.starts_with(start.as_bytes())).map(<[u8]>::to_vec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_strays_are_found_and_no_other_process() {
        let table = [
            ("7 (dripfeed) R 1 0 0 0", None),
            ("1 (init) S 0 0 0 0", None),
            ("8 (gzip) S 7 0 0 0", None),
            ("10 (a job) S) S 7 10 10 0", Some("V=1")),
            ("11 (timeout) S 10 11 10 0", None),
            ("12 (daemon) S 11 12 12 0", None),
            ("13 (ended) Z 10 13 10 0", None),
            ("20 (orphan) S 7 19 19 0", Some("V=1")),
            ("21 (another job's orphan) S 7 21 21 0", Some("V=0")),
            ("30 (stranger) S 1 30 30 0", None),
        ];
        let table = table.into_iter().filter_map(|(stat, variable)| {
            Some(Process { variable: variable.map(Vec::from), ..Process::parse(stat)? })
        });
        let table = ProcessTable(table.collect());
        let strays = |variable| {
            let strays = table.strays(Pid::from_raw(10).unwrap(), variable);
            Vec::from_iter(strays.iter().map(|pid| pid.as_raw_pid()))
        };
        assert_eq!(strays(Some(b"V=1")), [11, 20, 12]);
        assert_eq!(strays(None), [11, 12]);
    }
}
