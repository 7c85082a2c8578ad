//! What becomes of records that cannot go when they arrive.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wait,
    Drop,
    /// Reads ahead by this amount in all, and then waits.
    Queue(u64),
    /// Holds this amount for each key, the bucket's level included, and then drops.
    DropQueue(u64, Victim),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Victim {
    /// Drop the record that does not fit
    Newest,
    /// With --queue: drop the record that has waited longest
    Oldest,
}

impl Overflow {
    pub fn drops(self) -> bool {
        matches!(self, Overflow::Drop | Overflow::DropQueue(..))
    }
}
