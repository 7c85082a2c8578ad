//! In a PID namespace, as under `docker run`: dripfeed is process 1, and its session id is 0.

use crate::support::*;

const UNSHARE: &str = "unshare --map-root-user --pid --fork --mount-proc";

#[test]
#[ignore = "needs unshare, and the right to make namespaces"]
fn a_signal_stops_the_jobs_and_sets_the_status() {
    let sandbox = Sandbox::new().with("in", "a\n").with("job", "kill -TERM $PPID; exec sleep 100");
    sandbox.sh(&format!("{UNSHARE} dripfeed 10/s in --failed again -- sh job")).exits(128 + 15);
    assert_eq!(sandbox.read("again"), "a\n");
}
