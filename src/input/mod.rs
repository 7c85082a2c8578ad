//! Files and stdin, as runs of borrowed records; and the keys in them.

mod buffer;
mod feed;
mod files;
mod json;
mod key;
mod pattern;
mod reader;
mod run;
mod tape;
#[cfg(test)]
mod tests;

pub use feed::{Attempt, Feed, Finished, Tag};
pub use files::Files;
pub use key::Key;
pub use pattern::Pattern;
pub use reader::{LONGEST_RECORD, Options, Reader};
pub use run::{Body, Framing, Run};
