use std::io::Write;
use std::process::ExitCode;

use dripfeed::Exit;

fn main() -> ExitCode {
    let exit = dripfeed::run(std::env::args_os().collect()).unwrap_or_else(|error| {
        // Unlike eprintln, this does not panic when stderr is closed.
        let _ = std::io::stderr().write_all(format!("dripfeed: {error:#}\n").as_bytes());
        Exit::of(&error)
    });
    if let Exit::Signal(signal) = exit {
        dripfeed::die_by(signal);
    }
    exit.status().into()
}
