//! The ways in which dripfeed ends.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    Error,
    Usage,
    /// `--expect` was not met.
    BelowExpected,
    /// `take` would have to wait longer than `--max-wait`.
    TooLong,
    JobFailed,
    CannotRun,
    NotFound,
    Signal(i32),
}

impl Exit {
    pub fn status(self) -> u8 {
        match self {
            Exit::Done => 0,
            Exit::Error => 1,
            Exit::Usage => 2,
            Exit::BelowExpected => 3,
            Exit::TooLong => 75,
            Exit::JobFailed => 123,
            Exit::CannotRun => 126,
            Exit::NotFound => 127,
            Exit::Signal(number) => 128 + number as u8,
        }
    }

    pub fn of(error: &anyhow::Error) -> Exit {
        error.downcast_ref::<Failure>().map_or(Exit::Error, |failure| failure.exit)
    }

    /// An error that ends the process in this way.
    pub fn because(self, message: impl fmt::Display) -> anyhow::Error {
        Failure { exit: self, message: message.to_string() }.into()
    }
}

#[derive(Debug)]
struct Failure {
    exit: Exit,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
