//! Scheduling: the table of jobs, the run queues, and how launches are cut into slices and dispatched.

mod cpu_detour;
pub mod dispatcher;
pub mod job;
pub mod job_table;
pub mod run_queue;
pub mod slicing;
pub mod split;
