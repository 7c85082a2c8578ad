//! Rates that change while dripfeed runs: by the clock, or by `set --pid`.
