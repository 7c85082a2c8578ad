//! Starts the process of a job.
