//! Notices a log whose stamps cannot pace it, since its records would then go at once, unexplained.

use crate::notice;
use crate::record::stamp::Stamp;

/// More than any likely stack trace.
const MANY_UNSTAMPED: u32 = 2000;
/// More than any likely disorder in a log that runs forwards.
const MANY_STEPS_BACK: u32 = 10;

#[derive(Default)]
pub struct Doubts {
    last: Option<i64>,
    /// Each counts records in a row.
    unstamped: u32,
    steps_back: u32,
}

impl Doubts {
    #[inline]
    pub fn see(&mut self, stamp: Option<Stamp>) {
        let Some(Stamp { nanos, .. }) = stamp else {
            self.unstamped = self.unstamped.saturating_add(1);
            if self.unstamped == MANY_UNSTAMPED {
                raise(|| {
                    "many records in a row have no stamp that can be read, so they go at once"
                        .into()
                });
            }
            return;
        };
        self.unstamped = 0;
        match self.last.replace(nanos) {
            Some(last) if nanos < last => self.steps_back = self.steps_back.saturating_add(1),
            Some(last) if nanos > last => self.steps_back = 0,
            _ => {}
        }
        if self.steps_back == MANY_STEPS_BACK {
            raise(|| {
                "the stamps run backwards, so records go at once; put the oldest first, as with `tac`".into()
            });
        }
    }
}

/// Gives a notice, unless the run has had one from here: a second would most likely have the same cause.
#[cold]
pub fn raise(doubt: impl FnOnce() -> String) {
    notice::once(doubt);
}
