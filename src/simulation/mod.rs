//! The real loop on a fake clock, between a scripted producer and a modelled reader or command.

mod apis;
mod clock;
mod downstream;
mod events;
mod gate;
mod harness;
mod job_output;
mod jobs;
mod keys;
mod limits;
mod log_formats;
mod marks;
mod overflow;
mod pacing;
pub mod processes;
mod progress;
mod properties;
mod readers;
mod replay;
mod slow_flows;
mod stops;
mod support;
pub mod traces;
mod workers;
mod world;

pub use support::*;
