//! The real binary. Timing logic is tested on a fake clock in `src/simulation`; here, times have
//! only bounds that a busy machine cannot break.

mod apis;
mod combinations;
mod container;
mod control;
mod docs;
mod errors;
mod fields;
mod files;
mod jobs;
mod overflow;
mod readers;
mod real_logs;
mod replay;
mod sharing;
mod signals;
mod soak;
mod stalls;
mod stops;
mod streams;
mod support;
mod tables;
mod verdicts;
mod watching;
mod web;
