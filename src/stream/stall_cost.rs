//! Notices when the cap keeps costing a reader that could take more: one that is prompt much of the
//! time, but whose stalls are too irregular to make a rhythm.

use std::time::Duration;

use crate::text::Noun;
use crate::units::{Cost, Time, Unit};

/// The cost of the cap to the reader is judged over this long.
const JUDGED_OVER: Duration = Duration::from_secs(10);

pub struct StallCost {
    noun: Noun,
    /// When the time under judgement began, and what had been read by then.
    since: (Time, Cost),
    prompt: Duration,
    lost: Duration,
    stalls: u32,
    has_told: bool,
}

impl StallCost {
    pub fn new(noun: Noun) -> StallCost {
        let (since, prompt, lost) = Default::default();
        StallCost { noun, since, prompt, lost, stalls: 0, has_told: false }
    }

    /// Adds time in which the reader was `prompt`, and time `lost` to a stall. Returns the notice.
    pub fn note(
        &mut self,
        now: Time,
        read: Cost,
        prompt: Duration,
        lost: Duration,
    ) -> Option<String> {
        (self.prompt, self.lost) = (self.prompt + prompt, self.lost + lost);
        self.stalls += u32::from(!lost.is_zero());
        let span = now - self.since.0;
        if span < JUDGED_OVER || self.stalls < 4 || self.has_told {
            return None;
        }
        let unit = if self.noun == Noun::Bytes { Unit::Bytes } else { Unit::Records };
        let rate = (read - self.since.1).of(unit) as f64 / span.as_secs_f64();
        let has_told = self.lost >= span / 5 && self.prompt >= span / 10;
        *self = StallCost { since: (now, read), has_told, ..StallCost::new(self.noun) };
        has_told.then(|| {
            format!(
                "the reader stalls now and then, and time lost to that is not made up, so it gets {}; \
                 to let more wait for it, raise --backlog",
                self.noun.speed(rate)
            )
        })
    }
}
