//! Tests of the driver through the system's ICD loader, and of the command.

#![expect(unsafe_code)]

#[macro_use]
mod support;

mod afocl;
mod bad_calls;
mod board_faults;
mod bytes_moved;
mod cache;
mod callbacks;
mod campaign;
mod cards;
mod command;
mod command_buffers;
mod companion;
mod companion_buffers;
mod compiled_launches;
mod config;
mod device_type;
mod downloads;
mod events;
mod formats;
mod host_process;
mod image_model;
mod images;
mod launches;
mod live_daemon;
mod locks;
mod loss_model;
mod lost_bytes;
mod memory_limit;
mod model;
mod objects;
mod overlap;
mod preemption;
mod priority;
mod programs;
mod publishers;
mod publishing;
mod queries;
mod reconfiguration;
mod recovery;
mod reloads;
mod restarts;
mod round_trips;
mod scheduling;
mod series;
mod shared_programs;
mod sharing;
mod svm;
mod svm_model;
mod trust;
mod upkeep;
