//! Notices a log whose stamps cannot pace it, since its records would then go at once, unexplained.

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
    doubt: Option<&'static str>,
    has_spoken: bool,
}

impl Doubts {
    #[inline]
    pub fn see(&mut self, stamp: Option<Stamp>) {
        let Some(Stamp { nanos, .. }) = stamp else {
            self.unstamped = self.unstamped.saturating_add(1);
            if self.unstamped == MANY_UNSTAMPED {
                self.doubt = Some(
                    "many records in a row have no stamp like those at the start, so they go at once; replay logs of different styles apart",
                );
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
            self.doubt = Some(
                "the stamps run backwards, so records go at once; put the oldest first, as with `tac`",
            );
        }
    }

    /// One notice is enough for a run.
    pub fn take_notice(&mut self) -> Option<String> {
        let doubt = if self.has_spoken { None } else { self.doubt };
        self.has_spoken |= doubt.is_some();
        doubt.map(String::from)
    }
}
