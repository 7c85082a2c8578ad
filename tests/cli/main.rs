//! The real binary. Timing logic is tested on a fake clock in `src/simulation`; here, times have
//! only bounds that a busy machine cannot break.

mod combinations;
mod container;
mod control;
mod docs;
mod errors;
mod fields;
mod jobs;
mod replay;
mod sharing;
mod signals;
mod soak;
mod streams;
mod support;
mod watching;
mod web;
