//! What a run that ends early leaves undone, and the notice that says so.

use super::options::Options;
use crate::record::Unread;
use crate::text;
use crate::units::Cost;

pub struct Leftover {
    /// What ended the run, such as "interrupted". With `None` there is no notice.
    pub why: Option<&'static str>,
    /// Whole records that were read, but not sent or finished.
    pub unsent: Cost,
    /// Whether any of `unsent` is a job that had been started.
    pub has_begun: bool,
    /// The part of `unsent` that is known to have been written to `files`.
    pub saved: Cost,
    pub files: Vec<String>,
    /// The start of a record whose end had not been read. It is neither sent nor saved.
    pub fragment_bytes: u64,
    /// The reader has only the start of the first unsent record.
    pub is_torn: bool,
    pub unread: Unread,
}

impl Leftover {
    pub(super) fn notice(&self, options: &Options) -> Option<String> {
        let why = self.why?;
        let mut parts = Vec::new();
        if !self.unsent.is_zero() {
            let fate = match (options.has_jobs, self.has_begun) {
                (true, true) => "finished",
                (true, false) => "started",
                (false, _) => "sent",
            };
            let (unsent, saved) = (options.records(self.unsent), self.where_saved(options));
            parts.push(format!("{unsent} read but not {fate}{saved}"));
        }
        if self.is_torn {
            parts.push("the output ends in the middle of a record".into());
        }
        if self.fragment_bytes > 0 {
            let size = text::size(self.fragment_bytes);
            parts.push(format!("a fragment of {size}, from a record not fully read, was left out"));
        }
        if parts.is_empty() && self.unread != Unread::Remains {
            return None;
        }
        let unread = match self.unread {
            Unread::Nothing => "no unread input remains",
            Unread::Remains => "unread input remains",
            Unread::Unknown => "the input had not ended, so unread input may remain",
        };
        parts.push(unread.into());
        Some(format!("{why}: {}", parts.join("; ")))
    }

    fn where_saved(&self, options: &Options) -> String {
        let files = self.files.join(" and ");
        if self.saved.is_zero() || files.is_empty() {
            String::new()
        } else if self.unsent.is_within(self.saved) {
            format!(", saved in {files}")
        } else {
            format!(", of which only {} could be saved in {files}", options.records(self.saved))
        }
    }
}
