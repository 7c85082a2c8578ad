//! What a process has to send, as its holder is told.

use crate::units::{Cost, Time};

#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    pub first: Cost,
    pub total: Cost,
    /// Whether `first` is held up by a limit, and not by input or a reader.
    pub is_waiting: bool,
    /// Whether it is held up by the leases, and not only by the process's own limits.
    pub waits_for_lease: bool,
    /// When the process's own limits allow `first`, or `Time::START` if they do now.
    pub not_before: Time,
}

impl Need {
    /// The need of a process that waits to hear of the bucket, and has no use for a lease.
    pub fn only_for_news(self) -> Need {
        Need { is_waiting: true, not_before: Time::NEVER, ..self }
    }

    /// Whether to queue for a lease.
    pub fn wants_turn(&self) -> bool {
        self.is_waiting && self.not_before < Time::NEVER
    }
}
