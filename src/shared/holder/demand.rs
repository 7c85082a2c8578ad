//! How large a lease to ask for.
//!
//! What is at hand is a poor guide: jobs are offered one at a time, and a slow reader will not take
//! all that has been read. So a busy holder goes by what became of its last leases.

use super::leases::Usage;

/// After so many leases in a row have been used in full, a low cap is taken to be out of date.
const CAUTIOUS_LEASES: u32 = 4;

pub struct Demand {
    /// What a holder that stays busy will probably want.
    guess: u64,
    /// Lowered when a lease goes to waste, since those slots are lost to everyone.
    cap: u64,
    /// How many leases in a row were spent at least in part.
    used_in_a_row: u32,
    /// How many leases in a row were spent in full, or nearly.
    filled_in_a_row: u32,
    /// The `progress` of the latest lease, less what has been missed since.
    pub progress: Option<u64>,
}

impl Default for Demand {
    fn default() -> Demand {
        Demand { guess: 0, cap: u64::MAX, used_in_a_row: 0, filled_in_a_row: 0, progress: None }
    }
}

impl Demand {
    /// If the holder `was_waiting` for this lease, what it missed was lost to a late wake-up, and
    /// says nothing about how much it can use.
    pub fn learn(&mut self, Usage { granted, used }: Usage, was_waiting: bool) {
        self.used_in_a_row = if used > 0 { self.used_in_a_row.saturating_add(1) } else { 0 };
        self.progress =
            self.progress.map(|units| units.saturating_sub(granted.saturating_sub(used)));
        if used >= granted - granted / 8 {
            self.filled_in_a_row = self.filled_in_a_row.saturating_add(1);
            let growth =
                if self.filled_in_a_row > CAUTIOUS_LEASES { granted } else { granted / 4 + 1 };
            self.cap = self.cap.max(granted.saturating_add(growth));
            self.guess = granted.saturating_mul(if self.is_steady() { 4 } else { 2 });
        } else if !was_waiting {
            self.filled_in_a_row = 0;
            self.cap = used.max(granted / 2).max(1);
            self.guess = used;
        }
    }

    /// Whether the input keeps coming, so that a lease asked for in advance will be used.
    pub fn is_steady(&self) -> bool {
        self.used_in_a_row >= 2
    }

    /// The units to ask for. `lacking` is what is at hand and not yet covered by a lease.
    pub fn units(&self, lacking: u64) -> u64 {
        lacking.max(self.guess).min(self.cap)
    }
}
