//! The real loop on a fake clock, between a scripted producer and a modelled reader or command.

mod events;
mod harness;
mod job_output;
mod jobs;
mod keys;
mod marks;
mod overflow;
mod pacing;
pub mod processes;
mod properties;
mod readers;
mod replay;
mod stops;
mod support;
pub mod traces;
mod world;

pub use harness::Simulation;
pub use support::*;
