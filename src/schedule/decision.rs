//! What is asked of the `Pacer`, and what it answers.

use super::key_table::KeyHash;
use crate::limit::Allowance;
use crate::units::{Cost, Hold, Rate, Time};

/// The terms on which records of one lane ask to go.
pub struct Terms {
    /// They matched `--pass`, and cost nothing.
    pub is_free: bool,
    pub key: KeyHash,
    /// Since when these records have waited for their key.
    pub queued_since: Time,
    /// Since when there have been records ready for the limit on the whole flow.
    pub ready_since: Time,
    /// Otherwise what the limits refuse is dropped.
    pub will_wait: bool,
}

/// What holds back the rest of the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    /// The lane's own limits, until then. Other lanes may go.
    Lane(Time, Hold),
    /// The limit on the whole flow, until then.
    Flow(Time, Hold),
    /// The sink has no room.
    Sink,
    /// The last job slot is kept for another key.
    LastSlot,
    /// The next record is larger than this quota, so it can never go.
    Oversize(Rate),
}

pub struct Decision {
    /// The leading part of the records, which has been charged and must be sent.
    pub taken: Cost,
    /// `None` if all was taken, or the rest may be offered again at once.
    pub block: Option<Block>,
    /// What the limit that blocks still allows.
    pub left: Allowance,
}

impl Decision {
    pub fn blocked(block: Block) -> Decision {
        Decision { taken: Cost::ZERO, block: Some(block), left: Allowance::NONE }
    }
}
