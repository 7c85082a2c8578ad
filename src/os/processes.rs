//! Finds descendants in Linux's process table.

use std::fs;

use rustix::process::Pid;

use super::system::HAS_PROCESS_TABLE;

pub struct Descendant {
    pub pid: Pid,
    pub group: Option<Pid>,
}

/// A group or session is 0 if init began it, or a process outside this container.
#[derive(Clone, Copy)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
    session: i32,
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
        })
    }

    fn read(name: &str) -> Option<Process> {
        Process::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{name}/stat")).ok()?))
    }
}

/// The descendants of `job`, even in other process groups; or those of all jobs.
pub fn descendants(job: Option<Pid>) -> Vec<Descendant> {
    if !HAS_PROCESS_TABLE {
        return Vec::new();
    }
    // The /proc of another PID namespace has numbers that mean other processes here.
    let own = Process::read("self").filter(|own| own.id == rustix::process::getpid().as_raw_pid());
    let Some(own) = own else { return Vec::new() };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let ids = ids.filter(|name| name.starts_with(|first: char| first.is_ascii_digit()));
    search(ids.filter_map(|id| Process::read(&id)), own, job)
}

fn search(all: impl Iterator<Item = Process>, own: Process, job: Option<Pid>) -> Vec<Descendant> {
    // A child in our own session came from the shell, as in `> >(gzip)`.
    let (mut found, mut others): (Vec<_>, Vec<_>) = all.partition(|process| match job {
        Some(job) => process.session == job.as_raw_pid(),
        None => process.parent == own.id && process.session != own.session,
    });
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.id) {
        found.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    let descendant = |process: &Process| {
        Some(Descendant { pid: Pid::from_raw(process.id)?, group: Pid::from_raw(process.group) })
    };
    found.iter().filter_map(descendant).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_found_from_session_zero() {
        let table = [
            "7 (dripfeed) R 1 0 0 0",
            "1 (init) S 0 0 0 0",
            "8 (gzip) S 7 0 0 0",
            "10 (a job) S) S 7 10 10 0",
            "11 (timeout) S 10 11 10 0",
            "12 (daemon) S 11 12 12 0",
            "13 (ended) Z 10 10 10 0",
            "20 (orphan) S 7 19 19 0",
            "30 (stranger) S 1 30 30 0",
        ];
        let found = |job| {
            let all = table.into_iter().filter_map(Process::parse);
            let found = search(all, Process::parse(table[0]).unwrap(), Pid::from_raw(job));
            Vec::from_iter(found.iter().map(|one| (one.pid.as_raw_pid(), Pid::as_raw(one.group))))
        };
        assert_eq!(found(10), [(10, 10), (11, 11), (12, 12)]);
        assert_eq!(found(0), [(10, 10), (20, 19), (11, 11), (12, 12)]);
    }
}
